// Ideal arithmetic: a kernel with its roundings switched off.
//
// Every float becomes fp64, and so does every tensor of floats that is written. Two configs that
// compute the same thing then agree almost exactly, whatever their dtypes and their order of
// summing, and a dropped term shows even in fp8. Inputs stay as they are, and casts to fp8 still
// saturate.
#pragma once

#include "compiler/interpreter/origins.h"

// Which storages hold fp64 in place of their own floats. One pointer may reach several, so it is
// settled over all the kernels that share the memory: call `ideal_plan` on each until none grows
// it.
typedef struct {
    StorageSet widened;
    StorageSet kept; // those that cannot be widened, since their bytes are read as something else
    bool grew;
} IdealPlan;

MUST_CHECK bool ideal_plan(IdealPlan *plan, const IrFunction *function, Arguments arguments,
                           Error *error);
static inline bool ideal_widens(const IdealPlan *plan, int storage) {
    return plan->widened & ~plan->kept & storage_set_of(storage);
}

Tensor ideal_tensor(const Tensor *tensor); // the same view of a widened storage

// Rewrites `function` in place, for the interpreter, and gives `arguments` the widened tensors.
MUST_CHECK bool ideal_rewrite(IrFunction *function, Arguments *arguments, const IdealPlan *plan,
                              Error *error);
