// The specs that a command's operands name.
#pragma once

#include "spec/spec.h"

typedef LIST(Spec *) Specs;

// As `spec_load`, and prints the spec's warnings.
MUST_CHECK Spec *specs_load_one(const char *path, SpecOverrides overrides, Error *error);

// `target` is a TargetKind or TARGET_UNSET. It becomes cuda if the spec needs that.
MUST_CHECK bool specs_settle_target(const Spec *spec, int *target, Error *error);

// Prints the compiler's note on which Triton it follows, unless the spec's warnings had it.
void specs_print_compiler_note(const Spec *spec, const char *note);

// A folder stands for the specs in it and below it, less its CUDA kernels if there is no GPU to run
// them. Settles the target. Specs loaded before a failure are in `specs` too.
MUST_CHECK bool specs_load(Arena *arena, const char *const *operands, int operand_count,
                           SpecOverrides overrides, int *target, Specs *specs, Error *error);
// Without printing their warnings, for a command that will load them again.
MUST_CHECK bool specs_load_quietly(Arena *arena, const char *const *operands, int operand_count,
                                   SpecOverrides overrides, int *target, Specs *specs,
                                   Error *error);
void specs_destroy(Specs specs);
