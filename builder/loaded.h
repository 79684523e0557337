// Kernel images on a device, whichever kind that is.
#pragma once

#include "base/hash_map.h"
#include "compiler/cpu/cpu.h"
#include "launcher/device.h"

typedef struct {
    KernelImage image;
    CpuModule *module;
    DeviceKernel *kernel;
} LoadedImage;

// Takes `loaded->image`. Unloading is safe after a failure.
MUST_CHECK bool loaded_image_open(LoadedImage *loaded, Device *device, Error *error);
void loaded_image_close(LoadedImage *loaded, Device *device);

// Candidates share code: steps that no tunable changes, and kernels whose tunables are run-time
// arguments. Each image of a set is loaded once. Zeroed means empty.
typedef struct {
    Arena arena;
    HashMap by_contents;
    LIST(LoadedImage *) all;
} LoadedImages;

// Copies the image, without its later steps. The result lives until the set is closed.
MUST_CHECK const LoadedImage *loaded_images_add(LoadedImages *images, Device *device,
                                                const KernelImage *image, Error *error);
void loaded_images_close(LoadedImages *images, Device *device);
