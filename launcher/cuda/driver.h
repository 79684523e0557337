// The part of the CUDA driver's interface that strop uses, loaded at run time.
//
// Each function is named by its exported symbol, whose suffix pins the version: a newer driver adds
// symbols and never changes one. The declarations are ours rather than cuda.h's, so the build needs
// no toolkit and cannot be changed by one; a test compares them with cuda.h where it exists.
#pragma once

#include "base/error.h"
#include "launcher/cuda/launch.h"

// Our name, cuda.h's name, value. Those that a launch needs are in launch.h.
#define CUDA_CONSTANTS(X)                                                                      \
    X(STATUS_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE, 1)                                       \
    X(STATUS_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                       \
    X(STATUS_INVALID_IMAGE, CUDA_ERROR_INVALID_IMAGE, 200)                                     \
    X(STATUS_NO_CONTEXT, CUDA_ERROR_INVALID_CONTEXT, 201)                                      \
    X(STATUS_WRONG_ARCHITECTURE, CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                            \
    X(STATUS_INVALID_PTX, CUDA_ERROR_INVALID_PTX, 218)                                         \
    X(STATUS_NO_PTX_COMPILER, CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)                          \
    X(STATUS_PTX_TOO_NEW, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                             \
    X(STATUS_NOT_READY, CUDA_ERROR_NOT_READY, 600)                                             \
    X(STATUS_ILLEGAL_ADDRESS, CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                 \
    X(STATUS_OUT_OF_RESOURCES, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)                        \
    X(STATUS_WATCHDOG, CUDA_ERROR_LAUNCH_TIMEOUT, 702)                                         \
    X(STATUS_ASSERTION, CUDA_ERROR_ASSERT, 710)                                                \
    X(STATUS_STACK_ERROR, CUDA_ERROR_HARDWARE_STACK_ERROR, 714)                                \
    X(STATUS_ILLEGAL_INSTRUCTION, CUDA_ERROR_ILLEGAL_INSTRUCTION, 715)                         \
    X(STATUS_MISALIGNED, CUDA_ERROR_MISALIGNED_ADDRESS, 716)                                   \
    X(STATUS_WRONG_ADDRESS_SPACE, CUDA_ERROR_INVALID_ADDRESS_SPACE, 717)                       \
    X(STATUS_INVALID_JUMP, CUDA_ERROR_INVALID_PC, 718)                                         \
    X(STATUS_LAUNCH_FAILED, CUDA_ERROR_LAUNCH_FAILED, 719)                                     \
    X(ATTRIBUTE_THREADS, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                         \
    X(ATTRIBUTE_GRID_X, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)                                 \
    X(ATTRIBUTE_REGISTERS, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 12)                    \
    X(ATTRIBUTE_SM_COUNT, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                        \
    X(ATTRIBUTE_MEMORY_KHZ, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36)                         \
    X(ATTRIBUTE_BUS_BITS, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37)                     \
    X(ATTRIBUTE_L2_BYTES, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                               \
    X(ATTRIBUTE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                       \
    X(ATTRIBUTE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                       \
    X(ATTRIBUTE_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)       \
    X(ATTRIBUTE_VIRTUAL_MEMORY, CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED, 102) \
    X(FUNCTION_THREADS, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                            \
    X(FUNCTION_REGISTERS, CU_FUNC_ATTRIBUTE_NUM_REGS, 4)                                       \
    X(STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                                          \
    X(CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                      \
    X(JIT_ERROR_LOG, CU_JIT_ERROR_LOG_BUFFER, 5)                                               \
    X(JIT_THREADS, CU_JIT_SPLIT_COMPILE, 34)                                                   \
    X(JIT_ERROR_LOG_BYTES, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                              \
    X(ATTRIBUTE_COMPUTE_MODE, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20)                            \
    X(ATTRIBUTE_MPS, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 133)                                     \
    X(MEMORY_BY_DESCRIPTOR, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1)                       \
    X(COPY_HOST, CU_MEMORYTYPE_HOST, 1)                                                        \
    X(COPY_DEVICE, CU_MEMORYTYPE_DEVICE, 2)                                                    \
    X(MEMORY_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                         \
    X(MEMORY_ON_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE, 1)                                        \
    X(MEMORY_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)

enum {
#define X(name, theirs, value) DRIVER_##name = (value),
    CUDA_CONSTANTS(X)
#undef X
};

typedef struct {
    int type, handle_types;
    int location_type, device;
    uint64_t unused[2];
} CudaMemoryKind;

typedef struct {
    int location_type, device;
    int flags;
} CudaAccess;

typedef struct {
    size_t x, y;
    int kind;
    void *host;
    CudaAddress device;
    CudaHandle array;
    size_t pitch;
} CudaRows;

typedef struct {
    CudaRows from, to;
    size_t row_bytes, row_count;
} CudaRowsCopy;

// Our name, symbol, whether a driver may lack it, parameters. CUDA 11.0 has all the required ones.
#define DRIVER_FUNCTIONS(X)                                                                      \
    X(initialise, cuInit, false, unsigned)                                                       \
    X(get_version, cuDriverGetVersion, false, int *)                                             \
    X(get_error_text, cuGetErrorString, false, CudaStatus, const char **)                        \
    X(count_devices, cuDeviceGetCount, false, int *)                                             \
    X(get_device, cuDeviceGet, false, int *, int)                                                \
    X(get_name, cuDeviceGetName, false, char *, int, int)                                        \
    X(get_bus, cuDeviceGetPCIBusId, false, char *, int, int)                                     \
    X(get_attribute, cuDeviceGetAttribute, false, int *, int, int)                               \
    X(get_memory, cuDeviceTotalMem_v2, false, size_t *, int)                                     \
    X(retain_context, cuDevicePrimaryCtxRetain, false, CudaHandle *, int)                        \
    X(release_context, cuDevicePrimaryCtxRelease_v2, false, int)                                 \
    X(set_context, cuCtxSetCurrent, false, CudaHandle)                                           \
    X(get_context_device, cuCtxGetDevice, false, int *)                                          \
    X(query, cuStreamQuery, false, CudaHandle)                                                   \
    X(synchronise, cuStreamSynchronize, false, CudaHandle)                                       \
    X(allocate, cuMemAlloc_v2, false, CudaAddress *, size_t)                                     \
    X(deallocate, cuMemFree_v2, false, CudaAddress)                                              \
    X(upload, cuMemcpyHtoD_v2, false, CudaAddress, const void *, size_t)                         \
    X(download, cuMemcpyDtoH_v2, false, void *, CudaAddress, size_t)                             \
    X(copy, cuMemcpyDtoDAsync_v2, false, CudaAddress, CudaAddress, size_t, CudaHandle)           \
    X(copy_rows, cuMemcpy2D_v2, true, const CudaRowsCopy *)                                      \
    X(get_granularity, cuMemGetAllocationGranularity, false, size_t *, const CudaMemoryKind *,   \
      int)                                                                                       \
    X(reserve, cuMemAddressReserve, false, CudaAddress *, size_t, size_t, CudaAddress, uint64_t) \
    X(unreserve, cuMemAddressFree, false, CudaAddress, size_t)                                   \
    X(create_memory, cuMemCreate, false, uint64_t *, size_t, const CudaMemoryKind *, uint64_t)   \
    X(release_memory, cuMemRelease, false, uint64_t)                                             \
    X(export_memory, cuMemExportToShareableHandle, true, void *, uint64_t, int, uint64_t)        \
    X(import_memory, cuMemImportFromShareableHandle, true, uint64_t *, void *, int)              \
    X(map, cuMemMap, false, CudaAddress, size_t, size_t, uint64_t, uint64_t)                     \
    X(unmap, cuMemUnmap, false, CudaAddress, size_t)                                             \
    X(set_access, cuMemSetAccess, false, CudaAddress, size_t, const CudaAccess *, size_t)        \
    X(load_module, cuModuleLoadDataEx, false, CudaHandle *, const void *, unsigned, int *,       \
      void **)                                                                                   \
    X(unload_module, cuModuleUnload, false, CudaHandle)                                          \
    X(get_function, cuModuleGetFunction, false, CudaHandle *, CudaHandle, const char *)          \
    X(get_variable, cuModuleGetGlobal_v2, false, CudaAddress *, size_t *, CudaHandle,            \
      const char *)                                                                              \
    X(create_event, cuEventCreate, false, CudaHandle *, unsigned)                                \
    X(destroy_event, cuEventDestroy_v2, false, CudaHandle)                                       \
    X(record_event, cuEventRecord, false, CudaHandle, CudaHandle)                                \
    X(get_elapsed, cuEventElapsedTime, false, float *, CudaHandle, CudaHandle)                   \
    X(create_stream, cuStreamCreate, true, CudaHandle *, unsigned)                               \
    X(destroy_stream, cuStreamDestroy_v2, true, CudaHandle)                                      \
    X(begin_capture, cuStreamBeginCapture_v2, true, CudaHandle, int)                             \
    X(end_capture, cuStreamEndCapture, true, CudaHandle, CudaHandle *)                           \
    X(destroy_graph, cuGraphDestroy, true, CudaHandle)                                           \
    X(instantiate_graph, cuGraphInstantiateWithFlags, true, CudaHandle *, CudaHandle,            \
      unsigned long long)                                                                        \
    X(upload_graph, cuGraphUpload, true, CudaHandle, CudaHandle)                                 \
    X(launch_graph, cuGraphLaunch, true, CudaHandle, CudaHandle)                                 \
    X(destroy_graph_instance, cuGraphExecDestroy, true, CudaHandle)                              \
    LAUNCH_FUNCTIONS(X)

typedef struct Driver {
    int version; // 12080 is CUDA 12.8
#define X(name, symbol, optional, ...) CudaStatus (*name)(__VA_ARGS__);
    DRIVER_FUNCTIONS(X)
#undef X
} Driver;

// Loads and initialises libcuda.so.1, or what STROP_DRIVER names. It stays loaded for good.
MUST_CHECK bool driver_load(Driver *driver, Error *error);

// True for success. Otherwise the one place where a status becomes an ErrorKind and a message.
MUST_CHECK bool driver_check(const Driver *driver, CudaStatus status, const char *action,
                             Error *error);
#define DRIVER_CALL(driver, function, ...) \
    driver_check(driver, (driver)->function(__VA_ARGS__), #function, error)
