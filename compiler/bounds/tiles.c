// Operations on whole tiles: rearranging, dots and sums.
#include "compiler/bounds/rules.h"

#include <math.h>

// tf32 drops up to this much of each operand.
#define TF32_LOSS 0x1p-10

IrOp *rule_repeat(IrBuilder *builder, const IrOp *op, IrValue *const *operands,
                  const IrType *types) {
    IrOp *copy = ir_build(builder, op->code, operands, op->operand_count, types, op->result_count);
    copy->attributes = op->attributes;
    return copy;
}

void rule_rearrange(IrBuilder *builder, const IrOp *op, const Shadow *in, Shadow *out) {
    Shadow sources[2] = {in[0], in[op->code == IR_JOIN]};
    // Copies of one error do not cancel.
    if (op->code == IR_SPLAT || op->code == IR_BROADCAST || op->code == IR_GATHER)
        sources[0] = sources[1] = shadow_flatten(builder, in[0]);
    Form form = {0};
    for (int i = 0; i < 2; i++)
        form_include(&form, &sources[i]);
    for (int i = 0; i < 2; i++)
        sources[i] = shadow_conform(builder, sources[i], &form);
    for (int i = 0; i < op->result_count; i++)
        out[i] = (Shadow){.value = op->results[i], .traits = form.traits};
    for (Part part = 0; part < PART_COUNT; part++) {
        if (!form_has(&form, part))
            continue;
        if (part_is_scalar(part)) {
            IrValue *other = op->code == IR_JOIN ? sources[1].parts[part] : NULL;
            IrValue *larger = estimate_larger(builder, sources[0].parts[part], other);
            for (int i = 0; i < op->result_count; i++)
                out[i].parts[part] = larger;
            continue;
        }
        IrValue *second = op->code == IR_GATHER ? in[1].value : sources[1].parts[part];
        IrType type = part_type(part, op->results[0]->type);
        IrOp *copy = rule_repeat(builder, op, (IrValue *[]){sources[0].parts[part], second},
                                 (IrType[]){type, type});
        for (int i = 0; i < op->result_count; i++)
            out[i].parts[part] = copy->results[i];
    }
}

// Estimates need few digits but a wide range, which is what bf16 tensor cores give.
static IrValue *product(IrBuilder *builder, IrValue *left, IrValue *right, IrValue *sum,
                        IrType like) {
    if (left->type.dtype != DTYPE_FP16 || right->type.dtype != DTYPE_FP16) {
        left = ir_cast(builder, left, DTYPE_BF16);
        right = ir_cast(builder, right, DTYPE_BF16);
    }
    sum = estimate_or_zero(builder, sum, like);
    return ir_build_value(builder, IR_DOT, sum->type, (IrValue *[]){left, right, sum}, 3);
}

static IrValue *absolute(IrBuilder *builder, IrValue *value) {
    if (value->type.dtype == DTYPE_FP16 || value->type.dtype == DTYPE_BF16)
        return ir_unary(builder, IR_ABS, value->type, value);
    return estimate_absolute(builder, value);
}

static IrValue *square(IrBuilder *builder, IrValue *value) {
    value = ir_cast(builder, value, DTYPE_FP32);
    return estimate_multiply(builder, value, value);
}

static void propagate_through_dot(IrBuilder *builder, Shadow *result, const Shadow *a,
                                  const Shadow *b) {
    IrType type = result->value->type;
    if (a->bias)
        result->bias = product(builder, a->bias, absolute(builder, b->value), result->bias, type);
    if (b->bias)
        result->bias = product(builder, absolute(builder, a->value), b->bias, result->bias, type);
    if (a->noise)
        result->noise = product(builder, a->noise, square(builder, b->value), result->noise, type);
    if (b->noise)
        result->noise = product(builder, square(builder, a->value), b->noise, result->noise, type);
    result->traits = traits_merge(result->traits, traits_merge(a->traits, b->traits));
    result->traits.peak = false;
}

Shadow rule_dot(IrBuilder *builder, const IrOp *op, const Shadow *in) {
    Shadow a = shadow_close(builder, in[0]);
    Shadow b = shadow_close(builder, in[1]);
    Shadow result = shadow_count_rounding(builder, in[2]);
    IrType operand = a.value->type;
    bool is_float = dtype_is_float(operand.dtype);
    if (is_float)
        result = shadow_open(builder, result);
    result.value = op->results[0];
    if (operand.dtype == DTYPE_FP32 && op->attributes.precision == IR_PRECISION_TF32) {
        // Each operand's loss scatters by half its range; `coarseness` stands for the mean.
        IrValue *scatter =
            estimate_scale(builder, square(builder, a.value), TF32_LOSS * TF32_LOSS / 2);
        a.noise = estimate_add(builder, a.noise, scatter);
        a.traits.coarseness = fmax(a.traits.coarseness, TF32_LOSS);
    }
    propagate_through_dot(builder, &result, &a, &b);
    if (!is_float)
        return result;
    result.mass = product(builder, absolute(builder, a.value), absolute(builder, b.value),
                          result.mass, result.value->type);
    result.terms = estimate_add(builder, result.terms,
                                estimate_constant(builder, operand.shape[operand.rank - 1]));
    Accumulation accumulation = dtype_bits(operand.dtype) == 8 ? ADDS_TRUNCATE_FP8 : ADDS_TRUNCATE;
    result.traits =
        traits_merge(result.traits, (Traits){.varies = true, .accumulation = accumulation});
    return result;
}

// Like `op`, but combining estimates with `code`.
static IrValue *combine_along(IrBuilder *builder, const IrOp *op, IrOpcode code, IrValue *terms) {
    IrType type = ir_with_dtype(op->results[0]->type, DTYPE_FP32);
    IrOp *sum = rule_repeat(builder, op, &terms, &type);
    IrBlock *block = ir_add_block(builder->function, sum);
    IrValue *left = ir_add_argument(builder->function, block, ir_element_type(type));
    IrValue *right = ir_add_argument(builder->function, block, left->type);
    IrBuilder inside = ir_builder_at_end(builder->function, block, op->location);
    ir_build(&inside, IR_YIELD, (IrValue *[]){ir_binary(&inside, code, left, right)}, 1, NULL, 0);
    return sum->results[0];
}

Shadow rule_sum(IrBuilder *builder, const IrOp *op, Shadow terms) {
    terms = shadow_open(builder, shadow_count_rounding(builder, terms));
    Shadow result = {.value = op->results[0], .chain = terms.chain, .traits = terms.traits};
    for (Part part = PART_BIAS; part <= PART_MASS; part++)
        if (terms.parts[part])
            result.parts[part] = combine_along(builder, op, IR_ADD, terms.parts[part]);
    result.terms =
        estimate_scale(builder, terms.terms, terms.value->type.shape[op->attributes.axis]);
    result.traits.varies = true;
    result.traits.peak = false;
    return result;
}

Shadow rule_extreme(IrBuilder *builder, const IrOp *op, Shadow among, bool largest) {
    Shadow result = {.value = op->results[0], .traits.peak = largest};
    IrValue *bound = shadow_bound(builder, among);
    if (!bound)
        return result;
    IrType kept = among.value->type;
    kept.shape[op->attributes.axis] = 1;
    IrValue *winner =
        ir_spread(builder, ir_unary(builder, IR_RESHAPE, kept, result.value), bound->type);
    result.bias =
        combine_along(builder, op, IR_MAXIMUM, estimate_lead(builder, bound, among.value, winner));
    result.traits.varies = true;
    return result;
}
