// How a fill makes one element, shared by the host and the launcher's device code.
//
// Only operations that IEEE 754 rounds exactly are used, and the build forbids fusing them, so
// every processor gives the same bits. That is why the logarithm and the sine are written out.
#pragma once

#include "base/fill.h"
#include "base/number.h"

// SplitMix64's output function.
INLINE uint64_t fill_mix(uint64_t state) {
    state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9ULL;
    state = (state ^ state >> 27) * 0x94d049bb133111ebULL;
    return state ^ state >> 31;
}

INLINE uint64_t fill_random(uint64_t seed, uint64_t index) {
    return fill_mix(fill_mix(seed + 1) + (index + 1) * 0x9e3779b97f4a7c15ULL);
}

// For x = m * 2^e with m near 1, ln x = e ln 2 + 2 atanh((m - 1) / (m + 1)).
INLINE float fill_logarithm(float x) {
    uint32_t bits = (FloatBits){.value = x}.bits;
    int32_t exponent = (int32_t)(bits - 0x3f3504f3) >> 23;
    float m = (FloatBits){.bits = bits - ((uint32_t)exponent << 23)}.value;
    float t = (m - 1) / (m + 1), s = t * t;
    return (float)exponent * 0.69314718F + t * (2 + s * (2.F / 3 + s * (2.F / 5 + s * (2.F / 7))));
}

// For |x| up to pi / 2.
INLINE float fill_sine(float x) {
    float s = x * x;
    float tail = 1.F / 5040 - s * (1.F / 362880 - s * (1.F / 39916800));
    return x * (1 - s * (1.F / 6 - s * (1.F / 120 - s * tail)));
}

// Box and Muller's transform; half a turn of the sine already takes every value.
INLINE float fill_normal(uint64_t random) {
    float uniform = ((float)(int32_t)(random >> 33) + 0.5F) * 0x1p-31F;
    float angle = ((float)(int32_t)random + 0.5F) * (0x1p-32F * 3.14159265F);
    return __builtin_sqrtf(-2 * fill_logarithm(uniform)) * fill_sine(angle);
}

INLINE uint64_t fill_integer(const Fill *fill, DType dtype, uint64_t random) {
    uint64_t step = fill->span ? (uint64_t)((unsigned __int128)random * fill->span >> 64) : random;
    uint64_t value = (uint64_t)fill->first + step;
    if (number_kind(dtype) == DTYPE_KIND_FLOAT || dtype == DTYPE_BOOL)
        return number_from_double(dtype, (double)(int64_t)value);
    return value & number_mask(number_bits(dtype));
}

INLINE uint64_t fill_formula(const Fill *fill, FillKind kind, DType dtype, uint64_t index) {
    if (kind == FILL_CONSTANT)
        return fill->bits;
    uint64_t random = fill_random(fill->seed, index);
    if (kind == FILL_INTEGERS)
        return fill_integer(fill, dtype, random);
    if (kind == FILL_NORMAL)
        return number_from_double(dtype, fill_normal(random));
    double unit = (double)(int64_t)(random >> 11) * 0x1p-53;
    return number_from_double(dtype, fill->low + unit * (fill->high - fill->low));
}
