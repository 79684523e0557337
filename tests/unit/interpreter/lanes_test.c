#include "compiler/interpreter/lanes.h"

#include "tests/unit/unit.h"

#include <math.h>

static const DType NARROW_FLOATS[] = {DTYPE_FP8E4M3, DTYPE_FP8E5M2, DTYPE_FP16, DTYPE_BF16};

static Tile new_tile(DType dtype, int count) {
    return (Tile){ARENA_ARRAY(test_arena(), uint64_t, count), count, lane_of(dtype), dtype};
}

static Tile lane_with(DType dtype, uint64_t bits) {
    Tile tile = new_tile(dtype, 1);
    tile_set_bits(tile, 0, bits);
    tile_decode(tile);
    return tile;
}

static uint64_t cast_bits(DType to, DType from, uint64_t bits, bool toward_zero) {
    Tile result = new_tile(to, 1);
    tile_cast(result, lane_with(from, bits), toward_zero);
    tile_encode(result);
    return tile_bits(result, 0);
}

static double cast_value(DType to, DType from, double value, bool toward_zero) {
    return dtype_to_double(to, cast_bits(to, from, dtype_from_double(from, value), toward_zero));
}

TEST(interpreter_widens_every_narrow_float_and_gets_its_bits_back) {
    for (int i = 0; i < COUNT_OF(NARROW_FLOATS); i++) {
        DType dtype = NARROW_FLOATS[i];
        Tile tile = new_tile(dtype, 1 << dtype_bits(dtype));
        for (int bits = 0; bits < tile.count; bits++)
            tile_set_bits(tile, bits, (uint64_t)bits);
        tile_decode(tile);
        for (int bits = 0; bits < tile.count; bits++) {
            double expected = dtype_to_double(dtype, (uint64_t)bits);
            assert_true(isnan(expected) ? isnan(tile_real(tile, bits))
                                        : tile_real(tile, bits) == expected);
        }
        tile_encode(tile);
        for (int bits = 0; bits < tile.count; bits++)
            assert_int_equal(tile_bits(tile, bits), bits);
    }
}

// Ties, and the doubles on either side of them, are where a second rounding would show.
TEST(interpreter_rounds_once_around_every_tie) {
    for (int i = 0; i < COUNT_OF(NARROW_FLOATS); i++) {
        DType dtype = NARROW_FLOATS[i];
        for (uint64_t bits = 0; isfinite(dtype_to_double(dtype, bits + 1));
             bits += 1 + bits / 2048) {
            double low = dtype_to_double(dtype, bits);
            double high = dtype_to_double(dtype, bits + 1);
            double tie = (low + high) / 2;
            assert_true(cast_value(dtype, DTYPE_FP32, tie, false) == (bits % 2 ? high : low));
            assert_true(cast_value(dtype, DTYPE_FP64, -nextafter(tie, 0), false) == -low);
            assert_true(cast_value(dtype, DTYPE_FP64, nextafter(tie, INFINITY), false) == high);
            assert_true(cast_value(dtype, DTYPE_FP64, nextafter(high, 0), true) == low);
            if (bits > 0x7f00)
                break;
        }
    }
}

TEST(interpreter_casts_at_the_ends_of_ranges) {
    static const struct {
        DType to, from;
        double value, expected;
        bool toward_zero;
    } CASES[] = {
        {DTYPE_FP16, DTYPE_FP32, 65520, INFINITY, false},
        {DTYPE_FP16, DTYPE_FP32, 1e9, 65504, true},
        {DTYPE_FP16, DTYPE_FP32, -INFINITY, -INFINITY, true},
        {DTYPE_FP8E4M3, DTYPE_FP32, INFINITY, 448, false},
        {DTYPE_FP8E5M2, DTYPE_FP16, -65504, -57344, false},
        {DTYPE_BF16, DTYPE_INT32, 0x1010001, 0x1020000, false},
        {DTYPE_INT32, DTYPE_FP32, 3e9, INT32_MAX, false},
        {DTYPE_INT32, DTYPE_FP32, -3e9, INT32_MIN, false},
        {DTYPE_INT32, DTYPE_FP32, NAN, 0, false},
        {DTYPE_UINT32, DTYPE_FP32, -5, 0, false},
        {DTYPE_INT8, DTYPE_FP32, 200.9, -56, false},
        {DTYPE_INT64, DTYPE_FP64, -1e30, -0x1p63, false},
        {DTYPE_UINT64, DTYPE_INT8, -1, 0x1p64, false},
        {DTYPE_INT64, DTYPE_UINT32, UINT32_MAX, UINT32_MAX, false},
        {DTYPE_BOOL, DTYPE_FP32, NAN, 1, false},
        {DTYPE_BOOL, DTYPE_INT64, 0x1p40, 1, false},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        double found = cast_value(CASES[i].to, CASES[i].from, CASES[i].value, CASES[i].toward_zero);
        if (found != CASES[i].expected)
            fail_msg("case %d gave %g", i, found);
    }
}

TEST(interpreter_gives_every_integer_operation_an_answer) {
    static const struct {
        IrOpcode code;
        DType dtype;
        int64_t left, right, expected;
    } CASES[] = {
        {IR_DIVIDE, DTYPE_INT32, INT32_MIN, -1, INT32_MIN},
        {IR_DIVIDE, DTYPE_INT64, 7, 0, 0},
        {IR_DIVIDE, DTYPE_INT8, -7, 2, -3},
        {IR_REMAINDER, DTYPE_INT64, INT64_MIN, -1, 0},
        {IR_REMAINDER, DTYPE_INT16, -7, 2, -1},
        {IR_ADD, DTYPE_INT8, 127, 1, -128},
        {IR_ADD, DTYPE_BOOL, 1, 1, 0},
        {IR_SHIFT_LEFT, DTYPE_INT32, 1, 32, 0},
        {IR_SHIFT_LEFT, DTYPE_UINT8, 255, 4, 240},
        {IR_SHIFT_RIGHT, DTYPE_INT8, -8, -1, -1},
        {IR_SHIFT_RIGHT, DTYPE_UINT64, -1, 64, 0},
        {IR_MULTIPLY_HIGH, DTYPE_INT32, -1, -1, -2},
        {IR_MINIMUM, DTYPE_UINT32, UINT32_MAX, 1, 1},
        {IR_ABS, DTYPE_UINT32, UINT32_MAX, 0, UINT32_MAX},
        {IR_ABS, DTYPE_INT8, -128, 0, -128},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        DType dtype = CASES[i].dtype;
        Tile out = new_tile(dtype, 1);
        tile_arithmetic(CASES[i].code, false, out,
                        (Tile[]){lane_with(dtype, dtype_from_integer(dtype, CASES[i].left)),
                                 lane_with(dtype, dtype_from_integer(dtype, CASES[i].right))});
        if (tile_integer(out, 0) != CASES[i].expected)
            fail_msg("case %d gave %lld", i, (long long)tile_integer(out, 0));
    }
}
