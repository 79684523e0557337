// One case of one side of a benchmark: where its config comes from, and the run that records it.
#pragma once

#include "tuner/regression/harness.h"

typedef struct Entry {
    Case *tuned;
    json_t *run;
    const json_t *source; // the run that its config is taken from; NULL if there is none
    bool recorded;        // that run was given, rather than tuned just now
    Subject *subject;     // NULL without a winner
    json_t *processes;
    struct Entry *peer; // the same case on the other side
} Entry;

// The same spec, shape and arguments, on any device.
bool entry_is_case_of(const Entry *entry, const json_t *run);

// The entry's run among `runs`: from its own device if there is one, else from its target.
const json_t *entry_find_source(const Entry *entry, const json_t *runs, bool needs_winner);

// Completes the run from the subject and its processes. `rig` is NULL if nothing was run.
void entry_record(Entry *entry, Arena *arena, const Rig *rig, bool warm_cache);

// The head's time over the base's, from processes that timed both; 0 if there are none.
double entry_ratio(const json_t *base_processes, const json_t *head_processes);
