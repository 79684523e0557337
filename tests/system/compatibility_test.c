// The two promises: programs written against a release keep working, and what it stored opens
// whole. tests/data/format-1 has both as the release made or took them.
#include "base/file.h"
#include "base/json.h"
#include "tests/system/tuning.h"

// The sums are of 128 and of 192 rows, each with 16 elements of 192.
#define LAUNCHES "tuned: launched, 393216\nuntuned: refused, 0\nnearest: launched, 589824\n"

static void copy_release(void) {
    assert_status(RUN("cp", "-r", test_root("tests/data/format-1/."), "."), 0);
}

static json_t *runs_of(const char *path) {
    return json_object_get(system_json(path), "runs");
}

// Whether `value` has all that `stored` has. Objects may have gained members.
static bool holds(const json_t *value, json_t *stored) {
    if (json_is_array(stored)) {
        bool same = json_is_array(value) && json_array_size(value) == json_array_size(stored);
        for (size_t i = 0; same && i < json_array_size(stored); i++)
            same = holds(json_array_get(value, i), json_array_get(stored, i));
        return same;
    }
    if (!json_is_object(stored))
        return json_equal(value, stored);
    for (void *at = json_object_iter(stored); at; at = json_object_iter_next(stored, at))
        TRY(holds(json_object_get(value, json_object_iter_key(at)), json_object_iter_value(at)));
    return true;
}

static void assert_keeps_runs(const char *path, const json_t *stored) {
    const json_t *runs = runs_of(path);
    assert_true(json_array_size(stored) > 0);
    for (size_t i = 0; i < json_array_size(stored); i++) {
        bool found = false;
        for (size_t k = 0; k < json_array_size(runs); k++)
            found |= holds(json_array_get(runs, k), json_array_get(stored, i));
        if (!found)
            fail_msg("%s lost part of %s", path,
                     json_line(test_arena(), json_array_get(stored, i)));
    }
}

TEST(released_specs_get_the_same_cases_and_verdicts) {
    copy_release();
    assert_status(TUNE("specs"), 0);
    const json_t *stored = runs_of("results.json"), *runs = runs_of("strop-results.json");
    assert_int_equal(json_array_size(runs), json_array_size(stored));
    for (size_t i = 0; i < json_array_size(stored); i++) {
        json_t *before = json_array_get(stored, i), *now = json_array_get(runs, i);
        static const char *const keys[] = {"spec",  "shape", "variant", "kernel",
                                           "space", "flops", "bytes"};
        for (int k = 0; k < COUNT_OF(keys); k++) {
            json_t *value = json_object_get(before, keys[k]);
            assert_true(!value || holds(json_object_get(now, keys[k]), value));
        }
        for (size_t k = 0; k < json_array_size(json_object_get(before, "candidates")); k++) {
            const char *status = arena_format(arena, "candidates.%zu.status", k);
            assert_true(json_equal(system_json_at(now, status), system_json_at(before, status)));
        }
    }
}

TEST(released_results_survive_a_merge_and_a_later_tune) {
    copy_release();
    const json_t *stored = runs_of("results.json");
    assert_status(STROP("merge", "results.json", "gpu-results.json", "--out", "merged.json"), 0);
    assert_keeps_runs("merged.json", stored);
    assert_keeps_runs("merged.json", runs_of("gpu-results.json"));
    assert_status(TUNE("specs/sum.json", "--shape", "n=32", "--out", "results.json"), 0);
    assert_keeps_runs("results.json", stored);
    assert_int_equal(json_array_size(runs_of("results.json")), json_array_size(stored) + 1);
}

TEST(released_results_are_recognised_as_the_same_case) {
    copy_release();
    tuning_use_emulator(90);
    assert_status(STROP("tune", "specs/product.json", "--out", "gpu-results.json"), 0);
    assert_int_equal(json_array_size(runs_of("gpu-results.json")), 1);
}

TEST(released_results_are_reported_and_compared) {
    copy_release();
    Outcome outcome = STROP("report", "results.json", "--csv", "-");
    assert_status(outcome, 0);
    const json_t *stored = runs_of("results.json");
    for (size_t i = 0; i < json_array_size(stored); i++)
        assert_contains(outcome.out, json_line(arena, system_json_at(json_array_get(stored, i),
                                                                     "winner.time_us")));
    outcome = STROP("compare", "bench.json", "bench.json");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "3 unchanged");
}

TEST(released_winners_file_gives_its_configs_and_survives_an_update) {
    copy_release();
    const char *file = "winners/AMD_EPYC.json";
    json_t *stored = runs_of(file);
    assert_status(STROP("bench", "specs", TUNING_FLAGS, "--winners", file, "--processes", "1"), 0);
    json_t *timed = runs_of("strop-bench.json");
    assert_int_equal(json_array_size(timed), json_array_size(stored));
    assert_true(json_equal(system_json_at(timed, "5.winner.config"),
                           system_json_at(stored, "5.winner.config")));
    assert_status(STROP("merge", "results.json", "gpu-results.json", "--out-dir", "winners"), 0);
    assert_int_equal(json_array_size(runs_of(file)), json_array_size(stored));
    assert_status(STROP("merge", file, "--out", "merged.json"), 0);
    assert_int_equal(json_array_size(runs_of("merged.json")), json_array_size(stored));
    assert_status(TUNE("specs/sum.json", "--shape", "n=32", "--out-dir", "winners"), 0);
    assert_true(json_array_size(runs_of(file)) >= json_array_size(stored));
}

TEST(released_c_program_launches_the_released_bundle) {
    system_require_program("cc");
    copy_release();
    tuning_use_emulator(90);
    assert_status(RUN("cc", "program.c", test_built("libstrop.so.0"),
                      arena_format(arena, "-Wl,-rpath,%s", test_built("")), "-o", "program"),
                  0);
    Outcome outcome = RUN(test_path("program"), "product.strop");
    assert_status(outcome, 0);
    assert_string_equal(outcome.out,
                        "K c BM=64,BN=64,BK=64,num_stages=2,strop_schedule=producer\n" LAUNCHES);
}

TEST(released_c_program_builds_against_the_current_header_and_exported_source) {
    system_require_program("cc");
    const char *headers = system_require_cuda_headers();
    copy_release();
    assert_status(RUN("cp", test_root("launcher/library/strop.h"), "."), 0);
    assert_status(RUN("cc", "-Wall", "-Wextra", "-Werror", "-c", "program.c"), 0);
    tuning_use_emulator(90);
    assert_status(STROP("tune", "specs/product.json"), 0);
    assert_status(STROP("export", "strop-results.json", "--format", "c", "--out", "product.c"), 0);
    assert_status(RUN("cc", "-DGENERATED", "-isystem", headers, "program.c", "product.c",
                      test_built("stand-in.so"), "-o", "program"),
                  0);
    assert_string_equal(RUN(test_path("program")).out, LAUNCHES);
}

TEST(released_python_program_prints_the_same) {
    const char *python = system_require_python("import torch, triton");
    copy_release();
    system_import_strop();
    Outcome outcome = RUN(python, "-B", "program.py");
    assert_status(outcome, 0);
    assert_string_equal(outcome.out, "9900.0 True 2\nok ok\nsum {'n': 64} {'BLOCK': 16} True\n2\n");
}

TEST(released_shell_program_runs) {
    copy_release();
    assert_status(RUN("sh", "program.sh", system_strop_path()), 0);
}

TEST(released_flags_are_all_still_taken) {
    char *lines = arena_string(arena, test_read(test_root("tests/data/format-1/flags.txt")));
    for (char *line; (line = strsep(&lines, "\n")) && *line;) {
        Outcome help = STROP(strsep(&line, " "), "--help");
        assert_status(help, 0);
        for (const char *flag; (flag = strsep(&line, " "));)
            if (!strstr(help.out, arena_format(arena, "  %s\n", flag)))
                assert_contains(help.out, arena_format(arena, "  %s ", flag));
    }
}
