// The stored form of an image is a magic word, the format, a record, and a checksum of all that.
//
// A record is its length and then its fields in a fixed order. A reader skips what follows the
// fields that it knows and takes missing ones as zero, so a field can be appended to any record
// without a new format. One `transfer_` function for each record serves both directions.
#include "base/image.h"

#include "base/hash.h"

#include <string.h>

static const char magic[8] = "stropimg";

enum { MAX_ITEMS = 4096 };

typedef struct {
    Text *out; // NULL when reading
    Arena *arena;
    const char *next, *end;
    bool damaged;
} Stream;

static int64_t transfer_integer(Stream *stream, int64_t value) {
    if (stream->out) {
        text_append_bytes(stream->out, &value, sizeof value);
        return value;
    }
    if (stream->end - stream->next < (ptrdiff_t)sizeof value)
        return 0;
    memcpy(&value, stream->next, sizeof value);
    stream->next += sizeof value;
    return value;
}

static int64_t transfer_bounded(Stream *stream, int64_t value, int64_t low, int64_t high) {
    value = transfer_integer(stream, value);
    if (stream->out || (value >= low && value <= high))
        return value;
    stream->damaged = true;
    return low;
}

#define TRANSFER(field, low, high) \
    ((field) = (__typeof__(field))transfer_bounded(stream, (int64_t)(field), low, high))

static size_t transfer_length(Stream *stream, size_t length) {
    int64_t room = stream->end - stream->next - (int64_t)sizeof(int64_t);
    return (size_t)transfer_bounded(stream, (int64_t)length, 0, room > 0 ? room : 0);
}

static const char *transfer_bytes(Stream *stream, const char *data, size_t *bytes) {
    *bytes = transfer_length(stream, *bytes);
    if (stream->out) {
        text_append_bytes(stream->out, data, *bytes);
        return data;
    }
    stream->next += *bytes;
    return arena_substring(stream->arena, stream->next - *bytes, *bytes);
}

static void transfer_string(Stream *stream, const char **text) {
    size_t bytes = *text ? strlen(*text) : 0;
    *text = transfer_bytes(stream, *text, &bytes);
}

static void transfer_record(Stream *stream, void (*transfer)(Stream *, void *), void *record) {
    int64_t length = (int64_t)transfer_length(stream, 0);
    if (stream->out) {
        size_t start = stream->out->length;
        transfer(stream, record);
        length = (int64_t)(stream->out->length - start);
        memcpy(stream->out->data + start - sizeof length, &length, sizeof length);
        return;
    }
    Stream inner = {.arena = stream->arena, .next = stream->next, .end = stream->next + length};
    transfer(&inner, record);
    stream->next = inner.end;
    stream->damaged |= inner.damaged;
}

// Returns a copy of the items, so that writing never stores into the caller's image.
static void *transfer_list(Stream *stream, void (*transfer)(Stream *, void *), const void *items,
                           int *count, size_t item_bytes) {
    TRANSFER(*count, 0, MAX_ITEMS);
    size_t bytes = (size_t)*count * item_bytes;
    char *copy = stream->out ? arena_copy(stream->arena, items, bytes)
                             : arena_allocate(stream->arena, bytes);
    for (size_t offset = 0; offset < bytes; offset += item_bytes)
        transfer_record(stream, transfer, copy + offset);
    return copy;
}

static void transfer_parameter(Stream *stream, void *record) {
    Parameter *parameter = record;
    transfer_string(stream, &parameter->name);
    TRANSFER(parameter->dtype, 0, DTYPE_COUNT - 1);
    TRANSFER(parameter->pointer, 0, 1);
    TRANSFER(parameter->divisor, 0, INT32_MAX);
    TRANSFER(parameter->non_negative, 0, 1);
    TRANSFER(parameter->effects, 0, UINT32_MAX);
}

static void transfer_term(Stream *stream, LaunchTerm *term) {
    term->factor = transfer_integer(stream, term->factor);
    TRANSFER(term->parameter, -1, MAX_ITEMS);
}

static void transfer_tensor_map(Stream *stream, void *record) {
    TensorMap *map = record;
    TRANSFER(map->base, -1, MAX_ITEMS);
    TRANSFER(map->element_bytes, 1, 8);
    TRANSFER(map->rank, 1, MAX_TENSOR_MAP_RANK);
    for (int axis = 0; axis < map->rank; axis++) {
        transfer_term(stream, &map->extents[axis]);
        if (axis > 0)
            transfer_term(stream, &map->strides[axis]);
        TRANSFER(map->box[axis], 0, INT32_MAX);
    }
    TRANSFER(map->swizzle_bytes, 0, 128);
}

static void transfer_image(Stream *stream, void *record) {
    KernelImage *image = record;
    transfer_string(stream, &image->entry);
    transfer_string(stream, &image->architecture);
    TRANSFER(image->binary_kind, 0, BINARY_HOST_OBJECT);
    image->binary = transfer_bytes(stream, image->binary, &image->binary_bytes);
    image->parameters = transfer_list(stream, transfer_parameter, image->parameters,
                                      &image->parameter_count, sizeof(Parameter));
    image->tensor_maps = transfer_list(stream, transfer_tensor_map, image->tensor_maps,
                                       &image->tensor_map_count, sizeof(TensorMap));
    TRANSFER(image->threads, 0, INT32_MAX);
    TRANSFER(image->shared_bytes, 0, INT32_MAX);
    TRANSFER(image->scratch_bytes, 0, INT64_MAX);
    TRANSFER(image->registers, 0, INT32_MAX);
    TRANSFER(image->spill_bytes, 0, INT32_MAX);
    TRANSFER(image->is_persistent, 0, 1);
}

void image_encode(const KernelImage *image, Text *out) {
    Arena scratch = {0};
    Stream stream = {.out = out, .arena = &scratch};
    KernelImage copy = *image;
    size_t start = out->length;
    text_append_bytes(out, magic, sizeof magic);
    transfer_integer(&stream, IMAGE_FORMAT);
    transfer_record(&stream, transfer_image, &copy);
    Hash checksum = hash_bytes((Hash){0}, out->data + start, out->length - start);
    text_append_bytes(out, &checksum, sizeof checksum);
    arena_release(&scratch);
}

static bool maps_name_parameters(const KernelImage *image) {
    int count = image->parameter_count;
    for (int i = 0; i < image->tensor_map_count; i++) {
        const TensorMap *map = &image->tensor_maps[i];
        TRY(map->base < count);
        for (int axis = 0; axis < map->rank; axis++)
            TRY(map->extents[axis].parameter < count && map->strides[axis].parameter < count);
    }
    return true;
}

bool image_decode(Arena *arena, const void *data, size_t bytes, KernelImage *image, Error *error) {
    Hash checksum;
    if (bytes < sizeof magic + sizeof(int64_t) + sizeof checksum ||
        memcmp(data, magic, sizeof magic) != 0)
        return fail(error, ERROR_INPUT, "not a kernel image");
    const char *start = data;
    Stream stream = {
        .arena = arena, .next = start + sizeof magic, .end = start + bytes - sizeof checksum};
    long long format = transfer_integer(&stream, 0);
    if (format > IMAGE_FORMAT)
        return fail(error, ERROR_INPUT,
                    "the kernel image has format %lld, and this strop reads up to %d: upgrade it",
                    format, IMAGE_FORMAT);
    memcpy(&checksum, stream.end, sizeof checksum);
    if (!hash_equal(checksum, hash_bytes((Hash){0}, data, bytes - sizeof checksum)))
        return fail(error, ERROR_INPUT, "the kernel image is damaged: its checksum is wrong");
    *image = (KernelImage){0};
    transfer_record(&stream, transfer_image, image);
    if (stream.damaged || !maps_name_parameters(image))
        return fail(error, ERROR_INPUT, "the kernel image is damaged: a field is out of range");
    return true;
}
