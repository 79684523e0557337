// A finished case as a run of the results file.
#include "tuner/coordinator/coordinator.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_t *record_rounded(double value) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.6g", value);
    return json_real(strtod(digits, NULL));
}

json_t *record_standing(const RaceStanding *standing) {
    return json_pack("{s:o*, s:o*, s:o*, s:i, s:b}", "time_us", record_rounded(standing->time_us),
                     "low_us", record_rounded(standing->low_us), "high_us",
                     record_rounded(standing->high_us), "samples", standing->sample_count, "tied",
                     standing->tied);
}

static void set_text(json_t *object, const char *key, const char *text) {
    if (text)
        json_object_set_new(object, key, json_lossy_string(text));
}

static json_t *describe_candidate(const Contest *contest, const Candidate *candidate) {
    const Trial *trial = candidate->trial;
    json_t *entry = json_pack("{s:o, s:s}", "config", literals_to_json(candidate->config), "status",
                              trial->ruling.status);
    set_text(entry, "cause", trial->ruling.cause);
    set_text(entry, "reason", trial->ruling.reason);
    set_text(entry, "reproducer", trial->reproducer);
    if (trial->has_standing)
        json_object_update_new(entry, record_standing(&trial->standing));
    if (trial->build && !trial->build->failure &&
        contest->coordinator->site.target->kind == TARGET_CUDA) {
        const KernelImage *image = image_heaviest_step(&trial->build->image);
        json_object_update_new(entry,
                               json_pack("{s:i, s:i, s:i, s:i}", "registers", image->registers,
                                         "spill_bytes", image->spill_bytes, "shared_bytes",
                                         image->shared_bytes, "threads", image->threads));
    }
    if (contest->kind == CONTEST_SHORTLIST && trial->has_standing)
        json_object_set_new(entry, "binary_hash", run_binary_hash(&trial->build->image));
    return entry;
}

// Of the candidates that share the winning trial: the incumbent, else the first.
static json_t *describe_winner(const Contest *contest) {
    json_t *chosen = NULL;
    for (int i = 0; i < contest->candidates.count; i++) {
        const Candidate *candidate = contest->candidates.items[i];
        if (candidate->trial != contest->winner)
            continue;
        json_t *config = literals_to_json(candidate->config);
        if (!chosen || json_equal(config, contest->incumbent)) {
            json_decref(chosen);
            chosen = json_incref(config);
        }
        json_decref(config);
    }
    if (!chosen)
        return json_null();
    json_t *winner = json_pack("{s:o}", "config", chosen);
    json_object_update_new(winner, record_standing(&contest->winner->standing));
    json_object_del(winner, "tied");
    const Coordinator *coordinator = contest->coordinator;
    if (coordinator->site.target->kind == TARGET_CUDA || coordinator->options.keeps_unchanged)
        json_object_set_new(winner, "binary_hash", run_binary_hash(&contest->winner->build->image));
    return winner;
}

static void describe_work(const Contest *contest) {
    const Trial *trial = contest->winner;
    for (int i = 0; !trial && i < contest->candidates.count; i++)
        if (contest->candidates.items[i]->trial->build)
            trial = contest->candidates.items[i]->trial;
    if (trial && trial->flops > 0)
        json_object_set_new(contest->run, "flops", json_real(trial->flops));
    if (trial && trial->bytes > 0)
        json_object_set_new(contest->run, "bytes", json_real(trial->bytes));
}

static void describe_timing(Contest *contest) {
    json_t *run = contest->run, *health = json_object_get(contest->conditions, "health");
    const char *timer = json_get_string(contest->conditions, "timer");
    bool warm = contest->coordinator->options.runner.warm_cache;
    json_object_set_new(run, "timing",
                        json_pack("{s:s, s:s}", "timer", timer, "cache", warm ? "warm" : "cold"));
    json_object_set(run, "date", json_object_get(contest->conditions, "date"));
    json_object_update(json_object_get(run, "device"), health);
    if (strcmp(timer, "events") == 0)
        contest_note(contest,
                     "timed with CUDA events, which read about 2 us high: CUPTI is missing");
    if (json_object_get(health, "throttled"))
        contest_note(contest, "the GPU was throttled (%s); its clock was last %d of %d MHz",
                     json_get_string(health, "throttled"),
                     (int)json_get_integer(health, "clock_mhz"),
                     (int)json_get_integer(health, "max_clock_mhz"));
    if (json_get_integer(health, "other_processes"))
        contest_note(contest, "the GPU was shared with other processes, so times may be off");
}

static void describe_search(const Contest *contest) {
    const Points *points = &contest->points;
    bool exact = points->total < 0x1p53;
    double excluded = points->total - points->count;
    json_object_set_new(contest->run, "search",
                        json_pack("{s:s, s:I}", "strategy",
                                  search_kind_name(contest->search_options.kind), "seed",
                                  (json_int_t)contest->search_options.seed));
    json_object_set_new(
        contest->run, "space",
        json_pack("{s:o, s:o, s:i}", "total",
                  exact ? json_integer((json_int_t)points->total) : json_real(points->total),
                  "excluded", exact ? json_integer((json_int_t)excluded) : json_real(excluded),
                  "unvisited", points->count - contest->candidates.count));
}

void record_place(const Contest *contest, json_t *run) {
    const TuneOptions *options = &contest->coordinator->options;
    const Entry *entry = &contest->coordinator->entries.items[contest->number];
    if (options->keeps_unchanged)
        json_object_set_new(run, "fingerprint", journal_hash(entry->fingerprint));
    if (options->keeps_unchanged && entry->spec->overrides.shape)
        json_object_set_new(run, "custom_shape", json_true());
    if (contest->runner && (options->devices || options->all_devices))
        json_object_set_new(json_object_get(run, "device"), "index",
                            json_integer(lanes_find(contest)->index));
    if (options->shard_count)
        json_object_set_new(run, "shard",
                            json_pack("{s:i, s:i, s:i, s:i}", "index", options->shard, "count",
                                      options->shard_count, "case",
                                      contest->number * options->shard_count + options->shard,
                                      "cases", contest->coordinator->case_total));
}

static int by_point(const void *left, const void *right) {
    return (*(Candidate *const *)left)->point - (*(Candidate *const *)right)->point;
}

void record_complete_run(Contest *contest) {
    json_t *run = contest->run, *candidates = json_array();
    if (contest->candidates.count)
        qsort((void *)contest->candidates.items, (size_t)contest->candidates.count,
              sizeof(Candidate *), by_point);
    schedules_conclude(contest);
    bool any_ran = false;
    for (int i = 0; i < contest->candidates.count; i++) {
        json_array_append_new(candidates,
                              describe_candidate(contest, contest->candidates.items[i]));
        any_ran |= contest->candidates.items[i]->trial->ran;
    }
    json_t *reference = any_ran ? json_copy(contest->standard.summary) : NULL;
    if (json_object_get(reference, "note"))
        json_array_append(contest->notes, json_object_get(reference, "note"));
    json_object_del(reference, "note");
    json_object_set_new(run, "reference",
                        reference ? reference : json_pack("{s:s}", "kind", "none"));
    if (contest->conditions)
        describe_timing(contest);
    describe_search(contest);
    record_place(contest, run);
    describe_work(contest);
    if (json_array_size(contest->notes))
        json_object_set(run, "notes", contest->notes);
    if (contest->winner)
        run_set_compiler(run, &contest->coordinator->site,
                         config_compiler(contest->tuned->spec, contest->winner->config));
    json_object_set_new(run, "winner", describe_winner(contest));
    json_object_set_new(run, "candidates", candidates);
}
