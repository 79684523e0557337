#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

// If `value` is some tile plus or minus a splat, returns that tile and sets `amount`. A hint is a
// step without an amount.
static IrValue *before_step(IrValue *value, IrValue **amount) {
    IrOp *op = value->op;
    if (op && op->code == IR_HINT)
        return rewrite_resolve(op->operands[0]);
    if (!op || (op->code != IR_POINTER_ADD && op->code != IR_ADD && op->code != IR_SUBTRACT))
        return NULL;
    rewrite_resolve_operands(op);
    for (int side = 1; side >= (op->code == IR_ADD ? 0 : 1); side--) {
        if (rewrite_made_by(op->operands[side], IR_SPLAT)) {
            *amount = rewrite_resolve(op->operands[side]->op->operands[0]);
            return op->operands[1 - side];
        }
    }
    return NULL;
}

static bool advances_by_splats(IrValue *yielded, const IrValue *carried) {
    IrValue *amount = NULL;
    while (yielded && yielded != carried)
        yielded = before_step(yielded, &amount);
    return yielded != NULL;
}

static IrValue *advanced(IrBuilder builder, IrValue *first, IrValue *offset) {
    return ir_binary(&builder, first->type.pointer ? IR_POINTER_ADD : IR_ADD, first,
                     ir_spread(&builder, offset, first->type));
}

// Adds a slot for the scalar offset. The old slot's readers add that to the initial tile, which
// leaves the slot dead.
static void scalarise(IrFunction *function, IrOp *loop, int index) {
    IrBlock *body = loop->blocks[0];
    IrValue *first = rewrite_resolve(loop->operands[3 + index]);
    IrValue *carried = body->arguments[1 + index];
    IrValue *yielded = rewrite_resolve(body->last->operands[index]);
    IrType type = ir_scalar_type(first->type.pointer ? DTYPE_INT64 : first->type.dtype);

    IrBuilder outside = ir_builder_before(function, loop);
    ir_add_operand(function, loop, ir_constant(&outside, type, 0));
    IrValue *offset = ir_add_argument(function, body, type);
    IrValue *last_offset = ir_add_result(function, loop, type);

    IrBuilder inside = ir_builder_before(function, body->last);
    IrValue *next = offset;
    while (yielded != carried) {
        IrValue *amount = NULL;
        IrOpcode code = yielded->op->code == IR_SUBTRACT ? IR_SUBTRACT : IR_ADD;
        yielded = before_step(yielded, &amount);
        if (amount)
            next = ir_binary(&inside, code, next, ir_cast(&inside, amount, type.dtype));
    }
    ir_add_operand(function, body->last, next);

    carried->replacement = advanced(ir_builder_before(function, body->first), first, offset);
    outside.before = loop->next;
    loop->results[index]->replacement = advanced(outside, first, last_offset);
}

// Inner loops go first, since each becomes one more step of the loop around it.
static void scalarise_block(IrFunction *function, const IrBlock *block) {
    for (IrOp *op = block->first; op; op = op->next) {
        for (int i = 0; i < op->block_count; i++)
            scalarise_block(function, op->blocks[i]);
        for (int i = 0; op->code == IR_FOR && i < op->result_count; i++) {
            const IrValue *carried = op->blocks[0]->arguments[1 + i];
            IrValue *yielded = rewrite_resolve(op->blocks[0]->last->operands[i]);
            if (carried->type.rank &&
                (carried->type.pointer || rewrite_is_integer(carried->type)) &&
                advances_by_splats(yielded, carried))
                scalarise(function, op, i);
        }
    }
}

void pass_scalarise_inductions(IrFunction *function) {
    scalarise_block(function, function->body);
    ir_apply_replacements(function);
}
