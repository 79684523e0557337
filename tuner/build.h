// Compiling one config in this process, and the names under which builds are cached.
#pragma once

#include "base/hash.h"
#include "tuner/spec/case.h"

// A target for compiling without a device. For CUDA it finds ptxas and libdevice.
MUST_CHECK bool build_target(Arena *arena, TargetKind kind, int architecture, Target *target,
                             Error *error);
// Takes "sm_90", "sm_90a" or "90".
MUST_CHECK bool build_parse_architecture(const char *text, int *architecture, Error *error);
const char *build_target_name(TargetKind kind);

// Makes the first of `count` images, which lie side by side, stand for all.
KernelImage build_join(KernelImage *images, int count);

// Builds every step. `options` may be NULL; the config overrides its warps, stages and registers.
MUST_CHECK bool build_config(Compiler *compiler, Arena *arena, const Case *tuned, Arguments config,
                             const Target *target, const BuildOptions *options, KernelImage *image,
                             Error *error);

// All that decides what a build gives, besides its IR and its options.
typedef struct {
    const char *strop;     // names this very executable
    const char *assembler; // "ptxas 13.0.88", "driver", or NULL off the GPU
    Hash hash;
} Toolchain;

Toolchain build_toolchain(Arena *arena, const Target *target);
