// Links a kernel's host object into this process. The tuner has ORC do that, but LLVM is too large
// to load into a user's program, and may clash with the one in Triton.
#pragma once

#include "base/image.h"

typedef struct {
    char *memory;
    size_t bytes;
    HostEntry entry;
} HostObject;

// Takes only what the CPU back end writes, from an image whose checksum has held. On failure, the
// object is still the caller's to unload.
MUST_CHECK bool object_load(const KernelImage *image, HostObject *object, Error *error);
void object_unload(HostObject *object);
