#include "base/child.h"

#include "base/clock.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>

void progress_set(Progress *progress, int running, double seconds) {
    progress->deadline = 0;
    progress->running = running;
    progress->seconds = seconds;
    progress->deadline = seconds > 0 ? clock_now() + seconds : 0;
}

static bool launch(Child *child, Arena *arena, const char *command, const char *const *environment,
                   int events, Error *error) {
    TRY(shared_file_create(&child->page, sizeof(Progress), error));
    TRY(mapping_open(&child->mapping, child->page.path, true, error));
    progress_set(child->mapping.data, RUNNING_NONE, 0);
    const char *arguments[] = {process_own_path(arena), command, child->page.path, NULL};
    ProcessOptions options = {.arguments = arguments, .environment = environment, .channel = true};
    TRY(process_start(&options, &child->process, error));
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll_ctl(events, EPOLL_CTL_ADD, child->process.channel, &event) != 0)
        return fail(error, ERROR_SYSTEM, "cannot watch a child process: %s", strerror(errno));
    return true;
}

bool child_start(Child *child, const char *command, const char *const *environment, int events,
                 Error *error) {
    Arena arena = {0};
    *child = (Child){0};
    bool started = launch(child, &arena, command, environment, events, error);
    if (!started)
        child_stop(child);
    arena_release(&arena);
    return started;
}

void child_stop(Child *child) {
    process_kill(&child->process, NULL);
    mapping_close(&child->mapping);
    shared_file_close(&child->page);
}

bool child_is_running(const Child *child) {
    return child->process.id != 0;
}

void child_ask(Child *child, const Wire *verification) {
    Error error;
    bool sent = wire_send(verification, child->process.channel, &error);
    (void)sent;
}

static bool is_overdue(const Progress *progress) {
    double deadline = progress->deadline;
    return deadline > 0 && clock_now() > deadline;
}

ChildState child_check(Child *child, Arena *arena, Wire *answer, Loss *loss) {
    const Progress *progress = child->mapping.data;
    struct pollfd channel = {.fd = child->process.channel, .events = POLLIN};
    bool readable = poll(&channel, 1, 0) > 0;
    Error error;
    if (readable && wire_receive(arena, channel.fd, answer, &error))
        return CHILD_ANSWERED;
    if (!readable && !is_overdue(progress))
        return CHILD_WORKING;

    double killed_at = clock_now();
    Outcome outcome = {0};
    process_kill(&child->process, &outcome);
    *loss = (Loss){.running = progress->running, .how = outcome_describe(arena, &outcome)};
    loss->from_outside = readable && (outcome.signal == SIGKILL || outcome.signal == SIGTERM ||
                                      outcome.signal == SIGINT || outcome.signal == SIGHUP);
    // A child that moved on just as its deadline passed leaves nobody to blame.
    if (!readable && progress->deadline > 0 && progress->deadline < killed_at)
        loss->passed_seconds = progress->seconds;
    else if (!readable)
        loss->running = RUNNING_NONE;
    child_stop(child);
    return CHILD_LOST;
}
