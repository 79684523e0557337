// What a failed build means for its candidate, in every command.
#include "builder/service.h"

#include <string.h>

// The first line without its place in the source and its numbers, so that like failures group.
static const char *summarise(Arena *arena, const char *message) {
    enum { MAX_CAUSE_BYTES = 100 };
    const char *end = message + strcspn(message, "\n");
    const char *place = strstr(message, ".py:");
    place = place ? place : strstr(message, "): "); // as NVRTC writes it
    const char *after = place ? strstr(place, ": ") : NULL;
    Text cause = {.arena = arena};
    for (const char *at = after && after < end ? after + 2 : message; at < end;) {
        bool starts_word = !cause.length || strchr(" ([", cause.data[cause.length - 1]);
        size_t digits = starts_word ? strspn(at, "0123456789") : 0;
        if (cause.length >= MAX_CAUSE_BYTES && *at == ' ')
            break;
        text_append_bytes(&cause, digits ? "N" : at, 1);
        at += digits ? digits : 1;
    }
    return text_string(&cause);
}

Verdict build_failure_verdict(Arena *arena, const Error *error) {
    if (error->kind == ERROR_PRUNED || error->kind == ERROR_COMPILE || error->kind == ERROR_INPUT)
        return (Verdict){error->kind == ERROR_PRUNED ? STATUS_PRUNED : STATUS_COMPILE_ERROR,
                         summarise(arena, error->message), error->message};
    if (error->kind == ERROR_TIMEOUT)
        return (Verdict){STATUS_TIMEOUT, "compiling too slow", error->message};
    return (Verdict){STATUS_CRASH, "the compiler failed", error->message};
}
