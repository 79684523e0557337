#include "runner/device/reference_buffers.h"

#include "compiler/bounds/bounds.h"
#include "runner/device/executable.h"
#include "runner/device/mismatch.h"
#include "runner/protocol.h"

#include <math.h>

// A device's bounds come from its own magnitudes, so they match the interpreter's only roughly.
enum { BOUND_SLACK = 4, LOOSE_BOUNDS_ONE_IN = 10 };

static size_t count_written(const float *bounds, size_t count) {
    size_t written = 0;
    for (size_t i = 0; i < count; i++)
        written += bound_is_written(bounds[i]);
    return written;
}

static void free_storage(Device *device, ReferenceBuffer *storage) {
    device_free(device, storage->values);
    device_free(device, storage->bounds);
    *storage = (ReferenceBuffer){0};
}

// Sets all but the buffers and `written_count`. False if the storage is not compared.
static bool describe_storage(ReferenceBuffers *buffers, int index,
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

static bool upload(ReferenceBuffers *buffers, const ReferenceData *reference_data, Error *error) {
    Device *device = buffers->workspace->device;
    for (int i = 0; i < reference_data->storage_count; i++) {
        const ReferenceDataStorage *from = &reference_data->storages[i];
        ReferenceBuffer *storage = &buffers->storages[i];
        if (!describe_storage(buffers, i, from))
            continue;
        storage->written_count = count_written(from->bounds, from->count);
        TRY(buffer_upload(device, &storage->values, from->values,
                          from->count * (size_t)dtype_bytes(from->dtype), error));
        TRY(buffer_upload(device, &storage->bounds, from->bounds, from->count * sizeof(float),
                          error));
    }
    return true;
}

static bool launch_plain(ReferenceBuffers *buffers, const PlainStep *step, LoadedImage *loaded,
                         Error *error) {
    Workspace *workspace = buffers->workspace;
    int storage_count = workspace->tuned->storage_count;
    TRY(image_decode(&buffers->arena, step->image, step->image_bytes, &loaded->image, error));
    TRY(loaded_image_open(loaded, workspace->device, error));
    uint64_t *values = ARENA_ARRAY(&buffers->arena, uint64_t, step->value_count);
    for (int i = 0; i < step->value_count; i++) {
        int storage = step->values[i].storage;
        values[i] = step->values[i].bits;
        if (storage >= storage_count)
            values[i] += buffers->storages[storage - storage_count].bounds->address;
        else if (storage >= 0)
            values[i] += workspace->live[storage]->address;
    }
    const int32_t *grid = step->grid;
    Launch launch = {loaded->kernel, values, {grid[0], grid[1], grid[2]}};
    TRY(device_launch(workspace->device, &launch, error));
    return workspace_check_canaries(workspace, error);
}

static bool count_written_on_device(Device *device, ReferenceBuffer *storage, Error *error) {
    DeviceBuffer *blank = device_allocate(device, storage->bounds->bytes, GUARD_NONE, error);
    TRY(blank);
    Comparison comparison = {.count = storage->count,
                             .dtype = DTYPE_UINT32,
                             .actual = storage->bounds->address,
                             .expected = blank->address,
                             .bitwise = true};
    Mismatches differing = {0};
    bool counted = buffer_set(device, blank, DTYPE_UINT32, BOUND_UNWRITTEN, error) &&
                   device_compare(device, &comparison, &differing, error);
    storage->written_count = differing.count;
    device_free(device, blank);
    return counted;
}

static bool values_agree(DType dtype, uint64_t left, uint64_t right, double bound) {
    double first = dtype_to_double(dtype, left), second = dtype_to_double(dtype, right);
    if (left == right || (isnan(first) && isnan(second)) || isinf(bound))
        return true;
    return bound > 0 ? fabs(first - second) <= bound : dtype_is_float(dtype) && first == second;
}

static bool check_sample(ReferenceBuffers *buffers, int index, const ReferenceDataStorage *sample,
                         Error *error) {
    Device *device = buffers->workspace->device;
    const ReferenceBuffer *storage = &buffers->storages[index];
    int size = dtype_bytes(storage->dtype);
    void *values = arena_allocate(&buffers->arena, sample->count * (size_t)size);
    float *bounds = ARENA_ARRAY(&buffers->arena, float, sample->count);
    TRY(device_gather(device, values, storage->values->address, size, sample->indices,
                      sample->count, error));
    TRY(device_gather(device, bounds, storage->bounds->address, sizeof(float), sample->indices,
                      sample->count, error));
    size_t loose = 0;
    for (size_t i = 0; i < sample->count; i++) {
        uint64_t found = element_get(values, storage->dtype, i);
        uint64_t expected = element_get(sample->values, storage->dtype, i);
        loose += !(bounds[i] <= BOUND_SLACK * sample->bounds[i]);
        if (bound_is_written(bounds[i]) &&
            values_agree(storage->dtype, found, expected, sample->bounds[i]))
            continue;
        Mismatches mismatch = {1, sample->indices[i], found, expected, sample->bounds[i]};
        return fail(error, ERROR_INTERNAL, "it differs from the interpreter: %s",
                    mismatch_describe(&buffers->arena, buffers->workspace->tuned, index,
                                      storage->dtype, &mismatch));
    }
    if (loose * LOOSE_BOUNDS_ONE_IN > sample->count)
        return fail(error, ERROR_INTERNAL, "%zu of %zu bounds are looser than the interpreter's",
                    loose, sample->count);
    return true;
}

// Without bounds to mark its elements, a storage counts as written whole if any of it changed.
static bool count_if_changed(ReferenceBuffers *buffers, int index, Error *error) {
    Device *device = buffers->workspace->device;
    ReferenceBuffer *storage = &buffers->storages[index];
    Comparison comparison = {.count = storage->count,
                             .dtype = storage->dtype,
                             .actual = storage->values->address,
                             .expected = buffers->workspace->initial[index]->address,
                             .bitwise = true};
    Mismatches changed = {0};
    TRY(device_compare(device, &comparison, &changed, error));
    if (!changed.count)
        return true;
    storage->written_count = storage->count;
    storage->bounds = device_allocate(device, storage->count * sizeof(float), GUARD_NONE, error);
    return storage->bounds && buffer_set(device, storage->bounds, DTYPE_UINT32, 0, error);
}

static bool run_plain(ReferenceBuffers *buffers, const ReferenceData *reference_data,
                      Progress *progress, Error *error) {
    Workspace *workspace = buffers->workspace;
    Device *device = workspace->device;
    TRY(workspace_restore_all(workspace, error));
    for (int i = 0; i < reference_data->storage_count; i++) {
        workspace->dirty[i] = true;
        if (!reference_data->bounds_bytes[i])
            continue;
        DeviceBuffer *bounds =
            device_allocate(device, reference_data->bounds_bytes[i], GUARD_NONE, error);
        buffers->storages[i].bounds = bounds;
        TRY(bounds && buffer_set(device, bounds, DTYPE_UINT32, BOUND_UNWRITTEN, error));
    }

    progress_set(progress, RUNNING_PLAIN_BUILD, reference_data->seconds);
    for (int i = 0; i < reference_data->step_count; i++) {
        LoadedImage loaded = {0};
        bool ran = launch_plain(buffers, &reference_data->steps[i], &loaded, error);
        loaded_image_close(&loaded, device);
        TRY(ran);
    }
    for (int i = 0; i < reference_data->storage_count; i++) {
        ReferenceBuffer *storage = &buffers->storages[i];
        if (!describe_storage(buffers, i, &reference_data->storages[i]))
            continue;
        storage->values = buffer_clone(device, workspace->live[i], error);
        TRY(storage->values);
        TRY(reference_data->unbounded
                ? count_if_changed(buffers, i, error)
                : count_written_on_device(device, storage, error) &&
                      check_sample(buffers, i, &reference_data->storages[i], error));
    }
    progress_set(progress, RUNNING_NONE, 0);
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
    else if (!run_plain(buffers, reference_data, progress, error))
        return fail_within(error, "the plain build of %s", buffers->config);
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
