#include "python/native/gpu.h"

#include <stdlib.h>

Error *python_error(void) {
    static _Thread_local Error error;
    return &error;
}

bool gpu_enter(const Gpu *gpu, Error *error) {
    int current;
    if (gpu->driver.get_context_device(&current))
        return DRIVER_CALL(&gpu->driver, set_context, gpu->primary_context);
    return current == gpu->ordinal ||
           fail(error, ERROR_INPUT,
                "the tensors are on GPU %d, but GPU %d is current: use torch.cuda.device",
                gpu->ordinal, current);
}

// It stays open until the process ends.
STROP_API const char *strop_python_open_gpu(int ordinal, Gpu **opened) {
    Error *error = python_error();
    Gpu *gpu = *opened = calloc(1, sizeof *gpu);
    if (!gpu)
        return "out of memory";
    gpu->ordinal = ordinal;
    if (driver_load(&gpu->driver, error) &&
        cuda_describe(&gpu->driver, ordinal, &gpu->properties, error) &&
        DRIVER_CALL(&gpu->driver, retain_context, &gpu->primary_context, ordinal))
        return NULL;
    free(gpu);
    *opened = NULL;
    return error->message;
}

// Why no other process should run unverified code on this GPU, or NULL. An older driver does not
// know the attribute for MPS.
STROP_API const char *strop_python_sharing_hazard(const Gpu *gpu) {
    int under_mps = 0, compute_mode = 0;
    if (!gpu->driver.get_attribute(&under_mps, DRIVER_ATTRIBUTE_MPS, gpu->ordinal) && under_mps)
        return "the GPU is shared through MPS, where a config that faults can stop other programs";
    if (!gpu->driver.get_attribute(&compute_mode, DRIVER_ATTRIBUTE_COMPUTE_MODE, gpu->ordinal) &&
        compute_mode)
        return "the GPU is in exclusive mode, so no second process can verify on it";
    return NULL;
}
