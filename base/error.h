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
    char file[512];   // "" if the error has no place in a file
    int line, column; // from 1; 0 if not known
} ErrorLocation;

// It holds no pointers, so that it can be copied to another process. The message is for people and
// says everything; code reads the other fields, and never the message.
typedef struct {
    ErrorKind kind;
    ErrorLocation location; // where it arose
    bool names_spec;        // the message already says which spec it is about
    char cause[123];        // a few words, the same for like failures, which are grouped by it
    char message[2044];
} Error;

// All of these return false, so that `return fail(...)` ends a function.

// Starts an error whose cause is the first line of its message.
bool fail(Error *error, ErrorKind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// The same for a message with details that differ between like failures, such as a tile's size.
bool fail_because(Error *error, ErrorKind kind, const char *cause, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

// The rest change an error that has been started, and keep the fields that they do not name.

// Puts "context: " before the message.
bool fail_within(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Replaces the message, which may be one of the arguments.
bool fail_reworded(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Puts "file:line:column: " before the message, less a column of 0, and sets the location if there
// is none yet.
bool fail_at(Error *error, const char *file, int line, int column);

// For a message that another program wrote, and that names the place in its own way.
void error_set_location(Error *error, const char *file, int line, int column);
// Takes the first line of `cause`, cut between words if it is too long.
void error_set_cause(Error *error, const char *cause);

#define TRY(call)         \
    do {                  \
        if (!(call))      \
            return false; \
    } while (0)
