// The commands tune, check, compile and merge, as a user meets them.
#include "base/file.h"
#include "base/json.h"
#include "tests/system/tuning.h"
#include "tests/unit/launcher/device_checks.h"

static const char *add_spec(const char *more) {
    return tuning_spec("add",
                       arena_format(test_arena(),
                                    "'grid': ['cdiv(n, BLOCK)'], 'space': {'BLOCK': [16, 32]}%s%s",
                                    *more ? ", " : "", more));
}

TEST(tune_lists_candidates_in_order_and_counts_the_rest) {
    Outcome outcome = TUNE(add_spec("'space': {'BLOCK': [32, 16, 8, 24], 'num_warps': [8, 64, 1]}, "
                                    "'where': ['BLOCK > 8'], 'bytes': '8 * n'"),
                           "--profile");
    assert_status(outcome, 0);
    assert_string_equal(tuning_statuses(),
                        "ok pruned ok ok pruned ok compile_error pruned compile_error");
    assert_string_equal(json_line(arena, tuning_result("runs.0.candidates.3.config")),
                        "{\"BLOCK\": 16, \"num_warps\": 8}");
    assert_string_equal(json_line(arena, tuning_result("runs.0.space")),
                        "{\"total\": 12, \"excluded\": 3, \"unvisited\": 0}");
    assert_contains(tuning_text("runs.0.candidates.6.reason"), "kernels.py:14");
    assert_true(json_number_value(tuning_result("runs.0.winner.time_us")) > 0);
    assert_int_equal(tuning_count(outcome, "compiled"), 2); // the CPU has no warps
    assert_contains(outcome.out, "GB/s");
    assert_contains(outcome.out, "3 pruned: num_warps");
    assert_contains(outcome.out, "front end");
    assert_contains(outcome.err, "target cpu");
    assert_lacks(outcome.err, "\r");
}

TEST(tune_compiles_once_for_shapes_with_one_specialisation) {
    Outcome outcome = TUNE(add_spec("'shapes': [{'n': {'each': [64, 128, 33, 35]}}]"));
    assert_status(outcome, 0);
    assert_int_equal(json_array_size(tuning_result("runs")), 4);
    assert_int_equal(tuning_count(outcome, "compiled"), 4);
    assert_int_equal(tuning_count(outcome, "verified"), 8);
}

TEST(tune_without_a_winner_still_writes_results) {
    assert_status(TUNE(add_spec("'where': ['BLOCK > n']")), 1);
    assert_true(json_is_null(tuning_result("runs.0.winner")));
    assert_contains(tuning_text("runs.0.notes.0"), "excludes every config");
    assert_status(TUNE(add_spec(""), "--config", "BLOCK=3"), 1);
    assert_string_equal(tuning_statuses(), "compile_error");
}

TEST(tune_lets_scratch_grow_with_the_config) {
    assert_status(
        TUNE(tuning_spec("split_sum",
                         "'args': {'x': {'dtype': 'fp32', 'shape': ['n']}, "
                         "'partial': {'dtype': 'fp32', 'shape': ['SPLIT'], 'role': 'scratch'}, "
                         "'total': {'dtype': 'fp32', 'shape': [], 'fill': 'zeros'}}, "
                         "'grid': 'SPLIT', 'space': {'SPLIT': [1, 8]}")),
        0);
    assert_string_equal(tuning_statuses(), "ok ok");
}

TEST(tune_searches_within_a_budget_and_repeats_for_free) {
    const char *const strategies[] = {"random", "model"};
    for (int i = 0; i < COUNT_OF(strategies); i++) {
        assert_status(TUNE(tuning_many(60), "--search", strategies[i], "--budget", "8"), 0);
        assert_string_equal(tuning_statuses(), "ok ok ok ok ok ok ok ok");
        assert_string_equal(tuning_text("runs.0.search.strategy"), strategies[i]);
        assert_int_equal(json_integer_value(tuning_result("runs.0.space.unvisited")), 52);
        Outcome again = TUNE("strided.json", "--search", strategies[i], "--budget", "8");
        assert_int_equal(tuning_count(again, "samples"), 0);
    }
    assert_status(TUNE(tuning_many(4000), "--budget", "0.2s"), 0);
    assert_true(json_integer_value(tuning_result("runs.0.space.unvisited")) > 0);
}

TEST(check_times_nothing_and_takes_a_folder) {
    add_spec("");
    test_write("package.json", "{\"name\": \"not a spec\"}");
    assert_status(STROP("check", ".", "--target", "interpreter"), 0);
    assert_false(file_exists(test_path("strop-results.json")));
    tuning_spec("scaled", "'space': {'FACTOR': [2, 3]}, 'reference': {'config': {'FACTOR': 3}}");
    assert_status(STROP("check", ".", "--target", "cpu", "--out", "strop-results.json"), 1);
    assert_string_equal(tuning_text("runs.1.candidates.0.status"), "wrong");
    assert_null(tuning_result("runs.1.candidates.1.time_us"));
}

TEST(compile_emits_each_stage) {
    static const char *const stages[][3] = {
        {"cpu", "ir", "kernel add("},   {"cpu", "mlir", "llvm.func"},
        {"cpu", "llvm", "define "},     {"cpu", "asm", "ret"},
        {"cpu", "object", "ELF"},       {"cuda", "llvm", "nvptx64"},
        {"cuda", "ptx", ".target sm_"}, {"interpreter", "ir", "kernel add("}};
    for (int i = 0; i < COUNT_OF(stages); i++) {
        Outcome outcome = STROP("compile", add_spec(""), "--target", stages[i][0], "--emit",
                                stages[i][1], "--check-ir");
        assert_status(outcome, 0);
        assert_contains(outcome.out, stages[i][2]);
    }
    assert_contains(STROP("compile", "add.json", "--dump-passes").err, "kernel add(");
    Outcome refused = STROP("compile", "add.json", "--config", "BLOCK=3");
    assert_status(refused, 1);
    assert_contains(refused.err, "kernels.py:14");
    system_require_ptxas();
    assert_status(
        STROP("compile", "add.json", "--arch", "sm_90", "--emit", "cubin", "--out", "a/b"), 0);
    assert_contains(test_read(test_path("a/b")), "ELF");
    assert_contains(STROP("compile", "--all", "add.json", "--arch", "sm_80").out, "BLOCK=32  ok: ");
}

TEST(compile_all_fills_the_cache_for_tune) {
    assert_status(STROP("compile", "--all", add_spec(""), "--target", "cpu"), 0);
    assert_int_equal(tuning_count(TUNE("add.json"), "compiled"), 0);
}

TEST(compile_all_fills_the_cache_for_a_gpu_elsewhere) {
    system_require_ptxas();
    const char *spec = tuning_spec("anything", "'args': {'a': 1}, 'space': {'num_warps': [1, 2]}");
    assert_int_equal(tuning_count(STROP("compile", "--all", spec, "--arch", "sm_90"), "compiled"),
                     2);
    use_stand_in(99000, 90);
    Outcome outcome = STROP("tune", spec, "--target", "cuda");
    assert_status(outcome, 0);
    assert_int_equal(tuning_count(outcome, "compiled"), 0);
}

TEST(shards_merge_into_the_whole) {
    add_spec("'shapes': [{'n': {'from': 16, 'to': 48, 'step': 16}}]");
    assert_status(TUNE("add.json", "--shard", "0/2", "--out", "0.json"), 0);
    assert_status(TUNE("add.json", "--shard", "1/2", "--out", "1.json"), 0);
    Outcome partial = STROP("merge", "0.json", "--out", "strop-results.json");
    assert_status(partial, 1);
    assert_contains(partial.err, "shard 1/2");
    assert_false(file_exists(test_path("strop-results.json")));
    assert_status(STROP("merge", "1.json", "0.json", "1.json", "--out", "strop-results.json"), 0);
    for (int i = 0; i < 3; i++)
        assert_int_equal(
            json_integer_value(tuning_result(arena_format(arena, "runs.%d.shape.n", i))),
            16 * (i + 1));
    assert_null(tuning_result("runs.3"));
    assert_status(TUNE("add.json", "--config", "BLOCK=8", "--out", "other.json"), 0);
    assert_status(TUNE("add.json", "--config", "BLOCK=4", "--out", "third.json"), 0);
    Outcome conflict = STROP("merge", "third.json", "other.json", "--out", "both.json");
    assert_status(conflict, 1);
    assert_contains(conflict.err, "add n=16");
}

TEST(usage_errors_exit_with_2_and_say_what_was_expected) {
    add_spec("");
    test_write("newer.json", "{\"format\": 7, \"runs\": []}");
    static const char *const cases[][5] = {
        {"did you mean 'tune'?", "tnue"},
        {"expected SPEC...", "tune"},
        {"absent.json", "tune", "absent.json"},
        {"did you mean '--jobs'?", "tune", "add.json", "--job=2"},
        {"expected cpu|cuda|interpreter", "tune", "add.json", "--target=gpu"},
        {"--timeout needs a value", "tune", "add.json", "--timeout"},
        {"at least 1", "check", "add.json", "--jobs=0"},
        {"--budget: expected", "tune", "add.json", "--budget=soon"},
        {"--shard: expected", "tune", "add.json", "--shard=2/2"},
        {"unknown name 'n'", "tune", "add.json", "--shape=m=4"},
        {"will not overwrite", "tune", "add.json", "--out=add.json"},
        {"format 7", "tune", "add.json", "--out=newer.json"},
        {"--arch: expected", "compile", "add.json", "--arch=sm_70"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Outcome outcome = system_strop(&cases[i][1]);
        assert_status(outcome, 2);
        assert_contains(outcome.err, cases[i][0]);
    }
    assert_false(file_exists(test_path("strop-results.json")));
}

TEST(every_command_has_help_with_an_example) {
    const char *line = strstr(STROP("--help").out, "Commands:\n");
    int count = 0;
    for (; (line = strchr(line, '\n') + 1)[0] == ' '; count++) {
        const char *name = arena_substring(arena, line + 2, strcspn(line + 2, " "));
        Outcome outcome = STROP(name, "--help");
        assert_status(outcome, 0);
        assert_contains(strstr(outcome.out, "Example:"), arena_format(arena, "strop %s", name));
    }
    assert_true(count >= 4);
}

TEST(brief_kernels_are_timed_with_their_code_cached_whoever_ran_before) {
    test_set_environment("STAND_IN_FETCH_NANOSECONDS", "300");
    tuning_use_emulator(90);
    assert_status(STROP("tune", test_root("configs/convert.json"), "--shape", "n=2048", "--config",
                        "BLOCK=1024", "--rounds", "5"),
                  0);
    assert_true(json_array_size(tuning_result("runs.0.candidates")) > 1);
    assert_float_equal(json_number_value(tuning_result("runs.0.winner.high_us")), 2, 1e-3);
    assert_float_equal(json_number_value(tuning_result("runs.0.winner.time_us")), 2, 1e-3);
}
