// Random Triton kernels, each with a spec, for comparing the back ends with the interpreter.
//
// A kernel is grown from its outputs: asked for a value of some type, the generator picks a way to
// make one, which asks for further values. Every kernel has one right answer up to rounding. So
// integers, masks and addresses never depend on a rounded float, nothing overflows or divides by
// zero, and programs share no element except through atomics that commute.
#pragma once

#include "base/text.h"

#include <stdint.h>

typedef struct {
    const char *source; // defines `kernel`
    const char *spec;   // JSON
} RandomKernel;

// The same seed gives the same kernel on every machine. The spec finds the source at `file`.
RandomKernel random_kernel(Arena *arena, uint64_t seed, const char *file);
