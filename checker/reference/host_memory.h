// A case's storages and their bounds on the host, filled a chunk at a time as they are touched, so
// that interpreting a few programs of a large case costs only what those programs read.
#pragma once

#include "base/mapping.h"
#include "checker/reference/program_copy.h"
#include "compiler/interpreter/interpreter.h"
#include "spec/case.h"

#include <stdatomic.h>

enum { HOST_CHUNK_BYTES = 512 };

typedef struct {
    Mapping data;
    Mapping states; // a byte per chunk
    size_t bytes;
    DType dtype;
    Fill fill;
    ProgramCopy program; // zeroed unless a running program has the contents
    atomic_bool has_huge_pages;
    bool widened; // it holds fp64, made from elements of `dtype`
    atomic_llong fill_nanoseconds;
} HostStorage;

typedef struct {
    Arena arena;
    const Case *tuned;
    // The case's own storages, then the bounds of each.
    HostStorage *storages;
    InterpreterStorage *views;
} HostMemory;

// Closing is safe after a failure.
MUST_CHECK bool host_memory_open(HostMemory *memory, const Case *tuned, Error *error);
void host_memory_close(HostMemory *memory);

// Gives a storage its initial contents again, and bounds of `bounds_bytes` that say "unwritten".
MUST_CHECK bool host_memory_reset(HostMemory *memory, int storage, size_t bounds_bytes,
                                  Error *error);

// The same without bounds, and with each element as an fp64.
MUST_CHECK bool host_memory_reset_widened(HostMemory *memory, int storage, Error *error);

// Fills what has not been touched yet, on all cores, and returns the contents.
void *host_storage_complete(HostStorage *storage);
// The first from `chunk` on, or SIZE_MAX. No other thread may be touching the storage.
size_t host_storage_next_touched(const HostStorage *storage, size_t chunk);
bool host_storage_is_touched(const HostStorage *storage, size_t chunk);
// Summed over the threads.
double host_memory_fill_seconds(const HostMemory *memory);
