// The results file: {"format": 1, "runs": [...]}.
#pragma once

#include "base/hash.h"
#include "base/json.h"

enum { RESULTS_FORMAT = 1 };

// Refuses a file that holds anything else, or a newer format. The caller owns the result.
MUST_CHECK json_t *results_read(const char *path, Error *error);
// The same, but a file that is absent or empty has no runs. Fails now if it could not be written.
MUST_CHECK json_t *results_prepare(const char *path, Error *error);

// False for a device or a pipe, which is written once and never read.
bool results_is_kept(const char *path);

// Runs with the same identity are the same case on the same kind of device.
Hash results_identity(const json_t *run);
Hash results_hash(const json_t *value); // whatever the order of its keys
// Whether two objects have the same value under the key, or neither has one.
bool results_agree(const json_t *left, const json_t *right, const char *key);
// {"ok": 100, "pruned": 20}. The caller owns it.
json_t *results_tally(const json_t *run);

// "matmul M=64,N=64"
const char *results_title(Arena *arena, const json_t *run);
// A run's shape or a candidate's config, as the command line takes it.
const char *results_literals(Arena *arena, const json_t *object);

// Each run replaces the file's run of the same identity, or is appended. Other runs and unknown
// fields stay. Atomic, and safe while other tuners do the same.
MUST_CHECK bool results_merge(const char *path, const json_t *runs, Error *error);
// The same for any change. The editor returns a new list of runs, and `open_depth` is as for
// `json_write`.
typedef json_t *ResultsEditor(Arena *arena, const json_t *runs, const void *context);
MUST_CHECK bool results_edit(const char *path, ResultsEditor *edit, const void *context,
                             int open_depth, Error *error);
