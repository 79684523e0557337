// What is known of an integer, bool or pointer tile along each axis. It decides how wide a memory
// access may be.
//
// Each fact is a power of two, and speaks of the aligned groups of that many elements along one
// axis. `16 * n + range(64)` has contiguity 64, divisibility 16 and constancy 1.
//
// `%` and `//` keep groups whole only if the dividend is not negative. Two things are taken on
// trust, because real kernels cannot be vectorised without them: an int32 index does not overflow,
// and a divisor of the form `min(tiles - first, GROUP)` is positive.
//
// Kernels claim `max_contiguous` for indices that wrap or are clamped at a tensor's edge. Triton
// relies on that only within one vector, so whatever reaches further needs `unhinted_contiguity`.
#pragma once

#include "compiler/ir/ir.h"

// A scalar uses entry 0.
typedef struct {
    int contiguity[IR_MAX_RANK];   // within a group, each element is one more than the last
    int constancy[IR_MAX_RANK];    // within a group, all are equal; known for floats too
    int divisibility[IR_MAX_RANK]; // divides the first of each contiguous group; pointers in bytes
    int unhinted_contiguity[IR_MAX_RANK];
} AxisFacts;

// Indexed by value id. Valid until the function changes.
AxisFacts *axis_facts_compute(Arena *arena, const IrFunction *function);
// The same without trusting any sign.
AxisFacts *axis_facts_prove(Arena *arena, const IrFunction *function);

// The most elements along `axis` that one access may cover: contiguous, aligned to their total
// size, and under one value of `mask`, which may be NULL.
int axis_facts_access_width(const AxisFacts *facts, const IrValue *pointers, const IrValue *mask,
                            int axis);
