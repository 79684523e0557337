// A child process that answers requests, under a deadline that it sets itself.
//
// Before risky work, the child writes in a shared page what it is about to do and how long that may
// take. That costs no system call, and tells the parent whom to blame however the child ends.
#pragma once

#include "base/mapping.h"
#include "base/process.h"
#include "base/wire.h"

#include <stdatomic.h>

// A subject from 0 up is a candidate in the runner, and a config in a reference process.
enum { RUNNING_NONE = -1, RUNNING_PLAIN_BUILD = -2 };

typedef struct {
    atomic_int running;
    _Atomic double seconds;
    _Atomic double deadline;
} Progress;

// The child's side. 0 seconds sets no deadline.
void progress_set(Progress *progress, int running, double seconds);

typedef struct {
    Process process;
    SharedFile page;
    Mapping mapping;
} Child;

typedef enum { CHILD_WORKING, CHILD_ANSWERED, CHILD_LOST } ChildState;

typedef struct {
    int running;
    double passed_seconds; // the allowance that ran out; 0 if the child died by itself
    bool from_outside;     // somebody sent the signal, such as the kernel when memory ran out
    const char *how;       // "was killed by SIGSEGV"
} Loss;

// Runs this program's hidden `command`, and adds its channel to the epoll set `events`.
MUST_CHECK bool child_start(Child *child, const char *command, const char *const *environment,
                            int events, Error *error);
void child_stop(Child *child); // accepts a zeroed one
bool child_is_running(const Child *child);

// A failure to send shows at the next `child_check`.
void child_ask(Child *child, const Wire *verification);
// Never waits for work to end. A lost child has been stopped.
ChildState child_check(Child *child, Arena *arena, Wire *answer, Loss *loss);
