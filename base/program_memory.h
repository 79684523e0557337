// The tensors of a running program, which waits while strop tunes on copies of them.
//
// The program listens on an abstract socket, and answers one request for each connection; its side
// is python/strop/live/storages.py. A storage is named "SOCKET:INDEX". The interpreter asks for
// the few bytes that it touches. The runner sends device memory of its own for the program to
// fill, which works with any allocator, and gives no candidate a way into the program's memory.
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

MUST_CHECK bool program_memory_read(const char *storage, size_t offset, void *to, size_t bytes,
                                    Error *error);
// Packs rows of equal size, which may hold PROGRAM_ROWS_BYTES in all.
enum { PROGRAM_ROWS_BYTES = 1 << 20 };
MUST_CHECK bool program_memory_read_rows(const char *storage, const uint64_t *offsets, size_t rows,
                                         size_t row_bytes, void *to, Error *error);
// `descriptor` stands for `mapped_bytes` of device memory, which get the storage's first `bytes`.
MUST_CHECK bool program_memory_fill(const char *storage, int descriptor, size_t mapped_bytes,
                                    size_t bytes, Error *error);
