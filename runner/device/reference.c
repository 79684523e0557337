#include "runner/device/reference.h"

#include "runner/device/unordered.h"

// As floats of any width, these are NaN and a number far from any result.
static const uint64_t poison_patterns[POISON_COUNT] = {UINT64_MAX, 0x7b7b7b7b7b7b7b7b};

static uint64_t poison(DType dtype, int poison_index) {
    return poison_patterns[poison_index] & number_mask(8 * dtype_bytes(dtype));
}

static void free_outputs(Reference *reference) {
    Device *device = reference->workspace->device;
    for (int i = 0; reference->outputs && i < reference->workspace->tuned->storage_count; i++) {
        Output *output = &reference->outputs[i];
        device_free(device, output->external);
        device_free(device, output->written);
        device_free(device, output->poisoned_start);
        device_free(device, output->poisoned_expected);
        *output = (Output){0};
    }
}

static bool poison_partial(Reference *reference, int storage, Error *error) {
    Device *device = reference->workspace->device;
    Output *output = &reference->outputs[storage];
    size_t bytes = output->expected->bytes;
    TRY(output->written = device_allocate(device, output->count, GUARD_NONE, error));
    TRY(output->poisoned_start = device_allocate(device, bytes, GUARD_NONE, error));
    TRY(output->poisoned_expected = device_allocate(device, bytes, GUARD_NONE, error));
    return device_poison(device, reference_buffer_output(&reference->buffers.storages[storage]),
                         (PoisonedOutput){output->poisoned_start->address,
                                          output->poisoned_expected->address,
                                          output->written->address},
                         error);
}

// An external reference does not say which elements it wrote, so only those that it changed have
// to be written.
static bool poison_external(Reference *reference, Arena *arena, int storage, Error *error) {
    Device *device = reference->workspace->device;
    Output *output = &reference->outputs[storage];
    const DeviceBuffer *initial = reference->workspace->initial[storage];
    const void *expected = unordered_follow(device, arena, &reference->buffers.storages[storage],
                                            reference->external.storages[storage].values, error);
    void *start = expected ? buffer_download(device, arena, initial, error) : NULL;
    TRY(start);
    for (size_t i = 0; i < output->count; i++) {
        uint64_t bits = element_get(expected, output->dtype, i);
        if (bits != element_get(start, output->dtype, i))
            element_set(start, output->dtype, i, opposite_bits(output->dtype, bits));
    }
    size_t bytes = output->count * (size_t)dtype_bytes(output->dtype);
    TRY(buffer_upload(device, &output->external, expected, bytes, error));
    output->expected = output->external;
    return buffer_upload(device, &output->poisoned_start, start, bytes, error);
}

static bool derive_output(Reference *reference, Arena *arena, int storage, Error *error) {
    const Case *tuned = reference->workspace->tuned;
    const ReferenceBuffer *buffer = &reference->buffers.storages[storage];
    bool external = reference_is_external(reference);
    if (external ? !reference->external.storages[storage].written : !buffer->written_count)
        return true;
    DType dtype =
        buffer->written_count ? buffer->dtype : reference->external.storages[storage].dtype;
    const CaseTensor *tensor = case_compared_tensor(tuned, storage, dtype);
    if (!tensor)
        return true;
    if (reference->buffers.unbounded && dtype_is_float(dtype) && !tensor->tolerance.given) {
        fail(error, ERROR_INPUT, "tolerance: needed for %s, since %s", tensor->name,
             reference->buffers.unbounded);
        return spec_fail_within(tuned->spec, error);
    }

    Output *output = &reference->outputs[storage];
    output->dtype = dtype;
    output->count = tuned->storages[storage].bytes / (size_t)dtype_bytes(dtype);
    output->tolerance = tensor->tolerance;
    output->bounds = buffer->inexact && !tensor->tolerance.given ? buffer->bounds : NULL;
    if (external)
        return poison_external(reference, arena, storage, error);
    output->expected = buffer->values;
    return buffer->written_count == buffer->count || poison_partial(reference, storage, error);
}

static bool derive_outputs(Reference *reference, Error *error) {
    free_outputs(reference);
    bool derived = true;
    for (int i = 0; derived && i < reference->workspace->tuned->storage_count; i++) {
        Arena arena = {0};
        derived = derive_output(reference, &arena, i, error);
        arena_release(&arena);
    }
    return derived;
}

bool reference_open(Reference *reference, Workspace *workspace, const char *const *reference_data,
                    int reference_data_count, const char *external, Progress *progress,
                    Error *error) {
    *reference = (Reference){.workspace = workspace};
    reference->outputs = ARENA_ARRAY(&workspace->arena, Output, workspace->tuned->storage_count);
    if (external)
        TRY(reference_data_map(external, &reference->external_mapping, &reference->external,
                               error));
    TRY(reference_buffers_open(&reference->buffers, workspace,
                               reference_data_count ? reference_data[0] : NULL, progress, error));
    for (int i = 1; i < reference_data_count; i++) {
        ReferenceBuffers adopted;
        bool merged =
            reference_buffers_open(&adopted, workspace, reference_data[i], progress, error) &&
            reference_buffers_adopt(&reference->buffers, &adopted, external, error);
        reference_buffers_close(&adopted);
        TRY(merged);
    }
    return derive_outputs(reference, error);
}

void reference_close(Reference *reference) {
    if (reference->workspace)
        free_outputs(reference);
    reference_buffers_close(&reference->buffers);
    mapping_close(&reference->external_mapping);
    *reference = (Reference){0};
}

bool reference_is_external(const Reference *reference) {
    return reference->external.kind == REFERENCE_DATA_EXTERNAL;
}

bool reference_adopt(Reference *reference, ReferenceBuffers *other, Error *error) {
    return reference_buffers_adopt(&reference->buffers, other, reference_is_external(reference),
                                   error) &&
           derive_outputs(reference, error);
}

Start reference_start(const Reference *reference, int storage, int poison_index,
                      bool kernel_reads) {
    const Output *output = &reference->outputs[storage];
    bool has_poison = output->expected && !reference->buffers.storages[storage].order.moves &&
                      (poison_index == 0 || !output->poisoned_start);
    return (Start){poison_index, has_poison && !kernel_reads};
}

bool reference_prepare(const Reference *reference, int storage, Start start, Error *error) {
    Workspace *workspace = reference->workspace;
    if (!start.poisoned)
        return workspace_restore(workspace, storage, error);
    const Output *output = &reference->outputs[storage];
    const DeviceBuffer *live = workspace->live[storage];
    workspace->dirty[storage] = true;
    if (output->poisoned_start)
        return device_copy(workspace->device, live->address, output->poisoned_start->address,
                           output->poisoned_start->bytes, error);
    // A bool's fill would be cut to one bit.
    DType dtype = output->dtype == DTYPE_BOOL ? DTYPE_UINT8 : output->dtype;
    return buffer_set(workspace->device, live, dtype, poison(dtype, start.poison_index), error);
}

bool reference_start_bits(const Reference *reference, int storage, Start start, size_t index,
                          uint64_t *bits, Error *error) {
    const Output *output = &reference->outputs[storage];
    const DeviceBuffer *from =
        start.poisoned ? output->poisoned_start : reference->workspace->initial[storage];
    size_t size = (size_t)dtype_bytes(output->dtype);
    *bits = from ? 0 : poison(output->dtype, start.poison_index);
    return !from || device_download(reference->workspace->device, bits,
                                    from->address + index * size, size, error);
}

Comparison reference_comparison(const Reference *reference, int storage, Start start,
                                DeviceAddress actual) {
    const Workspace *workspace = reference->workspace;
    const Output *output = &reference->outputs[storage];
    if (!output->expected) {
        const CaseStorage *input = &workspace->tuned->storages[storage];
        bool compared = case_compared_tensor(workspace->tuned, storage, input->dtype);
        return (Comparison){.count =
                                compared ? input->bytes / (size_t)dtype_bytes(input->dtype) : 0,
                            .dtype = input->dtype,
                            .actual = actual,
                            .expected = workspace->initial[storage]->address,
                            .bitwise = true};
    }
    const DeviceBuffer *expected =
        start.poisoned && output->poisoned_expected ? output->poisoned_expected : output->expected;
    bool exact_integers =
        !dtype_is_float(output->dtype) && !output->bounds && !output->tolerance.given;
    return (Comparison){.count = output->count,
                        .dtype = output->dtype,
                        .actual = actual,
                        .expected = expected->address,
                        .bounds = output->bounds ? output->bounds->address : 0,
                        .bound_dtype = DTYPE_FP32,
                        .bound_scale = 1,
                        .absolute = output->tolerance.absolute,
                        .relative = output->tolerance.relative,
                        .bitwise = exact_integers,
                        .written = output->written ? output->written->address : 0};
}
