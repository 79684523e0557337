#include "base/file.h"
#include "base/npy.h"
#include "tests/unit/fuzz.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static Text npy_of(Arena *arena, int version, const char *header, const void *data, size_t bytes) {
    Text file = {.arena = arena};
    uint32_t length = (uint32_t)strlen(header);
    text_format(&file, "\x93NUMPY%c", version);
    text_append_bytes(&file, "", 1);
    text_append_bytes(&file, &length, version == 1 ? 2 : 4);
    text_append(&file, header);
    text_append_bytes(&file, data, bytes);
    return file;
}

TEST(npy_reads_fortran_order_and_the_other_byte_order) {
    const char columns[] = {0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6};
    Text file = npy_of(arena, 2, "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n",
                       columns, sizeof columns);
    NpyArray array;
    assert_ok(npy_parse(arena, file.data, file.length, &array, error));
    assert_int_equal(array.dtype, DTYPE_INT16);
    assert_int_equal(array.count, 6);
    assert_memory_equal(array.data, ((int16_t[]){1, 2, 3, 4, 5, 6}), sizeof columns);
}

TEST(npy_follows_strides_and_widens_bf16) {
    const uint16_t stored[] = {0x3f80, 0x4040, 0x4000, 0x4080}; // 1, 3, 2, 4
    Tensor transposed = {DTYPE_BF16, 2, {2, 2}, {1, 2}, 0, 0};
    assert_ok(npy_write_tensor(test_path("x.npy"), &transposed, stored, error));
    NpyArray array;
    assert_ok(npy_read(arena, test_path("x.npy"), &array, error));
    assert_int_equal(array.dtype, DTYPE_FP32);
    assert_memory_equal(array.data, ((float[]){1, 2, 3, 4}), 4 * sizeof(float));
    uint16_t again[4];
    assert_ok(npy_read_tensor(test_path("x.npy"), &transposed, again, error));
    assert_memory_equal(again, stored, sizeof stored);
    Tensor flat = {DTYPE_BF16, 1, {4}, {1}, 0, 0};
    assert_fails(npy_read_tensor(test_path("x.npy"), &flat, again, error), ERROR_INPUT,
                 "expected the shape (4,), found (2, 2)");
}

TEST(npy_rounds_what_bf16_cannot_hold) {
    const float values[] = {1, 1.005F, -3, 1.003F};
    assert_ok(npy_write_tensor(test_path("x.npy"), &(Tensor){DTYPE_FP32, 1, {4}, {1}, 0, 0}, values,
                               error));
    uint16_t narrow[4];
    assert_ok(npy_read_tensor(test_path("x.npy"), &(Tensor){DTYPE_BF16, 1, {4}, {1}, 0, 0}, narrow,
                              error));
    assert_memory_equal(narrow, ((uint16_t[]){0x3f80, 0x3f81, 0xc040, 0x3f80}), sizeof narrow);
}

TEST(npy_refuses_what_it_cannot_read) {
    static const char *const cases[][2] = {
        {"{'descr': '|O', 'shape': (1,)}", "found the dtype '|O'"},
        {"{'descr': '<f16', 'shape': (1,)}", "found the dtype '<f16'"},
        {"{'descr': '<f4', 'shape': (3,)}", "expected 12 bytes of data, found 8"},
        {"{'descr': '<f4', 'shape': (99999999999, 99999999999)}", "too large"},
        {"{'descr': '<f4', 'shape': (-1,)}", "malformed"},
        {"{'descr': '<f4', 'shape': (1,1,1,1,1,1,1,1,1)}", "at most 8"},
    };
    NpyArray array;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Text file = npy_of(arena, 1, cases[i][0], "12345678", 8);
        assert_fails(npy_parse(arena, file.data, file.length, &array, error), ERROR_INPUT,
                     cases[i][1]);
    }
    assert_fails(npy_parse(arena, "PK\3\4 an npz archive", 20, &array, error), ERROR_INPUT, ".npy");
}

TEST(fuzz_npy) {
    static const char *const words[] = {
        "0",  "1",    "2",     "3",     "7",     "4294967296", "9223372036854775807",
        "-1", "True", "False", "f2",    "f8",    "i8",         "b1",
        "u1", "()",   "'",     "shape", "descr", NULL};
    const char data[96] = {1, 2, 3};
    Text seeds[] = {
        npy_of(arena, 1, "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }    \n", data,
               96),
        npy_of(arena, 3, "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 1, 4), }  \n", data,
               96)};
    int accepted = 0;
    for (Fuzzer fuzzer = fuzz_start(20000); fuzz_continues(&fuzzer);) {
        Arena round = {0};
        Text input = fuzz_mutate(&fuzzer, &round, seeds[random_below(&fuzzer.random, 2)], words);
        char *exact = malloc(input.length + !input.length); // so that ASan sees a read past the end
        memcpy(exact, text_string(&input), input.length);
        NpyArray array;
        if (npy_parse(&round, exact, input.length, &array, error)) {
            arena_copy(&round, array.data, (size_t)(array.count * dtype_bytes(array.dtype)));
            accepted++;
        } else {
            assert_int_equal(error->kind, ERROR_INPUT);
        }
        free(exact);
        arena_release(&round);
    }
    assert_true(accepted > 100);
}
