#include "launcher/cuda/launch.h"

#include "launcher/cuda/driver.h"

enum { DEFAULT_SHARED_BYTES = 48 << 10, TMA_ALIGNMENT = 16, SMALL_TENSOR_BYTES = 128 << 10 };

// In a tensor map's second word. It is only valid for a large allocation, which drivers up to
// LAST_AFFECTED_DRIVER overlook.
static const uint64_t LARGE_TENSOR_BIT = 1ULL << 21;

static bool refuse(LaunchFailure *failure, LaunchCause cause, int64_t value) {
    failure->cause = cause;
    failure->value = value;
    failure->call = NULL;
    failure->tensor_map = -1;
    return false;
}

static bool succeeded(CudaStatus status, const char *call, LaunchFailure *failure) {
    if (status) {
        refuse(failure, LAUNCH_DRIVER_FAILED, status);
        failure->call = call;
    }
    return !status;
}

#define LAUNCH_CALL(function, ...) succeeded(driver->function(__VA_ARGS__), #function, failure)

bool launch_configure(const struct Driver *driver, int sm_count, Launchable *kernel,
                      LaunchFailure *failure) {
    const LaunchLayout *layout = &kernel->layout;
    int static_bytes = 0, blocks_per_sm = 0;
    int threads = (int)(layout->block[0] * layout->block[1] * layout->block[2]);
    if (!LAUNCH_CALL(get_function_attribute, &static_bytes, DRIVER_FUNCTION_STATIC_SHARED,
                     kernel->function))
        return false;
    if (static_bytes + layout->shared_bytes > DEFAULT_SHARED_BYTES &&
        !LAUNCH_CALL(set_function_attribute, kernel->function, DRIVER_FUNCTION_DYNAMIC_SHARED,
                     layout->shared_bytes))
        return false;
    if (layout->is_persistent && !LAUNCH_CALL(get_occupancy, &blocks_per_sm, kernel->function,
                                              threads, (size_t)layout->shared_bytes))
        return false;
    kernel->resident_blocks = (blocks_per_sm > 1 ? blocks_per_sm : 1) * sm_count;
    return true;
}

static int64_t evaluate(LaunchTerm term, const uint64_t *values) {
    int64_t value = term.parameter < 0 ? 1 : (int64_t)values[term.parameter];
    if (term.second && __builtin_mul_overflow(value, (int64_t)values[term.second - 1], &value))
        return INT64_MAX;
    return __builtin_mul_overflow(value, term.factor, &value) ? INT64_MAX : value;
}

static int data_type_of(const TensorMap *map) {
    static const int by_size[] = {DRIVER_MAP_UINT8, DRIVER_MAP_UINT16, DRIVER_MAP_UINT32,
                                  DRIVER_MAP_UINT64};
    return map->data_type ? map->data_type : by_size[__builtin_ctz((unsigned)map->element_bytes)];
}

static int swizzle_of(const TensorMap *map) {
    return map->swizzle_bytes == 128  ? DRIVER_MAP_SWIZZLE_128
           : map->swizzle_bytes == 64 ? DRIVER_MAP_SWIZZLE_64
           : map->swizzle_bytes == 32 ? DRIVER_MAP_SWIZZLE_32
                                      : DRIVER_MAP_SWIZZLE_NONE;
}

// As the driver returns it. `span` gets the bytes from the first element to the end of the last.
static bool encode(const struct Driver *driver, const TensorMap *map, const uint64_t *values,
                   CudaTensorMap *encoded, double *span, LaunchFailure *failure) {
    uint64_t extents[MAX_TENSOR_MAP_RANK], strides[MAX_TENSOR_MAP_RANK];
    uint32_t box[MAX_TENSOR_MAP_RANK], steps[MAX_TENSOR_MAP_RANK];
    *span = map->element_bytes;
    for (int axis = 0; axis < map->rank; axis++) {
        int64_t extent = evaluate(map->extents[axis], values);
        int64_t stride = axis ? evaluate(map->strides[axis], values) : map->element_bytes;
        if (extent < 1 || extent > 1LL << 32)
            return refuse(failure, LAUNCH_BAD_EXTENT, extent);
        // Nothing steps along an axis of one element, so it can have the stride that cuda.h asks
        // for: one that includes the axis before it.
        if (axis && extent == 1) {
            double included = (double)extents[axis - 1] * (double)strides[axis - 1];
            stride = included < (double)(1LL << 39) ? (int64_t)included : 1LL << 39;
            stride = (stride / TMA_ALIGNMENT + (stride % TMA_ALIGNMENT || !stride)) * TMA_ALIGNMENT;
        }
        if (axis && (stride < 0 || stride >= 1LL << 40 || stride % TMA_ALIGNMENT))
            return refuse(failure, LAUNCH_BAD_STRIDE, stride);
        extents[axis] = (uint64_t)extent;
        strides[axis] = (uint64_t)stride;
        box[axis] = (uint32_t)map->box[axis];
        steps[axis] = 1;
        *span += (double)(extent - 1) * (double)stride;
    }
    uint64_t base = map->base < 0 ? (uint64_t)TENSOR_MAP_ORIGIN : values[map->base];
    if (base % TMA_ALIGNMENT)
        return refuse(failure, LAUNCH_BAD_ADDRESS, (int64_t)base);
    return LAUNCH_CALL(encode_tensor_map, encoded, data_type_of(map), (uint32_t)map->rank,
                       (void *)base, extents, strides + 1, box, steps, 0, swizzle_of(map),
                       DRIVER_MAP_PROMOTE_128, 0);
}

bool launch_encode_tensor_map(const struct Driver *driver, const TensorMap *map,
                              const uint64_t *values, CudaTensorMap *encoded,
                              LaunchFailure *failure) {
    double span = 0;
    if (!encode(driver, map, values, encoded, &span, failure))
        return false;
    // A map of all memory says nothing about the allocations that it reaches.
    if (driver->version <= LAST_AFFECTED_DRIVER &&
        (map->base < 0 || span < (double)SMALL_TENSOR_BYTES))
        encoded->words[1] &= ~LARGE_TENSOR_BIT;
    return true;
}

CudaStatus launch_probe_all_memory_maps(const struct Driver *driver) {
    // Rows far apart, then steps of 16 bytes and of 32 GiB, as the compiler makes them.
    const TensorMap all_memory = {-1,
                                  2,
                                  4,
                                  {{64, -1, 0}, {64, -1, 0}, {1LL << 31, -1, 0}, {1 << 22, -1, 0}},
                                  {{0, -1, 0}, {8192, -1, 0}, {16, -1, 0}, {16LL << 31, -1, 0}},
                                  {64, 64, 1, 1},
                                  128,
                                  0};
    CudaTensorMap encoded;
    LaunchFailure failure;
    double span = 0;
    if (!driver->encode_tensor_map)
        return DRIVER_STATUS_NOT_SUPPORTED;
    if (!encode(driver, &all_memory, NULL, &encoded, &span, &failure))
        return (CudaStatus)failure.value;
    // A later driver's maps are left as they are, so it must not claim a large allocation itself.
    bool is_sound =
        driver->version <= LAST_AFFECTED_DRIVER || !(encoded.words[1] & LARGE_TENSOR_BIT);
    return is_sound ? 0 : DRIVER_STATUS_NOT_SUPPORTED;
}

static bool enqueue_with_flags(const struct Driver *driver, const Launchable *kernel,
                               const int64_t blocks[3], CudaHandle stream, void **parameters,
                               LaunchFailure *failure) {
    const LaunchLayout *layout = &kernel->layout;
    CudaLaunchAttribute attributes[2] = {{0, {1}}, {0, {1}}};
    CudaLaunchConfig config = {{(unsigned)blocks[0] * layout->blocks_per_program,
                                (unsigned)blocks[1], (unsigned)blocks[2]},
                               {layout->block[0], layout->block[1], layout->block[2]},
                               (unsigned)layout->shared_bytes,
                               stream,
                               attributes,
                               0};
    if (layout->launch_flags & LAUNCH_DEPENDENT)
        attributes[config.attribute_count++].id = DRIVER_ATTRIBUTE_DEPENDENT;
    if (layout->launch_flags & LAUNCH_COOPERATIVE)
        attributes[config.attribute_count++].id = DRIVER_ATTRIBUTE_COOPERATIVE;
    if (!driver->launch_with_attributes)
        return succeeded(DRIVER_STATUS_NOT_SUPPORTED, "launch_with_attributes", failure);
    return LAUNCH_CALL(launch_with_attributes, &config, kernel->function, parameters, NULL);
}

bool launch_enqueue(const struct Driver *driver, const Launchable *kernel, const uint64_t *values,
                    const int64_t grid[3], CudaHandle stream, LaunchFailure *failure) {
    const LaunchLayout *layout = &kernel->layout;
    CudaTensorMap maps[LAUNCH_MAX_TENSOR_MAPS];
    const void *parameters[LAUNCH_MAX_PARAMETERS + LAUNCH_MAX_TENSOR_MAPS + 3];
    int64_t blocks[3] = {grid[0], grid[1], grid[2]};
    int count = 0;
    // The driver knows each parameter's size, and a narrow one is the start of its word.
    for (int i = 0; i < layout->parameter_count; i++)
        parameters[count++] = &values[i];
    for (int i = 0; i < layout->tensor_map_count; i++) {
        if (!launch_encode_tensor_map(driver, &layout->tensor_maps[i], values, &maps[i], failure)) {
            failure->tensor_map = i;
            return false;
        }
        parameters[count++] = &maps[i];
    }
    for (int axis = 0; (layout->is_persistent || layout->programs_per_block) && axis < 3; axis++)
        parameters[count++] = &grid[axis];
    if (layout->programs_per_block)
        blocks[0] = (grid[0] + layout->programs_per_block - 1) / layout->programs_per_block;
    if (layout->is_persistent) {
        double programs = (double)grid[0] * (double)grid[1] * (double)grid[2];
        if (programs > INT32_MAX)
            return refuse(failure, LAUNCH_TOO_MANY_PROGRAMS, 0);
        blocks[0] =
            programs < kernel->resident_blocks ? (int64_t)programs : kernel->resident_blocks;
        blocks[0] += layout->is_paired ? blocks[0] % 2 : 0;
        blocks[1] = blocks[2] = 1;
    }
    for (int i = 0; i < layout->passed_count; i++) {
        const Passed *passed = &layout->passed[i];
        parameters[i] = passed->kind == PASS_PARAMETER    ? (const void *)&values[passed->value]
                        : passed->kind == PASS_TENSOR_MAP ? (const void *)&maps[passed->value]
                        : passed->kind == PASS_CONSTANT   ? (const void *)&passed->value
                                                          : (const void *)&kernel->workspace;
    }
    if (layout->launch_flags)
        return enqueue_with_flags(driver, kernel, blocks, stream, (void **)parameters, failure);
    return LAUNCH_CALL(launch, kernel->function, (unsigned)blocks[0] * layout->blocks_per_program,
                       (unsigned)blocks[1], (unsigned)blocks[2], layout->block[0], layout->block[1],
                       layout->block[2], (unsigned)layout->shared_bytes, stream,
                       (void **)parameters, NULL);
}
