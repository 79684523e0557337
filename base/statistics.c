#include "base/statistics.h"

#include <math.h>
#include <stdlib.h>

static int compare_doubles(const void *left, const void *right) {
    double first = *(const double *)left;
    double second = *(const double *)right;
    return (first > second) - (first < second);
}

void statistics_sort(double *values, int count) {
    if (count > 1)
        qsort(values, (size_t)count, sizeof *values, compare_doubles);
}

double statistics_quantile(const double *sorted, int count, double fraction) {
    if (count == 0)
        return NAN;
    double position = fraction * (count - 1);
    int below = (int)position;
    if (below + 1 >= count || position == below)
        return sorted[below];
    return sorted[below] + (position - below) * (sorted[below + 1] - sorted[below]);
}

double statistics_median(double *values, int count) {
    statistics_sort(values, count);
    return statistics_quantile(values, count, 0.5);
}

Interval statistics_median_interval(double *values, int count) {
    if (count == 0)
        return (Interval){NAN, NAN};
    statistics_sort(values, count);
    // How many values lie below the median is binomial, with deviation sqrt(count) / 2.
    int outside = (int)fmax(0, floor((count - 1.96 * sqrt(count) - 1) / 2));
    return (Interval){values[outside], values[count - 1 - outside]};
}

Estimate statistics_trimmed_mean(double *values, int count) {
    if (count < 2)
        return (Estimate){count ? values[0] : NAN, INFINITY, 1};
    statistics_sort(values, count);
    int trimmed = count / 5;
    int kept = count - 2 * trimmed;
    double low = values[trimmed];
    double high = values[count - 1 - trimmed];
    double sum = 0;
    for (int i = trimmed; i < count - trimmed; i++)
        sum += values[i];
    double winsorised_mean = (sum + trimmed * (low + high)) / count;
    double squares = 0;
    for (int i = 0; i < count; i++)
        squares += pow(fmin(fmax(values[i], low), high) - winsorised_mean, 2);
    return (Estimate){sum / kept, sqrt(squares / kept / (kept - 1)), kept - 1};
}

Estimate statistics_difference(Estimate left, Estimate right) {
    double left_variance = left.standard_error * left.standard_error;
    double right_variance = right.standard_error * right.standard_error;
    double variance = left_variance + right_variance;
    Estimate difference = {left.mean - right.mean, sqrt(variance), left.freedom + right.freedom};
    if (variance > 0 && isfinite(variance))
        difference.freedom = 1 / (pow(left_variance / variance, 2) / left.freedom +
                                  pow(right_variance / variance, 2) / right.freedom);
    return difference;
}

Interval statistics_interval(Estimate estimate, double tail) {
    double reach = statistics_student_quantile(tail, estimate.freedom) * estimate.standard_error;
    return (Interval){estimate.mean - reach, estimate.mean + reach};
}

// With t = sqrt(freedom) * tan(angle), Student's density becomes cos(angle)^(freedom - 1), which
// is smooth and bounded on [0, pi/2]: sum it inwards from the far end until the tail is reached.
double statistics_student_quantile(double tail, double freedom) {
    enum { STEPS = 1024 };
    freedom = fmin(fmax(freedom, 1), 300); // beyond, tgamma overflows and the quantile is settled
    double whole = sqrt(M_PI) * tgamma(freedom / 2) / tgamma((freedom + 1) / 2);
    double angle = fmin(M_PI / 2, 8 / sqrt(freedom));
    double step = angle / STEPS;
    double remaining = tail * whole;
    for (int i = 0; i < STEPS; i++) {
        double slice = step * pow(cos(angle - step / 2), freedom - 1);
        if (slice >= remaining)
            return sqrt(freedom) * tan(angle - step * remaining / slice);
        remaining -= slice;
        angle -= step;
    }
    return 0;
}
