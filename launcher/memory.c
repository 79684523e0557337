// Buffers, their guards, and moving their contents.
//
//     | guard | canaries ........ | buffer | up to 15 canaries | guard |      GUARD_END
//     | guard | buffer | canaries ........................... | guard |      GUARD_START
//
// A large buffer of whole pages, as weights are, lies against both guards and so never moves.
#include "launcher/backend.h"

#include <inttypes.h>
#include <stdlib.h>

// A guard is only addresses, so it can be wide: a wrong stride lands in it, not in a neighbour.
enum { GUARD_BYTES = 64 << 20, MIN_CANARY_BYTES = 256, BUFFER_ALIGNMENT = 16 };
// A smaller buffer is cheap to refill, and canaries can name the element that a stray write hit.
enum { SNUG_BYTES = 16 << 20 };

static size_t aligned_size(size_t bytes) {
    return (bytes + BUFFER_ALIGNMENT - 1) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
}

bool device_run_utility(Device *device, UtilityKernel utility, Error *error) {
    utility.tally = device->tally->address;
    return !utility.units || BACKEND_CALL(device, run_utility, &utility, error);
}

bool device_clear_tally(Device *device, Error *error) {
    return device_fill(device, device->tally->address, DTYPE_UINT8, sizeof(Tally), &(Fill){0},
                       error);
}

bool device_read_tally(Device *device, Tally *tally, Error *error) {
    return device_download(device, tally, device->tally->address, sizeof *tally, error);
}

bool device_tally_utility(Device *device, UtilityKernel utility, Tally *tally, Error *error) {
    return device_clear_tally(device, error) && device_run_utility(device, utility, error) &&
           device_read_tally(device, tally, error);
}

static bool tend_canaries(Device *device, const Allocation *allocation, int rank, Error *error) {
    if (allocation->guard == GUARD_NONE)
        return true;
    size_t word = sizeof(uint64_t);
    UtilityKernel utility = {.kind = UTILITY_CANARY,
                             .units =
                                 allocation->mapped_bytes / word - allocation->buffer.bytes / word,
                             .canary = {allocation->start, allocation->buffer, (uint64_t)rank}};
    return device_run_utility(device, utility, error);
}

static bool place(Device *device, Allocation *allocation, Error *error) {
    size_t slack = allocation->mapped_bytes - aligned_size(allocation->buffer.bytes);
    // Without guard pages, canaries must stand on both sides.
    size_t margin = device->properties.guard_pages ? 0 : MIN_CANARY_BYTES;
    size_t offset = allocation->guard == GUARD_END     ? slack - margin
                    : allocation->guard == GUARD_START ? margin
                                                       : 0;
    allocation->buffer.address = allocation->start + offset;
    return tend_canaries(device, allocation, 0, error);
}

static Allocation *allocate(Device *device, size_t bytes, Guard guard, int *descriptor,
                            Error *error) {
    Allocation *allocation =
        bytes <= device->properties.memory_bytes ? calloc(1, sizeof *allocation) : NULL;
    if (!allocation) {
        fail(error, ERROR_MISSING, "cannot allocate %zu bytes: the device has %zu", bytes,
             device->properties.memory_bytes);
        return NULL;
    }
    bool guarded = guard != GUARD_NONE;
    bool snug = device->properties.guard_pages && bytes >= SNUG_BYTES;
    *allocation = (Allocation){
        .buffer.bytes = bytes,
        .guard = guard,
        .mapped_bytes =
            aligned_size(bytes ? bytes : 1) + (guarded && !snug ? 2 * MIN_CANARY_BYTES : 0),
        .guard_bytes = (guarded || descriptor) && device->properties.guard_pages ? GUARD_BYTES : 0,
        .descriptor = descriptor,
        .next = device->allocations,
    };
    if (!BACKEND_CALL(device, map, allocation, error)) {
        free(allocation);
        fail_within(error, "cannot allocate %zu bytes", bytes);
        return NULL;
    }
    device->allocations = allocation;
    if (place(device, allocation, error))
        return allocation;
    device_free(device, &allocation->buffer);
    return NULL;
}

DeviceBuffer *device_allocate(Device *device, size_t bytes, Guard guard, Error *error) {
    return (DeviceBuffer *)allocate(device, bytes, guard, NULL, error);
}

DeviceBuffer *device_allocate_shared(Device *device, size_t bytes, int *descriptor,
                                     size_t *mapped_bytes, Error *error) {
    *descriptor = -1;
    Allocation *allocation = allocate(device, bytes, GUARD_NONE, descriptor, error);
    *mapped_bytes = allocation ? allocation->mapped_bytes : 0;
    return (DeviceBuffer *)allocation;
}

bool device_map_sparse(Device *device, size_t bytes, const size_t *granules, int count,
                       DeviceAddress *start, Error *error) {
    size_t rounded = (bytes / SPARSE_GRANULE_BYTES + 1) * SPARSE_GRANULE_BYTES;
    TRY(BACKEND_CALL(device, reserve, rounded + 2 * (size_t)GUARD_BYTES, start, error));
    *start += GUARD_BYTES;
    for (int i = 0; i < count; i++)
        TRY(BACKEND_CALL(device, commit, *start + granules[i] * SPARSE_GRANULE_BYTES, error));
    return true;
}

void device_free(Device *device, DeviceBuffer *buffer) {
    if (!buffer)
        return;
    Allocation *allocation = (Allocation *)buffer, **link = &device->allocations;
    while (*link != allocation)
        link = &(*link)->next;
    *link = allocation->next;
    device->backend->unmap(device, allocation);
    free(allocation);
}

bool device_place(Device *device, DeviceBuffer *buffer, Guard guard, Error *error) {
    Allocation *allocation = (Allocation *)buffer;
    if (allocation->guard == GUARD_NONE || guard == GUARD_NONE)
        return fail(error, ERROR_INTERNAL, "only a guarded buffer can be moved, and to a guard");
    if (allocation->guard == guard)
        return true;
    allocation->guard = guard;
    return place(device, allocation, error);
}

bool device_check_canaries(Device *device, DeviceBuffer *const *buffers, int count, Stray *stray,
                           Error *error) {
    *stray = (Stray){.buffer = -1};
    TRY(device_clear_tally(device, error));
    for (int i = 0; i < count; i++)
        TRY(!buffers[i] || tend_canaries(device, (const Allocation *)buffers[i], count - i, error));
    Tally tally;
    TRY(device_read_tally(device, &tally, error));
    if (tally.count) {
        int64_t position = (int64_t)key_position(tally.key);
        stray->buffer = count - (int)(tally.key >> KEY_POSITION_BITS);
        stray->offset = position % 2 ? -(position + 1) / 2
                                     : (int64_t)buffers[stray->buffer]->bytes + position / 2;
    }
    return true;
}

const char *device_describe_address(Device *device, DeviceAddress address) {
    for (const Allocation *each = device->allocations; each; each = each->next) {
        if (address + each->guard_bytes - each->start >= each->mapped_bytes + 2 * each->guard_bytes)
            continue;
        const DeviceBuffer *buffer = &each->buffer;
        return arena_format(&device->arena, "byte %" PRId64 " of a buffer of %zu bytes",
                            (int64_t)(address - buffer->address), buffer->bytes);
    }
    return NULL;
}

bool device_fill(Device *device, DeviceAddress to, DType dtype, size_t count, const Fill *fill,
                 Error *error) {
    UtilityKernel utility = {.kind = UTILITY_FILL,
                             .units = utility_vectors(count, dtype),
                             .fill = {to, dtype, count, *fill}};
    return device_run_utility(device, utility, error);
}

bool device_copy(Device *device, DeviceAddress to, DeviceAddress from, size_t bytes, Error *error) {
    return !bytes || BACKEND_CALL(device, copy, to, from, bytes, error);
}

// Transfers block until the device is idle, so they wait first, under the deadline.
bool device_upload(Device *device, DeviceAddress to, const void *from, size_t bytes, Error *error) {
    return device_wait(device, error) &&
           (!bytes || BACKEND_CALL(device, upload, to, from, bytes, error));
}

bool device_download(Device *device, void *to, DeviceAddress from, size_t bytes, Error *error) {
    return device_wait(device, error) &&
           (!bytes || BACKEND_CALL(device, download, to, from, bytes, error));
}

bool device_gather(Device *device, void *to, DeviceAddress from, int element_bytes,
                   const uint64_t *indices, size_t count, Error *error) {
    size_t index_bytes = count * sizeof *indices, value_bytes = count * (size_t)element_bytes;
    DeviceBuffer *staging = device_allocate(device, index_bytes + value_bytes, GUARD_NONE, error);
    TRY(staging);
    GatherKernel gather = {staging->address + index_bytes, from, staging->address, element_bytes};
    UtilityKernel utility = {.kind = UTILITY_GATHER, .units = count, .gather = gather};
    bool ok = device_upload(device, gather.indices, indices, index_bytes, error) &&
              device_run_utility(device, utility, error) &&
              device_download(device, to, gather.to, value_bytes, error);
    device_free(device, staging);
    return ok;
}
