// A finished case as a run of the results file.
#include "builder/compilers/cubin.h"
#include "spec/default_config.h"
#include "tuner/coordinator/coordinator.h"

#include <stdlib.h>
#include <string.h>

RunTime record_time(const RaceStanding *standing) {
    return (RunTime){standing->time_us, standing->low_us, standing->high_us, standing->sample_count,
                     standing->tied};
}

// The caller owns its config.
static RunCandidate describe_candidate(CaseTuning *tuning, const Candidate *candidate) {
    const Evaluation *evaluation = candidate->evaluation;
    RunCandidate described = {.config = literals_to_json(candidate->config),
                              .verdict = evaluation->verdict,
                              .reproducer = evaluation->reproducer,
                              .timed = evaluation->has_standing,
                              .time = record_time(&evaluation->standing)};
    if (evaluation->bits.known && evaluation_is_ok(evaluation)) {
        char *text = arena_allocate(&tuning->arena, HASH_TEXT_BYTES);
        hash_format(evaluation->bits.hash, text);
        described.output_hash = text;
        described.varies = evaluation->bits.why_varies[0] ? evaluation->bits.why_varies : NULL;
    }
    if (evaluation->build && !evaluation->build->failure && !evaluation->is_late &&
        tuning->coordinator->site.target->kind == TARGET_CUDA) {
        const KernelImage *image = image_heaviest_step(&evaluation->build->image);
        described.has_resources = true;
        described.registers = image->registers;
        described.spill_bytes = image->spill_bytes;
        described.shared_bytes = image->shared_bytes;
        described.threads = image->threads;
    }
    if (tuning->kind == TUNING_SHORTLIST && evaluation->has_standing)
        described.binary_hash = cubin_binary_hash(&tuning->arena, &evaluation->build->image);
    return described;
}

// Of the candidates that share the winning evaluation: the incumbent, else the first.
static const RunCandidate *describe_winner(CaseTuning *tuning, RunCandidates described) {
    const RunCandidate *chosen = NULL;
    for (int i = 0; i < described.count; i++)
        if (tuning->candidates.items[i]->evaluation == tuning->winner &&
            (!chosen || json_equal(described.items[i].config, tuning->incumbent)))
            chosen = &described.items[i];
    if (!chosen)
        return NULL;
    RunCandidate *winner = arena_copy(&tuning->arena, chosen, sizeof *chosen);
    const Coordinator *coordinator = tuning->coordinator;
    bool hashed =
        coordinator->site.target->kind == TARGET_CUDA || coordinator->options.keeps_unchanged;
    winner->binary_hash =
        hashed ? cubin_binary_hash(&tuning->arena, &tuning->winner->build->image) : NULL;
    return winner;
}

static void record_candidates(CaseTuning *tuning) {
    RunCandidates described = {0};
    for (int i = 0; i < tuning->candidates.count; i++)
        LIST_PUSH(&tuning->arena, &described,
                  describe_candidate(tuning, tuning->candidates.items[i]));
    run_set_candidates(tuning->run, describe_winner(tuning, described), described);
    for (int i = 0; i < described.count; i++)
        json_decref(described.items[i].config);
}

// Under --config the space is not the spec's, and may lack its default.
static void record_default(CaseTuning *tuning) {
    const Spec *spec = tuning->tuned->spec;
    if (!tuning->winner || spec->overrides.config || tuning->kind != TUNING_SEARCH)
        return;
    int point = points_find_default(tuning->tuned, &tuning->points);
    if (point < 0) {
        run_add_note(tuning->run,
                     "the spec's `default` is no config of its space, so no gain is shown");
        return;
    }
    RunCandidate described = {.verdict.status = STATUS_UNKNOWN};
    for (int i = 0; i < tuning->candidates.count; i++)
        if (tuning->candidates.items[i]->point == point)
            described = describe_candidate(tuning, tuning->candidates.items[i]);
    if (!described.config)
        described.config = literals_to_json(points_config(&tuning->points, point, &tuning->arena));
    run_set_default(tuning->run, &described);
    json_decref(described.config);
}

static void record_reference(CaseTuning *tuning) {
    bool any_ran = false;
    for (int i = 0; i < tuning->candidates.count; i++)
        any_ran |= tuning->candidates.items[i]->evaluation->ran;
    const json_t *summary = any_ran ? tuning->verdicts.reference.summary : NULL;
    RunReference reference = run_reference_from_json(summary);
    case_tuning_note_lines(tuning, reference.note);
    const TuneObserver *observer = &tuning->coordinator->options.observer;
    if (reference.note && observer->doubted)
        observer->doubted(observer->context, reference.note);
    run_set_reference(tuning->run, summary ? &reference : NULL);
}

static void record_work(const CaseTuning *tuning) {
    const Evaluation *evaluation = tuning->winner;
    for (int i = 0; !evaluation && i < tuning->candidates.count; i++)
        if (tuning->candidates.items[i]->evaluation->build)
            evaluation = tuning->candidates.items[i]->evaluation;
    if (evaluation)
        run_set_work(tuning->run, evaluation->flops, evaluation->bytes);
}

static void record_timing(CaseTuning *tuning) {
    const json_t *conditions = tuning->timing.conditions;
    RunHealth health = run_health_from_json(json_object_get(conditions, "health"));
    const char *timer = json_get_string(conditions, "timer");
    run_set_timing(tuning->run, run_timing(&tuning->coordinator->options.runner, timer),
                   json_string_value(json_object_get(conditions, "date")), health);
    if (strcmp(timer, "events") == 0 && !tuning->coordinator->options.runner.graph)
        case_tuning_note(tuning,
                         "timed with CUDA events, which read about 2 us high: CUPTI is missing");
    if (health.throttled)
        case_tuning_note(tuning, "the GPU was throttled (%s); its clock was last %d of %d MHz",
                         health.throttled, health.clock_mhz, health.max_clock_mhz);
    if (health.other_processes)
        case_tuning_note(tuning, "the GPU was shared with other processes, so times may be off");
}

static void record_search(const CaseTuning *tuning) {
    const Points *points = &tuning->points;
    const SearchOptions *search = &tuning->proposals.options;
    run_set_search(tuning->run, search_kind_name(search->kind), search->seed);
    run_set_space(tuning->run, points->total, points->total - points->count,
                  points->count - tuning->candidates.count);
}

void record_place(const CaseTuning *tuning, Run *run) {
    const TuneOptions *options = &tuning->coordinator->options;
    const QueuedCase *queued = &tuning->coordinator->queue.items[tuning->number];
    if (options->keeps_unchanged)
        run_set_fingerprint(run, queued->fingerprint, queued->spec->overrides.shape != NULL);
    if (queued->spec->launches && !queued->spec->overrides.shape)
        run_set_program(run, (RunProgram){queued->spec->launches, queued->spec->gpu_time_us, true});
    if (tuning->runner && (options->devices || options->all_devices))
        run_set_device_index(run, devices_find(tuning)->index);
    if (options->shard_count)
        run_set_shard(run, (RunShard){.index = options->shard,
                                      .count = options->shard_count,
                                      .number = (int64_t)tuning->number * options->shard_count +
                                                options->shard,
                                      .cases = tuning->coordinator->case_total});
}

static int by_point(const void *left, const void *right) {
    return (*(Candidate *const *)left)->point - (*(Candidate *const *)right)->point;
}

void record_complete_run(CaseTuning *tuning) {
    Run *run = tuning->run;
    if (tuning->candidates.count)
        qsort((void *)tuning->candidates.items, (size_t)tuning->candidates.count,
              sizeof(Candidate *), by_point);
    record_default(tuning); // as it is, before another schedule takes its place
    schedules_conclude(tuning);
    record_reference(tuning);
    deterministic_record_notes(tuning);
    thorough_record_notes(tuning);
    if (tuning->timing.conditions)
        record_timing(tuning);
    record_search(tuning);
    record_place(tuning, run);
    record_work(tuning);
    record_winner_code(tuning);
    for (size_t i = 0; i < json_array_size(tuning->notes); i++)
        run_add_note(run, json_string_value(json_array_get(tuning->notes, i)));
    if (tuning->winner)
        run_site_set_compiler(&tuning->coordinator->site, run,
                              config_compiler(tuning->tuned->spec, tuning->winner->config));
    record_candidates(tuning);
}
