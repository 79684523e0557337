#include "results/resolution.h"

#include <math.h>

const char *resolution_format(Arena *arena, double resolution) {
    double percent = resolution * 100;
    if (isnan(percent))
        return NULL;
    if (percent == 0)
        return "exact";
    // Earlier versions recorded any size.
    if (percent >= 100)
        return "over 100% (coarse)";
    if (percent < 0.001)
        return "under 0.001%";
    return arena_format(arena, "%.*f%%%s", percent < 9.95 ? 1 - (int)floor(log10(percent)) : 0,
                        percent, resolution > COARSE_RESOLUTION ? " (coarse)" : "");
}
