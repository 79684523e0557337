#include "base/child.h"
#include "base/clock.h"
#include "tests/unit/unit.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

// Sends back one request with an empty text: its length, and two pieces.
#define ECHO_ONE "head -c 40 <&3 >&3; "

static void transfer_text(Wire *wire, void *message) {
    wire_text(wire, message);
}

static void stop(void *child) {
    child_stop(child);
}

static void start_shell(Child *child, const char *script, ChildOptions options, Error *error) {
    options.program = "sh";
    options.arguments = (const char *[]){"-c", script, NULL};
    options.keeps_last_words = true;
    assert_ok(child_start(child, &options, error));
}

static Child *shell(const char *script, ChildOptions options, Error *error) {
    Child *child = ARENA_NEW(test_arena(), Child);
    test_defer(stop, child);
    start_shell(child, script, options, error);
    return child;
}

static void expect_reply(Child *child, double seconds) {
    child_send(child, transfer_text, &(Text){0}, seconds);
    assert_int_equal(child_wait(child, test_arena(), transfer_text, &(Text){0}, &(ChildDeath){0}),
                     CHILD_REPLIED);
}

static ChildDeath expect_death(Child *child, double seconds) {
    ChildDeath death;
    child_send(child, transfer_text, &(Text){0}, seconds);
    assert_int_equal(child_wait(child, test_arena(), transfer_text, &(Text){0}, &death),
                     CHILD_DIED);
    assert_false(child_is_running(child));
    assert_int_equal(child_descriptor(child), -1);
    return death;
}

TEST(child_says_how_it_died) {
    static const struct {
        const char *script, *how;
        bool from_outside;
    } cases[] = {
        {"kill -SEGV $$", "was killed by SIGSEGV", false},
        {"kill -TERM $$", "was killed by SIGTERM", true},
        {"echo one >&2; echo two >&2; exit 3", "exited with status 3: one\ntwo", false},
        {"exec 3>&-; sleep 0.02; exit 7", "exited with status 7", false},
        {"echo not a message >&3; sleep 100", "sent a damaged reply", false},
        {"head -c 8 /dev/zero >&3; sleep 100", "sent a damaged reply", false},
        {"head -c 20 <&3 >&3", "exited with status 0", false},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        ChildDeath death = expect_death(shell(cases[i].script, (ChildOptions){0}, error), 60);
        assert_string_equal(death.how, cases[i].how);
        assert_int_equal(death.from_outside, cases[i].from_outside);
        assert_true(death.timeout == 0 && !death.out_of_memory);
    }
}

TEST(child_last_words_are_the_end_of_its_latest_request) {
    // More than a pipe would hold.
    Child *child = shell("seq 100000 >&2; exit 1", (ChildOptions){0}, error);
    const char *how = expect_death(child, 60).how;
    assert_in_range(strlen(how), 500, 700);
    assert_contains(how, "99999\n100000");
    start_shell(child, "echo old >&2; " ECHO_ONE "head -c 1 <&3; echo new >&2; exit 1",
                (ChildOptions){0}, error);
    expect_reply(child, 60);
    assert_string_equal(expect_death(child, 60).how, "exited with status 1: new");
}

TEST(child_cannot_fill_memory_with_its_standard_error) {
    Child *child = shell("yes | head -c 20000000 >&2 || exit 3", (ChildOptions){0}, error);
    assert_contains(expect_death(child, 60).how, "exited with status 3: ");
}

TEST(child_is_killed_at_its_deadline_and_can_be_started_again) {
    Child *child = shell("sleep 100", (ChildOptions){0}, error);
    pid_t first = child->process.id;
    ChildDeath death = expect_death(child, 0.02);
    assert_true(death.timeout == 0.02 && !death.from_outside);
    assert_int_equal(kill(first, 0), -1);
    start_shell(child, "exec cat <&3 >&3", (ChildOptions){0}, error);
    expect_reply(child, 60);
    assert_true(child_deadline(child) == 0);
    assert_int_equal(child_check(child, arena, transfer_text, &(Text){0}, &death), CHILD_WORKING);
    // A running child is left alone.
    start_shell(child, "exit 1", (ChildOptions){0}, error);
    expect_reply(child, 60);
}

TEST(child_that_stalls_within_a_reply_is_late) {
    Child *child = shell("head -c 20 <&3 >&3; sleep 100", (ChildOptions){0}, error);
    assert_true(expect_death(child, 0.1).timeout == 0.1);
}

TEST(child_progress_names_what_was_running) {
    ChildOptions options = {.reports_progress = true};
    Child *child = shell("sleep 100", options, error);
    progress_set(child->progress.data, 5, 0.02);
    ChildDeath death = expect_death(child, 0);
    assert_true(death.running == 5 && death.timeout == 0.02);
    start_shell(child, "test -s $0 && exit 4", options, error);
    progress_set(child->progress.data, 6, 60);
    death = expect_death(child, 0);
    assert_true(death.running == 6 && death.timeout == 0);
    assert_string_equal(death.how, "exited with status 4");
}

TEST(child_reaches_its_memory_cap) {
    ChildOptions options = {.memory_limit = (size_t)64 << 30};
    const char *script = "echo $(ulimit -d) std::bad_alloc >&2; kill -ABRT $$";
    ChildDeath death = expect_death(shell(script, options, error), 60);
    assert_true(death.out_of_memory);
#ifdef __SANITIZE_ADDRESS__
    // The sanitizer's shadow memory is past any cap, so none is set.
    assert_contains(death.how, "SIGABRT: unlimited ");
#else
    assert_contains(death.how, "SIGABRT: 67108864 ");
#endif
    assert_false(expect_death(shell("kill -ABRT $$", options, error), 60).out_of_memory);
}

TEST(child_takes_and_gives_a_big_message) {
    enum { BYTES = 8 << 20, FRAMING = 8 + 16 + 16 };
    const char *path = test_path("message");
    Child *child = shell(
        arena_format(arena, "head -c %d <&3 >'%s'; cat '%s' >&3", BYTES + FRAMING, path, path),
        (ChildOptions){0}, error);
    Text sent = {.data = arena_allocate(arena, BYTES), .length = BYTES}, received;
    for (int i = 0; i < BYTES; i++)
        sent.data[i] = (char)(i % 251);
    child_send(child, transfer_text, &sent, 60);
    assert_int_equal(child_wait(child, arena, transfer_text, &received, &(ChildDeath){0}),
                     CHILD_REPLIED);
    assert_int_equal(received.length, BYTES);
    assert_int_equal(memcmp(received.data, sent.data, BYTES), 0);
    assert_int_equal(received.data[BYTES], 0);
}

TEST(wire_messages_keep_their_boundaries) {
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    Text text = {.arena = arena};
    text_append(&text, "one");
    assert_ok(wire_send(ends[0], transfer_text, &text, error) &&
              wire_send(ends[0], transfer_text, &(Text){0}, error));
    assert_ok(wire_receive(arena, ends[1], 0, transfer_text, &text, error));
    assert_string_equal(text.data, "one");
    assert_ok(wire_receive(arena, ends[1], 0, transfer_text, &text, error));
    assert_string_equal(text.data, "");
    assert_fails(wire_receive(arena, ends[1], clock_now() + 0.01, transfer_text, &text, error),
                 ERROR_TIMEOUT, "deadline");
    close(ends[0]);
    assert_fails(wire_receive(arena, ends[1], 0, transfer_text, &text, error), ERROR_SYSTEM,
                 "closed");
    assert_fails(wire_send(ends[1], transfer_text, &text, error), ERROR_SYSTEM, "cannot send");
    close(ends[1]);
}
