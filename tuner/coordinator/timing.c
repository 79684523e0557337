// Runs a case's race, and journals it.
//
// A trial's first time is journalled as soon as it is known, and stands in for its screening when
// the race is run again; so after a kill, or with one more config, only newcomers and finalists are
// launched. The end of the race is journalled under the whole field, and a repeat launches nothing.
#include "tuner/coordinator/coordinator.h"

#include <math.h>
#include <string.h>

// A batch also times the leader, so a small one is wasteful; a large one is much to lose.
enum { FEWEST_NEWCOMERS = 8, MOST_NEWCOMERS = 24 };

// About what a sample costs on the CPU besides its kernel, and so how many the budget buys.
enum { CPU_SAMPLE_US = 200, CPU_FLUSHED_SAMPLE_US = 2000 };

static Hash keyed(const Contest *contest, const char *kind, Hash hash) {
    return hash_integer(hash_string(hash, kind), contest->coordinator->options.runner.warm_cache);
}

// A shortlist's slower configs matter too, so nobody leaves it early.
static int fixed_rounds(const Contest *contest) {
    enum { SHORTLIST_ROUNDS = 15 };
    int rounds = contest->coordinator->options.rounds;
    return !rounds && contest->kind == CONTEST_SHORTLIST ? SHORTLIST_ROUNDS : rounds;
}

void timing_restart(Contest *contest) {
    const Coordinator *coordinator = contest->coordinator;
    RaceOptions options = {.seed = contest->tuned->spec->overrides.seed,
                           .rounds = fixed_rounds(contest)};
    if (coordinator->site.target->kind != TARGET_CUDA)
        options.overhead_us =
            coordinator->options.runner.warm_cache ? CPU_SAMPLE_US : CPU_FLUSHED_SAMPLE_US;
    for (int i = 0; i < contest->trials.count; i++)
        contest->trials.items[i]->has_standing = false;
    contest->race = race_create(&contest->arena, options);
    contest->newcomers.count = 0;
    contest->batch_stale = contest->batch_out;
    contest->race_closed = contest->decided = false;
}

static double earlier_time(const Trial *trial) {
    const json_t *record =
        journal_find(&trial->contest->journal, keyed(trial->contest, "time", trial->key));
    return trial->screened_us > 0 ? trial->screened_us : json_get_number(record, "time_us");
}

// Without a results file, the incumbent is the journal's last winner.
static bool is_incumbent(const Trial *trial) {
    const Contest *contest = trial->contest;
    const json_t *last = journal_find(&contest->journal, keyed(contest, "winner", (Hash){0}));
    Hash key;
    if (contest->incumbent || !hash_parse(json_get_string(last, "trial"), &key))
        return trial->incumbent;
    return hash_equal(key, trial->key);
}

// Moves into the race the newcomers that have an earlier time, or else some of those that have
// none.
static int admit_newcomers(Contest *contest, bool timed_before) {
    int kept = 0, joined = 0;
    for (int i = 0; i < contest->newcomers.count; i++) {
        Trial *trial = contest->newcomers.items[i];
        if (!trial_is_ok(trial))
            continue;
        trial->screened_us = earlier_time(trial);
        if (timed_before ? trial->screened_us > 0 : joined < MOST_NEWCOMERS) {
            race_join(contest->race, trial->id, is_incumbent(trial));
            joined++;
        } else {
            contest->newcomers.items[kept++] = trial;
        }
    }
    contest->newcomers.count = kept;
    return joined;
}

static void replay_screening(Contest *contest) {
    RaceBatch batch;
    if (!admit_newcomers(contest, true) || !race_next(contest->race, &batch))
        return;
    Arena arena = {0};
    double *times = ARENA_ARRAY(&arena, double, batch.count);
    for (int i = 0; i < batch.count; i++) {
        double time = contest->trials.items[batch.launches[i]]->screened_us;
        times[i] = time > 0 ? time : NAN;
    }
    race_record(contest->race, times);
    arena_release(&arena);
}

static void note_conditions(Contest *contest, const RunnerEvent *event) {
    const json_t *before = json_object_get(contest->conditions, "health");
    json_t *health = event->health ? run_health(event->health) : NULL;
    // Trouble in any batch is remembered.
    if (json_object_get(before, "throttled") && !json_object_get(health, "throttled"))
        json_object_set(health, "throttled", json_object_get(before, "throttled"));
    if (json_get_integer(before, "other_processes") > json_get_integer(health, "other_processes"))
        json_object_set(health, "other_processes", json_object_get(before, "other_processes"));
    json_decref(contest->conditions);
    contest->conditions =
        json_pack("{s:o, s:s*, s:o*}", "date", run_date(), "timer", event->timer, "health", health);
}

void timing_take_batch(Contest *contest, const RunnerEvent *event) {
    TuneProgress *progress = &contest->coordinator->progress;
    bool wanted = event && !contest->batch_stale;
    contest->coordinator->batches_out -= contest->batch_out;
    contest->batch_out = contest->batch_stale = false;
    if (!wanted)
        return;
    note_conditions(contest, event);
    race_record(contest->race, event->times_us);
    for (int i = 0; i < contest->batch.count; i++) {
        Trial *trial = contest->trials.items[contest->batch.launches[i]];
        RaceStanding standing;
        progress->samples++;
        progress->kernels += isnan(event->times_us[i]) ? 0 : event->times_us[i] * 1e-6;
        if (trial->screened_us > 0 || !race_standing(contest->race, trial->id, &standing))
            continue;
        trial->screened_us = standing.time_us;
        progress->screened++;
        journal_append(&contest->journal, "time", keyed(contest, "time", trial->key),
                       json_pack("{s:o, s:f}", "config", literals_to_json(trial->config), "time_us",
                                 standing.time_us));
    }
}

// The same whatever the order of the trials.
static Hash field_key(const Contest *contest) {
    Hash sum = {0};
    for (int i = 0; i < contest->trials.count; i++) {
        const Trial *trial = contest->trials.items[i];
        if (trial_is_ok(trial))
            sum = (Hash){sum.low + trial->key.low, sum.high + trial->key.high};
    }
    sum.low += (uint64_t)fixed_rounds(contest);
    return keyed(contest, "race", sum);
}

static bool recall_race(Contest *contest) {
    const json_t *record = journal_find(&contest->journal, field_key(contest));
    const json_t *standings = json_object_get(record, "standings");
    for (size_t i = 0; i < json_array_size(standings); i++) {
        const json_t *entry = json_array_get(standings, i);
        Hash key;
        Trial *trial = hash_parse(json_get_string(entry, "trial"), &key)
                           ? hash_map_find(&contest->trials_by_key, key)
                           : NULL;
        TRY(trial);
        trial->has_standing = true;
        trial->standing = (RaceStanding){.time_us = json_get_number(entry, "time_us"),
                                         .low_us = json_get_number(entry, "low_us"),
                                         .high_us = json_get_number(entry, "high_us"),
                                         .sample_count = (int)json_get_integer(entry, "samples"),
                                         .tied = json_is_true(json_object_get(entry, "tied"))};
        if (json_is_true(json_object_get(entry, "won")))
            contest->winner = trial;
    }
    TRY(contest->winner);
    json_decref(contest->conditions);
    contest->conditions = json_incref(json_object_get(record, "conditions"));
    return true;
}

static void conclude_race(Contest *contest) {
    json_t *standings = json_array();
    int winner = race_winner(contest->race);
    contest->winner = winner >= 0 ? contest->trials.items[winner] : NULL;
    for (int i = 0; i < contest->trials.count; i++) {
        Trial *trial = contest->trials.items[i];
        trial->has_standing =
            trial_is_ok(trial) && race_standing(contest->race, i, &trial->standing);
        if (!trial->has_standing)
            continue;
        json_t *entry =
            json_pack("{s:o, s:b}", "trial", journal_hash(trial->key), "won", i == winner);
        json_object_update_new(entry, record_standing(&trial->standing));
        json_array_append_new(standings, entry);
    }
    if (contest->winner)
        journal_append(
            &contest->journal, "race", field_key(contest),
            json_pack("{s:O*, s:O}", "conditions", contest->conditions, "standings", standings));
    if (contest->winner && contest->kind == CONTEST_TUNE)
        journal_append(&contest->journal, "winner", keyed(contest, "winner", (Hash){0}),
                       json_pack("{s:o}", "trial", journal_hash(contest->winner->key)));
    json_decref(standings);
    contest->decided = true;
}

static void launch_batch(Contest *contest) {
    const RaceBatch *batch = &contest->batch;
    for (int i = 0; i < batch->count; i++)
        verdicts_admit(contest->trials.items[batch->launches[i]]);
    if (contest->failure)
        return;
    runner_time(contest->runner, contest->runner_case, batch->launches, batch->count);
    contest->batch_out = true;
    contest->coordinator->batches_out++;
}

void timing_advance(Contest *contest, bool may_launch) {
    if (contest->proposed_all)
        runner_hurry(contest->runner, contest->runner_case);
    schedules_advance(contest);
    if (contest->batch_out || contest->decided)
        return;
    replay_screening(contest);
    bool complete = contest->proposed_all && !contest->jobs && !contest->unsettled;
    if (complete && !contest->newcomers.count && !contest->race_closed) {
        if (contest->kind == CONTEST_TUNE && schedules_begin(contest))
            return;
        contest->winner = NULL;
        contest->decided = recall_race(contest);
        contest->race_closed = true;
        race_close(contest->race);
    }
    if (contest->race_closed && !contest->decided && race_finished(contest->race))
        conclude_race(contest);
    bool worthwhile =
        complete || contest->unobserved.count || contest->newcomers.count >= FEWEST_NEWCOMERS;
    if (contest->decided || !may_launch || !worthwhile)
        return;
    admit_newcomers(contest, false);
    if (race_next(contest->race, &contest->batch))
        launch_batch(contest);
    else if (contest->race_closed)
        conclude_race(contest);
}
