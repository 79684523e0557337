// What tuning gained: each winner against its kernel's default config and, for the kernels of a
// program, weighed by their launches.
#pragma once

#include "reports/format.h"
#include "reports/table.h"

typedef struct {
    const Run *run;
    double default_us; // 0 if the default config has no time
    double saved_us;   // over all its launches, or in one; 0 if the default is tied with the winner
    double share;      // of the program's GPU time, else of these kernels'; 0 without launches
} Gain;

typedef struct {
    LIST(Gain) cases; // those with a timed winner, the greatest saving first
    bool of_program;  // some have launches, and only those count towards the totals
    int counted;      // cases in the totals, which all have a timed default
    double default_us, saved_us;
    double speed_up;    // the geometric mean
    double gpu_time_us; // of the whole program; 0 if it is not known
} Gains;

// The runs are of one device, and one for each case.
Gains gains_make(Arena *arena, Runs runs);
const char *gains_headline(Arena *arena, const Gains *gains); // NULL if there is nothing to say
Table gains_table(Arena *arena, const Gains *gains);

// "1.42× as fast", "the default" or "tied"; else why there is no figure. NULL if none was recorded.
const char *gain_describe(Arena *arena, const Run *run);

// The default config if it is much slower than the winner, else the slowest candidate if that is.
const RunCandidate *gain_find_slow(const Run *run);
// The `strop explain` that says how the config was compiled; NULL if strop did not compile it.
const char *format_explain_command(Arena *arena, const Run *run, json_t *config);
