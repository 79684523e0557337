// Robust summaries of timings. Functions that take non-const values sort them in place.
#pragma once

typedef struct {
    double low;
    double high;
} Interval;

// A mean, with what is needed for its interval.
typedef struct {
    double mean;
    double standard_error; // INFINITY from a single value
    double freedom;        // degrees of freedom of the standard error
} Estimate;

void statistics_sort(double *values, int count);
// Interpolates between the values, which must be sorted. NAN if there are none.
double statistics_quantile(const double *sorted, int count, double fraction);
double statistics_median(double *values, int count);
// A distribution-free 95% interval of the median; the whole range from fewer than 9 values.
Interval statistics_median_interval(double *values, int count);

// The mean without the lowest and the highest fifth, which outliers cannot move, and its standard
// error from the winsorised variance (Tukey and McLaughlin).
Estimate statistics_trimmed_mean(double *values, int count);
// `left - right` for independent estimates (Welch and Satterthwaite).
Estimate statistics_difference(Estimate left, Estimate right);
// Each end is passed with probability `tail`.
Interval statistics_interval(Estimate estimate, double tail);

// The value that Student's t exceeds with probability `tail`, which is at most a half.
double statistics_student_quantile(double tail, double freedom);
