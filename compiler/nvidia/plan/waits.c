// Finds where a program may be waiting for others, so that nothing is fetched ahead of that point.
//
// No shape of control flow is looked for. Whatever can observe another program's progress counts,
// wherever it stands.
#include "compiler/nvidia/plan/plan.h"

// A plain load that a `while` repeats at one address may be polling a flag.
static bool polls(const IrOp *load) {
    const IrOp *loop = load->parent->owner;
    while (loop && !is_loop(loop))
        loop = loop->parent->owner;
    return loop && loop->code == IR_WHILE && !ir_is_inside(load->operands[0], loop);
}

static bool is_used(const IrValue *value) {
    for (const IrOp *op = value->op; op; op = ir_walk_next(op, value->op->parent))
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i] == value)
                return true;
    return false;
}

static bool is_wait(const IrOp *op) {
    if (op->code == IR_LOAD && (op->attributes.cache == IR_CACHE_CV || polls(op)))
        return true;
    if (op->code == IR_BARRIER)
        return op->attributes.barrier == IR_BARRIER_DEPENDENCY;
    if (op->code == IR_ATOMIC)
        return op->attributes.memory_order == IR_ACQUIRE || is_used(op->results[0]);
    return op->code == IR_COMPARE_AND_SWAP || op->attributes.is_volatile;
}

const IrOp *first_wait(const IrBlock *block) {
    IR_WALK (op, block)
        if (is_wait(op))
            return op;
    return NULL;
}

bool waits_for_others(const IrOp *op) {
    for (int i = 0; i < op->block_count; i++)
        if (first_wait(op->blocks[i]))
            return true;
    return is_wait(op);
}
