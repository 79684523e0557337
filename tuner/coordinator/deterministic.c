// Under --deterministic, only evaluations with the bits of the *first* are timed: the first config
// of the space that is right and repeats its own bits.
//
// Which config that is must not depend on the search or on any time. So until it is known, configs
// are proposed in the order of the space.
#include "tuner/coordinator/coordinator.h"

static bool is_on(const CaseTuning *tuning) {
    return tuning->coordinator->options.deterministic;
}

static bool repeats(const Evaluation *evaluation) {
    return evaluation_is_ok(evaluation) && evaluation->bits.known &&
           !evaluation->bits.why_varies[0];
}

static QueuedCase *queued_of(const CaseTuning *tuning) {
    return &tuning->coordinator->queue.items[tuning->number];
}

static Candidate *candidate_at(const CaseTuning *tuning, int point) {
    for (int i = 0; i < tuning->candidates.count; i++)
        if (tuning->candidates.items[i]->point == point)
            return tuning->candidates.items[i];
    return NULL;
}

bool deterministic_is_undecided(const CaseTuning *tuning) {
    return is_on(tuning) && !tuning->deterministic.decided;
}

bool deterministic_may_win(const Evaluation *evaluation) {
    const CaseTuning *tuning = evaluation->tuning;
    return !is_on(tuning) ||
           (repeats(evaluation) && hash_equal(evaluation->bits.hash, queued_of(tuning)->bits));
}

// Sets `*first` to NULL if no config will do. False while an earlier one has no verdict.
static bool find_first(const CaseTuning *tuning, const Candidate **first, int *point) {
    *first = NULL;
    for (*point = 0; *point < tuning->points.count; ++*point) {
        const Candidate *candidate = candidate_at(tuning, *point);
        TRY(candidate && candidate->evaluation &&
            candidate->evaluation->state == EVALUATION_SETTLED);
        if (repeats(candidate->evaluation)) {
            *first = candidate;
            break;
        }
    }
    return true;
}

bool deterministic_advance(CaseTuning *tuning) {
    DeterministicState *state = &tuning->deterministic;
    bool was_decided = state->decided;
    TRY(is_on(tuning) && !(was_decided && state->first && repeats(state->first->evaluation)));
    // A shortlist keeps to the bits that the case's own search chose.
    if (tuning->kind == TUNING_SHORTLIST) {
        state->decided = true;
        return !was_decided;
    }
    state->decided = find_first(tuning, &state->first, &state->awaited);
    Hash before = queued_of(tuning)->bits;
    if (state->decided)
        queued_of(tuning)->bits = state->first ? state->first->evaluation->bits.hash : (Hash){0};
    if (!hash_equal(before, queued_of(tuning)->bits)) {
        tuning->winner = NULL;
        timing_restart(tuning);
        for (int i = 0; i < tuning->evaluations.count; i++)
            if (evaluation_is_ok(tuning->evaluations.items[i]))
                LIST_PUSH(&tuning->arena, &tuning->timing.unraced, tuning->evaluations.items[i]);
    }
    return state->decided != was_decided;
}

int deterministic_next_point(CaseTuning *tuning) {
    int end = tuning->deterministic.awaited + tuning->coordinator->builds.pool.count;
    for (int point = tuning->deterministic.awaited; point < end && point < tuning->points.count;
         point++)
        if (!candidate_at(tuning, point))
            return point;
    return -1;
}

Candidate *deterministic_find_proposed(const CaseTuning *tuning, int point) {
    return is_on(tuning) ? candidate_at(tuning, point) : NULL;
}

void deterministic_record_notes(CaseTuning *tuning) {
    if (!is_on(tuning) || tuning->kind != TUNING_SEARCH)
        return;
    const Candidate *first = tuning->deterministic.first, *varying = NULL;
    int vary = 0, differ = 0;
    for (int i = 0; i < tuning->candidates.count; i++) {
        const Candidate *candidate = tuning->candidates.items[i];
        if (!evaluation_is_ok(candidate->evaluation) ||
            deterministic_may_win(candidate->evaluation))
            continue;
        differ += repeats(candidate->evaluation);
        if (!repeats(candidate->evaluation) && !vary++)
            varying = candidate;
    }
    if (varying)
        case_tuning_note(tuning, "%d %s not repeat %s bits and may not win, such as %s: %s", vary,
                         vary == 1 ? "config does" : "configs do", vary == 1 ? "its" : "their",
                         literals_format(&tuning->arena, varying->config),
                         varying->evaluation->bits.why_varies);
    if (differ && first)
        case_tuning_note(
            tuning, "%d %s other bits than %s, the first that repeats its own, and may not win",
            differ, differ == 1 ? "config gives" : "configs give",
            literals_format(&tuning->arena, first->config));
}
