// Runs one program of a function whose parameters are `x` and `y`, two tensors, and an integer `n`,
// in the interpreter and through the CPU back end.
#pragma once

#include "compiler/ir/ir.h"

enum { HARNESS_BYTES = 1 << 19 }; // of each tensor

typedef struct {
    Arena *arena;
    Tensor tensors[2];
    Argument arguments[3];
    void *x; // zeroed, for the test to fill
    IrFunction *function;
    bool without_orc; // links the object as the Python package does
} Harness;

Harness *harness_create(Arena *arena, DType x, DType y, int n);
// Sets `function` to a kernel with this body, whose lines are not indented.
void harness_lower(Harness *harness, const char *body);
// Sets `function` to an empty one, and returns a builder at its end.
IrBuilder harness_begin(Harness *harness);
// A copy of the function, after the target-independent passes.
IrFunction *harness_optimise(const Harness *harness);

// These return `y`, which starts out zeroed.
void *harness_interpret(const Harness *harness);
// `features` replaces the processor's own unless NULL. `status` receives the entry's result.
void *harness_execute(const Harness *harness, const char *features, int *status);
