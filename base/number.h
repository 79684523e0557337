// Conversions between bit patterns and doubles, inline and freestanding, so that the launcher's
// device code and the host compute the same bits. Other code calls base/dtype.h.
#pragma once

#include "base/dtype.h"

#define INLINE static inline __attribute__((always_inline))

INLINE int number_bits(DType dtype) {
#define X(name, spelling, kind, bits, mantissa) dtype == DTYPE_##name ? (bits):
    return DTYPES(X) 0;
#undef X
}

INLINE int number_mantissa_bits(DType dtype) {
#define X(name, spelling, kind, bits, mantissa) dtype == DTYPE_##name ? (mantissa):
    return DTYPES(X) 0;
#undef X
}

INLINE DTypeKind number_kind(DType dtype) {
#define X(name, spelling, kind, bits, mantissa) dtype == DTYPE_##name ? DTYPE_KIND_##kind:
    return DTYPES(X) DTYPE_KIND_BOOL;
#undef X
}

INLINE int number_bytes(DType dtype) {
    return (number_bits(dtype) + 7) / 8;
}

INLINE uint64_t number_mask(int bits) {
    return ~0ULL >> (64 - bits);
}

typedef union {
    double value;
    uint64_t bits;
} DoubleBits;

typedef union {
    float value;
    uint32_t bits;
} FloatBits;

INLINE int narrow_bias(DType dtype) {
    return (1 << (number_bits(dtype) - number_mantissa_bits(dtype) - 2)) - 1;
}

// The bits of the largest finite value. fp8e4m3 has no infinity, and one NaN for each sign.
INLINE uint64_t narrow_largest(DType dtype) {
    uint64_t magnitude = number_mask(number_bits(dtype) - 1);
    return magnitude - (dtype == DTYPE_FP8E4M3 ? 1 : 1ULL << number_mantissa_bits(dtype));
}

INLINE double narrow_to_double(DType dtype, uint64_t bits) {
    int width = number_bits(dtype), mantissa = number_mantissa_bits(dtype);
    uint64_t magnitude = bits & number_mask(width - 1);
    // With its fields moved to a double's, the value is only off by a power of two.
    double scale = (DoubleBits){.bits = (uint64_t)(2046 - narrow_bias(dtype)) << 52}.value;
    uint64_t implicit = 1ULL << mantissa;
    bool subnormal = magnitude < implicit;
    DoubleBits result = {.bits = (magnitude | (subnormal ? implicit : 0)) << (52 - mantissa)};
    result.value = result.value * scale - (subnormal ? 0x1p-1022 * scale : 0);
    if (magnitude > narrow_largest(dtype))
        result.value = magnitude & (implicit - 1) ? __builtin_nan("") : __builtin_inf();
    result.bits |= (bits >> (width - 1)) << 63;
    return result.value;
}

INLINE uint64_t narrow_from_double(DType dtype, double value) {
    int width = number_bits(dtype), mantissa = number_mantissa_bits(dtype);
    uint64_t bits = (DoubleBits){.value = value}.bits;
    int64_t exponent = (int64_t)(bits >> 52 & 0x7ff) - 1023 + narrow_bias(dtype);
    uint64_t significand = (bits & number_mask(52)) | 1ULL << 52;
    int64_t shift = 52 - mantissa + (exponent < 1 ? 1 - exponent : 0);
    shift = shift < 60 ? shift : 60;
    uint64_t below_half = ~0ULL >> (65 - shift);
    uint64_t rounded = (significand + below_half + (significand >> shift & 1)) >> shift;
    // A carry out of the mantissa lands in the exponent, which is where it belongs.
    uint64_t magnitude = ((uint64_t)(exponent < 1 ? 0 : exponent - 1) << mantissa) + rounded;
    uint64_t limit = narrow_largest(dtype) + (width > 8);
    magnitude = magnitude < limit ? magnitude : limit;
    if (value != value)
        magnitude = width > 8 ? limit | 1ULL << (mantissa - 1) : 0x7f;
    return magnitude | (bits >> 63) << (width - 1);
}

INLINE int64_t number_to_integer(DType dtype, uint64_t bits) {
    int spare = 64 - number_bits(dtype);
    if (dtype == DTYPE_BOOL)
        return (bits & 0xff) != 0;
    if (number_kind(dtype) == DTYPE_KIND_SIGNED)
        return (int64_t)(bits << spare) >> spare;
    return (int64_t)(bits << spare >> spare);
}

INLINE double number_to_double(DType dtype, uint64_t bits) {
    if (dtype == DTYPE_FP64)
        return (DoubleBits){.bits = bits}.value;
    if (dtype == DTYPE_FP32)
        return (FloatBits){.bits = (uint32_t)bits}.value;
    if (number_kind(dtype) == DTYPE_KIND_FLOAT)
        return narrow_to_double(dtype, bits & number_mask(number_bits(dtype)));
    return dtype == DTYPE_UINT64 ? (double)bits : (double)number_to_integer(dtype, bits);
}

INLINE uint64_t integer_from_double(DType dtype, double value) {
    int bits = number_bits(dtype);
    bool is_signed = number_kind(dtype) == DTYPE_KIND_SIGNED;
    uint64_t largest = number_mask(bits - is_signed);
    double past = (DoubleBits){.bits = (uint64_t)(1023 + bits - is_signed) << 52}.value;
    if (value >= past)
        return largest;
    if (value > 0)
        return (uint64_t)value;
    if (!is_signed || value != value)
        return 0;
    return (value <= -past ? ~largest : (uint64_t)(int64_t)value) & number_mask(bits);
}

INLINE uint64_t number_from_double(DType dtype, double value) {
    if (dtype == DTYPE_FP64)
        return (DoubleBits){.value = value}.bits;
    if (dtype == DTYPE_FP32)
        return (FloatBits){.value = (float)value}.bits;
    if (dtype == DTYPE_BOOL)
        return value != 0;
    if (number_kind(dtype) == DTYPE_KIND_FLOAT)
        return narrow_from_double(dtype, value);
    return integer_from_double(dtype, value);
}

INLINE uint64_t number_load(const void *data, int bytes, uint64_t index) {
    return bytes == 1   ? ((const uint8_t *)data)[index]
           : bytes == 2 ? ((const uint16_t *)data)[index]
           : bytes == 4 ? ((const uint32_t *)data)[index]
                        : ((const uint64_t *)data)[index];
}

INLINE void number_store(void *data, int bytes, uint64_t index, uint64_t bits) {
    if (bytes == 1)
        ((uint8_t *)data)[index] = (uint8_t)bits;
    else if (bytes == 2)
        ((uint16_t *)data)[index] = (uint16_t)bits;
    else if (bytes == 4)
        ((uint32_t *)data)[index] = (uint32_t)bits;
    else
        ((uint64_t *)data)[index] = bits;
}
