// What the rewrites that change a kernel in place share.
#pragma once

#include "compiler/ir/ir.h"

static inline bool value_is_float(const IrValue *value) {
    return !value->type.pointer && dtype_is_float(value->type.dtype);
}

// Puts a new value in the place where `*slot` is defined, and returns the old one, which its users
// still name. The caller makes that one's `replacement` from the new.
static inline IrValue *value_detach(IrFunction *function, IrValue **slot) {
    IrValue *old = *slot;
    *slot = arena_copy(function->arena, old, sizeof *old);
    (*slot)->id = function->value_count++;
    (*slot)->replacement = NULL;
    return old;
}

static inline IrBuilder builder_after(IrFunction *function, const IrOp *op) {
    return (IrBuilder){function, op->parent, op->next, op->location};
}
