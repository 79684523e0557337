// Names an element of a case for the user.
#pragma once

#include "spec/case.h"

// "c[3, 17]", for an element of a storage read as `dtype`.
const char *element_describe(Arena *arena, const Case *tuned, int storage, DType dtype,
                             uint64_t index);
