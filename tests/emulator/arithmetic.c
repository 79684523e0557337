// Instructions that compute each lane from its own registers.
#include "tests/emulator/machine.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define LANE_ACTION(name)                                                        \
    static uint64_t name(const Instruction *instruction __attribute__((unused)), \
                         DType dtype __attribute__((unused)), const uint64_t *sources)
// Source i by its type: as an integer wide enough for any product, or as a real number.
#define WHOLE(i) whole(dtype, sources[i])
#define REAL(i) real(instruction, dtype, sources[i])

static uint64_t low_bits(uint64_t value, int count) {
    return count >= 64 ? value : value & ((1ULL << count) - 1);
}

static __int128 whole(DType dtype, uint64_t bits) {
    bits = low_bits(bits, dtype_bits(dtype));
    return dtype_is_signed(dtype) ? (__int128)dtype_to_integer(dtype, bits) : (__int128)bits;
}

static double flushed(const Instruction *instruction, DType dtype, double value) {
    return HAS(instruction, ftz) && dtype == DTYPE_FP32 && fabs(value) < FLT_MIN
               ? copysign(0, value)
               : value;
}

static double real(const Instruction *instruction, DType dtype, uint64_t bits) {
    return flushed(instruction, dtype, dtype_to_double(dtype, low_bits(bits, dtype_bits(dtype))));
}

static uint64_t rounded(const Instruction *instruction, DType dtype, long double value) {
    if (HAS(instruction, sat))
        value = fminl(fmaxl(value, 0), 1);
    // An inexact value is first made odd, so that rounding it again gives what rounding once would.
    double near = (double)value;
    if (dtype != DTYPE_FP64 && near != value && isfinite(near) &&
        !(dtype_from_double(DTYPE_FP64, near) & 1))
        near = nexttoward(near, value);
    uint64_t bits = dtype_from_double(dtype, flushed(instruction, dtype, near));
    long double excess = fabsl(dtype_to_double(dtype, bits)) - fabsl(value);
    bool outwards = value < 0 ? HAS(instruction, rm) : HAS(instruction, rp);
    bool inwards =
        HAS(instruction, rz) || (value < 0 ? HAS(instruction, rp) : HAS(instruction, rm));
    return bits + (outwards && excess < 0) - (inwards && excess > 0);
}

#define NUMERIC(name, on_reals, on_integers)                                 \
    LANE_ACTION(name) {                                                      \
        return dtype_is_float(dtype) ? rounded(instruction, dtype, on_reals) \
                                     : (uint64_t)(on_integers);              \
    }
#define EXACT(name, expression)        \
    LANE_ACTION(name) {                \
        return (uint64_t)(expression); \
    }
#define FUNCTION(name, expression)                      \
    LANE_ACTION(name) {                                 \
        return rounded(instruction, dtype, expression); \
    }

static uint64_t product(const Instruction *instruction, DType dtype, const uint64_t *sources) {
    unsigned __int128 full = (unsigned __int128)WHOLE(0) * (unsigned __int128)WHOLE(1);
    return (uint64_t)(HAS(instruction, hi) ? full >> dtype_bits(dtype) : full);
}

static double extreme(const Instruction *instruction, double left, double right, bool larger) {
    if (isnan(left) || isnan(right))
        return HAS(instruction, NaN) ? NAN : fmax(left, right);
    return (left == right ? !signbit(left) : left > right) == larger ? left : right;
}

static int shift(const uint64_t *sources) {
    return (uint32_t)sources[1] < 64 ? (int)sources[1] : 64;
}

NUMERIC(add, (long double)REAL(0) + REAL(1), sources[0] + sources[1])
NUMERIC(subtract, (long double)REAL(0) - REAL(1), sources[0] - sources[1])
NUMERIC(multiply, (long double)REAL(0) * REAL(1), product(instruction, dtype, sources))
NUMERIC(multiply_add,
        dtype == DTYPE_FP64 ? fma(REAL(0), REAL(1), REAL(2))
                            : (long double)REAL(0) * REAL(1) + REAL(2),
        product(instruction, dtype, sources) + sources[2])
NUMERIC(divide, REAL(0) / REAL(1), WHOLE(1) ? WHOLE(0) / WHOLE(1) : -1)
NUMERIC(minimum, extreme(instruction, REAL(0), REAL(1), false), sources[WHOLE(1) < WHOLE(0)])
NUMERIC(maximum, extreme(instruction, REAL(0), REAL(1), true), sources[WHOLE(1) > WHOLE(0)])
NUMERIC(absolute, fabs(REAL(0)), WHOLE(0) < 0 ? -sources[0] : sources[0])
NUMERIC(negate, -REAL(0), -sources[0])
EXACT(modulo, WHOLE(1) ? WHOLE(0) % WHOLE(1) : -1)
EXACT(bit_and, sources[0] & sources[1])
EXACT(bit_or, sources[0] | sources[1])
EXACT(bit_xor, sources[0] ^ sources[1])
EXACT(bit_not, ~sources[0])
EXACT(shift_left, (unsigned __int128)sources[0] << shift(sources))
EXACT(shift_right, WHOLE(0) >> shift(sources))
EXACT(choose, sources[!(sources[2] & 1)])
EXACT(count_ones, __builtin_popcountll((uint64_t)WHOLE(0)))
EXACT(leading_zeros,
      WHOLE(0) ? __builtin_clzll((uint64_t)WHOLE(0)) - 64 + dtype_bits(dtype) : dtype_bits(dtype))
FUNCTION(copy_sign, copysign(REAL(1), REAL(0)))
FUNCTION(reciprocal, 1 / REAL(0))
FUNCTION(square_root, sqrt(REAL(0)))
FUNCTION(inverse_root, 1 / sqrt(REAL(0)))
FUNCTION(power_of_two, exp2(REAL(0)))
FUNCTION(logarithm, log2(REAL(0)))
FUNCTION(sine, sin(REAL(0)))
FUNCTION(cosine, cos(REAL(0)))
FUNCTION(hyperbolic_tangent, tanh(REAL(0)))

LANE_ACTION(find_highest) {
    uint64_t zeros = leading_zeros(instruction, dtype, sources);
    if (!WHOLE(0))
        return UINT32_MAX;
    return HAS(instruction, shiftamt) ? zeros : (uint64_t)dtype_bits(dtype) - 1 - zeros;
}

LANE_ACTION(reverse_bits) {
    uint64_t result = 0;
    for (int bit = 0; bit < dtype_bits(dtype); bit++)
        result = result << 1 | (sources[0] >> bit & 1);
    return result;
}

LANE_ACTION(extract_field) {
    int length = (int)(sources[2] & 0xff);
    uint64_t field = low_bits((uint64_t)(WHOLE(0) >> (sources[1] & 0x7f)), length);
    bool negative = dtype_is_signed(dtype) && length && length < 64 && field >> (length - 1);
    return negative ? field | UINT64_MAX << length : field;
}

LANE_ACTION(insert_field) {
    uint64_t mask = low_bits(UINT64_MAX, (int)(sources[3] & 0xff)) << (sources[2] & 63);
    return (sources[1] & ~mask) | (sources[0] << (sources[2] & 63) & mask);
}

LANE_ACTION(funnel_shift) {
    uint64_t joined = sources[1] << 32 | (uint32_t)sources[0];
    uint32_t amount = HAS(instruction, clamp) && (uint32_t)sources[2] >= 32 ? 32 : sources[2] & 31;
    return HAS(instruction, l) ? joined << amount >> 32 : joined >> amount;
}

LANE_ACTION(permute_bytes) {
    uint64_t joined = sources[1] << 32 | (uint32_t)sources[0];
    if (HAS(instruction, f4e))
        return joined >> 8 * (sources[2] & 3);
    uint64_t result = 0;
    for (int i = 0; i < 4; i++) {
        uint64_t selector = sources[2] >> 4 * i;
        uint64_t byte = joined >> 8 * (selector & 7) & 0xff;
        result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

LANE_ACTION(look_up) {
    uint64_t result = 0;
    for (int row = 0; row < 8; row++)
        if (sources[3] >> row & 1)
            result |= (row & 4 ? sources[0] : ~sources[0]) & (row & 2 ? sources[1] : ~sources[1]) &
                      (row & 1 ? sources[2] : ~sources[2]);
    return result;
}

LANE_ACTION(compare) {
    long double left = dtype_is_float(dtype) ? REAL(0) : (long double)WHOLE(0);
    long double right = dtype_is_float(dtype) ? REAL(1) : (long double)WHOLE(1);
    const Instruction *i = instruction;
    if (isnan(left) || isnan(right))
        return HAS(i, equ) | HAS(i, neu) | HAS(i, ltu) | HAS(i, leu) | HAS(i, gtu) | HAS(i, geu) |
               HAS(i, nan);
    uint64_t unless_equal = HAS(i, ne) | HAS(i, neu) | HAS(i, num);
    uint64_t at_most = HAS(i, le) | HAS(i, leu) | HAS(i, ls);
    uint64_t at_least = HAS(i, ge) | HAS(i, geu) | HAS(i, hs);
    if (left == right)
        return HAS(i, eq) | HAS(i, equ) | HAS(i, num) | at_most | at_least;
    return unless_equal | (left < right ? at_most | HAS(i, lt) | HAS(i, ltu) | HAS(i, lo)
                                        : at_least | HAS(i, gt) | HAS(i, gtu) | HAS(i, hi));
}

LANE_ACTION(convert) {
    DType from = instruction->types[1].dtype;
    if (!dtype_is_float(from) && !dtype_is_float(dtype))
        return (uint64_t)whole(dtype, (uint64_t)whole(from, sources[0]));
    if (!dtype_is_float(from))
        return rounded(instruction, dtype, (long double)whole(from, sources[0]));
    double value = real(instruction, from, sources[0]);
    value = HAS(instruction, rni) ? nearbyint(value) : HAS(instruction, rzi) ? trunc(value) : value;
    value = HAS(instruction, rmi) ? floor(value) : HAS(instruction, rpi) ? ceil(value) : value;
    if (dtype_is_float(dtype))
        return rounded(instruction, dtype, value);
    // The hardware gives zero for NaN only in the 32-bit case.
    if (isnan(value) && (from == DTYPE_FP64 || dtype_bits(dtype) == 64))
        return 1ULL << (dtype_bits(dtype) - 1);
    return (uint64_t)whole(dtype, dtype_from_double(dtype, value));
}

uint64_t arithmetic_combine(const Instruction *instruction, DType dtype, const uint64_t *sources) {
    const Instruction *i = instruction;
    if (HAS(i, exch) || HAS(i, cas))
        return HAS(i, exch) ? sources[1] : sources[WHOLE(0) == WHOLE(1) ? 2 : 0];
    LaneAction action = HAS(i, min) ? minimum : HAS(i, max) ? maximum : add;
    action = HAS(i, and) ? bit_and : HAS(i, or) ? bit_or : action;
    return (HAS(i, xor) ? bit_xor : action)(instruction, dtype, sources);
}

LaneAction arithmetic_find(const char *name) {
    static const struct {
        const char *name;
        LaneAction action;
    } actions[] = {{"add", add},
                   {"sub", subtract},
                   {"mul", multiply},
                   {"mad", multiply_add},
                   {"fma", multiply_add},
                   {"div", divide},
                   {"min", minimum},
                   {"max", maximum},
                   {"abs", absolute},
                   {"neg", negate},
                   {"rem", modulo},
                   {"and", bit_and},
                   {"or", bit_or},
                   {"xor", bit_xor},
                   {"not", bit_not},
                   {"shl", shift_left},
                   {"shr", shift_right},
                   {"selp", choose},
                   {"popc", count_ones},
                   {"clz", leading_zeros},
                   {"copysign", copy_sign},
                   {"rcp", reciprocal},
                   {"sqrt", square_root},
                   {"rsqrt", inverse_root},
                   {"ex2", power_of_two},
                   {"lg2", logarithm},
                   {"sin", sine},
                   {"cos", cosine},
                   {"tanh", hyperbolic_tangent},
                   {"brev", reverse_bits},
                   {"bfind", find_highest},
                   {"bfe", extract_field},
                   {"bfi", insert_field},
                   {"shf", funnel_shift},
                   {"prmt", permute_bytes},
                   {"lop3", look_up},
                   {"setp", compare},
                   {"cvt", convert}};
    for (int i = 0; i < COUNT_OF(actions); i++)
        if (!strcmp(name, actions[i].name))
            return actions[i].action;
    return NULL;
}

// A packed type is computed a half at a time. Converting to one takes the high half's source first.
static uint64_t compute_packed(const Instruction *instruction, const uint64_t *sources) {
    Type to = instruction->types[0];
    Type from = instruction->types[instruction->type_count - 1];
    uint64_t result = 0;
    for (int half = 0; half < 2; half++) {
        uint64_t halves[4] = {sources[1 - half]};
        for (int i = 0; from.lanes == 2 && i < 4; i++)
            halves[i] = sources[i] >> half * dtype_bits(from.dtype);
        result |=
            low_bits(instruction->compute(instruction, to.dtype, halves), dtype_bits(to.dtype))
            << half * dtype_bits(to.dtype);
    }
    return result;
}

Step step_arithmetic(Warp *warp, const Instruction *instruction, uint32_t lanes) {
    Type type = instruction->types[0];
    if (HAS(instruction, cc) || (type.lanes == 2 && instruction->compute == compare))
        return refuse(warp, instruction, "not emulated");
    FOR_EACH_LANE (lane, lanes) {
        uint64_t sources[4] = {0};
        for (int i = 1; i < instruction->operand_count; i++)
            sources[i - 1] = operand_read(warp, &instruction->operands[i], lane);
        operand_write(warp, &instruction->operands[0], lane,
                      type.lanes == 2 ? compute_packed(instruction, sources)
                                      : instruction->compute(instruction, type.dtype, sources));
    }
    return STEP_DONE;
}
