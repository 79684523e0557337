// The values that a kernel is called with: shape variables, tunables, scalars and tensors.
#pragma once

#include "base/dtype.h"

enum { MAX_TENSOR_RANK = 8 };

// A view of a storage. Tensors that alias each other name the same storage.
typedef struct {
    DType dtype;
    int rank;
    int64_t shape[MAX_TENSOR_RANK];
    int64_t strides[MAX_TENSOR_RANK]; // in elements
    int storage;                      // an index into the storages of the case
    int64_t offset;                   // in bytes from the start of the storage, which is aligned
} Tensor;

typedef enum {
    ARGUMENT_NONE,
    ARGUMENT_BOOL,
    ARGUMENT_INTEGER,
    ARGUMENT_FLOAT,
    ARGUMENT_STRING,
    ARGUMENT_DTYPE,
    ARGUMENT_TENSOR,
    ARGUMENT_DESCRIPTOR, // `tensor`, read in blocks whose sides are `items`
    ARGUMENT_TUPLE,
} ArgumentKind;

typedef struct Argument {
    const char *name; // NULL inside a tuple
    ArgumentKind kind;
    int64_t integer;   // BOOL, INTEGER
    bool is_unsigned;  // INTEGER: 2^63 or more, with `integer` holding its bits
    bool is_constexpr; // as an item of a tuple, it is then compiled in
    double real;
    const char *string;
    DType dtype;
    const Tensor *tensor;
    const struct Argument *items;
    int item_count;
} Argument;

typedef struct {
    const Argument *items;
    int count;
} Arguments;

// NULL if there is none. A later entry hides an earlier one of the same name.
const Argument *arguments_find(Arguments arguments, const char *name);

// Resolves the name of a run-time parameter: "n", a tuple's item "sizes.1", or a descriptor's
// "a.base" (a tensor), "a.shape.0" or "a.stride.0".
bool arguments_resolve(Arguments arguments, const char *path, Argument *leaf);
