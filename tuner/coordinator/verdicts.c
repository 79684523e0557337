// Gets each trial a verdict, from the journal or from the runner.
//
// Only verdicts against one and the same reference are ever recalled together. Otherwise two
// configs that disagree, each once tuned alone, would both come back as right. A dispute is never
// journalled: the config that raised it is verified again, and raises it again.
#include "tuner/coordinator/coordinator.h"

#include <math.h>
#include <string.h>

bool trial_is_ok(const Trial *trial) {
    return trial->state == TRIAL_SETTLED && strcmp(trial->ruling.status, "ok") == 0;
}

static const KernelImage *image_of(const Trial *trial) {
    bool interpreted = trial->contest->coordinator->site.target->kind == TARGET_INTERPRETER;
    return interpreted ? NULL : &trial->build->image;
}

void verdicts_open(Contest *contest) {
    if (contest->runner_case >= 0)
        return;
    Arena arena = {0};
    const Standard *standard = &contest->standard;
    LIST(Arguments) configs = {0};
    if (standard->has_config)
        LIST_PUSH(&arena, &configs, standard->config);
    for (int i = 0; i < contest->points.count && configs.count < MAX_REFERENCE_CONFIGS; i++) {
        Arguments config = points_config(&contest->points, i, &arena);
        if (!standard->has_config || !literals_equal(config, standard->config))
            LIST_PUSH(&arena, &configs, config);
    }
    contest->runner_case =
        runner_open(contest->runner, contest->tuned, configs.items, configs.count);
    arena_release(&arena);
}

// False if the runner has given up on the case, which now fails too.
static bool reach_runner(Contest *contest) {
    if (contest->runner_failure)
        contest_fail(contest, contest->runner_failure);
    if (!contest->failure)
        verdicts_open(contest);
    return !contest->failure;
}

void verdicts_admit(Trial *trial) {
    Contest *contest = trial->contest;
    if (reach_runner(contest) && !trial->admitted)
        runner_admit(contest->runner, contest->runner_case, trial->id, trial->config,
                     image_of(trial));
    trial->admitted = true;
}

static void verify(Trial *trial) {
    Contest *contest = trial->contest;
    trial->state = TRIAL_VERIFYING;
    trial->admitted = true;
    if (reach_runner(contest))
        runner_verify(contest->runner, contest->runner_case, trial->id, trial->config,
                      image_of(trial));
}

static const char *copy_optional(Arena *arena, const char *text) {
    return text ? arena_string(arena, text) : NULL;
}

void verdicts_settle(Trial *trial, Ruling ruling) {
    Contest *contest = trial->contest;
    Arena *arena = &contest->arena;
    if (trial->state != TRIAL_SETTLED) {
        contest->unsettled--;
        contest->coordinator->progress.candidates_done++;
    }
    trial->state = TRIAL_SETTLED;
    trial->ruling = (Ruling){arena_string(arena, ruling.status), copy_optional(arena, ruling.cause),
                             copy_optional(arena, ruling.reason)};
    trial->reproducer = NULL;
    if (trial_is_ok(trial))
        LIST_PUSH(arena, &contest->newcomers, trial);
    else if (strcmp(ruling.status, "pruned") != 0 && !contest->failure &&
             contest->kind != CONTEST_AUDIT)
        trial->reproducer = reproducer_write(trial);
}

// ---- The journal

static bool recall(Trial *trial) {
    Contest *contest = trial->contest;
    const json_t *record =
        journal_find(&contest->journal, hash_combine(contest->standard.tag, trial->key));
    const char *status = json_get_string(record, "status");
    double timeout = contest->coordinator->options.runner.timeout;
    // A launch that ran out of time gets another try if there is more now.
    double before = json_get_number(record, "timeout");
    if (!*status || (strcmp(status, "timeout") == 0 && timeout > before))
        return false;
    trial->ran = true;
    contest->coordinator->progress.recalled++;
    verdicts_settle(trial, (Ruling){status, json_string_value(json_object_get(record, "cause")),
                                    json_string_value(json_object_get(record, "reason"))});
    return true;
}

// A revised reference holds what several configs write. Its tag stands for it only if its own
// config turns out to write all of that, since a later tune will rebuild it from that config alone.
static bool is_rebuildable(const Contest *contest) {
    const Trial *own = hash_map_find(&contest->trials_by_key, contest->standard.tag);
    return !contest->revised || (own && trial_is_ok(own));
}

static void write_verdicts(Contest *contest) {
    const Standard *standard = &contest->standard;
    if (!standard->tagged || !is_rebuildable(contest))
        return;
    for (int i = 0; i < contest->unjournalled.count; i++) {
        const Trial *trial = contest->unjournalled.items[i];
        const Ruling *ruling = &trial->ruling;
        journal_append(&contest->journal, "verdict", hash_combine(standard->tag, trial->key),
                       json_pack("{s:o, s:o, s:s, s:o*, s:o*, s:f}", "reference",
                                 journal_hash(standard->tag), "config",
                                 literals_to_json(trial->config), "status", ruling->status, "cause",
                                 ruling->cause ? json_lossy_string(ruling->cause) : NULL, "reason",
                                 ruling->reason ? json_lossy_string(ruling->reason) : NULL,
                                 "timeout", contest->coordinator->options.runner.timeout));
    }
    contest->unjournalled.count = 0;
}

void verdicts_seek(Trial *trial) {
    const Standard *standard = &trial->contest->standard;
    if (!trial->contest->runner)
        verdicts_settle(trial, (Ruling){.status = "ok"});
    else if (standard->recallable && !standard->tagged)
        trial->state = TRIAL_HELD;
    else if (!standard->recallable || !recall(trial))
        verify(trial);
}

// ---- The reference

static void release_held(Contest *contest) {
    for (int i = 0; i < contest->trials.count; i++)
        if (contest->trials.items[i]->state == TRIAL_HELD)
            verdicts_seek(contest->trials.items[i]);
}

void verdicts_take_anchor(Contest *contest, const Hash *tag) {
    Standard *standard = &contest->standard;
    standard->tagged = tag != NULL;
    standard->recallable &= standard->tagged;
    if (tag) {
        standard->tag = *tag;
        if (!journal_find(&contest->journal, *tag))
            journal_append(&contest->journal, "reference", *tag,
                           json_pack("{s:O}", "summary", standard->summary));
        write_verdicts(contest);
    }
    release_held(contest);
}

// Takes over `summary`.
static void set_standard(Contest *contest, json_t *summary, bool recallable) {
    Standard *standard = &contest->standard;
    Error ignored;
    json_decref(standard->summary);
    *standard =
        (Standard){.summary = summary, .edition = standard->edition + 1, .recallable = recallable};
    standard->has_config = literals_from_json(&contest->arena, json_object_get(summary, "config"),
                                              &standard->config, &ignored);
    if (!standard->has_config) {
        verdicts_take_anchor(contest, &contest->coordinator->site.toolchain.hash);
        return;
    }
    for (int i = 0; i < contest->candidates.count; i++) {
        const Candidate *candidate = contest->candidates.items[i];
        if (candidate->trial && candidate->trial->build &&
            literals_equal(candidate->config, standard->config)) {
            verdicts_take_anchor(contest, &candidate->trial->key);
            return;
        }
    }
    standard->wants_anchor = true;
}

// Whether the runner could choose this reference for the case as it is now.
static bool is_eligible(Contest *contest, const json_t *summary) {
    Arguments config;
    Error ignored;
    ReferenceKind kind = contest->tuned->spec->reference.kind;
    if (!literals_from_json(&contest->arena, json_object_get(summary, "config"), &config, &ignored))
        return kind != REFERENCE_DEFAULT && kind != REFERENCE_CONFIG;
    return kind == REFERENCE_CONFIG ? literals_equal(config, contest->tuned->reference_config)
                                    : points_find(&contest->points, config) >= 0;
}

// Takes up the journal's reference that has the most verdicts.
void verdicts_begin(Contest *contest) {
    const json_t *records = contest->journal.records;
    json_t *counts = json_object(), *best = NULL;
    for (size_t i = 0; i < json_array_size(records); i++) {
        const char *tag = json_get_string(json_array_get(records, i), "reference");
        json_object_set_new(counts, tag, json_integer(json_get_integer(counts, tag) + 1));
    }
    int64_t most = 1;
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        json_t *summary = json_object_get(record, "summary");
        int64_t count = json_get_integer(counts, json_get_string(record, "key"));
        if (summary && count >= most && is_eligible(contest, summary)) {
            best = summary;
            most = count;
        }
    }
    json_decref(counts);
    if (best)
        set_standard(contest, json_incref(best), true);
    else if (contest->runner && contest->points.count)
        verdicts_open(contest);
}

// Voids the verdicts that depend on the reference.
static void revise(Contest *contest) {
    contest->standard.recallable = false;
    int kept = 0;
    for (int i = 0; i < contest->trials.count; i++) {
        Trial *trial = contest->trials.items[i];
        const char *status = trial->ruling.status;
        if (trial->state != TRIAL_SETTLED || !trial->ran ||
            !(trial_is_ok(trial) || !strcmp(status, "wrong") || !strcmp(status, "disputed")))
            continue;
        contest->unsettled++;
        contest->coordinator->progress.candidates_done--;
        verify(trial);
    }
    for (int i = 0; i < contest->unjournalled.count; i++)
        if (contest->unjournalled.items[i]->state == TRIAL_SETTLED)
            contest->unjournalled.items[kept++] = contest->unjournalled.items[i];
    contest->unjournalled.count = kept;
    release_held(contest);
    timing_restart(contest);
}

static void take_reference(Contest *contest, const ReferenceSummary *reference) {
    const Standard *standard = &contest->standard;
    json_t *summary = json_pack("{s:s, s:o*, s:o*, s:o*}", "kind", reference->kind, "config",
                                reference->has_config ? literals_to_json(reference->config) : NULL,
                                "resolution", record_rounded(reference->resolution), "note",
                                reference->note ? json_lossy_string(reference->note) : NULL);
    contest->timeline.reference = contest_clock(contest);
    bool same = standard->summary && standard->has_config == reference->has_config &&
                (!reference->has_config || literals_equal(standard->config, reference->config));
    if (same) {
        json_decref(standard->summary);
        contest->standard.summary = summary;
        return;
    }
    if (standard->recallable)
        revise(contest);
    set_standard(contest, summary, false);
}

static void take_verdict(Contest *contest, const RunnerEvent *event) {
    Trial *trial = contest->trials.items[event->candidate];
    if (event->abandons_batch) {
        race_withdraw(contest->race, trial->id);
        timing_take_batch(contest, NULL);
    } else {
        contest->coordinator->progress.verified++;
        contest->timeline.verified = contest_clock(contest);
    }
    // A trial that failed while it was timed stays out, whatever a pending verification says.
    if (trial->state == TRIAL_SETTLED && !trial_is_ok(trial))
        return;
    trial->ran = true;
    verdicts_settle(trial, (Ruling){verdict_name(event->verdict), event->cause, event->reason});
    if (event->verdict != VERDICT_DISPUTED)
        LIST_PUSH(&contest->arena, &contest->unjournalled, trial);
    write_verdicts(contest);
}

static void take_failure(Contest *contest, const Error *error) {
    contest->runner_failure = arena_copy(&contest->arena, error, sizeof *error);
    if (!strstr(error->message, contest->tuned->spec->path))
        case_fail_within(contest->tuned, contest->runner_failure);
    for (int i = 0; i < contest->trials.count; i++)
        if (contest->trials.items[i]->admitted)
            contest_fail(contest, contest->runner_failure);
}

void verdicts_take_event(Contest *contest, const RunnerEvent *event) {
    contest->revised |= event->kind == RUNNER_REVISED;
    if (event->kind == RUNNER_CASE_FAILED)
        take_failure(contest, event->error);
    else if (event->kind == RUNNER_CASE_READY)
        take_reference(contest, &event->reference);
    else if (event->kind == RUNNER_REVISED)
        revise(contest);
    else if (event->kind == RUNNER_VERDICT)
        take_verdict(contest, event);
    else if (event->kind == RUNNER_TIMED)
        timing_take_batch(contest, event);
}
