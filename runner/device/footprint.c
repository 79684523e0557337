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

// `inside` gets a flag for each element that belongs to a tensor.
static bool walk_tensors(ReferenceBuffers *buffers, int index, Tensors tensors,
                         const DeviceBuffer *inside, Error *error) {
    const Workspace *workspace = buffers->workspace;
    ReferenceBuffer *storage = &buffers->storages[index];
    DeviceOutput output = reference_buffer_output(storage);
    TRY(buffer_set(workspace->device, inside, DTYPE_UINT8, 0, error));
    for (int i = 0; i < tensors.count; i++) {
        bool is_whole = false;
        TRY(device_mark_tensor(workspace->device, output, tensors.items[i], inside->address,
                               &is_whole, error));
        storage->whole_tensors += is_whole;
    }
    UndoneWrites gaps;
    TRY(device_undo_outside(workspace->device, output, inside->address,
                            workspace->initial[index]->address, &gaps, error));
    storage->written_count -= gaps.count;
    if (gaps.count)
        buffers->gap =
            element_describe(&buffers->arena, workspace->tuned, index, storage->dtype, gaps.first);
    return true;
}

static bool examine_storage(ReferenceBuffers *buffers, int index, Tensors tensors, Error *error) {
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
    Device *device = buffers->workspace->device;
    DeviceBuffer *inside = device_allocate(device, storage->count, GUARD_NONE, error);
    bool walked = inside && walk_tensors(buffers, index, tensors, inside, error);
    device_free(device, inside);
    return walked;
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
               examine_storage(buffers, storage, tensors, error);
        arena_release(&arena);
    }
    return done;
}
