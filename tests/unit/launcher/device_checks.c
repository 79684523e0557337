#include "tests/unit/launcher/device_checks.h"

#include "launcher/written.h"

#include <math.h>

static void close_device(void *device) {
    device_close(device);
}

Device *open_test_device(DeviceKind kind, double timeout) {
    Error *error = &(Error){0};
    Device *device = device_open(&(DeviceOptions){.kind = kind, .timeout = timeout}, error);
    assert_ok(device);
    test_defer(close_device, device);
    return device;
}

void use_stand_in(int version, int architecture) {
    const char *library = test_built(version < 12000 ? "stand-in-11.so" : "stand-in.so");
    test_set_environment("STROP_DRIVER", library);
    test_set_environment("STROP_CUPTI", library);
    test_set_environment("STROP_NVML", library);
    test_set_environment("STAND_IN_VERSION", arena_format(test_arena(), "%d", version));
    test_set_environment("STAND_IN_ARCHITECTURE", arena_format(test_arena(), "%d", architecture));
    test_set_environment("STAND_IN_LOG", test_write("driver.log", ""));
}

const char *stand_in_log(void) {
    return test_read(test_path("driver.log"));
}

DeviceBuffer *upload_buffer(Device *device, const void *data, size_t bytes) {
    Error *error = &(Error){0};
    DeviceBuffer *buffer = device_allocate(device, bytes, GUARD_END, error);
    assert_ok(buffer && device_upload(device, buffer->address, data, bytes, error));
    return buffer;
}

static Stray find_stray(Device *device, DeviceBuffer *const *buffers, int count) {
    Error *error = &(Error){0};
    Stray stray;
    assert_ok(device_check_canaries(device, buffers, count, &stray, error));
    return stray;
}

static void check_fill(Device *device, DType dtype, const Fill *fill) {
    enum { COUNT = 1237 };
    Error *error = &(Error){0};
    size_t size = (size_t)dtype_bytes(dtype);
    char *made = arena_allocate(test_arena(), COUNT * size);
    DeviceBuffer *buffer = upload_buffer(device, made, COUNT * size);
    assert_ok(device_fill(device, buffer->address, dtype, COUNT, fill, error));
    assert_ok(device_download(device, made, buffer->address, buffer->bytes, error));
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t expected = fill_element(fill, dtype, i);
        assert_memory_equal(made + i * size, &expected, size);
    }
    assert_int_equal(find_stray(device, &buffer, 1).buffer, -1);
    device_free(device, buffer);
}

void check_fills(Device *device) {
    const Fill fills[] = {{.bits = 1},
                          {.kind = FILL_NORMAL, .seed = 7},
                          {.kind = FILL_UNIFORM, .seed = 8, .low = -3, .high = 100},
                          {.kind = FILL_INTEGERS, .seed = 9, .first = -5, .span = 77}};
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
        for (int i = 0; i < COUNT_OF(fills); i++)
            check_fill(device, dtype, &fills[i]);
}

void check_gather_and_copy(Device *device) {
    Error *error = &(Error){0};
    uint16_t values[] = {10, 11, 12, 13, 14}, gathered[3];
    DeviceBuffer *buffer = upload_buffer(device, values, sizeof values);
    assert_ok(device_copy(device, buffer->address, buffer->address + 6, 2, error));
    assert_ok(device_gather(device, gathered, buffer->address, 2, (uint64_t[]){4, 0, 2}, 3, error));
    assert_memory_equal(gathered, ((uint16_t[]){14, 13, 12}), sizeof gathered);
}

// Two rows of three with a pitch of four. The second element and the padding after the last row
// are left alone, and the padding after the first is written.
void check_written(Device *device) {
    Error *error = &(Error){0};
    float values[] = {1, 7, NAN, 5, 0, -3, 2, 7}, bounds[] = {0, -0.0F, 0, 0, 1, 1, 4, -0.0F};
    float initial[] = {7, 7, 7, 7, 7, 7, 7, 7};
    uint8_t flags[8] = {0};
    DeviceOutput output = {DTYPE_FP32, 8, upload_buffer(device, values, sizeof values)->address,
                           upload_buffer(device, bounds, sizeof bounds)->address};
    DeviceAddress inside = upload_buffer(device, flags, sizeof flags)->address;
    Tensor rows = {DTYPE_FP32, 2, {2, 3}, {4, 1}, .offset = 0};
    Tensor second_row = {DTYPE_FP16, 2, {1000, 6}, {0, 1}, .offset = 16};
    bool is_whole = false;
    assert_ok(device_mark_tensor(device, output, &second_row, inside, &is_whole, error));
    assert_true(is_whole);
    assert_ok(device_mark_tensor(device, output, &rows, inside, &is_whole, error));
    assert_false(is_whole);
    UndoneWrites undone;
    DeviceAddress start = upload_buffer(device, initial, sizeof initial)->address;
    assert_ok(device_undo_outside(device, output, inside, start, &undone, error));
    assert_true(undone.count == 1 && undone.first == 3);
    assert_ok(device_download(device, values, output.values, sizeof values, error));
    assert_true(values[3] == 7);

    SurveySums sums;
    assert_ok(device_survey(device, output, (Tolerance){0}, 0.5, &sums, error));
    assert_memory_equal(&sums, (&(SurveySums){5, 1, 0, 1, 2, 2, 6, 6, 6}), sizeof sums);

    PoisonedOutput poisoned = {start, upload_buffer(device, initial, sizeof initial)->address,
                               inside};
    assert_ok(device_poison(device, output, poisoned, error));
    assert_ok(device_download(device, flags, poisoned.written, sizeof flags, error));
    assert_memory_equal(flags, ((uint8_t[]){1, 0, 1, 0, 1, 1, 1, 0}), sizeof flags);
    assert_ok(device_download(device, values, poisoned.start, sizeof values, error));
    assert_true(isnan(values[0]) && isnan(values[1]) && values[2] == 0);
    assert_ok(device_download(device, values, poisoned.expected, sizeof values, error));
    assert_true(values[0] == 1 && isnan(values[1]) && isnan(values[3]) && values[5] == -3);
}

static void check_stray_at(Device *device, DeviceBuffer *const buffers[2], int64_t offset) {
    Error *error = &(Error){0};
    assert_ok(device_upload(device, buffers[1]->address + (uint64_t)offset, "", 1, error));
    Stray stray = find_stray(device, buffers, 2);
    assert_int_equal(stray.buffer, 1);
    assert_int_equal(stray.offset, offset);
    assert_int_equal(find_stray(device, buffers, 2).buffer, -1);
}

void check_canaries(Device *device) {
    Error *error = &(Error){0};
    const char zeros[4096] = {0};
    DeviceBuffer *buffers[] = {upload_buffer(device, zeros, sizeof zeros),
                               upload_buffer(device, zeros, 101)};
    assert_int_equal(buffers[0]->address % 256, 0);
    assert_int_equal(buffers[1]->address % 16, 0);
    assert_int_equal(find_stray(device, buffers, 2).buffer, -1);
    const int64_t beside_end_guard[] = {101, 111, -1, -256}, beside_start_guard[] = {101, 104, 300};
    for (int i = 0; i < COUNT_OF(beside_end_guard); i++)
        check_stray_at(device, buffers, beside_end_guard[i]);
    assert_ok(device_place(device, buffers[1], GUARD_START, error));
    assert_ok(device_upload(device, buffers[1]->address, zeros, 101, error));
    assert_int_equal(find_stray(device, buffers, 2).buffer, -1);
    for (int i = 0; i < COUNT_OF(beside_start_guard); i++)
        check_stray_at(device, buffers, beside_start_guard[i]);
}

static DeviceAddress upload_element(Device *device, DType dtype, double value) {
    uint64_t bits = dtype_from_double(dtype, value);
    return upload_buffer(device, &bits, sizeof bits)->address;
}

static void check_verdicts(Device *device) {
    static const struct {
        double actual, expected, bound;
        bool passes;
    } cases[] = {
        {1.5, 1, 0.5, true},
        {1.5, 1, 0.49, false},
        {-0.0, 0, 0, true},
        {-NAN, NAN, 0, true},
        {NAN, 1, 1e30, false},
        {1, NAN, 1e30, false},
        {INFINITY, 1, 1e30, false},
        {1, INFINITY, 1e30, false},
        {INFINITY, INFINITY, 0, true},
        {-INFINITY, INFINITY, 1, false},
        {NAN, 1, INFINITY, true},
        {2, 1, NAN, false},
    };
    const DType dtypes[] = {DTYPE_FP16, DTYPE_BF16, DTYPE_FP32, DTYPE_FP64};
    Error *error = &(Error){0};
    for (int i = 0; i < COUNT_OF(cases) * COUNT_OF(dtypes); i++) {
        DType dtype = dtypes[i / COUNT_OF(cases)];
        int row = i % COUNT_OF(cases);
        Comparison rule = {.count = 1,
                           .dtype = dtype,
                           .actual = upload_element(device, dtype, cases[row].actual),
                           .expected = upload_element(device, dtype, cases[row].expected),
                           .bounds = upload_element(device, DTYPE_FP32, cases[row].bound),
                           .bound_dtype = DTYPE_FP32,
                           .bound_scale = 1,
                           .relative = 1e-9};
        Mismatches found;
        assert_ok(device_compare(device, &rule, &found, error));
        if (found.count != !cases[row].passes)
            fail_msg("case %d in %s has the wrong verdict", row, dtype_name(dtype));
    }
}

static void check_worst(Device *device) {
    enum { COUNT = 300007 };
    Error *error = &(Error){0};
    float *values = ARENA_ARRAY(test_arena(), float, COUNT);
    uint8_t *written = memset(arena_allocate(test_arena(), COUNT), 1, COUNT);
    Comparison rule = {.count = COUNT, .dtype = DTYPE_FP32, .absolute = 1};
    rule.expected = upload_buffer(device, values, COUNT * sizeof(float))->address;
    values[3] = 0.5F, values[70000] = 2, values[200001] = -9, values[COUNT - 1] = 9;
    rule.actual = upload_buffer(device, values, COUNT * sizeof(float))->address;
    Mismatches found;
    assert_ok(device_compare(device, &rule, &found, error));
    assert_int_equal(found.count, 3);
    assert_int_equal(found.worst_index, 200001);
    assert_true(dtype_to_double(DTYPE_FP32, found.actual_bits) == -9 && found.bound == 1);

    written[3] = 0;
    rule.written = upload_buffer(device, written, COUNT)->address;
    assert_ok(device_compare(device, &rule, &found, error));
    assert_int_equal(found.count, 4);
    assert_true(found.worst_index == 3 && found.bound == 0);

    Comparison unaligned = {.count = COUNT - 5,
                            .dtype = DTYPE_FP32,
                            .bitwise = true,
                            .actual = rule.actual + 20,
                            .expected = rule.expected + 20};
    assert_ok(device_compare(device, &unaligned, &found, error));
    assert_int_equal(found.count, 3);
    assert_int_equal(found.worst_index, 70000 - 5);
}

static void check_wide_integers(Device *device) {
    Error *error = &(Error){0};
    int64_t actual[] = {INT64_MAX, INT64_MIN, 5}, expected[] = {INT64_MAX - 1, INT64_MAX, 5};
    Comparison rule = {.count = 3,
                       .dtype = DTYPE_INT64,
                       .actual = upload_buffer(device, actual, sizeof actual)->address,
                       .expected = upload_buffer(device, expected, sizeof expected)->address};
    Mismatches found;
    assert_ok(device_compare(device, &rule, &found, error));
    assert_int_equal(found.count, 2);
    rule.absolute = 1;
    assert_ok(device_compare(device, &rule, &found, error));
    assert_true(found.count == 1 && found.worst_index == 1);
}

void check_comparisons(Device *device) {
    check_verdicts(device);
    check_worst(device);
    check_wide_integers(device);
}
