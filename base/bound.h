// How far an element may lie from the expected one. Freestanding, for a GPU too.
#pragma once

#include "base/number.h"

// The bits that each bound must hold before the first launch. It is -0.0, and every write leaves
// the sign bit clear, so the bounds also tell which elements were written.
#define BOUND_UNWRITTEN 0x80000000u

INLINE bool bound_is_written(float bound) {
    return (FloatBits){.value = bound}.bits != BOUND_UNWRITTEN;
}

// A spec's own, in place of the bounds.
typedef struct {
    bool given;
    double relative;
    double absolute;
} Tolerance;
