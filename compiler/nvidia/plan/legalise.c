// Dots that no instruction computes directly become ones that some instruction does. Every cast
// added to an operand is exact.
#include "compiler/nvidia/plan/plan.h"

#include <math.h>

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

static IrValue *is_below(IrBuilder *builder, IrValue *value, double limit) {
    return ir_compare(builder, IR_LESS, ir_unary(builder, IR_ABS, value->type, value),
                      ir_float(builder, value->type, limit));
}

// Rounded to tf32, but for what is too large to round, or no number.
static IrValue *high_part(IrBuilder *builder, IrValue *value) {
    enum { DROPPED_BITS = 13 };
    IrType words = ir_with_dtype(value->type, DTYPE_INT32);
    IrValue *bits = ir_binary(builder, IR_ADD, ir_unary(builder, IR_BITCAST, words, value),
                              ir_integer(builder, words, 1 << (DROPPED_BITS - 1)));
    bits = ir_binary(builder, IR_AND, bits, ir_integer(builder, words, -(1 << DROPPED_BITS)));
    return ir_select(builder, is_below(builder, value, 0x1.ffcp127),
                     ir_unary(builder, IR_BITCAST, value->type, bits), value);
}

static IrValue *tf32_dot(IrBuilder *builder, IrValue *left, IrValue *right, IrValue *sum) {
    IrValue *result =
        ir_build_value(builder, IR_DOT, sum->type, (IrValue *[]){left, right, sum}, 3);
    result->op->attributes.precision = IR_PRECISION_TF32;
    return result;
}

// Each operand is a tf32 number plus a rest, and three of the four products matter. Those with a
// rest mean nothing beside an infinity. Tensor cores truncate their sums, so the accumulator is
// added apart.
static void split_in_three(IrFunction *function, IrOp *dot) {
    IrBuilder builder = ir_builder_before(function, dot);
    IrValue *high[2], *rest[2], *zero = ir_constant(&builder, dot->results[0]->type, 0);
    for (int i = 0; i < 2; i++) {
        high[i] = high_part(&builder, dot->operands[i]);
        rest[i] = ir_binary(&builder, IR_SUBTRACT, dot->operands[i], high[i]);
    }
    IrValue *small =
        tf32_dot(&builder, high[0], rest[1], tf32_dot(&builder, rest[0], high[1], zero));
    small = ir_select(&builder, is_below(&builder, small, INFINITY), small, zero);
    IrValue *product = tf32_dot(&builder, high[0], high[1], small);
    dot->results[0]->replacement = is_zero(dot->operands[2])
                                       ? product
                                       : ir_binary(&builder, IR_ADD, dot->operands[2], product);
    ir_remove(dot);
}

static bool is_worth_splitting(const IrOp *dot) {
    IrType left = dot->operands[0]->type, result = dot->results[0]->type;
    return left.dtype == DTYPE_FP32 && result.dtype == DTYPE_FP32 &&
           dot->attributes.precision == IR_PRECISION_TF32X3 && left.shape[left.rank - 1] >= 16 &&
           result.shape[result.rank - 2] >= 16 && result.shape[result.rank - 1] >= 16;
}

void plan_legalise(IrFunction *function, const Target *target, bool is_plain) {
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
        if (!is_plain && is_worth_splitting(dot))
            split_in_three(function, dot);
        else
            widen_accumulator(function, dot);
    }
    ir_apply_replacements(function);
}
