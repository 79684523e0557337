#include "checker/reference/data.h"

#include "base/wire.h"
#include "checker/effects.h"
#include "compiler/bounds/bounds.h"

#include <string.h>

static void transfer_steps(Wire *wire, PlainStep **steps, int count) {
    WIRE_ARRAY(wire, *steps, count);
    for (PlainStep *step = *steps; step && step < *steps + count; step++) {
        WIRE_ARRAY(wire, step->image, step->image_bytes);
        WIRE_ARRAY(wire, step->values, step->value_count);
    }
}

static void transfer(Wire *wire, void *message) {
    ReferenceData *reference_data = message;
    wire_value(wire, reference_data, sizeof *reference_data);
    wire_string(wire, &reference_data->config);
    wire_string(wire, &reference_data->unbounded);
    WIRE_ARRAY(wire, reference_data->storages, reference_data->storage_count);
    for (int i = 0; reference_data->storages && i < reference_data->storage_count; i++) {
        ReferenceDataStorage *storage = &reference_data->storages[i];
        wire_pointer(wire, (void *)&storage->values,
                     storage->count * (size_t)dtype_bytes(storage->dtype));
        WIRE_ARRAY(wire, storage->bounds, storage->count);
        WIRE_ARRAY(wire, storage->indices, storage->count);
        WIRE_ARRAY(wire, storage->groups, storage->count);
        WIRE_ARRAY(wire, storage->records, storage->count);
    }
    transfer_steps(wire, &reference_data->steps, reference_data->step_count);
    transfer_steps(wire, &reference_data->perturbed_steps, reference_data->step_count);
    WIRE_ARRAY(wire, reference_data->bounds_bytes, reference_data->storage_count);
}

// Binds against storages at address 0, which leaves each pointer's offset.
bool plain_step_make(Arena *arena, const Case *tuned, const KernelImage *image, Arguments arguments,
                     const int32_t grid[3], PlainStep *step, Error *error) {
    const uint64_t *addresses = ARENA_ARRAY(arena, uint64_t, 2 * tuned->storage_count);
    uint64_t *bits = ARENA_ARRAY(arena, uint64_t, image->parameter_count);
    TRY(parameters_bind(image->parameters, image->parameter_count, arguments, addresses, bits,
                        error));
    Text encoded = {.arena = arena};
    image_encode(image, &encoded);
    *step = (PlainStep){.image = encoded.data,
                        .image_bytes = encoded.length,
                        .values = ARENA_ARRAY(arena, PlainValue, image->parameter_count),
                        .value_count = image->parameter_count,
                        .grid = {grid[0], grid[1], grid[2]}};
    for (int i = 0; i < image->parameter_count; i++) {
        const Tensor *tensor = parameter_tensor(&image->parameters[i], arguments);
        step->values[i] = (PlainValue){bits[i], tensor ? tensor->storage : -1};
    }
    return true;
}

bool reference_data_save(ReferenceData *reference_data, const char *path, Error *error) {
    return wire_save(path, transfer, reference_data, error);
}

bool reference_data_map(const char *path, Mapping *mapping, ReferenceData *reference_data,
                        Error *error) {
    TRY(mapping_open(mapping, path, false, error));
    return wire_decode(mapping->data, mapping->bytes, transfer, reference_data, error);
}

uint64_t element_get(const void *data, DType dtype, size_t index) {
    uint64_t bits = 0;
    size_t bytes = (size_t)dtype_bytes(dtype);
    memcpy(&bits, (const char *)data + index * bytes, bytes);
    return bits;
}

void element_set(void *data, DType dtype, size_t index, uint64_t bits) {
    size_t bytes = (size_t)dtype_bytes(dtype);
    memcpy((char *)data + index * bytes, &bits, bytes);
}

const CaseTensor *case_compared_tensor(const Case *tuned, int storage, DType dtype) {
    const CaseTensor *best = NULL;
    int best_score = -1;
    for (int i = 0; i < tuned->tensor_count; i++) {
        const CaseTensor *tensor = &tuned->tensors[i];
        int score = 2 * (tensor->tensor.dtype == dtype) + tensor->tolerance.given;
        if (tensor->tensor.storage == storage && !tensor->scratch && score > best_score) {
            best = tensor;
            best_score = score;
        }
    }
    return best;
}
