// Bounds on integer values that hold whatever the inputs, overflow included.
#pragma once

#include "compiler/ir/ir.h"

// Every element lies in [low, high] and ends in `zero_bits` zeros. Floats, pointers and uint64s
// that may pass 2^63 have the whole range of int64.
typedef struct {
    int64_t low;
    int64_t high;
    int zero_bits;
} ValueRange;

// Indexed by value id. Valid until the function changes.
ValueRange *ranges_compute(Arena *arena, const IrFunction *function);
