#pragma once

#include "base/image.h"
#include "launcher/cuda/driver.h"

// Encodes one of an image's tensor maps for these parameter values. ERROR_PRUNED if they are past
// what the hardware can describe.
MUST_CHECK bool tensor_map_encode(const Driver *driver, const KernelImage *image, int index,
                                  const uint64_t *values, CudaTensorMap *encoded, Error *error);
