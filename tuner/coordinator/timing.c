// Runs a case's race, and journals it.
//
// An evaluation's first time is journalled as soon as it is known, and stands in for its screening
// when the race is run again; so after a kill, or with one more config, only untimed evaluations
// and finalists are launched. The race's result is journalled under the set of all that took part,
// so a repeat launches nothing.
#include "tuner/coordinator/coordinator.h"

#include <math.h>
#include <string.h>

// A batch also times the leader, so a small one is wasteful; a large one loses much work if a
// launch faults.
enum { FEWEST_UNRACED = 8, MOST_UNRACED = 24 };

// About what a sample costs on the CPU besides its kernel, and so how many the budget buys.
enum { CPU_SAMPLE_US = 200, CPU_FLUSHED_SAMPLE_US = 2000 };

// Only near ties use up a race's budget, and a program gains little from breaking them.
enum { AWAITED_BUDGET_US = 15000 };

static Hash journal_key(const CaseTuning *tuning, const char *kind, Hash hash) {
    const RunnerOptions *runner = &tuning->coordinator->options.runner;
    return hash_integer(hash_string(hash, kind), runner->warm_cache + 2 * runner->graph);
}

// A shortlist's slower configs matter too, so none is dropped early.
static int fixed_rounds(const CaseTuning *tuning) {
    enum { SHORTLIST_ROUNDS = 15 };
    int rounds = tuning->coordinator->options.rounds;
    return !rounds && tuning->kind == TUNING_SHORTLIST ? SHORTLIST_ROUNDS : rounds;
}

void timing_restart(CaseTuning *tuning) {
    const Coordinator *coordinator = tuning->coordinator;
    RaceOptions options = {.seed = tuning->tuned->spec->overrides.seed,
                           .rounds = fixed_rounds(tuning)};
    if (coordinator->site.target->kind != TARGET_CUDA)
        options.overhead_us =
            coordinator->options.runner.warm_cache ? CPU_SAMPLE_US : CPU_FLUSHED_SAMPLE_US;
    else if (coordinator->options.is_awaited)
        options.budget_us = AWAITED_BUDGET_US;
    if (coordinator->options.runner.graph)
        options.overhead_us = GRAPH_SAMPLE_US;
    for (int i = 0; i < tuning->evaluations.count; i++)
        tuning->evaluations.items[i]->has_standing = false;
    tuning->timing.race = race_create(&tuning->arena, options);
    tuning->timing.unraced.count = 0;
    tuning->timing.batch_stale = tuning->timing.batch_out;
    tuning->timing.race_closed = tuning->timing.decided = false;
}

void timing_reopen(CaseTuning *tuning) {
    tuning->winner = NULL;
    timing_restart(tuning);
    for (int i = 0; i < tuning->evaluations.count; i++)
        if (evaluation_is_ok(tuning->evaluations.items[i]))
            LIST_PUSH(&tuning->arena, &tuning->timing.unraced, tuning->evaluations.items[i]);
}

static double earlier_time(const Evaluation *evaluation) {
    const json_t *record = journal_find(&evaluation->tuning->journal,
                                        journal_key(evaluation->tuning, "time", evaluation->key));
    return evaluation->screened_us > 0 ? evaluation->screened_us
                                       : json_get_number(record, "time_us");
}

// Without a results file, the incumbent is the journal's last winner.
static bool is_incumbent(const Evaluation *evaluation) {
    const CaseTuning *tuning = evaluation->tuning;
    const json_t *last = journal_find(&tuning->journal, journal_key(tuning, "winner", (Hash){0}));
    Hash key;
    if (tuning->incumbent || !hash_parse(json_get_string(last, "evaluation"), &key))
        return evaluation->incumbent;
    return hash_equal(key, evaluation->key);
}

// Moves into the race the unraced evaluations that have an earlier time, or else some of those
// that have none.
static int join_race(CaseTuning *tuning, bool timed_before) {
    int kept = 0, joined = 0;
    for (int i = 0; i < tuning->timing.unraced.count; i++) {
        Evaluation *evaluation = tuning->timing.unraced.items[i];
        if (!evaluation_is_ok(evaluation) || !deterministic_may_win(evaluation))
            continue;
        evaluation->screened_us = earlier_time(evaluation);
        if (timed_before ? evaluation->screened_us > 0 : joined < MOST_UNRACED) {
            race_join(tuning->timing.race, evaluation->id, is_incumbent(evaluation));
            joined++;
        } else {
            tuning->timing.unraced.items[kept++] = evaluation;
        }
    }
    tuning->timing.unraced.count = kept;
    return joined;
}

static void replay_screening(CaseTuning *tuning) {
    RaceBatch batch;
    if (!join_race(tuning, true) || !race_next(tuning->timing.race, &batch))
        return;
    Arena arena = {0};
    double *times = ARENA_ARRAY(&arena, double, batch.count);
    for (int i = 0; i < batch.count; i++) {
        double time = tuning->evaluations.items[batch.launches[i]]->screened_us;
        times[i] = time > 0 ? time : NAN;
    }
    race_record(tuning->timing.race, times);
    arena_release(&arena);
}

static void note_conditions(CaseTuning *tuning, const RunnerEvent *event) {
    json_t *earlier = tuning->timing.conditions;
    RunHealth before = run_health_from_json(json_object_get(earlier, "health"));
    RunHealth health = run_health(event->health);
    // Trouble in any batch is remembered.
    if (!health.throttled)
        health.throttled = before.throttled;
    if (before.other_processes > health.other_processes)
        health.other_processes = before.other_processes;
    tuning->timing.conditions = json_pack("{s:o, s:s*, s:o*}", "date", run_date(), "timer",
                                          event->timer, "health", run_health_to_json(health));
    json_decref(earlier);
}

void timing_take_batch(CaseTuning *tuning, const RunnerEvent *event) {
    TuneProgress *progress = &tuning->coordinator->progress;
    bool wanted = event && !tuning->timing.batch_stale;
    tuning->coordinator->batches_out -= tuning->timing.batch_out;
    tuning->timing.batch_out = tuning->timing.batch_stale = false;
    if (!wanted)
        return;
    note_conditions(tuning, event);
    race_record(tuning->timing.race, event->times_us);
    for (int i = 0; i < tuning->timing.batch.count; i++) {
        Evaluation *evaluation = tuning->evaluations.items[tuning->timing.batch.launches[i]];
        RaceStanding standing;
        progress->samples++;
        progress->kernels += isnan(event->times_us[i]) ? 0 : event->times_us[i] * 1e-6;
        if (evaluation->screened_us > 0 ||
            !race_standing(tuning->timing.race, evaluation->id, &standing))
            continue;
        evaluation->screened_us = standing.time_us;
        progress->screened++;
        journal_append(&tuning->journal, "time", journal_key(tuning, "time", evaluation->key),
                       json_pack("{s:o, s:f}", "config", literals_to_json(evaluation->config),
                                 "time_us", standing.time_us));
    }
}

// The same whatever the order of the evaluations.
static Hash race_key(const CaseTuning *tuning) {
    Hash sum = {0};
    for (int i = 0; i < tuning->evaluations.count; i++) {
        const Evaluation *evaluation = tuning->evaluations.items[i];
        if (evaluation_is_ok(evaluation) && deterministic_may_win(evaluation))
            sum = (Hash){sum.low + evaluation->key.low, sum.high + evaluation->key.high};
    }
    sum.low += (uint64_t)fixed_rounds(tuning);
    return journal_key(tuning, "race", sum);
}

static bool recall_race(CaseTuning *tuning) {
    const json_t *record = journal_find(&tuning->journal, race_key(tuning));
    const json_t *standings = json_object_get(record, "standings");
    for (size_t i = 0; i < json_array_size(standings); i++) {
        const json_t *standing = json_array_get(standings, i);
        Hash key;
        Evaluation *evaluation = hash_parse(json_get_string(standing, "evaluation"), &key)
                                     ? hash_map_find(&tuning->evaluations_by_key, key)
                                     : NULL;
        TRY(evaluation);
        evaluation->has_standing = true;
        RunTime time = run_time_from_json(standing);
        evaluation->standing = (RaceStanding){.time_us = time.time_us,
                                              .low_us = time.low_us,
                                              .high_us = time.high_us,
                                              .sample_count = time.samples,
                                              .tied = time.tied};
        if (json_is_true(json_object_get(standing, "won")))
            tuning->winner = evaluation;
    }
    TRY(tuning->winner);
    json_decref(tuning->timing.conditions);
    tuning->timing.conditions = json_incref(json_object_get(record, "conditions"));
    return true;
}

static void conclude_race(CaseTuning *tuning) {
    json_t *standings = json_array();
    int winner = race_winner(tuning->timing.race);
    tuning->winner = winner >= 0 ? tuning->evaluations.items[winner] : NULL;
    for (int i = 0; i < tuning->evaluations.count; i++) {
        Evaluation *evaluation = tuning->evaluations.items[i];
        evaluation->has_standing = evaluation_is_ok(evaluation) &&
                                   race_standing(tuning->timing.race, i, &evaluation->standing);
        if (!evaluation->has_standing)
            continue;
        json_t *standing = json_pack("{s:o, s:b}", "evaluation", journal_hash(evaluation->key),
                                     "won", i == winner);
        json_object_update_new(standing, run_time_to_json(record_time(&evaluation->standing)));
        json_array_append_new(standings, standing);
    }
    if (tuning->winner)
        journal_append(&tuning->journal, "race", race_key(tuning),
                       json_pack("{s:O*, s:O}", "conditions", tuning->timing.conditions,
                                 "standings", standings));
    if (tuning->winner && tuning->kind == TUNING_SEARCH)
        journal_append(&tuning->journal, "winner", journal_key(tuning, "winner", (Hash){0}),
                       json_pack("{s:o}", "evaluation", journal_hash(tuning->winner->key)));
    json_decref(standings);
    tuning->timing.decided = true;
}

static void launch_batch(CaseTuning *tuning) {
    const RaceBatch *batch = &tuning->timing.batch;
    for (int i = 0; i < batch->count; i++)
        verdicts_admit(tuning->evaluations.items[batch->launches[i]]);
    if (tuning->failure)
        return;
    runner_time(tuning->runner, tuning->runner_case, batch->launches, batch->count);
    tuning->timing.batch_out = true;
    tuning->coordinator->batches_out++;
}

void timing_advance(CaseTuning *tuning, bool may_launch) {
    if (tuning->proposed_all)
        runner_hurry(tuning->runner, tuning->runner_case);
    schedules_advance(tuning);
    if (tuning->timing.batch_out || tuning->timing.decided || deterministic_is_undecided(tuning))
        return;
    replay_screening(tuning);
    bool complete = case_tuning_is_settled(tuning);
    if (complete && !tuning->timing.unraced.count && !tuning->timing.race_closed) {
        if (tuning->kind == TUNING_SEARCH && schedules_begin(tuning))
            return;
        tuning->winner = NULL;
        tuning->timing.decided = recall_race(tuning);
        tuning->timing.race_closed = true;
        race_close(tuning->timing.race);
    }
    if (tuning->timing.race_closed && !tuning->timing.decided && race_finished(tuning->timing.race))
        conclude_race(tuning);
    bool worthwhile = complete || tuning->proposals.unobserved.count ||
                      tuning->timing.unraced.count >= FEWEST_UNRACED;
    if (tuning->timing.decided || !may_launch || !worthwhile)
        return;
    join_race(tuning, false);
    if (race_next(tuning->timing.race, &tuning->timing.batch))
        launch_batch(tuning);
    else if (tuning->timing.race_closed)
        conclude_race(tuning);
}
