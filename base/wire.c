#include "base/wire.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum { ALIGNMENT = 16 };
// Only there to catch a stream that has lost its framing.
static const uint64_t MESSAGE_LIMIT = 1ULL << 36;

struct Wire {
    bool reading;
    Arena arena;
    LIST(struct iovec) pieces;
    char *cursor, *end;
    bool damaged; // a piece reached past the end
};

// ---- Pieces

static size_t padding(size_t bytes) {
    return -bytes % ALIGNMENT;
}

static void put(Wire *wire, const void *data, size_t bytes, size_t zero_count) {
    static const char zeros[ALIGNMENT];
    if (bytes)
        LIST_PUSH(&wire->arena, &wire->pieces, (struct iovec){(void *)data, bytes});
    if (zero_count)
        LIST_PUSH(&wire->arena, &wire->pieces, (struct iovec){(void *)zeros, zero_count});
}

// NULL if the message is too short.
static char *take(Wire *wire, size_t bytes, size_t zero_count) {
    size_t left = (size_t)(wire->end - wire->cursor);
    wire->damaged |= bytes > left || zero_count > left - bytes;
    if (wire->damaged)
        return NULL;
    char *data = wire->cursor;
    wire->cursor += bytes + zero_count;
    return data;
}

void wire_value(Wire *wire, void *value, size_t bytes) {
    if (!wire->reading) {
        put(wire, arena_copy(&wire->arena, value, bytes), bytes, padding(bytes));
        return;
    }
    const char *data = take(wire, bytes, padding(bytes));
    if (data)
        memcpy(value, data, bytes);
    else
        memset(value, 0, bytes);
}

void wire_pointer(Wire *wire, void *pointer_address, size_t bytes) {
    void *data;
    memcpy((void *)&data, pointer_address, sizeof data);
    if (!data)
        return;
    if (!wire->reading) {
        put(wire, data, bytes, padding(bytes));
        return;
    }
    data = take(wire, bytes, padding(bytes));
    memcpy(pointer_address, (void *)&data, sizeof data);
}

void wire_string(Wire *wire, const char **string) {
    size_t bytes = !wire->reading && *string ? strlen(*string) + 1 : 0;
    wire_value(wire, &bytes, sizeof bytes);
    wire_pointer(wire, (void *)string, bytes);
}

void wire_strings(Wire *wire, const char ***strings, int count) {
    WIRE_ARRAY(wire, *strings, count);
    for (int i = 0; *strings && i < count; i++)
        wire_string(wire, &(*strings)[i]);
}

void wire_text(Wire *wire, Text *text) {
    size_t length = wire->reading ? 0 : text->length;
    wire_value(wire, &length, sizeof length);
    size_t zero_count = 1 + padding(length + 1);
    if (wire->reading)
        *text = (Text){.data = take(wire, length, zero_count), .length = length};
    else
        put(wire, text->data, length, zero_count);
}

bool wire_decode(void *data, size_t bytes, WireTransfer *transfer, void *message, Error *error) {
    Wire wire = {.reading = true, .cursor = data, .end = (char *)data + bytes};
    transfer(&wire, message);
    return (!wire.damaged && wire.cursor == wire.end) ||
           fail(error, ERROR_INTERNAL, "a message between processes is damaged");
}

// ---- Sockets and files

static bool send_all(int socket, const char *data, size_t bytes, Error *error) {
    for (size_t done = 0; done < bytes;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(socket, data + done, bytes - done, MSG_NOSIGNAL));
        if (sent < 0)
            return fail(error, ERROR_SYSTEM, "cannot send a message: %s", strerror(errno));
        done += (size_t)sent;
    }
    return true;
}

bool wire_send(int socket, WireTransfer *transfer, const void *message, Error *error) {
    Wire wire = {0};
    transfer(&wire, (void *)message);
    uint64_t length = 0;
    for (int i = 0; i < wire.pieces.count; i++)
        length += wire.pieces.items[i].iov_len;
    Text joined = {.arena = &wire.arena};
    text_append_bytes(&joined, &length, sizeof length);
    for (int i = 0; i < wire.pieces.count; i++)
        text_append_bytes(&joined, wire.pieces.items[i].iov_base, wire.pieces.items[i].iov_len);
    bool sent = send_all(socket, joined.data, joined.length, error);
    arena_release(&wire.arena);
    return sent;
}

static bool receive_all(int socket, char *data, size_t bytes, double deadline, Error *error) {
    for (size_t done = 0; done < bytes;) {
        struct pollfd ready = {.fd = socket, .events = POLLIN};
        if (deadline &&
            TEMP_FAILURE_RETRY(poll(&ready, 1, clock_milliseconds_until(deadline))) == 0)
            return fail(error, ERROR_TIMEOUT, "no message came before the deadline");
        ssize_t received = TEMP_FAILURE_RETRY(read(socket, data + done, bytes - done));
        if (received <= 0)
            return fail(error, ERROR_SYSTEM, "cannot receive a message: %s",
                        received ? strerror(errno) : "the other end has closed");
        done += (size_t)received;
    }
    return true;
}

bool wire_receive(Arena *arena, int socket, double deadline, WireTransfer *transfer, void *message,
                  Error *error) {
    uint64_t length = 0;
    TRY(receive_all(socket, (char *)&length, sizeof length, deadline, error));
    if (length > MESSAGE_LIMIT)
        return fail(error, ERROR_INTERNAL, "a message between processes is damaged");
    char *data = arena_allocate(arena, length);
    return receive_all(socket, data, length, deadline, error) &&
           wire_decode(data, length, transfer, message, error);
}

bool wire_save(const char *path, WireTransfer *transfer, const void *message, Error *error) {
    Wire wire = {0};
    transfer(&wire, (void *)message);
    int descriptor = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    bool written = descriptor >= 0;
    for (int i = 0; written && i < wire.pieces.count; i++)
        written = descriptor_write(descriptor, wire.pieces.items[i].iov_base,
                                   wire.pieces.items[i].iov_len);
    if (!written)
        fail(error, ERROR_SYSTEM, "cannot write %s: %s", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    arena_release(&wire.arena);
    return written;
}
