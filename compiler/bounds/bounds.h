// Error bounds: how far a sound config may be from this one, for each element that it writes.
//
// `bounds_instrument` rewrites a kernel so that, besides all it did before, it computes a bound
// for each element that it writes. The result is ordinary tile IR: the interpreter runs it for a
// small case, and a device for a large one. A candidate's element is right if
//
//     |candidate - reference| <= bound
//
// in exact arithmetic, or both are NaN or the same infinity. The bound includes the rounding to
// the tensor's own type, is 0 for what is exact (copies, casts, integers), and may be infinite
// where rounding decides a result that is not continuous. docs/error-bounds.md has the model.
#pragma once

#include "base/bound.h"
#include "compiler/ir/ir.h"

// The bounds of storage s are storage `storage_count + s`: one fp32 for each element.
typedef struct {
    int element_bytes; // of storage s; 0 if the kernel takes no bounds for it
    bool written;      // the kernel may write it
    bool inexact;      // some of its bounds may be above 0
} BoundedStorage;

// Rewrites unoptimised `function` in place, in its arena, and extends `arguments` with the tensors
// of bounds that it now takes. `storages` has `storage_count` entries, zeroed before the first
// launch of a case; pass it on from step to step, and errors carry over through memory.
// ERROR_INPUT, asking for a `tolerance`, where no bound can be derived.
MUST_CHECK bool bounds_instrument(IrFunction *function, Arguments *arguments,
                                  BoundedStorage *storages, int storage_count, Error *error);
