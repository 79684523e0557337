#include "base/stream.h"

#include "base/hash.h"

#include <string.h>

int64_t transfer_integer(Stream *stream, int64_t value) {
    if (stream->out) {
        text_append_bytes(stream->out, &value, sizeof value);
        return value;
    }
    if (stream->end - stream->next < (ptrdiff_t)sizeof value)
        return 0;
    memcpy(&value, stream->next, sizeof value);
    stream->next += sizeof value;
    return value;
}

int64_t transfer_bounded(Stream *stream, int64_t value, int64_t low, int64_t high) {
    value = transfer_integer(stream, value);
    if (stream->out || (value >= low && value <= high))
        return value;
    stream->damaged = true;
    return low;
}

static size_t transfer_length(Stream *stream, size_t length) {
    int64_t room = stream->end - stream->next - (int64_t)sizeof(int64_t);
    return (size_t)transfer_bounded(stream, (int64_t)length, 0, room > 0 ? room : 0);
}

const char *transfer_bytes(Stream *stream, const char *data, size_t *bytes) {
    *bytes = transfer_length(stream, *bytes);
    if (stream->out) {
        text_append_bytes(stream->out, data, *bytes);
        return data;
    }
    stream->next += *bytes;
    return arena_substring(stream->arena, stream->next - *bytes, *bytes);
}

void transfer_string(Stream *stream, const char **text) {
    size_t bytes = *text ? strlen(*text) : 0;
    *text = transfer_bytes(stream, *text, &bytes);
}

void transfer_record(Stream *stream, Transfer *transfer, void *record) {
    int64_t length = (int64_t)transfer_length(stream, 0);
    if (stream->out) {
        size_t start = stream->out->length;
        transfer(stream, record);
        length = (int64_t)(stream->out->length - start);
        memcpy(stream->out->data + start - sizeof length, &length, sizeof length);
        return;
    }
    Stream inner = {.arena = stream->arena, .next = stream->next, .end = stream->next + length};
    transfer(&inner, record);
    stream->next = inner.end;
    stream->damaged |= inner.damaged;
}

void *transfer_list(Stream *stream, Transfer *transfer, const void *items, int *count,
                    size_t item_bytes) {
    // Each item takes at least its length, which keeps a damaged count from costing memory.
    int64_t room = (stream->end - stream->next) / (int64_t)sizeof(int64_t);
    TRANSFER(*count, 0, room < STREAM_MAX_ITEMS ? room : STREAM_MAX_ITEMS);
    size_t bytes = (size_t)*count * item_bytes;
    // A copy, so that writing never stores into the caller's items.
    char *copy = stream->out ? arena_copy(stream->arena, items, bytes)
                             : arena_allocate(stream->arena, bytes);
    for (size_t offset = 0; offset < bytes; offset += item_bytes)
        transfer_record(stream, transfer, copy + offset);
    return copy;
}

void stream_write(const StreamKind *kind, void *record, Text *out) {
    Arena scratch = {0};
    Stream stream = {.out = out, .arena = &scratch};
    size_t start = out->length;
    text_append_bytes(out, kind->magic, sizeof kind->magic);
    transfer_integer(&stream, kind->format);
    transfer_record(&stream, kind->transfer, record);
    Hash checksum = hash_bytes((Hash){0}, out->data + start, out->length - start);
    text_append_bytes(out, &checksum, sizeof checksum);
    arena_release(&scratch);
}

bool stream_read(const StreamKind *kind, Arena *arena, const void *data, size_t bytes, void *record,
                 Error *error) {
    Hash checksum;
    if (bytes < sizeof kind->magic + sizeof(int64_t) + sizeof checksum ||
        memcmp(data, kind->magic, sizeof kind->magic) != 0)
        return fail(error, ERROR_INPUT, "not a %s", kind->name);
    const char *start = data;
    Stream stream = {
        .arena = arena, .next = start + sizeof kind->magic, .end = start + bytes - sizeof checksum};
    long long format = transfer_integer(&stream, 0);
    if (format > kind->format)
        return fail(error, ERROR_INPUT,
                    "the %s has format %lld, and this strop reads up to %d: upgrade it", kind->name,
                    format, kind->format);
    memcpy(&checksum, stream.end, sizeof checksum);
    if (!hash_equal(checksum, hash_bytes((Hash){0}, data, bytes - sizeof checksum)))
        return fail(error, ERROR_INPUT, "the %s is damaged: its checksum is wrong", kind->name);
    transfer_record(&stream, kind->transfer, record);
    return !stream.damaged ||
           fail(error, ERROR_INPUT, "the %s is damaged: a field is out of range", kind->name);
}
