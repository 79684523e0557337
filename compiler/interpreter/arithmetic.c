// Elementwise operations: one loop for each operation and lane type.
#include "compiler/interpreter/lanes.h"

#include <math.h>

// Sets each lane of `out` to `expression` of the operands' lanes x and y, and ends a case. Unary
// operations pass their operand twice.
#define MAP(Out, In, expression)                                    \
    EACH_LANE(i, out.count) {                                       \
        In x = ((const In *)left.data)[i];                          \
        In y __attribute__((unused)) = ((const In *)right.data)[i]; \
        ((Out *)out.data)[i] = (Out)(expression);                   \
    }                                                               \
    break

// `U` is the unsigned type as wide as `T`: C wraps only that. `Wide` holds a product.
#define DEFINE_INTEGER_ARITHMETIC(name, T, U, Wide, is_signed)                        \
    VECTORISED static void name(IrOpcode code, Tile out, Tile left, Tile right) {     \
        const U width = sizeof(T) * 8;                                                \
        switch (code) {                                                               \
        case IR_ADD:                                                                  \
            MAP(U, U, x + y);                                                         \
        case IR_SUBTRACT:                                                             \
            MAP(U, U, x - y);                                                         \
        case IR_MULTIPLY:                                                             \
            MAP(U, U, (x * y));                                                       \
        case IR_MULTIPLY_HIGH:                                                        \
            MAP(U, U, ((Wide)x * y) >> width);                                        \
        case IR_DIVIDE:                                                               \
            MAP(U, T, y == 0 ? 0 : (is_signed) && y == (T) - 1 ? -(U)x : (U)(x / y)); \
        case IR_REMAINDER:                                                            \
            MAP(T, T, y == 0 || ((is_signed) && y == (T) - 1) ? 0 : x % y);           \
        case IR_ABS:                                                                  \
            MAP(U, T, x > 0 ? (U)x : -(U)x);                                          \
        case IR_MINIMUM:                                                              \
            MAP(T, T, x < y ? x : y);                                                 \
        case IR_MAXIMUM:                                                              \
            MAP(T, T, x > y ? x : y);                                                 \
        case IR_AND:                                                                  \
            MAP(U, U, (x & y));                                                       \
        case IR_OR:                                                                   \
            MAP(U, U, x | y);                                                         \
        case IR_XOR:                                                                  \
            MAP(U, U, x ^ y);                                                         \
        case IR_SHIFT_LEFT:                                                           \
            MAP(U, U, y < width ? x << y : 0);                                        \
        case IR_SHIFT_RIGHT:                                                          \
            MAP(T, T, (U)y < width ? x >> y : x >> (width - 1) >> 1);                 \
        default:                                                                      \
            break;                                                                    \
        }                                                                             \
    }

DEFINE_INTEGER_ARITHMETIC(arithmetic_i32, int32_t, uint32_t, uint64_t, true)
DEFINE_INTEGER_ARITHMETIC(arithmetic_u32, uint32_t, uint32_t, uint64_t, false)
DEFINE_INTEGER_ARITHMETIC(arithmetic_i64, int64_t, uint64_t, unsigned __int128, true)
DEFINE_INTEGER_ARITHMETIC(arithmetic_u64, uint64_t, uint64_t, unsigned __int128, false)

// `suffix` picks the C library's function for `T`.
#define DEFINE_FLOAT_ARITHMETIC(name, T, suffix)                                                  \
    VECTORISED static void name(IrOpcode code, Tile out, Tile left, Tile right, const T *third) { \
        switch (code) {                                                                           \
        case IR_ADD:                                                                              \
            MAP(T, T, x + y);                                                                     \
        case IR_SUBTRACT:                                                                         \
            MAP(T, T, x - y);                                                                     \
        case IR_MULTIPLY:                                                                         \
            MAP(T, T, (x * y));                                                                   \
        case IR_DIVIDE:                                                                           \
            MAP(T, T, x / y);                                                                     \
        case IR_REMAINDER:                                                                        \
            MAP(T, T, fmod##suffix(x, y));                                                        \
        case IR_FMA:                                                                              \
            MAP(T, T, fma##suffix(x, y, third[i]));                                               \
        case IR_ABS:                                                                              \
            MAP(T, T, fabs##suffix(x));                                                           \
        case IR_MINIMUM:                                                                          \
            MAP(T, T, (x < y) | (y != y) ? x : y);                                                \
        case IR_MAXIMUM:                                                                          \
            MAP(T, T, (x > y) | (y != y) ? x : y);                                                \
        default:                                                                                  \
            break;                                                                                \
        }                                                                                         \
    }                                                                                             \
    VECTORISED static void name##_spread_nan(Tile out, Tile left, Tile right) {                   \
        do {                                                                                      \
            MAP(T, T, (x != x) | (y != y) ? (T)NAN : ((T *)out.data)[i]);                         \
        } while (0);                                                                              \
    }

DEFINE_FLOAT_ARITHMETIC(arithmetic_f32, float, f)
DEFINE_FLOAT_ARITHMETIC(arithmetic_f64, double, )

void tile_arithmetic(IrOpcode code, bool propagate_nan, Tile out, const Tile *in) {
    Tile left = in[0];
    Tile right = code == IR_ABS ? left : in[1];
    const void *third = code == IR_FMA ? in[2].data : NULL;
    if (out.lane == LANE_F32) {
        arithmetic_f32(code, out, left, right, third);
        if (propagate_nan)
            arithmetic_f32_spread_nan(out, left, right);
    } else if (out.lane == LANE_F64) {
        arithmetic_f64(code, out, left, right, third);
        if (propagate_nan)
            arithmetic_f64_spread_nan(out, left, right);
    } else if (code == IR_FMA) {
        tile_arithmetic(IR_MULTIPLY, false, out, in);
        tile_arithmetic(IR_ADD, false, out, (Tile[]){out, in[2]});
    } else if (code == IR_ABS && !dtype_is_signed(out.dtype)) {
        tile_copy(out, left);
    } else if (out.lane == LANE_I32) {
        arithmetic_i32(code, out, left, right);
    } else if (out.lane == LANE_U32) {
        arithmetic_u32(code, out, left, right);
    } else if (out.lane == LANE_I64) {
        arithmetic_i64(code, out, left, right);
    } else {
        arithmetic_u64(code, out, left, right);
    }
    if (code != IR_AND && code != IR_OR)
        tile_narrow(out);
}

#define DEFINE_COMPARISON(name, T)                                                        \
    VECTORISED static void name(IrPredicate predicate, Tile out, Tile left, Tile right) { \
        switch (predicate) {                                                              \
        case IR_EQUAL:                                                                    \
            MAP(uint32_t, T, x == y);                                                     \
        case IR_NOT_EQUAL:                                                                \
            MAP(uint32_t, T, x != y);                                                     \
        case IR_LESS:                                                                     \
            MAP(uint32_t, T, x < y);                                                      \
        case IR_LESS_EQUAL:                                                               \
            MAP(uint32_t, T, x <= y);                                                     \
        case IR_GREATER:                                                                  \
            MAP(uint32_t, T, x > y);                                                      \
        case IR_GREATER_EQUAL:                                                            \
            MAP(uint32_t, T, x >= y);                                                     \
        }                                                                                 \
    }

DEFINE_COMPARISON(compare_i32, int32_t)
DEFINE_COMPARISON(compare_u32, uint32_t)
DEFINE_COMPARISON(compare_f32, float)
DEFINE_COMPARISON(compare_i64, int64_t)
DEFINE_COMPARISON(compare_u64, uint64_t)
DEFINE_COMPARISON(compare_f64, double)

void tile_compare(IrPredicate predicate, Tile out, const Tile *in) {
    static void (*const BY_LANE[])(IrPredicate, Tile, Tile, Tile) = {
        [LANE_I32] = compare_i32, [LANE_U32] = compare_u32, [LANE_F32] = compare_f32,
        [LANE_I64] = compare_i64, [LANE_U64] = compare_u64, [LANE_F64] = compare_f64,
    };
    BY_LANE[in[0].lane](predicate, out, in[0], in[1]);
}

VECTORISED void tile_select(Tile out, Tile condition, Tile if_true, Tile if_false) {
    const uint32_t *chosen = condition.data;
    Tile left = if_true;
    Tile right = if_false;
    switch (lane_bytes(out.lane)) {
    case 4:
        MAP(uint32_t, uint32_t, chosen[i] ? x : y);
    default:
        MAP(uint64_t, uint64_t, chosen[i] ? x : y);
    }
}

VECTORISED void tile_pointer_add(Tile out, Tile pointers, Tile offsets, int element_bytes) {
    const uint64_t *base = pointers.data;
    int shift = __builtin_ctz((unsigned)element_bytes);
    Tile left = offsets;
    Tile right = offsets;
    switch (offsets.lane) {
    case LANE_I32:
        MAP(uint64_t, int32_t, base[i] + ((uint64_t)(int64_t)x << shift));
    case LANE_U32:
        MAP(uint64_t, uint32_t, base[i] + ((uint64_t)x << shift));
    default:
        MAP(uint64_t, uint64_t, base[i] + (x << shift));
    }
}

#define DEFINE_MATH(name, T, suffix)                                            \
    VECTORISED static void name(IrMath math, Tile out, Tile left, Tile right) { \
        switch (math) {                                                         \
        case IR_MATH_EXP:                                                       \
            MAP(T, T, exp##suffix(x));                                          \
        case IR_MATH_EXP2:                                                      \
            MAP(T, T, exp2##suffix(x));                                         \
        case IR_MATH_LOG:                                                       \
            MAP(T, T, log##suffix(x));                                          \
        case IR_MATH_LOG2:                                                      \
            MAP(T, T, log2##suffix(x));                                         \
        case IR_MATH_SQRT:                                                      \
            MAP(T, T, sqrt##suffix(x));                                         \
        case IR_MATH_RSQRT:                                                     \
            MAP(T, T, 1 / sqrt((double)x));                                     \
        case IR_MATH_SIN:                                                       \
            MAP(T, T, sin##suffix(x));                                          \
        case IR_MATH_COS:                                                       \
            MAP(T, T, cos##suffix(x));                                          \
        case IR_MATH_ERF:                                                       \
            MAP(T, T, erf##suffix(x));                                          \
        case IR_MATH_FLOOR:                                                     \
            MAP(T, T, floor##suffix(x));                                        \
        case IR_MATH_CEIL:                                                      \
            MAP(T, T, ceil##suffix(x));                                         \
        }                                                                       \
    }

DEFINE_MATH(math_f32, float, f)
DEFINE_MATH(math_f64, double, )

void tile_math(IrMath math, Tile out, Tile in) {
    if (out.lane == LANE_F32)
        math_f32(math, out, in, in);
    else
        math_f64(math, out, in, in);
}

void tile_call(IrHostFunction *function, Tile out, const Tile *in, int operand_count) {
    uint64_t bits[IR_LIBRARY_MAX_OPERANDS] = {0};
    for (int lane = 0; lane < out.count; lane++) {
        for (int i = 0; i < operand_count; i++)
            bits[i] = tile_bits(in[i], lane);
        tile_set_bits(out, lane, function(bits[0], bits[1], bits[2], bits[3]));
    }
}
