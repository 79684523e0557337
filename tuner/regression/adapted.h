// The base's case, changed so far that a head with other tensors can be held against it.
//
// Triton kernels take their dtypes from their pointers. So where the head gives a tensor another
// dtype, the base's kernel is run with that dtype too, and its bounds then allow for it. An output
// of another shape, such as partial sums, is left out, and the others are still compared.
#pragma once

#include "runner/guest.h"
#include "tuner/regression/candidate.h"

typedef struct {
    LIST(TensorChange) changes; // none if the base will do as it is
    const char *retyped;        // one tensor with another dtype, or NULL
    const char *gap;            // why not all outputs can be compared, or NULL
    bool is_possible;           // some can
} Adaptation;

Adaptation adaptation_plan(Arena *arena, const BenchCandidate *head, const Case *base,
                           const GuestMap *map);
