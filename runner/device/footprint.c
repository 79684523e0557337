#include "runner/device/footprint.h"

#include "checker/element.h"

typedef LIST(const Tensor *) Tensors;

static void collect_tensors(Arena *arena, const Argument *items, int count, int storage,
                            Tensors *tensors) {
    for (const Argument *item = items; item < items + count; item++) {
        if (item->tensor && item->tensor->storage == storage)
            LIST_PUSH(arena, tensors, item->tensor);
        collect_tensors(arena, item->items, item->item_count, storage, tensors);
    }
}

static bool fills_storage(const Tensor *tensor, size_t bytes) {
    size_t covered = (size_t)dtype_bytes(tensor->dtype);
    for (int axis = 0; axis < tensor->rank; axis++)
        covered *= tensor->strides[axis] || !tensor->shape[axis] ? (size_t)tensor->shape[axis] : 1;
    return covered >= bytes;
}

typedef struct {
    int64_t element_bytes; // of the storage
    const float *bounds;
    bool *inside; // per element: it belongs to a tensor
} Walk;

// Returns whether all that it passes is written.
static bool walk_tensor(const Walk *walk, const Tensor *tensor, int axis, int64_t byte) {
    int64_t size = dtype_bytes(tensor->dtype);
    bool whole = true;
    if (axis == tensor->rank) {
        for (int64_t at = byte / walk->element_bytes; at * walk->element_bytes < byte + size;
             at++) {
            walk->inside[at] = true;
            whole &= bound_is_written(walk->bounds[at]);
        }
        return whole;
    }
    for (int64_t i = 0; i < tensor->shape[axis] && (i == 0 || tensor->strides[axis]); i++)
        whole &= walk_tensor(walk, tensor, axis + 1, byte + i * tensor->strides[axis] * size);
    return whole;
}

static bool undo_gaps(ReferenceBuffers *buffers, Arena *arena, int index, const bool *inside,
                      float *bounds, Error *error) {
    const Workspace *workspace = buffers->workspace;
    ReferenceBuffer *storage = &buffers->storages[index];
    size_t at = 0;
    while (at < storage->count && (inside[at] || !bound_is_written(bounds[at])))
        at++;
    if (at == storage->count)
        return true;
    buffers->gap = element_describe(&buffers->arena, workspace->tuned, index, storage->dtype, at);
    void *values = buffer_download(workspace->device, arena, storage->values, error);
    const void *initial =
        buffer_download(workspace->device, arena, workspace->initial[index], error);
    TRY(values && initial);
    for (; at < storage->count; at++) {
        if (inside[at] || !bound_is_written(bounds[at]))
            continue;
        bounds[at] = -0.0F;
        element_set(values, storage->dtype, at, element_get(initial, storage->dtype, at));
        storage->written_count--;
    }
    return buffer_upload(workspace->device, &storage->values, values, storage->values->bytes,
                         error) &&
           buffer_upload(workspace->device, &storage->bounds, bounds, storage->bounds->bytes,
                         error);
}

static bool examine_storage(ReferenceBuffers *buffers, Arena *arena, int index, Tensors tensors,
                            Error *error) {
    ReferenceBuffer *storage = &buffers->storages[index];
    size_t bytes = buffers->workspace->tuned->storages[index].bytes;
    int filling = 0;
    for (int i = 0; i < tensors.count; i++)
        filling += fills_storage(tensors.items[i], bytes);
    // Without bounds, it is not known which elements were written.
    if (filling == tensors.count || buffers->unbounded) {
        storage->whole_tensors = storage->written_count == storage->count ? tensors.count : 0;
        return true;
    }
    float *bounds = buffer_download(buffers->workspace->device, arena, storage->bounds, error);
    TRY(bounds);
    Walk walk = {dtype_bytes(storage->dtype), bounds, ARENA_ARRAY(arena, bool, storage->count + 1)};
    for (int i = 0; i < tensors.count; i++)
        storage->whole_tensors += walk_tensor(&walk, tensors.items[i], 0, tensors.items[i]->offset);
    return undo_gaps(buffers, arena, index, walk.inside, bounds, error);
}

bool footprint_examine(ReferenceBuffers *buffers, Arguments config, Error *error) {
    const Case *tuned = buffers->workspace->tuned;
    Bindings steps;
    bool done = case_bind_steps(tuned, &buffers->arena, config, &steps, error);
    for (int storage = 0; done && storage < tuned->storage_count; storage++) {
        Arena arena = {0};
        Tensors tensors = {0};
        for (int i = 0; i < steps.count; i++)
            collect_tensors(&arena, steps.items[i].taken.items, steps.items[i].taken.count, storage,
                            &tensors);
        done = !buffers->storages[storage].written_count ||
               examine_storage(buffers, &arena, storage, tensors, error);
        arena_release(&arena);
    }
    return done;
}
