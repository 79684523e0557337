// Decodes quantised weights in 16-bit floats, two to an instruction, where the source does it in
// integers or in fp32 and the bits come out the same:
//
//     half(q - z)                        ->   half(q) - half(z)
//     half((float(q) - 8) * float(s))    ->   (half(q) - 8) * s
//
// Small integers and their differences are exact in either type. So is the product of two halves in
// fp32, which leaves one rounding either way.
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/ranges.h"
#include "compiler/passes/rewrite.h"

#include <math.h>

enum { DEEPEST_EXPRESSION = 8 };

typedef struct {
    const ValueRange *ranges;
    DType half;
    IrBuilder builder;
} Narrowing;

static bool is_sum(const IrOp *op) {
    return op && (op->code == IR_ADD || op->code == IR_SUBTRACT);
}

static bool is_repeated(const IrOp *op) {
    return op && (op->code == IR_SPLAT || op->code == IR_BROADCAST || op->code == IR_RESHAPE);
}

static bool is_rounded_cast(const IrOp *op) {
    return op && op->code == IR_CAST && !op->attributes.toward_zero;
}

// A bound on the magnitude of a value that is known to be a whole number; else infinity.
static double largest_integer(const Narrowing *narrowing, const IrValue *value, int depth) {
    const IrOp *op = value->op;
    if (rewrite_is_integer(value->type)) {
        const ValueRange *range = &narrowing->ranges[value->id];
        return fmax(-(double)range->low, (double)range->high);
    }
    if (!op || value->type.dtype != DTYPE_FP32 || depth == DEEPEST_EXPRESSION)
        return INFINITY;
    if (op->code == IR_CONSTANT) {
        double number = dtype_to_double(DTYPE_FP32, op->attributes.bits);
        return number == floor(number) ? fabs(number) : INFINITY;
    }
    if (is_sum(op))
        return largest_integer(narrowing, op->operands[0], depth + 1) +
               largest_integer(narrowing, op->operands[1], depth + 1);
    return is_repeated(op) || op->code == IR_CAST
               ? largest_integer(narrowing, op->operands[0], depth + 1)
               : INFINITY;
}

static bool is_small_integer(const Narrowing *narrowing, const IrValue *value) {
    return largest_integer(narrowing, value, 0) <= 2 << dtype_mantissa_bits(narrowing->half);
}

static bool was_half(const Narrowing *narrowing, const IrValue *value) {
    while (is_repeated(value->op))
        value = value->op->operands[0];
    return rewrite_made_by(value, IR_CAST) && value->op->operands[0]->type.dtype == narrowing->half;
}

// An integer sum that may have wrapped is not the sum of its operands.
static bool is_small_sum(const Narrowing *narrowing, const IrValue *value) {
    const IrOp *op = value->op;
    TRY(is_sum(op) && is_small_integer(narrowing, value));
    TRY(dtype_is_signed(value->type.dtype) || dtype_is_float(value->type.dtype));
    return dtype_bits(value->type.dtype) > 8 && is_small_integer(narrowing, op->operands[0]) &&
           is_small_integer(narrowing, op->operands[1]);
}

// `value` is a small integer, or was a half.
static IrValue *as_half(Narrowing *narrowing, IrValue *value, int depth) {
    IrBuilder *builder = &narrowing->builder;
    IrOp *op = value->op;
    if (is_repeated(op)) {
        IrValue *operand = as_half(narrowing, op->operands[0], depth);
        return ir_unary(builder, op->code, ir_with_dtype(value->type, narrowing->half), operand);
    }
    if (depth < DEEPEST_EXPRESSION && is_small_sum(narrowing, value)) {
        IrValue *left = as_half(narrowing, op->operands[0], depth + 1);
        return ir_binary(builder, op->code, left, as_half(narrowing, op->operands[1], depth + 1));
    }
    if (value->type.dtype == DTYPE_FP32 && rewrite_made_by(value, IR_CAST))
        return as_half(narrowing, op->operands[0], depth);
    return ir_cast(builder, value, narrowing->half);
}

static IrValue *narrowed(Narrowing *narrowing, IrValue *wide) {
    const IrOp *op = wide->op;
    if (is_small_sum(narrowing, wide))
        return as_half(narrowing, wide, 0);
    if (wide->type.dtype != DTYPE_FP32 || !rewrite_made_by(wide, IR_MULTIPLY))
        return NULL;
    for (int side = 0; side < 2; side++) {
        if (is_small_integer(narrowing, op->operands[side]) &&
            was_half(narrowing, op->operands[1 - side])) {
            IrValue *weights = as_half(narrowing, op->operands[side], 0);
            return ir_binary(&narrowing->builder, IR_MULTIPLY, weights,
                             as_half(narrowing, op->operands[1 - side], 0));
        }
    }
    return NULL;
}

bool rewrite_narrow_decoding(IrFunction *function) {
    Narrowing narrowing = {.ranges = ranges_compute(function->arena, function)};
    bool changed = false;
    IR_WALK (op, function->body) {
        if (!is_rounded_cast(op) || !op->results[0]->type.rank)
            continue;
        narrowing.half = op->results[0]->type.dtype;
        narrowing.builder = ir_builder_before(function, op);
        if (narrowing.half == DTYPE_FP16 || narrowing.half == DTYPE_BF16)
            op->results[0]->replacement = narrowed(&narrowing, op->operands[0]);
        changed |= op->results[0]->replacement != NULL;
    }
    ir_apply_replacements(function);
    return changed;
}
