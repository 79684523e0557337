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
    const json_t *candidates = summary->searched->candidates;
    json_t *index = json_object();
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        const json_t *candidate = json_array_get(candidates, i);
        const char *status = field_text(candidate, "status");
        double time_us = field_number(candidate, "time_us");
        if (strcmp(status, "ok") == 0) {
            if (time_us > 0)
                LIST_PUSH(arena, &summary->timed, (TimedCandidate){candidate, time_us});
            continue;
        }
        const char *cause = field_text(candidate, field(candidate, "cause") ? "cause" : "reason");
        cause = cause ? cause : "";
        int at = position_of(index, arena_format(arena, "%s %s", status, cause),
                             summary->rejections.count);
        if (at == summary->rejections.count)
            LIST_PUSH(arena, &summary->rejections, (Rejection){status, cause, 0, candidate});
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
            format_value(&scratch, json_object_get(field(timed->candidate, "config"), tunable));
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
        json_object_update_missing(tunables, field(summary->timed.items[i].candidate, "config"));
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
            faster += history[other]->time_us < history[i]->time_us ||
                      (history[other]->time_us == history[i]->time_us && other < i);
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
        LIST_PUSH(arena, &summary->steps, (Step){i, level->time_us, ratio.ratio});
        start = i;
    }
}

static void find_rates(CaseSummary *summary) {
    const Run *run = summary->latest;
    if (run->time_us <= 0)
        return;
    double flops = fmax(field_number(run->json, "flops"), 0);
    double bytes = fmax(field_number(run->json, "bytes"), 0);
    summary->flops_per_second = flops / run->time_us * 1e6;
    summary->bytes_per_second = bytes / run->time_us * 1e6;
    bytes = bytes > 0 ? bytes : field_number(run->json, "tensor_bytes");
    summary->flops_per_byte = bytes > 0 ? flops / bytes : 0;
}

static int compare_dates(const void *left, const void *right) {
    const Run *first = *(const Run *const *)left;
    const Run *second = *(const Run *const *)right;
    int order = strcmp(first->date, second->date);
    return order ? order : (first > second) - (first < second);
}

static const Run **order_runs(Arena *arena, Runs runs) {
    const Run **ordered = ARENA_ARRAY(arena, const Run *, runs.count);
    bool dated = true;
    for (int i = 0; i < runs.count; i++) {
        ordered[i] = &runs.items[i];
        dated &= runs.items[i].date != NULL;
    }
    if (dated)
        qsort((void *)ordered, (size_t)runs.count, sizeof *ordered, compare_dates);
    return ordered;
}

// A new case goes after the others of its device.
static CaseSummary *case_for(Arena *arena, Summary *summary, const Run *run) {
    int place = summary->cases.count;
    for (int i = 0; i < summary->cases.count; i++) {
        const Run *known = summary->cases.items[i].latest;
        if (strcmp(known->device, run->device) != 0)
            continue;
        if (run_same_case(known, run))
            return &summary->cases.items[i];
        place = i + 1;
    }
    LIST_PUSH(arena, &summary->cases, (CaseSummary){0});
    CaseSummary *added = &summary->cases.items[place];
    memmove(added + 1, added, sizeof *added * (size_t)(summary->cases.count - 1 - place));
    *added = (CaseSummary){.latest = run};
    return added;
}

Summary summary_make(Arena *arena, Runs runs) {
    Summary summary = {.runs = runs};
    // Cases keep the order of the files, which is that of the specs, whenever each was timed.
    for (int i = 0; i < runs.count; i++)
        case_for(arena, &summary, &runs.items[i]);
    const Run **ordered = order_runs(arena, runs);
    for (int i = 0; i < runs.count; i++) {
        CaseSummary *item = case_for(arena, &summary, ordered[i]);
        item->latest = ordered[i];
        if (!item->searched || json_array_size(ordered[i]->candidates) > 1 ||
            json_array_size(item->searched->candidates) <= 1)
            item->searched = ordered[i];
        if (ordered[i]->time_us > 0)
            LIST_PUSH(arena, &item->history, ordered[i]);
    }
    for (int i = 0; i < summary.cases.count; i++) {
        sort_candidates(arena, &summary.cases.items[i]);
        find_effects(arena, &summary.cases.items[i]);
        find_steps(arena, &summary.cases.items[i]);
        find_rates(&summary.cases.items[i]);
    }
    return summary;
}

int summary_device_end(const Summary *summary, int first) {
    const CaseSummary *cases = summary->cases.items;
    int end = first;
    while (end < summary->cases.count &&
           strcmp(cases[end].latest->device, cases[first].latest->device) == 0)
        end++;
    return end;
}
