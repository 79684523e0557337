#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

enum { MOST_CHOICES = 8 };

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

// The scalar by which a branch or a selection chooses between two tiles, or NULL.
static IrValue *choice_of(const IrValue *value, IrValue *sides[2]) {
    IrOp *op = value->op;
    if (!op || (op->code != IR_IF && op->code != IR_SELECT))
        return NULL;
    for (int i = 0; i < 2; i++)
        sides[i] = rewrite_resolve(op->code == IR_IF ? op->blocks[i]->last->operands[value->index]
                                                     : op->operands[1 + i]);
    IrValue *condition = rewrite_resolve(op->operands[0]);
    if (op->code == IR_IF)
        return condition;
    return rewrite_made_by(condition, IR_SPLAT) ? rewrite_resolve(condition->op->operands[0])
                                                : NULL;
}

// `choices` counts down, since both sides of each are followed.
static bool advances_by_splats(IrValue *yielded, const IrValue *carried, int *choices) {
    IrValue *amount = NULL, *sides[2];
    while (yielded && yielded != carried) {
        if (choice_of(yielded, sides))
            return --*choices >= 0 && advances_by_splats(sides[0], carried, choices) &&
                   advances_by_splats(sides[1], carried, choices);
        yielded = before_step(yielded, &amount);
    }
    return yielded != NULL;
}

static IrValue *offset_of(IrBuilder *builder, IrValue *tile, const IrValue *carried,
                          IrValue *offset);

static IrValue *offset_after_branch(IrFunction *function, IrOp *branch, IrValue *const sides[2],
                                    const IrValue *carried, IrValue *offset) {
    IrValue *offsets[2];
    for (int i = 0; i < 2; i++) {
        IrBuilder inside = ir_builder_before(function, branch->blocks[i]->last);
        offsets[i] = offset_of(&inside, sides[i], carried, offset);
    }
    for (int i = 0; i < 2; i++)
        ir_add_operand(function, branch->blocks[i]->last, offsets[i]);
    return ir_add_result(function, branch, offset->type);
}

// How far `tile` is from the initial one, if `carried` is `offset` from it.
static IrValue *offset_of(IrBuilder *builder, IrValue *tile, const IrValue *carried,
                          IrValue *offset) {
    IrValue *sides[2], *amount = NULL;
    if (tile == carried)
        return offset;
    IrValue *condition = choice_of(tile, sides);
    if (condition && tile->op->code == IR_IF)
        return offset_after_branch(builder->function, tile->op, sides, carried, offset);
    if (condition) {
        IrValue *if_true = offset_of(builder, sides[0], carried, offset);
        return ir_select(builder, condition, if_true,
                         offset_of(builder, sides[1], carried, offset));
    }
    IrValue *before = offset_of(builder, before_step(tile, &amount), carried, offset);
    return amount ? ir_binary(builder, tile->op->code == IR_SUBTRACT ? IR_SUBTRACT : IR_ADD, before,
                              ir_cast(builder, amount, offset->type.dtype))
                  : before;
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
    ir_add_operand(function, body->last, offset_of(&inside, yielded, carried, offset));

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
            int choices = MOST_CHOICES;
            if (carried->type.rank &&
                (carried->type.pointer || rewrite_is_integer(carried->type)) &&
                advances_by_splats(yielded, carried, &choices))
                scalarise(function, op, i);
        }
    }
}

void pass_scalarise_inductions(IrFunction *function) {
    scalarise_block(function, function->body);
    ir_apply_replacements(function);
}
