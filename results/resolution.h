// A check's resolution: the largest error that passes, as a share of the output's typical
// magnitude.
#pragma once

#include "base/arena.h"

// Above this, the user is warned.
#define COARSE_RESOLUTION 0.05

// "0.23%", "12% (coarse)" or "exact"; NULL for NAN, which is one that is not known.
const char *resolution_format(Arena *arena, double resolution);
