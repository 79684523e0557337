#include "base/dtype.h"

#include "base/arena.h"
#include "base/number.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    DTypeKind kind;
    int bits;
    int mantissa_bits;
} dtypes[DTYPE_COUNT] = {
#define X(name, spelling, kind, bits, mantissa) {spelling, DTYPE_KIND_##kind, bits, mantissa},
    DTYPES(X)
#undef X
};

static const char *const modules[] = {"tl.", "triton.language.", "torch.", "np.", "numpy."};

static const struct {
    const char *name;
    DType dtype;
} aliases[] = {
    {"int1", DTYPE_BOOL},          {"i1", DTYPE_BOOL},         {"u1", DTYPE_BOOL},
    {"bool_", DTYPE_BOOL},         {"i8", DTYPE_INT8},         {"i16", DTYPE_INT16},
    {"i32", DTYPE_INT32},          {"i64", DTYPE_INT64},       {"u8", DTYPE_UINT8},
    {"u16", DTYPE_UINT16},         {"u32", DTYPE_UINT32},      {"u64", DTYPE_UINT64},
    {"short", DTYPE_INT16},        {"int", DTYPE_INT32},       {"long", DTYPE_INT64},
    {"float8e4nv", DTYPE_FP8E4M3}, {"fp8e4nv", DTYPE_FP8E4M3}, {"float8_e4m3fn", DTYPE_FP8E4M3},
    {"float8e5", DTYPE_FP8E5M2},   {"fp8e5", DTYPE_FP8E5M2},   {"float8_e5m2", DTYPE_FP8E5M2},
    {"float16", DTYPE_FP16},       {"half", DTYPE_FP16},       {"bfloat16", DTYPE_BF16},
    {"float32", DTYPE_FP32},       {"float", DTYPE_FP32},      {"single", DTYPE_FP32},
    {"float64", DTYPE_FP64},       {"double", DTYPE_FP64},
};

const char *dtype_name(DType dtype) {
    return dtypes[dtype].name;
}

int dtype_bits(DType dtype) {
    return dtypes[dtype].bits;
}

int dtype_bytes(DType dtype) {
    return (dtypes[dtype].bits + 7) / 8;
}

int dtype_mantissa_bits(DType dtype) {
    return dtypes[dtype].mantissa_bits;
}

bool dtype_is_float(DType dtype) {
    return dtypes[dtype].kind == DTYPE_KIND_FLOAT;
}

bool dtype_is_signed(DType dtype) {
    return dtypes[dtype].kind == DTYPE_KIND_SIGNED;
}

static const char *without_module(const char *name) {
    for (int i = 0; i < COUNT_OF(modules); i++)
        if (strncmp(name, modules[i], strlen(modules[i])) == 0)
            return name + strlen(modules[i]);
    return name;
}

bool dtype_parse(const char *name, DType *dtype) {
    name = without_module(name);
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (strcmp(name, dtypes[i].name) == 0) {
            *dtype = (DType)i;
            return true;
        }
    for (int i = 0; i < COUNT_OF(aliases); i++)
        if (strcmp(name, aliases[i].name) == 0) {
            *dtype = aliases[i].dtype;
            return true;
        }
    return false;
}

// Each conversion is expanded once for each dtype, so that its format is a constant.
double dtype_to_double(DType dtype, uint64_t bits) {
#define X(name, ...)           \
    if (dtype == DTYPE_##name) \
        return number_to_double(DTYPE_##name, bits);
    DTYPES(X)
#undef X
    return 0;
}

uint64_t dtype_from_double(DType dtype, double value) {
#define X(name, ...)           \
    if (dtype == DTYPE_##name) \
        return number_from_double(DTYPE_##name, value);
    DTYPES(X)
#undef X
    return 0;
}

int64_t dtype_to_integer(DType dtype, uint64_t bits) {
#define X(name, ...)           \
    if (dtype == DTYPE_##name) \
        return number_to_integer(DTYPE_##name, bits);
    DTYPES(X)
#undef X
    return 0;
}

uint64_t dtype_from_integer(DType dtype, int64_t value) {
    return (uint64_t)value & number_mask(dtype_bits(dtype));
}

bool dtype_is_fp8(DType dtype) {
    return dtype == DTYPE_FP8E4M3 || dtype == DTYPE_FP8E5M2;
}

bool dtype_holds(DType dtype, double value) {
    if (!dtype_is_float(dtype)) {
        double end = ldexp(1, dtype_bits(dtype) - dtype_is_signed(dtype));
        return value == trunc(value) && value < end && value >= (dtype_is_signed(dtype) ? -end : 0);
    }
    if (!isfinite(value) || fabs(value) <= 448) // which even fp8 reaches
        return true;
    double stored = dtype_to_double(dtype, dtype_from_double(dtype, value));
    return fabs(stored - value) <= ldexp(fabs(stored), -dtype_mantissa_bits(dtype) - 1) &&
           isfinite(stored);
}
