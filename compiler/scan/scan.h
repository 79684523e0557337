// Reads kernels without their arguments: what they use, and what their parameters are for.
#pragma once

#include "compiler/host/signature.h"

// Each starts with "file:line:column: ", and takes one line.
typedef LIST(const char *) Problems;

typedef struct {
    Problems certain;
    Problems avoidable; // in arms that some value of a constexpr parameter rules out
} Findings;

// Everything unsupported that the kernel can reach, through helpers too. `py`'s library must have
// the frontend's prelude, and `error` must be the one that `py` was made with.
Findings scan_kernel(PyEvaluator *py, Arena *arena, const PyFunction *kernel, Error *error);

// One for each parameter: whether it looks like the base of an address.
const bool *scan_pointers(Arena *arena, const PyFunction *kernel);
