#include "base/hash_map.h"

typedef struct HashMapEntry {
    Hash key;
    void *value;
} HashMapEntry;

static HashMapEntry *locate(const HashMap *map, Hash key) {
    size_t at = key.low & (map->capacity - 1);
    while (map->entries[at].value && !hash_equal(map->entries[at].key, key))
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

void *hash_map_find(const HashMap *map, Hash key) {
    return map->capacity ? locate(map, key)->value : NULL;
}

void hash_map_put(Arena *arena, HashMap *map, Hash key, void *value) {
    if (2 * map->count >= map->capacity) {
        HashMap old = *map;
        map->capacity = old.capacity ? 2 * old.capacity : 16;
        map->entries = ARENA_ARRAY(arena, HashMapEntry, map->capacity);
        for (size_t i = 0; i < old.capacity; i++)
            if (old.entries[i].value)
                *locate(map, old.entries[i].key) = old.entries[i];
    }
    HashMapEntry *entry = locate(map, key);
    map->count += !entry->value;
    *entry = (HashMapEntry){key, value};
}
