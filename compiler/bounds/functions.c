// Mathematical functions: the operand's error times the slope, plus the error of the approximate
// instruction. The figures are NVIDIA's documented ones, doubled.
#include "compiler/bounds/rules.h"

#include "compiler/ir/library.h"

#include <math.h>
#include <string.h>

// In units of the last place of 1: relative, relative per unit of the operand, absolute, and
// absolute per unit of the operand.
typedef struct {
    double relative, relative_growth, absolute, absolute_growth;
} Accuracy;

static const Accuracy MATH_ACCURACY[] = {
    [IR_MATH_EXP] = {4, 2.5, 0, 0}, [IR_MATH_EXP2] = {4, 0, 0, 0}, [IR_MATH_LOG] = {6, 0, 6, 0},
    [IR_MATH_LOG2] = {4, 0, 4, 0},  [IR_MATH_SQRT] = {2, 0, 0, 0}, [IR_MATH_RSQRT] = {4, 0, 0, 0},
    [IR_MATH_SIN] = {2, 0, 8, 2},   [IR_MATH_COS] = {2, 0, 8, 2},  [IR_MATH_ERF] = {4, 0, 0, 0},
};

static bool is_among(const char *name, const char *const *prefixes, int count) {
    for (int i = 0; i < count; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static bool is_exact_function(const IrLibraryFunction *function) {
    static const char *const EXACT[] = {
        "abs",      "ceil", "floor",     "trunc",    "round",   "rint",      "nearbyint",
        "copysign", "fmod", "remainder", "saturate", "logb",    "nextafter", "int",
        "uint",     "ll",   "ull",       "longlong", "double2", "hiloint"};
    return !dtype_is_float(function->result) || is_among(function->name, EXACT, COUNT_OF(EXACT));
}

static Accuracy library_accuracy(const char *name) {
    // Near their zeros these are only accurate in absolute terms.
    static const char *const OSCILLATING[] = {"j0", "j1", "jn", "y0", "y1", "yn", "lgamma"};
    if (strncmp(name, "fast_", strlen("fast_")) == 0)
        return (Accuracy){64, 6, 8, 2};
    return (Accuracy){20, 0, is_among(name, OSCILLATING, COUNT_OF(OSCILLATING)) ? 40 : 0, 0};
}

static void add_own_error(IrBuilder *builder, Shadow *result, IrValue *operand, Accuracy accuracy) {
    double place = 2 * rounding_unit(result->value->type.dtype);
    IrValue *reach = accuracy.relative_growth > 0 || accuracy.absolute_growth > 0
                         ? estimate_magnitude(builder, operand)
                         : NULL;
    IrValue *relative =
        estimate_add(builder, estimate_constant(builder, accuracy.relative * place),
                     estimate_scale(builder, reach, accuracy.relative_growth * place));
    IrValue *own = estimate_multiply(builder, estimate_magnitude(builder, result->value), relative);
    own = estimate_add(builder, own,
                       estimate_scale(builder, reach, accuracy.absolute_growth * place));
    if (accuracy.absolute > 0)
        own = estimate_add(builder, own, estimate_constant(builder, accuracy.absolute * place));
    result->bias = estimate_add(builder, result->bias, own);
    result->traits.varies = result->traits.rounded = true;
}

static IrValue *slope_of(IrBuilder *builder, IrMath math, IrValue *operand, IrValue *result) {
    switch (math) {
    case IR_MATH_EXP:
        return estimate_magnitude(builder, result);
    case IR_MATH_EXP2:
        return estimate_scale(builder, estimate_magnitude(builder, result), M_LN2);
    case IR_MATH_LOG:
    case IR_MATH_LOG2:
        return estimate_binary(builder, IR_DIVIDE,
                               estimate_constant(builder, math == IR_MATH_LOG ? 1 : M_LOG2E),
                               estimate_absolute(builder, operand));
    case IR_MATH_RSQRT: // relative to the result
        return estimate_binary(builder, IR_DIVIDE, estimate_constant(builder, 0.5),
                               estimate_absolute(builder, operand));
    default:
        return estimate_constant(builder, math == IR_MATH_ERF ? M_2_SQRTPI : 1);
    }
}

static Shadow by_slope(IrBuilder *builder, const IrOp *op, Shadow operand) {
    Shadow result = {.value = op->results[0]};
    IrMath math = op->attributes.math;
    operand = shadow_close(builder, operand);
    if (!operand.bias && !operand.noise)
        return result;
    IrValue *slope = slope_of(builder, math, operand.value, result.value);
    if (math == IR_MATH_RSQRT)
        shadow_contribute_relative(builder, &result, &operand, slope,
                                   estimate_magnitude(builder, result.value));
    else
        shadow_contribute(builder, &result, &operand, slope);
    // A masked score such as -1e30 has an error that overflows, and a slope of 0.
    for (Part part = PART_BIAS; part <= PART_NOISE; part++)
        if (result.parts[part] && (math == IR_MATH_EXP || math == IR_MATH_EXP2))
            result.parts[part] =
                estimate_larger(builder, result.parts[part], estimate_constant(builder, 0));
    return result;
}

Shadow rule_probe(IrBuilder *builder, const IrOp *op, const Shadow *in) {
    Shadow result = {.value = op->results[0]};
    for (int i = 0; i < op->operand_count; i++) {
        IrValue *bound = shadow_bound(builder, in[i]);
        if (!bound)
            continue;
        IrValue *moved = NULL;
        IrValue *operand = in[i].value;
        DType dtype = operand->type.dtype;
        DType wide = dtype == DTYPE_FP64 ? dtype : DTYPE_FP32;
        // Half as much again, since the moved operand is itself rounded.
        IrValue *step = ir_cast(builder, estimate_scale(builder, bound, 1.5), wide);
        for (int side = 0; side < 2 && dtype_is_float(dtype); side++) {
            IrValue *operands[IR_LIBRARY_MAX_OPERANDS];
            memcpy((void *)operands, (void *)op->operands,
                   sizeof(IrValue *) * (size_t)op->operand_count);
            IrValue *shifted = ir_binary(builder, side ? IR_ADD : IR_SUBTRACT,
                                         ir_cast(builder, operand, wide), step);
            operands[i] = ir_cast(builder, shifted, dtype);
            IrValue *other = rule_repeat(builder, op, operands, &result.value->type)->results[0];
            moved =
                estimate_larger(builder, moved, estimate_distance(builder, other, result.value));
        }
        result.bias = estimate_add(builder, result.bias,
                                   moved ? moved : estimate_all_or_nothing(builder, bound));
        result.traits.varies = true;
    }
    return result;
}

Shadow rule_function(IrBuilder *builder, const IrOp *op, const Shadow *in) {
    if (op->code == IR_LIBRARY_CALL) {
        const IrLibraryFunction *function = ir_library_find(op->attributes.text);
        Shadow result = rule_probe(builder, op, in);
        if (!is_exact_function(function))
            add_own_error(builder, &result, in->value, library_accuracy(function->name));
        return result;
    }
    IrMath math = op->attributes.math;
    if (math == IR_MATH_FLOOR || math == IR_MATH_CEIL)
        return rule_probe(builder, op, in);
    // The square root has no slope at 0.
    Shadow result = math == IR_MATH_SQRT ? rule_probe(builder, op, in) : by_slope(builder, op, *in);
    add_own_error(builder, &result, in->value, MATH_ACCURACY[math]);
    return result;
}
