// The encoding of every message between strop's processes.
//
// One function describes a structure for both directions: `wire_value` carries its bytes, and then
// a call for each pointer carries what that points to. A NULL pointer stays NULL. Writing only
// notes where the data is, and reading points into the received bytes, so tensors are not copied.
//
// A message is its length in 8 bytes, and then its pieces, each padded with zeros to a multiple of
// 16 bytes. The layout is the compiler's, so it is not for files that outlive a run: see stream.h.
#pragma once

#include "base/error.h"
#include "base/text.h"

typedef struct Wire Wire;
typedef void WireTransfer(Wire *wire, void *message);

void wire_value(Wire *wire, void *value, size_t bytes);
void wire_pointer(Wire *wire, void *pointer_address, size_t bytes);
void wire_string(Wire *wire, const char **string);
void wire_strings(Wire *wire, const char ***strings, int count);
// Two pieces: the length, and any bytes followed by a NUL. Unlike the others it needs no structure
// around it, so a program in another language can write it. A received text must not grow.
void wire_text(Wire *wire, Text *text);

#define WIRE_ARRAY(wire, array, count) \
    wire_pointer(wire, (void *)&(array), sizeof *(array) * (size_t)(count))

// Over a socket. Never raises SIGPIPE.
MUST_CHECK bool wire_send(int socket, WireTransfer *transfer, const void *message, Error *error);
// The message points into the arena. ERROR_TIMEOUT past the deadline; ERROR_SYSTEM if the other end
// has closed; ERROR_INTERNAL if the message is damaged. Reads nothing beyond the message, so `poll`
// still sees the next one.
MUST_CHECK bool wire_receive(Arena *arena, int socket, double deadline, WireTransfer *transfer,
                             void *message, Error *error);

// Writes the pieces over a file that exists, for another process to map and decode.
MUST_CHECK bool wire_save(const char *path, WireTransfer *transfer, const void *message,
                          Error *error);
// The message points into `data`.
MUST_CHECK bool wire_decode(void *data, size_t bytes, WireTransfer *transfer, void *message,
                            Error *error);
