// Joins the runs of several results files.
#pragma once

#include "base/json.h"

typedef struct {
    json_t *runs; // the caller owns it
    bool whole;   // all are from shards, so that no case of their specs is absent unnoticed
    // A sentence for each conflict and each missing shard; the runs are sound only without any.
    LIST(const char *) objections;
} Merged;

// Runs of shards come in the order that one tune would have given them. A run may be in several
// files as long as its verdicts and its winner are the same in all.
MUST_CHECK bool merge_results(Arena *arena, const char *const *paths, int count, Merged *merged,
                              Error *error);
