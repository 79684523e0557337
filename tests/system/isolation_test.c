// A compiler that crashes, hangs or eats memory costs one candidate.
#include "base/clock.h"
#include "base/file.h"
#include "base/toolkit.h"
#include "tests/system/tuning.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>

// The real ptxas, except that its second call first runs `mischief`.
static void stand_in_for_ptxas(const char *mischief, Error *error) {
    test_set_environment("STROP_PTXAS", NULL);
    system_require_ptxas();
    Ptxas real;
    assert_ok(toolkit_find_ptxas(test_arena(), 0, 90, &real, error));
    folder_remove(test_path("calls"));
    folder_remove(test_path("cache"));
    const char *script = arena_format(
        test_arena(),
        "#!/bin/sh\n[ \"$1\" = --version ] || echo >> calls\n"
        "[ \"$1\" != --version ] && [ $(wc -l < calls) = 2 ] && %s\nexec '%s' \"$@\"\n",
        mischief, real.path);
    test_set_environment("STROP_PTXAS", test_write("ptxas", script));
    assert_status(RUN("chmod", "+x", "ptxas"), 0);
}

TEST(isolation_of_a_failing_assembler) {
    static const char *const cases[][3] = {
        {"kill -SEGV $$", "ok crash ok", "SIGSEGV"},
        {"kill -SEGV $PPID", "ok crash ok", "the compiler was killed by SIGSEGV"},
        {"exec sleep 600", "ok timeout ok", "--compile-timeout"},
        {"! tail /dev/zero && echo 'ptxas fatal: Memory allocation failure' >&2 && exit 255",
         "ok crash ok", "memory"},
        {"echo 'ptxas error: no' >&2 && exit 255", "ok compile_error ok", "ptxas error: no"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        stand_in_for_ptxas(cases[i][0], error);
        const char *seconds = strstr(cases[i][1], "timeout") ? "3" : "60";
        Outcome outcome = STROP("compile", "--all", tuning_many(3), "--arch", "sm_90", "--jobs",
                                "1", "--compile-timeout", seconds, "--compile-memory", "300",
                                "--out", "strop-results.json");
        assert_status(outcome, 1);
        assert_string_equal(tuning_statuses(), cases[i][1]);
        assert_contains(tuning_text("runs.0.candidates.1.reason"), cases[i][2]);
        const char *folder = tuning_text("runs.0.candidates.1.reproducer");
        assert_contains(test_read(path_join(arena, folder, "kernel.ir")), "kernel strided(");
    }
    // A failure is not cached, and what succeeded is.
    assert_int_equal(
        tuning_count(STROP("compile", "--all", "strided.json", "--arch", "sm_90"), "compiled"), 1);
}

TEST(isolation_leaves_no_assembler_behind_a_killed_coordinator) {
    stand_in_for_ptxas("touch hanging && exec sleep 600", error);
    Process *tuner =
        TUNING_START("compile", "--all", tuning_many(3), "--arch", "sm_90", "--jobs", "1");
    for (double deadline = clock_now() + 60; !file_exists(test_path("hanging")); clock_sleep(0.005))
        assert_true(clock_now() < deadline);
    kill(tuner->id, SIGKILL);
    assert_true(process_wait(tuner, clock_now() + 10, &(Outcome){0}));
    tuning_expect_no_orphans();
}

static const char *slow_spec(void) {
    return tuning_spec("unrolled",
                       "'space': {'ROUNDS': [9000, 1, 2]}, 'reference': {'config': {'ROUNDS': 1}}");
}

TEST(isolation_of_a_slow_or_greedy_compiler) {
    assert_status(TUNE(slow_spec(), "--compile-timeout", "1"), 0);
    assert_string_equal(tuning_statuses(), "timeout ok ok");
    assert_status(TUNE(slow_spec(), "--compile-memory", "60"), 0);
    assert_string_equal(tuning_statuses(), "crash ok ok");
    assert_contains(tuning_text("runs.0.candidates.0.reason"), "ran out of memory");
}

static pid_t find_child(Arena *arena, pid_t parent, const char *word) {
    Error ignored;
    char *children =
        file_read(arena, arena_format(arena, "/proc/%d/task/%d/children", parent, parent), 1 << 16,
                  NULL, &ignored);
    if (!children)
        skip();
    for (long child; (child = strtol(children, &children, 10));) {
        size_t bytes = 0;
        const char *command = file_read(arena, arena_format(arena, "/proc/%ld/cmdline", child),
                                        1 << 16, &bytes, &ignored);
        if (command && memmem(command, bytes, word, strlen(word)))
            return (pid_t)child;
    }
    return 0;
}

static double processor_seconds(pid_t process) {
    clockid_t clock;
    struct timespec used = {0};
    if (clock_getcpuclockid(process, &clock) == 0)
        clock_gettime(clock, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

TEST(isolation_of_a_worker_that_is_killed) {
    Process *tuner = TUNING_START("tune", slow_spec(), TUNING_FLAGS, "--jobs", "1");
    pid_t worker = 0;
    // Nobody is to blame for the death of one that has no job yet.
    for (double deadline = clock_now() + 60;
         !(worker = find_child(arena, tuner->id, "_worker")) || processor_seconds(worker) < 0.3;
         clock_sleep(0.01))
        assert_true(clock_now() < deadline);
    kill(worker, SIGKILL);
    Outcome outcome;
    assert_true(process_wait(tuner, clock_now() + 60, &outcome));
    assert_status(outcome, 0);
    assert_string_equal(tuning_statuses(), "crash ok ok");
    assert_contains(tuning_text("runs.0.candidates.0.reason"), "SIGKILL");
}

TEST(isolation_blames_nobody_for_a_runner_that_is_killed) {
    Process *tuner = TUNING_START("tune", tuning_many(4), "--target", "cpu", "--rounds", "40");
    // Timing takes up most of the runner's life.
    int kills = 0;
    Outcome outcome;
    for (double deadline = clock_now() + 60; !process_wait(tuner, clock_now() + 0.1, &outcome);) {
        assert_true(clock_now() < deadline);
        pid_t runner = kills < 2 ? find_child(arena, tuner->id, "_runner") : 0;
        kills += runner && kill(runner, SIGKILL) == 0;
    }
    assert_status(outcome, 0);
    assert_string_equal(tuning_statuses(), "ok ok ok ok");
    assert_true(kills > 0);
}

TEST(isolation_leaves_a_reproducer_that_needs_nothing_else) {
    assert_status(TUNE(tuning_spec("add", "'grid': ['n // BLOCK'], 'shapes': [{'n': 96}], "
                                          "'space': {'BLOCK': [64, 32, 24]}")),
                  0);
    assert_string_equal(tuning_statuses(), "wrong ok compile_error");
    folder_remove(test_path("kernels.py"));
    folder_remove(test_path("add.json"));
    for (int i = 0; i < 3; i += 2) {
        const char *folder = tuning_text(arena_format(arena, "runs.0.candidates.%d.reproducer", i));
        Outcome outcome = RUN("sh", path_join(arena, folder, "repeat.sh"));
        assert_status(outcome, 1);
        assert_contains(outcome.out, i ? "1 compile_error" : "1 wrong");
    }
}
