// Passes over the tile IR that serve every back end.
#pragma once

#include "compiler/ir/ir.h"
#include "compiler/target.h"

// Runs the whole target-independent sequence, and records each parameter's effects.
MUST_CHECK bool passes_optimise(IrFunction *function, const BuildOptions *options, Error *error);

// Dumps and checks the IR as the options ask. Back ends call it after their own passes too.
MUST_CHECK bool passes_finished(const char *name, const IrFunction *function,
                                const BuildOptions *options, Error *error);

// Lowers the divisors of parameters that are not multiples of 16 as far as no access gets narrower.
// It belongs to specialisation, so it runs before the IR is hashed.
MUST_CHECK bool pass_relax_divisors(IrFunction *function, Error *error);
// The same for multiples of 16 too, where a build's reuse matters more than its speed.
MUST_CHECK bool pass_relax_all_divisors(IrFunction *function, Error *error);

// Folds constants, identities, constant masks and branches, and moves elementwise work on splats
// and broadcasts before the splat or broadcast. Where operands commute, a constant goes right.
void pass_fold(IrFunction *function);

// Decides the comparisons that integer ranges settle, and turns division and remainder of a
// non-negative value by a power of two into a shift and a mask.
void pass_fold_ranges(IrFunction *function);

// Rewrites `c + dot(a, b, 0)` as `dot(a, b, c)`, where nothing else uses the dot.
void pass_merge_dots(IrFunction *function);

// Replaces a carried pointer or integer tile that advances by a splat with the loop-invariant tile
// plus a carried scalar: pointer_add(first, splat(int64 offset)).
void pass_scalarise_inductions(IrFunction *function);

// Merges equal pure operations.
void pass_number_values(IrFunction *function);

// Moves pure, loop-invariant operations out of loops.
void pass_hoist(IrFunction *function);

// Removes unused operations, carried values and results.
void pass_remove_dead_code(IrFunction *function);

// Sets `effects` of each pointer parameter, assuming the worst where a pointer's origin is unknown.
void pass_infer_effects(IrFunction *function);
