#include "checker/reference/host_memory.h"

#include "base/clock.h"
#include "base/program_memory.h"
#include "checker/reference/data.h"
#include "compiler/bounds/bounds.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

// A chunk that is filled ahead has its contents, and has not been touched.
enum { CHUNK_EMPTY, CHUNK_FILLING, CHUNK_FILLED, CHUNK_AHEAD };
// Of a column: chunks at equal distances, as the rows of a narrow tile are.
enum {
    LEAST_PITCH = 16,
    MOST_PITCH = 4096,
    LEAST_ROWS_BEHIND = 3,
    MOST_ROWS = 2048,
    ROWS_GROWTH = 4
};
enum { BLOCK_BYTES = 256 * HOST_CHUNK_BYTES, MOST_BLOCKS_AHEAD = 15 };

static size_t chunk_count(size_t bytes) {
    return (bytes + HOST_CHUNK_BYTES - 1) / HOST_CHUNK_BYTES;
}

// True if the caller is to fill it; otherwise it waits until another thread has.
static bool claim(atomic_uchar *state) {
    for (;; sched_yield()) {
        unsigned char seen = CHUNK_EMPTY;
        if (atomic_compare_exchange_strong(state, &seen, CHUNK_FILLING))
            return true;
        if (seen == CHUNK_AHEAD)
            *state = CHUNK_FILLED;
        if (seen != CHUNK_FILLING)
            return false;
    }
}

static bool claim_if_empty(atomic_uchar *state) {
    return atomic_compare_exchange_strong(state, &(unsigned char){CHUNK_EMPTY}, CHUNK_FILLING);
}

// A program that has walked through some blocks to reach this one will probably go as far again.
// Claims that many more, `step` apart, and returns the last.
static ptrdiff_t claim_ahead(HostStorage *storage, ptrdiff_t block, ptrdiff_t step) {
    atomic_uchar *states = storage->block_states.data;
    ptrdiff_t count = (ptrdiff_t)((storage->fetched.bytes + BLOCK_BYTES - 1) / BLOCK_BYTES);
    ptrdiff_t last = block;
    for (ptrdiff_t i = 1; i <= MOST_BLOCKS_AHEAD && i <= block && block + i < count; i++) {
        if (states[block - i * step] != CHUNK_FILLED || !claim_if_empty(&states[last + step]))
            break;
        last += step;
    }
    return last;
}

// A request costs far more than a chunk's bytes do. Returns the program's contents at `offset`.
static const char *fetch(HostStorage *storage, size_t offset) {
    ptrdiff_t block = (ptrdiff_t)(offset / BLOCK_BYTES);
    atomic_uchar *states = storage->block_states.data;
    char *fetched = storage->fetched.data;
    if (!claim(&states[block]))
        return fetched + offset;
    ptrdiff_t last = claim_ahead(storage, block, 1), first = claim_ahead(storage, block, -1);
    size_t begin = (size_t)first * BLOCK_BYTES, end = (size_t)(last + 1) * BLOCK_BYTES;
    end = end < storage->fetched.bytes ? end : storage->fetched.bytes;
    if (last - first >= MOST_BLOCKS_AHEAD / 2) {
        mapping_prefer_huge_pages(&storage->fetched);
        mapping_prefer_huge_pages(&storage->data);
    }
    Error error;
    // An access of the interpreter cannot fail, and must not go on with other contents.
    if (!program_memory_read(storage->in_program, begin, fetched + begin, end - begin, &error))
        abort();
    while (first <= last)
        states[first++] = CHUNK_FILLED;
    return fetched + offset;
}

// In place, and so from the end.
static void widen(void *data, DType dtype, size_t count) {
    for (size_t i = count; i-- > 0;) {
        double value = dtype_to_double(dtype, element_get(data, dtype, i));
        memcpy((double *)data + i, &value, sizeof value);
    }
}

// The last may be short, and so belongs to no column.
static bool has_state(const HostStorage *storage, ptrdiff_t chunk, unsigned char state) {
    return chunk >= 0 && (size_t)chunk < storage->bytes / HOST_CHUNK_BYTES &&
           ((const atomic_uchar *)storage->states.data)[chunk] == state;
}

// How many chunks the program has touched on its way here, `*step` apart, in this direction.
static ptrdiff_t rows_behind(const HostStorage *storage, ptrdiff_t chunk, ptrdiff_t direction,
                             ptrdiff_t *step) {
    ptrdiff_t pitch = 1, rows = 0;
    while (pitch <= MOST_PITCH && !has_state(storage, chunk - direction * pitch, CHUNK_FILLED))
        pitch++;
    *step = direction * pitch;
    while (pitch >= LEAST_PITCH && rows < MOST_ROWS &&
           has_state(storage, chunk - (rows + 1) * *step, CHUNK_FILLED))
        rows++;
    return rows;
}

// Fills a claimed chunk, and some more of its column. False if it seems to be in none, or if a
// column beside it is wanted too, as blocks then take fewer requests.
static bool fetch_column(HostStorage *storage, ptrdiff_t chunk, size_t row_bytes) {
    TRY((!chunk || has_state(storage, chunk - 1, CHUNK_EMPTY)) &&
        has_state(storage, chunk + 1, CHUNK_EMPTY));
    ptrdiff_t step, behind = rows_behind(storage, chunk, 1, &step), rows = 1;
    if (behind < LEAST_ROWS_BEHIND)
        behind = rows_behind(storage, chunk, -1, &step);
    TRY(behind >= LEAST_ROWS_BEHIND && has_state(storage, chunk, CHUNK_FILLING));
    atomic_uchar *states = storage->states.data;
    while (rows < ROWS_GROWTH * behind && rows < MOST_ROWS &&
           has_state(storage, chunk + rows * step, CHUNK_EMPTY) &&
           claim_if_empty(&states[chunk + rows * step]))
        rows++;
    TRY(rows > 1);
    size_t first = (size_t)(step > 0 ? chunk : chunk + (rows - 1) * step);
    size_t pitch = (size_t)(step > 0 ? step : -step);
    Arena arena = {0};
    char *packed = arena_allocate(&arena, (size_t)rows * row_bytes);
    if (!program_memory_read_rows(storage->in_program, first * row_bytes, row_bytes, (size_t)rows,
                                  pitch * row_bytes, packed, &(Error){0}))
        abort(); // as in `fetch`
    for (size_t row = 0, at = first; row < (size_t)rows; row++, at += pitch) {
        char *data = (char *)storage->data.data + at * HOST_CHUNK_BYTES;
        memcpy(data, packed + row * row_bytes, row_bytes);
        if (storage->widened)
            widen(data, storage->dtype, HOST_CHUNK_BYTES / sizeof(double));
        states[at] = at == (size_t)chunk ? CHUNK_FILLED : CHUNK_AHEAD;
    }
    arena_release(&arena);
    return true;
}

static bool is_fetched(const HostStorage *storage, size_t offset) {
    return ((const atomic_uchar *)storage->block_states.data)[offset / BLOCK_BYTES] != CHUNK_EMPTY;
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
    size_t own_size = (size_t)dtype_bytes(storage->dtype);
    if (storage->in_program && !is_fetched(storage, begin / size * own_size) &&
        fetch_column(storage, (ptrdiff_t)chunk, HOST_CHUNK_BYTES / size * own_size))
        return;
    if (!storage->in_program)
        fill_elements(&storage->fill, storage->dtype, begin / size, bytes / size, data);
    else
        memcpy(data, fetch(storage, begin / size * own_size), bytes / size * own_size);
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

static void touch(void *context, size_t begin, size_t end) {
    HostStorage *storage = context;
    double start = 0;
    for (size_t chunk = begin / HOST_CHUNK_BYTES; chunk < chunk_count(end); chunk++) {
        if (host_storage_is_touched(storage, chunk))
            continue;
        start = start > 0 ? start : clock_now();
        fill_chunk(storage, chunk);
    }
    if (start > 0)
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
    mapping_close(&storage->block_states);
    mapping_close(&storage->fetched);
    storage->in_program = NULL;
}

static bool reserve(HostMemory *memory, int index, size_t bytes, DType dtype, Fill fill,
                    Error *error) {
    HostStorage *storage = &memory->storages[index];
    release(storage);
    storage->bytes = bytes;
    storage->dtype = dtype;
    storage->fill = fill;
    storage->widened = false;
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
    if (source->in_program) {
        host->in_program = source->file;
        return mapping_reserve(&host->fetched, source->bytes, error) &&
               mapping_reserve(&host->block_states, source->bytes / BLOCK_BYTES + 1, error);
    }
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
    for (int i = 0; memory->tuned && i < 2 * memory->tuned->storage_count; i++)
        release(&memory->storages[i]);
    arena_release(&memory->arena);
    *memory = (HostMemory){0};
}

double host_memory_fill_seconds(const HostMemory *memory) {
    long long nanoseconds = 0;
    for (int i = 0; i < 2 * memory->tuned->storage_count; i++)
        nanoseconds += memory->storages[i].fill_nanoseconds;
    return (double)nanoseconds / 1e9;
}
