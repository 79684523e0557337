#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char *extend(Text *text, size_t bytes) {
    if (text->length + bytes >= text->capacity) {
        text->capacity = 2 * (text->length + bytes) + 64;
        char *grown = arena_allocate(text->arena, text->capacity);
        if (text->length)
            memcpy(grown, text->data, text->length);
        text->data = grown;
    }
    char *end = text->data + text->length;
    text->length += bytes;
    end[bytes] = '\0';
    return end;
}

void text_append_bytes(Text *text, const void *data, size_t bytes) {
    char *end = extend(text, bytes);
    if (bytes)
        memcpy(end, data, bytes);
}

void text_append(Text *text, const char *string) {
    text_append_bytes(text, string, strlen(string));
}

void text_append_spaces(Text *text, int count) {
    memset(extend(text, (size_t)count), ' ', (size_t)count);
}

void text_format(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char brief[256];
    size_t bytes = (size_t)vsnprintf(brief, sizeof brief, format, arguments);
    va_end(arguments);
    if (bytes < sizeof brief) {
        text_append_bytes(text, brief, bytes);
        return;
    }
    char *end = extend(text, bytes);
    va_start(arguments, format);
    vsnprintf(end, bytes + 1, format, arguments);
    va_end(arguments);
}

void text_append_quoted(Text *text, const char *word) {
    text_append(text, "'");
    for (const char *at = word; *at; at++)
        text_append_bytes(text, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    text_append(text, "'");
}

const char *shell_word(Arena *arena, const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (*word && !word[strspn(word, plain)])
        return word;
    Text text = {.arena = arena};
    text_append_quoted(&text, word);
    return text.data;
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

bool starts_with(const char *string, const char *start) {
    return strncmp(string, start, strlen(start)) == 0;
}
