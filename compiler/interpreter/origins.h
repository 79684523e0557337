// Which storages each pointer may point into, found without running anything.
#pragma once

#include "compiler/interpreter/storage_set.h"
#include "compiler/ir/ir.h"

typedef struct {
    StorageSet *of_value;   // by value id; every storage for a pointer made from an integer
    const Tensor **tensors; // by parameter; NULL for a scalar
    StorageSet written;     // by any store or atomic
} Origins;

MUST_CHECK bool origins_find(Arena *arena, const IrFunction *function, Arguments arguments,
                             Origins *origins, Error *error);

// The bytes of its storage from a tensor's lowest element to its highest; zeroed if it is empty.
typedef struct {
    int64_t begin, end;
} Extent;

Extent extent_of(const Tensor *tensor);

static inline bool op_writes(const IrOp *op) {
    return op->code == IR_STORE || op->code == IR_ATOMIC || op->code == IR_COMPARE_AND_SWAP;
}

// Both see through the casts and splats of unoptimised code.
bool value_is_constant(const IrValue *value);
bool value_is_zero(const IrValue *value);

// An atomic, other than one that adds 0, which is how Triton spells an atomic load.
static inline bool op_updates(const IrOp *op) {
    return op->code == IR_COMPARE_AND_SWAP ||
           (op->code == IR_ATOMIC &&
            (op->attributes.atomic != IR_ATOMIC_ADD || !value_is_zero(op->operands[1])));
}

static inline bool op_accesses(const IrOp *op) {
    return op->code == IR_LOAD || op_writes(op);
}

// A value that a loop carries, or that a branch yields, under each of its names. Unused entries
// are NULL.
typedef struct {
    IrValue *sources[2]; // the initial and the yielded value, or what each branch yields
    IrValue *names[3];   // the result, then the blocks' arguments
} Flow;

static inline bool op_has_flow(const IrOp *op) {
    return op->code == IR_FOR || op->code == IR_WHILE || op->code == IR_IF;
}

Flow flow_of(const IrOp *op, int result);
