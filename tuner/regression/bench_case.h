// One case of one side of a benchmark: where its config comes from, and the run that records it.
#pragma once

#include "tuner/regression/harness.h"

typedef struct BenchCase {
    Case *tuned;
    json_t *run;
    const json_t *source;      // the run that its config is taken from; NULL if there is none
    bool recorded;             // that run was given, rather than tuned just now
    BenchCandidate *candidate; // NULL without a winner
    json_t *processes;
    struct BenchCase *peer; // the same case on the other side
} BenchCase;

// The same spec, shape and arguments, on any device.
bool bench_case_is_case_of(const BenchCase *bench_case, const json_t *run);

// The entry's run among `runs`: from its own device if there is one, else from its target.
const json_t *bench_case_find_source(const BenchCase *bench_case, const json_t *runs,
                                     bool needs_winner);

// Completes the run from the candidate and its processes. `harness` is NULL if nothing was run.
void bench_case_record(BenchCase *bench_case, Arena *arena, const Harness *harness,
                       bool warm_cache);

// The head's time over the base's, from processes that timed both; 0 if there are none.
double bench_case_ratio(const json_t *base_processes, const json_t *head_processes);
