// When bounds are measured, and base/spread_formula.h on the host.
#pragma once

#include "base/spread_formula.h"
#include "checker/reference/survey.h"

// Whether derived bounds of this resolution are worth measuring. `may_miss` is `perturb_may_miss`.
bool spread_is_wanted(const Case *tuned, DType dtype, double resolution, bool may_miss);

void spread_add(Spread spread, const void *perturbed);
// Lowers each bound that is above the measured one.
void spread_tighten(Spread spread, float *bounds);
