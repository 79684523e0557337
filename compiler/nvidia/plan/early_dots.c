// Issues a dot that needs no other's result together with the one before it.
//
//     s = dot(k, q); p = f(s); d = dot(v, g)    ->    s = dot(k, q); d = dot(v, g); p = f(s)
//
// The tensor cores then work during f, as they must in attention's backward pass. It costs the
// registers of d for that long.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/rewrite.h"

// Marks what `value` needs from after `anchor`. False if that cannot move up to there.
static bool mark_movable(const IrOp *anchor, const IrValue *value, bool *moves) {
    const IrOp *op = value->op;
    if (!op || op->parent != anchor->parent || moves[value->id])
        return true;
    if (op->code == IR_DOT)
        return false;
    if (comes_before(op, anchor))
        return true;
    TRY(op->result_count == 1 && !op->block_count && (op->code == IR_LOAD || ir_is_pure(op)));
    moves[value->id] = true;
    for (int i = 0; i < op->operand_count; i++)
        TRY(mark_movable(anchor, op->operands[i], moves));
    return true;
}

static bool move_after(IrFunction *function, IrOp *anchor, IrOp *dot) {
    bool *moves = ARENA_ARRAY(function->arena, bool, function->value_count);
    TRY(is_zero(dot->operands[2]));
    for (int i = 0; i < dot->operand_count; i++)
        TRY(mark_movable(anchor, dot->operands[i], moves));
    moves[dot->results[0]->id] = true;
    IrOp *first_left = NULL;
    for (IrOp *op = anchor->next; op != dot; op = op->next) {
        TRY(!rewrite_has_slots(op) && (op->code == IR_LOAD || ir_is_pure(op)));
        if (!first_left && !moves[op->results[0]->id])
            first_left = op;
    }
    TRY(first_left);
    IrBuilder builder = ir_builder_before(function, first_left);
    for (IrOp *op = first_left, *next = NULL, *end = dot->next; op != end; op = next) {
        next = op->next;
        if (moves[op->results[0]->id])
            ir_move(&builder, op);
    }
    return true;
}

bool issue_dots_early(IrFunction *function, IrOp *loop) {
    IrOp *anchor = NULL;
    for (IrOp *op = loop->blocks[0]->first; op; op = op->next) {
        if (op->code == IR_DOT && anchor && move_after(function, anchor, op))
            return true;
        if (op->code == IR_DOT && !anchor && is_zero(op->operands[2]))
            anchor = op;
    }
    return false;
}
