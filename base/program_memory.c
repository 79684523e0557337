#include "base/program_memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

// An offset for each row follows it. The answer is a byte that is 1 for success, and then the
// contents unless memory was sent.
typedef struct {
    uint64_t index, bytes, mapped_bytes, rows;
} MemoryRequest;

static bool connect_to(int channel, const char *name, size_t length) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    TRY(length < sizeof address.sun_path);
    memcpy(address.sun_path + 1, name, length);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    return TEMP_FAILURE_RETRY(connect(channel, (struct sockaddr *)&address, size)) == 0;
}

static bool send_request(int channel, MemoryRequest *request, const uint64_t *offsets,
                         int descriptor) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof descriptor)];
    } control = {.bytes = {0}};
    struct iovec parts[] = {{request, sizeof *request},
                            {(void *)offsets, request->rows * sizeof *offsets}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    if (descriptor >= 0) {
        control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof descriptor),
                                          .cmsg_level = SOL_SOCKET,
                                          .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), &descriptor, sizeof descriptor);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(channel, &message, MSG_NOSIGNAL)) ==
           (ssize_t)(parts[0].iov_len + parts[1].iov_len);
}

static bool receive_all(int channel, char *to, size_t bytes) {
    for (ssize_t got = 0; bytes; to += got, bytes -= (size_t)got)
        TRY((got = TEMP_FAILURE_RETRY(recv(channel, to, bytes, MSG_WAITALL))) > 0);
    return true;
}

static bool ask(const char *storage, MemoryRequest request, const uint64_t *offsets, int descriptor,
                void *to, Error *error) {
    const char *colon = strrchr(storage, ':');
    int channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool connected = colon && connect_to(channel, storage, (size_t)(colon - storage));
    request.index = colon ? strtoull(colon + 1, NULL, 10) : 0;
    char done = 0;
    bool answered = connected && send_request(channel, &request, offsets, descriptor) &&
                    receive_all(channel, &done, 1) && done == 1 &&
                    (!to || receive_all(channel, to, request.rows * request.bytes));
    close(channel);
    if (!connected)
        return fail(error, ERROR_INPUT, "the program that held these contents has moved on");
    return answered || fail(error, ERROR_SYSTEM, "the program could not share its tensor");
}

bool program_memory_read(const char *storage, size_t offset, void *to, size_t bytes, Error *error) {
    return !bytes || program_memory_read_rows(storage, &(uint64_t){offset}, 1, bytes, to, error);
}

bool program_memory_read_rows(const char *storage, const uint64_t *offsets, size_t rows,
                              size_t row_bytes, void *to, Error *error) {
    return ask(storage, (MemoryRequest){.bytes = row_bytes, .rows = rows}, offsets, -1, to, error);
}

bool program_memory_fill(const char *storage, int descriptor, size_t mapped_bytes, size_t bytes,
                         Error *error) {
    return ask(storage, (MemoryRequest){.bytes = bytes, .mapped_bytes = mapped_bytes, .rows = 1},
               &(uint64_t){0}, descriptor, NULL, error);
}
