// Perturbed roundings, by which a kernel's error is measured instead of derived.
//
// A derived bound adds up the magnitudes of errors, so it grows exponentially through a recurrence
// in which the errors themselves stay small. `perturb_roundings` rewrites a kernel so that each
// rounding is also off by about its own precision, in a direction drawn from the value and a seed.
// The results under a few seeds then spread as those of sound configs do.
//
// Equal values are perturbed alike, as they are rounded alike. What decides an address, a mask or a
// branch is left alone, so that the kernel stays within its tensors.
#pragma once

#include "compiler/interpreter/origins.h"

typedef struct {
    // For a kernel that `ideal_rewrite` gets next: only as much as the rounding of its constants,
    // and what else ideal arithmetic keeps, may change.
    bool ideal;
    StorageSet reread; // by any step; the rounding of a value that is stored elsewhere is final
} PerturbOptions;

// In place. The function gains a last parameter, the int32 seed, and `arguments` a last entry for
// it, which is returned.
MUST_CHECK Argument *perturb_roundings(IrFunction *function, Arguments *arguments,
                                       PerturbOptions options, Error *error);

// Whether a few runs may miss how far sound configs differ: where a rounding can decide a jump, or
// where sums are kept in a narrow type, so that their error depends on the size of a block.
bool perturb_may_miss(const IrFunction *function);
