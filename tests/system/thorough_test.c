// Bugs that a comparison on one draw of inputs, within derived bounds, would let through; and
// checks that could not fail.
#include "base/text.h"
#include "tests/system/tuning.h"
#include "tests/system/verdicts.h"

#define FP8_MATRIX "{'dtype': 'fp8e4m3', 'shape': [16, 'K'], 'fill': {'uniform': [-1, 1]}}"
#define FP8_OPERANDS                                                                       \
    "'shapes': [{'K': 8192}], 'grid': [1], 'args': {'a': " FP8_MATRIX ", 'b': " FP8_MATRIX \
    ", 'c': {'dtype': 'bf16', 'shape': [16, 16]}},"
#define ROWS                                                                                   \
    "'shapes': [{'C': 100}], 'grid': [8], 'args': {'x': {'dtype': 'fp32', 'shape': [8, 'C']}," \
    "'y': {'dtype': 'fp32', 'shape': [8]}},"

static double resolution_of(json_t *run) {
    return json_number_value(system_json_at(run, "reference.resolution"));
}

static void check_delta_rule(Arena *arena, const char *target) {
    const char *spec = verdicts_spec(
        arena, "delta_rule",
        "'shapes': [{'T': 250}], 'grid': [1], 'args': {'k': {'dtype': 'bf16', 'shape': ['T', 32]},"
        "'v': {'dtype': 'bf16', 'shape': ['T', 32]}, 'state': {'dtype': 'fp32', 'shape': [32, "
        "32]}},"
        "'space': [{'UNROLL': 1, 'GAIN': 1}, {'UNROLL': 5, 'GAIN': 1}, {'UNROLL': 4, 'GAIN': 1},"
        "          {'UNROLL': 1, 'GAIN': 1.02}], 'reference': {'config': {'UNROLL': 1, 'GAIN': "
        "1}}");
    json_t *run = verdicts_expect(arena, "check", spec, target, 1, "ok ok wrong wrong");
    assert_string_equal(verdicts_text(run, "candidates.3.cause"), "differs from the reference");
    assert_in_range(resolution_of(run) * 1000, 1, 50);
}

TEST(a_recurrence_gets_measured_bounds_in_the_interpreter) {
    check_delta_rule(arena, "interpreter");
}

ON_EACH_DEVICE(a_recurrence_gets_measured_bounds_from_plain_builds) {
    test_set_environment("STROP_INTERPRET_SECONDS", "0");
    check_delta_rule(arena, target);
}

// 512 programs add into fp16, forwards, backwards or scattered; the last config is 10% off.
ON_EACH_DEVICE(a_long_sum_by_narrow_atomics_is_right_in_any_order) {
    const char *spec = verdicts_spec(
        arena, "narrow_total",
        "'grid': [512], 'args': {'x': {'dtype': 'fp32', 'shape': [512, 1024]},"
        "'y': {'dtype': 'fp16', 'shape': [1024], 'fill': 'zeros'}},"
        "'space': [{'STEP': 1, 'GAIN': 1}, {'STEP': 511, 'GAIN': 1}, {'STEP': 149, 'GAIN': 1},"
        "          {'STEP': 1, 'GAIN': 1.1}], 'reference': {'config': {'STEP': 1, 'GAIN': 1}}");
    verdicts_expect(arena, "check", spec, target, 1, "ok ok ok wrong");
}

TEST(one_term_dropped_from_an_fp8_sum_shows_in_ideal_arithmetic) {
    const char *spec =
        verdicts_spec(arena, "short_product",
                      FP8_OPERANDS "'space': {'BK': [128, 256], 'DROPPED': [0, 1]},"
                                   "'reference': {'config': {'BK': 128, 'DROPPED': 0}}");
    json_t *run = verdicts_expect(arena, "check", spec, "interpreter", 1, "ok wrong ok wrong");
    assert_string_equal(verdicts_text(run, "candidates.1.cause"), "differs in ideal arithmetic");
    assert_contains(verdicts_text(run, "notes.0"), "the check is coarse");
    spec = verdicts_spec(arena, "short_product",
                         FP8_OPERANDS "'space': {'BK': [128], 'DROPPED': [0, 1]}");
    verdicts_expect(arena, "check", spec, "interpreter", 1, "disputed disputed");
}

TEST(an_external_reference_settles_a_difference_in_ideal_arithmetic) {
    const char *spec = verdicts_spec(arena, "short_product",
                                     FP8_OPERANDS "'space': {'BK': [128], 'DROPPED': [0]}");
    assert_status(STROP("run", spec, "--target", "interpreter", "--save", "saved"), 0);
    spec = verdicts_spec(arena, "short_product",
                         FP8_OPERANDS "'space': {'BK': [128, 256], 'DROPPED': [1, 0]},"
                                      "'reference': {'files': {'c': 'saved/c.npy'}}");
    json_t *run = verdicts_expect(arena, "check", spec, "interpreter", 1, "wrong ok wrong ok");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "which the reference bears out");
}

TEST(a_constant_that_is_rounded_otherwise_is_no_difference) {
    const char *spec = verdicts_spec(
        arena, "tenth",
        "'grid': [1], 'space': {'NARROW': [true, false]}, 'reference': {'config': {'NARROW': "
        "true}},"
        "'args': {'x': {'dtype': 'bf16', 'shape': [128]}, 'y': {'dtype': 'bf16', 'shape': [128]}}");
    json_t *run = verdicts_expect(arena, "check", spec, "interpreter", 0, "ok ok");
    assert_null(system_json_at(run, "notes.0"));
}

// Whichever is faster, only one may win, and the journal must remember why.
ON_EACH_DEVICE(a_winner_that_fails_on_other_inputs_gives_way) {
    const char *spec = verdicts_spec(arena, "row_extreme",
                                     ROWS "'space': {'PADDING': [0.0, 1e-9], 'LARGEST': [true]},"
                                          "'reference': {'config': {'PADDING': -1e30}}");
    json_t *run = verdicts_expect(arena, "tune", spec, target, 1, "wrong wrong");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "second distribution");
    spec = verdicts_spec(arena, "row_maximum",
                         ROWS "'space': {'PADDING': [0.0, 1e-9, -1e9]},"
                              "'reference': {'config': {'PADDING': -1e30}}");
    run = verdicts_expect(arena, "tune", spec, target, 0, "wrong wrong ok");
    assert_true(json_number_value(system_json_at(run, "winner.config.PADDING")) == -1e9);
    assert_contains(STROP("tune", spec, "--target", target).out, "resolution of the check: exact");
    assert_contains(STROP("report", "strop-results.json").out, "Resolution");
}

TEST(fp8_inputs_get_a_second_distribution_unless_they_are_multiplied) {
    const char *spec = verdicts_spec(
        arena, "row_extreme",
        "'shapes': [{'C': 100}], 'grid': [8], 'args': {'x': {'dtype': 'fp8e4m3', 'shape': [8, "
        "'C']},"
        "'y': {'dtype': 'fp32', 'shape': [8]}}, 'space': {'PADDING': [0.0], 'LARGEST': [true]},"
        "'reference': {'config': {'PADDING': -448.0}}");
    json_t *run = verdicts_expect(arena, "tune", spec, "interpreter", 1, "wrong");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "second distribution");
    spec = verdicts_spec(arena, "short_product",
                         FP8_OPERANDS "'space': {'BK': [128], 'DROPPED': [0]}");
    assert_contains(STROP("check", spec, "--target", "interpreter").out,
                    "not checked on a second distribution of inputs: an fp8 product");
}

TEST(a_reference_in_files_is_said_to_have_no_second_distribution) {
    const char *spec =
        verdicts_spec(arena, "row_extreme", ROWS "'space': {'PADDING': [0.0], 'LARGEST': [true]}");
    assert_status(STROP("run", spec, "--target", "interpreter", "--save", "saved"), 0);
    spec = verdicts_spec(arena, "row_extreme",
                         ROWS "'space': {'PADDING': [0.0], 'LARGEST': [true]},"
                              "'reference': {'files': {'y': 'saved/y.npy'}}");
    json_t *run = verdicts_expect(arena, "check", spec, "interpreter", 0, "ok");
    assert_contains(verdicts_text(run, "notes.0"), "the reference's files hold for one set");
}

TEST(configs_that_all_fault_get_no_note_on_their_outputs) {
    const char *spec = verdicts_spec(
        arena, "row_extreme",
        "'shapes': [{'C': 100}], 'grid': [9], 'args': {'x': {'dtype': 'fp32', 'shape': [1, 50]},"
        "'y': {'dtype': 'fp32', 'shape': [9]}}, 'space': {'PADDING': [0.0], 'LARGEST': [true]}");
    assert_null(system_json_at(verdicts_expect(arena, "check", spec, "interpreter", 1, "fault"),
                               "notes.0"));
}

ON_EACH_DEVICE(an_fp8_output_gets_a_last_place_only_near_a_tie) {
    const char *spec =
        verdicts_spec(arena, "quantise",
                      "'grid': [1], 'args': {'x': {'dtype': 'fp32', 'shape': [1024]},"
                      "'y': {'dtype': 'fp8e4m3', 'shape': [1024]}}, 'space': {'GAIN': [1.0, 0.97]},"
                      "'reference': {'config': {'GAIN': 1.0}}");
    json_t *run = verdicts_expect(arena, "check", spec, target, 1, "ok wrong");
    assert_string_equal(verdicts_text(run, "candidates.1.cause"), "differs from the reference");
    assert_in_range(resolution_of(run) * 1000, 10, 40);
}

TEST(a_sorted_table_keeps_its_signs) {
    const char *spec = verdicts_spec(
        arena, "ramp", "'grid': [1], 'args': {'y': {'dtype': 'fp32', 'shape': [16]}}");
    assert_status(STROP("run", spec, "--target", "interpreter", "--save", "saved"), 0);
    spec = verdicts_spec(
        arena, "bucketise",
        "'grid': [1], 'args': {'x': {'dtype': 'fp32', 'shape': [64]},"
        "'edges': {'dtype': 'fp32', 'shape': [16], 'fill': {'file': 'saved/y.npy'}},"
        "'y': {'dtype': 'int32', 'shape': [64]}}, 'reference': {'c': '@/references.c:bucketise'}");
    verdicts_expect(arena, "check", spec, "interpreter", 0, "ok");
}

TEST(a_constant_input_and_a_partly_written_output_get_notes) {
    const char *spec = verdicts_spec(
        arena, "row_extreme",
        "'shapes': [{'C': 100}], 'grid': [4], 'args': {'x': {'dtype': 'fp32', 'shape': [8, 'C'], "
        "'fill': 'ones'},"
        "'y': {'dtype': 'fp32', 'shape': [8]}}, 'space': {'PADDING': [0.0], 'LARGEST': [true]}");
    const char *out = STROP("check", spec, "--target", "interpreter").out;
    assert_contains(out, "the input x is all 1,");
    assert_contains(out, "only part of y is written");
}

TEST(tensors_past_the_first_64_get_notes_too) {
    Text names = {.arena = arena}, args = {.arena = arena};
    for (int i = 0; i < 70; i++) {
        text_format(&names, "unused%d, ", i);
        text_format(&args, "\"unused%d\": {\"dtype\": \"fp32\", \"shape\": [1]}, ", i);
    }
    const char *source = test_write(
        "many.py", arena_format(arena,
                                "import triton\nimport triton.language as tl\n"
                                "@triton.jit\ndef many(%sx, y):\n    tl.store(y, tl.load(x))\n",
                                text_string(&names)));
    const char *path =
        test_write("many.json",
                   arena_format(arena,
                                "{\"kernel\": \"%s:many\", \"grid\": [1], \"args\": {%s"
                                "\"x\": {\"dtype\": \"fp32\", \"shape\": [8], \"fill\": \"ones\"},"
                                "\"y\": {\"dtype\": \"fp32\", \"shape\": [8]}}}",
                                source, text_string(&args)));
    const char *out = STROP("check", path, "--target", "interpreter").out;
    assert_contains(out, "the input x is all 1,");
    assert_contains(out, "only part of y is written");
    assert_contains(out, "with over 64 tensors");
}

TEST(a_fault_of_compiled_code_points_at_a_hint) {
    const char *spec =
        verdicts_spec(arena, "evenly_masked_copy",
                      "'grid': [1], 'args': {'n': 19, 'x': {'dtype': 'fp32', 'shape': ['n']},"
                      "'y': {'dtype': 'fp32', 'shape': [64]}}");
    json_t *run = verdicts_expect(arena, "check", spec, "cpu", 1, "fault");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "a hint such as that at line");
}

TEST(check_tries_inputs_of_either_sign) {
    const char *spec = verdicts_spec(arena, "row_extreme",
                                     ROWS "'space': {'PADDING': [1e30, 0.0], 'LARGEST': [false]},"
                                          "'reference': {'config': {'PADDING': 1e30}}");
    verdicts_expect(arena, "check", spec, "interpreter", 1, "ok wrong");
}

TEST(packed_integers_get_all_their_bits_but_indices_stay_valid) {
    const char *spec = verdicts_spec(
        arena, "high_halves",
        "'grid': [1], 'space': {'MASK': [15, 7]}, 'reference': {'config': {'MASK': 15}}, 'args': {"
        "'packed': {'dtype': 'uint8', 'shape': [128]}, 'y': {'dtype': 'uint8', 'shape': [128]}}");
    verdicts_expect(arena, "check", spec, "interpreter", 1, "ok wrong");
    spec = verdicts_spec(
        arena, "gather",
        "'shapes': [{'n': 64}], 'grid': [1], 'space': {'BLOCK': [64, 128]}, 'args': {"
        "'table': {'dtype': 'fp32', 'shape': [8]}, 'rows': {'dtype': 'int32', 'shape': ['n']},"
        "'y': {'dtype': 'fp32', 'shape': ['n']}}");
    json_t *run = verdicts_expect(arena, "check", spec, "interpreter", 0, "ok ok");
    assert_contains(verdicts_text(run, "notes.0"), "rows holds the default integers");
    assert_null(system_json_at(run, "notes.1"));
}

TEST(bench_names_the_case_of_a_note_that_others_lack) {
    const char *noted = verdicts_spec(
        arena, "gather",
        "'shapes': [{'n': 64}], 'grid': [1], 'space': {'BLOCK': [64]}, 'args': {"
        "'table': {'dtype': 'fp32', 'shape': [8]}, 'rows': {'dtype': 'int32', 'shape': ['n']},"
        "'y': {'dtype': 'fp32', 'shape': ['n']}}");
    const char *plain = verdicts_spec(
        arena, "high_halves",
        "'grid': [1], 'space': {'MASK': [15]}, 'args': {"
        "'packed': {'dtype': 'uint8', 'shape': [128]}, 'y': {'dtype': 'uint8', 'shape': [128]}}");
    assert_status(STROP("tune", noted, plain, "--target", "cpu"), 0);
    Outcome outcome = STROP("bench", noted, plain, "--target", "cpu", "--processes", "1");
    assert_contains(outcome.out, "gather n=64: rows holds the default integers");
}

TEST(a_check_that_could_not_fail_yields_no_ok) {
    static const struct {
        const char *way, *fill, *more, *reason;
    } cases[] = {
        {"chaotic", "{'uniform': [0.1, 0.9]}", "'grid': [1]", "zeros would pass"},
        {"root", "{'uniform': [-2, -1]}", "'grid': [1]", "y is NaN"},
        {"root", "'zeros'", "'grid': [1]", "every output of the reference is zero"},
        {"root", "'ones'", "'grid': [0]", "writes nothing"},
        {"root", "'ones'", "'grid': [1], 'tolerance': {'atol': 1.5}", "zeros would pass"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *spec =
            verdicts_spec(arena, "iterated",
                          arena_format(arena,
                                       "'space': {'WAY': ['%s']}, 'args': {'x': {'dtype': 'fp32', "
                                       "'shape': [128], 'fill': %s},"
                                       "'y': {'dtype': 'fp32', 'shape': [128]}}, %s",
                                       cases[i].way, cases[i].fill, cases[i].more));
        json_t *run = verdicts_expect(arena, "tune", spec, "interpreter", 1, "disputed");
        assert_string_equal(verdicts_text(run, "candidates.0.cause"), "the inputs prove nothing");
        assert_contains(verdicts_text(run, "candidates.0.reason"), cases[i].reason);
    }
}

TEST(an_output_that_is_zero_but_for_rounding_is_only_a_note) {
    const char *spec = verdicts_spec(
        arena, "centred",
        "'grid': [8], 'space': {'num_warps': [4]}, 'args': {'x': {'dtype': 'fp32', 'shape': [8, "
        "128]},"
        "'y': {'dtype': 'fp32', 'shape': [8, 128]}, 'rest': {'dtype': 'fp32', 'shape': [8]}}");
    json_t *run = verdicts_expect(arena, "check", spec, "interpreter", 0, "ok");
    assert_contains(verdicts_text(run, "notes.0"), "rest is zero but for rounding");
}

TEST(precision_is_judged_on_the_specs_own_inputs) {
    const char *spec = verdicts_spec(
        arena, "difference_of_sums",
        "'grid': [3], 'space': {'NARROW': [false, true]}, 'reference': {'config': {'NARROW': "
        "false}},"
        "'args': {'x': {'dtype': 'fp32', 'shape': [24576]}, 'y': {'dtype': 'bf16', 'shape': [3]}}");
    verdicts_expect(arena, "check", spec, "interpreter", 0, "ok ok");
}

TEST(a_write_between_a_tensors_elements_is_wrong_even_in_the_first_config) {
    const char *spec = verdicts_spec(
        arena, "padded_rows",
        "'shapes': [{'C': 10}], 'grid': [4], 'space': {'MASKED': [false, true]}, 'args': {"
        "'x': {'dtype': 'fp32', 'shape': [4, 16]}, 'y': {'dtype': 'fp32', 'shape': [4, 'C'], "
        "'strides': [16, 1]}}");
    json_t *run = verdicts_expect(arena, "check", spec, "interpreter", 1, "wrong ok");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "the padding of y at element 10");
}

TEST(a_reference_that_omits_an_output_is_blamed) {
    const char *spec = verdicts_spec(arena, "row_extreme",
                                     ROWS "'space': {'PADDING': [-1e30], 'LARGEST': [true]}");
    assert_status(STROP("run", spec, "--target", "interpreter", "--save", "saved"), 0);
    spec = verdicts_spec(arena, "row_extreme",
                         ROWS "'space': {'PADDING': [-1e30], 'LARGEST': [true]},"
                              "'reference': {'files': {'x': 'saved/x.npy'}}");
    json_t *run = verdicts_expect(arena, "check", spec, "interpreter", 1, "wrong");
    assert_string_equal(verdicts_text(run, "candidates.0.cause"), "the reference omits an output");
}

TEST(a_reference_that_ignores_its_inputs_is_not_held_to_other_ones) {
    system_require_program("cc");
    test_write("saved.c", "#include \"strop_reference.h\"\nvoid saved(const StropCall *call) {\n"
                          "    StropTensor y = strop_tensor(call, \"y\");\n"
                          "    for (int i = 0; i < 8; i++) strop_set(&y, i, 1);\n}\n");
    const char *spec = verdicts_spec(
        arena, "row_extreme",
        "'shapes': [{'C': 100}], 'grid': [8], 'space': {'PADDING': [-1e30], 'LARGEST': [true]},"
        "'args': {'x': {'dtype': 'bf16', 'shape': [8, 'C'], 'fill': {'uniform': [-1, 1]}},"
        "'y': {'dtype': 'fp32', 'shape': [8]}}, 'reference': {'c': 'saved.c:saved'}, 'tolerance': "
        "{'atol': 0.2}");
    json_t *run = verdicts_expect(arena, "check", spec, "interpreter", 0, "ok");
    assert_contains(verdicts_text(run, "notes.1"), "the reference gives the same outputs");
}

TEST(compare_holds_the_head_to_the_base_in_ideal_arithmetic) {
    const char *source = test_read(test_root("tests/data/runner/kernels.py"));
    const char *cut = strstr(source, "K - DROPPED");
    test_write("base/kernels.py", source);
    test_write("head/kernels.py", arena_format(arena, "%.*sK - 1 - DROPPED%s", (int)(cut - source),
                                               source, cut + strlen("K - DROPPED")));
    static const char keys[] = "{'kernel': 'kernels.py:short_product', " FP8_OPERANDS
                               "'space': {'BK': [128], 'DROPPED': [0]}}";
    Outcome outcome = STROP("compare", tuning_write("base/s.json", keys),
                            tuning_write("head/s.json", keys), TUNING_FLAGS, "--processes", "3");
    assert_status(outcome, 1);
    assert_contains(outcome.out, "with all rounding switched off");
}
