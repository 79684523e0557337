#include "launcher/cuda/cuda.h"

#include <sys/param.h>

static bool back_with_memory(const CudaDevice *cuda, const CudaMemoryKind *kind,
                             const Allocation *allocation, Error *error) {
    const Driver *driver = &cuda->driver;
    size_t bytes = allocation->mapped_bytes;
    uint64_t memory;
    TRY(DRIVER_CALL(driver, create_memory, &memory, bytes, kind, 0));
    bool mapped = DRIVER_CALL(driver, map, allocation->start, bytes, 0, memory, 0);
    if (mapped && kind->handle_types &&
        driver->export_memory(allocation->descriptor, memory, kind->handle_types, 0))
        *allocation->descriptor = -1;
    // From here the mapping keeps the memory alive.
    driver->release_memory(memory);
    TRY(mapped);
    CudaAccess access = {DRIVER_MEMORY_ON_DEVICE, cuda->ordinal, DRIVER_MEMORY_READ_WRITE};
    if (DRIVER_CALL(driver, set_access, allocation->start, bytes, &access, 1))
        return true;
    driver->unmap(allocation->start, bytes);
    return false;
}

static CudaMemoryKind own_memory(const CudaDevice *cuda) {
    return (CudaMemoryKind){.type = DRIVER_MEMORY_PINNED,
                            .location_type = DRIVER_MEMORY_ON_DEVICE,
                            .device = cuda->ordinal};
}

static bool map_guarded(const CudaDevice *cuda, Allocation *allocation, Error *error) {
    const Driver *driver = &cuda->driver;
    CudaMemoryKind kind = own_memory(cuda);
    if (allocation->descriptor && driver->export_memory)
        kind.handle_types = DRIVER_MEMORY_BY_DESCRIPTOR;
    size_t granule;
    TRY(DRIVER_CALL(driver, get_granularity, &granule, &kind, 0));
    allocation->mapped_bytes = roundup(allocation->mapped_bytes, granule);
    allocation->guard_bytes = roundup(allocation->guard_bytes, granule);
    size_t reserved_bytes = allocation->mapped_bytes + 2 * allocation->guard_bytes;
    CudaAddress reserved;
    TRY(DRIVER_CALL(driver, reserve, &reserved, reserved_bytes, granule, 0, 0));
    allocation->start = reserved + allocation->guard_bytes;
    if (back_with_memory(cuda, &kind, allocation, error))
        return true;
    driver->unreserve(reserved, reserved_bytes);
    return false;
}

bool cuda_map(Device *device, Allocation *allocation, Error *error) {
    const CudaDevice *cuda = (CudaDevice *)device;
    if (allocation->guard_bytes)
        return map_guarded(cuda, allocation, error);
    CudaAddress start;
    TRY(DRIVER_CALL(&cuda->driver, allocate, &start, allocation->mapped_bytes));
    allocation->start = start;
    return true;
}

bool cuda_reserve(Device *device, size_t bytes, DeviceAddress *start, Error *error) {
    if (!device->properties.guard_pages)
        return fail(error, ERROR_MISSING, "the GPU cannot map memory in parts");
    CudaAddress reserved = 0;
    TRY(DRIVER_CALL(&((CudaDevice *)device)->driver, reserve, &reserved, bytes,
                    SPARSE_GRANULE_BYTES, 0, 0));
    *start = reserved;
    return true;
}

bool cuda_commit(Device *device, DeviceAddress granule, Error *error) {
    const CudaDevice *cuda = (CudaDevice *)device;
    CudaMemoryKind kind = own_memory(cuda);
    Allocation part = {.start = granule, .mapped_bytes = SPARSE_GRANULE_BYTES};
    return back_with_memory(cuda, &kind, &part, error);
}

void cuda_unmap(Device *device, const Allocation *allocation) {
    const Driver *driver = &((CudaDevice *)device)->driver;
    if (!cuda_can_release(device))
        return;
    if (!allocation->guard_bytes) {
        driver->deallocate(allocation->start);
        return;
    }
    driver->unmap(allocation->start, allocation->mapped_bytes);
    driver->unreserve(allocation->start - allocation->guard_bytes,
                      allocation->mapped_bytes + 2 * allocation->guard_bytes);
}

bool cuda_copy(Device *device, DeviceAddress to, DeviceAddress from, size_t bytes, Error *error) {
    return DRIVER_CALL(&((CudaDevice *)device)->driver, copy, to, from, bytes, NULL);
}

bool cuda_upload(Device *device, DeviceAddress to, const void *from, size_t bytes, Error *error) {
    return DRIVER_CALL(&((CudaDevice *)device)->driver, upload, to, from, bytes);
}

bool cuda_download(Device *device, void *to, DeviceAddress from, size_t bytes, Error *error) {
    return DRIVER_CALL(&((CudaDevice *)device)->driver, download, to, from, bytes);
}
