// What each NVIDIA architecture has, as far as strop uses it. Code asks for a feature, and never
// compares architectures: a later one may lack what an earlier one had.
#pragma once

#include <stdbool.h>

enum { OLDEST_ARCHITECTURE = 80 };

typedef enum {
    FEATURE_FP8 = 1 << 0, // conversions, and mma.sync on fp8 operands
    FEATURE_STMATRIX = 1 << 1,
    FEATURE_WIDE_ATOMICS = 1 << 2, // additions of bf16, and of vectors
    FEATURE_TMA = 1 << 3,          // with the mbarriers and proxy fences that a producer needs
    FEATURE_MULTICAST = 1 << 4,    // TMA writes to the shared memory of a whole cluster
    FEATURE_SETMAXNREG = 1 << 5,
    FEATURE_WGMMA = 1 << 6,
    FEATURE_DEPENDENT_LAUNCH = 1 << 7,
    FEATURE_TENSOR_MAP_REPLACE = 1 << 8, // a kernel can edit a tensor map
} Feature;

typedef struct {
    int number;       // 90
    const char *name; // of the PTX target; code for one that ends in "a" runs on no other
    unsigned features;
    // The oldest PTX (81 for 8.1) and CUDA (12010 for 12.1) that have every instruction in use.
    int ptx_version, cuda_version;
    int shared_limit;        // bytes per block
    int sm_warps, sm_blocks; // resident at once
    // The GPU's fastest tensor instructions, if strop does not emit them; or NULL.
    const char *unused_instructions;
    bool has_run; // strop's code has been tested on such a GPU
} Architecture;

// NULL before OLDEST_ARCHITECTURE. One that is not listed gets a row with another number, whose
// code runs on it.
const Architecture *architecture_find(int number);

// Whether a GPU of architecture `gpu` can run the PTX that is written for `number`.
bool architecture_runs_on(int number, int gpu);
