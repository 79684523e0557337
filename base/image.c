#include "base/image.h"

#include <stdlib.h>

static void transfer_parameter(Stream *stream, void *record) {
    Parameter *parameter = record;
    transfer_string(stream, &parameter->name);
    TRANSFER(parameter->dtype, 0, DTYPE_COUNT - 1);
    TRANSFER(parameter->pointer, 0, 1);
    TRANSFER(parameter->divisor, 0, INT32_MAX);
    TRANSFER(parameter->non_negative, 0, 1);
    TRANSFER(parameter->effects, 0, UINT32_MAX);
}

// The two parameters share a number, which without the second is just the first.
static void transfer_term(Stream *stream, LaunchTerm *term) {
    enum { SECOND = 1 << 16 };
    int both = term->parameter + term->second * SECOND;
    term->factor = transfer_integer(stream, term->factor);
    TRANSFER(both, -1, INT32_MAX);
    term->parameter = both % SECOND;
    term->second = both / SECOND;
}

static void transfer_tensor_map(Stream *stream, void *record) {
    TensorMap *map = record;
    TRANSFER(map->base, -1, INT32_MAX);
    TRANSFER(map->element_bytes, 1, 8);
    TRANSFER(map->rank, 1, MAX_TENSOR_MAP_RANK);
    for (int axis = 0; axis < map->rank; axis++) {
        transfer_term(stream, &map->extents[axis]);
        if (axis > 0)
            transfer_term(stream, &map->strides[axis]);
        TRANSFER(map->box[axis], 0, INT32_MAX);
    }
    TRANSFER(map->swizzle_bytes, 0, 128);
    TRANSFER(map->data_type, 0, INT32_MAX);
}

static void transfer_passed(Stream *stream, void *record) {
    Passed *passed = record;
    TRANSFER(passed->kind, 0, PASS_WORKSPACE);
    passed->value = transfer_integer(stream, passed->value);
}

static void transfer_variable(Stream *stream, void *record) {
    KernelVariable *variable = record;
    TRANSFER(variable->parameter, 0, INT32_MAX);
    TRANSFER(variable->bytes, 0, INT64_MAX);
}

static bool passes_what_it_has(const KernelImage *image) {
    for (int i = 0; i < image->passed_count; i++) {
        uint64_t index = (uint64_t)image->passed[i].value;
        PassKind kind = image->passed[i].kind;
        TRY(kind != PASS_PARAMETER || index < (uint64_t)image->parameter_count);
        TRY(kind != PASS_TENSOR_MAP || index < (uint64_t)image->tensor_map_count);
    }
    for (int i = 0; i < image->variable_count; i++)
        TRY(image->variables[i].parameter < image->parameter_count);
    return true;
}

static bool maps_name_parameters(const KernelImage *image) {
    int count = image->parameter_count;
    for (int i = 0; i < image->tensor_map_count; i++) {
        const TensorMap *map = &image->tensor_maps[i];
        TRY(map->base < count);
        for (int axis = 0; axis < map->rank; axis++)
            TRY(map->extents[axis].parameter < count && map->strides[axis].parameter < count &&
                map->extents[axis].second <= count && map->strides[axis].second <= count);
    }
    return true;
}

static void transfer_launch(Stream *stream, void *record) {
    KernelImage *image = record;
    transfer_string(stream, &image->entry);
    transfer_string(stream, &image->architecture);
    TRANSFER(image->binary_kind, 0, BINARY_HOST_OBJECT);
    image->binary = transfer_bytes(stream, image->binary, &image->binary_bytes);
    TRANSFER_LIST(image->parameters, image->parameter_count, transfer_parameter);
    TRANSFER_LIST(image->tensor_maps, image->tensor_map_count, transfer_tensor_map);
    TRANSFER(image->threads, 0, INT32_MAX);
    TRANSFER(image->shared_bytes, 0, INT32_MAX);
    TRANSFER(image->scratch_bytes, 0, INT64_MAX);
    TRANSFER(image->registers, 0, INT32_MAX);
    TRANSFER(image->spill_bytes, 0, INT32_MAX);
    TRANSFER(image->is_persistent, 0, 1);
    TRANSFER(image->schedules, 0, UINT32_MAX);
    // They share a word, in which older images have only the lowest bit.
    unsigned flags = image->is_paired | image->launch_flags << 1;
    TRANSFER(flags, 0, 1 | (LAUNCH_DEPENDENT | LAUNCH_COOPERATIVE) << 1);
    image->is_paired = flags & 1;
    image->launch_flags = flags >> 1;
    stream->damaged |= !maps_name_parameters(image);
}

// What follows `later` in the stored form.
static void transfer_rest(Stream *stream, void *record) {
    enum { MAX_SIDE = 1024 };
    KernelImage *image = record;
    TRANSFER_LIST(image->passed, image->passed_count, transfer_passed);
    TRANSFER(image->block_y, 0, MAX_SIDE);
    TRANSFER(image->block_z, 0, MAX_SIDE);
    // One field, so that a reader that knows no packed kernels refuses them.
    int ratio = image->programs_per_block ? -image->programs_per_block : image->blocks_per_program;
    TRANSFER(ratio, -MAX_SIDE, MAX_SIDE);
    if (!stream->out)
        *(ratio < 0 ? &image->programs_per_block : &image->blocks_per_program) = abs(ratio);
    TRANSFER(image->workspace_bytes, 0, INT32_MAX);
    TRANSFER_LIST(image->variables, image->variable_count, transfer_variable);
    transfer_string(stream, &image->assembler_warning);
    stream->damaged |= !passes_what_it_has(image);
}

static void transfer_later(Stream *stream, void *record) {
    transfer_launch(stream, record);
    transfer_rest(stream, record);
}

void image_transfer(Stream *stream, void *record) {
    KernelImage *image = record;
    transfer_launch(stream, image);
    TRANSFER_LIST(image->later, image->later_count, transfer_later);
    transfer_rest(stream, image);
}

LaunchLayout image_launch_layout(const KernelImage *image) {
    unsigned y = image->block_y ? (unsigned)image->block_y : 1;
    unsigned z = image->block_z ? (unsigned)image->block_z : 1;
    return (LaunchLayout){.parameter_count = image->parameter_count,
                          .tensor_maps = image->tensor_maps,
                          .tensor_map_count = image->tensor_map_count,
                          .passed = image->passed,
                          .passed_count = image->passed_count,
                          .block = {(unsigned)image->threads / (y * z), y, z},
                          .blocks_per_program =
                              image->blocks_per_program ? (unsigned)image->blocks_per_program : 1,
                          .shared_bytes = image->shared_bytes,
                          .is_persistent = image->is_persistent,
                          .is_paired = image->is_paired,
                          .programs_per_block = image->programs_per_block,
                          .launch_flags = image->launch_flags};
}

const KernelImage *image_step(const KernelImage *image, int step) {
    return step ? &image->later[step - 1] : image;
}

const char *image_assembler_warning(const KernelImage *image) {
    for (int i = 0; i <= image->later_count; i++) {
        const char *warning = image_step(image, i)->assembler_warning;
        if (warning && *warning)
            return warning;
    }
    return NULL;
}

bool image_maps_all_memory(const KernelImage *image) {
    for (int i = 0; i <= image->later_count; i++) {
        const KernelImage *step = image_step(image, i);
        for (int k = 0; k < step->tensor_map_count; k++)
            if (step->tensor_maps[k].base < 0)
                return true;
    }
    return false;
}

const KernelImage *image_heaviest_step(const KernelImage *image) {
    const KernelImage *heaviest = image;
    for (int i = 0; i < image->later_count; i++)
        if (image->later[i].registers > heaviest->registers)
            heaviest = &image->later[i];
    return heaviest;
}

static const StreamKind image_kind = {"stropimg", IMAGE_FORMAT, "kernel image", image_transfer};

void image_encode(const KernelImage *image, Text *out) {
    KernelImage copy = *image;
    stream_write(&image_kind, &copy, out);
}

bool image_decode(Arena *arena, const void *data, size_t bytes, KernelImage *image, Error *error) {
    *image = (KernelImage){0};
    return stream_read(&image_kind, arena, data, bytes, image, error);
}
