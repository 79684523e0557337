// The initial contents of tensors. An element depends only on the fill and its index in the
// storage, so any part can be made alone, and the host and a device make the same bits.
#pragma once

#include "base/dtype.h"

#include <stddef.h>

typedef enum { FILL_CONSTANT, FILL_NORMAL, FILL_UNIFORM, FILL_INTEGERS } FillKind;

// A zeroed Fill gives zeros.
typedef struct {
    FillKind kind;
    uint64_t seed;    // give each storage its own; nearby seeds are unrelated
    uint64_t bits;    // CONSTANT: each element's bits
    double low, high; // UNIFORM: the range, before rounding to the dtype
    int64_t first;    // INTEGERS: the lowest value
    uint64_t span;    // INTEGERS: how many values; 0 means 2^64
} Fill;

uint64_t fill_element(const Fill *fill, DType dtype, uint64_t index);
// Writes elements `start` to `start + count - 1` at `data`, on all cores if they are many.
void fill_elements(const Fill *fill, DType dtype, uint64_t start, size_t count, void *data);
