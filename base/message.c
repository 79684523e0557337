#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

// Only there to catch a stream that has lost its framing.
#define MESSAGE_LIMIT (1ULL << 36)

static bool send_all(int descriptor, const char *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t sent =
            TEMP_FAILURE_RETRY(send(descriptor, data + done, bytes - done, MSG_NOSIGNAL));
        if (sent < 0)
            return errno == ENOTSOCK && descriptor_write(descriptor, data, bytes);
        done += (size_t)sent;
    }
    return true;
}

bool message_send(int descriptor, const void *data, size_t bytes, Error *error) {
    uint64_t length = bytes;
    if (send_all(descriptor, (const char *)&length, sizeof length) &&
        send_all(descriptor, data, bytes))
        return true;
    return fail(error, ERROR_SYSTEM, "cannot send a message: %s", strerror(errno));
}

static bool receive_all(int descriptor, char *data, size_t bytes, double deadline, Error *error) {
    for (size_t done = 0; done < bytes;) {
        struct pollfd ready = {.fd = descriptor, .events = POLLIN};
        if (deadline &&
            TEMP_FAILURE_RETRY(poll(&ready, 1, clock_milliseconds_until(deadline))) == 0)
            return fail(error, ERROR_TIMEOUT, "no message came before the deadline");
        ssize_t received = TEMP_FAILURE_RETRY(read(descriptor, data + done, bytes - done));
        if (received <= 0)
            return fail(error, ERROR_SYSTEM, "cannot receive a message: %s",
                        received ? strerror(errno) : "the other end has closed");
        done += (size_t)received;
    }
    return true;
}

void *message_receive(Arena *arena, int descriptor, double deadline, size_t *bytes, Error *error) {
    uint64_t length = 0;
    if (!receive_all(descriptor, (char *)&length, sizeof length, deadline, error))
        return NULL;
    if (length > MESSAGE_LIMIT) {
        fail(error, ERROR_SYSTEM, "cannot receive a message: the stream is damaged");
        return NULL;
    }
    char *data = arena_allocate(arena, length + 1);
    if (bytes)
        *bytes = length;
    return receive_all(descriptor, data, length, deadline, error) ? data : NULL;
}
