// What strop/live/storages.py calls: the program's side of base/program_memory.h, on a GPU.
#include "python/native/gpu.h"

static bool map_and_copy(const Gpu *gpu, uint64_t memory, CudaAddress start, size_t mapped_bytes,
                         CudaAddress from, size_t bytes, Error *error) {
    const Driver *driver = &gpu->driver;
    TRY(DRIVER_CALL(driver, map, start, mapped_bytes, 0, memory, 0));
    CudaAccess access = {DRIVER_MEMORY_ON_DEVICE, gpu->ordinal, DRIVER_MEMORY_READ_WRITE};
    bool copied = DRIVER_CALL(driver, set_access, start, mapped_bytes, &access, 1) &&
                  DRIVER_CALL(driver, copy, start, from, bytes, NULL) &&
                  DRIVER_CALL(driver, synchronise, NULL);
    driver->unmap(start, mapped_bytes);
    return copied;
}

static bool fill(const Gpu *gpu, int descriptor, size_t mapped_bytes, CudaAddress from,
                 size_t bytes, Error *error) {
    const Driver *driver = &gpu->driver;
    if (!driver->import_memory)
        return fail(error, ERROR_MISSING, "the driver cannot share memory");
    uint64_t memory = 0;
    TRY(gpu_enter(gpu, error));
    TRY(DRIVER_CALL(driver, import_memory, &memory, (void *)(intptr_t)descriptor,
                    DRIVER_MEMORY_BY_DESCRIPTOR));
    CudaAddress start = 0;
    bool reserved = DRIVER_CALL(driver, reserve, &start, mapped_bytes, 0, 0, 0);
    bool filled = reserved && map_and_copy(gpu, memory, start, mapped_bytes, from, bytes, error);
    if (reserved)
        driver->unreserve(start, mapped_bytes);
    driver->release_memory(memory);
    return filled;
}

STROP_API const char *strop_python_fill(const Gpu *gpu, int descriptor, size_t mapped_bytes,
                                        CudaAddress from, size_t bytes) {
    Error *error = python_error();
    return fill(gpu, descriptor, mapped_bytes, from, bytes, error) ? NULL : error->message;
}

static bool download(const Gpu *gpu, void *to, CudaAddress from, size_t bytes, size_t rows,
                     size_t pitch, Error *error) {
    const Driver *driver = &gpu->driver;
    TRY(gpu_enter(gpu, error));
    if (rows == 1)
        return DRIVER_CALL(driver, download, to, from, bytes);
    if (!driver->copy_rows)
        return fail(error, ERROR_MISSING, "the driver cannot copy rows");
    CudaRowsCopy copy = {{.kind = DRIVER_COPY_DEVICE, .device = from, .pitch = pitch},
                         {.kind = DRIVER_COPY_HOST, .host = to, .pitch = bytes},
                         bytes,
                         rows};
    return DRIVER_CALL(driver, copy_rows, &copy);
}

STROP_API const char *strop_python_download(const Gpu *gpu, void *to, CudaAddress from,
                                            size_t bytes, size_t rows, size_t pitch) {
    Error *error = python_error();
    return download(gpu, to, from, bytes, rows, pitch, error) ? NULL : error->message;
}
