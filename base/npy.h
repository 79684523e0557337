// NumPy's .npy files, versions 1 to 3.
#pragma once

#include "base/arena.h"
#include "base/argument.h"
#include "base/error.h"

// An array in C order and this machine's byte order, whatever the file's were.
typedef struct {
    DType dtype;
    int rank;
    int64_t shape[MAX_TENSOR_RANK];
    int64_t count;
    const void *data;
} NpyArray;

MUST_CHECK bool npy_parse(Arena *arena, const void *data, size_t bytes, NpyArray *array,
                          Error *error);
MUST_CHECK bool npy_read(Arena *arena, const char *path, NpyArray *array, Error *error);

// Reads a file into the elements of `tensor`, whose storage starts at `storage`, converting the
// dtype. The shapes must agree, apart from sides of 1, and the dtype must hold every value: a float
// may be rounded, but nothing wraps, saturates or loses its fraction.
MUST_CHECK bool npy_read_tensor(const char *path, const Tensor *tensor, void *storage,
                                Error *error);
// The same for what a kernel is to compute, where floats overflow and truncate as they do in one.
MUST_CHECK bool npy_read_output(const char *path, const Tensor *tensor, void *storage,
                                Error *error);
// The same for any shapes: the array is cut or repeated along each side, or, if the ranks differ,
// as one row.
MUST_CHECK bool npy_read_repeated(const char *path, const Tensor *tensor, void *storage,
                                  Error *error);
// Writes in C order, atomically. NumPy has no bf16 or fp8, so they are widened to float32.
MUST_CHECK bool npy_write_tensor(const char *path, const Tensor *tensor, const void *storage,
                                 Error *error);
