// Mismatches, in words.
#pragma once

#include "launcher/device.h"
#include "spec/case.h"

// "c[3, 17]", for an element of a storage read as `dtype`.
const char *element_describe(Arena *arena, const Case *tuned, int storage, DType dtype,
                             uint64_t index);

// "c[3, 17] is 1.5, expected 1.25 within 0.01", for the worst element.
const char *mismatch_describe(Arena *arena, const Case *tuned, int storage, DType dtype,
                              const Mismatches *mismatches);
