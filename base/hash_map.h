// Pointers by content hash.
#pragma once

#include "base/arena.h"
#include "base/hash.h"

// Zeroed means empty.
typedef struct {
    struct HashMapEntry *entries;
    size_t count;
    size_t capacity;
} HashMap;

void *hash_map_find(const HashMap *map, Hash key); // NULL if there is none
// Replaces any earlier value. `value` is not NULL.
void hash_map_put(Arena *arena, HashMap *map, Hash key, void *value);
