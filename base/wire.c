#include "base/wire.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { ALIGNMENT = 16 };

static size_t padding(size_t bytes) {
    return -bytes % ALIGNMENT;
}

static void put(Wire *wire, void *data, size_t bytes) {
    static const char zeros[ALIGNMENT];
    LIST_PUSH(wire->arena, &wire->pieces, (struct iovec){data, bytes});
    if (padding(bytes))
        LIST_PUSH(wire->arena, &wire->pieces, (struct iovec){(void *)zeros, padding(bytes)});
}

static void *take(Wire *wire, size_t bytes) {
    char *data = wire->cursor;
    wire->cursor += bytes + padding(bytes);
    return data;
}

void wire_value(Wire *wire, void *value, size_t bytes) {
    if (wire->cursor)
        memcpy(value, take(wire, bytes), bytes);
    else
        put(wire, arena_copy(wire->arena, value, bytes), bytes);
}

void wire_pointer(Wire *wire, void *pointer_address, size_t bytes) {
    void *data;
    memcpy((void *)&data, pointer_address, sizeof data);
    if (!data)
        return;
    if (!wire->cursor) {
        put(wire, data, bytes);
        return;
    }
    data = take(wire, bytes);
    memcpy(pointer_address, (void *)&data, sizeof data);
}

void wire_string(Wire *wire, const char **string) {
    size_t bytes = !wire->cursor && *string ? strlen(*string) + 1 : 0;
    wire_value(wire, &bytes, sizeof bytes);
    wire_pointer(wire, (void *)string, bytes);
}

bool wire_send(const Wire *wire, int descriptor, Error *error) {
    Text message = {.arena = wire->arena};
    for (int i = 0; i < wire->pieces.count; i++)
        text_append_bytes(&message, wire->pieces.items[i].iov_base, wire->pieces.items[i].iov_len);
    return message_send(descriptor, message.data, message.length, error);
}

bool wire_receive(Arena *arena, int descriptor, Wire *wire, Error *error) {
    size_t bytes;
    *wire = (Wire){.arena = arena, .cursor = message_receive(arena, descriptor, 0, &bytes, error)};
    return wire->cursor;
}

bool wire_save(const Wire *wire, const char *path, Error *error) {
    int descriptor = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    bool written = descriptor >= 0;
    for (int i = 0; written && i < wire->pieces.count; i++)
        written = descriptor_write(descriptor, wire->pieces.items[i].iov_base,
                                   wire->pieces.items[i].iov_len);
    if (!written)
        fail(error, ERROR_SYSTEM, "cannot write %s: %s", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return written;
}

void wire_strings(Wire *wire, const char ***strings, int count) {
    WIRE_ARRAY(wire, *strings, count);
    for (int i = 0; i < count; i++)
        wire_string(wire, &(*strings)[i]);
}
