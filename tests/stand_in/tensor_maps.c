// Left out of the stand-in for a CUDA 11 driver.
#include "tests/stand_in/stand_in.h"

#include <inttypes.h>
#include <string.h>

EXPORTED cuTensorMapEncodeTiled(CudaTensorMap *map, int type, uint32_t rank, void *address,
                                const uint64_t *extents, const uint64_t *strides,
                                const uint32_t *box, const uint32_t *steps, int interleave,
                                int swizzle, int promotion, int fill) {
    memset(map, 0xff, sizeof *map);
    note("tensor map of type %d, swizzle %d:", type, swizzle);
    for (uint32_t axis = 0; axis < rank; axis++)
        note(" [%u of %" PRIu64 " by %" PRIu64 "]", box[axis], extents[axis],
             axis ? strides[axis - 1] : 0);
    note("\n");
    return (uintptr_t)map % 64 ? DRIVER_STATUS_INVALID_VALUE : 0;
}
