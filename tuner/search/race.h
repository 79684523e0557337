// The racing policy: which candidates to time next, and when to stop. It consumes only numbers.
//
//     race_join(race, candidate) ... race_close(race);     as candidates are verified
//     while (race_next(race, &batch))                      at any time, also before closing
//         race_record(race, times of batch.launches);
//
// A device's clock drifts by more than good candidates differ, so times are compared only with
// others from the same batch. New candidates get two samples beside the current leader, which
// removes the clearly slow. After `race_close`, the rest run in shuffled rounds of one launch each,
// and leave as soon as their paired differences from the leader show them to be slower.
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct Race Race;

enum { RACE_MAX_ROUNDS = 400 };

// Zero selects each default.
typedef struct {
    uint64_t seed;
    double budget_us;   // device time for the rounds, overhead included; default 200 ms
    double overhead_us; // what a sample costs besides its kernel, such as a flush; default 50
    int rounds; // if set, there is no racing: everyone runs this many rounds, whatever they cost
} RaceOptions;

// Time these candidates in exactly this order, one sample per entry, without a pause.
typedef struct {
    const int *launches;
    int count;
} RaceBatch;

typedef struct {
    double time_us; // the winner's median; for others, that times their ratio to the winner
    double low_us;  // a 95% interval of `time_us`
    double high_us;
    const double *samples_us; // as measured, in order, without those of the warm-up
    int sample_count;
    bool tied; // not shown to be over 1% (or 0.1 us) slower than the fastest; true of the winner
} RaceStanding;

Race *race_create(Arena *arena, RaceOptions options);

// The caller numbers its candidates from 0 up. An incumbent, the winner of an earlier
// tune, wins again unless it is clearly beaten. Joining is allowed while a batch is out.
void race_join(Race *race, int number, bool incumbent);
// Removes a candidate that turned out faulty or wrong, at any time. A finished race resumes if
// that leaves it undecided.
void race_withdraw(Race *race, int number);
// No more candidates will join.
void race_close(Race *race);

// False if there is nothing to time now: the race is finished, or waits for candidates or for
// `race_close`. The batch is valid until the next call. Calling again without recording abandons
// the batch, as after a fault in the middle of it.
bool race_next(Race *race, RaceBatch *batch);
// One time for each launch of the last batch. A lost sample is NAN.
void race_record(Race *race, const double *times_us);

bool race_finished(const Race *race);
// The leader so far, and the winner once finished; -1 if nobody has been timed.
int race_winner(const Race *race);
// False if the candidate has no sample yet. Before the end it is an estimate, good for a search.
bool race_standing(const Race *race, int number, RaceStanding *standing);
