// The specs that a command's operands name.
#pragma once

#include "tuner/spec/spec.h"

typedef LIST(Spec *) Specs;

// A folder stands for the specs in it and below it. Those loaded before a failure are in `specs`
// too.
MUST_CHECK bool specs_load(Arena *arena, const char *const *operands, int operand_count,
                           SpecOverrides overrides, Specs *specs, Error *error);
void specs_destroy(Specs specs);
