#include "launcher/cuda/kernel.h"

#include "base/architecture.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// The driver can compile a module's kernels side by side.
enum { JIT_THREADS = 4, FIRST_THREADED_JIT = 13000 };

static int attribute(const Driver *driver, int ordinal, int which) {
    int value = 0;
    return driver->get_attribute(&value, which, ordinal) == 0 ? value : 0;
}

// A context takes as long to make as the driver to start, and compiling waits for this answer. So
// only a driver that is too new to be known gets one here; the device needs it soon anyway.
static bool makes_all_memory_maps(const Driver *driver, int ordinal) {
    const char *setting = getenv("STROP_TENSOR_MAPS");
    TRY(!setting || strcmp(setting, "none") != 0);
    CudaStatus status = launch_probe_all_memory_maps(driver);
    if (status != DRIVER_STATUS_NO_CONTEXT)
        return !status;
    CudaHandle context;
    return driver->version <= LAST_AFFECTED_DRIVER ||
           (!driver->retain_context(&context, ordinal) && !driver->set_context(context) &&
            !launch_probe_all_memory_maps(driver));
}

bool cuda_describe(const Driver *driver, int ordinal, DeviceProperties *properties, Error *error) {
    TRY(DRIVER_CALL(driver, get_name, properties->name, sizeof properties->name, ordinal));
    TRY(DRIVER_CALL(driver, get_bus, properties->bus, sizeof properties->bus, ordinal));
    TRY(DRIVER_CALL(driver, get_memory, &properties->memory_bytes, ordinal));
    properties->kind = DEVICE_CUDA;
    properties->driver_version = driver->version;
    properties->architecture = 10 * attribute(driver, ordinal, DRIVER_ATTRIBUTE_MAJOR) +
                               attribute(driver, ordinal, DRIVER_ATTRIBUTE_MINOR);
    properties->processors = attribute(driver, ordinal, DRIVER_ATTRIBUTE_SM_COUNT);
    properties->cache_bytes = (size_t)attribute(driver, ordinal, DRIVER_ATTRIBUTE_L2_BYTES);
    properties->guard_pages = attribute(driver, ordinal, DRIVER_ATTRIBUTE_VIRTUAL_MEMORY);
    properties->shared_limit = attribute(driver, ordinal, DRIVER_ATTRIBUTE_SHARED_BYTES);
    properties->thread_limit = attribute(driver, ordinal, DRIVER_ATTRIBUTE_THREADS);
    properties->register_limit = attribute(driver, ordinal, DRIVER_ATTRIBUTE_REGISTERS);
    for (int axis = 0; axis < 3; axis++)
        properties->grid_limit[axis] = attribute(driver, ordinal, DRIVER_ATTRIBUTE_GRID_X + axis);
    const Architecture *architecture = architecture_find(properties->architecture);
    properties->tensor_maps =
        driver->encode_tensor_map && architecture && (architecture->features & FEATURE_TMA);
    properties->all_memory_maps = properties->tensor_maps && makes_all_memory_maps(driver, ordinal);
    // Two transfers a cycle.
    properties->bytes_per_second = 2e3 * attribute(driver, ordinal, DRIVER_ATTRIBUTE_MEMORY_KHZ) *
                                   attribute(driver, ordinal, DRIVER_ATTRIBUTE_BUS_BITS) / 8;
    return true;
}

static bool explain_refusal(const Driver *driver, const DeviceProperties *properties,
                            const KernelImage *image, CudaStatus status, const char *log,
                            Error *error) {
    int major = driver->version / 1000, minor = driver->version % 1000 / 10;
    switch (status) {
    case DRIVER_STATUS_INVALID_IMAGE:
        return fail(
            error, ERROR_MISSING,
            "the driver says \"device kernel image is invalid\". It supports CUDA %d.%d, so "
            "the cubin probably comes from a newer ptxas. Update the driver, set "
            "STROP_PTXAS to a ptxas of CUDA %d, or set STROP_PTXAS=none to let the driver "
            "compile",
            major, minor, major);
    case DRIVER_STATUS_WRONG_ARCHITECTURE:
        return fail(error, ERROR_MISSING,
                    "the kernel was built for %s, and this GPU is sm_%d. Build it for this GPU",
                    image->architecture, properties->architecture);
    case DRIVER_STATUS_PTX_TOO_NEW:
        return fail(
            error, ERROR_MISSING,
            "the kernel's PTX is too new for this driver, which supports CUDA %d.%d. Update "
            "the driver, or set STROP_PTXAS to a later ptxas of CUDA %d",
            major, minor, major);
    case DRIVER_STATUS_NO_PTX_COMPILER:
        return fail(error, ERROR_MISSING,
                    "the driver cannot compile PTX: install its libnvidia-ptxjitcompiler");
    case DRIVER_STATUS_INVALID_PTX:
        return fail(error, ERROR_COMPILE, "the driver refused the PTX: %s", log);
    default:
        return driver_check(driver, status, "load_module", error);
    }
}

bool cuda_module_load(const Driver *driver, const DeviceProperties *properties,
                      const KernelImage *image, CudaHandle *module, Error *error) {
    char log[1024] = "";
    int options[] = {DRIVER_JIT_ERROR_LOG, DRIVER_JIT_ERROR_LOG_BYTES, DRIVER_JIT_THREADS};
    void *settings[] = {log, (void *)(sizeof log - 1), (void *)JIT_THREADS};
    bool has_threads = image->binary_kind == BINARY_PTX && driver->version >= FIRST_THREADED_JIT;
    CudaStatus status = driver->load_module(module, image->binary, COUNT_OF(options) - !has_threads,
                                            options, settings);
    if (status)
        *module = NULL;
    return !status || explain_refusal(driver, properties, image, status, log, error);
}

static bool check_image(const DeviceProperties *properties, const KernelImage *image,
                        Error *error) {
    if (image->binary_kind == BINARY_HOST_OBJECT)
        return fail(error, ERROR_INPUT, "the kernel was built for the CPU, not for a GPU");
    if (image->tensor_map_count && !properties->tensor_maps)
        return fail(error, ERROR_MISSING,
                    "the kernel uses tensor maps, which need sm_90 and driver 525 (CUDA 12.0)");
    if (image_maps_all_memory(image) && !properties->all_memory_maps)
        return fail(error, ERROR_MISSING,
                    "the kernel uses tensor maps that this driver refuses: tune it here");
    if (image->parameter_count > LAUNCH_MAX_PARAMETERS ||
        image->passed_count > LAUNCH_MAX_PARAMETERS ||
        image->tensor_map_count > LAUNCH_MAX_TENSOR_MAPS)
        return fail(error, ERROR_PRUNED,
                    "the kernel has %d parameters and %d tensor maps; the limits are %d and %d",
                    image->parameter_count, image->tensor_map_count, LAUNCH_MAX_PARAMETERS,
                    LAUNCH_MAX_TENSOR_MAPS);
    if (image->threads > properties->thread_limit)
        return fail_because(error, ERROR_PRUNED, "too many threads",
                            "needs %d threads, and the limit is %d", image->threads,
                            properties->thread_limit);
    return true;
}

static bool check_resources(const Driver *driver, const DeviceProperties *properties,
                            const CudaKernel *kernel, Error *error) {
    const KernelImage *image = kernel->image;
    CudaHandle function = kernel->launchable.function;
    int shared, threads, registers;
    TRY(DRIVER_CALL(driver, get_function_attribute, &shared, DRIVER_FUNCTION_STATIC_SHARED,
                    function));
    TRY(DRIVER_CALL(driver, get_function_attribute, &threads, DRIVER_FUNCTION_THREADS, function));
    TRY(DRIVER_CALL(driver, get_function_attribute, &registers, DRIVER_FUNCTION_REGISTERS,
                    function));
    shared += image->shared_bytes;
    if (shared > properties->shared_limit)
        return fail_because(error, ERROR_PRUNED, "too much shared memory",
                            "needs %d bytes of shared memory, and the limit is %d", shared,
                            properties->shared_limit);
    if (image->threads > threads)
        return fail_because(error, ERROR_PRUNED, "too many registers",
                            "needs %d registers for each of %d threads, and the limit is %d in all",
                            registers, image->threads, properties->register_limit);
    return true;
}

static bool explain_cause(const Driver *driver, const LaunchFailure *failure, Error *error) {
    switch (failure->cause) {
    case LAUNCH_BAD_EXTENT:
        return fail(error, ERROR_PRUNED, "an extent is %" PRId64 ", and must be 1 to 2^32",
                    failure->value);
    case LAUNCH_BAD_STRIDE:
        return fail(error, ERROR_PRUNED,
                    "a stride is %" PRId64 " bytes, and must be a multiple of 16 below 2^40",
                    failure->value);
    case LAUNCH_BAD_ADDRESS:
        return fail(error, ERROR_PRUNED, "the address is not aligned to 16 bytes");
    case LAUNCH_TOO_MANY_PROGRAMS:
        return fail(error, ERROR_PRUNED, "a persistent kernel runs at most 2^31 - 1 programs");
    default:
        return driver_check(driver, (CudaStatus)failure->value, failure->call, error);
    }
}

static bool explain_failure(const Driver *driver, const KernelImage *image,
                            const LaunchFailure *failure, Error *error) {
    explain_cause(driver, failure, error);
    return failure->tensor_map >= 0 &&
           fail_within(error, "tensor map %d of %s", failure->tensor_map, image->entry);
}

bool cuda_kernel_load(const Driver *driver, const DeviceProperties *properties,
                      const KernelImage *image, CudaKernel *kernel, Error *error) {
    *kernel = (CudaKernel){.image = image, .launchable.layout = image_launch_layout(image)};
    TRY(check_image(properties, image, error));
    TRY(cuda_module_load(driver, properties, image, &kernel->module, error));
    TRY(DRIVER_CALL(driver, get_function, &kernel->launchable.function, kernel->module,
                    image->entry));
    TRY(check_resources(driver, properties, kernel, error));
    LaunchFailure failure;
    return launch_configure(driver, properties->processors, &kernel->launchable, &failure) ||
           explain_failure(driver, image, &failure, error);
}

// A tensor map is computed from whole integers, and `values` has only each one's own bits.
static const uint64_t *extend_integers(const KernelImage *image, const uint64_t *values,
                                       uint64_t *extended) {
    for (int i = 0; i < image->parameter_count; i++) {
        const Parameter *parameter = &image->parameters[i];
        bool is_integer = !parameter->pointer && !dtype_is_float(parameter->dtype);
        extended[i] =
            is_integer ? (uint64_t)dtype_to_integer(parameter->dtype, values[i]) : values[i];
    }
    return extended;
}

bool cuda_kernel_launch(const Driver *driver, const CudaKernel *kernel, const uint64_t *values,
                        const int64_t grid[3], CudaHandle stream, Error *error) {
    const KernelImage *image = kernel->image;
    if (image->workspace_bytes && !kernel->launchable.workspace)
        return fail(error, ERROR_INPUT,
                    "the kernel needs working memory, which only a tune provides");
    uint64_t extended[LAUNCH_MAX_PARAMETERS];
    if (image->tensor_map_count)
        values = extend_integers(image, values, extended);
    LaunchFailure failure;
    return launch_enqueue(driver, &kernel->launchable, values, grid, stream, &failure) ||
           explain_failure(driver, image, &failure, error);
}
