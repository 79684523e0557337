#include "base/hash.h"
#include "base/image.h"
#include "tests/unit/unit.h"

static Parameter parameters[] = {
    {.name = "a.base", .dtype = DTYPE_FP16, .pointer = true, .divisor = 16, .effects = EFFECT_READ},
    {.name = "a.stride.0", .dtype = DTYPE_INT64, .divisor = 1},
    {.name = "pair.0", .dtype = DTYPE_INT32, .divisor = 16, .non_negative = true},
    {.name = "pair.1", .dtype = DTYPE_FP32, .divisor = 1},
};

static Text encoded_sample(Arena *arena) {
    TensorMap map = {.element_bytes = 2,
                     .rank = 2,
                     .extents = {{64, -1, 0}, {1, 2, 0}},
                     .strides = {{0, 0, 0}, {2, 1, 3}},
                     .box = {64, 8},
                     .swizzle_bytes = 128};
    KernelImage image = {.entry = "k",
                         .architecture = "sm_90",
                         .binary = "a\0b",
                         .binary_bytes = 3,
                         .parameters = parameters,
                         .parameter_count = COUNT_OF(parameters),
                         .tensor_maps = &map,
                         .tensor_map_count = 1,
                         .threads = 128,
                         .spill_bytes = 8};
    Text text = {.arena = arena};
    image_encode(&image, &text);
    return text;
}

static void reseal(Text *text) {
    Hash checksum = hash_bytes((Hash){0}, text->data, text->length - sizeof checksum);
    memcpy(text->data + text->length - sizeof checksum, &checksum, sizeof checksum);
}

TEST(image_survives_storage) {
    Text text = encoded_sample(arena), again = {.arena = arena};
    KernelImage image;
    assert_ok(image_decode(arena, text.data, text.length, &image, error));
    assert_memory_equal(image.binary, "a\0b", 4);
    assert_string_equal(image.parameters[2].name, "pair.0");
    assert_true(image.parameters[2].non_negative && image.tensor_maps[0].strides[1].factor == 2);
    image_encode(&image, &again);
    assert_int_equal(again.length, text.length);
    assert_memory_equal(again.data, text.data, text.length);
}

TEST(image_damage_is_refused) {
    Text text = encoded_sample(arena);
    KernelImage image;
    for (size_t i = 0; i < text.length; i++) {
        assert_false(image_decode(arena, text.data, i, &image, error));
        text.data[i] ^= 0x40;
        assert_false(image_decode(arena, text.data, text.length, &image, error));
        // With a right checksum it may be a valid image, but must be read within bounds.
        reseal(&text);
        if (image_decode(arena, text.data, text.length, &image, error))
            assert_true(image.binary_bytes < text.length);
        text.data[i] ^= 0x40;
        reseal(&text);
    }
}

TEST(image_ignores_new_fields_and_refuses_new_formats) {
    enum { FORMAT_AT = 8, LENGTH_AT = 16 };
    Text text = encoded_sample(arena);
    KernelImage image;
    text_append(&text, "8 bytes.");
    *(int64_t *)(text.data + LENGTH_AT) += 8;
    reseal(&text);
    assert_ok(image_decode(arena, text.data, text.length, &image, error));
    assert_int_equal(image.spill_bytes, 8);
    text.data[FORMAT_AT] = 7;
    assert_fails(image_decode(arena, text.data, text.length, &image, error), ERROR_INPUT,
                 "format 7");
}

TEST(parameters_bind_paths_and_check_preconditions) {
    Tensor tensor = {
        .dtype = DTYPE_FP16, .rank = 2, .strides = {24, 1}, .storage = 1, .offset = 32};
    Argument pair[] = {{.kind = ARGUMENT_INTEGER, .integer = 48},
                       {.kind = ARGUMENT_INTEGER, .integer = 2}};
    Argument items[] = {{.name = "pair", .kind = ARGUMENT_NONE},
                        {.name = "a", .kind = ARGUMENT_DESCRIPTOR, .tensor = &tensor},
                        {.name = "pair", .kind = ARGUMENT_TUPLE, .items = pair, .item_count = 2}};
    Arguments arguments = {items, COUNT_OF(items)};
    uint64_t storages[] = {0, 4096}, values[4];
    assert_ok(parameters_bind(parameters, 4, arguments, storages, values, error));
    assert_memory_equal(values, ((uint64_t[]){4128, 24, 48, 0x40000000}), sizeof values);

    const struct {
        int64_t value;
        const char *message;
    } wrong[] = {
        {40, "multiple of 16, not 40"}, {-16, "at least 0"}, {1LL << 32, "does not fit int32"}};
    for (int i = 0; i < COUNT_OF(wrong); i++) {
        pair[0].integer = wrong[i].value;
        assert_fails(parameters_bind(parameters, 4, arguments, storages, values, error),
                     ERROR_INPUT, wrong[i].message);
    }
    tensor.offset = 2;
    assert_fails(parameters_bind(parameters, 4, arguments, storages, values, error), ERROR_INPUT,
                 "'a.base': the kernel was built for an address aligned to 16");
    const char *const nowhere[] = {"pair.2", "pair.0.0", "a.shape.2", "a.base.0",
                                   "pai",    "a.",       "pair.-1"};
    for (int i = 0; i < COUNT_OF(nowhere); i++)
        assert_false(arguments_resolve(arguments, nowhere[i], &(Argument){0}));
}

TEST(hash_pieces_are_delimited) {
    Hash one = hash_string(hash_string((Hash){0}, "ab"), "c");
    assert_false(hash_equal(one, hash_string(hash_string((Hash){0}, "a"), "bc")));
    assert_true(hash_equal(one, hash_string(hash_string((Hash){0}, "ab"), "c")));
    assert_false(hash_equal(hash_string(one, NULL), hash_string(one, "")));
}
