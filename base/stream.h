// Binary files that are versioned and checksummed: kernel images and bundles.
//
// A file is a magic word, a format, one record, and a checksum of all that. A record is its length
// and then its fields in a fixed order. A reader skips what follows the fields that it knows and
// takes missing ones as zero, so a field can be appended to any record without a new format. One
// Transfer function for each kind of record both writes and reads it.
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <stdint.h>

enum { STREAM_MAX_ITEMS = 1 << 17 };

typedef struct {
    Text *out; // NULL when reading
    Arena *arena;
    const char *next, *end;
    bool damaged; // a Transfer function sets this if the fields do not fit together
} Stream;

typedef void Transfer(Stream *stream, void *record);

typedef struct {
    char magic[8];
    int format;
    const char *name; // for messages
    Transfer *transfer;
} StreamKind;

// Writing stores each field back, so pass a copy of the outermost record. Reading takes a zeroed
// one, and copies everything into the arena.
void stream_write(const StreamKind *kind, void *record, Text *out);
MUST_CHECK bool stream_read(const StreamKind *kind, Arena *arena, const void *data, size_t bytes,
                            void *record, Error *error);

// Each takes the value to write, and returns the value that was read or written.
int64_t transfer_integer(Stream *stream, int64_t value);
int64_t transfer_bounded(Stream *stream, int64_t value, int64_t low, int64_t high);
const char *transfer_bytes(Stream *stream, const char *data, size_t *bytes); // then a NUL
void *transfer_list(Stream *stream, Transfer *transfer, const void *items, int *count,
                    size_t item_bytes);

void transfer_string(Stream *stream, const char **text);
void transfer_record(Stream *stream, Transfer *transfer, void *record);

#define TRANSFER(field, low, high) \
    ((field) = (__typeof__(field))transfer_bounded(stream, (int64_t)(field), low, high))
#define TRANSFER_LIST(items, count, transfer) \
    ((items) = transfer_list(stream, transfer, items, &(count), sizeof *(items)))
