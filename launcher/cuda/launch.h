// The one way in which strop launches a kernel on a GPU. The launcher compiles it, and
// `strop export` copies it into the C that it writes.
//
// So launch.c, this header and base/launch_layout.h must be both C99 and C++11, and use nothing
// else of strop. No name in them may end as an export's own do: in _kernel, _load, _unload, _launch
// or _winners.
#pragma once

#include "base/launch_layout.h"

#include <stddef.h>

#ifndef LAUNCH_LINKAGE
#define LAUNCH_LINKAGE extern
#endif

typedef int CudaStatus;
typedef void *CudaHandle; // a context, module, function, stream or event
typedef unsigned long long CudaAddress;

typedef struct {
    uint64_t words[16];
} __attribute__((aligned(128))) CudaTensorMap;

typedef struct {
    int id;
    union {
        int flag;
        uint64_t words[8];
    } value;
} CudaLaunchAttribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    CudaHandle stream;
    CudaLaunchAttribute *attributes;
    unsigned attribute_count;
} CudaLaunchConfig;

// Our name, cuda.h's name, value.
#define LAUNCH_CONSTANTS(X)                                                          \
    X(STATUS_NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED, 801)                           \
    X(FUNCTION_STATIC_SHARED, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                \
    X(FUNCTION_DYNAMIC_SHARED, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)   \
    X(ATTRIBUTE_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2)                     \
    X(ATTRIBUTE_DEPENDENT, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6) \
    X(MAP_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                   \
    X(MAP_UINT16, CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                 \
    X(MAP_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                                 \
    X(MAP_UINT64, CU_TENSOR_MAP_DATA_TYPE_UINT64, 4)                                 \
    X(MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, 0)                               \
    X(MAP_SWIZZLE_32, CU_TENSOR_MAP_SWIZZLE_32B, 1)                                  \
    X(MAP_SWIZZLE_64, CU_TENSOR_MAP_SWIZZLE_64B, 2)                                  \
    X(MAP_SWIZZLE_128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                \
    X(MAP_PROMOTE_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)

enum {
#define X(name, theirs, value) DRIVER_##name = (value),
    LAUNCH_CONSTANTS(X)
#undef X
};

// Our name, symbol, whether a driver may lack it, parameters.
#define LAUNCH_FUNCTIONS(X)                                                                        \
    X(get_function_attribute, cuFuncGetAttribute, false, int *, int, CudaHandle)                   \
    X(set_function_attribute, cuFuncSetAttribute, false, CudaHandle, int, int)                     \
    X(get_occupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor, false, int *, CudaHandle, int,   \
      size_t)                                                                                      \
    X(launch, cuLaunchKernel, false, CudaHandle, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, unsigned, CudaHandle, void **, void **)                                            \
    X(launch_with_attributes, cuLaunchKernelEx, true, const CudaLaunchConfig *, CudaHandle,        \
      void **, void **)                                                                            \
    X(encode_tensor_map, cuTensorMapEncodeTiled, true, CudaTensorMap *, int, uint32_t, void *,     \
      const uint64_t *, const uint64_t *, const uint32_t *, const uint32_t *, int, int, int, int)

// Has `int version`, and a pointer to each of those functions.
struct Driver;

// The last whose tensor maps strop knows without asking; see LARGE_TENSOR_BIT.
enum { LAST_AFFECTED_DRIVER = 13010 };

// Parameters may take 4 KiB in all.
enum { LAUNCH_MAX_PARAMETERS = 512, LAUNCH_MAX_TENSOR_MAPS = 32 };

// A function of a loaded module.
typedef struct {
    LaunchLayout layout; // within the limits above
    CudaHandle function;
    int resident_blocks;   // for a persistent kernel: how many the whole GPU holds
    CudaAddress workspace; // if the layout passes one, the caller sets it before each launch
} Launchable;

typedef enum {
    LAUNCH_DRIVER_FAILED,
    LAUNCH_BAD_EXTENT,
    LAUNCH_BAD_STRIDE,
    LAUNCH_BAD_ADDRESS,
    LAUNCH_TOO_MANY_PROGRAMS
} LaunchCause;

typedef struct {
    LaunchCause cause;
    int64_t value;    // the driver's status, or what is bad
    const char *call; // the driver's function that failed
    int tensor_map;   // which one, or -1
} LaunchFailure;

// Once, with `layout` and `function` set: opts in to large shared memory, and sizes a persistent
// grid.
LAUNCH_LINKAGE bool launch_configure(const struct Driver *driver, int sm_count, Launchable *kernel,
                                     LaunchFailure *failure);
// `values` has each parameter's bits or address, with integers extended to 64 bits.
LAUNCH_LINKAGE bool launch_encode_tensor_map(const struct Driver *driver, const TensorMap *map,
                                             const uint64_t *values, CudaTensorMap *encoded,
                                             LaunchFailure *failure);
// Success if the driver makes tensor maps that span all memory. It need not: their axes overlap,
// where cuda.h asks that each stride include the axis before it. It may want a current context.
LAUNCH_LINKAGE CudaStatus launch_probe_all_memory_maps(const struct Driver *driver);
// Queues a grid of at least one program. It neither allocates nor waits.
LAUNCH_LINKAGE bool launch_enqueue(const struct Driver *driver, const Launchable *kernel,
                                   const uint64_t *values, const int64_t grid[3], CudaHandle stream,
                                   LaunchFailure *failure);
