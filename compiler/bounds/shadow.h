// The estimate of a value's error, as values of the instrumented kernel, and its algebra.
//
// A worst-case bound grows with the number of terms and soon hides a dropped one, so errors are
// kept apart by how they add up:
//
//   - `bias` adds linearly, since its causes may agree in sign;
//   - `noise` adds in quadrature: it comes from separate roundings to a narrow type;
//   - the roundings of a sum depend on an order that each config chooses for itself, so they are
//     not counted as they happen. The sum stays *open*, carrying the magnitudes and the number of
//     its terms through additions, scalings, dots and loops, and is charged once, when something
//     else uses it. That is why one config's bound serves every block size.
//
// All are distances between two sound computations, in fp32, and NULL stands for zero.
#pragma once

#include "compiler/ir/ir.h"

typedef enum { ADDS_ROUND, ADDS_TRUNCATE, ADDS_TRUNCATE_FP8 } Accumulation;

typedef enum {
    PART_BIAS,
    PART_NOISE,   // the sum of the squares of the largest errors
    PART_MASS,    // of an open sum: the sum of its terms' magnitudes
    PART_TERMS,   // of an open sum: how many; always a scalar
    PART_CHAIN,   // of an open sum: the most additions that the source makes in a row; a scalar
    PART_POINTER, // for a pointer: the same element among the bounds
    PART_COUNT
} Part;

// What is known without running the kernel. It only ever grows along a loop.
typedef struct {
    bool varies;  // configs may differ, as they cannot after only copies and casts
    bool rounded; // the value's last rounding, to its own type, is not yet in any part
    bool peak;    // the maximum of a tile, such as a softmax subtracts
    Accumulation accumulation;
    double coarseness; // the relative size of the largest rounding in `noise`
} Traits;

typedef struct {
    IrValue *value;
    union {
        struct {
            IrValue *bias, *noise, *mass, *terms, *chain, *pointer;
        };
        IrValue *parts[PART_COUNT];
    };
    Traits traits;
} Shadow;

// Which parts the shadows that meet in a choice or a loop must all have.
typedef struct {
    unsigned parts; // a bit for each Part
    bool lost;      // one of them has no `pointer`
    Traits traits;
} Form;

// Returns whether the form grew.
bool form_include(Form *form, const Shadow *shadow);
bool form_has(const Form *form, Part part);
bool part_is_scalar(Part part);
IrType part_type(Part part, IrType value);
Shadow shadow_conform(IrBuilder *builder, Shadow shadow, const Form *form);
Traits traits_merge(Traits left, Traits right);

// Half the distance from 1 to the next number.
double rounding_unit(DType dtype);

// Each of these returns the same estimate in fewer parts.
Shadow shadow_count_rounding(IrBuilder *builder, Shadow shadow);
Shadow shadow_close(IrBuilder *builder, Shadow shadow);   // only bias and noise
Shadow shadow_flatten(IrBuilder *builder, Shadow shadow); // only bias
// How far configs may differ; NULL if they cannot.
IrValue *shadow_bound(IrBuilder *builder, Shadow shadow);

// For a value that is written: adds the noise that small slopes may have scaled out of range.
Shadow shadow_allow_underflow(IrBuilder *builder, Shadow shadow);
// Makes the value a sum of one term, if it is not a sum.
Shadow shadow_open(IrBuilder *builder, Shadow shadow);
// How large the partial sums of an open sum are likely to get.
IrValue *shadow_partial_size(IrBuilder *builder, const Shadow *sum);
// Adds the bias and the noise of `operand`, times `slope` (NULL for 1), to `result`.
void shadow_contribute(IrBuilder *builder, Shadow *result, const Shadow *operand, IrValue *slope);
// The same for a slope of `size * inverse`, where that product alone could leave the range of fp32.
void shadow_contribute_relative(IrBuilder *builder, Shadow *result, const Shadow *operand,
                                IrValue *inverse, IrValue *size);

// Arithmetic on estimates. A scalar is spread over a tile.
IrValue *estimate_constant(IrBuilder *builder, double value);
IrValue *estimate_binary(IrBuilder *builder, IrOpcode code, IrValue *left, IrValue *right);
IrValue *estimate_add(IrBuilder *builder, IrValue *left, IrValue *right);
IrValue *estimate_multiply(IrBuilder *builder, IrValue *left, IrValue *right);
IrValue *estimate_scale(IrBuilder *builder, IrValue *value, double factor);
IrValue *estimate_larger(IrBuilder *builder, IrValue *left, IrValue *right); // ignores a NaN
IrValue *estimate_root(IrBuilder *builder, IrValue *value);
IrValue *estimate_or_zero(IrBuilder *builder, IrValue *value, IrType like);
IrValue *estimate_where(IrBuilder *builder, IrValue *condition, IrValue *value);
// Infinite wherever `bound` is above zero.
IrValue *estimate_all_or_nothing(IrBuilder *builder, IrValue *bound);
// Of values of any type. An infinity or a NaN is exact, so its magnitude is 0.
IrValue *estimate_absolute(IrBuilder *builder, IrValue *value);
IrValue *estimate_magnitude(IrBuilder *builder, IrValue *value);
IrValue *estimate_distance(IrBuilder *builder, IrValue *left, IrValue *right);
// How far `value` could get past the `winner` of a maximum or a minimum.
IrValue *estimate_lead(IrBuilder *builder, IrValue *bound, IrValue *value, IrValue *winner);
