// The sums behind checker/reference/survey.h. Freestanding, so that the host and a GPU count alike.
#pragma once

#include "base/bound.h"

#include <stddef.h>

// No bound counts for more than this many times what makes it blind.
enum { SURVEY_WIDEST_BOUND = 4 };

typedef struct {
    DType dtype;
    size_t count, step; // every `step`th element is looked at; 0 means 1
    const void *values;
    const float *bounds; // NULL where all elements are written, and exact
    Tolerance tolerance; // if given, `bounds` only says which are written
} Surveyed;

// Of the elements that are written. The sums leave out those that are not finite.
typedef struct {
    size_t written;
    size_t nans, infinities, zeros;
    size_t telling; // a zero in their place would fail, and so would their negation
    size_t blind;   // their bound is above both their own magnitude and the mean one
    double magnitudes, bounds, capped_bounds;
} SurveySums;

// `blind` and `capped_bounds` need the `mean` magnitude, which a first pass gives.
INLINE void survey_add_element(SurveySums *sums, const Surveyed *elements, size_t index,
                               double mean) {
    float stored = elements->bounds ? elements->bounds[index] : 0;
    if (!bound_is_written(stored))
        return;
    double size = __builtin_fabs(number_to_double(
        elements->dtype, number_load(elements->values, number_bytes(elements->dtype), index)));
    sums->written++;
    sums->nans += size != size;
    sums->infinities += size == __builtin_inf();
    sums->zeros += size == 0;
    if (!(size < __builtin_inf()))
        return;
    const Tolerance *tolerance = &elements->tolerance;
    double bound = tolerance->given ? tolerance->absolute + tolerance->relative * size : stored;
    double scale = __builtin_fmax(size, mean);
    sums->telling += size > bound;
    sums->blind += !(bound < scale);
    sums->magnitudes += size;
    sums->bounds += bound;
    sums->capped_bounds += __builtin_fmin(bound, SURVEY_WIDEST_BOUND * scale);
}
