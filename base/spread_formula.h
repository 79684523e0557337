// Measured bounds: how far an output moves when its kernel's roundings are perturbed.
// docs/error-bounds.md has the model. Freestanding, so that the host and a GPU compute alike.
#pragma once

#include "base/number.h"

#include <stddef.h>

// An element's deviation is estimated from few runs, so it is taken to be no less than that of its
// neighbours in memory.
enum { PERTURBED_RUNS = 12, SPREAD_NEIGHBOURS = 64 };

// Perturbed runs scatter about twice as far as sound configs do.
#define SPREAD_DEVIATIONS 4.0
#define SPREAD_BIASES 2.0
// Of the magnitudes around an element. It covers the order of fp32 sums, which no run changes.
#define SPREAD_LEAST_BOUND 0x1p-10

// Of an element's deviations. Both start at 0. A norm has the range that a square lacks.
typedef struct {
    float sum, norm;
} Deviations;

typedef struct {
    DType dtype;
    size_t count;
    const void *values; // unperturbed
    Deviations *deviations;
} Spread;

INLINE double spread_last_place(DType dtype, double size) {
    if (number_kind(dtype) != DTYPE_KIND_FLOAT)
        return 1;
    double smallest = __builtin_fmax(number_to_double(dtype, 1), __FLT_MIN__);
    return __builtin_fmax(size / (double)(1ULL << number_mantissa_bits(dtype)), smallest);
}

INLINE void spread_add_element(Spread spread, const void *perturbed, size_t index) {
    uint64_t bits = number_load(perturbed, number_bytes(spread.dtype), index);
    uint64_t own = number_load(spread.values, number_bytes(spread.dtype), index);
    if (bits == own)
        return;
    double deviation = number_to_double(spread.dtype, bits) - number_to_double(spread.dtype, own);
    Deviations *all = &spread.deviations[index];
    double norm = all->norm;
    all->sum += (float)deviation;
    all->norm = (float)__builtin_sqrt(norm * norm + deviation * deviation);
}

typedef struct {
    double size, mean, variance;
    bool counts; // it is finite, and its bound is not the -0 of an unwritten element
} Movement;

INLINE Movement spread_movement(Spread spread, const float *bounds, size_t index) {
    uint64_t bits = number_load(spread.values, number_bytes(spread.dtype), index);
    double size = __builtin_fabs(number_to_double(spread.dtype, bits));
    double norm = spread.deviations[index].norm;
    double mean = (double)spread.deviations[index].sum / PERTURBED_RUNS;
    double variance = (norm * norm - PERTURBED_RUNS * mean * mean) / (PERTURBED_RUNS - 1);
    bool is_written = (FloatBits){.value = bounds[index]}.bits != (FloatBits){.value = -0.0F}.bits;
    return (Movement){size, mean, variance, is_written && __builtin_isfinite(size + variance)};
}

INLINE size_t spread_neighbourhoods(size_t count) {
    return (count + SPREAD_NEIGHBOURS - 1) / SPREAD_NEIGHBOURS;
}

// After all the runs: lowers each bound of a neighbourhood that is above the measured one.
INLINE void spread_tighten_neighbourhood(Spread spread, float *bounds, size_t neighbourhood) {
    size_t first = neighbourhood * SPREAD_NEIGHBOURS;
    size_t end =
        spread.count - first < SPREAD_NEIGHBOURS ? spread.count : first + SPREAD_NEIGHBOURS;
    double pooled_variance = 0, pooled_square = 0, pooled = 0;
    for (size_t i = first; i < end; i++) {
        Movement own = spread_movement(spread, bounds, i);
        if (!own.counts)
            continue;
        pooled_variance += own.variance;
        pooled_square += own.size * own.size;
        pooled++;
    }
    for (size_t i = first; i < end; i++) {
        Movement own = spread_movement(spread, bounds, i);
        if (!own.counts)
            continue;
        // An element much larger than its neighbours has at least half their relative error.
        double scaled = pooled_square > 0 ? own.size * own.size / pooled_square / 4 : 0;
        double least = __builtin_fmax(pooled_variance * __builtin_fmax(1 / pooled, scaled), 0);
        double bound = SPREAD_DEVIATIONS * __builtin_sqrt(__builtin_fmax(own.variance, least)) +
                       SPREAD_BIASES * __builtin_fabs(own.mean) +
                       spread_last_place(spread.dtype, own.size) +
                       SPREAD_LEAST_BOUND * (own.size + __builtin_sqrt(pooled_square / pooled));
        bounds[i] = __builtin_fminf(bounds[i], (float)bound);
    }
}
