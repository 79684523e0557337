#include "checker/element.h"

#include <inttypes.h>

// False if the tensor has no element at that byte of its storage.
static bool locate(const Tensor *tensor, int64_t byte, int64_t *position) {
    int64_t left = (byte - tensor->offset) / dtype_bytes(tensor->dtype);
    if (byte < tensor->offset)
        return false;
    bool placed[MAX_TENSOR_RANK] = {0};
    for (int step = 0; step < tensor->rank; step++) {
        int widest = -1;
        for (int axis = 0; axis < tensor->rank; axis++)
            if (!placed[axis] && (widest < 0 || tensor->strides[axis] > tensor->strides[widest]))
                widest = axis;
        placed[widest] = true;
        int64_t stride = tensor->strides[widest];
        position[widest] = stride > 0 && tensor->shape[widest] > 1 ? left / stride : 0;
        if (position[widest] >= tensor->shape[widest])
            return false;
        left -= position[widest] * stride;
    }
    return left == 0;
}

const char *element_describe(Arena *arena, const Case *tuned, int storage, DType dtype,
                             uint64_t index) {
    for (int i = 0; i < tuned->tensor_count; i++) {
        const Tensor *tensor = &tuned->tensors[i].tensor;
        int64_t position[MAX_TENSOR_RANK] = {0};
        if (tensor->storage != storage ||
            !locate(tensor, (int64_t)index * dtype_bytes(dtype), position))
            continue;
        Text text = {.arena = arena};
        text_format(&text, "%s[", tuned->tensors[i].name);
        for (int axis = 0; axis < tensor->rank; axis++)
            text_format(&text, "%s%" PRId64, axis ? ", " : "", position[axis]);
        text_append(&text, "]");
        return text_string(&text);
    }
    return arena_format(arena, "the padding of %s at element %" PRIu64,
                        tuned->tensors[tuned->storages[storage].owner].name, index);
}
