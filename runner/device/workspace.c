#include "runner/device/workspace.h"

#include "base/program_memory.h"

#include <inttypes.h>
#include <unistd.h>

// Below this, mapping memory in two processes takes longer than sending its contents.
enum { SHARED_BYTES = 1 << 20 };

void *buffer_download(Device *device, Arena *arena, const DeviceBuffer *buffer, Error *error) {
    void *data = arena_allocate(arena, buffer->bytes);
    return device_download(device, data, buffer->address, buffer->bytes, error) ? data : NULL;
}

bool buffer_upload(Device *device, DeviceBuffer **buffer, const void *data, size_t bytes,
                   Error *error) {
    if (!*buffer)
        *buffer = device_allocate(device, bytes, GUARD_NONE, error);
    return *buffer && device_upload(device, (*buffer)->address, data, bytes, error);
}

DeviceBuffer *buffer_clone(Device *device, const DeviceBuffer *buffer, Error *error) {
    DeviceBuffer *clone = device_allocate(device, buffer->bytes, GUARD_NONE, error);
    if (clone && device_copy(device, clone->address, buffer->address, buffer->bytes, error))
        return clone;
    device_free(device, clone);
    return NULL;
}

bool buffer_set(Device *device, const DeviceBuffer *buffer, DType dtype, uint64_t bits,
                Error *error) {
    Fill fill = {.kind = FILL_CONSTANT, .bits = bits};
    size_t count = buffer->bytes / (size_t)dtype_bytes(dtype);
    return device_fill(device, buffer->address, dtype, count, &fill, error);
}

// Leaves `*filled` false if the program is to send the contents instead.
static bool let_program_fill(Device *device, const CaseStorage *storage, DeviceBuffer **buffer,
                             bool *filled, Error *error) {
    int descriptor = -1;
    size_t mapped_bytes = 0;
    *buffer = device_allocate_shared(device, storage->bytes, &descriptor, &mapped_bytes, error);
    if (descriptor >= 0) {
        *filled = *buffer && program_memory_fill(storage->file, descriptor, mapped_bytes,
                                                 storage->bytes, error);
        close(descriptor);
    }
    return *buffer || error->kind != ERROR_MISSING;
}

static bool make_initial(Workspace *workspace, int index, Error *error) {
    const CaseStorage *storage = &workspace->tuned->storages[index];
    DeviceBuffer **initial = &workspace->initial[index];
    bool filled = false;
    if (storage->in_program && storage->bytes >= SHARED_BYTES)
        TRY(let_program_fill(workspace->device, storage, initial, &filled, error));
    if (filled)
        return true;
    if (storage->file) {
        Arena arena = {0};
        void *data = arena_allocate(&arena, storage->bytes);
        bool read = case_read_file(workspace->tuned, index, data, error) &&
                    buffer_upload(workspace->device, initial, data, storage->bytes, error);
        arena_release(&arena);
        return read;
    }
    *initial = device_allocate(workspace->device, storage->bytes, GUARD_NONE, error);
    size_t count = storage->bytes / (size_t)dtype_bytes(storage->dtype);
    return *initial && device_fill(workspace->device, (*initial)->address, storage->dtype, count,
                                   &storage->fill, error);
}

bool workspace_open(Workspace *workspace, Device *device, const Case *tuned, Error *error) {
    *workspace = (Workspace){.device = device, .tuned = tuned, .guard = GUARD_END};
    workspace->live = ARENA_ARRAY(&workspace->arena, DeviceBuffer *, tuned->storage_count);
    workspace->initial = ARENA_ARRAY(&workspace->arena, DeviceBuffer *, tuned->storage_count);
    workspace->dirty = ARENA_ARRAY(&workspace->arena, bool, tuned->storage_count);
    workspace->stationary = ARENA_ARRAY(&workspace->arena, bool, tuned->storage_count);
    for (int i = 0; i < tuned->storage_count; i++) {
        workspace->live[i] = device_allocate(device, tuned->storages[i].bytes, GUARD_END, error);
        workspace->dirty[i] = true;
        if (!workspace->live[i] || !make_initial(workspace, i, error))
            return fail_within(error, "tensor %s", tuned->tensors[tuned->storages[i].owner].name);
    }
    return true;
}

void workspace_close(Workspace *workspace) {
    for (int i = 0; workspace->tuned && i < workspace->tuned->storage_count; i++) {
        device_free(workspace->device, workspace->live[i]);
        device_free(workspace->device, workspace->initial[i]);
    }
    loaded_images_close(&workspace->images, workspace->device);
    arena_release(&workspace->arena);
    *workspace = (Workspace){0};
}

bool workspace_place(Workspace *workspace, Guard guard, Error *error) {
    if (workspace->guard == guard)
        return true;
    workspace->guard = guard;
    for (int i = 0; i < workspace->tuned->storage_count; i++) {
        DeviceAddress before = workspace->live[i]->address;
        TRY(device_place(workspace->device, workspace->live[i], guard, error));
        workspace->stationary[i] = workspace->live[i]->address == before;
        workspace->dirty[i] |= !workspace->stationary[i];
    }
    return true;
}

bool workspace_restore(Workspace *workspace, int storage, Error *error) {
    if (!workspace->dirty[storage])
        return true;
    workspace->dirty[storage] = false;
    const DeviceBuffer *live = workspace->live[storage];
    return device_copy(workspace->device, live->address, workspace->initial[storage]->address,
                       live->bytes, error);
}

bool workspace_restore_all(Workspace *workspace, Error *error) {
    for (int i = 0; i < workspace->tuned->storage_count; i++)
        TRY(workspace_restore(workspace, i, error));
    return true;
}

bool workspace_check_canaries(Workspace *workspace, Error *error) {
    const Case *tuned = workspace->tuned;
    Stray stray;
    TRY(device_check_canaries(workspace->device, workspace->live, tuned->storage_count, &stray,
                              error));
    if (stray.buffer < 0)
        return true;
    const CaseStorage *storage = &tuned->storages[stray.buffer];
    int64_t size = dtype_bytes(storage->dtype);
    int64_t element = (stray.offset < 0 ? stray.offset - size + 1 : stray.offset) / size;
    return fail(error, ERROR_FAULT, "wrote element %" PRId64 " of %s, which has %" PRId64, element,
                tuned->tensors[storage->owner].name, (int64_t)storage->bytes / size);
}
