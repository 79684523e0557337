#include "results/merge.h"

#include "base/hash_map.h"
#include "results/results.h"

#include <stdlib.h>

enum { MAX_NAMED_SHARDS = 100 };

typedef struct {
    json_t *run;
    const char *path;
    int arrival;
} Source;

typedef LIST(Source *) Sources;

static int64_t shard_field(const Source *source, const char *key) {
    return json_get_integer(json_object_get(source->run, "shard"), key);
}

// What two runs of one case disagree on, or NULL.
static const char *find_conflict(const json_t *left, const json_t *right) {
    if (!results_agree(json_object_get(left, "kernel"), json_object_get(right, "kernel"),
                       "source_hash"))
        return "source";
    const json_t *first = json_object_get(left, "candidates");
    const json_t *second = json_object_get(right, "candidates");
    for (size_t i = 0; i < json_array_size(first) || i < json_array_size(second); i++)
        if (!results_agree(json_array_get(first, i), json_array_get(second, i), "config") ||
            !results_agree(json_array_get(first, i), json_array_get(second, i), "status"))
            return "candidates";
    return results_agree(json_object_get(left, "winner"), json_object_get(right, "winner"),
                         "config")
               ? NULL
               : "winner";
}

static void take_run(Arena *arena, Source source, HashMap *seen, Sources *sources, Merged *merged) {
    Hash identity = results_identity(source.run);
    const Source *earlier = hash_map_find(seen, identity);
    const char *conflict = earlier ? find_conflict(earlier->run, source.run) : NULL;
    if (conflict)
        LIST_PUSH(arena, &merged->objections,
                  arena_format(arena, "%s and %s differ on the %s of %s", earlier->path,
                               source.path, conflict, results_title(arena, source.run)));
    if (earlier)
        return;
    source.arrival = sources->count;
    json_incref(source.run);
    LIST_PUSH(arena, sources, arena_copy(arena, &source, sizeof source));
    hash_map_put(arena, seen, identity, sources->items[sources->count - 1]);
}

// Unsharded runs first; then each sharded tune, by the number of the case.
static int by_case(const void *left, const void *right) {
    const Source *first = *(Source *const *)left, *second = *(Source *const *)right;
    static const char *const keys[] = {"count", "cases", "case"};
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (shard_field(first, keys[i]) != shard_field(second, keys[i]))
            return shard_field(first, keys[i]) < shard_field(second, keys[i]) ? -1 : 1;
    return first->arrival - second->arrival;
}

// `sources` are those of one sharded tune. Case c belongs to shard c % count.
static void find_missing(Arena *arena, Source *const *sources, int source_count, Merged *merged) {
    long long count = shard_field(sources[0], "count"), cases = shard_field(sources[0], "cases");
    HashMap present = {0}; // how many cases each shard has
    for (int i = 0; i < source_count; i++) {
        Hash key = hash_integer((Hash){0}, shard_field(sources[i], "index"));
        if (!hash_map_find(&present, key))
            hash_map_put(arena, &present, key, ARENA_NEW(arena, int));
        *(int *)hash_map_find(&present, key) +=
            !i || shard_field(sources[i], "case") != shard_field(sources[i - 1], "case");
    }
    int named = 0;
    for (long long shard = 0; shard < count && shard < cases && named < MAX_NAMED_SHARDS; shard++) {
        const int *found = hash_map_find(&present, hash_integer((Hash){0}, shard));
        long long whole = (cases - shard - 1) / count + 1, missing = whole - (found ? *found : 0);
        if (missing <= 0)
            continue;
        named++;
        LIST_PUSH(arena, &merged->objections,
                  missing == whole
                      ? arena_format(arena, "shard %lld/%lld is missing", shard, count)
                      : arena_format(arena, "shard %lld/%lld lacks %lld of its %lld cases", shard,
                                     count, missing, whole));
    }
}

bool merge_results(Arena *arena, const char *const *paths, int count, Merged *merged,
                   Error *error) {
    *merged = (Merged){.runs = json_array()};
    HashMap seen = {0};
    Sources sources = {0};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        json_t *root = results_read(paths[i], error);
        const json_t *runs = json_object_get(root, "runs");
        for (size_t j = 0; j < json_array_size(runs); j++)
            take_run(arena, (Source){json_array_get(runs, j), paths[i], 0}, &seen, &sources,
                     merged);
        ok = root != NULL;
        json_decref(root);
    }
    if (sources.count)
        qsort((void *)sources.items, (size_t)sources.count, sizeof(Source *), by_case);
    for (int start = 0, end = 0; start < sources.count; start = end) {
        const Source *first = sources.items[start];
        while (end < sources.count &&
               shard_field(sources.items[end], "count") == shard_field(first, "count") &&
               shard_field(sources.items[end], "cases") == shard_field(first, "cases"))
            end++;
        find_missing(arena, sources.items + start, end - start, merged);
    }
    merged->whole = sources.count && shard_field(sources.items[0], "count");
    for (int i = 0; i < sources.count; i++) {
        json_object_del(sources.items[i]->run, "shard");
        json_array_append_new(merged->runs, sources.items[i]->run);
    }
    return ok;
}
