// What strop/live/native.py calls: libstrop's launcher, for one image whose scalars and grid come
// from the caller.
#include "base/file.h"
#include "launcher/bundle.h"
#include "launcher/cpu/programs.h"
#include "python/native/gpu.h"
#include "python/native/object.h"

#include <inttypes.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#define MAX_IMAGE_BYTES (1ULL << 30)
enum { SCRATCH_ALIGNMENT = 64 };

typedef struct {
    Arena arena;
    KernelImage image;
    const Gpu *gpu; // NULL on the CPU
    CudaKernel cuda;
    HostObject host;
} Kernel;

// One argument costs ctypes far less than many. Floats come as doubles.
typedef struct __attribute__((packed)) {
    const Kernel *kernel;
    CudaHandle stream;
    int64_t grid[3];
    uint64_t values[];
} Call;

static bool load(Kernel *kernel, const char *path, Error *error) {
    size_t bytes;
    const char *data = file_read(&kernel->arena, path, MAX_IMAGE_BYTES, &bytes, error);
    TRY(data && image_decode(&kernel->arena, data, bytes, &kernel->image, error));
    if (kernel->image.parameter_count > MAX_BUNDLE_PARAMETERS)
        return fail(error, ERROR_INPUT, "a kernel may have %d parameters", MAX_BUNDLE_PARAMETERS);
    const Gpu *gpu = kernel->gpu;
    if (!gpu)
        return object_load(&kernel->image, &kernel->host, error);
    return gpu_enter(gpu, error) &&
           cuda_kernel_load(&gpu->driver, &gpu->properties, &kernel->image, &kernel->cuda, error);
}

// A kernel stays loaded until the process ends, since a CUDA graph may still hold it.
STROP_API const char *strop_python_open(const char *path, const Gpu *gpu, Kernel **opened) {
    Error *error = python_error();
    Arena arena = {0};
    Kernel *kernel = *opened = ARENA_NEW(&arena, Kernel);
    *kernel = (Kernel){.arena = arena, .gpu = gpu};
    if (load(kernel, path, error))
        return NULL;
    if (kernel->cuda.module)
        gpu->driver.unload_module(kernel->cuda.module);
    object_unload(&kernel->host);
    arena = kernel->arena;
    arena_release(&arena);
    *opened = NULL;
    return error->message;
}

static bool read_values(const Call *call, uint64_t *values, Error *error) {
    const KernelImage *image = &call->kernel->image;
    for (int i = 0; i < image->parameter_count; i++) {
        const Parameter *parameter = &image->parameters[i];
        uint64_t bits = values[i] = call->values[i];
        if (!parameter->pointer && dtype_is_float(parameter->dtype))
            values[i] = dtype_from_double(parameter->dtype, dtype_to_double(DTYPE_FP64, bits));
        else if (bits & (uint64_t)(parameter->divisor - 1))
            return fail(error, ERROR_INTERNAL, "the kernel was built for '%s' aligned to %d",
                        parameter->name, parameter->divisor);
    }
    return true;
}

// It borrows the process's signal handlers, so the caller lets one thread in at a time.
static bool launch_on_cpu(const Kernel *kernel, const uint64_t *values, const int64_t *grid,
                          Error *error) {
    size_t stride = (kernel->image.scratch_bytes / SCRATCH_ALIGNMENT + 1) * SCRATCH_ALIGNMENT;
    Programs programs = {.entry = kernel->host.entry,
                         .values = values,
                         .grid = {(int32_t)grid[0], (int32_t)grid[1], (int32_t)grid[2]},
                         .threads = omp_get_max_threads(),
                         .scratch_stride = stride};
    programs.scratch = aligned_alloc(SCRATCH_ALIGNMENT, stride * (size_t)programs.threads);
    if (!programs.scratch)
        return fail(error, ERROR_MISSING, "cannot allocate the kernel's working memory");
    Ending ending = programs_run(&programs);
    free(programs.scratch);
    return ending.kind == ENDING_DONE ||
           fail(error, ERROR_FAULT, "program (%d, %d, %d) %s", ending.program[0], ending.program[1],
                ending.program[2],
                ending.kind == ENDING_ASSERTION ? "failed a device assertion" : "faulted");
}

static bool launch(const Call *call, Error *error) {
    static const int64_t limits[] = {INT32_MAX, 65535, 65535};
    const Kernel *kernel = call->kernel;
    const int64_t grid[] = {call->grid[0], call->grid[1], call->grid[2]};
    for (int axis = 0; axis < 3; axis++)
        if (grid[axis] < 0 || grid[axis] > limits[axis])
            return fail(error, ERROR_INPUT,
                        "side %d of the grid is %" PRId64 "; expected 0 to %" PRId64, axis,
                        grid[axis], limits[axis]);
    if (!grid[0] || !grid[1] || !grid[2])
        return true;
    uint64_t values[MAX_BUNDLE_PARAMETERS];
    TRY(read_values(call, values, error));
    if (!kernel->gpu)
        return launch_on_cpu(kernel, values, grid, error);
    return gpu_enter(kernel->gpu, error) && cuda_kernel_launch(&kernel->gpu->driver, &kernel->cuda,
                                                               values, grid, call->stream, error);
}

STROP_API const char *strop_python_launch(const Call *call) {
    Error *error = python_error();
    return launch(call, error) ? NULL : error->message;
}
