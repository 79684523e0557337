// Picks a few configs to serve many cases. It consumes only numbers.
//
// Each case is served by the fastest of those chosen. Of two choices, the better one leaves fewer
// cases unserved, then has the smaller worst slowdown, then the smaller product of slowdowns.
#pragma once

typedef struct {
    const float *slowdowns; // a row for each case; INFINITY where a config cannot serve it
    int case_count;
    int config_count;
} CoverTable;

// Fills `chosen` with at most `limit` configs, none of them needless, and returns how many. The
// choice is the best there is if all can be tried in a moment, and otherwise one that no exchange
// of a config improves.
int cover_choose(const CoverTable *table, int limit, int *chosen);
