#include "runner/device/plain_build.h"

#include "checker/reference/spread.h"
#include "compiler/bounds/bounds.h"
#include "launcher/spread.h"
#include "runner/device/mismatch.h"
#include "runner/device/power.h"

#include <math.h>

// A device's bounds come from its own magnitudes, so they match the interpreter's only roughly.
enum { BOUND_SLACK = 4, LOOSE_BOUNDS_ONE_IN = 10 };

// A `seed` other than 0 is for a perturbed step. `loaded` starts zeroed, and the caller closes it.
static bool launch_plain(ReferenceBuffers *buffers, const PlainStep *step, int seed,
                         LoadedImage *loaded, Error *error) {
    Workspace *workspace = buffers->workspace;
    int storage_count = workspace->tuned->storage_count;
    TRY(loaded->kernel ||
        (image_decode(&buffers->arena, step->image, step->image_bytes, &loaded->image, error) &&
         loaded_image_open(loaded, workspace->device, error)));
    uint64_t *values = ARENA_ARRAY(&buffers->arena, uint64_t, step->value_count);
    for (int i = 0; i < step->value_count; i++) {
        int storage = step->values[i].storage;
        values[i] = step->values[i].bits;
        if (storage >= storage_count)
            values[i] += buffers->storages[storage - storage_count].bounds->address;
        else if (storage >= 0)
            values[i] += workspace->live[storage]->address;
    }
    if (seed)
        values[step->value_count - 1] = (uint64_t)seed;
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
                         bool measured, Error *error) {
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
        float bound = measured ? fminf(bounds[i], sample->bounds[i]) : sample->bounds[i];
        if (bound_is_written(bounds[i]) && values_agree(storage->dtype, found, expected, bound))
            continue;
        Mismatches mismatch = {1, sample->indices[i], found, expected, bound};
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

typedef struct {
    ReferenceBuffers *buffers;
    const ReferenceData *reference_data;
    LoadedImage *loaded;       // per step
    DeviceBuffer **deviations; // per storage; NULL for one whose bounds are fine as they are
    bool any_coarse;
} Measuring;

static DeviceSpread spread_at(const Measuring *self, int index) {
    const ReferenceBuffer *storage = &self->buffers->storages[index];
    return (DeviceSpread){storage->dtype, storage->count, storage->values->address,
                          self->deviations[index]->address};
}

static bool choose_coarse(Measuring *self, Error *error) {
    const Workspace *workspace = self->buffers->workspace;
    for (int i = 0; i < workspace->tuned->storage_count; i++) {
        const ReferenceBuffer *storage = &self->buffers->storages[i];
        if (!storage->written_count || !storage->inexact ||
            case_compared_tensor(workspace->tuned, i, storage->dtype)->tolerance.given)
            continue;
        Survey survey;
        TRY(power_survey(workspace->device,
                         &(Surveyed){.dtype = storage->dtype, .count = storage->count},
                         storage->values, storage->bounds, &survey, error));
        if (!spread_is_wanted(workspace->tuned, storage->dtype, survey.resolution,
                              self->reference_data->may_miss))
            continue;
        self->any_coarse = true;
        self->deviations[i] = device_allocate(
            workspace->device, storage->count * sizeof(Deviations), GUARD_NONE, error);
        TRY(self->deviations[i] &&
            buffer_set(workspace->device, self->deviations[i], DTYPE_FP32, 0, error));
    }
    return true;
}

static bool run_perturbed(Measuring *self, int seed, Error *error) {
    Workspace *workspace = self->buffers->workspace;
    const ReferenceData *reference_data = self->reference_data;
    TRY(workspace_restore_all(workspace, error));
    for (int i = 0; i < reference_data->storage_count; i++)
        workspace->dirty[i] = reference_data->bounds_bytes[i] > 0;
    for (int i = 0; i < reference_data->step_count; i++)
        TRY(launch_plain(self->buffers, &reference_data->perturbed_steps[i], seed, &self->loaded[i],
                         error));
    for (int i = 0; i < reference_data->storage_count; i++)
        TRY(!self->deviations[i] || device_spread_add(workspace->device, spread_at(self, i),
                                                      workspace->live[i]->address, error));
    return true;
}

static bool measure(ReferenceBuffers *buffers, const ReferenceData *reference_data, bool *measured,
                    Progress *progress, Error *error) {
    Device *device = buffers->workspace->device;
    Measuring self = {buffers, reference_data,
                      ARENA_ARRAY(&buffers->arena, LoadedImage, reference_data->step_count),
                      ARENA_ARRAY(&buffers->arena, DeviceBuffer *, reference_data->storage_count),
                      false};
    bool done = choose_coarse(&self, error);
    for (int seed = 1; done && self.any_coarse && seed <= PERTURBED_RUNS; seed++) {
        progress_set(progress, RUNNING_PLAIN_BUILD, reference_data->seconds);
        done = run_perturbed(&self, seed, error);
    }
    for (int i = 0; i < reference_data->storage_count; i++) {
        measured[i] = self.deviations[i] != NULL;
        if (done && measured[i])
            done = device_spread_tighten(device, spread_at(&self, i),
                                         buffers->storages[i].bounds->address, error) &&
                   device_wait(device, error);
        device_free(device, self.deviations[i]);
    }
    for (int i = 0; i < reference_data->step_count; i++)
        loaded_image_close(&self.loaded[i], device);
    return done;
}

bool plain_build_run(ReferenceBuffers *buffers, const ReferenceData *reference_data,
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
        bool ran = launch_plain(buffers, &reference_data->steps[i], 0, &loaded, error);
        loaded_image_close(&loaded, device);
        TRY(ran);
    }
    for (int i = 0; i < reference_data->storage_count; i++) {
        ReferenceBuffer *storage = &buffers->storages[i];
        if (!reference_buffers_describe(buffers, i, &reference_data->storages[i]))
            continue;
        storage->values = buffer_clone(device, workspace->live[i], error);
        TRY(storage->values);
        TRY(reference_data->unbounded ? count_if_changed(buffers, i, error)
                                      : count_written_on_device(device, storage, error));
    }
    bool *measured = ARENA_ARRAY(&buffers->arena, bool, reference_data->storage_count);
    TRY(!reference_data->perturbed_steps ||
        measure(buffers, reference_data, measured, progress, error));
    // The sample is of the spec's own inputs.
    bool has_sample = !reference_data->unbounded && !workspace->tuned->redrawn;
    for (int i = 0; has_sample && i < reference_data->storage_count; i++)
        TRY(!buffers->storages[i].values ||
            check_sample(buffers, i, &reference_data->storages[i], measured[i], error));
    progress_set(progress, RUNNING_NONE, 0);
    return true;
}
