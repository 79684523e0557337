#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set_cause(Error *error, const char *cause) {
    static const char ellipsis[] = "...";
    size_t length = strcspn(cause, "\n");
    bool fits = length < sizeof error->cause;
    if (!fits) {
        length = sizeof error->cause - sizeof ellipsis;
        const char *space = memrchr(cause, ' ', length + 1);
        length = space ? (size_t)(space - cause) : length;
        while (length && continues_character(cause[length]))
            length--;
    }
    snprintf(error->cause, sizeof error->cause, "%.*s%s", (int)length, cause, fits ? "" : ellipsis);
}

void error_set_location(Error *error, const char *file, int line, int column) {
    error->location = (ErrorLocation){.line = line, .column = column};
    snprintf(error->location.file, sizeof error->location.file, "%s", file);
}

static void start(Error *error, ErrorKind kind, const char *cause, const char *format,
                  va_list arguments) {
    // Formatted aside, because an argument may be the old message.
    Error fresh = {.kind = kind};
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    error_set_cause(&fresh, cause ? cause : fresh.message);
    *error = fresh;
}

bool fail(Error *error, ErrorKind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    start(error, kind, NULL, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_because(Error *error, ErrorKind kind, const char *cause, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    start(error, kind, cause, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_reworded(Error *error, const char *format, ...) {
    char message[sizeof error->message] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(error->message, message, sizeof message);
    return false;
}

bool fail_within(Error *error, const char *format, ...) {
    char context[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    return fail_reworded(error, "%s: %s", context, error->message);
}

bool fail_at(Error *error, const char *file, int line, int column) {
    if (!error->location.file[0])
        error_set_location(error, file, line, column);
    return column ? fail_within(error, "%s:%d:%d", file, line, column)
                  : fail_within(error, "%s:%d", file, line);
}
