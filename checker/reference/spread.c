#include "checker/reference/spread.h"

enum { PARALLEL_ELEMENTS = 1 << 16 };

// Resolutions, beyond the output's own last place.
static const double COARSE = 0.05, NEARLY_USELESS = 0.25;

bool spread_is_wanted(const Case *tuned, DType dtype, double resolution, bool may_miss) {
    // A narrow sum of one sign stops growing at a point that depends on the order of its terms.
    if (may_miss && tuned->redrawn)
        return false;
    double own = dtype_is_float(dtype) ? spread_last_place(dtype, 1) : 0;
    return resolution > own + (may_miss ? NEARLY_USELESS : COARSE);
}

void spread_add(Spread spread, const void *perturbed) {
#pragma omp parallel for if (spread.count > PARALLEL_ELEMENTS)
    for (size_t i = 0; i < spread.count; i++)
        spread_add_element(spread, perturbed, i);
}

void spread_tighten(Spread spread, float *bounds) {
#pragma omp parallel for if (spread.count > PARALLEL_ELEMENTS)
    for (size_t i = 0; i < spread_neighbourhoods(spread.count); i++)
        spread_tighten_neighbourhood(spread, bounds, i);
}
