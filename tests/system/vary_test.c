// `strop check --vary`.
#include "base/npy.h"
#include "tests/system/verdicts.h"

static Outcome vary(Arena *arena, const char *kernel, const char *body) {
    return STROP("check", "--vary", "--target", "interpreter", "--out", "results.json",
                 verdicts_spec_in(arena, "tests/data/races", kernel, body));
}

static Outcome vary_row_sums(Arena *arena, int mode, const char *fill, const char *where) {
    return vary(arena, "row_sums",
                arena_format(arena,
                             "'shapes': [{'n': 64}], 'grid': [4], 'where': [%s], 'reference': "
                             "{'config': {'MODE': 0}},"
                             "'args': {'x': {'dtype': 'fp32', 'shape': [4, 'n'], 'fill': %s}, 'y': "
                             "{'dtype': 'fp32', 'shape': [4]}},"
                             "'space': {'B': [16], 'MODE': [%d]}",
                             where, fill, mode));
}

TEST(vary_finds_a_dropped_tail_and_shrinks_it) {
    Outcome outcome = vary_row_sums(arena, 1, "'normal'", "'n > 16'");
    assert_status(outcome, 1);
    assert_contains(outcome.out, "shrunk to n=17, with B=16,MODE=1");
    assert_contains(outcome.out, "overflows from n=715827883 on");
    json_t *shrunk = system_json_at(system_json(test_path("results.json")), "runs.1");
    assert_string_equal(verdicts_text(shrunk, "candidates.0.status"), "wrong");
}

TEST(vary_keeps_to_the_shapes_that_where_allows) {
    Outcome outcome = vary_row_sums(arena, 1, "'normal'", "'n % B == 0'");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "3 other shapes checked, 0 failed");
}

TEST(vary_keeps_a_division_exact_that_gives_a_side) {
    Outcome outcome = vary(arena, "look_up",
                           "'shapes': [{'n': 32}], 'grid': ['cdiv(n, 4)'], 'args': {'C': 4, "
                           "'table': {'dtype': 'fp32', 'shape': [8, 4]},"
                           "'indices': {'dtype': 'int32', 'shape': ['n']}, 'y': {'dtype': 'fp32', "
                           "'shape': ['n // 4', 4]}}");
    assert_status(outcome, 0);
    assert_lacks(outcome.out, " 0 other shapes");
}

TEST(vary_repeats_a_file_to_fit) {
    float values[4 * 64];
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = (float)(i + 1);
    Tensor tensor = {DTYPE_FP32, 2, .shape = {4, 64}, .strides = {64, 1}};
    assert_ok(npy_write_tensor(test_path("x.npy"), &tensor, values, error));
    Outcome outcome = vary_row_sums(arena, 0, "{'file': 'x.npy'}", "");
    assert_status(outcome, 0);
    assert_lacks(outcome.out, "did not apply");
    tensor = (Tensor){DTYPE_FP32, 2, .shape = {2, 66}, .strides = {66, 1}};
    assert_ok(npy_read_repeated(test_path("x.npy"), &tensor, values, error));
    assert_true(values[65] == 2 && values[66] == 65);
    tensor.dtype = DTYPE_BOOL;
    assert_false(npy_read_repeated(test_path("x.npy"), &tensor, values, &(Error){0}));
}

TEST(vary_does_not_blame_the_kernel_for_indices_made_for_another_size) {
    Outcome outcome = vary(
        arena, "look_up",
        "'shapes': [{'V': 16}], 'grid': [32], 'args': {'C': 4, 'table': {'dtype': 'fp32', 'shape': "
        "['V', 4]},"
        "'indices': {'dtype': 'int32', 'shape': [32]}, 'y': {'dtype': 'fp32', 'shape': [32, 4]}}");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "the indices in 'indices' were made for other sizes");
}

TEST(vary_fails_a_listed_shape_that_overflows_without_running_it) {
    Outcome outcome =
        vary(arena, "copy_rows",
             "'shapes': [{'R': 30000000, 'C': 4096}], 'grid': ['R'], 'space': {'MODE': ['rows']},"
             "'args': {'x': {'dtype': 'int8', 'shape': ['R', 'C']}, 'y': {'dtype': 'int8', "
             "'shape': ['R', 'C']}},"
             "'where': ['C == 4096', 'R > 10000']");
    assert_status(outcome, 1);
    assert_contains(outcome.out, "a 32-bit offset overflows at this shape");
    assert_contains(outcome.out, "overflows from R=524289 on");
}
