// A GPU adds along an axis as a tree, and this back end adds in order. In fp16 such a running total
// stops growing at 2,048 times its terms, so sums of narrow floats are kept in fp32.
#include "compiler/cpu/lowering.h"

static bool is_narrow_sum(const IrOp *op) {
    const IrOp *sum = ir_plain_combiner(op);
    TRY(sum && sum->code == IR_ADD && sum == op->blocks[0]->first &&
        sum->next == op->blocks[0]->last);
    IrType type = op->operands[0]->type;
    return !type.pointer && dtype_is_float(type.dtype) && dtype_bits(type.dtype) < 32;
}

static void widen(IrFunction *function, IrOp *op) {
    IrBuilder builder = ir_builder_before(function, op);
    IrValue *result = op->results[0];
    IrValue *terms = ir_cast(&builder, op->operands[0], DTYPE_FP32);
    IrValue *wide =
        ir_build_value(&builder, op->code, ir_with_dtype(result->type, DTYPE_FP32), &terms, 1);
    wide->op->attributes = op->attributes;
    IrBlock *combiner = ir_add_block(function, wide->op);
    IrBuilder inner = ir_builder_at_end(function, combiner, op->location);
    IrValue *left = ir_add_argument(function, combiner, ir_scalar_type(DTYPE_FP32));
    IrValue *sum = ir_binary(&inner, IR_ADD, left, ir_add_argument(function, combiner, left->type));
    ir_build(&inner, IR_YIELD, &sum, 1, NULL, 0);
    result->replacement = ir_cast(&builder, wide, result->type.dtype);
    ir_remove(op);
}

void cpu_widen_sums(IrFunction *function) {
    LIST(IrOp *) sums = {0};
    IR_WALK (op, function->body)
        if (is_narrow_sum(op))
            LIST_PUSH(function->arena, &sums, op);
    for (int i = 0; i < sums.count; i++)
        widen(function, sums.items[i]);
    ir_apply_replacements(function);
}
