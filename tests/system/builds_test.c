// `strop bench`, `compare` and `export` build as `strop tune` does: in workers, and cached.
#include "base/file.h"
#include "base/toolkit.h"
#include "tests/system/tuning.h"

#define QUICKLY TUNING_FLAGS, "--processes", "1"

// The real ptxas, except that each assembly adds its worker to `calls` and then runs `first`.
static void wrap_ptxas(const char *first, Error *error) {
    test_set_environment("STROP_PTXAS", NULL);
    system_require_ptxas();
    Ptxas real;
    assert_ok(toolkit_find_ptxas(test_arena(), 0, 90, &real, error));
    const char *script = arena_format(test_arena(),
                                      "#!/bin/sh\n"
                                      "[ \"$1\" = --version ] || { echo $PPID >> calls; %s; }\n"
                                      "exec '%s' \"$@\"\n",
                                      first, real.path);
    test_set_environment("STROP_PTXAS", test_write("ptxas", script));
    assert_status(RUN("chmod", "+x", "ptxas"), 0);
}

static const char *text_at(const char *file, const char *path) {
    const char *text = json_string_value(system_json_at(system_json(test_path(file)), path));
    assert_non_null(text);
    return text;
}

// Two sides that are different code.
static void write_sides(void) {
    test_write("base.json",
               test_read(test_path(tuning_spec("scaled", "'space': {'FACTOR': [2]}"))));
    test_write("head.json",
               test_read(test_path(tuning_spec("scaled", "'space': {'FACTOR': [3]}"))));
}

TEST(bench_takes_its_winner_from_the_cache_of_tune) {
    const char *spec = tuning_many(2);
    assert_status(TUNE(spec), 0);
    Outcome outcome = STROP("bench", spec, QUICKLY);
    assert_status(outcome, 0);
    assert_contains(outcome.err, "0 compiled (1 cached)");

    test_set_environment("STROP_CACHE", path_join(arena, test_write("a file", ""), "cache"));
    outcome = STROP("bench", spec, QUICKLY);
    assert_status(outcome, 0);
    assert_contains(outcome.err, "1 compiled (0 cached)");
    assert_contains(outcome.err, "not all of this work could be cached");
}

TEST(bench_loses_one_case_to_a_slow_or_greedy_compiler) {
    const char *spec = tuning_spec("unrolled", "'shapes': [{'n': 64}, {'n': 128}], "
                                               "'space': {'ROUNDS': [1, 9000]}");
    tuning_write("strop-results.json",
                 "{'format': 1, 'runs': ["
                 "{'spec': 'unrolled', 'shape': {'n': 64}, 'device': {'name': 'GPU'},"
                 " 'winner': {'config': {'ROUNDS': 9000}, 'time_us': 1}},"
                 "{'spec': 'unrolled', 'shape': {'n': 128}, 'device': {'name': 'GPU'},"
                 " 'winner': {'config': {'ROUNDS': 1}, 'time_us': 1}}]}");
    static const char *const limits[][3] = {{"--compile-timeout", "1", "timeout"},
                                            {"--compile-memory", "60", "crash"}};
    for (int i = 0; i < COUNT_OF(limits); i++) {
        assert_status(STROP("bench", spec, QUICKLY, limits[i][0], limits[i][1]), 1);
        assert_string_equal(text_at("strop-bench.json", "runs.0.candidates.0.status"),
                            limits[i][2]);
        assert_contains(text_at("strop-bench.json", "runs.0.candidates.0.reason"), limits[i][0]);
        assert_string_equal(text_at("strop-bench.json", "runs.1.candidates.0.status"), "ok");
    }
}

TEST(compare_builds_equal_code_once_and_caches_it_with_its_listing) {
    wrap_ptxas("true", error);
    write_sides();
    assert_contains(STROP("compare", "base.json", "base.json", "--static").err,
                    "1 compiled (0 cached)");
    tuning_spec("strided", "'space': {'PROGRAMS': [1]}");
    Outcome first = STROP("compare", "base.json", "strided.json", "--static");
    Outcome again = STROP("compare", "base.json", "strided.json", "--static");
    assert_contains(first.err, "1 compiled (1 cached)");
    assert_contains(again.err, "0 compiled (2 cached)");
    assert_contains(again.out, "instructions");
    assert_string_equal(again.out, first.out);
    assert_string_equal(RUN("grep", "-c", "", "calls").out, "2\n");
}

TEST(compare_runs_as_many_compilers_as_jobs) {
    write_sides();
    wrap_ptxas("true", error);
    assert_status(STROP("compare", "base.json", "head.json", "--static", "--jobs", "1"), 0);
    assert_contains(RUN("uniq", "-c", "calls").out, " 2 ");

    // Neither side is assembled until both are under way.
    assert_status(RUN("rm", "-r", "calls", "cache"), 0);
    wrap_ptxas("until [ $(wc -l < calls) = 2 ]; do sleep 0.05; done", error);
    Outcome outcome = STROP("compare", "base.json", "head.json", "--static", "--jobs", "2",
                            "--compile-timeout", "20");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "passed: 1 inconclusive");
}

TEST(compare_names_the_side_whose_compiler_crashed) {
    write_sides();
    wrap_ptxas("[ $(wc -l < calls) = 2 ] && kill -SEGV $PPID", error);
    Outcome outcome = STROP("compare", "base.json", "head.json", "--static", "--jobs", "1");
    assert_status(outcome, 1);
    assert_contains(outcome.out, "crash: the compiler was killed by SIGSEGV");

    assert_status(RUN("rm", "-r", "cache"), 0);
    test_write("calls", "one\n");
    outcome = STROP("compare", "base.json", "head.json", "--static", "--jobs", "1");
    assert_contains(outcome.err, "its base was not built: the compiler was killed by SIGSEGV");
}

// A kernel without a loop has no use for stages.
TEST(equal_ptx_is_assembled_once_and_cached_for_each_config) {
    const char *spec =
        tuning_spec("scaled", "'space': {'FACTOR': [2, 3], 'num_stages': [1, 2, 3]}");
    // With one worker the first build is done when the next asks; with six it is under way.
    static const char *const jobs[] = {"1", "6"};
    wrap_ptxas("sleep 0.1", error);
    for (int i = 0; i < COUNT_OF(jobs); i++) {
        assert_status(RUN("rm", "-rf", "calls", "cache"), 0);
        Outcome cold = STROP("compile", "--all", spec, "--arch", "sm_90", "--jobs", jobs[i]);
        assert_status(cold, 0);
        assert_contains(cold.out, "6 compiled (0 cached)");
        assert_string_equal(RUN("grep", "-c", "", "calls").out, "2\n");
        assert_null(strstr(cold.out, " 0 registers"));
        Outcome warm = STROP("compile", "--all", spec, "--arch", "sm_90");
        assert_contains(warm.out, "0 compiled (6 cached)");
        assert_null(strstr(warm.out, " 0 registers"));
    }
}

TEST(export_takes_its_winner_from_the_cache_or_builds_it_in_a_worker) {
    tuning_use_emulator(90);
    assert_status(STROP("tune", tuning_many(1), "--target", "cuda"), 0);
    const char *built = RUN("ls", "-i", "cache/builds").out;
    assert_status(STROP("export", "strop-results.json", "--format", "bundle", "--out", "warm"), 0);
    assert_string_equal(RUN("ls", "-i", "cache/builds").out, built);

    assert_status(RUN("rm", "-r", "cache"), 0);
    assert_status(STROP("export", "strop-results.json", "--format", "bundle", "--out", "cold"), 0);
    assert_contains(built, RUN("ls", "cache/builds").out);
    assert_status(RUN("cmp", "warm", "cold"), 0);
}
