#include "base/random.h"
#include "tests/unit/unit.h"
#include "tuner/search/race.h"

#include <math.h>

enum { MAX_CANDIDATES = 128, FLUSH_US = 50 };

// A device whose clock ramps up from idle and wanders, and which is sometimes interrupted.
typedef struct {
    double true_us[MAX_CANDIDATES];
    int count;
    double noise;
    double ramp;     // how much slower it starts
    double wander;   // the amplitude of the drift
    double outliers; // their share of the samples
    double lost;
    Random random;
    double now_us;
    int samples[MAX_CANDIDATES];
} FakeDevice;

static double take_sample(FakeDevice *device, int candidate) {
    double clock = 1 + device->ramp * exp(-device->now_us / 30e3) +
                   device->wander * (1 - cos(device->now_us / 40e3)) / 2;
    double time_us =
        device->true_us[candidate] * clock * exp(device->noise * random_normal(&device->random));
    if (random_uniform(&device->random) < device->outliers)
        time_us *= 1.2 + 2 * random_uniform(&device->random);
    device->now_us += time_us + FLUSH_US;
    device->samples[candidate]++;
    return random_uniform(&device->random) < device->lost ? NAN : time_us;
}

static void drive(Arena *arena, Race *race, FakeDevice *device) {
    RaceBatch batch;
    while (race_next(race, &batch)) {
        double *times = ARENA_ARRAY(arena, double, batch.count);
        for (int i = 0; i < batch.count; i++)
            times[i] = take_sample(device, batch.launches[i]);
        race_record(race, times);
    }
}

// Candidates arrive four at a time, as from parallel compilers.
static Race *run_race(Arena *arena, FakeDevice *device, int incumbent) {
    Race *race = race_create(arena, (RaceOptions){.seed = device->random.state});
    for (int candidate = 0; candidate < device->count; candidate++) {
        race_join(race, candidate, candidate == incumbent);
        if (candidate % 4 == 3)
            drive(arena, race, device);
    }
    assert_false(race_finished(race));
    race_close(race);
    drive(arena, race, device);
    assert_true(race_finished(race));
    return race;
}

static RaceStanding standing_of(const Race *race, int candidate) {
    RaceStanding standing;
    assert_true(race_standing(race, candidate, &standing));
    return standing;
}

static FakeDevice flat_device(int count, double time_us, uint64_t seed) {
    FakeDevice device = {.count = count, .noise = 0.01, .outliers = 0.02, .random = {seed}};
    for (int i = 0; i < count; i++)
        device.true_us[i] = time_us;
    return device;
}

// Crowded near the best, which it returns, with a tail five times slower.
static int spread_out(FakeDevice *device) {
    for (int i = 0; i < device->count; i++)
        device->true_us[i] *= 1.002 + 4 * pow(random_uniform(&device->random), 2.5);
    int best = random_below(&device->random, device->count);
    for (int i = 0; i < device->count; i++)
        device->true_us[best] = fmin(device->true_us[best], device->true_us[i] / 1.002);
    return best;
}

TEST(race_finds_the_best_within_one_percent_in_little_time) {
    static const struct {
        int count;
        double best_us, allowed_us;
    } spaces[] = {{12, 1.5, 100e3}, {72, 14, 150e3}, {120, 190, 350e3}, {30, 1200, 500e3}};
    for (int space = 0; space < COUNT_OF(spaces); space++) {
        int misses = 0;
        for (uint64_t seed = 0; seed < 50; seed++) {
            FakeDevice device = flat_device(spaces[space].count, spaces[space].best_us, seed);
            device.ramp = 0.3;
            device.wander = 0.1;
            double best_us = device.true_us[spread_out(&device)];
            Race *race = run_race(arena, &device, -1);
            misses += device.true_us[race_winner(race)] > fmax(1.01 * best_us, best_us + 0.1);
            assert_true(device.now_us < spaces[space].allowed_us);
        }
        assert_in_range(misses, 0, 1);
    }
}

TEST(race_gives_the_slow_two_samples_and_ranks_them_behind) {
    FakeDevice device = flat_device(8, 100, 1);
    device.outliers = 0;
    device.true_us[5] = 300;
    Race *race = run_race(arena, &device, -1);
    assert_int_equal(device.samples[5], 2);
    assert_false(standing_of(race, 5).tied);
    assert_float_equal(standing_of(race, 5).time_us, 300, 15);
    RaceStanding winner = standing_of(race, race_winner(race));
    assert_true(winner.tied && winner.sample_count >= 15);
    assert_true(winner.low_us <= winner.time_us && winner.time_us <= winner.high_us);
    for (int i = 0; i < device.count; i++)
        assert_true(standing_of(race, i).time_us >= winner.time_us);
}

TEST(race_ties_the_same_config_first_and_last_from_an_idle_device) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        FakeDevice device = flat_device(20, 12000, seed);
        device.true_us[0] = device.true_us[19] = 8790;
        device.ramp = 0.6;
        device.noise = 0.003;
        Race *race = run_race(arena, &device, -1);
        assert_true(standing_of(race, 0).tied && standing_of(race, 19).tied);
        assert_float_equal(standing_of(race, 0).time_us, 8790, 130);
    }
}

TEST(race_keeps_the_incumbent_of_a_flat_space) {
    int incumbent = -1;
    for (uint64_t seed = 0; seed < 20; seed++) {
        FakeDevice device = flat_device(16, 90, seed);
        device.wander = 0.1;
        Race *race = run_race(arena, &device, incumbent);
        if (seed > 0)
            assert_int_equal(race_winner(race), incumbent);
        incumbent = race_winner(race);
        int tied = 0;
        for (int i = 0; i < device.count; i++)
            tied += standing_of(race, i).tied;
        assert_in_range(tied, 13, 16);
    }
}

TEST(race_replaces_an_incumbent_that_is_clearly_beaten) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        FakeDevice device = flat_device(6, 103, seed);
        device.true_us[4] = 100;
        Race *race = run_race(arena, &device, 1);
        assert_int_equal(race_winner(race), 4);
        assert_false(standing_of(race, 1).tied);
    }
}

TEST(race_ends_within_budget_on_a_throttled_noisy_device) {
    FakeDevice device = flat_device(10, 2 / 0.58, 3);
    device.noise = 0.3;
    Race *race = run_race(arena, &device, -1);
    assert_true(device.now_us < 210e3);
    assert_float_equal(standing_of(race, race_winner(race)).time_us, 2 / 0.58, 0.3);
}

TEST(race_survives_lost_samples) {
    FakeDevice device = flat_device(4, 110, 5);
    device.true_us[2] = 100;
    device.lost = 0.1;
    assert_int_equal(race_winner(run_race(arena, &device, -1)), 2);
    device.lost = 1;
    assert_int_equal(race_winner(run_race(arena, &device, -1)), -1);
}

TEST(race_resumes_when_its_winner_is_withdrawn) {
    FakeDevice device = flat_device(5, 400, 7);
    device.true_us[1] = 100;
    device.true_us[3] = 200;
    Race *race = run_race(arena, &device, -1);
    race_withdraw(race, 1);
    assert_false(race_finished(race));
    drive(arena, race, &device);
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
    FakeDevice device = flat_device(3, 0, 1);
    Race *race = run_race(arena, &device, -1);
    assert_true(standing_of(race, race_winner(race)).time_us < 0.01);
}

TEST(race_with_fixed_rounds_drops_nobody) {
    FakeDevice device = flat_device(3, 100, 2);
    device.true_us[1] = 900;
    Race *race = race_create(arena, (RaceOptions){.rounds = 23});
    for (int candidate = 0; candidate < device.count; candidate++)
        race_join(race, candidate, false);
    race_close(race);
    drive(arena, race, &device);
    assert_int_equal(standing_of(race, 1).sample_count, 23);
    assert_false(standing_of(race, 1).tied);
    assert_float_equal(standing_of(race, 1).time_us, 900, 10);
}
