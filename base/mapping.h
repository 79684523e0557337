// Memory that processes share, and memory that is reserved but not yet used.
#pragma once

#include "base/error.h"

#include <stddef.h>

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
void mapping_prefer_huge_pages(const Mapping *mapping); // most of its pages will be touched
void mapping_close(Mapping *mapping);                   // accepts a zeroed one
