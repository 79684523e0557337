#include "compiler/bounds/shadow.h"

#include <math.h>

IrValue *estimate_constant(IrBuilder *builder, double value) {
    return ir_float(builder, ir_scalar_type(DTYPE_FP32), value);
}

IrValue *estimate_binary(IrBuilder *builder, IrOpcode code, IrValue *left, IrValue *right) {
    IrType type = left->type.rank > 0 ? left->type : right->type;
    left = ir_spread(builder, left, type);
    right = ir_spread(builder, right, type);
    return ir_binary(builder, code, left, right);
}

IrValue *estimate_add(IrBuilder *builder, IrValue *left, IrValue *right) {
    if (!left || !right)
        return left ? left : right;
    return estimate_binary(builder, IR_ADD, left, right);
}

IrValue *estimate_multiply(IrBuilder *builder, IrValue *left, IrValue *right) {
    return left && right ? estimate_binary(builder, IR_MULTIPLY, left, right) : NULL;
}

IrValue *estimate_scale(IrBuilder *builder, IrValue *value, double factor) {
    if (!value || factor == 0)
        return NULL;
    return estimate_multiply(builder, value, estimate_constant(builder, factor));
}

IrValue *estimate_larger(IrBuilder *builder, IrValue *left, IrValue *right) {
    if (!left || !right)
        return left ? left : right;
    return estimate_binary(builder, IR_MAXIMUM, left, right);
}

IrValue *estimate_root(IrBuilder *builder, IrValue *value) {
    if (!value)
        return NULL;
    IrValue *root = ir_unary(builder, IR_MATH, value->type, value);
    root->op->attributes.math = IR_MATH_SQRT;
    return root;
}

IrValue *estimate_or_zero(IrBuilder *builder, IrValue *value, IrType like) {
    return value ? value : ir_float(builder, ir_with_dtype(like, DTYPE_FP32), 0);
}

IrValue *estimate_where(IrBuilder *builder, IrValue *condition, IrValue *value) {
    if (!value)
        return NULL;
    value = ir_spread(builder, value, condition->type);
    return ir_select(builder, condition, value, ir_float(builder, value->type, 0));
}

IrValue *estimate_all_or_nothing(IrBuilder *builder, IrValue *bound) {
    if (!bound)
        return NULL;
    IrValue *inexact = ir_compare(builder, IR_NOT_EQUAL, bound, ir_float(builder, bound->type, 0));
    return estimate_where(builder, inexact, estimate_constant(builder, INFINITY));
}

IrValue *estimate_absolute(IrBuilder *builder, IrValue *value) {
    value = ir_cast(builder, value, DTYPE_FP32);
    return ir_unary(builder, IR_ABS, value->type, value);
}

IrValue *estimate_magnitude(IrBuilder *builder, IrValue *value) {
    IrValue *size = estimate_absolute(builder, value);
    IrValue *finite = ir_compare(builder, IR_LESS, size, ir_float(builder, size->type, INFINITY));
    return estimate_where(builder, finite, size);
}

IrValue *estimate_distance(IrBuilder *builder, IrValue *left, IrValue *right) {
    DType dtype = left->type.dtype;
    bool fits = dtype == DTYPE_FP32 || dtype_bits(dtype) < 32;
    left = ir_cast(builder, left, fits ? DTYPE_FP32 : DTYPE_FP64);
    right = ir_cast(builder, right, left->type.dtype);
    IrValue *differ = ir_compare(builder, IR_NOT_EQUAL, left, right);
    IrValue *difference = ir_binary(builder, IR_SUBTRACT, left, right);
    return estimate_where(builder, differ, estimate_absolute(builder, difference));
}

IrValue *estimate_lead(IrBuilder *builder, IrValue *bound, IrValue *value, IrValue *winner) {
    IrValue *lead =
        ir_binary(builder, IR_SUBTRACT, bound, estimate_distance(builder, winner, value));
    return estimate_larger(builder, lead, estimate_constant(builder, 0));
}
