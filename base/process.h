// Starting, ending and running other programs. child.h supervises those that answer requests.
//
// A child leads its own process group, so Ctrl-C reaches only the parent. It is killed when the
// *thread* that started it ends, however that happens.
#pragma once

#include "base/arena.h"
#include "base/error.h"

#include <sys/types.h>

// For the environment of a compiler, which otherwise spends up to a sixth of its time in page
// faults.
#define PROCESS_HUGE_HEAP "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=8388608"

typedef enum {
    STREAM_DEFAULT, // standard input is empty; the others are the parent's
    STREAM_PIPE,
    STREAM_DISCARD,
    STREAM_FILE, // the options' `file`
} StreamMode;

// Where a child finds its end of the channel.
enum { PROCESS_CHANNEL = 3 };

typedef struct {
    const char *const *arguments;   // ends with NULL; the first is looked up in PATH
    const char *const *environment; // changes: "NAME=value" sets, "NAME" unsets; ends with NULL
    const char *folder;             // NULL for the current one
    StreamMode input, output, errors;
    int file;            // a descriptor, which stays the caller's
    bool channel;        // a two-way socket for messages
    size_t memory_limit; // bytes of writable private memory; 0 for none
    int niceness;        // added to the parent's
} ProcessOptions;

typedef struct {
    pid_t id;                           // 0 once reaped
    int input, output, errors, channel; // the parent's ends, or -1
} Process;

typedef struct {
    int status; // the exit status, or 128 plus `signal`
    int signal; // 0 if it exited
    size_t peak_bytes;
    // Only from `process_run`: standard output and error, each followed by a NUL.
    const char *out, *err;
    size_t out_bytes;
} Outcome;

// ERROR_MISSING if there is no such program.
MUST_CHECK bool process_start(const ProcessOptions *options, Process *process, Error *error);
// Reaps it and closes its descriptors. False if the deadline passed first: it is still running.
bool process_wait(Process *process, double deadline, Outcome *outcome);
// Kills its whole group, then reaps it. Harmless on a reaped or zeroed Process. One that had
// already died reports its own end. `outcome` may be NULL.
void process_kill(Process *process, Outcome *outcome);

// Runs to the end, capturing both outputs; the stream modes are ignored. A non-zero status is not a
// failure; passing the deadline is (ERROR_TIMEOUT).
MUST_CHECK bool process_run(Arena *arena, const ProcessOptions *options, double deadline,
                            Outcome *outcome, Error *error);

const char *signal_name(int number); // "SIGSEGV"; NULL for a rare one
// "exited with status 1", "was killed by SIGSEGV".
const char *outcome_describe(Arena *arena, const Outcome *outcome);

char *process_own_path(Arena *arena);
char *process_find_program(Arena *arena, const char *name); // NULL if it is not in PATH
int process_core_count(void); // the cores that we may use: affinity and cgroup quota
