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

// How many rows from the first on lie at equal distances that one copy can take.
static size_t regular_rows(const uint64_t *offsets, size_t rows, size_t bytes) {
    uint64_t pitch = rows > 1 ? offsets[1] - offsets[0] : 0;
    size_t count = 1;
    while (count < rows && pitch >= bytes && pitch <= INT32_MAX &&
           offsets[count] - offsets[count - 1] == pitch)
        count++;
    return count;
}

static bool download(const Gpu *gpu, char *to, CudaAddress from, const uint64_t *offsets,
                     size_t rows, size_t bytes, Error *error) {
    const Driver *driver = &gpu->driver;
    TRY(gpu_enter(gpu, error));
    for (size_t count; rows; rows -= count, offsets += count, to += count * bytes) {
        count = driver->copy_rows ? regular_rows(offsets, rows, bytes) : 1;
        if (count == 1) {
            TRY(DRIVER_CALL(driver, download, to, from + offsets[0], bytes));
            continue;
        }
        CudaRowsCopy copy = {{.kind = DRIVER_COPY_DEVICE,
                              .device = from + offsets[0],
                              .pitch = offsets[1] - offsets[0]},
                             {.kind = DRIVER_COPY_HOST, .host = to, .pitch = bytes},
                             bytes,
                             count};
        TRY(DRIVER_CALL(driver, copy_rows, &copy));
    }
    return true;
}

STROP_API const char *strop_python_download(const Gpu *gpu, void *to, CudaAddress from,
                                            const uint64_t *offsets, size_t rows, size_t bytes) {
    Error *error = python_error();
    return download(gpu, to, from, offsets, rows, bytes, error) ? NULL : error->message;
}
