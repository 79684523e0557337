#include "runner/device/relayout.h"

#include <string.h>

static void copy_elements(char *to, const Tensor *to_layout, const char *from,
                          const Tensor *from_layout, int axis) {
    int64_t size = dtype_bytes(to_layout->dtype);
    if (axis == to_layout->rank)
        memcpy(to, from, (size_t)size);
    for (int64_t i = 0; axis < to_layout->rank && i < to_layout->shape[axis]; i++)
        copy_elements(to + i * to_layout->strides[axis] * size, to_layout,
                      from + i * from_layout->strides[axis] * size, from_layout, axis + 1);
}

static const Tensor *layout_of(const Workspace *workspace, int storage) {
    return &workspace->tuned->tensors[workspace->tuned->storages[storage].owner].tensor;
}

bool relayout_storage(Workspace *to, int to_storage, const Workspace *from, int from_storage,
                      Error *error) {
    Arena arena = {0};
    DeviceBuffer **buffer = &to->live[to_storage];
    const Tensor *to_layout = layout_of(to, to_storage),
                 *from_layout = layout_of(from, from_storage);
    const char *source = buffer_download(from->device, &arena, from->live[from_storage], error);
    char *target = source ? buffer_download(to->device, &arena, *buffer, error) : NULL;
    if (target)
        copy_elements(target + to_layout->offset, to_layout, source + from_layout->offset,
                      from_layout, 0);
    to->dirty[to_storage] = true;
    bool copied = target && buffer_upload(to->device, buffer, target, (*buffer)->bytes, error);
    arena_release(&arena);
    return copied;
}
