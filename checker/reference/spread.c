#include "checker/reference/spread.h"

#include "base/number.h"
#include "checker/reference/data.h"

#include <float.h>
#include <math.h>

// An element's deviation is estimated from few runs, so it is taken to be no less than that of its
// neighbours in memory.
enum { NEIGHBOURS = 64, PARALLEL_ELEMENTS = 1 << 16 };

// Perturbed runs scatter about twice as far as sound configs do.
static const double DEVIATIONS = 4, BIASES = 2;
// Of the magnitudes around an element. It covers the order of fp32 sums, which no run changes.
static const double LEAST_BOUND = 0x1p-10;
// Resolutions, beyond the output's own last place.
static const double COARSE = 0.05, NEARLY_USELESS = 0.25;

static double last_place(DType dtype, double size) {
    if (!dtype_is_float(dtype))
        return 1;
    double smallest = fmax(dtype_to_double(dtype, 1), FLT_MIN);
    return fmax(size / (double)((uint64_t)1 << dtype_mantissa_bits(dtype)), smallest);
}

bool spread_is_wanted(const Case *tuned, DType dtype, double resolution, bool may_miss) {
    // A narrow sum of one sign stops growing at a point that depends on the order of its terms.
    if (may_miss && tuned->redrawn)
        return false;
    double own = dtype_is_float(dtype) ? last_place(dtype, 1) : 0;
    return resolution > own + (may_miss ? NEARLY_USELESS : COARSE);
}

Spread spread_begin(Arena *arena, DType dtype, size_t count, const void *values) {
    return (Spread){.dtype = dtype,
                    .count = count,
                    .values = values,
                    .sums = ARENA_ARRAY(arena, float, count),
                    .norms = ARENA_ARRAY(arena, float, count)};
}

INLINE void add_typed(const Spread *spread, DType dtype, const void *perturbed, size_t first,
                      size_t end) {
    for (size_t i = first; i < end; i++) {
        uint64_t bits = number_load(perturbed, number_bytes(dtype), i);
        uint64_t own = number_load(spread->values, number_bytes(dtype), i);
        double deviation =
            bits == own ? 0 : number_to_double(dtype, bits) - number_to_double(dtype, own);
        double norm = spread->norms[i];
        spread->sums[i] += (float)deviation;
        spread->norms[i] = (float)sqrt(norm * norm + deviation * deviation);
    }
}

void spread_add(Spread *spread, const void *perturbed) {
    size_t count = spread->count;
#pragma omp parallel for if (count > PARALLEL_ELEMENTS)
    for (size_t first = 0; first < count; first += PARALLEL_ELEMENTS) {
        size_t end = count - first < PARALLEL_ELEMENTS ? count : first + PARALLEL_ELEMENTS;
        if (spread->dtype == DTYPE_BF16)
            add_typed(spread, DTYPE_BF16, perturbed, first, end);
        else
            add_typed(spread, spread->dtype, perturbed, first, end);
    }
    spread->runs++;
}

static void tighten_neighbours(const Spread *spread, float *bounds, size_t first, int count) {
    double sizes[NEIGHBOURS], means[NEIGHBOURS], variances[NEIGHBOURS];
    double pooled_variance = 0, pooled_square = 0, pooled = 0, runs = spread->runs;
    for (int i = 0; i < count; i++) {
        double norm = spread->norms[first + i];
        sizes[i] = fabs(
            number_to_double(spread->dtype, element_get(spread->values, spread->dtype, first + i)));
        means[i] = spread->sums[first + i] / runs;
        variances[i] = (norm * norm - runs * means[i] * means[i]) / (runs - 1);
        if (!bound_is_written(bounds[first + i]) || !isfinite(sizes[i] + variances[i]))
            continue;
        pooled_variance += variances[i];
        pooled_square += sizes[i] * sizes[i];
        pooled++;
    }
    for (int i = 0; i < count; i++) {
        if (!bound_is_written(bounds[first + i]) || !isfinite(sizes[i] + variances[i]))
            continue;
        // An element much larger than its neighbours has at least half their relative error.
        double scaled = pooled_square > 0 ? sizes[i] * sizes[i] / pooled_square / 4 : 0;
        double variance = fmax(fmax(variances[i], pooled_variance * fmax(1 / pooled, scaled)), 0);
        double bound = DEVIATIONS * sqrt(variance) + BIASES * fabs(means[i]) +
                       last_place(spread->dtype, sizes[i]) +
                       LEAST_BOUND * (sizes[i] + sqrt(pooled_square / pooled));
        bounds[first + i] = fminf(bounds[first + i], (float)bound);
    }
}

void spread_tighten(const Spread *spread, float *bounds) {
    size_t count = spread->count;
#pragma omp parallel for if (count > PARALLEL_ELEMENTS)
    for (size_t first = 0; first < count; first += NEIGHBOURS)
        tighten_neighbours(spread, bounds, first,
                           count - first < NEIGHBOURS ? (int)(count - first) : NEIGHBOURS);
}
