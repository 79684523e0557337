// Left out of the stand-in for a CUDA 11 driver.
#include "tests/emulator/emulator.h"
#include "tests/stand_in/stand_in.h"

#include <inttypes.h>
#include <string.h>

EXPORTED cuTensorMapEncodeTiled(CudaTensorMap *map, int type, uint32_t rank, void *address,
                                const uint64_t *extents, const uint64_t *strides,
                                const uint32_t *box, const uint32_t *steps, int interleave,
                                int swizzle, int promotion, int fill) {
    MAY_FAIL();
    for (uint32_t axis = 2; axis < rank && setting("STRICT_MAPS", 0); axis++)
        if (strides[axis - 1] < strides[axis - 2] * extents[axis - 1])
            return DRIVER_STATUS_INVALID_VALUE;
    static const unsigned element_bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
    EmulatedMap emulated = {.address = (uintptr_t)address,
                            .data_type = type,
                            .swizzle_bytes = swizzle ? 16U << swizzle : 0};
    for (uint32_t axis = 0; axis < rank && axis < EMULATED_RANK; axis++) {
        emulated.extents[axis] = extents[axis];
        emulated.strides[axis] = axis ? strides[axis - 1] : element_bytes[type];
        emulated.box[axis] = box[axis];
    }
    memset(map, 0xff, sizeof *map);
    if (!setting("MARKS_MAPS", setting("VERSION", 0) <= LAST_AFFECTED_DRIVER))
        map->words[1] &= ~(1ULL << 21);
    if (setting("EMULATE", 0))
        memcpy(map, &emulated, sizeof emulated);
    note("tensor map of type %d, swizzle %d:", type, swizzle);
    for (uint32_t axis = 0; axis < rank; axis++)
        note(" [%u of %" PRIu64 " by %" PRIu64 "]", box[axis], extents[axis],
             axis ? strides[axis - 1] : 0);
    note("\n");
    return (uintptr_t)map % 64 ? DRIVER_STATUS_INVALID_VALUE : 0;
}
