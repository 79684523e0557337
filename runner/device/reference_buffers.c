#include "runner/device/reference_buffers.h"

#include "runner/device/footprint.h"
#include "runner/device/plain_build.h"

#include <string.h>

static size_t count_written(const float *bounds, size_t count) {
    size_t written = 0;
    for (size_t i = 0; i < count; i++)
        written += bound_is_written(bounds[i]);
    return written;
}

DeviceOutput reference_buffer_output(const ReferenceBuffer *buffer) {
    return (DeviceOutput){buffer->dtype, buffer->count, buffer->values->address,
                          buffer->bounds->address};
}

static void free_storage(Device *device, ReferenceBuffer *storage) {
    device_free(device, storage->values);
    device_free(device, storage->bounds);
    mapping_close(&storage->groups);
    mapping_close(&storage->records);
    *storage = (ReferenceBuffer){0};
}

bool reference_buffers_describe(ReferenceBuffers *buffers, int index,
                                const ReferenceDataStorage *from) {
    const Case *tuned = buffers->workspace->tuned;
    if (!from->written || !case_compared_tensor(tuned, index, from->dtype))
        return false;
    ReferenceBuffer *storage = &buffers->storages[index];
    storage->dtype = from->dtype;
    storage->count = tuned->storages[index].bytes / (size_t)dtype_bytes(from->dtype);
    storage->inexact = from->inexact;
    return storage->count > 0;
}

static bool keep_on_host(Mapping *kept, const uint32_t *numbers, size_t count, Error *error) {
    if (!numbers)
        return true;
    TRY(mapping_reserve(kept, count * sizeof *numbers, error));
    memcpy(kept->data, numbers, count * sizeof *numbers);
    return true;
}

static bool upload(ReferenceBuffers *buffers, const ReferenceData *reference_data, Error *error) {
    Device *device = buffers->workspace->device;
    for (int i = 0; i < reference_data->storage_count; i++) {
        const ReferenceDataStorage *from = &reference_data->storages[i];
        ReferenceBuffer *storage = &buffers->storages[i];
        if (!reference_buffers_describe(buffers, i, from))
            continue;
        storage->written_count = count_written(from->bounds, from->count);
        storage->order = from->order;
        TRY(keep_on_host(&storage->groups, from->groups, from->count, error) &&
            keep_on_host(&storage->records, from->records, from->count, error));
        TRY(buffer_upload(device, &storage->values, from->values,
                          from->count * (size_t)dtype_bytes(from->dtype), error));
        TRY(buffer_upload(device, &storage->bounds, from->bounds, from->count * sizeof(float),
                          error));
    }
    return true;
}

static bool load(ReferenceBuffers *buffers, const ReferenceData *reference_data, Progress *progress,
                 Error *error) {
    if (reference_data->unbounded)
        buffers->unbounded = arena_string(&buffers->arena, reference_data->unbounded);
    if (reference_data->kind == REFERENCE_DATA_NONE)
        return true;
    Arguments config;
    TRY(config_decode(&buffers->arena, reference_data->config, &config, error));
    buffers->config = literals_format(&buffers->arena, config);
    buffers->exists = true;
    if (reference_data->kind == REFERENCE_DATA_INTERPRETED)
        TRY(upload(buffers, reference_data, error));
    else if (!plain_build_run(buffers, reference_data, progress, error))
        return fail_within(error, "the plain build of %s", buffers->config);
    TRY(footprint_examine(buffers, config, error));
    for (int i = 0; i < reference_data->storage_count; i++)
        if (!buffers->storages[i].written_count)
            free_storage(buffers->workspace->device, &buffers->storages[i]);
    return true;
}

bool reference_buffers_open(ReferenceBuffers *buffers, Workspace *workspace, const char *path,
                            Progress *progress, Error *error) {
    *buffers = (ReferenceBuffers){.workspace = workspace};
    buffers->storages =
        ARENA_ARRAY(&buffers->arena, ReferenceBuffer, workspace->tuned->storage_count);
    buffers->sometimes_written =
        ARENA_ARRAY(&buffers->arena, bool, workspace->tuned->storage_count);
    if (!path)
        return true;
    Mapping mapping;
    ReferenceData reference_data;
    TRY(reference_data_map(path, &mapping, &reference_data, error));
    bool loaded = load(buffers, &reference_data, progress, error);
    mapping_close(&mapping);
    return loaded;
}

void reference_buffers_close(ReferenceBuffers *buffers) {
    for (int i = 0; buffers->workspace && i < buffers->workspace->tuned->storage_count; i++)
        free_storage(buffers->workspace->device, &buffers->storages[i]);
    arena_release(&buffers->arena);
    *buffers = (ReferenceBuffers){0};
}

// Whether both write the storage, at least one of them only in part, so that they have to be
// compared element by element.
static bool needs_elements(const ReferenceBuffer *left, const ReferenceBuffer *right) {
    return left->written_count && right->written_count && left->count == right->count &&
           (left->written_count < left->count || right->written_count < right->count);
}

bool reference_buffers_compare_coverage(const ReferenceBuffers *left, const ReferenceBuffers *right,
                                        int storage, Coverage *coverage, Error *error) {
    const ReferenceBuffer *first = &left->storages[storage], *second = &right->storages[storage];
    *coverage = (Coverage){second->written_count ? 0 : first->written_count,
                           first->written_count ? 0 : second->written_count};
    if (!needs_elements(first, second))
        return true;
    Arena arena = {0};
    Device *device = left->workspace->device;
    const float *in_left = buffer_download(device, &arena, first->bounds, error);
    const float *in_right = in_left ? buffer_download(device, &arena, second->bounds, error) : NULL;
    for (size_t i = 0; in_right && i < first->count; i++) {
        coverage->only_left += bound_is_written(in_left[i]) && !bound_is_written(in_right[i]);
        coverage->only_right += !bound_is_written(in_left[i]) && bound_is_written(in_right[i]);
    }
    arena_release(&arena);
    return in_right;
}

// Gives `top` the elements that only `under` writes.
static bool fill_gaps(Device *device, Arena *arena, ReferenceBuffer *top,
                      const ReferenceBuffer *under, Error *error) {
    void *values = buffer_download(device, arena, top->values, error);
    float *bounds = buffer_download(device, arena, top->bounds, error);
    const void *under_values = buffer_download(device, arena, under->values, error);
    const float *under_bounds = buffer_download(device, arena, under->bounds, error);
    TRY(values && bounds && under_values && under_bounds);
    for (size_t i = 0; i < top->count; i++) {
        if (bound_is_written(bounds[i]) || !bound_is_written(under_bounds[i]))
            continue;
        element_set(values, top->dtype, i, element_get(under_values, top->dtype, i));
        bounds[i] = under_bounds[i];
        top->written_count++;
    }
    top->inexact |= under->inexact;
    return buffer_upload(device, &top->values, values, top->values->bytes, error) &&
           buffer_upload(device, &top->bounds, bounds, top->bounds->bytes, error);
}

static bool writes_anything(const ReferenceBuffers *buffers) {
    for (int i = 0; i < buffers->workspace->tuned->storage_count; i++)
        if (buffers->storages[i].written_count)
            return true;
    return false;
}

bool reference_buffers_adopt(ReferenceBuffers *buffers, ReferenceBuffers *other, bool keep_own,
                             Error *error) {
    bool overrides = !keep_own && writes_anything(buffers);
    buffers->is_union = false;
    for (int i = 0; i < buffers->workspace->tuned->storage_count; i++) {
        ReferenceBuffer *top = &buffers->storages[i], *under = &other->storages[i];
        size_t others_count = under->written_count;
        buffers->sometimes_written[i] |= overrides && !top->written_count != !others_count;
        if (!keep_own || !top->written_count) {
            ReferenceBuffer swapped = *top;
            *top = *under;
            *under = swapped;
        }
        Arena arena = {0};
        bool merged = !needs_elements(top, under) || top->written_count == top->count ||
                      fill_gaps(buffers->workspace->device, &arena, top, under, error);
        arena_release(&arena);
        TRY(merged);
        buffers->is_union |= top->written_count > others_count;
    }
    buffers->exists = true;
    buffers->config = arena_string(&buffers->arena, other->config);
    buffers->unbounded = other->unbounded ? arena_string(&buffers->arena, other->unbounded) : NULL;
    return true;
}

bool reference_buffers_bound_at(const ReferenceBuffers *buffers, int storage, size_t index,
                                float *bound, Error *error) {
    const DeviceBuffer *bounds = buffers->storages[storage].bounds;
    *bound = -0.0F;
    return !bounds ||
           device_download(buffers->workspace->device, bound,
                           bounds->address + index * sizeof(float), sizeof(float), error);
}
