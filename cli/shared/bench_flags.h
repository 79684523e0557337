// What `bench` and `compare` share: the flags that say where and how to measure.
#pragma once

#include "cli/shared/timing_flags.h"
#include "tuner/regression/bench.h"

typedef struct {
    SpecOverrides overrides;
    BenchOptions options;
    int target;
    TimingFlags timing;
    const char *architecture, *device;
} BenchFlags;

BenchFlags bench_flags_defaults(void);

#define BENCH_FLAGS(settings)                                                                     \
    {"processes", "N", "fresh processes to time in (default: 10)",                                \
     .count = &(settings)->options.processes},                                                    \
        {"target", NULL, "where kernels run (default: cuda if there is a GPU, else cpu)",         \
         .choice = &(settings)->target, .choices = "cpu|cuda"},                                   \
        {"arch", "sm_80", "build for this architecture rather than the GPU's",                    \
         .text = &(settings)->architecture},                                                      \
        {"devices", "N", "the one GPU to use (default: the first)", .text = &(settings)->device}, \
        FLAG_CONFIG(&(settings)->overrides), FLAGS_TIMING(&(settings)->timing),                   \
        FLAG_SHAPE(&(settings)->overrides), FLAG_SEED(&(settings)->overrides),                    \
        FLAG_COMPILER(&(settings)->overrides), FLAGS_BUILD(&(settings)->options.builds),          \
        FLAG_TIMEOUT(&(settings)->options.runner.timeout)

// Turns the flags into `options`.
MUST_CHECK bool bench_flags_settle(BenchFlags *settings, Error *error);
