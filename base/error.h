// Errors are returned, classified by what the caller can do next.
//
// A function that can fail returns false (or NULL) and fills the Error passed last.
#pragma once

#include <stdbool.h>

#define MUST_CHECK __attribute__((warn_unused_result))

typedef enum {
    ERROR_NONE,
    ERROR_INPUT,    // a spec, source file or flag is wrong whatever the config
    ERROR_COMPILE,  // the compiler refuses this candidate
    ERROR_PRUNED,   // past a hard limit of the device, or refused by static_assert
    ERROR_FAULT,    // a kernel touched memory outside its tensors, or trapped
    ERROR_TIMEOUT,  // a deadline passed
    ERROR_MISSING,  // the machine lacks something
    ERROR_SYSTEM,   // the operating system or a library failed
    ERROR_INTERNAL, // a bug in strop
} ErrorKind;

typedef struct {
    ErrorKind kind;
    char message[2044];
} Error;

// Both return false, so that `return fail(...)` ends a function. `fail_within` puts
// "context: " before the message that is already there.
bool fail(Error *error, ErrorKind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool fail_within(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define TRY(call)         \
    do {                  \
        if (!(call))      \
            return false; \
    } while (0)
