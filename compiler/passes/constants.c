#include "compiler/passes/constants.h"

#include <math.h>

static bool holds(IrPredicate predicate, bool less, bool equal, bool greater) {
    const bool answers[] = {[IR_EQUAL] = equal,     [IR_NOT_EQUAL] = !equal,
                            [IR_LESS] = less,       [IR_LESS_EQUAL] = less || equal,
                            [IR_GREATER] = greater, [IR_GREATER_EQUAL] = greater || equal};
    return answers[predicate];
}

static bool divide(IrOpcode code, DType dtype, int64_t left, int64_t right, uint64_t *result) {
    bool is_signed = dtype_is_signed(dtype);
    if (right == 0 || (is_signed && right == -1))
        return false;
    if (code == IR_DIVIDE)
        *result = is_signed ? (uint64_t)(left / right) : (uint64_t)left / (uint64_t)right;
    else
        *result = is_signed ? (uint64_t)(left % right) : (uint64_t)left % (uint64_t)right;
    return true;
}

// Leaves the wrapping of `result` to the caller.
static bool evaluate_integers(const IrOp *op, DType dtype, const uint64_t *bits, uint64_t *result) {
    int64_t left = dtype_to_integer(dtype, bits[0]);
    int64_t right = dtype_to_integer(dtype, bits[1]);
    bool is_signed = dtype_is_signed(dtype);
    bool less = is_signed ? left < right : bits[0] < bits[1];
    bool shifts_out = bits[1] >= (uint64_t)dtype_bits(dtype);
    // clang-format off
    switch (op->code) {
    case IR_ADD: *result = bits[0] + bits[1]; return true;
    case IR_SUBTRACT: *result = bits[0] - bits[1]; return true;
    case IR_MULTIPLY: *result = bits[0] * bits[1]; return true;
    case IR_AND: *result = bits[0] & bits[1]; return true;
    case IR_OR: *result = bits[0] | bits[1]; return true;
    case IR_XOR: *result = bits[0] ^ bits[1]; return true;
    case IR_MINIMUM: *result = bits[less ? 0 : 1]; return true;
    case IR_MAXIMUM: *result = bits[less ? 1 : 0]; return true;
    case IR_ABS: *result = is_signed && left < 0 ? -bits[0] : bits[0]; return true;
    case IR_SHIFT_LEFT: *result = shifts_out ? 0 : bits[0] << bits[1]; return true;
    // clang-format on
    case IR_SHIFT_RIGHT:
        if (is_signed)
            *result = (uint64_t)(left >> (shifts_out ? 63 : bits[1]));
        else
            *result = shifts_out ? 0 : bits[0] >> bits[1];
        return true;
    case IR_DIVIDE:
    case IR_REMAINDER:
        return divide(op->code, dtype, left, right, result);
    case IR_COMPARE:
        *result = holds(op->attributes.predicate, less, left == right, !less && left != right);
        return true;
    default:
        return false;
    }
}

// For these operations, rounding a double again equals rounding once.
static bool evaluate_floats(const IrOp *op, DType dtype, const uint64_t *bits, uint64_t *result) {
    double left = dtype_to_double(dtype, bits[0]);
    double right = dtype_to_double(dtype, bits[1]);
    double value = 0;
    // clang-format off
    switch (op->code) {
    case IR_ADD: value = left + right; break;
    case IR_SUBTRACT: value = left - right; break;
    case IR_MULTIPLY: value = left * right; break;
    case IR_DIVIDE: value = left / right; break;
    case IR_ABS: value = fabs(left); break;
    // clang-format on
    case IR_COMPARE:
        *result = holds(op->attributes.predicate, left < right, left == right, right < left);
        return true;
    default:
        return false;
    }
    *result = dtype_from_double(dtype, value);
    return !isnan(value);
}

static bool evaluate_cast(const IrOp *op, uint64_t bits, uint64_t *result) {
    DType from = op->operands[0]->type.dtype;
    DType to = op->results[0]->type.dtype;
    if (!dtype_is_float(from) && !dtype_is_float(to)) {
        *result =
            to == DTYPE_BOOL ? bits != 0 : dtype_from_integer(to, dtype_to_integer(from, bits));
        return true;
    }
    double value = dtype_to_double(from, bits);
    // Such as `other=0.0` in a load of integers. Every type holds these.
    if (!dtype_is_float(to) && to != DTYPE_BOOL && value >= 0 && value <= INT8_MAX) {
        *result = (uint64_t)value;
        return true;
    }
    bool exact = dtype_is_float(from) || fabs(value) < 0x1p53;
    if (!exact || isnan(value) || op->attributes.toward_zero || !dtype_is_float(to))
        return false;
    *result = dtype_from_double(to, value);
    return true;
}

bool constants_evaluate(const IrOp *op, uint64_t *result) {
    uint64_t bits[2] = {0, 0};
    if (op->operand_count < 1 || op->operand_count > 2)
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (!ir_constant_bits(op->operands[i], &bits[i]) || op->operands[i]->type.pointer)
            return false;
    if (op->code == IR_BITCAST || op->code == IR_HINT) {
        *result = bits[0];
        return true;
    }
    if (op->code == IR_CAST)
        return evaluate_cast(op, bits[0], result);
    DType dtype = op->operands[0]->type.dtype;
    if (dtype_is_float(dtype))
        return evaluate_floats(op, dtype, bits, result);
    if (!evaluate_integers(op, dtype, bits, result))
        return false;
    *result &= UINT64_MAX >> (64 - dtype_bits(op->results[0]->type.dtype));
    return true;
}
