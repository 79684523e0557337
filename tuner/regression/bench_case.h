// One case of one side of a benchmark: where its config comes from, and the run that records it.
#pragma once

#include "results/run.h"
#include "tuner/regression/harness.h"
#include "tuner/run_site.h"

typedef struct BenchCase {
    Case *tuned;
    RunSite *site;
    Run *run;
    Run *source;               // the run that its config is taken from; NULL if there is none
    bool recorded;             // that run was given, rather than tuned just now
    BenchCandidate *candidate; // NULL without a winner
    json_t *processes;
    struct BenchCase *peer; // the same case on the other side
} BenchCase;

// The case's run on its target, and on its own device if there is one. `runs` is by MATCH_CASE.
Run *bench_case_find_source(const BenchCase *bench_case, const RunIndex *runs, bool needs_winner);

// Completes the run from the candidate and its processes. `harness` is NULL if nothing was run.
void bench_case_record(BenchCase *bench_case, Arena *arena, const Harness *harness);

// The head's time over the base's, from processes that timed both; 0 if there are none.
double bench_case_ratio(const json_t *base_processes, const json_t *head_processes);
