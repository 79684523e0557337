// Checks the compiler on this machine: random kernels are built, run, and compared with the
// interpreter, by worker processes that each keep one compiler and one device. A worker that
// crashes, faults or hangs costs one kernel.
#pragma once

#include "base/wire.h"
#include "compiler/target.h"

#include <stdint.h>

typedef struct {
    TargetKind target; // TARGET_INTERPRETER compares the instrumented kernel with the plain one
    int architecture;  // for CUDA; 0 for the GPU's own
    bool compile_only;
    bool with_bounds; // the device computes error bounds too
    uint64_t first_seed;
    int count;
    int jobs;
    double timeout; // for all the work on one kernel
} SelftestOptions;

typedef enum {
    SELFTEST_PASSED,
    SELFTEST_PRUNED,
    SELFTEST_FAILED,
    SELFTEST_OUTCOMES
} SelftestOutcome;

typedef void SelftestListener(void *context, uint64_t seed, SelftestOutcome outcome,
                              const char *reason);

// Fails only if no kernel can be tried.
MUST_CHECK bool selftest_run(const SelftestOptions *options, SelftestListener *listener,
                             void *context, Error *error);

// Writes random_SEED.py and its spec, and returns the spec's path.
MUST_CHECK const char *selftest_write_kernel(Arena *arena, const char *folder, uint64_t seed,
                                             Error *error);

// The body of the hidden command SELFTEST_WORKER, which works in `folder`.
#define SELFTEST_WORKER "_selftest"
MUST_CHECK bool selftest_serve(const char *folder, Error *error);

// A worker's first request opens its device, and each later one tries a seed.
typedef struct {
    SelftestOptions options;
    uint64_t seed;
} SelftestRequest;

typedef struct {
    SelftestOutcome outcome;
    bool must_stop; // the worker's device is lost, or never opened
    Error error;
} SelftestReply;

WireTransfer selftest_request_transfer, selftest_reply_transfer;
