// The supervisor of every child process that answers requests: compile workers, Triton's process,
// the runner, reference processes and the self-test's workers.
//
// A child that dies or passes a deadline is stopped, and its owner gets a ChildDeath instead of a
// reply. `child_start` then replaces it.
//
// There are two kinds of deadline. The parent may give one with a request. A child that does many
// things for one request sets its own: before risky work, it writes in a shared page what it is
// about to run and how long that may take. That costs no system call, and tells the parent what was
// running however the child ends.
#pragma once

#include "base/mapping.h"
#include "base/process.h"
#include "base/wire.h"

#include <stdatomic.h>

// From 0 up, what is running is a candidate in the runner, and a config in a reference process.
enum { RUNNING_NONE = -1, RUNNING_PLAIN_BUILD = -2 };

typedef struct {
    atomic_int running;
    _Atomic double seconds;
    _Atomic double deadline;
} Progress;

// The child's side. 0 seconds sets no deadline.
void progress_set(Progress *progress, int running, double seconds);

typedef struct {
    const char *program;            // NULL for this executable
    const char *const *arguments;   // after the program; ends with NULL
    const char *const *environment; // as in ProcessOptions
    size_t memory_limit;            // bytes; 0 for none
    int niceness;
    bool reports_progress; // the path of its Progress page is added to its arguments
    bool keeps_last_words; // its standard error goes to a file, emptied at each request
} ChildOptions;

// A zeroed Child is not running.
typedef struct {
    Process process;
    size_t memory_limit;
    double seconds, deadline; // of the request under way; 0 for none
    bool has_replied;
    SharedFile log, page;
    Mapping progress;
} Child;

typedef enum { CHILD_WORKING, CHILD_REPLIED, CHILD_DIED } ChildState;

typedef struct {
    int running;        // from its Progress page
    double timeout;     // the seconds that it was allowed, if it was killed for passing them; or 0
    bool from_outside;  // somebody else sent the signal, such as the kernel when memory ran out
    bool out_of_memory; // it seems to have reached its `memory_limit`
    const char *how;    // "was killed by SIGSEGV", then ": " and its last words, if it had any
} ChildDeath;

// Does nothing if it is running.
MUST_CHECK bool child_start(Child *child, const ChildOptions *options, Error *error);
void child_stop(Child *child); // harmless if it is not running
bool child_is_running(const Child *child);

// The next reply is due in `seconds`, unless that is 0. A failure to send shows as a death.
void child_send(Child *child, WireTransfer *transfer, const void *request, double seconds);

// Call `child_check` when this is readable, and when the deadline has passed. A child that reports
// progress moves its deadline at any time, so check it at intervals.
int child_descriptor(const Child *child); // -1 if it is not running
double child_deadline(const Child *child);

// For a running child. They fill either `reply` or `death`, which point into the arena.
// `child_wait` blocks, and so never returns CHILD_WORKING.
ChildState child_check(Child *child, Arena *arena, WireTransfer *transfer, void *reply,
                       ChildDeath *death);
ChildState child_wait(Child *child, Arena *arena, WireTransfer *transfer, void *reply,
                      ChildDeath *death);
