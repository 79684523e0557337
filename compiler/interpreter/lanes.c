// Lanes, and conversions between dtypes. Narrow floats are converted here bit by bit, and not by
// base/dtype.c or the processor, so that the interpreter does not share their mistakes.
#include "compiler/interpreter/lanes.h"

#include <math.h>
#include <string.h>

enum { FP32_MANTISSA = 23, FP32_BIAS = 127, FP32_INFINITY = 0x7f800000, FP32_NAN = 0x7fc00000 };
#define FP32_SIGN 0x80000000u

typedef struct {
    int bits, mantissa, bias;
    float largest;
    bool saturates;
} Format;

static Format format_of(DType dtype) {
    switch (dtype) {
    case DTYPE_FP8E4M3:
        return (Format){8, 3, 7, 448.0f, true};
    case DTYPE_FP8E5M2:
        return (Format){8, 2, 15, 57344.0f, true};
    case DTYPE_FP16:
        return (Format){16, 10, 15, 65504.0f, false};
    default:
        return (Format){16, 7, FP32_BIAS, 0x1.fep127f, false};
    }
}

static inline uint32_t bits_of(float value) {
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits) {
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

// A choice without a branch, which would keep loops with float arithmetic from being vectorised.
static inline uint32_t choose(bool condition, uint32_t if_true, uint32_t if_false) {
    uint32_t mask = -(uint32_t)condition;
    return (if_true & mask) | (if_false & ~mask);
}

static uint32_t smallest_normal(Format format) {
    return (uint32_t)(FP32_BIAS + 1 - format.bias) << FP32_MANTISSA;
}

Lane lane_of(DType dtype) {
    bool wide = dtype_bits(dtype) == 64;
    if (dtype_is_float(dtype))
        return wide ? LANE_F64 : LANE_F32;
    if (dtype_is_signed(dtype))
        return wide ? LANE_I64 : LANE_I32;
    return wide ? LANE_U64 : LANE_U32;
}

void tile_copy(Tile to, Tile from) {
    memmove(to.data, from.data, (size_t)to.count * lane_bytes(to.lane));
}

uint64_t tile_bits(Tile tile, int index) {
    return lane_bytes(tile.lane) == 4 ? ((uint32_t *)tile.data)[index]
                                      : ((uint64_t *)tile.data)[index];
}

void tile_set_bits(Tile tile, int index, uint64_t bits) {
    if (lane_bytes(tile.lane) == 4)
        ((uint32_t *)tile.data)[index] = (uint32_t)bits;
    else
        ((uint64_t *)tile.data)[index] = bits;
}

int64_t tile_integer(Tile tile, int index) {
    return tile.lane == LANE_I32 ? ((int32_t *)tile.data)[index] : (int64_t)tile_bits(tile, index);
}

double tile_real(Tile tile, int index) {
    switch (tile.lane) {
    case LANE_F32:
        return ((float *)tile.data)[index];
    case LANE_F64:
        return ((double *)tile.data)[index];
    case LANE_U64:
        return (double)tile_bits(tile, index);
    default:
        return (double)tile_integer(tile, index);
    }
}

VECTORISED static void round_to_nearest(uint32_t *lanes, int count, Format format) {
    int dropped = FP32_MANTISSA - format.mantissa;
    uint32_t low = (1u << dropped) - 1;
    uint32_t normal = smallest_normal(format);
    uint32_t largest = bits_of(format.largest);
    uint32_t overflow = format.saturates ? largest : FP32_INFINITY;
    // Adding this leaves exactly the bits that a subnormal keeps.
    float shifter = float_of(normal + ((uint32_t)dropped << FP32_MANTISSA));
    EACH_LANE(i, count) {
        uint32_t size = lanes[i] & ~FP32_SIGN;
        uint32_t rounded = (size + (low >> 1) + (size >> dropped & 1)) & ~low;
        rounded = choose(size < normal, bits_of(float_of(size) + shifter - shifter), rounded);
        rounded = choose(rounded > largest, overflow, rounded);
        lanes[i] = choose(size > FP32_INFINITY, FP32_NAN, rounded) | (lanes[i] & FP32_SIGN);
    }
}

static float round_toward_zero(float value, Format format) {
    if (isnan(value) || (isinf(value) && !format.saturates))
        return value;
    double size = fminf(fabsf(value), format.largest);
    int exponent = size < float_of(smallest_normal(format)) ? 1 - format.bias : ilogb(size);
    double step = ldexp(1, exponent - format.mantissa);
    return copysignf((float)(trunc(size / step) * step), value);
}

VECTORISED static void wrap_integers(Tile tile) {
    uint32_t *lanes = tile.data;
    int spare = 32 - dtype_bits(tile.dtype);
    if (tile.lane == LANE_I32) {
        EACH_LANE(i, tile.count) lanes[i] = (uint32_t)((int32_t)(lanes[i] << spare) >> spare);
    } else {
        EACH_LANE(i, tile.count) lanes[i] &= UINT32_MAX >> spare;
    }
}

void tile_narrow(Tile tile) {
    if (dtype_bits(tile.dtype) >= 32)
        return;
    if (tile.lane == LANE_F32)
        round_to_nearest(tile.data, tile.count, format_of(tile.dtype));
    else
        wrap_integers(tile);
}

// NaNs keep their payload, so that a copy or a bitcast changes no bit.
VECTORISED static void decode_floats(uint32_t *lanes, int count, DType dtype) {
    Format format = format_of(dtype);
    int dropped = FP32_MANTISSA - format.mantissa;
    uint32_t sign = 1u << (format.bits - 1);
    uint32_t special = dtype == DTYPE_FP8E4M3 ? sign - 1 : sign - (1u << format.mantissa);
    uint32_t rebias = (uint32_t)(FP32_BIAS - format.bias) << FP32_MANTISSA;
    float step = ldexpf(1, 1 - format.bias - format.mantissa);
    EACH_LANE(i, count) {
        uint32_t size = lanes[i] & (sign - 1);
        uint32_t wide =
            choose(size >= special, size << dropped | FP32_INFINITY, (size << dropped) + rebias);
        wide = choose(size >> format.mantissa == 0, bits_of((float)(int32_t)size * step), wide);
        lanes[i] = wide | (lanes[i] & sign) << (32 - format.bits);
    }
}

VECTORISED static void encode_floats(uint32_t *lanes, int count, DType dtype) {
    Format format = format_of(dtype);
    int dropped = FP32_MANTISSA - format.mantissa;
    uint32_t sign = 1u << (format.bits - 1);
    uint32_t nan = dtype == DTYPE_FP8E4M3 ? sign - 1 : 0;
    uint32_t rebias = (uint32_t)(FP32_BIAS - format.bias) << FP32_MANTISSA;
    uint32_t normal = smallest_normal(format);
    EACH_LANE(i, count) {
        uint32_t size = lanes[i] & ~FP32_SIGN;
        uint32_t narrow = choose(size >= FP32_INFINITY, (size >> dropped & (sign - 1)) | nan,
                                 (size - rebias) >> dropped);
        uint32_t subnormal = (bits_of(float_of(size) + float_of(normal)) - normal) >> dropped;
        lanes[i] = choose(size < normal, subnormal, narrow) | (lanes[i] >> 31) << (format.bits - 1);
    }
}

VECTORISED void tile_decode(Tile tile) {
    uint32_t *lanes = tile.data;
    if (tile.dtype == DTYPE_BOOL) {
        EACH_LANE(i, tile.count) lanes[i] = lanes[i] != 0;
    } else if (tile.dtype == DTYPE_BF16) {
        EACH_LANE(i, tile.count) lanes[i] <<= 16;
    } else if (tile.lane == LANE_F32 && tile.dtype != DTYPE_FP32) {
        decode_floats(lanes, tile.count, tile.dtype);
    } else {
        tile_narrow(tile);
    }
}

VECTORISED void tile_encode(Tile tile) {
    uint32_t *lanes = tile.data;
    if (tile.dtype == DTYPE_BF16) {
        EACH_LANE(i, tile.count) lanes[i] >>= 16;
    } else if (tile.lane == LANE_F32 && tile.dtype != DTYPE_FP32) {
        encode_floats(lanes, tile.count, tile.dtype);
    } else if (tile.lane == LANE_I32) {
        tile.lane = LANE_U32;
        tile_narrow(tile);
    }
}

// Holds any lane exactly.
static long double exact_value(Tile tile, int index) {
    if (tile.lane == LANE_I64)
        return (long double)tile_integer(tile, index);
    return tile.lane == LANE_U64 ? (long double)tile_bits(tile, index) : tile_real(tile, index);
}

// Truncates. With `sticky`, an inexact result is made odd, so that rounding it again to a narrower
// type gives what rounding once would.
static float truncate_to_fp32(long double value, bool sticky) {
    float rounded = (float)value;
    if (isnan(rounded) || rounded == value)
        return rounded;
    return float_of((bits_of(rounded) - (fabsf(rounded) > fabsl(value))) | sticky);
}

// The same with `sticky`, for the lanes that ideal arithmetic is made of.
VECTORISED static void round_fp64_to_odd(uint32_t *to, const double *from, int count) {
    EACH_LANE(i, count) {
        float rounded = (float)from[i];
        uint32_t odd = (bits_of(rounded) - (fabsf(rounded) > fabs(from[i]))) | 1;
        to[i] = choose((rounded < from[i]) | (rounded > from[i]), odd, bits_of(rounded));
    }
}

static void cast_toward_zero(Tile to, Tile from) {
    for (int i = 0; i < to.count; i++) {
        float value = truncate_to_fp32(exact_value(from, i), false);
        if (to.dtype != DTYPE_FP32)
            value = round_toward_zero(value, format_of(to.dtype));
        ((float *)to.data)[i] = value;
    }
}

static void cast_float_to_integer(Tile to, Tile from) {
    bool is_signed = to.lane == LANE_I32 || to.lane == LANE_I64 || dtype_bits(to.dtype) < 32;
    int value_bits = (int)lane_bytes(to.lane) * 8 - is_signed;
    double limit = ldexp(1, value_bits);
    uint64_t highest = UINT64_MAX >> (64 - value_bits);
    for (int i = 0; i < to.count; i++) {
        double value = tile_real(from, i);
        uint64_t bits = 0;
        if (value >= limit)
            bits = highest;
        else if (value > 0)
            bits = (uint64_t)value;
        else if (value < 0 && is_signed)
            bits = value <= -limit ? ~highest : (uint64_t)(int64_t)value;
        tile_set_bits(to, i, bits);
    }
}

#define CONVERT_FROM(From, To, expression)     \
    EACH_LANE(i, to.count) {                   \
        From x = ((const From *)from.data)[i]; \
        ((To *)to.data)[i] = (To)(expression); \
    }                                          \
    break

#define DEFINE_CONVERSION(name, To, expression)       \
    VECTORISED static void name(Tile to, Tile from) { \
        switch (from.lane) {                          \
        case LANE_I32:                                \
            CONVERT_FROM(int32_t, To, expression);    \
        case LANE_U32:                                \
            CONVERT_FROM(uint32_t, To, expression);   \
        case LANE_F32:                                \
            CONVERT_FROM(float, To, expression);      \
        case LANE_I64:                                \
            CONVERT_FROM(int64_t, To, expression);    \
        case LANE_U64:                                \
            CONVERT_FROM(uint64_t, To, expression);   \
        case LANE_F64:                                \
            CONVERT_FROM(double, To, expression);     \
        }                                             \
    }

DEFINE_CONVERSION(convert_to_bool, uint32_t, x != 0)
DEFINE_CONVERSION(convert_to_32_bits, uint32_t, x)
DEFINE_CONVERSION(convert_to_64_bits, uint64_t, x)
DEFINE_CONVERSION(convert_to_fp32, float, x)
DEFINE_CONVERSION(convert_to_fp64, double, x)

// Whether an integer could change by going through the nearest fp32. The other narrow types
// overflow before it is rounded.
static bool would_round_twice(DType to, Tile from) {
    return to == DTYPE_BF16 && from.lane != LANE_F32 && dtype_bits(from.dtype) >= 32;
}

void tile_cast(Tile to, Tile from, bool toward_zero) {
    if (to.dtype == from.dtype) {
        tile_copy(to, from);
        return;
    }
    if (to.dtype == DTYPE_BOOL) {
        convert_to_bool(to, from);
    } else if (to.lane == LANE_F64) {
        convert_to_fp64(to, from);
    } else if (to.lane == LANE_F32 && toward_zero) {
        cast_toward_zero(to, from);
    } else if (to.lane == LANE_F32 && from.lane == LANE_F64 && to.dtype != DTYPE_FP32) {
        round_fp64_to_odd(to.data, from.data, to.count);
    } else if (to.lane == LANE_F32 && would_round_twice(to.dtype, from)) {
        for (int i = 0; i < to.count; i++)
            ((float *)to.data)[i] = truncate_to_fp32(exact_value(from, i), true);
    } else if (to.lane == LANE_F32) {
        convert_to_fp32(to, from);
    } else if (dtype_is_float(from.dtype)) {
        cast_float_to_integer(to, from);
    } else if (lane_bytes(to.lane) == 4) {
        convert_to_32_bits(to, from);
    } else {
        convert_to_64_bits(to, from);
    }
    tile_narrow(to);
}
