#include "results/merge.h"

#include "results/record.h"
#include "results/replace.h"
#include "results/results.h"
#include "results/spec_names.h"
#include "results/stored.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NAMED_SHARDS = 100 };

typedef struct {
    Run *run;
    const char *path;
    int arrival;
} Source;

typedef LIST(Source *) Sources;

static bool same_config(const json_t *left, const json_t *right) {
    return left == right || json_equal(left, right);
}

// A whole tune's winner outranks a trial's, and that a run without one, such as a check.
static int rank(const Run *run) {
    return !run->winner ? 0 : run->narrowed ? 1 : 2;
}

// Rather than a check or a trial beside another run, which it can join.
static bool are_rivals(const Run *left, const Run *right) {
    return rank(left) == rank(right) &&
           (left->winner || stored_agree(left->stored, right->stored, "narrowed"));
}

// What two runs of one case disagree on, or NULL.
static const char *find_conflict(const Run *left, const Run *right) {
    if (strcmp(left->kernel.source_hash, right->kernel.source_hash) != 0)
        return "source";
    if (!are_rivals(left, right))
        return NULL;
    if (left->candidates.count != right->candidates.count)
        return "candidates";
    for (int i = 0; i < left->candidates.count; i++) {
        const RunCandidate *first = &left->candidates.items[i],
                           *second = &right->candidates.items[i];
        if (!same_config(first->config, second->config) ||
            strcmp(first->status_name, second->status_name) != 0)
            return "candidates";
    }
    return same_config(run_winning_config(left), run_winning_config(right)) ? NULL : "winner";
}

// As if the others had been saved into the file of the highest, in whichever order they are given.
static Run *join(Sources same) {
    Run *highest = same.items[0]->run;
    for (int i = 1; i < same.count; i++)
        highest = rank(same.items[i]->run) > rank(highest) ? same.items[i]->run : highest;
    Run *joined = highest;
    for (int i = 0; i < same.count; i++) {
        Run *other = same.items[i]->run;
        if (other != highest && joined->winner && run_replaces(other, joined, false))
            joined = other;
        else if (other != highest)
            run_take_verdicts(joined, other);
    }
    return joined;
}

// `seen` lists the sources of each case, without repeats.
static void take_run(Arena *arena, Source source, HashMap *seen, Sources *sources, Merged *merged) {
    Hash identity = source.run->keys[MATCH_IDENTITY];
    Sources *same = hash_map_find(seen, identity);
    if (!same)
        hash_map_put(arena, seen, identity, same = ARENA_NEW(arena, Sources));
    for (int i = 0; i < same->count; i++) {
        const Source *earlier = same->items[i];
        const char *conflict = find_conflict(earlier->run, source.run);
        if (conflict)
            LIST_PUSH(arena, &merged->problems,
                      arena_format(arena, "%s and %s differ on the %s of %s", earlier->path,
                                   source.path, conflict, run_name(arena, source.run)));
        if (conflict || are_rivals(earlier->run, source.run))
            return;
    }
    source.arrival = sources->count;
    LIST_PUSH(arena, sources, arena_copy(arena, &source, sizeof source));
    LIST_PUSH(arena, same, sources->items[sources->count - 1]);
}

// Unsharded runs first; then each sharded tune, by the number of the case.
static int by_case(const void *left, const void *right) {
    const Source *first = *(Source *const *)left, *second = *(Source *const *)right;
    RunShard one = first->run->shard, other = second->run->shard;
    int64_t keys[][2] = {
        {one.count, other.count}, {one.cases, other.cases}, {one.number, other.number}};
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return first->arrival - second->arrival;
}

// `sources` are those of one sharded tune. Case c belongs to shard c % count.
static void find_missing(Arena *arena, Source *const *sources, int source_count, Merged *merged) {
    long long count = sources[0]->run->shard.count, cases = sources[0]->run->shard.cases;
    HashMap present = {0}; // how many cases each shard has
    for (int i = 0; i < source_count; i++) {
        Hash key = hash_integer((Hash){0}, sources[i]->run->shard.index);
        if (!hash_map_find(&present, key))
            hash_map_put(arena, &present, key, ARENA_NEW(arena, int));
        *(int *)hash_map_find(&present, key) +=
            !i || sources[i]->run->shard.number != sources[i - 1]->run->shard.number;
    }
    int named = 0;
    for (long long shard = 0; shard < count && shard < cases && named < MAX_NAMED_SHARDS; shard++) {
        const int *found = hash_map_find(&present, hash_integer((Hash){0}, shard));
        long long whole = (cases - shard - 1) / count + 1, missing = whole - (found ? *found : 0);
        if (missing <= 0)
            continue;
        named++;
        LIST_PUSH(arena, &merged->problems,
                  missing == whole
                      ? arena_format(arena, "shard %lld/%lld is missing", shard, count)
                      : arena_format(arena, "shard %lld/%lld lacks %lld of its %lld cases", shard,
                                     count, missing, whole));
    }
}

bool merge_results(RunStore *store, const char *const *paths, int count, Merged *merged,
                   Error *error) {
    Arena *arena = &store->arena;
    *merged = (Merged){0};
    HashMap seen = {0};
    Sources sources = {0};
    SpecNames names = {.arena = arena};
    for (int i = 0; i < count; i++) {
        Runs runs = {0};
        TRY(results_read(store, paths[i], &runs, error));
        spec_names_settle(&names, runs);
        for (int j = 0; j < runs.count; j++)
            take_run(arena, (Source){runs.items[j], paths[i], 0}, &seen, &sources, merged);
    }
    if (sources.count)
        qsort((void *)sources.items, (size_t)sources.count, sizeof(Source *), by_case);
    for (int start = 0, end = 0; start < sources.count; start = end) {
        const Source *first = sources.items[start];
        while (end < sources.count &&
               sources.items[end]->run->shard.count == first->run->shard.count &&
               sources.items[end]->run->shard.cases == first->run->shard.cases)
            end++;
        find_missing(arena, sources.items + start, end - start, merged);
    }
    merged->whole = sources.count && sources.items[0]->run->shard.count;
    for (int i = 0; i < sources.count; i++) {
        const Sources *same = hash_map_find(&seen, sources.items[i]->run->keys[MATCH_IDENTITY]);
        if (same->items[0] != sources.items[i])
            continue;
        Run *run = join(*same);
        run_set_shard(run, (RunShard){0});
        LIST_PUSH(arena, &merged->runs, run);
    }
    return true;
}
