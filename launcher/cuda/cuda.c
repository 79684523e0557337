#include "launcher/cuda/cuda.h"
#include "launcher/cuda/counters.h"

#include "base/architecture.h"
#include "base/clock.h"
#include "base/embed.h"

EMBED_TEXT(utility_kernels_ptx, UTILITY_KERNELS_PTX);

enum { UTILITY_THREADS = 256, UTILITY_PROGRAMS_PER_PROCESSOR = 32 };

// Most waits are short, and sleeping would double them.
static const double spin_seconds = 5e-3, poll_seconds = 200e-6;

static const char *const utility_entries[] = {
#define X(kind, name) "strop_" #name,
    UTILITY_KERNELS(X)
#undef X
};

typedef struct {
    DeviceKernel base;
    CudaKernel loaded;
} CudaDeviceKernel;

static bool find_gpu(Driver *driver, int index, int *ordinal, Error *error) {
    int count;
    TRY(driver_load(driver, error) && DRIVER_CALL(driver, count_devices, &count));
    if (index >= count)
        return fail(error, ERROR_MISSING, "there is no GPU %d: the driver sees %d", index, count);
    return DRIVER_CALL(driver, get_device, ordinal, index);
}

static bool cuda_probe(int index, DeviceProperties *properties, Error *error) {
    Driver driver;
    int ordinal = 0;
    TRY(find_gpu(&driver, index, &ordinal, error));
    TRY(cuda_describe(&driver, ordinal, properties, error));
    TRY(DRIVER_CALL(&driver, count_devices, &properties->device_count));
    return properties->architecture >= OLDEST_ARCHITECTURE ||
           fail(error, ERROR_MISSING, "%s is sm_%d, and strop needs sm_%d or later",
                properties->name, properties->architecture, OLDEST_ARCHITECTURE);
}

static bool load_utility_kernels(CudaDevice *cuda, Error *error) {
    const Driver *driver = &cuda->driver;
    KernelImage image = {
        .architecture = "sm_80", .binary_kind = BINARY_PTX, .binary = utility_kernels_ptx};
    TRY(cuda_module_load(driver, &cuda->base.properties, &image, &cuda->utility_module, error));
    for (int i = 0; i < UTILITY_COUNT; i++)
        TRY(DRIVER_CALL(driver, get_function, &cuda->utility_kernels[i], cuda->utility_module,
                        utility_entries[i]));
    return DRIVER_CALL(driver, get_function, &cuda->delay, cuda->utility_module, "strop_delay");
}

static bool cuda_open(Device *device, int index, Error *error) {
    CudaDevice *cuda = (CudaDevice *)device;
    const Driver *driver = &cuda->driver;
    device->flush_bytes = 2 * device->properties.cache_bytes;
    TRY(find_gpu(&cuda->driver, index, &cuda->ordinal, error));
    TRY(DRIVER_CALL(driver, retain_context, &cuda->context, cuda->ordinal));
    TRY(DRIVER_CALL(driver, set_context, cuda->context));
    return load_utility_kernels(cuda, error);
}

bool cuda_can_release(Device *device) {
    Error ignored;
    return ((CudaDevice *)device)->context && device_wait(device, &ignored);
}

static void cuda_close(Device *device) {
    CudaDevice *cuda = (CudaDevice *)device;
    nvml_close(cuda->nvml);
    if (!cuda_can_release(device))
        return;
    timer_stop(cuda);
    if (cuda->utility_module)
        cuda->driver.unload_module(cuda->utility_module);
    cuda->driver.release_context(cuda->ordinal);
}

// No call of the driver waits with a deadline, so this one polls.
static bool cuda_wait(Device *device, Error *error) {
    CudaDevice *cuda = (CudaDevice *)device;
    double allowed = device->timeout * cuda->pending_launches, started = clock_now();
    cuda->pending_launches = 0;
    while (allowed > 0 && cuda->driver.query(NULL) == DRIVER_STATUS_NOT_READY) {
        double waited = clock_now() - started;
        if (waited > allowed)
            return fail(error, ERROR_TIMEOUT, "the launch did not finish within %g s",
                        device->timeout);
        if (waited > spin_seconds)
            clock_sleep(poll_seconds);
    }
    return DRIVER_CALL(&cuda->driver, synchronise, NULL);
}

bool cuda_launch_own(CudaDevice *cuda, CudaHandle function, unsigned programs, unsigned threads,
                     const void *parameter, Error *error) {
    void *parameters[] = {(void *)parameter};
    return DRIVER_CALL(&cuda->driver, launch, function, programs, 1, 1, threads, 1, 1, 0, NULL,
                       parameters, NULL) &&
           timer_after_launch(cuda, -1, error);
}

static bool cuda_run_utility(Device *device, const UtilityKernel *utility, Error *error) {
    CudaDevice *cuda = (CudaDevice *)device;
    uint64_t needed = (utility->units + UTILITY_THREADS - 1) / UTILITY_THREADS;
    uint64_t most = (uint64_t)device->properties.processors * UTILITY_PROGRAMS_PER_PROCESSOR;
    return cuda_launch_own(cuda, cuda->utility_kernels[utility->kind],
                           (unsigned)(needed < most ? needed : most), UTILITY_THREADS, utility,
                           error);
}

static bool cuda_load(Device *device, DeviceKernel *kernel, HostEntry entry, Error *error) {
    (void)entry;
    return cuda_kernel_load(&((CudaDevice *)device)->driver, &device->properties, kernel->image,
                            &((CudaDeviceKernel *)kernel)->loaded, error);
}

static void cuda_unload(Device *device, DeviceKernel *kernel) {
    CudaHandle module = ((CudaDeviceKernel *)kernel)->loaded.module;
    if (module && cuda_can_release(device))
        ((CudaDevice *)device)->driver.unload_module(module);
}

static bool provide_workspace(CudaDevice *cuda, const int64_t grid[3], CudaKernel *kernel,
                              Error *error) {
    const KernelImage *image = kernel->image;
    if (!image->workspace_bytes)
        return true;
    double bytes = (double)image->workspace_bytes * (double)grid[0] * (double)grid[1] *
                   (double)grid[2] * (image->blocks_per_program ? image->blocks_per_program : 1);
    if (bytes > (double)cuda->base.properties.memory_bytes)
        return fail(error, ERROR_PRUNED, "needs %.0f bytes of working memory", bytes);
    if (!cuda->workspace || (double)cuda->workspace->bytes < bytes) {
        TRY(device_wait(&cuda->base, error));
        device_free(&cuda->base, cuda->workspace);
        cuda->workspace = device_allocate(&cuda->base, (size_t)bytes, GUARD_NONE, error);
        TRY(cuda->workspace);
    }
    kernel->launchable.workspace = cuda->workspace->address;
    return true;
}

static bool fill_variables(const Driver *driver, const CudaKernel *kernel, const uint64_t *values,
                           Error *error) {
    const KernelImage *image = kernel->image;
    for (int i = 0; i < image->variable_count; i++) {
        const KernelVariable *variable = &image->variables[i];
        const char *name = image->parameters[variable->parameter].name;
        CudaAddress address = 0;
        size_t bytes = 0;
        if (driver->get_variable(&address, &bytes, kernel->module, name))
            return fail(error, ERROR_COMPILE, "the kernel's file has no variable '%s'", name);
        TRY(DRIVER_CALL(driver, copy, address, values[variable->parameter],
                        bytes < variable->bytes ? bytes : variable->bytes, NULL));
    }
    return true;
}

CudaKernel *cuda_prepare_launch(CudaDevice *cuda, const Launch *launch, Error *error) {
    CudaKernel *kernel = &((CudaDeviceKernel *)launch->kernel)->loaded;
    bool prepared = provide_workspace(cuda, launch->grid, kernel, error) &&
                    fill_variables(&cuda->driver, kernel, launch->values, error);
    return prepared ? kernel : NULL;
}

static bool cuda_launch(Device *device, const Launch *launch, int sample, Error *error) {
    CudaDevice *cuda = (CudaDevice *)device;
    CudaKernel *kernel = cuda_prepare_launch(cuda, launch, error);
    TRY(kernel);
    cuda->pending_launches++;
    return timer_before_launch(cuda, sample, error) &&
           cuda_kernel_launch(&cuda->driver, kernel, launch->values, launch->grid, NULL, error) &&
           timer_after_launch(cuda, sample, error);
}

static bool cuda_health(Device *device, DeviceHealth *health) {
    CudaDevice *cuda = (CudaDevice *)device;
    if (!cuda->nvml_tried)
        cuda->nvml = nvml_open(&device->arena, device->properties.bus);
    cuda->nvml_tried = true;
    TRY(cuda->nvml);
    nvml_read(cuda->nvml, health);
    return true;
}

const Backend cuda_backend = {
    .device_bytes = sizeof(CudaDevice),
    .kernel_bytes = sizeof(CudaDeviceKernel),
    .probe = cuda_probe,
    .open = cuda_open,
    .close = cuda_close,
    .wait = cuda_wait,
    .map = cuda_map,
    .unmap = cuda_unmap,
    .reserve = cuda_reserve,
    .commit = cuda_commit,
    .copy = cuda_copy,
    .upload = cuda_upload,
    .download = cuda_download,
    .run_utility = cuda_run_utility,
    .load = cuda_load,
    .unload = cuda_unload,
    .launch = cuda_launch,
    .timer = timer_start,
    .collect = timer_collect,
    .time_graph = cuda_time_graph,
    .health = cuda_health,
    .count = cuda_count,
};
