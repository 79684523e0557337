// A growing string or byte buffer in an arena.
#pragma once

#include "base/arena.h"

#include <stdbool.h>

// Start with `Text text = {.arena = arena}`. Once anything is appended, `data` ends in a NUL.
typedef struct {
    Arena *arena;
    char *data;
    size_t length;
    size_t capacity;
} Text;

void text_append(Text *text, const char *string);
void text_append_bytes(Text *text, const void *data, size_t bytes);
void text_append_spaces(Text *text, int count);
void text_format(Text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_append_quoted(Text *text, const char *word); // as one word of the shell

// For a command that people read: quoted only if the shell would take it apart.
const char *shell_word(Arena *arena, const char *word);

// Never NULL.
const char *text_string(const Text *text);

bool starts_with(const char *string, const char *start);

// Of a character in UTF-8.
static inline bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}
