// Mismatches, in words.
#pragma once

#include "checker/element.h"
#include "launcher/device.h"

// "c[3, 17] is 1.5, expected 1.25 within 0.01", for the worst element.
const char *mismatch_describe(Arena *arena, const Case *tuned, int storage, DType dtype,
                              const Mismatches *mismatches);
