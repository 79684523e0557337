// Small questions and edits that several passes share.
#pragma once

#include "compiler/ir/ir.h"

static inline IrValue *rewrite_resolve(IrValue *value) {
    while (value->replacement)
        value = value->replacement;
    return value;
}

static inline void rewrite_resolve_operands(IrOp *op) {
    for (int i = 0; i < op->operand_count; i++)
        op->operands[i] = rewrite_resolve(op->operands[i]);
}

// The operation that defines `value`, if it has this opcode.
static inline IrOp *rewrite_made_by(const IrValue *value, IrOpcode code) {
    return value->op && value->op->code == code ? value->op : NULL;
}

// Bools count.
static inline bool rewrite_is_integer(IrType type) {
    return !type.pointer && !dtype_is_float(type.dtype);
}

// Whether every element is one known integer. A uint64 past 2^63 comes out negative.
static inline bool rewrite_integer_constant(const IrValue *value, int64_t *constant) {
    uint64_t bits = 0;
    if (!rewrite_is_integer(value->type) || !ir_constant_bits(value, &bits))
        return false;
    *constant = dtype_to_integer(value->type.dtype, bits);
    return true;
}

// The values that loops and branches pass along are numbered like their results. Such a slot is
// filled by its sources and read through its receivers.
typedef struct {
    IrValue **sources[2]; // addresses of operands
    IrValue *receivers[3];
    int receiver_count;
} Slot;

static inline bool rewrite_has_slots(const IrOp *op) {
    return op->code == IR_FOR || op->code == IR_WHILE || op->code == IR_IF;
}

// For a loop, the first source is the initial value and the second what an iteration yields.
static inline Slot rewrite_slot(const IrOp *op, int index) {
    IrValue *result = op->results[index];
    const IrBlock *first = op->blocks[0];
    const IrBlock *last = op->blocks[op->block_count - 1];
    IrValue **yielded = &last->last->operands[index];
    if (op->code == IR_FOR)
        return (Slot){
            {&op->operands[3 + index], yielded}, {result, first->arguments[1 + index]}, 2};
    if (op->code == IR_WHILE)
        return (Slot){{&op->operands[index], yielded},
                      {result, first->arguments[index], last->arguments[index]},
                      3};
    return (Slot){{&first->last->operands[index], yielded}, {result}, 1};
}
