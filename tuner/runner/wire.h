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
#define WIRE_ARRAY(wire, array, count) \
    wire_pointer(wire, (void *)&(array), sizeof *(array) * (size_t)(count))

MUST_CHECK bool wire_send(const Wire *wire, int descriptor, Error *error);
MUST_CHECK bool wire_receive(Arena *arena, int descriptor, Wire *wire, Error *error);
MUST_CHECK bool wire_save(const Wire *wire, const char *path, Error *error);

// A file in memory that children open by `path`, and that vanishes with its creator.
typedef struct {
    int descriptor;
    char path[48]; // empty when there is no file
} SharedFile;

MUST_CHECK bool shared_file_create(SharedFile *file, size_t bytes, Error *error);
void shared_file_close(SharedFile *file); // accepts a zeroed one

typedef struct {
    void *data;
    size_t bytes;
} Mapping;

// Changes reach the file only if `shared`.
MUST_CHECK bool mapping_open(Mapping *mapping, const char *path, bool shared, Error *error);
// Zeroed memory that costs nothing until it is touched.
MUST_CHECK bool mapping_reserve(Mapping *mapping, size_t bytes, Error *error);
void mapping_close(Mapping *mapping); // accepts a zeroed one
