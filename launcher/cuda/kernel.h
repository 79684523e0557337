// An image loaded into the current CUDA context. Needs the driver and nothing else of a Device.
#pragma once

#include "launcher/cuda/driver.h"
#include "launcher/device.h"

typedef struct {
    const KernelImage *image;
    CudaHandle module;
    Launchable launchable;
} CudaKernel;

MUST_CHECK bool cuda_describe(const Driver *driver, int ordinal, DeviceProperties *properties,
                              Error *error);

// Loads a cubin or PTX. A refusal is explained with its cause and its cure.
MUST_CHECK bool cuda_module_load(const Driver *driver, const DeviceProperties *properties,
                                 const KernelImage *image, CudaHandle *module, Error *error);
// On failure, a module that was loaded is still the caller's to unload.
MUST_CHECK bool cuda_kernel_load(const Driver *driver, const DeviceProperties *properties,
                                 const KernelImage *image, CudaKernel *kernel, Error *error);
MUST_CHECK bool cuda_kernel_launch(const Driver *driver, const CudaKernel *kernel,
                                   const uint64_t *values, const int64_t grid[3], CudaHandle stream,
                                   Error *error);
