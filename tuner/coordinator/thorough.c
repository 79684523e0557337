// Gets the thorough check for a case's winner, or for every sound evaluation if nothing is timed or
// any of them may be chosen later.
//
// A winner that fails gives way: the race is run again without it. Its fault is probably shared, so
// all the others are checked first. The leader is checked while the race still goes on.
#include "tuner/coordinator/coordinator.h"

static bool is_exhaustive(const CaseTuning *tuning) {
    const TuneOptions *options = &tuning->coordinator->options;
    return options->depth == TUNE_VERIFY && !options->is_awaited;
}

static bool checks_all(const CaseTuning *tuning) {
    return tuning->coordinator->options.depth == TUNE_VERIFY || tuning->kind == TUNING_SHORTLIST ||
           tuning->thorough.any_failed;
}

static Hash journal_key(const Evaluation *evaluation, bool exhaustive) {
    Hash both = hash_combine(evaluation->tuning->verdicts.reference.key, evaluation->key);
    return hash_integer(hash_string(both, "thorough"), exhaustive);
}

static void reject(Evaluation *evaluation, Verdict verdict) {
    CaseTuning *tuning = evaluation->tuning;
    verdicts_settle(evaluation, verdict);
    tuning->thorough.any_failed = true;
    if (verdict.status == STATUS_DISPUTED)
        tuning->thorough.dispute = evaluation->verdict;
    timing_reopen(tuning);
}

static void take(Evaluation *evaluation, Verdict verdict, const char *notes) {
    evaluation->thorough = verdict.status == STATUS_OK ? THOROUGH_PASSED : THOROUGH_NOT_ASKED;
    evaluation->thorough_notes = notes ? arena_string(&evaluation->tuning->arena, notes) : NULL;
    if (verdict.status != STATUS_OK)
        reject(evaluation, verdict);
}

// What the exhaustive check found holds for the brief one too.
static bool recall(Evaluation *evaluation) {
    CaseTuning *tuning = evaluation->tuning;
    TRY(tuning->verdicts.reference.recallable);
    const json_t *record = journal_find(&tuning->journal, journal_key(evaluation, true));
    if (!record && !is_exhaustive(tuning))
        record = journal_find(&tuning->journal, journal_key(evaluation, false));
    Verdict verdict = {.cause = json_string_value(json_object_get(record, "cause")),
                       .reason = json_string_value(json_object_get(record, "reason"))};
    TRY(status_parse(json_get_string(record, "status"), &verdict.status));
    take(evaluation, verdict, json_string_value(json_object_get(record, "notes")));
    return true;
}

static json_t *optional_text(const char *text) {
    return text ? json_lossy_string(text) : NULL;
}

void thorough_take_verdict(CaseTuning *tuning, const RunnerEvent *event) {
    Evaluation *evaluation = tuning->evaluations.items[event->candidate];
    tuning->thorough.unanswered--;
    evaluation->thorough = THOROUGH_NOT_ASKED;
    if (!evaluation_is_ok(evaluation))
        return;
    if (event->status != STATUS_DISPUTED && event->status != STATUS_TIMEOUT &&
        tuning->verdicts.reference.has_key)
        journal_append(&tuning->journal, "thorough", journal_key(evaluation, is_exhaustive(tuning)),
                       json_pack("{s:s, s:o*, s:o*, s:o*}", "status", status_name(event->status),
                                 "cause", optional_text(event->cause), "reason",
                                 optional_text(event->reason), "notes",
                                 optional_text(event->notes)));
    take(evaluation, (Verdict){event->status, event->cause, event->reason}, event->notes);
}

static bool seek(Evaluation *evaluation) {
    CaseTuning *tuning = evaluation->tuning;
    TRY(evaluation_is_ok(evaluation) && evaluation->thorough == THOROUGH_NOT_ASKED);
    if (recall(evaluation))
        return true;
    verdicts_admit(evaluation);
    evaluation->thorough = THOROUGH_ASKED;
    tuning->thorough.unanswered++;
    Arguments unscheduled = evaluation->config;
    unscheduled.count -= evaluation->is_alternative;
    runner_verify_thoroughly(
        tuning->runner, tuning->runner_case, evaluation->id,
        (ThoroughOptions){.exhaustive = is_exhaustive(tuning), .source_config = &unscheduled});
    return true;
}

static bool spread_dispute(CaseTuning *tuning) {
    bool changed = false;
    for (int i = 0; i < tuning->evaluations.count; i++) {
        if (evaluation_is_ok(tuning->evaluations.items[i])) {
            reject(tuning->evaluations.items[i], tuning->thorough.dispute);
            changed = true;
        }
    }
    return changed;
}

// Where kernels run on the host's cores, a check would disturb the race. And the lead may change,
// so only idle cores are spent on it.
static Evaluation *likely_winner(const CaseTuning *tuning) {
    if (tuning->timing.decided)
        return tuning->winner;
    bool overlaps = tuning->coordinator->site.target->kind == TARGET_CUDA &&
                    build_service_has_room(&tuning->coordinator->builds);
    int leader = overlaps && !tuning->thorough.unanswered ? race_winner(tuning->timing.race) : -1;
    return leader >= 0 ? tuning->evaluations.items[leader] : NULL;
}

bool thorough_advance_case(CaseTuning *tuning) {
    // Until every candidate has a verdict, one of them may still change the reference.
    TRY(tuning->run && case_tuning_is_settled(tuning) && !tuning->verdicts.reference.wants_key);
    if (tuning->thorough.dispute.reason)
        return spread_dispute(tuning);
    if (!checks_all(tuning))
        return likely_winner(tuning) && seek(likely_winner(tuning));
    bool moved = false;
    for (int i = 0; i < tuning->evaluations.count; i++)
        moved |= seek(tuning->evaluations.items[i]);
    return moved;
}

static bool must_pass(const CaseTuning *tuning, const Evaluation *evaluation) {
    return evaluation_is_ok(evaluation) && (checks_all(tuning) || evaluation == tuning->winner);
}

bool thorough_is_done(const CaseTuning *tuning) {
    for (int i = 0; tuning->runner && i < tuning->evaluations.count; i++) {
        const Evaluation *evaluation = tuning->evaluations.items[i];
        TRY(!must_pass(tuning, evaluation) ||
            (evaluation->thorough == THOROUGH_PASSED && !tuning->thorough.dispute.reason));
    }
    return true;
}

void thorough_record_notes(CaseTuning *tuning) {
    for (int i = 0; i < tuning->evaluations.count; i++) {
        const Evaluation *evaluation = tuning->evaluations.items[i];
        if (evaluation == tuning->winner || (!tuning->winner && evaluation_is_ok(evaluation)))
            case_tuning_note_lines(tuning, evaluation->thorough_notes);
    }
}
