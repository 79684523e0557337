// Operations of several launches.
#include "base/file.h"
#include "base/text.h"
#include "tests/system/verdicts.h"
#include "tests/unit/launcher/device_checks.h"

// Single quotes stand for double ones, and @ for the file of kernels.
static const char *write_spec(const char *keys) {
    Text text = {.arena = test_arena()};
    for (const char *at = arena_format(test_arena(), "{%s}", keys); *at; at++) {
        if (*at == '@')
            text_format(&text, "%s:", test_root("tests/data/steps/kernels.py"));
        else
            text_append_bytes(&text, *at == '\'' ? "\"" : at, 1);
    }
    return test_write("steps.json", text_string(&text));
}

// y += sum(x), through a table that depends on the block.
static const char *sum_spec(const char *space) {
    return write_spec(arena_format(
        test_arena(),
        "'shapes': [{'n': 96}], 'space': %s, 'args': {'count': 'cdiv(n, BLOCK)',"
        "'x': {'dtype': 'fp32', 'shape': ['n']}, 'y': {'dtype': 'fp32', 'shape': [1]},"
        "'table': {'dtype': 'int32', 'shape': ['count'], 'role': 'scratch'},"
        "'parts': {'dtype': 'fp32', 'shape': ['count'], 'role': 'scratch'}},"
        "'reference': {'config': {'BLOCK': 16, 'FLAW': 0}}, 'steps': ["
        "{'kernel': '@starts', 'grid': ['count'], 'setup': true},"
        "{'kernel': '@partial_sums', 'grid': ['count']},"
        "{'kernel': '@accumulate', 'grid': [1], 'args': {'n': 'count', 'num_warps': 1}}]",
        space));
}

static const char SOUND[] = "{'BLOCK': [16, 64], 'FLAW': [0]}";

static json_t *expect_verdicts(const char *target) {
    return verdicts_expect(test_arena(), "tune", sum_spec("{'BLOCK': [16, 64], 'FLAW': [0, 1, 2]}"),
                           target, 0, "ok wrong fault ok wrong fault");
}

TEST(steps_are_verified_as_one) {
    json_t *run = expect_verdicts("cpu");
    assert_string_equal(verdicts_text(run, "kernel.function"), "partial_sums");
    assert_string_equal(verdicts_text(run, "reference.kind"), "interpreter");
    const char *folder = verdicts_text(run, "candidates.1.reproducer");
    assert_status(RUN("sh", path_join(test_arena(), folder, "repeat.sh")), 1);
}

TEST(steps_run_in_the_interpreter) {
    expect_verdicts("interpreter");
}

TEST(gpu_steps_are_verified_as_one) {
    system_require_gpu();
    expect_verdicts("cuda");
}

TEST(large_steps_take_their_reference_from_plain_builds) {
    assert_status(RUN("env", "STROP_INTERPRET_SECONDS=0", system_strop_path(), "check",
                      sum_spec("{'BLOCK': [64], 'FLAW': [0, 1]}"), "--target", "cpu", "--out",
                      "results.json"),
                  1);
    json_t *run = system_json_at(system_json(test_path("results.json")), "runs.0");
    assert_string_equal(verdicts_text(run, "reference.kind"), "device");
    assert_string_equal(verdicts_text(run, "candidates.0.status"), "ok");
    assert_string_equal(verdicts_text(run, "candidates.1.status"), "wrong");
    assert_contains(verdicts_text(run, "notes.0"), "unchecked by the interpreter");
}

// The stand-in driver gives every launch a time that does not depend on this machine's load.
static double time_of_spins(const char *first, const char *second) {
    const char *spec = write_spec(arena_format(
        test_arena(),
        "'args': {'counter': {'dtype': 'int32', 'shape': [1], 'role': 'scratch'}, 'rounds': 1},"
        "'steps': [{'kernel': '@spin', 'grid': [1]%s}, {'kernel': '@spin', 'grid': [1]%s},"
        "{'kernel': '@spin', 'grid': [1]}]",
        first, second));
    json_t *run = verdicts_expect(test_arena(), "tune", spec, "cuda", 0, "ok");
    return json_number_value(system_json_at(run, "winner.time_us"));
}

TEST(setup_steps_are_not_timed) {
    use_stand_in(13000, 90);
    static const char setup[] = ", 'setup': true";
    double one = time_of_spins(setup, setup);
    assert_true(one > 0);
    assert_float_equal(time_of_spins("", ""), 3 * one, one / 100);
    Outcome outcome = STROP("export", "results.json", "--format", "bundle", "--out", "x.bundle");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "is left out: it has steps");
}

TEST(steps_serve_run_compile_and_bench) {
    const char *spec = sum_spec(SOUND);
    assert_status(STROP("run", spec, "--target", "cpu", "--save", "saved"), 0);
    assert_true(file_exists(test_path("saved/y.npy")));
    Outcome outcome = STROP("compile", spec, "--target", "cpu");
    assert_contains(outcome.out, "compiled starts(");
    assert_contains(outcome.out, "compiled accumulate(");
    outcome = STROP("compile", spec, "--emit", "object", "--out", "steps.o");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "a binary holds one kernel");
    verdicts_expect(test_arena(), "tune", spec, "cpu", 0, "ok ok");
    assert_status(STROP("bench", spec, "--winners", "results.json", "--processes", "2", "--target",
                        "cpu", "--cache", "warm"),
                  0);
}

TEST(bad_steps_are_refused) {
    static const char *const cases[][2] = {
        {"[]", "a list of 1 to 64 launches"},
        {"[{'kernel': '@spin', 'grid': [1]}], 'grid': [1]", "either `steps`, or"},
        {"[{'kernel': '@spin'}]", "steps[0].grid"},
        {"[{'kernel': '@absent', 'grid': [1]}]", "steps[0].kernel"},
        {"[{'kernel': '@spin', 'grid': [1], 'setup': true}]", "a step that is not `setup`"},
        {"[{'kernel': '@spin', 'grid': [1]}, {'kernel': '@spin', 'grid': [1], 'setup': true}]",
         "before the first timed one"},
        {"[{'kernel': '@spin', 'grid': [1], 'args': {'round': 2}}]", "unknown parameter 'round'"},
        {"[{'kernel': '@spin', 'grid': [1], 'args': {'counter': {'dtype': 'int32', 'shape': "
         "[1]}}}]",
         "the spec's own `args`"},
        {"[{'kernel': '@spin', 'grid': [1]}, {'kernel': '@starts', 'grid': [1]}]",
         "steps[1].args: starts has a parameter 'table'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *spec = write_spec(arena_format(
            test_arena(),
            "'args': {'counter': {'dtype': 'int32', 'shape': [1]}, 'rounds': 1}, 'steps': %s",
            cases[i][0]));
        Outcome outcome = STROP("check", spec, "--target", "cpu");
        assert_status(outcome, 2);
        assert_contains(outcome.err, cases[i][1]);
    }
}
