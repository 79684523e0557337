// The cuda device on a real GPU, with kernels written by hand.
#include "tests/system/system.h"
#include "tests/unit/launcher/device_checks.h"

#include "base/file.h"

#include <stdlib.h>

// A fault spoils CUDA for the whole process, so each of these tests reruns itself in a new one.
// Returns NULL in the parent, once the child has passed.
static Device *open_in_child(const char *test, double timeout) {
    system_require_gpu();
    if (getenv("STROP_TEST_CHILD"))
        return open_test_device(DEVICE_CUDA, timeout);
    test_set_environment("STROP_TEST_CHILD", "1");
    assert_status(RUN(process_own_path(test_arena()), test), 0);
    return NULL;
}

static KernelImage *image_of(const char *file, const char *entry, int parameter_count) {
    KernelImage *image = ARENA_NEW(test_arena(), KernelImage);
    *image = (KernelImage){
        .entry = entry,
        .architecture = "sm_80",
        .binary_kind = BINARY_PTX,
        .binary = test_read(path_join(test_arena(), test_root("tests/data/launcher"), file)),
        .parameters = ARENA_ARRAY(test_arena(), Parameter, parameter_count),
        .parameter_count = parameter_count,
        .threads = 1,
        .shared_bytes = 16};
    return image;
}

static Launch launch_of(Device *device, const KernelImage *image, const uint64_t *values) {
    Error *error = &(Error){0};
    Launch launch = {device_load(device, image, NULL, error), values, {1, 1, 1}};
    assert_ok(launch.kernel);
    return launch;
}

static void check_launch_and_limits(Device *device, Error *error) {
    DeviceBuffer *buffer = upload_buffer(device, "abcd", 4);
    KernelImage *image = image_of("kernels.ptx", "peek", 5);
    int limit = image->shared_bytes = device_properties(device)->shared_limit;
    uint64_t values[] = {buffer->address, buffer->address, 3, 2, (uint64_t)limit - 1};
    Launch launch = launch_of(device, image, values);
    char result;
    assert_ok(device_launch(device, &launch, error));
    assert_ok(device_download(device, &result, buffer->address, 1, error));
    assert_int_equal(result, 'f');
    image->shared_bytes++;
    assert_fails(device_load(device, image, NULL, error), ERROR_PRUNED, "shared memory");
    image->binary = ".version 7.0\n.target sm_80\n.address_size 64\nnonsense";
    assert_fails(device_load(device, image, NULL, error), ERROR_COMPILE, "nonsense");
    image->binary = ".version 99.0\n.target sm_80\n.address_size 64\n";
    assert_fails(device_load(device, image, NULL, error), ERROR_MISSING, "too new");
}

static void check_tensor_map(Device *device, Error *error) {
    enum { ROWS = 7, COLUMNS = 28 };
    uint32_t words[ROWS * COLUMNS], box[8 * 16] = {0};
    for (int i = 0; i < COUNT_OF(words); i++)
        words[i] = (uint32_t)i + 1;
    KernelImage *image = image_of("tensor_map.ptx", "load_box", 3);
    image->threads = COUNT_OF(box);
    image->parameters[0].pointer = image->parameters[1].pointer = true;
    image->parameters[2].dtype = DTYPE_INT32;
    image->tensor_map_count = 1;
    image->tensor_maps = &(TensorMap){.base = 1,
                                      .element_bytes = 4,
                                      .rank = 2,
                                      .extents = {{COLUMNS, -1}, {1, 2}},
                                      .strides = {{0, -1}, {4L * COLUMNS, -1}},
                                      .box = {16, 8}};
    uint64_t values[] = {upload_buffer(device, box, sizeof box)->address,
                         upload_buffer(device, words, sizeof words)->address, ROWS};
    Launch launch = launch_of(device, image, values);
    assert_ok(device_launch(device, &launch, error));
    assert_ok(device_download(device, box, values[0], sizeof box, error));
    for (int i = 0; i < COUNT_OF(box); i++) {
        int row = 2 + i / 16, column = 16 + i % 16;
        assert_int_equal(box[i],
                         row < ROWS && column < COLUMNS ? words[row * COLUMNS + column] : 0);
    }
}

// A million cycles take 300 us at any GPU's clock, and a thousand far less.
static void check_timing(Device *device, const char *timer, Error *error) {
    const KernelImage *image = image_of("kernels.ptx", "spin", 1);
    Launch slow = launch_of(device, image, (uint64_t[]){1000000});
    Launch quick = launch_of(device, image, (uint64_t[]){1000});
    assert_string_equal(device_timer(device), timer);
    for (int batch = 0; batch < 3; batch++) {
        double times[3];
        assert_ok(device_sample(device, &slow, 1, error) && device_launch(device, &slow, error));
        assert_ok(device_flush_cache(device, error) && device_sample(device, &quick, 1, error));
        assert_ok(device_sample(device, (Launch[]){slow, slow}, 2, error));
        assert_ok(device_collect(device, times, 3, error));
        assert_true(times[0] > 300 && times[1] > 0.3 && times[1] < times[0] && times[2] > 600);
    }
}

static void check_fault(Device *device, Guard guard, int inside, int outside, Error *error) {
    DeviceBuffer *buffer = device_allocate(device, 4096, guard, error);
    assert_ok(buffer);
    uint64_t values[] = {buffer->address, buffer->address, (uint32_t)inside, 0, 0};
    Launch launch = launch_of(device, image_of("kernels.ptx", "peek", 5), values);
    assert_ok(device_launch(device, &launch, error) && device_wait(device, error));
    values[2] = (uint32_t)outside;
    assert_fails(device_launch(device, &launch, error) && device_wait(device, error), ERROR_FAULT,
                 "outside its tensors");
    assert_true(device_is_lost(device));
}

TEST(gpu_device_works_until_a_read_past_the_end) {
    Device *device = open_in_child("gpu_device_works_until_a_read_past_the_end", 10);
    if (!device)
        return;
    check_fills(device);
    check_gather_and_copy(device);
    check_written(device);
    check_canaries(device);
    check_comparisons(device);
    check_launch_and_limits(device, error);
    if (device_properties(device)->tensor_maps)
        check_tensor_map(device, error);
    check_timing(device, "cupti", error);
    DeviceHealth health;
    assert_true(device_health(device, &health) && health.max_clock_mhz > 0);
    check_fault(device, GUARD_END, 4095, 4096, error);
}

TEST(gpu_device_times_with_events_until_a_read_before_the_start) {
    test_set_environment("STROP_CUPTI", "none");
    Device *device = open_in_child("gpu_device_times_with_events", 0);
    if (!device)
        return;
    check_timing(device, "events", error);
    check_fault(device, GUARD_START, 0, -1, error);
}

TEST(gpu_device_gives_up_on_a_hang) {
    Device *device = open_in_child("gpu_device_gives_up_on_a_hang", 0.05);
    if (!device)
        return;
    Launch launch = launch_of(device, image_of("kernels.ptx", "spin", 1), (uint64_t[]){1ULL << 31});
    assert_fails(device_launch(device, &launch, error) && device_wait(device, error), ERROR_TIMEOUT,
                 "within 0.05 s");
}
