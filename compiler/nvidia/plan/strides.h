// How an integer or pointer tile grows from its first element, if it does so evenly.
//
// `base + (first + range(64)) % M * K` has steps of K, 2K, 4K, ... as long as no index wraps. That
// is known only at run time, so it becomes a guard: a test on a few scalars.
#pragma once

#include "compiler/nvidia/plan/plan.h"

// What setting each index bit adds to an integer, or to a pointer in bytes.
typedef struct {
    Stride steps[LINEAR_MAX_BITS];
} Strides;

typedef struct {
    const Plan *plan;
    Guards *guards;       // receives what must hold at run time
    const IrOp *obstacle; // after a failure, the operation that could not be followed, or NULL
    int depth;
} StrideSearch;

bool find_strides(StrideSearch *search, const IrValue *value, Strides *strides);
// The strides of `low - high`.
bool find_difference(StrideSearch *search, const Bound *bound, Strides *strides);
// Adds guards under which every element of the bool tile `condition` is true.
bool guard_condition(StrideSearch *search, const IrValue *condition, const char *exception);
// Whether `value` is computed element by element, in a way that the search may follow.
bool can_follow(const IrValue *value);

Strides strides_through(const Strides *operand, const LinearMap *map);
bool strides_are_zero(const Strides *strides);
Stride stride_number(int64_t value);
bool same_stride(Stride left, Stride right);
