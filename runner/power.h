// How much a comparison with the reference could show.
#pragma once

#include <stdbool.h>

typedef struct {
    double resolution;      // see ReferenceSummary
    double undefined;       // the largest share of an output that is NaN or infinite
    char void_because[512]; // if not empty, why passing proves nothing
    char weakness[512];     // if not empty, what the user should be warned of
} Power;
