// Which storages a launch reads and writes.
#pragma once

#include "compiler/compiler.h"

// The EFFECT_ flags of each of `storage_count` storages, from those of the parameters.
unsigned *storage_effects(Arena *arena, const Parameter *parameters, int parameter_count,
                          Arguments arguments, int storage_count);
// A copy of the function's parameters, with their effects.
const Parameter *parameters_with_effects(Arena *arena, const IrFunction *function);
// The tensor that a parameter points to, or NULL.
const Tensor *parameter_tensor(const Parameter *parameter, Arguments arguments);
