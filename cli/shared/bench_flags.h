// What `bench` and `compare` share: the flags that say where and how to measure.
#pragma once

#include "cli/shared/command.h"
#include "tuner/regression/bench.h"

typedef struct {
    SpecOverrides overrides;
    BenchOptions options;
    int target;
    int warm;
    const char *architecture;
} Measuring;

Measuring measuring_defaults(void);

#define MEASURING_FLAGS(measuring)                                                        \
    {"processes", "N", "fresh processes to time in (default: 10)",                        \
     .count = &(measuring)->options.processes},                                           \
        {"target", NULL, "where kernels run (default: cuda if there is a GPU, else cpu)", \
         .choice = &(measuring)->target, .choices = "cpu|cuda"},                          \
        {"arch", "sm_80", "build for this architecture rather than the GPU's",            \
         .text = &(measuring)->architecture},                                             \
        {"cache", NULL, "the state of the L2 cache at each timed launch (default: cold)", \
         .choice = &(measuring)->warm, .choices = "cold|warm"},                           \
        FLAG_SHAPE(&(measuring)->overrides), FLAG_SEED(&(measuring)->overrides),          \
        FLAG_COMPILER(&(measuring)->overrides), FLAG_TIMEOUT(&(measuring)->options.runner.timeout)

// Turns the flags into `options`.
MUST_CHECK bool measuring_settle(Measuring *measuring, Error *error);
