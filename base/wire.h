// Structures that cross between processes of the same program.
//
// One function describes a structure for both directions: `wire_value` carries its bytes, and then
// a call for each pointer carries what that points to. A NULL pointer stays NULL. Writing only
// notes where the data is, and reading points into the received bytes, so tensors are not copied.
#pragma once

#include "base/arena.h"
#include "base/error.h"

#include <sys/uio.h>

// To write, start with `Wire wire = {.arena = arena}`.
typedef struct {
    Arena *arena;
    LIST(struct iovec) pieces;
    char *cursor; // set when reading
} Wire;

void wire_value(Wire *wire, void *value, size_t bytes);
void wire_pointer(Wire *wire, void *pointer_address, size_t bytes);
void wire_string(Wire *wire, const char **string);
void wire_strings(Wire *wire, const char ***strings, int count);

#define WIRE_ARRAY(wire, array, count) \
    wire_pointer(wire, (void *)&(array), sizeof *(array) * (size_t)(count))

MUST_CHECK bool wire_send(const Wire *wire, int descriptor, Error *error);
MUST_CHECK bool wire_receive(Arena *arena, int descriptor, Wire *wire, Error *error);
MUST_CHECK bool wire_save(const Wire *wire, const char *path, Error *error);
