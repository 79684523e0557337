// strop's launcher behind flat functions, so that against_triton.py can launch a kernel image on
// PyTorch's tensors. Everything lives until the process ends.
#include "base/file.h"
#include "launcher/device.h"

#define EXPORTED __attribute__((visibility("default")))

enum { MAX_IMAGE_BYTES = 1 << 28 };

typedef struct {
    Arena arena;
    Device *device;
    KernelImage image;
    DeviceKernel *kernel;
    uint64_t *values;
} Bridged;

EXPORTED Device *bridge_open(Error *error) {
    return device_open(&(DeviceOptions){.kind = DEVICE_CUDA}, error);
}

EXPORTED Bridged *bridge_load(Device *device, const char *path, Error *error) {
    Arena arena = {0};
    Bridged *bridged = ARENA_NEW(&arena, Bridged);
    size_t bytes;
    const char *encoded = file_read(&arena, path, MAX_IMAGE_BYTES, &bytes, error);
    if (encoded && image_decode(&arena, encoded, bytes, &bridged->image, error))
        bridged->kernel = device_load(device, &bridged->image, NULL, error);
    if (!bridged->kernel) {
        arena_release(&arena);
        return NULL;
    }
    bridged->device = device;
    bridged->values = ARENA_ARRAY(&arena, uint64_t, bridged->image.parameter_count);
    bridged->arena = arena;
    return bridged;
}

// NULL past the last.
EXPORTED const char *bridge_parameter_name(const Bridged *bridged, int index) {
    return index < bridged->image.parameter_count ? bridged->image.parameters[index].name : NULL;
}

// The parameter takes whichever value suits its type; a pointer takes `integer`.
EXPORTED void bridge_set(Bridged *bridged, int index, int64_t integer, double real) {
    const Parameter *parameter = &bridged->image.parameters[index];
    if (parameter->pointer)
        bridged->values[index] = (uint64_t)integer;
    else if (dtype_is_float(parameter->dtype))
        bridged->values[index] = dtype_from_double(parameter->dtype, real);
    else
        bridged->values[index] = dtype_from_integer(parameter->dtype, integer);
}

// Returns once the kernel has ended.
EXPORTED bool bridge_launch(Bridged *bridged, int64_t x, int64_t y, int64_t z, Error *error) {
    Launch launch = {bridged->kernel, bridged->values, {x, y, z}};
    return device_launch(bridged->device, &launch, error) && device_wait(bridged->device, error);
}
