// What is known about one case on one device, kept as it is learnt.
//
// A journal is a file that only grows, one record a line: a checksum, a space and a JSON object.
// Each line is a single appending write, so tuners can share a journal, and a kill or a full disk
// tears at most one line, which its checksum then gives away. A record is filed under a hash of
// all that it depends on; so nothing is ever invalidated, it is only no longer asked for.
#pragma once

#include "base/hash_map.h"
#include "base/json.h"
#include "builder/cache.h"

enum { JOURNAL_FORMAT = 1 };

typedef struct {
    Arena *arena;
    Cache *cache;
    const char *path;
    json_t *records; // those that were there on opening, oldest first
    HashMap by_key;
    bool torn; // the file may end in the middle of a line
} Journal;

// Whether the case has a journal for any device.
bool journal_exists(const Cache *cache, Hash case_key);

// Fails only on a record of a newer format. With `forget`, the old records are removed.
MUST_CHECK bool journal_open(Journal *journal, Arena *arena, Cache *cache, Hash case_key,
                             Hash device_key, bool forget, Error *error);
void journal_close(Journal *journal); // accepts a zeroed one

// The last record under the key, or NULL.
const json_t *journal_find(const Journal *journal, Hash key);
// Takes over `record`, an object.
void journal_append(Journal *journal, const char *kind, Hash key, json_t *record);

json_t *journal_hash(Hash hash);
