// Kernel durations from CUPTI's activity records, which the GPU stamps itself.
//
// CUPTI serves a whole process, so there is no object here: one trace runs at a time.
#pragma once

#include "base/error.h"

#include <stdint.h>

// The start of a kernel's record, which is the same in every version since CUDA 11.0.
typedef struct {
    uint32_t kind;
    char before_start[12];
    uint64_t start, end; // nanoseconds
    char before_correlation[60];
    uint32_t correlation; // grows with each call into the driver
} CuptiKernelRecord;

enum { CUPTI_KIND_KERNEL = 3, CUPTI_FLUSH_FORCED = 1 };

// Fails, saying why, if no library serves or a profiler is attached already.
MUST_CHECK bool cupti_start(int driver_version, Error *error);
void cupti_stop(void);

// With the device idle: the durations of the `count` kernels launched since the last call, in
// order. ERROR_SYSTEM if records are missing or unusable.
MUST_CHECK bool cupti_take(double *microseconds, int count, Error *error);
