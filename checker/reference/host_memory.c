#include "checker/reference/host_memory.h"

#include "base/clock.h"
#include "checker/reference/data.h"
#include "compiler/bounds/bounds.h"

#include <sched.h>
#include <string.h>

enum { CHUNK_EMPTY, CHUNK_FILLING, CHUNK_FILLED };
_Static_assert((int)HOST_CHUNK_BYTES == (int)PROGRAM_PIECE_BYTES, "a chunk lies in one piece");

static size_t chunk_count(size_t bytes) {
    return (bytes + HOST_CHUNK_BYTES - 1) / HOST_CHUNK_BYTES;
}

// True if the caller is to fill it; otherwise it waits until another thread has.
static bool claim(atomic_uchar *state) {
    for (;; sched_yield()) {
        unsigned char seen = CHUNK_EMPTY;
        if (atomic_compare_exchange_strong(state, &seen, CHUNK_FILLING))
            return true;
        if (seen != CHUNK_FILLING)
            return false;
    }
}

// In place, and so from the end.
static void widen(void *data, DType dtype, size_t count) {
    for (size_t i = count; i-- > 0;) {
        double value = dtype_to_double(dtype, element_get(data, dtype, i));
        memcpy((double *)data + i, &value, sizeof value);
    }
}

// Where a chunk begins in the case's own storage, which is not widened.
static size_t own_offset(const HostStorage *storage, size_t chunk) {
    size_t widening = storage->widened ? sizeof(double) / (size_t)dtype_bytes(storage->dtype) : 1;
    return chunk * HOST_CHUNK_BYTES / widening;
}

static void fill_chunk(HostStorage *storage, size_t chunk) {
    atomic_uchar *state = (atomic_uchar *)storage->states.data + chunk;
    if (!claim(state))
        return;
    size_t size = (size_t)dtype_bytes(storage->widened ? DTYPE_FP64 : storage->dtype);
    size_t begin = chunk * HOST_CHUNK_BYTES;
    size_t bytes = storage->bytes - begin < HOST_CHUNK_BYTES ? storage->bytes - begin
                                                             : (size_t)HOST_CHUNK_BYTES;
    char *data = (char *)storage->data.data + begin;
    if (storage->program.storage)
        memcpy(data, program_copy_at(&storage->program, own_offset(storage, chunk)),
               bytes / size * (size_t)dtype_bytes(storage->dtype));
    else
        fill_elements(&storage->fill, storage->dtype, begin / size, bytes / size, data);
    if (storage->widened)
        widen(data, storage->dtype, bytes / size);
    *state = CHUNK_FILLED;
}

bool host_storage_is_touched(const HostStorage *storage, size_t chunk) {
    return ((const atomic_uchar *)storage->states.data)[chunk] == CHUNK_FILLED;
}

size_t host_storage_next_touched(const HostStorage *storage, size_t chunk) {
    size_t count = chunk_count(storage->bytes);
    const char *states = storage->states.data;
    const char *found = chunk < count ? memchr(states + chunk, CHUNK_FILLED, count - chunk) : NULL;
    return found ? (size_t)(found - states) : SIZE_MAX;
}

static void expect_pieces(HostStorage *storage, const ByteRange *ranges, int count) {
    size_t pieces[count];
    int listed = 0;
    for (int i = 0; i < count; i++) {
        size_t piece =
            own_offset(storage, ranges[i].begin / HOST_CHUNK_BYTES) / PROGRAM_PIECE_BYTES;
        if (!listed || piece != pieces[listed - 1])
            pieces[listed++] = piece;
    }
    program_copy_expect(&storage->program, pieces, listed);
}

static void touch(void *context, const ByteRange *ranges, int count) {
    HostStorage *storage = context;
    double start = 0;
    for (const ByteRange *range = ranges; range < ranges + count; range++) {
        for (size_t chunk = range->begin / HOST_CHUNK_BYTES; chunk < chunk_count(range->end);
             chunk++) {
            if (host_storage_is_touched(storage, chunk))
                continue;
            bool is_first = start == 0;
            start = is_first ? clock_now() : start;
            if (is_first && count > 1 && storage->program.storage)
                expect_pieces(storage, ranges, count);
            fill_chunk(storage, chunk);
        }
    }
    if (start == 0)
        return;
    if (storage->program.is_walked && !atomic_exchange(&storage->has_huge_pages, true))
        mapping_prefer_huge_pages(&storage->data);
    storage->fill_nanoseconds += (long long)((clock_now() - start) * 1e9);
}

void *host_storage_complete(HostStorage *storage) {
    size_t count = chunk_count(storage->bytes);
#pragma omp parallel for schedule(dynamic, 2048) if (count > 2048)
    for (size_t chunk = 0; chunk < count; chunk++)
        fill_chunk(storage, chunk);
    return storage->data.data;
}

static void release(HostStorage *storage) {
    mapping_close(&storage->data);
    mapping_close(&storage->states);
}

static bool reserve(HostMemory *memory, int index, size_t bytes, DType dtype, Fill fill,
                    Error *error) {
    HostStorage *storage = &memory->storages[index];
    release(storage);
    storage->bytes = bytes;
    storage->dtype = dtype;
    storage->fill = fill;
    storage->widened = false;
    storage->has_huge_pages = false;
    TRY(mapping_reserve(&storage->data, bytes, error));
    TRY(mapping_reserve(&storage->states, chunk_count(bytes), error));
    memory->views[index] = (InterpreterStorage){
        .data = storage->data.data, .bytes = bytes, .touch = touch, .context = storage};
    return true;
}

static bool reset_contents(HostMemory *memory, int storage, bool widened, Error *error) {
    const CaseStorage *source = &memory->tuned->storages[storage];
    size_t count = source->bytes / (size_t)dtype_bytes(source->dtype);
    TRY(reserve(memory, storage, widened ? count * sizeof(double) : source->bytes, source->dtype,
                source->fill, error));
    HostStorage *host = &memory->storages[storage];
    host->widened = widened;
    if (source->in_program)
        return host->program.storage ||
               program_copy_open(&host->program, source->file, source->bytes, error);
    if (!source->file)
        return true;
    memset(host->states.data, CHUNK_FILLED, host->states.bytes);
    TRY(case_read_file(memory->tuned, storage, host->data.data, error));
    if (widened)
        widen(host->data.data, source->dtype, count);
    return true;
}

bool host_memory_reset_widened(HostMemory *memory, int storage, Error *error) {
    return reset_contents(memory, storage, true, error);
}

bool host_memory_reset(HostMemory *memory, int storage, size_t bounds_bytes, Error *error) {
    TRY(reset_contents(memory, storage, false, error));
    return reserve(memory, memory->tuned->storage_count + storage, bounds_bytes, DTYPE_UINT32,
                   (Fill){.kind = FILL_CONSTANT, .bits = BOUND_UNWRITTEN}, error);
}

bool host_memory_open(HostMemory *memory, const Case *tuned, Error *error) {
    *memory = (HostMemory){.tuned = tuned};
    memory->storages = ARENA_ARRAY(&memory->arena, HostStorage, 2 * tuned->storage_count);
    memory->views = ARENA_ARRAY(&memory->arena, InterpreterStorage, 2 * tuned->storage_count);
    for (int i = 0; i < tuned->storage_count; i++)
        TRY(host_memory_reset(memory, i, 0, error));
    return true;
}

void host_memory_close(HostMemory *memory) {
    for (int i = 0; memory->tuned && i < 2 * memory->tuned->storage_count; i++) {
        release(&memory->storages[i]);
        program_copy_close(&memory->storages[i].program);
    }
    arena_release(&memory->arena);
    *memory = (HostMemory){0};
}

double host_memory_fill_seconds(const HostMemory *memory) {
    long long nanoseconds = 0;
    for (int i = 0; i < 2 * memory->tuned->storage_count; i++)
        nanoseconds += memory->storages[i].fill_nanoseconds;
    return (double)nanoseconds / 1e9;
}
