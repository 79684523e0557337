#include "tuner/search/race.h"

#include "base/random.h"
#include "base/statistics.h"

#include <math.h>

enum {
    SCREENING_ATTEMPTS = 3, // before a candidate whose samples are all lost is given up
    FIRST_ROUNDS = 5,       // the fewest from which a trimmed mean drops an outlier
    SETTLED_ROUNDS = 15,    // the fewest to end on while there is budget left
    MAX_WARM_UP_LAUNCHES = 50,
};

static const double tie_fraction = 0.01;
static const double tie_us = 0.1;
static const double screening_margin = 1.12; // besides the noise seen
static const double screening_margin_us = 0.3;
static const double warm_up_share = 0.05; // of the budget
static const double error_rate = 0.005;   // of one look at one pair

typedef struct {
    int number;
    bool incumbent;
    bool withdrawn;
    int attempts;
    // Interference only ever adds time, so screening goes by the lower sample: as measured, and
    // corrected for drift by the leader in the same batch. Both are 0 until there is one.
    double raw_us;
    double paced_us;
    double spread; // the higher screening sample over the lower
    bool running;  // still in the rounds
    LIST(double) samples;
    int first_round_sample; // the samples from here on are one for each round, from round 0
} RaceCandidate;

typedef enum { BATCH_NONE, BATCH_SCREENING, BATCH_ROUNDS } BatchKind;

struct Race {
    Arena *arena;
    RaceOptions options;
    Random random;
    LIST(RaceCandidate *) candidates;
    LIST(RaceCandidate *) by_number;
    RaceCandidate *leader; // during screening, it is in every batch, to measure the drift
    bool closed;
    bool in_rounds;
    bool finished;
    int rounds;
    int rounds_tried; // including those with a lost sample
    double spent_us;
    BatchKind batch_kind;
    LIST(int) launches;
    int warm_up_launches;
    int round_size;
};

Race *race_create(Arena *arena, RaceOptions options) {
    if (options.budget_us <= 0)
        options.budget_us = 200e3;
    if (options.overhead_us <= 0)
        options.overhead_us = 50;
    Race *race = ARENA_NEW(arena, Race);
    *race = (Race){.arena = arena, .options = options, .random = {options.seed}};
    return race;
}

static RaceCandidate *find_candidate(const Race *race, int number) {
    bool known = number >= 0 && number < race->by_number.count;
    return known ? race->by_number.items[number] : NULL;
}

static bool is_screened(const RaceCandidate *candidate) {
    return !candidate->withdrawn && candidate->raw_us > 0;
}

static bool is_sample(double time_us) {
    return isfinite(time_us) && time_us >= 0;
}

// An empty grid takes no time, but ratios need some. A lost sample stays NAN.
static double as_sample(double time_us) {
    return is_sample(time_us) ? fmax(time_us, 0.001) : NAN;
}

void race_join(Race *race, int number, bool incumbent) {
    if (find_candidate(race, number))
        return;
    RaceCandidate *candidate = ARENA_NEW(race->arena, RaceCandidate);
    *candidate = (RaceCandidate){.number = number, .incumbent = incumbent};
    LIST_PUSH(race->arena, &race->candidates, candidate);
    while (race->by_number.count <= number)
        LIST_PUSH(race->arena, &race->by_number, NULL);
    race->by_number.items[number] = candidate;
}

void race_close(Race *race) {
    race->closed = true;
}

// Screening

static RaceCandidate *fastest_screened(const Race *race) {
    RaceCandidate *fastest = NULL;
    for (int i = 0; i < race->candidates.count; i++) {
        RaceCandidate *candidate = race->candidates.items[i];
        if (is_screened(candidate) && (!fastest || candidate->paced_us < fastest->paced_us))
            fastest = candidate;
    }
    return fastest;
}

static double lowest_raw_us(const Race *race) {
    double lowest = INFINITY;
    for (int i = 0; i < race->candidates.count; i++)
        if (is_screened(race->candidates.items[i]))
            lowest = fmin(lowest, race->candidates.items[i]->raw_us);
    return lowest;
}

// How much slower than the best a candidate may look in screening and still be the best.
static double screening_factor(const Race *race) {
    Arena scratch = {0};
    double *spreads = ARENA_ARRAY(&scratch, double, race->candidates.count);
    int count = 0;
    for (int i = 0; i < race->candidates.count; i++)
        if (is_screened(race->candidates.items[i]))
            spreads[count++] = race->candidates.items[i]->spread;
    double typical = count ? statistics_median(spreads, count) : 1;
    arena_release(&scratch);
    return screening_margin * pow(typical, 4);
}

// Mirrored (A B C C B A), so that a rising clock gives everyone a late sample.
static bool plan_screening(Race *race) {
    for (int i = 0; i < race->candidates.count; i++) {
        RaceCandidate *candidate = race->candidates.items[i];
        if (!candidate->withdrawn && candidate->raw_us == 0 &&
            candidate->attempts < SCREENING_ATTEMPTS)
            LIST_PUSH(race->arena, &race->launches, candidate->number);
    }
    if (race->launches.count == 0)
        return false;
    if (race->leader)
        LIST_PUSH(race->arena, &race->launches, race->leader->number);
    for (int i = race->launches.count - 1; i >= 0; i--)
        LIST_PUSH(race->arena, &race->launches, race->launches.items[i]);
    return true;
}

static void record_screening(Race *race, const double *times_us) {
    int half = race->launches.count / 2;
    double drift = 1;
    for (int i = half - 1; i >= 0; i--) { // the leader, if any, comes first
        RaceCandidate *candidate = find_candidate(race, race->launches.items[i]);
        double pair[2] = {times_us[i], times_us[race->launches.count - 1 - i]};
        for (int j = 0; j < 2; j++)
            pair[j] = as_sample(pair[j]);
        double lower = fmin(pair[0], pair[1]);
        candidate->attempts++;
        if (isnan(lower))
            continue;
        if (candidate->raw_us > 0) {
            drift = lower / candidate->paced_us;
            candidate->raw_us = fmin(candidate->raw_us, lower);
            continue;
        }
        candidate->raw_us = lower;
        candidate->paced_us = lower / drift;
        candidate->spread = fmax(pair[0], pair[1]) / lower;
        for (int j = 0; j < 2; j++)
            if (!isnan(pair[j]))
                LIST_PUSH(race->arena, &candidate->samples, pair[j]);
    }
    // Changing the leader for every lucky sample would make the scale itself drift downwards.
    RaceCandidate *fastest = fastest_screened(race);
    if (!race->leader ||
        (fastest && fastest->paced_us * screening_factor(race) < race->leader->paced_us))
        race->leader = fastest;
}

// Rounds

static void start_rounds(Race *race) {
    race->leader = fastest_screened(race);
    race->in_rounds = true;
    race->finished = !race->leader;
    race->rounds = race->rounds_tried = 0;
    race->spent_us = 0;
    if (!race->leader)
        return;
    double factor = screening_factor(race);
    double paced_limit = race->leader->paced_us * factor + screening_margin_us;
    double raw_limit = lowest_raw_us(race) * factor + screening_margin_us;
    for (int i = 0; i < race->candidates.count; i++) {
        RaceCandidate *candidate = race->candidates.items[i];
        bool close = candidate->paced_us <= paced_limit || candidate->raw_us <= raw_limit;
        candidate->running =
            is_screened(candidate) && (close || candidate->incumbent || race->options.rounds);
        candidate->first_round_sample = candidate->samples.count;
    }
}

static int rounds_run(const Race *race, const RaceCandidate *candidate) {
    return race->in_rounds ? candidate->samples.count - candidate->first_round_sample : 0;
}

static double sample_cost_us(const Race *race, const RaceCandidate *candidate) {
    return candidate->raw_us + race->options.overhead_us;
}

static double round_cost_us(const Race *race) {
    double cost = 0;
    for (int i = 0; i < race->candidates.count; i++)
        if (race->candidates.items[i]->running)
            cost += sample_cost_us(race, race->candidates.items[i]);
    return cost;
}

// Half as many again as so far, as far as the budget reaches; 0 once it is spent.
static int affordable_rounds(const Race *race) {
    if (race->options.rounds)
        return (int)fmin(FIRST_ROUNDS, race->options.rounds - race->rounds_tried);
    if (race->rounds_tried == 0)
        return FIRST_ROUNDS;
    double affordable = (race->options.budget_us - race->spent_us) / round_cost_us(race);
    double wanted = fmax(FIRST_ROUNDS, race->rounds_tried * 0.5);
    return (int)fmax(0, fmin(fmin(wanted, affordable), RACE_MAX_ROUNDS - race->rounds_tried));
}

static void plan_rounds(Race *race) {
    double warm_up = race->options.budget_us * warm_up_share / sample_cost_us(race, race->leader);
    race->warm_up_launches =
        race->rounds_tried ? 0 : (int)fmin(ceil(warm_up), MAX_WARM_UP_LAUNCHES);
    for (int i = 0; i < race->warm_up_launches; i++)
        LIST_PUSH(race->arena, &race->launches, race->leader->number);
    for (int round = (int)fmax(1, affordable_rounds(race)); round > 0; round--) {
        int start = race->launches.count;
        for (int i = 0; i < race->candidates.count; i++)
            if (race->candidates.items[i]->running)
                LIST_PUSH(race->arena, &race->launches, race->candidates.items[i]->number);
        race->round_size = race->launches.count - start;
        random_shuffle(&race->random, race->launches.items + start, race->round_size);
    }
}

// The logarithm of one's time over the other's, from the rounds that both ran.
static Estimate paired_gap(const Race *race, const RaceCandidate *candidate,
                           const RaceCandidate *other) {
    double gaps[RACE_MAX_ROUNDS];
    int count = (int)fmin(rounds_run(race, candidate), rounds_run(race, other));
    for (int round = 0; round < count; round++)
        gaps[round] = log(candidate->samples.items[candidate->first_round_sample + round] /
                          other->samples.items[other->first_round_sample + round]);
    return statistics_trimmed_mean(gaps, count);
}

static double tie_gap(const Race *race) {
    return log1p(fmax(tie_fraction, tie_us / race->leader->raw_us));
}

// Drops those shown to be slower than the leader, and says whether more rounds could still change
// the verdict. The incumbent gets the benefit of the doubt until the last look.
static bool drop_slower(Race *race, bool last_look) {
    double tie = tie_gap(race);
    bool undecided = false;
    for (int i = 0; i < race->candidates.count; i++) {
        RaceCandidate *candidate = race->candidates.items[i];
        if (!candidate->running || candidate == race->leader)
            continue;
        Estimate gap = paired_gap(race, candidate, race->leader);
        Interval bounds = statistics_interval(gap, error_rate);
        bool slower = gap.mean > tie && bounds.low > 0;
        if (candidate->incumbent && !last_look)
            slower = bounds.low > 3 * tie;
        if (slower)
            candidate->running = false;
        else if (candidate->incumbent)
            undecided |= bounds.high > tie && bounds.low < tie / 2;
        else
            undecided |= bounds.low < -tie / 2;
    }
    return undecided;
}

static void review_rounds(Race *race) {
    bool undecided = true;
    if (race->rounds > 0) {
        for (int i = 0; i < race->candidates.count; i++) {
            RaceCandidate *candidate = race->candidates.items[i];
            if (candidate->running && paired_gap(race, candidate, race->leader).mean < 0)
                race->leader = candidate;
        }
        undecided = race->options.rounds || drop_slower(race, false);
    }
    race->finished = affordable_rounds(race) == 0 || (!undecided && race->rounds >= SETTLED_ROUNDS);
    if (race->finished && race->rounds > 0)
        drop_slower(race, true);
}

static void record_rounds(Race *race, const double *times_us) {
    const int *launches = race->launches.items;
    for (int i = 0; i < race->launches.count; i++)
        race->spent_us += sample_cost_us(race, find_candidate(race, launches[i]));
    for (int start = race->warm_up_launches; start < race->launches.count;
         start += race->round_size) {
        bool whole = race->rounds < RACE_MAX_ROUNDS;
        for (int i = start; i < start + race->round_size; i++)
            whole &= is_sample(times_us[i]) || find_candidate(race, launches[i])->withdrawn;
        for (int i = start; whole && i < start + race->round_size; i++)
            LIST_PUSH(race->arena, &find_candidate(race, launches[i])->samples,
                      as_sample(times_us[i]));
        race->rounds += whole;
        race->rounds_tried++;
    }
    review_rounds(race);
}

// The state machine

bool race_next(Race *race, RaceBatch *batch) {
    race->launches.count = 0;
    race->batch_kind = BATCH_NONE;
    if (!race->in_rounds && plan_screening(race)) {
        race->batch_kind = BATCH_SCREENING;
    } else if (race->closed) {
        if (!race->in_rounds)
            start_rounds(race);
        if (!race->finished) {
            race->batch_kind = BATCH_ROUNDS;
            plan_rounds(race);
        }
    }
    *batch = (RaceBatch){race->launches.items, race->launches.count};
    return race->batch_kind != BATCH_NONE;
}

void race_record(Race *race, const double *times_us) {
    if (race->batch_kind == BATCH_SCREENING)
        record_screening(race, times_us);
    else if (race->batch_kind == BATCH_ROUNDS && race->in_rounds)
        record_rounds(race, times_us);
    race->batch_kind = BATCH_NONE;
}

void race_withdraw(Race *race, int number) {
    RaceCandidate *candidate = find_candidate(race, number);
    if (!candidate)
        return;
    candidate->withdrawn = true;
    candidate->running = false;
    if (candidate != race->leader)
        return;
    // All that were dropped were compared with this one, so the rounds start again.
    race->in_rounds = race->finished = false;
    for (int i = 0; i < race->candidates.count; i++)
        race->candidates.items[i]->running = false;
    race->leader = fastest_screened(race);
}

bool race_finished(const Race *race) {
    return race->finished || (race->closed && race->candidates.count == 0);
}

// Standings

static const RaceCandidate *winner_of(const Race *race) {
    if (!race->in_rounds)
        return fastest_screened(race);
    for (int i = 0; i < race->candidates.count; i++)
        if (race->candidates.items[i]->incumbent && race->candidates.items[i]->running)
            return race->candidates.items[i];
    return race->leader;
}

int race_winner(const Race *race) {
    const RaceCandidate *winner = winner_of(race);
    return winner ? winner->number : -1;
}

static void stand_by_median(const Race *race, const RaceCandidate *candidate,
                            RaceStanding *standing) {
    double times[RACE_MAX_ROUNDS];
    int count = rounds_run(race, candidate);
    for (int round = 0; round < count; round++)
        times[round] = candidate->samples.items[candidate->first_round_sample + round];
    Interval interval = statistics_median_interval(times, count);
    standing->time_us = statistics_median(times, count);
    standing->low_us = interval.low;
    standing->high_us = interval.high;
}

bool race_standing(const Race *race, int number, RaceStanding *standing) {
    const RaceCandidate *candidate = find_candidate(race, number);
    if (!candidate || !is_screened(candidate))
        return false;
    *standing = (RaceStanding){.time_us = candidate->paced_us,
                               .low_us = candidate->paced_us,
                               .high_us = candidate->paced_us * candidate->spread,
                               .samples_us = candidate->samples.items,
                               .sample_count = candidate->samples.count,
                               .tied = candidate->running};
    if (!race->in_rounds || race->rounds == 0)
        return true;
    const RaceCandidate *winner = winner_of(race);
    stand_by_median(race, winner, standing);
    double winner_us = standing->time_us;
    if (rounds_run(race, candidate) == 0) {
        standing->time_us = winner_us * fmin(candidate->paced_us / fastest_screened(race)->paced_us,
                                             candidate->raw_us / lowest_raw_us(race));
        standing->low_us = standing->time_us / candidate->spread;
        standing->high_us = standing->time_us * candidate->spread;
        return true;
    }
    standing->samples_us += candidate->first_round_sample;
    standing->sample_count -= candidate->first_round_sample;
    if (candidate != winner) {
        Estimate gap = paired_gap(race, candidate, winner);
        Interval bounds = statistics_interval(gap, 0.025);
        // Pairwise gaps need not be transitive, but only an incumbent may win without leading.
        standing->time_us = winner_us * exp(winner == race->leader ? fmax(gap.mean, 0) : gap.mean);
        standing->low_us = fmin(winner_us * exp(bounds.low), standing->time_us);
        standing->high_us = fmin(fmax(winner_us * exp(bounds.high), standing->time_us),
                                 10 * standing->time_us); // one round gives no bound
    }
    return true;
}
