// How much slower one run's winner is than another's, and how sure that is.
//
// Samples from one process agree far better than processes agree with each other, since memory
// placement, clocks and temperature differ between them. Judging by the spread of samples is what
// makes tools call identical builds different. Here each fresh process counts as one observation.
#pragma once

#include "base/statistics.h"
#include "reports/format.h"

typedef enum { SHIFT_NONE, SHIFT_FASTER, SHIFT_SLOWER, SHIFT_UNCLEAR } Shift;

typedef struct {
    double ratio; // head over base
    Interval interval;
    Shift shift;
    bool noise_assumed; // a side has too few processes to show its own
} Ratio;

typedef struct {
    double threshold; // 0.02: smaller shifts, and those under 0.1 us, count as none
    double tail;      // the chance that the truth lies beyond each end of the interval
    bool paired;      // process i of both sides was the same process
} RatioOptions;

// Both runs must have a time. A shift is reported when the ratio is beyond the threshold and the
// interval excludes 1; none, when the whole interval is within the threshold. An assumed noise is
// generous, to keep false alarms rare, so under it the ratio alone need be within the threshold.
Ratio ratio_estimate(const Run *base, const Run *head, RatioOptions options);

// What several processes' times come to; this is the winner's time in the output of `strop bench`.
// The mean and its error are of the logarithm.
Estimate ratio_pool(const double *times_us, int count);
