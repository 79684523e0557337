// Opening a device, its kernels, and timing.
#include "launcher/backend.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const Backend *const backends[] = {[DEVICE_CPU] = &cpu_backend,
                                          [DEVICE_CUDA] = &cuda_backend};

bool device_check_sound(const Device *device, Error *error) {
    if (device_is_lost(device))
        *error = device->loss;
    return !device_is_lost(device);
}

bool device_note_failure(Device *device, const Error *error) {
    if (error->kind == ERROR_FAULT || error->kind == ERROR_TIMEOUT)
        device->loss = *error;
    return false;
}

bool device_probe(const DeviceOptions *options, DeviceProperties *properties, Error *error) {
    *properties = (DeviceProperties){.kind = options->kind};
    return backends[options->kind]->probe(options->index, properties, error);
}

Device *device_open(const DeviceOptions *options, Error *error) {
    const Backend *backend = backends[options->kind];
    Arena arena = {0};
    Device *device = arena_allocate(&arena, backend->device_bytes);
    *device = (Device){.backend = backend, .timeout = options->timeout, .arena = arena};
    if (device_probe(options, &device->properties, error) &&
        backend->open(device, options->index, error))
        device->tally = device_allocate(device, sizeof(Tally), GUARD_NONE, error);
    if (device->tally)
        return device;
    device_close(device);
    return NULL;
}

void device_close(Device *device) {
    if (!device)
        return;
    while (device->kernels)
        device_unload(device, device->kernels);
    while (device->allocations)
        device_free(device, &device->allocations->buffer);
    device->backend->close(device);
    Arena arena = device->arena;
    arena_release(&arena);
}

const DeviceProperties *device_properties(const Device *device) {
    return &device->properties;
}

bool device_is_lost(const Device *device) {
    return device->loss.kind != ERROR_NONE;
}

bool device_wait(Device *device, Error *error) {
    return BACKEND_CALL(device, wait, error);
}

DeviceKernel *device_load(Device *device, const KernelImage *image, HostEntry entry, Error *error) {
    DeviceKernel *kernel = calloc(1, device->backend->kernel_bytes);
    if (!kernel) {
        fail(error, ERROR_MISSING, "out of memory");
        return NULL;
    }
    *kernel = (DeviceKernel){.image = image, .next = device->kernels};
    device->kernels = kernel;
    if (BACKEND_CALL(device, load, kernel, entry, error))
        return kernel;
    device_unload(device, kernel);
    return NULL;
}

void device_unload(Device *device, DeviceKernel *kernel) {
    if (!kernel)
        return;
    DeviceKernel **link = &device->kernels;
    while (*link != kernel)
        link = &(*link)->next;
    *link = kernel->next;
    device->backend->unload(device, kernel);
    free(kernel);
}

static bool launch_for_sample(Device *device, const Launch *launch, int sample, Error *error) {
    const int *limit = device->properties.grid_limit;
    for (int axis = 0; axis < 3; axis++) {
        if (launch->grid[axis] < 0)
            return fail_because(error, ERROR_INPUT, "the grid is too large",
                                "axis %d of the grid is %" PRId64 ", below 0", axis,
                                launch->grid[axis]);
        if (launch->grid[axis] > limit[axis])
            return fail_because(error, ERROR_PRUNED, "the grid is too large",
                                "axis %d of the grid has %" PRId64 " programs, and the limit is %d",
                                axis, launch->grid[axis], limit[axis]);
    }
    if (!launch->grid[0] || !launch->grid[1] || !launch->grid[2])
        return device_check_sound(device, error);
    return BACKEND_CALL(device, launch, launch, sample, error);
}

bool device_launch(Device *device, const Launch *launch, Error *error) {
    return launch_for_sample(device, launch, -1, error);
}

const char *device_timer(Device *device) {
    return device->backend->timer(device);
}

const char *device_timer_problem(Device *device) {
    device_timer(device);
    return device->timer_problem;
}

bool device_flush_cache(Device *device, Error *error) {
    if (!device->flush) {
        device->flush = device_allocate(device, device->flush_bytes, GUARD_NONE, error);
        TRY(device->flush &&
            device_fill(device, device->flush->address, DTYPE_UINT64,
                        device->flush_bytes / sizeof(uint64_t), &(Fill){0}, error));
        // The first pass only writes back what the fill left dirty.
        TRY(device_flush_cache(device, error));
    }
    UtilityKernel utility = {.kind = UTILITY_READ,
                             .units = device->flush_bytes / sizeof(Vector),
                             .read = device->flush->address};
    return device_run_utility(device, utility, error);
}

// A batch that failed half way must not count towards the next.
static bool abandon_samples(Device *device) {
    Error ignored;
    if (device_wait(device, &ignored))
        device->backend->collect(device, &ignored);
    device->samples.count = 0;
    return false;
}

bool device_sample(Device *device, const Launch *launches, int count, Error *error) {
    device_timer(device);
    LIST_PUSH(&device->arena, &device->samples, 0);
    for (int i = 0; i < count; i++)
        if (!launch_for_sample(device, &launches[i], device->samples.count - 1, error))
            return abandon_samples(device);
    return true;
}

bool device_collect(Device *device, double *microseconds, int count, Error *error) {
    bool ok = device_wait(device, error) && BACKEND_CALL(device, collect, error);
    int queued = device->samples.count;
    device->samples.count = 0;
    TRY(ok);
    if (count != queued)
        return fail(error, ERROR_INTERNAL, "%d samples were asked for, but %d were queued", count,
                    queued);
    if (count)
        memcpy(microseconds, device->samples.items, (size_t)count * sizeof(double));
    return true;
}

bool device_time_graph(Device *device, const Launch *launches, int count, double *microseconds,
                       Error *error) {
    if (!device->backend->time_graph)
        return fail(error, ERROR_MISSING, "only a GPU has graphs");
    return BACKEND_CALL(device, time_graph, launches, count, microseconds, error);
}

bool device_health(Device *device, DeviceHealth *health) {
    *health = (DeviceHealth){0};
    return device->backend->health && device->backend->health(device, health);
}

bool device_count(Device *device, const Replay *replay, double values[COUNTER_COUNT],
                  Error *error) {
    if (!device->backend->count)
        return fail(error, ERROR_MISSING, "only a GPU has them");
    return BACKEND_CALL(device, count, replay, values, error);
}
