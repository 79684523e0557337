#include "base/fill_formula.h"
#include "tests/unit/unit.h"

#include <math.h>

enum { COUNT = 400000 };

static double *make(Fill fill) {
    double *values = ARENA_ARRAY(test_arena(), double, COUNT);
    fill_elements(&fill, DTYPE_FP64, 0, COUNT, values);
    return values;
}

TEST(fill_normal_is_standard_and_seeds_are_unrelated) {
    const double *values = make((Fill){.kind = FILL_NORMAL});
    const double *other = make((Fill){.kind = FILL_NORMAL, .seed = 1});
    double mean = 0, square = 0, tail = 0, across = 0, along = 0;
    for (int i = 0; i < COUNT; i++) {
        mean += values[i] / COUNT;
        square += values[i] * values[i] / COUNT;
        tail += (fabs(values[i]) > 3) / (double)COUNT;
        across += values[i] * other[i] / COUNT;
        along += values[i] * values[(i + 1) % COUNT] / COUNT;
    }
    assert_true(fabs(mean) < 0.006 && fabs(square - 1) < 0.01 && fabs(tail - 0.0027) < 0.0004);
    assert_true(fabs(across) < 0.006 && fabs(along) < 0.006);
}

TEST(fill_normal_is_finite_at_the_extremes) {
    const uint64_t extremes[] = {0, UINT64_MAX, 0x7fffffff, 0xffffffff80000000};
    for (int i = 0; i < COUNT_OF(extremes); i++)
        assert_true(fabsf(fill_normal(extremes[i])) < 7);
}

TEST(fill_ranges_are_half_open_and_covered) {
    const double *whole = make((Fill){.kind = FILL_INTEGERS, .first = -2, .span = 5});
    const double *real = make((Fill){.kind = FILL_UNIFORM, .low = -2, .high = 3});
    int counts[2][5] = {0};
    for (int i = 0; i < COUNT; i++) {
        assert_true(whole[i] >= -2 && whole[i] <= 2 && whole[i] == floor(whole[i]));
        assert_true(real[i] >= -2 && real[i] < 3);
        counts[0][(int)whole[i] + 2]++;
        counts[1][(int)(real[i] + 2)]++;
    }
    for (int i = 0; i < 10; i++)
        assert_in_range(counts[i / 5][i % 5], COUNT / 5 - 1200, COUNT / 5 + 1200);
}

TEST(fill_makes_any_part_alone) {
    Fill fill = {.kind = FILL_NORMAL, .seed = 3};
    uint16_t *part = ARENA_ARRAY(arena, uint16_t, COUNT);
    fill_elements(&fill, DTYPE_FP16, 1ULL << 33, COUNT, part);
    for (uint64_t i = 0; i < COUNT; i += 7)
        assert_int_equal(part[i], fill_element(&fill, DTYPE_FP16, (1ULL << 33) + i));
}
