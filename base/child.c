#include "base/child.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOG_BYTES = 16 << 20, LAST_WORDS_BYTES = 600, CHECK_MILLISECONDS = 50 };
// For the rest of a message that has begun, and for the exit of a child whose channel has closed.
static const double GRACE_SECONDS = 1;

void progress_set(Progress *progress, int running, double seconds) {
    progress->deadline = 0;
    progress->running = running;
    progress->seconds = seconds;
    progress->deadline = seconds > 0 ? clock_now() + seconds : 0;
}

// ---- Starting and stopping

static bool start(Child *child, Arena *arena, const ChildOptions *options, Error *error) {
    PathList arguments = {0};
    LIST_PUSH(arena, &arguments, options->program ? options->program : process_own_path(arena));
    for (const char *const *argument = options->arguments; *argument; argument++)
        LIST_PUSH(arena, &arguments, *argument);
    if (options->reports_progress) {
        TRY(shared_file_create(&child->page, sizeof(Progress), error));
        TRY(mapping_open(&child->progress, child->page.path, true, error));
        progress_set(child->progress.data, RUNNING_NONE, 0);
        LIST_PUSH(arena, &arguments, child->page.path);
    }
    LIST_PUSH(arena, &arguments, NULL);
    // A file, unlike a pipe, never blocks the child, so the parent need not drain it. The two
    // share its offset. It lies in memory, so writes past its end are made to fail.
    if (options->keeps_last_words) {
        TRY(shared_file_create(&child->log, LOG_BYTES, error));
        fcntl(child->log.descriptor, F_ADD_SEALS, F_SEAL_GROW);
    }
    ProcessOptions process = {.arguments = arguments.items,
                              .environment = options->environment,
                              .errors = options->keeps_last_words ? STREAM_FILE : STREAM_DEFAULT,
                              .file = child->log.descriptor,
                              .channel = true,
                              .memory_limit = options->memory_limit,
                              .niceness = options->niceness};
    return process_start(&process, &child->process, error);
}

bool child_start(Child *child, const ChildOptions *options, Error *error) {
    if (child_is_running(child))
        return true;
    Arena arena = {0};
    *child = (Child){.memory_limit = options->memory_limit};
    bool started = start(child, &arena, options, error);
    if (!started)
        child_stop(child);
    arena_release(&arena);
    return started;
}

void child_stop(Child *child) {
    process_kill(&child->process, NULL);
    mapping_close(&child->progress);
    shared_file_close(&child->page);
    shared_file_close(&child->log);
    *child = (Child){0};
}

bool child_is_running(const Child *child) {
    return child->process.id != 0;
}

// ---- Deaths

static const char *last_words(const Child *child, Arena *arena) {
    if (!child->log.path[0])
        return "";
    char *words = arena_allocate(arena, LAST_WORDS_BYTES + 1);
    off_t end = lseek(child->log.descriptor, 0, SEEK_CUR);
    off_t start = end > LAST_WORDS_BYTES ? end - LAST_WORDS_BYTES : 0;
    ssize_t length = pread(child->log.descriptor, words, (size_t)(end - start), start);
    while (length > 0 && words[length - 1] == '\n')
        words[--length] = 0;
    return words;
}

// Leaves the child unreaped, so that its process group can still be killed.
static void await_exit(const Child *child) {
    for (double deadline = clock_now() + GRACE_SECONDS; clock_now() < deadline; clock_sleep(2e-4)) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)child->process.id, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
            info.si_pid)
            return;
    }
}

static bool ran_out_of_memory(const Child *child, const Outcome *outcome, const char *words) {
    // Not every library checks its allocations, so a crash near the cap counts too.
    bool near_cap = outcome->signal != SIGKILL && outcome->peak_bytes > child->memory_limit / 4 * 3;
    return child->memory_limit &&
           (near_cap || strstr(words, "out of memory") || strstr(words, "bad_alloc"));
}

static bool has_passed(double deadline, double now) {
    return deadline > 0 && now > deadline;
}

// `cause` is why there was no reply, as `wire_receive` classifies it.
static ChildDeath end_child(Child *child, Arena *arena, ErrorKind cause) {
    bool late = cause == ERROR_TIMEOUT, exited = cause == ERROR_SYSTEM;
    if (exited)
        await_exit(child);
    double now = clock_now();
    Outcome outcome = {0};
    process_kill(&child->process, &outcome);
    const Progress *progress = child->progress.data;
    const char *words = last_words(child, arena);
    const char *how = late || exited ? outcome_describe(arena, &outcome) : "sent a damaged reply";
    ChildDeath death = {.running = progress ? progress->running : RUNNING_NONE,
                        .from_outside =
                            exited && (outcome.signal == SIGKILL || outcome.signal == SIGTERM ||
                                       outcome.signal == SIGINT || outcome.signal == SIGHUP),
                        .out_of_memory = exited && ran_out_of_memory(child, &outcome, words),
                        .how = arena_format(arena, "%s%s%s", how, *words ? ": " : "", words)};
    if (late && has_passed(child->deadline, now))
        death.timeout = child->seconds;
    else if (late && progress && has_passed(progress->deadline, now))
        death.timeout = progress->seconds;
    else if (late) // it finished just as its deadline passed, so what ran next is not at fault
        death.running = RUNNING_NONE;
    child_stop(child);
    return death;
}

// ---- Requests and replies

void child_send(Child *child, WireTransfer *transfer, const void *request, double seconds) {
    Error ignored;
    // What it wrote before its first reply is kept, since that may say why it could not start.
    if (child->has_replied && child->log.path[0])
        lseek(child->log.descriptor, 0, SEEK_SET);
    bool sent = wire_send(child->process.channel, transfer, request, &ignored);
    (void)sent;
    child->seconds = seconds;
    child->deadline = seconds > 0 ? clock_now() + seconds : 0;
}

int child_descriptor(const Child *child) {
    return child_is_running(child) ? child->process.channel : -1;
}

double child_deadline(const Child *child) {
    const Progress *progress = child->progress.data;
    double own = progress ? progress->deadline : 0;
    return own > 0 && child->deadline > 0 ? fmin(own, child->deadline) : fmax(own, child->deadline);
}

ChildState child_check(Child *child, Arena *arena, WireTransfer *transfer, void *reply,
                       ChildDeath *death) {
    struct pollfd channel = {.fd = child->process.channel, .events = POLLIN};
    bool readable = TEMP_FAILURE_RETRY(poll(&channel, 1, 0)) > 0;
    if (!readable && !has_passed(child_deadline(child), clock_now()))
        return CHILD_WORKING;
    double deadline = child->deadline > 0 ? fmax(child->deadline, clock_now()) + GRACE_SECONDS : 0;
    Error error;
    if (readable && wire_receive(arena, channel.fd, deadline, transfer, reply, &error)) {
        child->deadline = 0;
        child->has_replied = true;
        return CHILD_REPLIED;
    }
    *death = end_child(child, arena, readable ? error.kind : ERROR_TIMEOUT);
    return CHILD_DIED;
}

ChildState child_wait(Child *child, Arena *arena, WireTransfer *transfer, void *reply,
                      ChildDeath *death) {
    ChildState state;
    while ((state = child_check(child, arena, transfer, reply, death)) == CHILD_WORKING)
        poll(&(struct pollfd){child->process.channel, POLLIN, 0}, 1, CHECK_MILLISECONDS);
    return state;
}
