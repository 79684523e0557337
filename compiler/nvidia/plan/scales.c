// Multiplies the two scales of a quantised product by each other first.
//
//     sum += dot(a, b) * by_row * by_column    ->    sum += dot(a, b) * (by_row * by_column)
//
// Scales repeat over blocks, so a thread has few different products, and each element takes one
// fused instruction instead of two. The two forms round as often as each other, but not alike, so
// this is done only where a multiply and an add may fuse.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

static bool is_quantised_product(const IrValue *value) {
    const IrOp *cast = rewrite_made_by(value, IR_CAST);
    const IrOp *dot = rewrite_made_by(cast ? cast->operands[0] : value, IR_DOT);
    return dot && dtype_bits(dot->operands[0]->type.dtype) == 8;
}

// If `value` is some tile times a broadcast, returns that tile and sets `scale`.
static IrValue *before_scaling(const IrValue *value, IrValue **scale) {
    const IrOp *op = rewrite_made_by(value, IR_MULTIPLY);
    for (int side = 0; op && value->type.dtype == DTYPE_FP32 && side < 2; side++) {
        *scale = op->operands[side];
        if (rewrite_made_by(*scale, IR_BROADCAST) || rewrite_made_by(*scale, IR_SPLAT))
            return op->operands[1 - side];
    }
    return NULL;
}

void plan_merge_scales(IrFunction *function) {
    bool changed = false;
    IR_WALK (op, function->body) {
        const IrOp *owner = op->parent->owner;
        IrValue *first = NULL, *second = NULL;
        if (function->options.is_unfused || op->code != IR_MULTIPLY || !owner || !is_loop(owner))
            continue;
        IrValue *scaled_once = before_scaling(op->results[0], &second);
        IrValue *product = scaled_once ? before_scaling(scaled_once, &first) : NULL;
        if (!product || !is_quantised_product(product))
            continue;
        IrBuilder builder = ir_builder_before(function, op);
        op->operands[0] = product;
        op->operands[1] = ir_binary(&builder, IR_MULTIPLY, first, second);
        changed = true;
    }
    if (changed)
        pass_remove_dead_code(function);
}
