// JSON as people write it and as they like to read it, on top of jansson.
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <jansson.h>

// Also takes a byte order mark, UTF-16, comments and trailing commas, and refuses a repeated key.
// A failure is ERROR_INPUT, and its message starts with "name:line:column".
MUST_CHECK json_t *json_parse_relaxed(const char *name, const char *data, size_t bytes,
                                      Error *error);
MUST_CHECK json_t *json_read_relaxed(const char *path, size_t limit, Error *error);
// The same for a large file. Equal objects that hold no others may be one object, so copy such an
// object before changing it.
MUST_CHECK json_t *json_read_sharing(const char *path, size_t limit, Error *error);
// `warning` gets the flaw of the file's text, such as a comment that is not UTF-8: see decode.h.
MUST_CHECK json_t *json_read_with_warning(const char *path, size_t limit, Error *warning,
                                          Error *error);

// Containers less than `open_depth` deep that hold other containers get a line per item; all else
// stays on one line. Reals take the fewest digits that read back the same.
void json_write(Text *out, const json_t *value, int open_depth);
// The same on a new line, within `depth` containers that the caller writes.
void json_write_item(Text *out, const json_t *value, int depth, int open_depth);
const char *json_line(Arena *arena, const json_t *value);

// Like `json_string`, but never fails: bytes that are not UTF-8 become '?'.
json_t *json_lossy_string(const char *text);

// A member of an object, which may be NULL. They give "" or 0 if it is absent or of another type.
const char *json_get_string(const json_t *object, const char *key);
int64_t json_get_integer(const json_t *object, const char *key);
double json_get_number(const json_t *object, const char *key);
