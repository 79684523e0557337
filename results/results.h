// The results file: {"format": 1, "runs": [...]}.
//
// The functions that read append to `runs`, which grows in the store's arena.
#pragma once

#include "results/run.h"

enum { RESULTS_FORMAT = 1 };
enum { RESULTS_OPEN_DEPTH = 4 }; // a candidate to a line

// Refuses a file that holds anything else, or a newer format.
MUST_CHECK bool results_read(RunStore *store, const char *path, Runs *runs, Error *error);
// The same, and every run must pass `runs_check`.
MUST_CHECK bool results_read_checked(RunStore *store, const char *path, Runs *runs, Error *error);
MUST_CHECK bool results_parse_checked(RunStore *store, const json_t *document, Runs *runs,
                                      Error *error);
// As `results_read`, but a file that is absent or empty has no runs. Fails now if it could not be
// written.
MUST_CHECK bool results_prepare(RunStore *store, const char *path, Runs *runs, Error *error);

// Whether a file holds results, as opposed to a spec or anything else.
bool results_are_in(const char *path);
// False for a device or a pipe, which is written once and never read.
bool results_is_kept(const char *path);

// A whole file of these runs. `open_depth` is as for `json_write`.
void results_write(Runs runs, int open_depth, Text *out);

// Why writers of this file cannot take turns; NULL if they can.
const char *results_lock_problem(Arena *arena, const char *path);

// Each run replaces the file's run of the same identity, by the rule of replace.h, or is appended.
// Other runs and unknown fields stay. Atomic, and safe while other tuners do the same.
MUST_CHECK bool results_merge(const char *path, Runs runs, Error *error);
// The same for any change: the editor returns the runs that the file is to have.
typedef Runs ResultsEditor(RunStore *store, Runs old, const void *context);
MUST_CHECK bool results_edit(const char *path, ResultsEditor *edit, const void *context,
                             int open_depth, Error *error);
