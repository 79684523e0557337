#include "compiler/bounds/shadow.h"

#include <float.h>
#include <math.h>

// An error that is uniform within +-w has a deviation of w / sqrt(3), and the distance between two
// results sqrt(2) times that. Seven deviations leave a chance of under 3e-12 per element.
#define NOISE_FACTOR 5.7
// The square of a smaller error is below FLT_MIN.
#define SMALLEST_NOISE 0x1p-63

// The charge for a sum of n terms with mass S and value V is, in units of `unit`,
//
//     (scattered * sqrt(n - 1) + per_term * n) * partial + min(n - 2, longest_run) / 2 * |V|
//
// The first part covers roundings of either sign. The second covers those that agree: truncation,
// or equal terms added one after another. `partial` is S, which no order exceeds. For a `coarse`
// accumulator that would pass anything, so it is the likely size of a partial sum instead, and the
// second part is weighted by how much the terms agree in sign, |V| / S.
//
// A sum is taken to be shared out so that at most `longest_run` additions follow one another. Where
// the source itself makes a longer chain, each further one may be off by half a unit of S, all in
// one direction if the terms repeat. Only such a config is charged for that.
typedef struct {
    double unit, scattered, per_term, longest_run;
    bool coarse;
} SumModel;

static SumModel sum_model(DType dtype, Accumulation accumulation) {
    double unit = rounding_unit(dtype);
    // Hopper adds 32 fp8 products at a time, and keeps 13 bits after the point.
    if (accumulation == ADDS_TRUNCATE_FP8)
        return (SumModel){fmax(unit, 0x1p-13), 2.5, 1.0 / 32, INFINITY, true};
    if (dtype_bits(dtype) < 32)
        return (SumModel){unit, 2.5, 0, 1024, true};
    if (accumulation == ADDS_TRUNCATE)
        return (SumModel){unit, 6, 0, INFINITY, false};
    return (SumModel){unit, 3, 0, 1024, false};
}

double rounding_unit(DType dtype) {
    return ldexp(1, -1 - dtype_mantissa_bits(dtype));
}

// The spacing of the subnormals, or what flushing them to zero loses.
static double smallest_step(DType dtype) {
    return dtype_bits(dtype) < 32 ? fmax(dtype_to_double(dtype, 1), FLT_MIN) : FLT_MIN;
}

Traits traits_merge(Traits left, Traits right) {
    return (Traits){left.varies || right.varies, left.rounded || right.rounded,
                    left.peak || right.peak,
                    left.accumulation > right.accumulation ? left.accumulation : right.accumulation,
                    fmax(left.coarseness, right.coarseness)};
}

static bool traits_equal(Traits left, Traits right) {
    return left.varies == right.varies && left.rounded == right.rounded &&
           left.peak == right.peak && left.accumulation == right.accumulation &&
           left.coarseness == right.coarseness;
}

bool form_include(Form *form, const Shadow *shadow) {
    Form before = *form;
    for (int part = 0; part < PART_COUNT; part++)
        form->parts |= (shadow->parts[part] ? 1u : 0u) << part;
    form->lost |= !shadow->pointer;
    form->traits = traits_merge(form->traits, shadow->traits);
    return form->parts != before.parts || (form->lost && form_has(&before, PART_POINTER)) ||
           !traits_equal(form->traits, before.traits);
}

bool form_has(const Form *form, Part part) {
    return form->parts >> part & 1 && !(part == PART_POINTER && form->lost);
}

bool part_is_scalar(Part part) {
    return part == PART_TERMS || part == PART_CHAIN;
}

IrType part_type(Part part, IrType value) {
    IrType type =
        part_is_scalar(part) ? ir_scalar_type(DTYPE_FP32) : ir_with_dtype(value, DTYPE_FP32);
    type.pointer = part == PART_POINTER;
    return type;
}

Shadow shadow_conform(IrBuilder *builder, Shadow shadow, const Form *form) {
    if (form_has(form, PART_MASS))
        shadow = shadow_open(builder, shadow);
    if (form_has(form, PART_BIAS))
        shadow.bias = estimate_or_zero(builder, shadow.bias, shadow.value->type);
    if (form_has(form, PART_NOISE))
        shadow.noise = estimate_or_zero(builder, shadow.noise, shadow.value->type);
    if (!form_has(form, PART_POINTER))
        shadow.pointer = NULL;
    shadow.traits = form->traits;
    return shadow;
}

Shadow shadow_open(IrBuilder *builder, Shadow shadow) {
    if (!shadow.mass) {
        shadow.mass = estimate_magnitude(builder, shadow.value);
        shadow.terms = estimate_constant(builder, 1);
        shadow.chain = estimate_constant(builder, 0);
    }
    return shadow;
}

// At least the distance to the value's neighbours, times `factor`.
static IrValue *last_place(IrBuilder *builder, IrValue *value, double factor) {
    DType dtype = value->type.dtype;
    IrValue *size = estimate_magnitude(builder, value);
    return estimate_larger(builder,
                           estimate_scale(builder, size, 2 * rounding_unit(dtype) * factor),
                           estimate_constant(builder, smallest_step(dtype) * factor));
}

static Shadow rounding_as_bias(IrBuilder *builder, Shadow shadow) {
    if (shadow.traits.rounded)
        shadow.bias = estimate_add(builder, shadow.bias, last_place(builder, shadow.value, 1));
    shadow.traits.rounded = false;
    return shadow;
}

// Adds a rounding of at most `largest` to the value's own narrow type. Where the square underflows,
// the bias stands in for it. None is started for that, since it would cost each dot a product.
static Shadow add_noise(IrBuilder *builder, Shadow shadow, IrValue *largest) {
    DType dtype = shadow.value->type.dtype;
    shadow.noise =
        estimate_add(builder, shadow.noise, estimate_multiply(builder, largest, largest));
    shadow.traits.coarseness = fmax(shadow.traits.coarseness, rounding_unit(dtype));
    if (shadow.bias && smallest_step(dtype) < SMALLEST_NOISE) {
        IrValue *lost = estimate_binary(builder, IR_MINIMUM, largest,
                                        estimate_constant(builder, SMALLEST_NOISE));
        shadow.bias =
            estimate_add(builder, shadow.bias, estimate_scale(builder, lost, NOISE_FACTOR));
    }
    return shadow;
}

Shadow shadow_allow_underflow(IrBuilder *builder, Shadow shadow) {
    if (shadow.noise)
        shadow.noise = estimate_add(builder, shadow.noise,
                                    estimate_constant(builder, SMALLEST_NOISE * SMALLEST_NOISE));
    return shadow;
}

Shadow shadow_count_rounding(IrBuilder *builder, Shadow shadow) {
    DType dtype = shadow.value->type.dtype;
    if (!shadow.traits.rounded || dtype_bits(dtype) >= 32)
        return rounding_as_bias(builder, shadow);
    shadow = add_noise(builder, shadow, last_place(builder, shadow.value, 0.5));
    shadow.traits.rounded = false;
    return shadow;
}

IrValue *shadow_partial_size(IrBuilder *builder, const Shadow *sum) {
    IrValue *share = estimate_binary(builder, IR_DIVIDE, estimate_constant(builder, 2),
                                     estimate_root(builder, sum->terms));
    IrValue *likely = estimate_add(builder, estimate_magnitude(builder, sum->value),
                                   estimate_multiply(builder, sum->mass, share));
    return estimate_binary(builder, IR_MINIMUM, sum->mass, likely);
}

// The number of terms beyond the first `spared`, up to `most`.
static IrValue *terms_beyond(IrBuilder *builder, const Shadow *sum, double spared, double most) {
    IrValue *beyond = estimate_add(builder, sum->terms, estimate_constant(builder, -spared));
    beyond = estimate_larger(builder, beyond, estimate_constant(builder, 0));
    return estimate_binary(builder, IR_MINIMUM, beyond, estimate_constant(builder, most));
}

static IrValue *scattered_charge(IrBuilder *builder, const Shadow *sum, SumModel model) {
    IrValue *root = estimate_root(builder, terms_beyond(builder, sum, 1, INFINITY));
    IrValue *factor = estimate_scale(builder, root, model.scattered * model.unit);
    factor = estimate_add(builder, factor,
                          estimate_scale(builder, sum->terms, model.per_term * model.unit));
    IrValue *partial = model.coarse ? shadow_partial_size(builder, sum) : sum->mass;
    return estimate_larger(
        builder, estimate_multiply(builder, partial, factor),
        estimate_constant(builder, model.scattered * smallest_step(sum->value->type.dtype)));
}

static IrValue *agreeing_charge(IrBuilder *builder, const Shadow *sum, SumModel model) {
    IrValue *size = estimate_magnitude(builder, sum->value);
    IrValue *factor =
        estimate_scale(builder, terms_beyond(builder, sum, 2, model.longest_run), model.unit / 2);
    if (model.coarse) {
        IrValue *mass = estimate_larger(builder, sum->mass, estimate_constant(builder, FLT_MIN));
        factor =
            estimate_multiply(builder, factor, estimate_binary(builder, IR_DIVIDE, size, mass));
    }
    // Equal terms are rounded alike, so their noise need not cancel. NOISE_FACTOR covers a few.
    if (sum->noise)
        factor = estimate_add(
            builder, factor,
            estimate_scale(builder, terms_beyond(builder, sum, 8, 1), 2 * sum->traits.coarseness));
    return estimate_multiply(builder, size, factor);
}

static IrValue *chain_charge(IrBuilder *builder, const Shadow *sum, SumModel model) {
    if (model.coarse || isinf(model.longest_run))
        return NULL;
    IrValue *excess =
        estimate_add(builder, sum->chain, estimate_constant(builder, -model.longest_run));
    excess = estimate_larger(builder, excess, estimate_constant(builder, 0));
    return estimate_multiply(builder, sum->mass, estimate_scale(builder, excess, model.unit / 2));
}

// If `as_noise`, the scattered roundings of a narrow sum may cancel those of its neighbours.
static Shadow close_sum(IrBuilder *builder, Shadow shadow, bool as_noise) {
    if (!shadow.mass)
        return shadow;
    DType dtype = shadow.value->type.dtype;
    SumModel model = sum_model(dtype, shadow.traits.accumulation);
    IrValue *scattered = scattered_charge(builder, &shadow, model);
    shadow.bias = estimate_add(builder, shadow.bias, agreeing_charge(builder, &shadow, model));
    shadow.bias = estimate_add(builder, shadow.bias, chain_charge(builder, &shadow, model));
    if (as_noise && dtype_bits(dtype) < 32)
        shadow =
            add_noise(builder, shadow, estimate_scale(builder, scattered, 1 / model.scattered));
    else
        shadow.bias = estimate_add(builder, shadow.bias, scattered);
    shadow.mass = shadow.terms = shadow.chain = NULL;
    shadow.traits.accumulation = ADDS_ROUND;
    return shadow;
}

Shadow shadow_close(IrBuilder *builder, Shadow shadow) {
    return shadow_count_rounding(builder, close_sum(builder, shadow, true));
}

Shadow shadow_flatten(IrBuilder *builder, Shadow shadow) {
    shadow = rounding_as_bias(builder, close_sum(builder, shadow, false));
    IrValue *scatter = estimate_scale(builder, estimate_root(builder, shadow.noise), NOISE_FACTOR);
    shadow.bias = estimate_add(builder, shadow.bias, scatter);
    shadow.noise = NULL;
    shadow.traits.coarseness = 0;
    return shadow;
}

IrValue *shadow_bound(IrBuilder *builder, Shadow shadow) {
    return shadow.traits.varies ? shadow_flatten(builder, shadow).bias : NULL;
}

void shadow_contribute(IrBuilder *builder, Shadow *result, const Shadow *operand, IrValue *slope) {
    IrValue *bias = operand->bias;
    IrValue *noise = operand->noise;
    if (slope) {
        bias = estimate_multiply(builder, bias, slope);
        noise = estimate_multiply(builder, estimate_multiply(builder, noise, slope), slope);
    }
    result->bias = estimate_add(builder, result->bias, bias);
    result->noise = estimate_add(builder, result->noise, noise);
    result->traits.varies |= operand->traits.varies;
    result->traits.coarseness = fmax(result->traits.coarseness, operand->traits.coarseness);
}

void shadow_contribute_relative(IrBuilder *builder, Shadow *result, const Shadow *operand,
                                IrValue *inverse, IrValue *size) {
    Shadow relative = {0};
    shadow_contribute(builder, &relative, operand, inverse);
    shadow_contribute(builder, result, &relative, size);
}
