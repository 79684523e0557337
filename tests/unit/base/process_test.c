#include "base/clock.h"
#include "base/process.h"
#include "tests/unit/unit.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define SHELL(script)               \
    .arguments = (const char *[]) { \
        "sh", "-c", script, NULL    \
    }

TEST(process_run_captures_both_outputs) {
    test_set_environment("GONE", "1");
    ProcessOptions options = {
        SHELL("head -c 300000 /dev/zero; echo $SET$GONE $PWD $(ulimit -d) >&2; exit 7"),
        .environment = (const char *[]){"SET=yes", "GONE", NULL}, .folder = "/",
        .memory_limit = 512 << 20};
    Outcome outcome;
    assert_ok(process_run(arena, &options, 0, &outcome, error));
    assert_int_equal(outcome.out_bytes, 300000);
    assert_string_equal(outcome.err, "yes / 524288\n");
    assert_string_equal(outcome_describe(arena, &outcome), "exited with status 7");
}

TEST(process_run_reports_each_bad_end) {
    Outcome outcome;
    assert_ok(process_run(arena, &(ProcessOptions){SHELL("kill -SEGV $$")}, 0, &outcome, error));
    assert_string_equal(outcome_describe(arena, &outcome), "was killed by SIGSEGV");
    assert_fails(process_run(arena, &(ProcessOptions){SHELL("sleep 100")}, clock_now() + 0.02,
                             &outcome, error),
                 ERROR_TIMEOUT, "sh did not finish");
    ProcessOptions absent = {.arguments = (const char *[]){"strop-no-such-program", NULL}};
    assert_fails(process_run(arena, &absent, 0, &outcome, error), ERROR_MISSING, "no such program");
    ProcessOptions lost = {SHELL("true"), .folder = test_path("absent")};
    assert_fails(process_run(arena, &lost, 0, &outcome, error), ERROR_SYSTEM, "No such file");
}

static void *start_sleeper(void *process) {
    ProcessOptions options = {.arguments = (const char *[]){"sleep", "100", NULL}};
    return process_start(&options, process, &(Error){0}) ? process : NULL;
}

TEST(process_dies_with_its_parent_thread) {
    Process sleeper;
    pthread_t thread;
    void *started = NULL;
    assert_true(pthread_create(&thread, NULL, start_sleeper, &sleeper) == 0 &&
                pthread_join(thread, &started) == 0 && started);
    Outcome outcome;
    assert_true(process_wait(&sleeper, clock_now() + 30, &outcome));
    assert_int_equal(outcome.signal, SIGKILL);
}

TEST(process_kill_takes_the_grandchildren) {
    Process shell;
    ProcessOptions options = {SHELL("sleep 100 & echo; wait"), .output = STREAM_PIPE};
    assert_ok(process_start(&options, &shell, error));
    int output = dup(shell.output);
    assert_int_equal(read(output, &(char){0}, 1), 1);
    process_kill(&shell, NULL);
    // The pipe closes only once no one holds it.
    assert_int_equal(poll(&(struct pollfd){output, POLLIN, 0}, 1, 30000), 1);
    assert_int_equal(read(output, &(char){0}, 1), 0);
    close(output);
}
