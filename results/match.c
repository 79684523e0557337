// The one rule for "the same case". RunMatch states it.
#include "results/stored.h"

#include <stdlib.h>

Hash run_literals_hash(const json_t *object) {
    char *sorted = json_dumps(object, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    Hash hash = hash_string((Hash){0}, sorted ? sorted : "");
    free(sorted);
    return hash;
}

const char *short_hash(Arena *arena, Hash hash) {
    return arena_format(arena, "%016llx", (unsigned long long)hash.low);
}

const char *hash_own_arguments(Arena *arena, const Case *tuned) {
    const json_t *own = case_own_arguments(tuned);
    return own ? short_hash(arena, hash_string((Hash){0}, json_line(arena, own))) : "";
}

static Hash case_key(Hash spec, const json_t *shape, const char *own_arguments) {
    return hash_string(hash_combine(spec, run_literals_hash(shape)), own_arguments);
}

void run_find_keys(Run *run) {
    Hash *keys = run->keys;
    keys[MATCH_SPEC] = hash_string((Hash){0}, run->spec);
    keys[MATCH_CASE] = case_key(keys[MATCH_SPEC], run->shape, run->own_arguments);
    keys[MATCH_CASE_AND_DEVICE] = hash_string(keys[MATCH_CASE], run->device.name);
    keys[MATCH_IDENTITY] =
        hash_string(hash_string(keys[MATCH_CASE_AND_DEVICE], run->kernel.function), run->target);
}

bool runs_match(const Run *left, const Run *right, RunMatch match) {
    return hash_equal(left->keys[match], right->keys[match]);
}

bool run_is_of(const Run *run, const Case *tuned) {
    Arena arena = {0};
    json_t *shape = literals_to_json(tuned->shape);
    Hash key = case_key(run->keys[MATCH_SPEC], shape, hash_own_arguments(&arena, tuned));
    json_decref(shape);
    arena_release(&arena);
    return hash_equal(key, run->keys[MATCH_CASE]);
}

RunIndex run_index_make(Arena *arena, Runs runs, RunMatch match) {
    RunIndex index = {.match = match};
    for (int i = 0; i < runs.count; i++) {
        Hash key = runs.items[i]->keys[match];
        Runs *group = hash_map_find(&index.groups, key);
        if (!group)
            hash_map_put(arena, &index.groups, key, group = ARENA_NEW(arena, Runs));
        LIST_PUSH(arena, group, runs.items[i]);
    }
    return index;
}

Runs run_index_find(const RunIndex *index, const Run *run) {
    const Runs *group = hash_map_find(&index->groups, run->keys[index->match]);
    return group ? *group : (Runs){0};
}

Run *run_index_last(const RunIndex *index, const Run *run) {
    Runs group = run_index_find(index, run);
    return group.count ? group.items[group.count - 1] : NULL;
}
