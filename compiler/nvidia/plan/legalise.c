// Dots that no instruction computes directly become ones that some instruction does. Every cast
// added to an operand is exact.
#include "compiler/nvidia/plan/plan.h"

// Half-precision sums are accumulated in fp32 and rounded once per dot.
static void widen_accumulator(IrFunction *function, IrOp *dot) {
    IrValue *result = dot->results[0];
    if (!dtype_is_float(result->type.dtype) || dtype_bits(result->type.dtype) >= 32)
        return;
    IrBuilder builder = ir_builder_before(function, dot);
    IrValue *operands[] = {dot->operands[0], dot->operands[1],
                           ir_cast(&builder, dot->operands[2], DTYPE_FP32)};
    IrValue *wide = ir_build_value(&builder, IR_DOT, operands[2]->type, operands, 3);
    wide->op->attributes = dot->attributes;
    result->replacement = ir_cast(&builder, wide, result->type.dtype);
    ir_remove(dot);
}

void plan_legalise(IrFunction *function, const Target *target) {
    LIST(IrOp *) dots = {0};
    IR_WALK (op, function->body)
        if (op->code == IR_DOT)
            LIST_PUSH(function->arena, &dots, op);
    for (int i = 0; i < dots.count; i++) {
        IrOp *dot = dots.items[i];
        IrBuilder builder = ir_builder_before(function, dot);
        for (int side = 0; side < 2; side++)
            if (dtype_is_fp8(dot->operands[side]->type.dtype) &&
                (dot->attributes.precise || !target_has(target, FEATURE_FP8)))
                dot->operands[side] = ir_cast(&builder, dot->operands[side], DTYPE_FP16);
        widen_accumulator(function, dot);
    }
    ir_apply_replacements(function);
}
