// Slices of a kernel: the values that something depends on, or that depend on it.
#pragma once

#include "compiler/interpreter/origins.h"

typedef struct {
    bool *needed;           // by value id
    const Origins *origins; // if set, every write belongs to the slice,
    StorageSet watched;     // and every load from these
    bool grew;
} Slice;

// What the addresses and masks of writes, and of loads from `watched`, depend on. NULL if that
// includes the contents of `unknown`.
const Slice *slice_addresses(Arena *arena, const IrFunction *function, const Origins *origins,
                             StorageSet watched, StorageSet unknown);
// What decides whether `while` loops go on.
const Slice *slice_retries(Arena *arena, const IrFunction *function);
// Whether `op` belongs to the slice, computes a needed value, or holds an operation that does.
bool slice_includes(const Slice *slice, const IrOp *op);

// By value id: what is computed from the result of an atomic that `op_updates`.
const bool *slice_from_atomics(Arena *arena, const IrFunction *function);
