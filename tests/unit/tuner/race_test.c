#include "base/random.h"
#include "tests/unit/unit.h"
#include "tuner/search/race.h"

#include <math.h>

enum { MAX_FIELD = 128, FLUSH_US = 50 };

// A device whose clock ramps up from idle and wanders, and which is sometimes interrupted.
typedef struct {
    double true_us[MAX_FIELD];
    int count;
    double noise;
    double ramp;     // how much slower it starts
    double wander;   // the amplitude of the drift
    double outliers; // their share of the samples
    double lost;
    Random random;
    double now_us;
    int samples[MAX_FIELD];
} Track;

static double take_sample(Track *track, int candidate) {
    double clock = 1 + track->ramp * exp(-track->now_us / 30e3) +
                   track->wander * (1 - cos(track->now_us / 40e3)) / 2;
    double time_us =
        track->true_us[candidate] * clock * exp(track->noise * random_normal(&track->random));
    if (random_uniform(&track->random) < track->outliers)
        time_us *= 1.2 + 2 * random_uniform(&track->random);
    track->now_us += time_us + FLUSH_US;
    track->samples[candidate]++;
    return random_uniform(&track->random) < track->lost ? NAN : time_us;
}

static void drive(Arena *arena, Race *race, Track *track) {
    RaceBatch batch;
    while (race_next(race, &batch)) {
        double *times = ARENA_ARRAY(arena, double, batch.count);
        for (int i = 0; i < batch.count; i++)
            times[i] = take_sample(track, batch.launches[i]);
        race_record(race, times);
    }
}

// Candidates arrive four at a time, as from parallel compilers.
static Race *run_race(Arena *arena, Track *track, int incumbent) {
    Race *race = race_create(arena, (RaceOptions){.seed = track->random.state});
    for (int candidate = 0; candidate < track->count; candidate++) {
        race_join(race, candidate, candidate == incumbent);
        if (candidate % 4 == 3)
            drive(arena, race, track);
    }
    assert_false(race_finished(race));
    race_close(race);
    drive(arena, race, track);
    assert_true(race_finished(race));
    return race;
}

static RaceStanding standing_of(const Race *race, int candidate) {
    RaceStanding standing;
    assert_true(race_standing(race, candidate, &standing));
    return standing;
}

static Track flat_track(int count, double time_us, uint64_t seed) {
    Track track = {.count = count, .noise = 0.01, .outliers = 0.02, .random = {seed}};
    for (int i = 0; i < count; i++)
        track.true_us[i] = time_us;
    return track;
}

// Crowded near the best, which it returns, with a tail five times slower.
static int spread_out(Track *track) {
    for (int i = 0; i < track->count; i++)
        track->true_us[i] *= 1.002 + 4 * pow(random_uniform(&track->random), 2.5);
    int best = random_below(&track->random, track->count);
    for (int i = 0; i < track->count; i++)
        track->true_us[best] = fmin(track->true_us[best], track->true_us[i] / 1.002);
    return best;
}

TEST(race_finds_the_best_within_one_percent_in_little_time) {
    static const struct {
        int count;
        double best_us, allowed_us;
    } fields[] = {{12, 1.5, 100e3}, {72, 14, 150e3}, {120, 190, 350e3}, {30, 1200, 500e3}};
    for (int field = 0; field < COUNT_OF(fields); field++) {
        int misses = 0;
        for (uint64_t seed = 0; seed < 50; seed++) {
            Track track = flat_track(fields[field].count, fields[field].best_us, seed);
            track.ramp = 0.3;
            track.wander = 0.1;
            double best_us = track.true_us[spread_out(&track)];
            Race *race = run_race(arena, &track, -1);
            misses += track.true_us[race_winner(race)] > fmax(1.01 * best_us, best_us + 0.1);
            assert_true(track.now_us < fields[field].allowed_us);
        }
        assert_in_range(misses, 0, 1);
    }
}

TEST(race_gives_the_slow_two_samples_and_ranks_them_behind) {
    Track track = flat_track(8, 100, 1);
    track.outliers = 0;
    track.true_us[5] = 300;
    Race *race = run_race(arena, &track, -1);
    assert_int_equal(track.samples[5], 2);
    assert_false(standing_of(race, 5).tied);
    assert_float_equal(standing_of(race, 5).time_us, 300, 15);
    RaceStanding winner = standing_of(race, race_winner(race));
    assert_true(winner.tied && winner.sample_count >= 15);
    assert_true(winner.low_us <= winner.time_us && winner.time_us <= winner.high_us);
    for (int i = 0; i < track.count; i++)
        assert_true(standing_of(race, i).time_us >= winner.time_us);
}

TEST(race_ties_the_same_config_first_and_last_from_an_idle_device) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        Track track = flat_track(20, 12000, seed);
        track.true_us[0] = track.true_us[19] = 8790;
        track.ramp = 0.6;
        track.noise = 0.003;
        Race *race = run_race(arena, &track, -1);
        assert_true(standing_of(race, 0).tied && standing_of(race, 19).tied);
        assert_float_equal(standing_of(race, 0).time_us, 8790, 130);
    }
}

TEST(race_keeps_the_incumbent_of_a_flat_space) {
    int incumbent = -1;
    for (uint64_t seed = 0; seed < 20; seed++) {
        Track track = flat_track(16, 90, seed);
        track.wander = 0.1;
        Race *race = run_race(arena, &track, incumbent);
        if (seed > 0)
            assert_int_equal(race_winner(race), incumbent);
        incumbent = race_winner(race);
        int tied = 0;
        for (int i = 0; i < track.count; i++)
            tied += standing_of(race, i).tied;
        assert_in_range(tied, 13, 16);
    }
}

TEST(race_replaces_an_incumbent_that_is_clearly_beaten) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        Track track = flat_track(6, 103, seed);
        track.true_us[4] = 100;
        Race *race = run_race(arena, &track, 1);
        assert_int_equal(race_winner(race), 4);
        assert_false(standing_of(race, 1).tied);
    }
}

TEST(race_ends_within_budget_on_a_throttled_noisy_device) {
    Track track = flat_track(10, 2 / 0.58, 3);
    track.noise = 0.3;
    Race *race = run_race(arena, &track, -1);
    assert_true(track.now_us < 210e3);
    assert_float_equal(standing_of(race, race_winner(race)).time_us, 2 / 0.58, 0.3);
}

TEST(race_survives_lost_samples) {
    Track track = flat_track(4, 110, 5);
    track.true_us[2] = 100;
    track.lost = 0.1;
    assert_int_equal(race_winner(run_race(arena, &track, -1)), 2);
    track.lost = 1;
    assert_int_equal(race_winner(run_race(arena, &track, -1)), -1);
}

TEST(race_resumes_when_its_winner_is_withdrawn) {
    Track track = flat_track(5, 400, 7);
    track.true_us[1] = 100;
    track.true_us[3] = 200;
    Race *race = run_race(arena, &track, -1);
    race_withdraw(race, 1);
    assert_false(race_finished(race));
    drive(arena, race, &track);
    assert_int_equal(race_winner(race), 3);
    RaceStanding standing;
    assert_false(race_standing(race, 1, &standing));
}

TEST(race_repeats_an_abandoned_batch_without_the_faulty) {
    Race *race = race_create(arena, (RaceOptions){0});
    race_join(race, 7, false);
    race_join(race, 2, false);
    RaceBatch batch;
    assert_true(race_next(race, &batch));
    race_withdraw(race, 7);
    assert_true(race_next(race, &batch));
    assert_int_equal(batch.count, 2);
    assert_true(batch.launches[0] == 2 && batch.launches[1] == 2);
}

TEST(race_times_an_empty_launch) {
    Track track = flat_track(3, 0, 1);
    Race *race = run_race(arena, &track, -1);
    assert_true(standing_of(race, race_winner(race)).time_us < 0.01);
}

TEST(race_with_fixed_rounds_drops_nobody) {
    Track track = flat_track(3, 100, 2);
    track.true_us[1] = 900;
    Race *race = race_create(arena, (RaceOptions){.rounds = 23});
    for (int candidate = 0; candidate < track.count; candidate++)
        race_join(race, candidate, false);
    race_close(race);
    drive(arena, race, &track);
    assert_int_equal(standing_of(race, 1).sample_count, 23);
    assert_false(standing_of(race, 1).tied);
    assert_float_equal(standing_of(race, 1).time_us, 900, 10);
}
