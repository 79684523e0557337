// What a cubin says of its kernels.
#pragma once

#include "base/hash.h"
#include "base/image.h"

// Sets the image's registers, and takes its stack frame for its spills. What a cubin does not say
// stays 0.
void cubin_read_resources(KernelImage *image);

// Adds the binary of one step to a hash. Triton's cubins record their source's path and date, so
// one from another compiler counts without its line numbers.
Hash cubin_hash_code(Hash hash, const KernelImage *image);
// The same for all steps, as a winner's `binary_hash` names what was verified.
const char *cubin_binary_hash(Arena *arena, const KernelImage *image);
