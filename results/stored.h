// What the files of results/ share about a run's JSON. Nothing outside includes this.
#pragma once

#include "results/run.h"

// Reads `stored` again, after a change that leaves the run's identity as it was.
void run_refresh(Run *run);
// Fills `keys`.
void run_find_keys(Run *run);
// As a Run's `own_arguments`.
const char *hash_own_arguments(Arena *arena, const Case *tuned);
const char *short_hash(Arena *arena, Hash hash);

// Whether two objects have the same value under the key, or neither has one.
bool stored_agree(const json_t *left, const json_t *right, const char *key);
// Copies the members that `names` lists, with a space after each.
void stored_copy_members(json_t *to, const json_t *from, const char *names);
