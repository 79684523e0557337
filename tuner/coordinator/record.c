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

static json_t *describe_candidate(const CaseTuning *tuning, const Candidate *candidate) {
    const Evaluation *evaluation = candidate->evaluation;
    json_t *queued = json_pack("{s:o, s:s}", "config", literals_to_json(candidate->config),
                               "status", status_name(evaluation->verdict.status));
    set_text(queued, "cause", evaluation->verdict.cause);
    set_text(queued, "reason", evaluation->verdict.reason);
    set_text(queued, "reproducer", evaluation->reproducer);
    if (evaluation->has_standing)
        json_object_update_new(queued, record_standing(&evaluation->standing));
    if (evaluation->build && !evaluation->build->failure &&
        tuning->coordinator->site.target->kind == TARGET_CUDA) {
        const KernelImage *image = image_heaviest_step(&evaluation->build->image);
        json_object_update_new(queued,
                               json_pack("{s:i, s:i, s:i, s:i}", "registers", image->registers,
                                         "spill_bytes", image->spill_bytes, "shared_bytes",
                                         image->shared_bytes, "threads", image->threads));
    }
    if (tuning->kind == TUNING_SHORTLIST && evaluation->has_standing)
        json_object_set_new(queued, "binary_hash", run_binary_hash(&evaluation->build->image));
    return queued;
}

// Of the candidates that share the winning evaluation: the incumbent, else the first.
static json_t *describe_winner(const CaseTuning *tuning) {
    json_t *chosen = NULL;
    for (int i = 0; i < tuning->candidates.count; i++) {
        const Candidate *candidate = tuning->candidates.items[i];
        if (candidate->evaluation != tuning->winner)
            continue;
        json_t *config = literals_to_json(candidate->config);
        if (!chosen || json_equal(config, tuning->incumbent)) {
            json_decref(chosen);
            chosen = json_incref(config);
        }
        json_decref(config);
    }
    if (!chosen)
        return json_null();
    json_t *winner = json_pack("{s:o}", "config", chosen);
    json_object_update_new(winner, record_standing(&tuning->winner->standing));
    json_object_del(winner, "tied");
    const Coordinator *coordinator = tuning->coordinator;
    if (coordinator->site.target->kind == TARGET_CUDA || coordinator->options.keeps_unchanged)
        json_object_set_new(winner, "binary_hash", run_binary_hash(&tuning->winner->build->image));
    return winner;
}

static void describe_work(const CaseTuning *tuning) {
    const Evaluation *evaluation = tuning->winner;
    for (int i = 0; !evaluation && i < tuning->candidates.count; i++)
        if (tuning->candidates.items[i]->evaluation->build)
            evaluation = tuning->candidates.items[i]->evaluation;
    if (evaluation && evaluation->flops > 0)
        json_object_set_new(tuning->run, "flops", json_real(evaluation->flops));
    if (evaluation && evaluation->bytes > 0)
        json_object_set_new(tuning->run, "bytes", json_real(evaluation->bytes));
}

static void describe_timing(CaseTuning *tuning) {
    json_t *run = tuning->run, *health = json_object_get(tuning->timing.conditions, "health");
    const char *timer = json_get_string(tuning->timing.conditions, "timer");
    bool warm = tuning->coordinator->options.runner.warm_cache;
    json_object_set_new(run, "timing",
                        json_pack("{s:s, s:s}", "timer", timer, "cache", warm ? "warm" : "cold"));
    json_object_set(run, "date", json_object_get(tuning->timing.conditions, "date"));
    json_object_update(json_object_get(run, "device"), health);
    if (strcmp(timer, "events") == 0)
        case_tuning_note(tuning,
                         "timed with CUDA events, which read about 2 us high: CUPTI is missing");
    if (json_object_get(health, "throttled"))
        case_tuning_note(tuning, "the GPU was throttled (%s); its clock was last %d of %d MHz",
                         json_get_string(health, "throttled"),
                         (int)json_get_integer(health, "clock_mhz"),
                         (int)json_get_integer(health, "max_clock_mhz"));
    if (json_get_integer(health, "other_processes"))
        case_tuning_note(tuning, "the GPU was shared with other processes, so times may be off");
}

static void describe_search(const CaseTuning *tuning) {
    const Points *points = &tuning->points;
    bool exact = points->total < 0x1p53;
    double excluded = points->total - points->count;
    json_object_set_new(tuning->run, "search",
                        json_pack("{s:s, s:I}", "strategy",
                                  search_kind_name(tuning->proposals.options.kind), "seed",
                                  (json_int_t)tuning->proposals.options.seed));
    json_object_set_new(
        tuning->run, "space",
        json_pack("{s:o, s:o, s:i}", "total",
                  exact ? json_integer((json_int_t)points->total) : json_real(points->total),
                  "excluded", exact ? json_integer((json_int_t)excluded) : json_real(excluded),
                  "unvisited", points->count - tuning->candidates.count));
}

void record_place(const CaseTuning *tuning, json_t *run) {
    const TuneOptions *options = &tuning->coordinator->options;
    const QueuedCase *queued = &tuning->coordinator->queue.items[tuning->number];
    if (options->keeps_unchanged)
        json_object_set_new(run, "fingerprint", journal_hash(queued->fingerprint));
    if (options->keeps_unchanged && queued->spec->overrides.shape)
        json_object_set_new(run, "custom_shape", json_true());
    if (tuning->runner && (options->devices || options->all_devices))
        json_object_set_new(json_object_get(run, "device"), "index",
                            json_integer(devices_find(tuning)->index));
    if (options->shard_count)
        json_object_set_new(run, "shard",
                            json_pack("{s:i, s:i, s:i, s:i}", "index", options->shard, "count",
                                      options->shard_count, "case",
                                      tuning->number * options->shard_count + options->shard,
                                      "cases", tuning->coordinator->case_total));
}

static int by_point(const void *left, const void *right) {
    return (*(Candidate *const *)left)->point - (*(Candidate *const *)right)->point;
}

void record_complete_run(CaseTuning *tuning) {
    json_t *run = tuning->run, *candidates = json_array();
    if (tuning->candidates.count)
        qsort((void *)tuning->candidates.items, (size_t)tuning->candidates.count,
              sizeof(Candidate *), by_point);
    schedules_conclude(tuning);
    bool any_ran = false;
    for (int i = 0; i < tuning->candidates.count; i++) {
        json_array_append_new(candidates, describe_candidate(tuning, tuning->candidates.items[i]));
        any_ran |= tuning->candidates.items[i]->evaluation->ran;
    }
    json_t *reference = any_ran ? json_copy(tuning->verdicts.reference.summary) : NULL;
    if (json_object_get(reference, "note"))
        json_array_append(tuning->notes, json_object_get(reference, "note"));
    json_object_del(reference, "note");
    json_object_set_new(run, "reference",
                        reference ? reference : json_pack("{s:s}", "kind", "none"));
    if (tuning->timing.conditions)
        describe_timing(tuning);
    describe_search(tuning);
    record_place(tuning, run);
    describe_work(tuning);
    if (json_array_size(tuning->notes))
        json_object_set(run, "notes", tuning->notes);
    if (tuning->winner)
        run_set_compiler(run, &tuning->coordinator->site,
                         config_compiler(tuning->tuned->spec, tuning->winner->config));
    json_object_set_new(run, "winner", describe_winner(tuning));
    json_object_set_new(run, "candidates", candidates);
}
