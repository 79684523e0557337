#include "launcher/cuda/tensor_map.h"

#include <inttypes.h>

enum { ALIGNMENT = 16, SMALL_TENSOR_BYTES = 128 << 10, LAST_AFFECTED_DRIVER = 13010 };

typedef struct {
    uint64_t extents[MAX_TENSOR_MAP_RANK], strides[MAX_TENSOR_MAP_RANK];
    uint32_t box[MAX_TENSOR_MAP_RANK], steps[MAX_TENSOR_MAP_RANK];
    double span; // bytes from the first element to the end of the last
} Geometry;

static int64_t evaluate(const KernelImage *image, LaunchTerm term, const uint64_t *values) {
    if (term.parameter < 0)
        return term.factor;
    int64_t value =
        dtype_to_integer(image->parameters[term.parameter].dtype, values[term.parameter]);
    return __builtin_mul_overflow(value, term.factor, &value) ? INT64_MAX : value;
}

static bool measure(const KernelImage *image, const TensorMap *map, const uint64_t *values,
                    Geometry *geometry, Error *error) {
    geometry->span = map->element_bytes;
    for (int axis = 0; axis < map->rank; axis++) {
        int64_t extent = evaluate(image, map->extents[axis], values);
        int64_t stride = axis ? evaluate(image, map->strides[axis], values) : map->element_bytes;
        if (extent < 1 || extent > 1LL << 32)
            return fail(error, ERROR_PRUNED, "an extent is %" PRId64 ", and must be 1 to 2^32",
                        extent);
        // Nothing steps along an axis of one element, so its stride is free.
        if (axis && extent == 1)
            stride = ALIGNMENT;
        if (axis && (stride < 0 || stride >= 1LL << 40 || stride % ALIGNMENT))
            return fail(error, ERROR_PRUNED,
                        "a stride is %" PRId64 " bytes, and must be a multiple of 16 below 2^40",
                        stride);
        geometry->extents[axis] = (uint64_t)extent;
        geometry->strides[axis] = (uint64_t)stride;
        geometry->box[axis] = (uint32_t)map->box[axis];
        geometry->steps[axis] = 1;
        geometry->span += (double)(extent - 1) * (double)stride;
    }
    return true;
}

static bool encode(const Driver *driver, const KernelImage *image, const TensorMap *map,
                   const uint64_t *values, CudaTensorMap *encoded, Error *error) {
    static const int types[] = {[1] = DRIVER_MAP_UINT8,
                                [2] = DRIVER_MAP_UINT16,
                                [4] = DRIVER_MAP_UINT32,
                                [8] = DRIVER_MAP_UINT64};
    static const int swizzles[] = {
        [1] = DRIVER_MAP_SWIZZLE_32, [2] = DRIVER_MAP_SWIZZLE_64, [4] = DRIVER_MAP_SWIZZLE_128};
    Geometry geometry;
    TRY(measure(image, map, values, &geometry, error));
    uint64_t base = map->base < 0 ? TENSOR_MAP_ORIGIN : values[map->base];
    if (base % ALIGNMENT)
        return fail(error, ERROR_PRUNED, "the address is not aligned to 16 bytes");
    TRY(DRIVER_CALL(driver, encode_tensor_map, encoded,
                    map->data_type ? map->data_type : types[map->element_bytes],
                    (uint32_t)map->rank, (void *)base, geometry.extents, geometry.strides + 1,
                    geometry.box, geometry.steps, 0, swizzles[map->swizzle_bytes / 32],
                    DRIVER_MAP_PROMOTE_128, 0));
    // This bit is only valid for a large allocation, which some drivers overlook. A map of all
    // memory says nothing about the allocations that it reaches.
    if (map->base < 0 ||
        (driver->version <= LAST_AFFECTED_DRIVER && geometry.span < SMALL_TENSOR_BYTES))
        encoded->words[1] &= ~(1ULL << 21);
    return true;
}

bool tensor_map_encode(const Driver *driver, const KernelImage *image, int index,
                       const uint64_t *values, CudaTensorMap *encoded, Error *error) {
    const TensorMap *map = &image->tensor_maps[index];
    return encode(driver, image, map, values, encoded, error) ||
           fail_within(error, "tensor map %d of %s", index, image->entry);
}
