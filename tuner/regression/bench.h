// Benchmarks of known winners: one set of specs, or a base and a head side by side.
#pragma once

#include "tuner/tune.h"

typedef struct Bench Bench;

typedef struct {
    Spec *const *specs;
    int spec_count;
    Runs winners;       // to take each case's config from
    const char *commit; // NULL asks git
    PythonSetup python; // that of the specs
} BenchSide;

typedef struct {
    RunnerOptions runner;
    BuildSettings builds;
    const Target *target; // if set, nothing runs: the code is only built and described
    int processes;
    bool counters;
    bool tunes;            // a case without a recorded winner is tuned, rather than left out
    Runs incumbents;       // whose winners such a tune keeps unless they are clearly beaten
    bool allow_new_output; // the head's output need not agree with the base's
    bool inherits;         // a case of the head without a recorded winner takes the base's
    void (*say)(const char *progress);
} BenchOptions;

MUST_CHECK Bench *bench_create(const BenchOptions *options, Error *error);
void bench_destroy(Bench *bench); // accepts NULL

// Builds, verifies and times every case; `base` may be NULL. A case whose two sides are the same
// binary, launched the same way, is verified but not timed. The specs must outlive the bench.
MUST_CHECK bool bench_run(Bench *bench, const BenchSide *base, const BenchSide *head, Error *error);

// The bench owns them.
Runs bench_base_runs(const Bench *bench);
Runs bench_head_runs(const Bench *bench);

// For those of the head's `runs` whose config was a recorded one: tunes again, times the new winner
// against the base, and adds "retuned" to the run. This tells a stale config from slower code.
MUST_CHECK bool bench_retune(Bench *bench, const Run *const *runs, int count, Error *error);
