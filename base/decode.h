// From the bytes of a file that a user wrote to UTF-8. Every reader of such a file comes here.
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef struct {
    char *text; // a copy that ends in a NUL, without a byte order mark; line ends are as they were
    size_t length;
    // Why the text may not be what its author meant, with the file and the line; ERROR_NONE if it
    // is. The reader either refuses the file with this, or passes it on to the user as a warning.
    Error flaw;
} Decoded;

// The encoding is UTF-16 or UTF-32 by a byte order mark, else `declared`, else UTF-8. What cannot
// be decoded is a flaw: UTF-16 and UTF-32 then end there, and any other file is taken byte for
// byte.
Decoded decode_text(Arena *arena, const char *name, const char *data, size_t bytes,
                    const char *declared);

// For a caller that only searches or copies the text, and leaves its flaws to the file's reader.
MUST_CHECK char *decode_file(Arena *arena, const char *path, size_t limit, Error *error);

// For a failure to understand the text, which its flaw may explain. Returns false.
bool decode_explain(const Decoded *decoded, Error *error);
