// A GPU of the program, in the context that PyTorch uses.
//
// Each function that Python calls returns NULL, or a message that lasts until the thread's next
// call.
#pragma once

#include "launcher/cuda/kernel.h"
#include "launcher/library/strop.h"

typedef struct {
    int ordinal;
    Driver driver;
    CudaHandle primary_context;
    DeviceProperties properties;
} Gpu;

Error *python_error(void); // this thread's

// A thread that has made no CUDA call has no context; it gets the GPU's. Fails if another GPU is
// current.
MUST_CHECK bool gpu_enter(const Gpu *gpu, Error *error);
