// End-to-end tests, which run the `strop` command beside the test program.
//
//     TEST(scan_counts_kernels) {
//         Outcome outcome = STROP("scan", test_root("kernels"));
//         assert_status(outcome, 0);
//         assert_contains(outcome.out, "kernels supported");
//     }
//
// Commands run in the test's own folder (`test_path`), with STROP_CACHE inside it. The test program
// links base/, launcher/ and jansson, but no compiler. Names of tests that need a GPU start with
// "gpu_".
#pragma once

#include "base/process.h"
#include "tests/unit/unit.h"

#include <jansson.h>

// Takes the arguments after "strop". A command that takes over two minutes fails the test.
#define STROP(...) system_strop((const char *[]){__VA_ARGS__, NULL})
// Takes any program and its arguments.
#define RUN(...) system_run((const char *[]){__VA_ARGS__, NULL})
Outcome system_strop(const char *const *arguments);
Outcome system_run(const char *const *arguments);
// For a command that runs many others, and so needs a longer limit.
Outcome system_run_within(double seconds, const char *const *arguments);

const char *system_strop_path(void);
// What `system_run` would pass to `process_start`, for tests that signal a running command.
ProcessOptions system_options(const char *const *arguments);

// Prints the command's output on failure.
#define assert_status(outcome, expected) system_check_status(outcome, expected, __FILE__, __LINE__)
void system_check_status(Outcome outcome, int expected, const char *file, int line);

int occurrences(const char *text, const char *word);

// Parses a file; the value is released when the test ends.
json_t *system_json(const char *path);
// Follows a path such as "runs.0.winner.config"; NULL if it leads nowhere.
json_t *system_json_at(json_t *value, const char *path);

// These skip the test where the machine lacks something. They ask the machine, never strop, whose
// faults would otherwise become skips.
void system_require_gpu(void);
void system_require_ptxas(void);
void system_require_nvrtc(void);
void system_require_program(const char *name);
const char *system_require_cuda_headers(void); // their folder
// STROP_PYTHON or python3, if it runs `code` without an error.
const char *system_require_python(const char *code);
void system_require_triton_3(int minor); // or a later release

// From here on, Python finds the package in the checkout.
void system_import_strop(void);
