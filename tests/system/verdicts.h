// Tunes small specs and compares their verdicts.
#pragma once

#include "tests/system/system.h"

// Writes a spec for a kernel of tests/data/runner/kernels.py. `body` holds its other keys, with
// single quotes for double ones and @ for that folder.
const char *verdicts_spec(Arena *arena, const char *kernel, const char *body);
const char *verdicts_spec_in(Arena *arena, const char *folder, const char *kernel,
                             const char *body);

// Runs `strop COMMAND SPEC` and returns its run. `statuses` are those of the candidates, in order,
// between spaces. Every rejection must have a reason, and a winner must be "ok".
json_t *verdicts_expect(Arena *arena, const char *command, const char *spec, const char *target,
                        int exit_status, const char *statuses);

const char *verdicts_text(json_t *run, const char *path); // "" if there is none

// The same test for a target on the host and for a GPU.
#define ON_HOST_AND_GPU(name, host_target)              \
    static void name(Arena *arena, const char *target); \
    TEST(name) {                                        \
        name(arena, host_target);                       \
    }                                                   \
    TEST(gpu_##name) {                                  \
        system_require_gpu();                           \
        name(arena, "cuda");                            \
    }                                                   \
    static void name(Arena *arena, const char *target)

#define ON_EACH_DEVICE(name) ON_HOST_AND_GPU(name, "cpu")
