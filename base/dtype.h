// Element types, and their values as bit patterns.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    DTYPE_KIND_BOOL,
    DTYPE_KIND_SIGNED,
    DTYPE_KIND_UNSIGNED,
    DTYPE_KIND_FLOAT
} DTypeKind;

// name, spelling in specs, kind, bits, stored mantissa bits
#define DTYPES(X)                        \
    X(BOOL, "bool", BOOL, 1, 0)          \
    X(INT8, "int8", SIGNED, 8, 0)        \
    X(INT16, "int16", SIGNED, 16, 0)     \
    X(INT32, "int32", SIGNED, 32, 0)     \
    X(INT64, "int64", SIGNED, 64, 0)     \
    X(UINT8, "uint8", UNSIGNED, 8, 0)    \
    X(UINT16, "uint16", UNSIGNED, 16, 0) \
    X(UINT32, "uint32", UNSIGNED, 32, 0) \
    X(UINT64, "uint64", UNSIGNED, 64, 0) \
    X(FP8E4M3, "fp8e4m3", FLOAT, 8, 3)   \
    X(FP8E5M2, "fp8e5m2", FLOAT, 8, 2)   \
    X(FP16, "fp16", FLOAT, 16, 10)       \
    X(BF16, "bf16", FLOAT, 16, 7)        \
    X(FP32, "fp32", FLOAT, 32, 23)       \
    X(FP64, "fp64", FLOAT, 64, 52)

typedef enum {
#define X(name, ...) DTYPE_##name,
    DTYPES(X)
#undef X
        DTYPE_COUNT
} DType;

const char *dtype_name(DType dtype);
int dtype_bits(DType dtype);
int dtype_bytes(DType dtype); // in memory, where a bool takes one byte
int dtype_mantissa_bits(DType dtype);
bool dtype_is_float(DType dtype);
bool dtype_is_fp8(DType dtype);
bool dtype_is_signed(DType dtype); // of integers only

// Accepts the spellings of specs, Triton, NumPy and PyTorch.
bool dtype_parse(const char *name, DType *dtype);

// A value's "bits" are its memory representation, zero-extended to 64 bits.
double dtype_to_double(DType dtype, uint64_t bits);
// Rounds to nearest even; fp8 saturates; integers truncate and saturate, NaN giving 0.
uint64_t dtype_from_double(DType dtype, double value);
// Whether the value is within the type's range, and for an integer type whole.
bool dtype_holds(DType dtype, double value);
// For integer types: extends by the type's signedness, and wraps to its width.
int64_t dtype_to_integer(DType dtype, uint64_t bits);
uint64_t dtype_from_integer(DType dtype, int64_t value);
