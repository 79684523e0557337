// How a candidate fared.
#pragma once

#include <stdbool.h>

// The enumerator, and its name in results.
#define STATUSES(X)                          \
    X(STATUS_OK, "ok")                       \
    X(STATUS_PRUNED, "pruned")               \
    X(STATUS_COMPILE_ERROR, "compile_error") \
    X(STATUS_CRASH, "crash")                 \
    X(STATUS_TIMEOUT, "timeout")             \
    X(STATUS_FAULT, "fault")                 \
    X(STATUS_WRONG, "wrong")                 \
    X(STATUS_DISPUTED, "disputed")

#define X(status, name) status,
// STATUS_UNKNOWN is only ever read, from a file that a later strop wrote.
typedef enum { STATUSES(X) STATUS_COUNT, STATUS_UNKNOWN = STATUS_COUNT } Status;
#undef X

const char *status_name(Status status);
bool status_parse(const char *name, Status *status);

// Whether something went wrong with it, as opposed to its being sound or refused.
bool status_is_failure(Status status);

// The strings are NULL for STATUS_OK.
typedef struct {
    Status status;
    const char *cause;  // a few words to group by
    const char *reason; // the details
} Verdict;
