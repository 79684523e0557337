// The driver's devices, contexts and memory.
#include "tests/stand_in/stand_in.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { GRANULE = 64 << 10 };

int current_device;

int setting(const char *name, int otherwise) {
    char variable[100];
    snprintf(variable, sizeof variable, "STAND_IN_%s", name);
    const char *value = getenv(variable);
    return value ? (int)strtol(value, NULL, 0) : otherwise;
}

void note(const char *format, ...) {
    const char *path = getenv("STAND_IN_LOG");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fclose(file);
}

EXPORTED cuInit(unsigned flags) {
    MAY_FAIL();
    return 0;
}

EXPORTED cuDriverGetVersion(int *version) {
    *version = setting("VERSION", 13000);
    return 0;
}

EXPORTED cuGetErrorString(int status, const char **text) {
    *text = "a stand-in error";
    return 0;
}

EXPORTED cuDeviceGetCount(int *count) {
    *count = setting("DEVICES", 1);
    return 0;
}

EXPORTED cuDeviceGet(int *device, int index) {
    *device = index;
    return 0;
}

EXPORTED cuDeviceGetName(char *name, int capacity, int device) {
    snprintf(name, (size_t)capacity,
             device == setting("ODD_DEVICE", -1) ? "Odd GPU" : "Stand-in GPU");
    return 0;
}

EXPORTED cuDeviceGetPCIBusId(char *bus, int capacity, int device) {
    snprintf(bus, (size_t)capacity, "0000:01:00.0");
    return 0;
}

EXPORTED cuDeviceGetAttribute(int *value, int attribute, int device) {
    int architecture = setting("ARCHITECTURE", 90);
    const int values[256] = {
        [DRIVER_ATTRIBUTE_THREADS] = 1024,
        [DRIVER_ATTRIBUTE_GRID_X] = INT32_MAX,
        [DRIVER_ATTRIBUTE_GRID_X + 1] = 65535,
        [DRIVER_ATTRIBUTE_GRID_X + 2] = 65535,
        [DRIVER_ATTRIBUTE_REGISTERS] = 65536,
        [DRIVER_ATTRIBUTE_SM_COUNT] = 4,
        [DRIVER_ATTRIBUTE_MEMORY_KHZ] = 1000000,
        [DRIVER_ATTRIBUTE_BUS_BITS] = 4000,
        [DRIVER_ATTRIBUTE_L2_BYTES] = 1 << 16,
        [DRIVER_ATTRIBUTE_MAJOR] = architecture / 10,
        [DRIVER_ATTRIBUTE_MINOR] = architecture % 10,
        [DRIVER_ATTRIBUTE_SHARED_BYTES] = architecture == 90 ? 232448 : 101376,
        [DRIVER_ATTRIBUTE_VIRTUAL_MEMORY] = !setting("NO_VIRTUAL_MEMORY", 0),
        [DRIVER_ATTRIBUTE_COMPUTE_MODE] = setting("COMPUTE_MODE", 0),
        [DRIVER_ATTRIBUTE_MPS] = setting("MPS", 0),
    };
    *value = values[attribute];
    return 0;
}

EXPORTED cuDeviceTotalMem_v2(size_t *bytes, int device) {
    *bytes = (size_t)setting("MEGABYTES", 8 << 10) << 20;
    return 0;
}

EXPORTED cuDevicePrimaryCtxRetain(CudaHandle *context, int device) {
    MAY_FAIL();
    *context = (CudaHandle)1;
    current_device = device;
    return 0;
}

EXPORTED cuDevicePrimaryCtxRelease_v2(int device) {
    return 0;
}

EXPORTED cuCtxSetCurrent(CudaHandle context) {
    return 0;
}

EXPORTED cuCtxGetDevice(int *device) {
    MAY_FAIL();
    *device = 0;
    return 0;
}

EXPORTED cuStreamQuery(CudaHandle stream) {
    MAY_FAIL();
    return 0;
}

EXPORTED cuStreamSynchronize(CudaHandle stream) {
    MAY_FAIL();
    return 0;
}

// Plain allocations carry their size in a page before them, and are not on the heap: a lost device
// rightly never frees them.
EXPORTED cuMemAlloc_v2(CudaAddress *address, size_t bytes) {
    MAY_FAIL();
    size_t *header =
        mmap(NULL, GRANULE + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (header == MAP_FAILED)
        return DRIVER_STATUS_OUT_OF_MEMORY;
    *header = GRANULE + bytes;
    *address = (CudaAddress)header + GRANULE;
    return 0;
}

EXPORTED cuMemFree_v2(CudaAddress address) {
    size_t *header = (size_t *)(address - GRANULE);
    return munmap(header, *header);
}

EXPORTED cuMemcpyHtoD_v2(CudaAddress to, const void *from, size_t bytes) {
    memcpy((void *)to, from, bytes);
    return 0;
}

EXPORTED cuMemcpyDtoH_v2(void *to, CudaAddress from, size_t bytes) {
    memcpy(to, (const void *)from, bytes);
    return 0;
}

EXPORTED cuMemcpyDtoDAsync_v2(CudaAddress to, CudaAddress from, size_t bytes, CudaHandle stream) {
    memcpy((void *)to, (const void *)from, bytes);
    return 0;
}

EXPORTED cuMemGetAllocationGranularity(size_t *bytes, const CudaMemoryKind *kind, int option) {
    *bytes = GRANULE;
    return setting("NO_VIRTUAL_MEMORY", 0) ? DRIVER_STATUS_INVALID_VALUE : 0;
}

EXPORTED cuMemAddressReserve(CudaAddress *address, size_t bytes, size_t alignment, CudaAddress hint,
                             uint64_t flags) {
    void *reserved = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *address = (CudaAddress)reserved;
    note("reserve\n");
    return reserved == MAP_FAILED ? DRIVER_STATUS_OUT_OF_MEMORY : 0;
}

EXPORTED cuMemAddressFree(CudaAddress address, size_t bytes) {
    note("free addresses\n");
    return munmap((void *)address, bytes);
}

EXPORTED cuMemCreate(uint64_t *memory, size_t bytes, const CudaMemoryKind *kind, uint64_t flags) {
    MAY_FAIL();
    *memory = bytes;
    return bytes % GRANULE ? DRIVER_STATUS_INVALID_VALUE : 0;
}

EXPORTED cuMemRelease(uint64_t memory) {
    return 0;
}

EXPORTED cuMemMap(CudaAddress address, size_t bytes, size_t offset, uint64_t memory,
                  uint64_t flags) {
    return bytes == memory ? 0 : DRIVER_STATUS_INVALID_VALUE;
}

EXPORTED cuMemUnmap(CudaAddress address, size_t bytes) {
    return mprotect((void *)address, bytes, PROT_NONE);
}

EXPORTED cuMemSetAccess(CudaAddress address, size_t bytes, const CudaAccess *access, size_t count) {
    return mprotect((void *)address, bytes, PROT_READ | PROT_WRITE);
}
