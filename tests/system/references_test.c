// References that the spec names, and tolerances.
#include "tests/system/verdicts.h"

#include <stdlib.h>

// The first config is wrong by 0.01.
static const char *scale_spec(Arena *arena, const char *keys) {
    return verdicts_spec(
        arena, "scale",
        arena_format(arena,
                     "'shapes': [{'n': 1000}], 'grid': ['cdiv(n, BLOCK)'],"
                     "'args': {'x': {'dtype': 'fp32', 'shape': ['n']}, 'factor': 1.5,"
                     "         'y': {'dtype': 'fp32', 'shape': ['n']}},"
                     "'space': {'BIAS': [0.01, 0.0], 'BLOCK': [128]}, %s",
                     keys));
}

static void expect_first_wrong(Arena *arena, const char *reference, const char *kind) {
    const char *spec = scale_spec(arena, arena_format(arena, "'reference': %s", reference));
    json_t *run = verdicts_expect(arena, "check", spec, "cpu", 1, "wrong ok");
    assert_string_equal(verdicts_text(run, "reference.kind"), kind);
}

static void expect_refusal(Arena *arena, const char *reference, const char *message) {
    const char *spec = scale_spec(arena, arena_format(arena, "'reference': %s", reference));
    Outcome outcome = STROP("check", spec, "--target", "cpu");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "scale.json");
    assert_contains(outcome.err, message);
}

TEST(reference_config_rejects_a_wrong_first_config) {
    expect_first_wrong(arena, "{'config': {'BIAS': 0.0}}", "interpreter");
}

TEST(reference_in_c) {
    system_require_program("cc");
    expect_first_wrong(arena, "{'c': '@/references.c:scale'}", "c");
    expect_refusal(arena, "{'c': '@/references.c:misnamed'}", "asks for the tensor \"z\"");
    expect_refusal(arena, "{'c': '@/references.c:absent'}", "void absent(const StropCall *)");
    expect_refusal(arena, "{'c': '@/references.c:crashes'}", "SIGSEGV");
    test_write("broken.c", "void scale(void) { syntax }");
    expect_refusal(arena, "{'c': 'broken.c:scale'}", "broken.c:1");
}

static void expect_edit_noticed(Arena *arena, const char *reference, const char *file,
                                const char *form) {
    const char *spec = scale_spec(arena, arena_format(arena, "'reference': %s", reference));
    test_write(file, arena_format(arena, "%s 0.0\n", form));
    verdicts_expect(arena, "check", spec, "cpu", 1, "wrong ok");
    test_write(file, arena_format(arena, "%s 0.01\n", form));
    verdicts_expect(arena, "check", spec, "cpu", 1, "ok wrong");
}

TEST(reference_in_c_follows_an_edit_of_its_header) {
    system_require_program("cc");
    test_write("outer.h", "#include \"inner.h\"\n");
    test_write("biased.c",
               "#include \"outer.h\"\n#include \"strop_reference.h\"\n"
               "void scale(const StropCall *call) {\n"
               "    StropTensor x = strop_tensor(call, \"x\"), y = strop_tensor(call, \"y\");\n"
               "    for (int i = 0; i < 1000; i++)\n"
               "        strop_set(&y, i, 1.5 * strop_get(&x, i) + BIAS);\n}\n");
    expect_edit_noticed(arena, "{'c': 'biased.c:scale'}", "inner.h", "#define BIAS");
}

TEST(reference_in_python_follows_an_edit_of_its_import) {
    system_require_python("import numpy");
    test_write("parts/__init__.py", "from .inner import BIAS\n");
    test_write("biased.py",
               "def scale(x):\n    import parts\n    return {'y': x * 1.5 + parts.BIAS}\n");
    expect_edit_noticed(arena, "{'python': 'biased.py:scale'}", "parts/inner.py", "BIAS =");
}

TEST(reference_in_c_needs_a_compiler) {
    test_set_environment("CC", "no-such-compiler");
    const char *spec = scale_spec(arena, "'reference': {'c': '@/references.c:scale'}");
    Outcome outcome = STROP("check", spec, "--target", "cpu");
    assert_status(outcome, 3);
    assert_contains(outcome.err, "needs a C compiler");
}

TEST(reference_in_python) {
    system_require_python("import numpy");
    expect_first_wrong(arena, "{'python': '@/references.py:scale'}", "python");
    expect_refusal(arena, "{'python': '@/references.py:misnamed'}", "expected one of the tensors");
    expect_refusal(arena, "{'python': '@/references.py:raises'}", "no such answer");
}

TEST(reference_in_files_follows_the_seed) {
    const char *spec = scale_spec(arena, "'reference': {'config': {'BIAS': 0.0}}");
    assert_status(STROP("run", spec, "--target", "interpreter", "--config", "BIAS=0.0", "--save",
                        test_path("saved")),
                  0);
    expect_first_wrong(arena, "{'files': {'y': 'saved/y.npy'}}", "files");
    assert_status(STROP("check", spec, "--target", "cpu", "--config", "BIAS=0.0"), 0);
    assert_status(STROP("check", spec, "--target", "cpu", "--config", "BIAS=0.0", "--seed", "1"),
                  1);
}

TEST(tolerance_replaces_the_derived_bound) {
    verdicts_expect(arena, "check", scale_spec(arena, "'tolerance': {'rtol': 0, 'atol': 0.02}"),
                    "cpu", 0, "ok ok");
    verdicts_expect(arena, "check",
                    scale_spec(arena, "'tolerance': {'y': {'rtol': 0, 'atol': 0.005}}"), "cpu", 1,
                    "disputed disputed");
}

static const char *overwriting_spec(Arena *arena, const char *role) {
    return verdicts_spec(arena, "double_by_way_of",
                         arena_format(arena,
                                      "'grid': [1], 'space': {'THROUGH_X': [false, true]},"
                                      "'args': {'x': {%s 'dtype': 'fp32', 'shape': [16]},"
                                      "'y': {'dtype': 'fp32', 'shape': [16]}}",
                                      role));
}

TEST(an_input_that_one_config_overwrites_is_disputed_until_it_is_scratch) {
    json_t *run =
        verdicts_expect(arena, "check", overwriting_spec(arena, ""), "cpu", 1, "disputed disputed");
    assert_contains(verdicts_text(run, "candidates.0.reason"), "\"role\": \"scratch\"");
    verdicts_expect(arena, "check", overwriting_spec(arena, "'role': 'scratch',"), "cpu", 0,
                    "ok ok");
}

TEST(reference_config_that_faults_is_bad_input) {
    const char *spec = verdicts_spec(
        arena, "overrun",
        "'shapes': [{'n': 101}], 'grid': [1], 'space': {'INDEX': [1]},"
        "'args': {'x': {'dtype': 'fp32', 'shape': ['n']}, 'y': {'dtype': 'fp32', 'shape': ['n']},"
        "         'REACH': 0}, 'reference': {'config': {'INDEX': 3}}");
    Outcome outcome = STROP("check", spec, "--target", "cpu");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "reference: the config cannot be interpreted");
}
