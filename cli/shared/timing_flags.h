// The flags that say how a launch is timed, for every command that times one.
#pragma once

#include "cli/shared/command.h"
#include "runner/runner.h"

typedef struct {
    int warm, graph;
} TimingFlags;

#define FLAGS_TIMING(timing)                                                             \
    {"cache", NULL, "the state of the L2 cache at each timed launch (default: cold)",    \
     .choice = &(timing)->warm, .choices = "cold|warm"},                                 \
        {"timing", NULL, "each launch alone (default), or back to back in a CUDA graph", \
         .choice = &(timing)->graph, .choices = "single|graph"}

// `target` is a TargetKind or TARGET_UNSET, and becomes cuda for a graph.
MUST_CHECK bool timing_flags_settle(TimingFlags timing, int *target, RunnerOptions *runner,
                                    Error *error);
