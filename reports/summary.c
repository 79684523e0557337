#include "reports/summary.h"

#include "reports/ratio.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const RatioOptions step_options = {.threshold = 0.02, .tail = 0.001};

#define SORT(list, compare)                                                           \
    do {                                                                              \
        if ((list).count > 1)                                                         \
            qsort((list).items, (size_t)(list).count, sizeof *(list).items, compare); \
    } while (0)

static int order_of(double left, double right) {
    return (left > right) - (left < right);
}

static int compare_timed(const void *left, const void *right) {
    return order_of(((const TimedCandidate *)left)->time_us,
                    ((const TimedCandidate *)right)->time_us);
}

static int compare_effects(const void *left, const void *right) {
    return order_of(((const Effect *)right)->span, ((const Effect *)left)->span);
}

static int compare_rejections(const void *left, const void *right) {
    return ((const Rejection *)right)->count - ((const Rejection *)left)->count;
}

static int compare_levels(const void *left, const void *right) {
    const char *first = ((const EffectLevel *)left)->value;
    const char *second = ((const EffectLevel *)right)->value;
    int order = order_of(strtod(first, NULL), strtod(second, NULL));
    return order ? order : strcmp(first, second);
}

// The position that `key` has in `index`, which is `next` if it is new.
static int position_of(json_t *index, const char *key, int next) {
    const json_t *known = json_object_get(index, key);
    if (known)
        return (int)json_integer_value(known);
    json_object_set_new_nocheck(index, key, json_integer(next));
    return next;
}

static void sort_candidates(Arena *arena, CaseSummary *summary) {
    RunCandidates candidates = summary->searched->candidates;
    json_t *index = json_object();
    for (int i = 0; i < candidates.count; i++) {
        const RunCandidate *candidate = &candidates.items[i];
        Verdict verdict = candidate->verdict;
        double time_us = candidate->time.time_us;
        if (verdict.status == STATUS_OK) {
            if (time_us > 0)
                LIST_PUSH(arena, &summary->timed, (TimedCandidate){candidate, time_us});
            continue;
        }
        const char *cause = verdict.cause ? verdict.cause : verdict.reason;
        cause = cause ? cause : "";
        int at = position_of(index, arena_format(arena, "%s %s", candidate->status_name, cause),
                             summary->rejections.count);
        if (at == summary->rejections.count)
            LIST_PUSH(arena, &summary->rejections, (Rejection){cause, 0, candidate});
        summary->rejections.items[at].count++;
    }
    json_decref(index);
    SORT(summary->timed, compare_timed);
    SORT(summary->rejections, compare_rejections);
}

// The candidates come fastest first, so a level's first is its best, and its middle one its median.
static Effect find_effect(Arena *arena, const CaseSummary *summary, const char *tunable) {
    Effect effect = {.tunable = tunable};
    Arena scratch = {0};
    json_t *index = json_object();
    int *level_of = ARENA_ARRAY(&scratch, int, summary->timed.count);
    for (int i = 0; i < summary->timed.count; i++) {
        const TimedCandidate *timed = &summary->timed.items[i];
        const char *value =
            format_value(&scratch, json_object_get(timed->candidate->config, tunable));
        level_of[i] = position_of(index, value, effect.levels.count);
        if (level_of[i] == effect.levels.count)
            LIST_PUSH(arena, &effect.levels,
                      (EffectLevel){arena_string(arena, value), 0, timed->time_us, 0});
        effect.levels.items[level_of[i]].count++;
        effect.span =
            effect.levels.items[effect.levels.count - 1].best_us / effect.levels.items[0].best_us;
    }
    int *seen = ARENA_ARRAY(&scratch, int, effect.levels.count);
    for (int i = 0; i < summary->timed.count; i++) {
        EffectLevel *level = &effect.levels.items[level_of[i]];
        int rank = seen[level_of[i]]++;
        int share = (rank == (level->count - 1) / 2) + (rank == level->count / 2);
        level->median_us += summary->timed.items[i].time_us * share / 2;
    }
    SORT(effect.levels, compare_levels);
    json_decref(index);
    arena_release(&scratch);
    return effect;
}

static void find_effects(Arena *arena, CaseSummary *summary) {
    json_t *tunables = json_object();
    for (int i = 0; i < summary->timed.count; i++)
        json_object_update_missing(tunables, summary->timed.items[i].candidate->config);
    for (void *at = json_object_iter(tunables); at; at = json_object_iter_next(tunables, at)) {
        Effect effect = find_effect(arena, summary, arena_string(arena, json_object_iter_key(at)));
        if (effect.levels.count > 1)
            LIST_PUSH(arena, &summary->effects, effect);
    }
    json_decref(tunables);
    SORT(summary->effects, compare_effects);
}

// The run with the median time among those from `first` up to `end`.
static const Run *typical_run(const CaseSummary *summary, int first, int end) {
    enum { WINDOW = 15 };
    const Run *const *history = summary->history.items;
    first = end - first > WINDOW ? end - WINDOW : first;
    for (int i = first; i < end; i++) {
        int faster = 0;
        for (int other = first; other < end; other++)
            faster += run_time_us(history[other]) < run_time_us(history[i]) ||
                      (run_time_us(history[other]) == run_time_us(history[i]) && other < i);
        if (faster == (end - first) / 2)
            return history[i];
    }
    return history[first];
}

// A shift counts once the next run shows it too, so a single odd run is no step unless it is last.
static void find_steps(Arena *arena, CaseSummary *summary) {
    const Run *const *history = summary->history.items;
    for (int start = 0, i = 1; i < summary->history.count; i++) {
        const Run *level = typical_run(summary, start, i);
        Ratio ratio = ratio_estimate(level, history[i], step_options);
        if (ratio.shift != SHIFT_SLOWER && ratio.shift != SHIFT_FASTER)
            continue;
        if (i + 1 < summary->history.count &&
            ratio_estimate(level, history[i + 1], step_options).shift != ratio.shift)
            continue;
        LIST_PUSH(arena, &summary->steps, (Step){i, run_time_us(level), ratio.ratio});
        start = i;
    }
}

static void find_rates(CaseSummary *summary) {
    const Run *run = summary->latest;
    if (run_time_us(run) <= 0)
        return;
    double flops = fmax(run->flops, 0);
    double bytes = fmax(run->bytes, 0);
    summary->flops_per_second = flops / run_time_us(run) * 1e6;
    summary->bytes_per_second = bytes / run_time_us(run) * 1e6;
    bytes = bytes > 0 ? bytes : run->tensor_bytes;
    summary->flops_per_byte = bytes > 0 ? flops / bytes : 0;
}

static int compare_dates(const void *left, const void *right) {
    Run *const *first = *(Run *const *const *)left, *const *second = *(Run *const *const *)right;
    int order = strcmp((*first)->date, (*second)->date);
    return order ? order : (first > second) - (first < second);
}

// Pointers to the items of `runs`, so that those of one date keep their order.
static Run ***order_runs(Arena *arena, Runs runs) {
    Run ***ordered = ARENA_ARRAY(arena, Run **, runs.count);
    bool dated = true;
    for (int i = 0; i < runs.count; i++) {
        ordered[i] = &runs.items[i];
        dated &= runs.items[i]->date != NULL;
    }
    if (dated)
        qsort((void *)ordered, (size_t)runs.count, sizeof *ordered, compare_dates);
    return ordered;
}

// Within a device, cases keep the order of the files, which is that of the specs, whenever each
// was timed. Returns them by their keys.
static HashMap list_cases(Arena *arena, Summary *summary) {
    HashMap seen = {0}, by_device = {0}, cases = {0};
    LIST(Runs *) devices = {0};
    for (int i = 0; i < summary->runs.count; i++) {
        Run *run = summary->runs.items[i];
        if (hash_map_find(&seen, run->keys[MATCH_CASE_AND_DEVICE]))
            continue;
        hash_map_put(arena, &seen, run->keys[MATCH_CASE_AND_DEVICE], run);
        Hash device = hash_string((Hash){0}, run->device.name);
        Runs *firsts = hash_map_find(&by_device, device);
        if (!firsts) {
            LIST_PUSH(arena, &devices, firsts = ARENA_NEW(arena, Runs));
            hash_map_put(arena, &by_device, device, firsts);
        }
        LIST_PUSH(arena, firsts, run);
    }
    for (int device = 0; device < devices.count; device++)
        for (int i = 0; i < devices.items[device]->count; i++)
            LIST_PUSH(arena, &summary->cases,
                      (CaseSummary){.latest = devices.items[device]->items[i]});
    for (int i = 0; i < summary->cases.count; i++) {
        CaseSummary *item = &summary->cases.items[i];
        hash_map_put(arena, &cases, item->latest->keys[MATCH_CASE_AND_DEVICE], item);
    }
    return cases;
}

static void keep_comparable_history(CaseSummary *summary) {
    int kept = 0, count = summary->history.count;
    for (int i = 0; i < count; i++)
        if (runs_timed_alike(summary->history.items[i], summary->history.items[count - 1]))
            summary->history.items[kept++] = summary->history.items[i];
    summary->history.count = kept;
}

Summary summary_make(Arena *arena, Runs runs) {
    Summary summary = {.runs = runs};
    HashMap cases = list_cases(arena, &summary);
    Run ***ordered = order_runs(arena, runs);
    for (int i = 0; i < runs.count; i++) {
        Run *run = *ordered[i];
        CaseSummary *item = hash_map_find(&cases, run->keys[MATCH_CASE_AND_DEVICE]);
        item->latest = run;
        if (!item->searched || run->candidates.count > 1 || item->searched->candidates.count <= 1)
            item->searched = run;
        if (run->by_default || run->program.launches)
            item->tuned = run;
        if (run_time_us(run) > 0)
            LIST_PUSH(arena, &item->history, run);
    }
    for (int i = 0; i < summary.cases.count; i++) {
        keep_comparable_history(&summary.cases.items[i]);
        sort_candidates(arena, &summary.cases.items[i]);
        find_effects(arena, &summary.cases.items[i]);
        find_steps(arena, &summary.cases.items[i]);
        find_rates(&summary.cases.items[i]);
    }
    return summary;
}

Gains summary_gains(Arena *arena, const CaseSummary *cases, int count) {
    Runs runs = {0};
    for (int i = 0; i < count; i++)
        if (cases[i].tuned)
            LIST_PUSH(arena, &runs, cases[i].tuned);
    return gains_make(arena, runs);
}

int summary_device_end(const Summary *summary, int first) {
    const CaseSummary *cases = summary->cases.items;
    int end = first;
    while (end < summary->cases.count &&
           strcmp(cases[end].latest->device.name, cases[first].latest->device.name) == 0)
        end++;
    return end;
}
