// What a kernel's values are used for, found without running anything.
#pragma once

#include "compiler/interpreter/origins.h"

typedef enum {
    USE_ADDRESS = 1, // or anything else that only some values are valid for, such as a divisor
    USE_MASK = 2,    // or a branch, or a loop's range
    USE_WRITTEN = 4, // as the value of a store or an atomic
} Use;

// By value id: the uses that each value has, or goes into.
const unsigned *dependence_find(Arena *arena, const IrFunction *function);

// The storages that are read for any of `wanted`.
StorageSet dependence_sources(const IrFunction *function, const Origins *origins,
                              const unsigned *uses, unsigned wanted);
