#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

// Whether `op`, which is or lies within `top`, reads a value that the loop around `top` defines.
static bool reads_loop_value(const IrOp *op, const IrOp *top) {
    for (int i = 0; i < op->operand_count; i++)
        if (ir_is_inside(op->operands[i], top->parent->owner) &&
            !ir_is_inside(op->operands[i], top))
            return true;
    for (int i = 0; i < op->block_count; i++)
        for (const IrOp *inner = op->blocks[i]->first; inner; inner = inner->next)
            if (reads_loop_value(inner, top))
                return true;
    return false;
}

// What is hoisted runs even if the loop does not, so it must be sure to end and not to trap.
static bool may_run_early(const IrOp *op) {
    return op->code != IR_YIELD && op->code != IR_ASSEMBLY && !rewrite_has_slots(op) &&
           ir_is_pure(op);
}

static void hoist_block(IrFunction *function, const IrBlock *block) {
    IrOp *owner = block->owner;
    bool in_loop = owner && (owner->code == IR_FOR || owner->code == IR_WHILE);
    for (const IrOp *op = block->first; op; op = op->next)
        for (int i = 0; i < op->block_count; i++)
            hoist_block(function, op->blocks[i]);
    if (!in_loop)
        return;
    IrBuilder outside = ir_builder_before(function, owner);
    for (IrOp *op = block->first, *next = NULL; op; op = next) {
        next = op->next;
        if (may_run_early(op) && !reads_loop_value(op, op))
            ir_move(&outside, op);
    }
}

void pass_hoist(IrFunction *function) {
    hoist_block(function, function->body);
}
