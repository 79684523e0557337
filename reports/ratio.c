#include "reports/ratio.h"

#include <math.h>

enum { FEWEST_PROCESSES = 3, ASSUMED_FREEDOM = 300 };

static const double smallest_shift_us = 0.1;
// The deviation between processes, where it was not measured.
static const double assumed_gpu_noise = 0.01;
static const double assumed_cpu_noise = 0.05;

static Estimate pool_logarithms(const double *times_us, const double *divisors_us, int count) {
    Arena scratch = {0};
    double *logarithms = ARENA_ARRAY(&scratch, double, count);
    for (int i = 0; i < count; i++)
        logarithms[i] = log(times_us[i] / (divisors_us ? divisors_us[i] : 1));
    Estimate estimate = statistics_trimmed_mean(logarithms, count);
    arena_release(&scratch);
    return estimate;
}

Estimate ratio_pool(const double *times_us, int count) {
    return pool_logarithms(times_us, NULL, count);
}

static Estimate estimate_side(const Run *run) {
    Estimate estimate;
    if (run->bench.processes.count >= FEWEST_PROCESSES) {
        estimate = ratio_pool(run->bench.processes.times_us, run->bench.processes.count);
    } else {
        bool gpu = !*run->target || run_is_on_gpu(run);
        double low = run->winner->time.low_us;
        double high = run->winner->time.high_us;
        double within = low > 0 && high > low ? log(high / low) / (2 * 1.96) : 0;
        estimate.standard_error = hypot(within, gpu ? assumed_gpu_noise : assumed_cpu_noise);
        estimate.freedom = ASSUMED_FREEDOM;
    }
    estimate.mean = log(run_time_us(run));
    return estimate;
}

static Shift classify(const Ratio *ratio, double threshold) {
    double limit = 1 + threshold;
    if (ratio->ratio > limit && ratio->interval.low > 1)
        return SHIFT_SLOWER;
    if (ratio->ratio < 1 / limit && ratio->interval.high < 1)
        return SHIFT_FASTER;
    Interval likely =
        ratio->noise_assumed ? (Interval){ratio->ratio, ratio->ratio} : ratio->interval;
    return likely.high <= limit && likely.low >= 1 / limit ? SHIFT_NONE : SHIFT_UNCLEAR;
}

Ratio ratio_estimate(const Run *base, const Run *head, RatioOptions options) {
    bool measured = base->bench.processes.count >= FEWEST_PROCESSES &&
                    head->bench.processes.count >= FEWEST_PROCESSES;
    Estimate gap =
        measured && options.paired && base->bench.processes.count == head->bench.processes.count
            ? pool_logarithms(head->bench.processes.times_us, base->bench.processes.times_us,
                              head->bench.processes.count)
            : statistics_difference(estimate_side(head), estimate_side(base));
    Interval bounds = statistics_interval(gap, options.tail);
    enum { WIDEST = 20 }; // keeps the ends finite
    Ratio ratio = {.ratio = exp(gap.mean),
                   .interval = {exp(fmax(bounds.low, gap.mean - WIDEST)),
                                exp(fmin(bounds.high, gap.mean + WIDEST))},
                   .noise_assumed = !measured};
    ratio.shift = classify(&ratio, fmax(options.threshold, smallest_shift_us / run_time_us(base)));
    return ratio;
}
