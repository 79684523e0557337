// How each operation's error follows from its operands'. `op` is the copy in the instrumented
// kernel, and `in` holds the shadows of its operands.
#pragma once

#include "compiler/bounds/bounds.h"
#include "compiler/bounds/shadow.h"
#include "compiler/interpreter/origins.h"

// Builds `op` again with other operands, and results of these types.
IrOp *rule_repeat(IrBuilder *builder, const IrOp *op, IrValue *const *operands,
                  const IrType *types);

// `exponent` says that the result goes into an exponential.
Shadow rule_elementwise(IrBuilder *builder, const IrOp *op, const Shadow *in, bool exponent);
Shadow rule_function(IrBuilder *builder, const IrOp *op, const Shadow *in); // MATH, LIBRARY_CALL
// Measures how far the result moves when each operand moves by its bound.
Shadow rule_probe(IrBuilder *builder, const IrOp *op, const Shadow *in);
// From SPLAT to GATHER.
void rule_rearrange(IrBuilder *builder, const IrOp *op, const Shadow *in, Shadow *out);
Shadow rule_dot(IrBuilder *builder, const IrOp *op, const Shadow *in);
// For a reduction or a scan that adds floats.
Shadow rule_sum(IrBuilder *builder, const IrOp *op, Shadow terms);
// For a reduction to the maximum or the minimum. It is apart from the reduction itself, so that the
// optimiser can remove it where the bound is not used.
Shadow rule_extreme(IrBuilder *builder, const IrOp *op, Shadow among, bool largest);

typedef struct {
    const Origins *origins;
    BoundedStorage *storages;
    IrValue **bounds;    // by storage: the parameter, or NULL
    int parameter_count; // without the bounds
    bool grew;           // a storage turned out to be inexact
} BoundedMemory;

// `reach` is where the pointer may point. `uncast` is the value as it was before any last cast.
Shadow rule_access(IrBuilder *builder, BoundedMemory *memory, const IrOp *op, const Shadow *in,
                   StorageSet reach, const Shadow *uncast);
