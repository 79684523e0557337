// Nothing is lost, and nothing stale is kept.
#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/random.h"
#include "tests/system/tuning.h"

#include <signal.h>
#include <stdlib.h>

static void expect_work(Outcome outcome, int compiled, int verified, int timed) {
    assert_status(outcome, 0);
    assert_int_equal(tuning_count(outcome, "compiled"), compiled);
    assert_int_equal(tuning_count(outcome, "verified"), verified);
    assert_int_equal(tuning_count(outcome, "newly timed"), timed);
}

static void edit(const char *file, const char *old, const char *new) {
    const char *text = test_read(test_path(file)), *at = strstr(text, old);
    assert_non_null(at);
    test_write(file, arena_format(test_arena(), "%.*s%s%s", (int)(at - text), text, new,
                                  at + strlen(old)));
}

static PathList cached(const char *pattern) {
    PathList paths = {0};
    path_match(test_arena(), path_join(test_arena(), test_path("cache"), pattern), &paths);
    return paths;
}

static int count_journalled(const char *kind) {
    Arena arena = {0};
    PathList journals = {0};
    path_match(&arena, path_join(&arena, getenv("STROP_CACHE"), "journals/*/*"), &journals);
    const char *mark = arena_format(&arena, "\"kind\": \"%s\"", kind);
    int count = 0;
    for (int i = 0; i < journals.count; i++)
        for (const char *at = file_read(&arena, journals.items[i], 1 << 26, NULL, &(Error){0});
             at && (at = strstr(at, mark)); at++)
            count++;
    arena_release(&arena);
    return count;
}

TEST(resume_adding_one_config_compiles_one) {
    expect_work(TUNE(tuning_many(12)), 12, 12, 12);
    const char *first = test_read(test_path("strop-results.json"));
    Outcome repeat = TUNE("strided.json");
    expect_work(repeat, 0, 0, 0);
    assert_int_equal(tuning_count(repeat, "samples"), 0);
    assert_string_equal(test_read(test_path("strop-results.json")), first);
    expect_work(TUNE(tuning_many(13)), 1, 1, 1);
    expect_work(TUNE("strided.json", "--fresh"), 0, 13, 13);
}

TEST(resume_an_edit_invalidates_exactly_what_it_affects) {
    const char *add =
        tuning_spec("add", "'grid': ['cdiv(n, BLOCK)'], 'space': {'BLOCK': [16, 32, 64]}");
    const char *other = tuning_many(2);
    expect_work(TUNE(add, other), 5, 5, 5);
    edit("kernels.py", "import triton\n", "import triton  # a remark\n\n");
    expect_work(TUNE(add, other), 0, 0, 0);
    edit("kernels.py", "value + 1", "value + 3"); // a helper of `add`
    expect_work(TUNE(add, other), 3, 3, 3);
    edit(other, "\"fp32\",", "\"fp32\", \"fill\": \"ones\",");
    expect_work(TUNE(add, other), 0, 2, 2);
    edit(other, "[\"PROGRAMS\"]", "[\"PROGRAMS + PROGRAMS // 2\"]"); // changes one config's grid
    expect_work(TUNE(add, other), 0, 1, 1);
}

TEST(resume_never_joins_verdicts_against_different_references) {
    const char *spec = tuning_spec("scaled", "'space': {'FACTOR': [2, 3]}");
    assert_status(TUNE(spec, "--config", "FACTOR=2"), 0);
    assert_status(TUNE(spec, "--config", "FACTOR=3"), 0);
    for (int round = 0; round < 2; round++) {
        assert_status(TUNE(spec), 1);
        assert_string_equal(tuning_statuses(), "disputed disputed");
    }
    assert_status(TUNE(spec, "--config", "FACTOR=2"), 0);
}

TEST(resume_remembers_that_no_config_writes_everything) {
    assert_status(TUNE(tuning_spec("half", "'space': {'START': [0, 32]}")), 1);
    assert_status(TUNE(tuning_spec("half", "'space': {'START': [0, 32, 96]}")), 1);
    assert_string_equal(tuning_statuses(), "disputed disputed disputed");
}

TEST(resume_notices_an_edit_that_changes_only_the_reference) {
    const char *spec =
        tuning_spec("scaled", "'space': {'FACTOR': [2]}, 'reference': {'config': {'FACTOR': 2.0}}");
    assert_status(TUNE(spec), 0);
    edit("kernels.py", "* FACTOR", "* (5 if isinstance(FACTOR, float) else FACTOR)");
    assert_status(TUNE(spec), 1);
    assert_string_equal(tuning_statuses(), "wrong");
}

TEST(resume_rebuilds_a_damaged_cache) {
    expect_work(TUNE(tuning_many(3)), 3, 3, 3);
    assert_ok(file_write(cached("builds/*").items[0], "junk", 4, error));
    expect_work(TUNE("strided.json"), 1, 0, 0);
    assert_ok(file_write(cached("journals/*/*").items[0], "junk\n{}", 7, error));
    expect_work(TUNE("strided.json"), 0, 3, 3);
    test_set_environment("STROP_CACHE_MB", "0");
    assert_status(TUNE(tuning_many(4)), 0);
    assert_int_equal(cached("*/*").count, 0);
}

TEST(resume_times_again_under_another_compiler) {
    expect_work(TUNE(tuning_many(2)), 2, 2, 2);
    // The same program, but for the linker's hash of it.
    size_t bytes = 0;
    char *program = file_read(arena, system_strop_path(), 1 << 30, &bytes, error);
    char *note = memmem(program, bytes, "\3\0\0\0GNU", 8);
    assert_non_null(note);
    note[8] ^= 1;
    assert_ok(file_write(test_path("newer"), program, bytes, error));
    assert_status(RUN("chmod", "+x", "newer"), 0);
    assert_status(RUN("ln", "-s", path_join(arena, path_folder(arena, system_strop_path()), "lib")),
                  0);
    expect_work(RUN(test_path("newer"), "tune", "strided.json", TUNING_FLAGS), 2, 2, 2);
    assert_contains(tuning_text("runs.0.notes.0"), "stale");
}

TEST(resume_after_a_full_disk) {
    Outcome full = TUNE(tuning_many(2), "--out", "/dev/full");
    assert_status(full, 3);
    assert_contains(full.err, "No space left");
    assert_contains(full.out, "winner");
    expect_work(TUNE("strided.json"), 0, 0, 0);
    test_set_environment("STROP_CACHE", test_path("strided.json/cache"));
    Outcome uncached = TUNE("strided.json");
    expect_work(uncached, 2, 2, 2);
    assert_contains(uncached.err, "warning");
}

TEST(resume_after_ctrl_c_repeats_no_measurement) {
    enum { CONFIGS = 30 };
    Process *tuner = TUNING_START("tune", tuning_many(CONFIGS), "--target", "cpu");
    for (double deadline = clock_now() + 60; !count_journalled("time"); clock_sleep(0.002))
        assert_true(clock_now() < deadline);
    kill(tuner->id, SIGINT);
    Outcome outcome;
    assert_true(process_wait(tuner, clock_now() + 10, &outcome));
    assert_status(outcome, 130);
    tuning_expect_no_orphans();
    int verified = count_journalled("verdict"), timed = count_journalled("time");
    expect_work(STROP("tune", "strided.json", "--target", "cpu"), 0, CONFIGS - verified,
                CONFIGS - timed);
}

TEST(resume_lets_two_tuners_share_a_cache_and_results) {
    const char *spec = tuning_many(4);
    Process *tuners[] = {TUNING_START("tune", spec, TUNING_FLAGS),
                         TUNING_START("tune", spec, TUNING_FLAGS),
                         TUNING_START("tune", spec, TUNING_FLAGS, "--shape", "n=128")};
    for (int i = 0; i < COUNT_OF(tuners); i++) {
        Outcome outcome;
        assert_true(process_wait(tuners[i], clock_now() + 60, &outcome));
        assert_status(outcome, 0);
    }
    assert_int_equal(json_array_size(tuning_result("runs")), 2);
    expect_work(TUNE(spec), 0, 0, 0);
}

// STROP_SOAK_KILLS sets the number of kills.
TEST(resume_after_a_kill_at_any_moment) {
    const char *wanted = getenv("STROP_SOAK_KILLS");
    const char *spec =
        tuning_spec("add", "'grid': ['n // BLOCK'], 'shapes': [{'n': 96}, {'n': 128}], "
                           "'space': {'BLOCK': [64, 32, 24, 16, 8]}");
    Random random = {1};
    double start = clock_now();
    assert_status(TUNE(spec), 0);
    double whole = clock_now() - start;
    for (long kills = wanted ? strtol(wanted, NULL, 10) : 4; kills > 0;) {
        folder_remove(test_path("cache"));
        folder_remove(test_path("strop-results.json"));
        Process *tuner = TUNING_START("tune", spec, TUNING_FLAGS);
        clock_sleep(whole * random_uniform(&random));
        kill(tuner->id, SIGKILL);
        Outcome outcome;
        assert_true(process_wait(tuner, clock_now() + 10, &outcome));
        kills -= outcome.signal == SIGKILL;
        tuning_expect_no_orphans();
        assert_status(TUNE(spec), 0);
        assert_int_equal(json_integer_value(tuning_result("runs.0.shape.n")), 96);
        assert_string_equal(tuning_statuses(), "wrong ok compile_error ok ok");
        assert_int_equal(json_array_size(tuning_result("runs.1.candidates")), 5);
        assert_true(json_number_value(tuning_result("runs.1.winner.time_us")) > 0);
    }
}
