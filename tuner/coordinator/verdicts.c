// Gets each evaluation a verdict, from the journal or from the runner.
//
// Only verdicts against one and the same reference are ever recalled together. Otherwise two
// configs that disagree, each once tuned alone, would both come back as right. A dispute is never
// journalled: the config that raised it is verified again, and raises it again.
#include "tuner/coordinator/coordinator.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

bool evaluation_is_ok(const Evaluation *evaluation) {
    return evaluation->state == EVALUATION_SETTLED && evaluation->verdict.status == STATUS_OK;
}

bool evaluation_is_screened(const Evaluation *evaluation) {
    return evaluation_is_ok(evaluation) && evaluation->screened_us > 0;
}

static const KernelImage *image_of(const Evaluation *evaluation) {
    bool interpreted = evaluation->tuning->coordinator->site.target->kind == TARGET_INTERPRETER;
    return interpreted ? NULL : &evaluation->build->image;
}

void verdicts_open(CaseTuning *tuning) {
    if (tuning->runner_case >= 0)
        return;
    Arena arena = {0};
    const ReferenceState *reference = &tuning->verdicts.reference;
    LIST(Arguments) configs = {0};
    if (reference->has_config)
        LIST_PUSH(&arena, &configs, reference->config);
    for (int i = 0; i < tuning->points.count && configs.count < MAX_REFERENCE_CONFIGS; i++) {
        Arguments config = points_config(&tuning->points, i, &arena);
        if (!reference->has_config || !literals_equal(config, reference->config))
            LIST_PUSH(&arena, &configs, config);
    }
    tuning->runner_case = runner_open(tuning->runner, tuning->tuned, configs.items, configs.count);
    if (tuning->coordinator->options.deterministic)
        runner_want_bits(tuning->runner, tuning->runner_case);
    awaited_begin(tuning);
    arena_release(&arena);
}

// False if the runner has given up on the case, which now fails too.
static bool reach_runner(CaseTuning *tuning) {
    if (tuning->verdicts.runner_failure)
        case_tuning_fail(tuning, tuning->verdicts.runner_failure);
    if (!tuning->failure)
        verdicts_open(tuning);
    return !tuning->failure;
}

void verdicts_admit(Evaluation *evaluation) {
    CaseTuning *tuning = evaluation->tuning;
    if (reach_runner(tuning) && !evaluation->admitted)
        runner_admit(tuning->runner, tuning->runner_case, evaluation->id, evaluation->config,
                     image_of(evaluation));
    evaluation->admitted = true;
}

static void verify(Evaluation *evaluation) {
    CaseTuning *tuning = evaluation->tuning;
    evaluation->state = EVALUATION_VERIFYING;
    evaluation->admitted = true;
    if (reach_runner(tuning))
        runner_verify(tuning->runner, tuning->runner_case, evaluation->id, evaluation->config,
                      image_of(evaluation));
}

static const char *copy_optional(Arena *arena, const char *text) {
    return text ? arena_string(arena, text) : NULL;
}

void verdicts_settle(Evaluation *evaluation, Verdict verdict) {
    CaseTuning *tuning = evaluation->tuning;
    Arena *arena = &tuning->arena;
    if (evaluation->state != EVALUATION_SETTLED) {
        tuning->verdicts.unsettled--;
        tuning->coordinator->progress.candidates_done++;
    }
    evaluation->state = EVALUATION_SETTLED;
    evaluation->verdict = (Verdict){verdict.status, copy_optional(arena, verdict.cause),
                                    copy_optional(arena, verdict.reason)};
    evaluation->reproducer = NULL;
    if (evaluation_is_ok(evaluation))
        LIST_PUSH(arena, &tuning->timing.unraced, evaluation);
    else if (verdict.status != STATUS_PRUNED && !tuning->failure && tuning->kind != TUNING_AUDIT)
        evaluation->reproducer = reproducer_write(evaluation);
}

// ---- The journal

static bool recall(Evaluation *evaluation) {
    CaseTuning *tuning = evaluation->tuning;
    const json_t *record = journal_find(
        &tuning->journal, hash_combine(tuning->verdicts.reference.key, evaluation->key));
    Status status;
    double timeout = tuning->coordinator->options.runner.timeout;
    // A launch that ran out of time gets another try if there is more now.
    double before = json_get_number(record, "timeout");
    if (!status_parse(json_get_string(record, "status"), &status) ||
        (status == STATUS_TIMEOUT && timeout > before))
        return false;
    OutputBits *bits = &evaluation->bits;
    if (status == STATUS_OK && tuning->coordinator->options.deterministic) {
        TRY(bits->known = hash_parse(json_get_string(record, "output_hash"), &bits->hash));
        snprintf(bits->why_varies, sizeof bits->why_varies, "%s",
                 json_get_string(record, "varies"));
    }
    evaluation->ran = true;
    tuning->coordinator->progress.recalled++;
    verdicts_settle(evaluation,
                    (Verdict){status, json_string_value(json_object_get(record, "cause")),
                              json_string_value(json_object_get(record, "reason"))});
    return true;
}

// A revised reference holds what several configs write. A later tune rebuilds it from its own
// config alone, so verdicts may be journalled under its key only if that config writes all of it.
static bool is_rebuildable(const CaseTuning *tuning) {
    const Evaluation *own =
        hash_map_find(&tuning->evaluations_by_key, tuning->verdicts.reference.key);
    return !tuning->verdicts.revised || (own && evaluation_is_ok(own));
}

static void write_verdicts(CaseTuning *tuning) {
    const ReferenceState *reference = &tuning->verdicts.reference;
    if (!reference->has_key || !is_rebuildable(tuning))
        return;
    for (int i = 0; i < tuning->verdicts.unjournalled.count; i++) {
        const Evaluation *evaluation = tuning->verdicts.unjournalled.items[i];
        const Verdict *verdict = &evaluation->verdict;
        const OutputBits *bits = &evaluation->bits;
        journal_append(
            &tuning->journal, "verdict", hash_combine(reference->key, evaluation->key),
            json_pack("{s:o, s:o, s:s, s:o*, s:o*, s:f, s:o*, s:s*}", "reference",
                      journal_hash(reference->key), "config", literals_to_json(evaluation->config),
                      "status", status_name(verdict->status), "cause",
                      verdict->cause ? json_lossy_string(verdict->cause) : NULL, "reason",
                      verdict->reason ? json_lossy_string(verdict->reason) : NULL, "timeout",
                      tuning->coordinator->options.runner.timeout, "output_hash",
                      bits->known ? journal_hash(bits->hash) : NULL, "varies",
                      bits->why_varies[0] ? bits->why_varies : NULL));
    }
    tuning->verdicts.unjournalled.count = 0;
}

void verdicts_seek(Evaluation *evaluation) {
    const ReferenceState *reference = &evaluation->tuning->verdicts.reference;
    if (!evaluation->tuning->runner)
        verdicts_settle(evaluation, (Verdict){.status = STATUS_OK});
    else if (reference->recallable && !reference->has_key)
        evaluation->state = EVALUATION_HELD;
    else if (!reference->recallable || !recall(evaluation))
        verify(evaluation);
}

// ---- The reference

static void release_held(CaseTuning *tuning) {
    for (int i = 0; i < tuning->evaluations.count; i++)
        if (tuning->evaluations.items[i]->state == EVALUATION_HELD)
            verdicts_seek(tuning->evaluations.items[i]);
}

void verdicts_take_reference_key(CaseTuning *tuning, const Hash *key) {
    ReferenceState *reference = &tuning->verdicts.reference;
    reference->has_key = key != NULL;
    reference->recallable &= reference->has_key;
    if (key) {
        reference->key = *key;
        if (!journal_find(&tuning->journal, *key))
            journal_append(&tuning->journal, "reference", *key,
                           json_pack("{s:O}", "summary", reference->summary));
        write_verdicts(tuning);
    }
    release_held(tuning);
}

// Takes over `summary`.
static void set_reference(CaseTuning *tuning, json_t *summary, bool recallable) {
    ReferenceState *reference = &tuning->verdicts.reference;
    Error ignored;
    json_decref(reference->summary);
    *reference = (ReferenceState){
        .summary = summary, .revision = reference->revision + 1, .recallable = recallable};
    reference->has_config = literals_from_json(&tuning->arena, json_object_get(summary, "config"),
                                               &reference->config, &ignored);
    if (!reference->has_config) {
        verdicts_take_reference_key(tuning, &tuning->coordinator->site.toolchain.hash);
        return;
    }
    for (int i = 0; i < tuning->candidates.count; i++) {
        const Candidate *candidate = tuning->candidates.items[i];
        if (candidate->evaluation && candidate->evaluation->build &&
            literals_equal(candidate->config, reference->config)) {
            verdicts_take_reference_key(tuning, &candidate->evaluation->key);
            return;
        }
    }
    reference->wants_key = true;
}

// Whether the runner could choose this reference for the case as it is now.
static bool is_eligible(CaseTuning *tuning, const json_t *summary) {
    Arguments config;
    Error ignored;
    ReferenceKind kind = tuning->tuned->spec->reference.kind;
    if (!literals_from_json(&tuning->arena, json_object_get(summary, "config"), &config, &ignored))
        return kind != REFERENCE_DEFAULT && kind != REFERENCE_CONFIG;
    return kind == REFERENCE_CONFIG ? literals_equal(config, tuning->tuned->reference_config)
                                    : points_find(&tuning->points, config) >= 0;
}

// Takes up the journal's reference that has the most verdicts.
void verdicts_begin(CaseTuning *tuning) {
    const json_t *records = tuning->journal.records;
    json_t *counts = json_object(), *best = NULL;
    for (size_t i = 0; i < json_array_size(records); i++) {
        const char *key = json_get_string(json_array_get(records, i), "reference");
        json_object_set_new(counts, key, json_integer(json_get_integer(counts, key) + 1));
    }
    int64_t most = 1;
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        json_t *summary = json_object_get(record, "summary");
        int64_t count = json_get_integer(counts, json_get_string(record, "key"));
        if (summary && count >= most && is_eligible(tuning, summary)) {
            best = summary;
            most = count;
        }
    }
    json_decref(counts);
    if (best)
        set_reference(tuning, json_incref(best), true);
    else if (tuning->runner && tuning->points.count)
        verdicts_open(tuning);
}

// Voids the verdicts that depend on the reference.
static void revise(CaseTuning *tuning) {
    tuning->verdicts.reference.recallable = false;
    tuning->thorough.dispute = (Verdict){0};
    int kept = 0;
    for (int i = 0; i < tuning->evaluations.count; i++) {
        Evaluation *evaluation = tuning->evaluations.items[i];
        Status status = evaluation->verdict.status;
        if (evaluation->state != EVALUATION_SETTLED || !evaluation->ran ||
            !(evaluation_is_ok(evaluation) || status == STATUS_WRONG || status == STATUS_DISPUTED))
            continue;
        if (evaluation->thorough == THOROUGH_PASSED)
            evaluation->thorough = THOROUGH_NOT_ASKED;
        tuning->verdicts.unsettled++;
        tuning->coordinator->progress.candidates_done--;
        verify(evaluation);
    }
    for (int i = 0; i < tuning->verdicts.unjournalled.count; i++)
        if (tuning->verdicts.unjournalled.items[i]->state == EVALUATION_SETTLED)
            tuning->verdicts.unjournalled.items[kept++] = tuning->verdicts.unjournalled.items[i];
    tuning->verdicts.unjournalled.count = kept;
    release_held(tuning);
    timing_restart(tuning);
}

static void take_reference(CaseTuning *tuning, const ReferenceSummary *made) {
    const ReferenceState *reference = &tuning->verdicts.reference;
    json_t *config = made->has_config ? literals_to_json(made->config) : NULL;
    json_t *summary =
        run_reference_to_json(&(RunReference){made->kind, config, made->resolution, made->note});
    json_decref(config);
    tuning->timeline.reference = case_tuning_clock(tuning);
    bool same = reference->summary && reference->has_config == made->has_config &&
                (!made->has_config || literals_equal(reference->config, made->config));
    if (same) {
        json_decref(reference->summary);
        tuning->verdicts.reference.summary = summary;
        return;
    }
    if (reference->recallable)
        revise(tuning);
    set_reference(tuning, summary, false);
}

static void take_verdict(CaseTuning *tuning, const RunnerEvent *event) {
    Evaluation *evaluation = tuning->evaluations.items[event->candidate];
    if (event->abandons_batch) {
        race_withdraw(tuning->timing.race, evaluation->id);
        timing_take_batch(tuning, NULL);
    } else {
        tuning->coordinator->progress.verified++;
        tuning->timeline.verified = case_tuning_clock(tuning);
    }
    // An evaluation that failed while it was timed stays out, whatever a pending verification says.
    if (evaluation->state == EVALUATION_SETTLED && !evaluation_is_ok(evaluation))
        return;
    evaluation->ran = true;
    evaluation->bits = event->bits;
    verdicts_settle(evaluation, (Verdict){event->status, event->cause, event->reason});
    if (event->status != STATUS_DISPUTED)
        LIST_PUSH(&tuning->arena, &tuning->verdicts.unjournalled, evaluation);
    write_verdicts(tuning);
}

static void take_failure(CaseTuning *tuning, const Error *error) {
    tuning->verdicts.runner_failure = arena_copy(&tuning->arena, error, sizeof *error);
    if (!error->names_spec)
        case_fail_within(tuning->tuned, tuning->verdicts.runner_failure);
    for (int i = 0; i < tuning->evaluations.count; i++)
        if (tuning->evaluations.items[i]->admitted)
            case_tuning_fail(tuning, tuning->verdicts.runner_failure);
}

void verdicts_take_event(CaseTuning *tuning, const RunnerEvent *event) {
    tuning->verdicts.revised |= event->kind == RUNNER_REVISED;
    if (event->kind == RUNNER_CASE_FAILED)
        take_failure(tuning, event->error);
    else if (event->kind == RUNNER_CASE_READY)
        take_reference(tuning, &event->reference);
    else if (event->kind == RUNNER_REVISED)
        revise(tuning);
    else if (event->kind == RUNNER_VERDICT)
        take_verdict(tuning, event);
    else if (event->kind == RUNNER_THOROUGH_VERDICT)
        thorough_take_verdict(tuning, event);
    else if (event->kind == RUNNER_TIMED)
        timing_take_batch(tuning, event);
}
