#include "base/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool shared_file_create(SharedFile *file, size_t bytes, Error *error) {
    *file = (SharedFile){.descriptor = memfd_create("strop", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    if (file->descriptor >= 0)
        snprintf(file->path, sizeof file->path, "/proc/%d/fd/%d", getpid(), file->descriptor);
    if (file->descriptor >= 0 && ftruncate(file->descriptor, (off_t)bytes) == 0)
        return true;
    fail(error, ERROR_SYSTEM, "cannot create shared memory: %s", strerror(errno));
    shared_file_close(file);
    return false;
}

void shared_file_close(SharedFile *file) {
    if (file->path[0])
        close(file->descriptor);
    *file = (SharedFile){0};
}

bool mapping_open(Mapping *mapping, const char *path, bool shared, Error *error) {
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return fail(error, ERROR_SYSTEM, "cannot open %s: %s", path, strerror(errno));
    size_t bytes = (size_t)lseek(descriptor, 0, SEEK_END);
    void *data =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, shared ? MAP_SHARED : MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        fail(error, ERROR_SYSTEM, "cannot map %s: %s", path, strerror(errno));
    else
        *mapping = (Mapping){data, bytes};
    close(descriptor);
    return data != MAP_FAILED;
}

bool mapping_reserve(Mapping *mapping, size_t bytes, Error *error) {
    bytes = bytes ? bytes : 1;
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED)
        return fail(error, ERROR_MISSING, "the host cannot spare %zu bytes of memory", bytes);
    *mapping = (Mapping){data, bytes};
    return true;
}

void mapping_prefer_huge_pages(const Mapping *mapping) {
    madvise(mapping->data, mapping->bytes, MADV_HUGEPAGE);
}

void mapping_close(Mapping *mapping) {
    if (mapping->data)
        munmap(mapping->data, mapping->bytes);
    *mapping = (Mapping){0};
}
