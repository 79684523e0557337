// Measured bounds: how far an output moves when its kernel's roundings are perturbed.
// docs/error-bounds.md has the model.
#pragma once

#include "base/arena.h"
#include "checker/reference/survey.h"

enum { PERTURBED_RUNS = 12 };

// Whether derived bounds of this resolution are worth measuring. `may_miss` is `perturb_may_miss`.
bool spread_is_wanted(const Case *tuned, DType dtype, double resolution, bool may_miss);

typedef struct {
    DType dtype;
    size_t count;
    const void *values; // unperturbed
    int runs;
    float *sums, *norms; // of each element's deviations; a norm has the range that a square lacks
} Spread;

Spread spread_begin(Arena *arena, DType dtype, size_t count, const void *values);
void spread_add(Spread *spread, const void *perturbed);
// Lowers each bound that is above the measured one.
void spread_tighten(const Spread *spread, float *bounds);
