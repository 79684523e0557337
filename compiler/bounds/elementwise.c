// Arithmetic, choices and casts. Integers and bools have errors too, once rounding has decided
// them: a bool's is 1 where it could have gone either way.
#include "compiler/bounds/rules.h"

#include <math.h>

static bool is_inexact(const Shadow *shadow) {
    return shadow->bias || shadow->noise;
}

static bool is_zero(const Shadow *shadow) {
    uint64_t bits;
    return ir_constant_bits(shadow->value, &bits) && bits == 0;
}

// A recurrence that scales its sum at each step scatters the roundings, so it makes no chain.
static IrValue *chain_after_adding(IrBuilder *builder, const Shadow *sum) {
    bool is_scaled = sum->value->op && sum->value->op->code == IR_MULTIPLY;
    return is_scaled ? sum->chain
                     : estimate_add(builder, sum->chain, estimate_constant(builder, 1));
}

static Shadow add(IrBuilder *builder, IrValue *value, Shadow left, Shadow right) {
    Shadow result = {.value = value};
    if (is_zero(&left) || is_zero(&right)) {
        result = is_zero(&left) ? right : left;
        result.value = value;
        return result;
    }
    left = shadow_count_rounding(builder, left);
    right = shadow_count_rounding(builder, right);
    shadow_contribute(builder, &result, &left, NULL);
    shadow_contribute(builder, &result, &right, NULL);
    if (!dtype_is_float(value->type.dtype))
        return result;
    left = shadow_open(builder, left);
    right = shadow_open(builder, right);
    result.mass = estimate_add(builder, left.mass, right.mass);
    result.terms = estimate_add(builder, left.terms, right.terms);
    result.chain = estimate_larger(builder, chain_after_adding(builder, &left),
                                   chain_after_adding(builder, &right));
    result.traits.accumulation = traits_merge(left.traits, right.traits).accumulation;
    result.traits.varies = true;
    return result;
}

// In exp(x - peak) the peak only sets a scale, which the kernel divides out again, and its error
// with it. Counted at each step of a running softmax, that error would swamp all others. The
// element's own error is doubled in its place.
static Shadow subtract_peak(IrBuilder *builder, IrValue *value, Shadow left) {
    Shadow result = {.value = value, .traits = {.varies = true, .rounded = true}};
    if (!left.traits.peak) {
        left = shadow_close(builder, left);
        shadow_contribute(builder, &result, &left, estimate_constant(builder, 2));
    }
    return result;
}

// Whether a product with it needs no rounding: it is 1, 2, 4, ... or a negative of those.
static bool scales_exactly(const Shadow *factor) {
    uint64_t bits;
    int exponent;
    if (!ir_constant_bits(factor->value, &bits))
        return false;
    double fraction = frexp(dtype_to_double(factor->value->type.dtype, bits), &exponent);
    return fabs(fraction) == 0.5 && exponent >= 1;
}

static Shadow multiply(IrBuilder *builder, IrValue *value, Shadow left, Shadow right) {
    if (right.mass && !left.mass)
        return multiply(builder, value, right, left);
    left = shadow_count_rounding(builder, left);
    right = shadow_close(builder, right);
    Shadow result = {
        .value = value, .terms = left.terms, .chain = left.chain, .traits = left.traits};
    if (is_inexact(&left) || left.mass) {
        IrValue *factor = estimate_magnitude(builder, right.value);
        shadow_contribute(builder, &result, &left, factor);
        result.mass = estimate_multiply(builder, left.mass, factor);
    }
    if (is_inexact(&right))
        shadow_contribute(
            builder, &result, &right,
            estimate_add(builder, estimate_magnitude(builder, left.value), left.bias));
    DType dtype = value->type.dtype;
    if (!dtype_is_float(dtype) || scales_exactly(&left) || scales_exactly(&right))
        return result;
    result.traits.varies = true;
    // A wide sum counts the rounding as one more term, which costs no work per element.
    if (result.mass && dtype_bits(dtype) >= 32)
        result.terms = estimate_add(builder, result.terms, estimate_constant(builder, 1));
    else
        result.traits.rounded = true;
    return result;
}

static Shadow divide(IrBuilder *builder, IrValue *value, Shadow left, Shadow right) {
    left = shadow_close(builder, left);
    right = shadow_close(builder, right);
    IrValue *size = estimate_magnitude(builder, value);
    // The fast division is off by up to 2 ulp.
    double unit = rounding_unit(value->type.dtype == DTYPE_FP64 ? DTYPE_FP64 : DTYPE_FP32);
    Shadow result = {.value = value, .traits = {.varies = true, .rounded = true}};
    result.bias = estimate_scale(builder, size, 4 * unit);
    if (!is_inexact(&left) && !is_inexact(&right))
        return result;
    IrValue *inverse = estimate_binary(builder, IR_DIVIDE, estimate_constant(builder, 1),
                                       estimate_absolute(builder, right.value));
    shadow_contribute(builder, &result, &left, inverse);
    if (is_inexact(&right))
        shadow_contribute_relative(builder, &result, &right, inverse, size);
    return result;
}

static Shadow extreme(IrBuilder *builder, const IrOp *op, const Shadow *in) {
    Shadow result = {.value = op->results[0]};
    result.traits.peak = op->code == IR_MAXIMUM && (in[0].traits.peak || in[1].traits.peak);
    for (int i = 0; i < 2; i++) {
        IrValue *bound = shadow_bound(builder, in[i]);
        if (!bound)
            continue;
        result.bias = estimate_larger(builder, result.bias,
                                      estimate_lead(builder, bound, in[i].value, result.value));
        result.traits.varies = true;
    }
    return result;
}

static Shadow with_bound(IrValue *value, IrValue *bound) {
    return (Shadow){.value = value, .bias = bound, .traits.varies = bound != NULL};
}

static IrValue *joint_bound(IrBuilder *builder, const Shadow *in, int count) {
    IrValue *bound = NULL;
    for (int i = 0; i < count; i++)
        bound = estimate_add(builder, bound, shadow_bound(builder, in[i]));
    return bound;
}

// 1 where two values are within `bound` of each other, and it is not 0.
static IrValue *doubt(IrBuilder *builder, IrValue *left, IrValue *right, IrValue *bound) {
    if (!bound)
        return NULL;
    IrValue *near =
        ir_compare(builder, IR_LESS_EQUAL, estimate_distance(builder, left, right), bound);
    IrValue *inexact = ir_compare(builder, IR_GREATER, bound, ir_float(builder, bound->type, 0));
    return ir_cast(builder, ir_binary(builder, IR_AND, near, inexact), DTYPE_FP32);
}

static Shadow choose(IrBuilder *builder, IrValue *value, const Shadow *in) {
    Form form = {0};
    form_include(&form, &in[1]);
    form_include(&form, &in[2]);
    Shadow if_true = shadow_conform(builder, in[1], &form);
    Shadow if_false = shadow_conform(builder, in[2], &form);
    Shadow result = {.value = value, .traits = form.traits};
    for (Part part = 0; part < PART_COUNT; part++) {
        IrValue *first = if_true.parts[part], *second = if_false.parts[part];
        if (form_has(&form, part))
            result.parts[part] = part_is_scalar(part)
                                     ? estimate_larger(builder, first, second)
                                     : ir_select(builder, in->value, first, second);
    }
    IrValue *doubtful = value->type.pointer ? NULL : shadow_bound(builder, in[0]);
    if (doubtful) {
        IrValue *jump = estimate_add(builder, estimate_distance(builder, in[1].value, in[2].value),
                                     joint_bound(builder, in + 1, 2));
        jump = estimate_where(builder, ir_cast(builder, doubtful, DTYPE_BOOL), jump);
        result.bias = estimate_add(builder, result.bias, jump);
        result.traits.varies = true;
    }
    return result;
}

static Shadow cast(IrBuilder *builder, const IrOp *op, const Shadow *in) {
    IrValue *value = op->results[0];
    DType from = in->value->type.dtype;
    DType to = value->type.dtype;
    if (to == DTYPE_BOOL && in->traits.varies)
        return with_bound(value, doubt(builder, in->value, ir_constant(builder, in->value->type, 0),
                                       shadow_bound(builder, *in)));
    if (dtype_is_float(from) && !dtype_is_float(to))
        return rule_probe(builder, op, in);
    Shadow result = shadow_close(builder, *in);
    result.value = value;
    // An exact integer is usually small, and a cast to fp8 is no accident: any reference does it
    // too.
    bool intended = !in->traits.varies && (!dtype_is_float(from) || dtype_bits(to) == 8);
    result.traits.rounded = dtype_is_float(to) && dtype_bits(to) <= dtype_bits(from) && !intended;
    return result;
}

// There is no simple bound on how far an error in an operand moves the result of a bit operation.
static Shadow scramble(IrBuilder *builder, const IrOp *op, const Shadow *in) {
    IrValue *value = op->results[0];
    IrValue *bound = value->type.pointer ? NULL : joint_bound(builder, in, op->operand_count);
    if (bound && value->type.dtype == DTYPE_BOOL)
        return with_bound(
            value, estimate_binary(builder, IR_MINIMUM, bound, estimate_constant(builder, 1)));
    return with_bound(value, estimate_all_or_nothing(builder, bound));
}

static Shadow offset_pointer(IrBuilder *builder, IrValue *value, const Shadow *in) {
    Shadow result = {.value = value};
    if (in->pointer)
        result.pointer = ir_binary(builder, IR_POINTER_ADD, in->pointer, in[1].value);
    return result;
}

Shadow rule_elementwise(IrBuilder *builder, const IrOp *op, const Shadow *in, bool exponent) {
    IrValue *value = op->results[0];
    bool is_float = dtype_is_float(value->type.dtype);
    switch (op->code) {
    case IR_SUBTRACT:
        if (exponent && in[1].traits.peak && in[0].traits.varies)
            return subtract_peak(builder, value, in[0]);
        return add(builder, value, in[0], in[1]);
    case IR_ADD:
        return add(builder, value, in[0], in[1]);
    case IR_MULTIPLY:
        return multiply(builder, value, in[0], in[1]);
    case IR_FMA: {
        IrValue *product = ir_binary(builder, IR_MULTIPLY, in[0].value, in[1].value);
        return add(builder, value, multiply(builder, product, in[0], in[1]), in[2]);
    }
    case IR_DIVIDE:
        return is_float ? divide(builder, value, in[0], in[1]) : scramble(builder, op, in);
    case IR_REMAINDER:
        return is_float ? rule_probe(builder, op, in) : scramble(builder, op, in);
    case IR_ABS: {
        Shadow result = *in;
        result.value = value;
        return result;
    }
    case IR_MINIMUM:
    case IR_MAXIMUM:
        return extreme(builder, op, in);
    case IR_COMPARE:
        return with_bound(value,
                          doubt(builder, in[0].value, in[1].value, joint_bound(builder, in, 2)));
    case IR_SELECT:
        return choose(builder, value, in);
    case IR_CAST:
        return cast(builder, op, in);
    case IR_POINTER_ADD:
        return offset_pointer(builder, value, in);
    case IR_MATH:
    case IR_LIBRARY_CALL:
        return rule_function(builder, op, in);
    default:
        return scramble(builder, op, in);
    }
}
