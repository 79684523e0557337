// Joins the runs of several results files.
#pragma once

#include "results/run.h"

typedef struct {
    Runs runs;
    bool whole; // all are from shards, so that no case of their specs is absent unnoticed
    // A sentence for each conflict and each missing shard; the runs are sound only without any.
    LIST(const char *) problems;
} Merged;

// Runs of shards come in the order that one tune would have given them. A run may be in several
// files as long as its verdicts and its winner are the same in all.
MUST_CHECK bool merge_results(RunStore *store, const char *const *paths, int count, Merged *merged,
                              Error *error);
