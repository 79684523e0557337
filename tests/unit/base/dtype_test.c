#include "base/dtype.h"
#include "tests/unit/unit.h"

#include <math.h>

static const DType narrow[] = {DTYPE_FP8E4M3, DTYPE_FP8E5M2, DTYPE_FP16, DTYPE_BF16};

TEST(dtype_knows_landmarks) {
    static const struct {
        DType dtype;
        uint64_t bits;
        double value;
    } landmarks[] = {
        {DTYPE_FP16, 0x3c00, 1},
        {DTYPE_FP16, 0x7bff, 65504},
        {DTYPE_FP16, 1, 0x1p-24},
        {DTYPE_FP16, 0xfc00, -INFINITY},
        {DTYPE_BF16, 0xc049, -3.140625},
        {DTYPE_BF16, 1, 0x1p-133},
        {DTYPE_FP8E4M3, 0x7e, 448},
        {DTYPE_FP8E4M3, 0x78, 256},
        {DTYPE_FP8E4M3, 1, 0x1p-9},
        {DTYPE_FP8E5M2, 0x7b, 57344},
        {DTYPE_FP32, 0x3f000000, 0.5},
        {DTYPE_INT8, 0x80, -128},
        {DTYPE_UINT64, 1ULL << 63, 0x1p63},
        {DTYPE_BOOL, 1, 1},
    };
    for (int i = 0; i < COUNT_OF(landmarks); i++) {
        assert_true(dtype_to_double(landmarks[i].dtype, landmarks[i].bits) == landmarks[i].value);
        assert_int_equal(dtype_from_double(landmarks[i].dtype, landmarks[i].value),
                         landmarks[i].bits);
    }
}

TEST(dtype_rounds_every_narrow_value_to_nearest_even) {
    for (int i = 0; i < COUNT_OF(narrow); i++) {
        DType dtype = narrow[i];
        uint64_t sign = 1ULL << (dtype_bits(dtype) - 1);
        for (uint64_t bits = 0; isfinite(dtype_to_double(dtype, bits + 1)); bits++) {
            double low = dtype_to_double(dtype, bits), high = dtype_to_double(dtype, bits + 1);
            double middle = (low + high) / 2;
            assert_true(low < high);
            assert_int_equal(dtype_from_double(dtype, -low), bits | sign);
            assert_int_equal(dtype_from_double(dtype, middle), bits + (bits & 1));
            assert_int_equal(dtype_from_double(dtype, nextafter(middle, 0)), bits);
            assert_int_equal(dtype_from_double(dtype, nextafter(middle, INFINITY)), bits + 1);
        }
        assert_true(isnan(dtype_to_double(dtype, dtype_from_double(dtype, NAN))));
        assert_int_equal(dtype_from_double(dtype, 1e-320), 0);
    }
}

TEST(dtype_saturates_or_overflows) {
    assert_int_equal(dtype_from_double(DTYPE_FP16, 65519.9), 0x7bff);
    assert_int_equal(dtype_from_double(DTYPE_FP16, 65520), 0x7c00);
    assert_int_equal(dtype_from_double(DTYPE_FP8E4M3, -INFINITY), 0xfe);
    assert_int_equal(dtype_from_double(DTYPE_FP8E5M2, 1e9), 0x7b);
    assert_int_equal(dtype_from_double(DTYPE_INT8, -1.9), 0xff);
    assert_int_equal(dtype_from_double(DTYPE_INT8, 300), 0x7f);
    assert_int_equal(dtype_from_double(DTYPE_UINT8, -3), 0);
    assert_int_equal(dtype_from_double(DTYPE_INT32, NAN), 0);
    assert_int_equal(dtype_from_double(DTYPE_INT64, -1e30), 1ULL << 63);
    assert_int_equal(dtype_from_double(DTYPE_UINT64, 0x1p64), UINT64_MAX);
    assert_int_equal(dtype_to_integer(DTYPE_INT16, dtype_from_integer(DTYPE_INT16, 0x18000)),
                     -32768);
}

TEST(dtype_parses_each_library_spelling) {
    const char *const spellings[] = {"fp8e4m3", "tl.float8e4nv", "torch.float8_e4m3fn", "fp8e4nv"};
    DType dtype;
    for (int i = 0; i < COUNT_OF(spellings); i++)
        assert_true(dtype_parse(spellings[i], &dtype) && dtype == DTYPE_FP8E4M3);
    assert_true(dtype_parse("np.uint16", &dtype) && dtype == DTYPE_UINT16);
    assert_false(dtype_parse("float17", &dtype) || dtype_parse("tl.", &dtype));
}
