// The cuda device against the stand-in driver.
#include "launcher/cuda/kernel.h"
#include "tests/unit/launcher/device_checks.h"

#include <math.h>

static const KernelImage plain = {.entry = "kernel",
                                  .architecture = "sm_80",
                                  .binary_kind = BINARY_PTX,
                                  .binary = ".version 7.4\n.target sm_80\n",
                                  .threads = 128};

static Device *open_stand_in(int version, int architecture) {
    use_stand_in(version, architecture);
    return open_test_device(DEVICE_CUDA, 0);
}

static Launch launch_of(Device *device, const KernelImage *image, int programs) {
    Error *error = &(Error){0};
    Launch launch = {device_load(device, image, NULL, error), NULL, {programs, 1, 1}};
    assert_ok(launch.kernel);
    return launch;
}

TEST(cuda_device_handles_memory) {
    Device *device = open_stand_in(13000, 90);
    assert_true(device_properties(device)->guard_pages);
    assert_true(device_properties(device)->bytes_per_second == 1e12);
    check_fills(device);
    check_gather_and_copy(device);
    check_written(device);
    check_canaries(device);
    check_comparisons(device);
}

TEST(cuda_device_keeps_canaries_without_virtual_memory) {
    test_set_environment("STAND_IN_NO_VIRTUAL_MEMORY", "1");
    Device *device = open_stand_in(13000, 90);
    assert_false(device_properties(device)->guard_pages);
    check_canaries(device);
}

TEST(cuda_device_survives_running_out_of_memory) {
    Device *device = open_stand_in(13000, 90);
    test_set_environment("STAND_IN_cuMemCreate", "2");
    test_write("driver.log", "");
    assert_fails(device_allocate(device, 100, GUARD_END, error), ERROR_MISSING, "out of memory");
    assert_string_equal(stand_in_log(), "reserve\nfree addresses\n");
    assert_ok(device_allocate(device, 100, GUARD_NONE, error));
}

TEST(cuda_device_says_what_the_machine_lacks) {
    DeviceOptions options = {.kind = DEVICE_CUDA};
    use_stand_in(13000, 75);
    assert_fails(device_open(&options, error), ERROR_MISSING, "is sm_75, and strop needs sm_80");
    use_stand_in(13000, 90);
    test_set_environment("STAND_IN_cuDevicePrimaryCtxRetain", "2");
    assert_fails(device_open(&options, error), ERROR_MISSING, "out of memory");
    options.index = 1;
    assert_fails(device_open(&options, error), ERROR_MISSING, "there is no GPU 1");
    test_set_environment("STAND_IN_cuInit", "100");
    assert_fails(device_open(&options, error), ERROR_MISSING, "does not start");
    test_set_environment("STROP_DRIVER", "libm.so.6");
    assert_fails(device_open(&options, error), ERROR_MISSING, "lacks cuInit");
    test_set_environment("STROP_DRIVER", test_path("absent.so"));
    assert_fails(device_open(&options, error), ERROR_MISSING, "no NVIDIA driver");
}

TEST(cuda_device_explains_a_refused_image) {
    static const struct {
        const char *binary;
        int threads, shared_bytes;
        ErrorKind kind;
        const char *cause, *cure;
    } refusals[] = {
        {"\177ELF\2\1\1\101\10", 1, 0, ERROR_MISSING, "CUDA 12.4",
         "STROP_PTXAS to a ptxas of CUDA 12"},
        {".version 8.7\n.target sm_80\n", 1, 0, ERROR_MISSING, "too new", "Update the driver"},
        {".version 8.1\n.target sm_90a\n", 1, 0, ERROR_MISSING, "is sm_86", "Build it for"},
        {"nonsense", 1, 0, ERROR_COMPILE, "refused the PTX", "line 1"},
        {NULL, 2048, 0, ERROR_PRUNED, "2048 threads", "1024"},
        {NULL, 1024, 0, ERROR_PRUNED, "128 registers", "65536"},
        {NULL, 1, 101377, ERROR_PRUNED, "101377 bytes", "101376"},
    };
    Device *device = open_stand_in(12040, 86);
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        KernelImage image = plain;
        image.binary = refusals[i].binary ? refusals[i].binary : plain.binary;
        image.threads = refusals[i].threads;
        image.shared_bytes = refusals[i].shared_bytes;
        assert_fails(device_load(device, &image, NULL, error), refusals[i].kind, refusals[i].cause);
        assert_contains(error->message, refusals[i].cure);
    }
    assert_false(device_is_lost(device));
}

TEST(cuda_device_asks_for_large_shared_memory) {
    KernelImage *image = arena_copy(arena, &plain, sizeof plain);
    image->shared_bytes = 101376;
    launch_of(open_stand_in(12040, 86), image, 1);
    assert_contains(stand_in_log(), "set attribute 8 to 101376");
}

static KernelImage *image_with_map(Arena *arena) {
    static Parameter parameters[] = {{.name = "a", .pointer = true},
                                     {.name = "rows", .dtype = DTYPE_INT32},
                                     {.name = "stride", .dtype = DTYPE_INT32}};
    static TensorMap map = {.element_bytes = 2,
                            .rank = 2,
                            .extents = {{100, -1, 0}, {1, 1, 0}},
                            .strides = {{0, -1, 0}, {2, 2, 0}},
                            .box = {64, 8},
                            .swizzle_bytes = 128};
    KernelImage *image = arena_copy(arena, &plain, sizeof plain);
    image->parameters = parameters;
    image->parameter_count = COUNT_OF(parameters);
    image->tensor_maps = &map;
    image->tensor_map_count = 1;
    return image;
}

TEST(cuda_11_driver_loses_only_tensor_maps) {
    Device *device = open_stand_in(11080, 90);
    assert_false(device_properties(device)->tensor_maps);
    assert_fails(device_load(device, image_with_map(arena), NULL, error), ERROR_MISSING, "525");
    Launch launch = launch_of(device, &plain, 3);
    assert_ok(device_launch(device, &launch, error));
    assert_contains(stand_in_log(), "launch 3x1x1");
}

TEST(tensor_maps_follow_the_parameters) {
    const TensorMap *described = image_with_map(arena)->tensor_maps;
    Driver driver;
    CudaTensorMap map;
    LaunchFailure failure;
    use_stand_in(13000, 90);
    assert_ok(driver_load(&driver, error));
    assert_true(
        launch_encode_tensor_map(&driver, described, (uint64_t[]){4096, 7, 104}, &map, &failure));
    assert_contains(stand_in_log(), "type 1, swizzle 3: [64 of 100 by 0] [8 of 7 by 208]");
    assert_int_equal(~map.words[1], 1 << 21);
    assert_true(
        launch_encode_tensor_map(&driver, described, (uint64_t[]){4096, 700, 104}, &map, &failure));
    assert_int_equal(~map.words[1], 0);
}

TEST(tensor_maps_of_a_later_driver_are_left_as_they_are) {
    Driver driver;
    CudaTensorMap encoded;
    TensorMap map = *image_with_map(arena)->tensor_maps;
    map.base = -1;
    use_stand_in(13020, 90);
    test_set_environment("STAND_IN_MARKS_MAPS", "1");
    assert_ok(driver_load(&driver, error));
    assert_true(launch_encode_tensor_map(&driver, &map, (uint64_t[]){4096, 7, 104}, &encoded,
                                         &(LaunchFailure){0}));
    assert_int_equal(~encoded.words[1], 0);
}

TEST(an_axis_of_one_element_gets_a_stride_within_the_contract) {
    Driver driver;
    CudaTensorMap map;
    use_stand_in(13000, 90);
    assert_ok(driver_load(&driver, error));
    assert_true(launch_encode_tensor_map(&driver, image_with_map(arena)->tensor_maps,
                                         (uint64_t[]){4096, 1, 3}, &map, &(LaunchFailure){0}));
    assert_contains(stand_in_log(), "[64 of 100 by 0] [8 of 1 by 208]");
}

static bool makes_all_memory_maps(int version, const char *setting, const char *value) {
    DeviceProperties gpu;
    Error *error = &(Error){0};
    use_stand_in(version, 90);
    test_set_environment(setting, value);
    assert_ok(device_probe(&(DeviceOptions){.kind = DEVICE_CUDA}, &gpu, error));
    test_set_environment(setting, NULL);
    assert_true(gpu.tensor_maps);
    return gpu.all_memory_maps;
}

TEST(the_driver_is_asked_for_maps_of_all_memory) {
    assert_true(makes_all_memory_maps(13010, "STAND_IN_STRICT_MAPS", "0"));
    assert_false(makes_all_memory_maps(13010, "STAND_IN_STRICT_MAPS", "1"));
    assert_false(makes_all_memory_maps(13010, "STROP_TENSOR_MAPS", "none"));
    assert_true(makes_all_memory_maps(13020, "STAND_IN_MARKS_MAPS", "0"));
    assert_false(makes_all_memory_maps(13020, "STAND_IN_MARKS_MAPS", "1"));
    // For want of a context.
    assert_true(makes_all_memory_maps(13010, "STAND_IN_cuTensorMapEncodeTiled", "201"));
    assert_false(makes_all_memory_maps(13020, "STAND_IN_cuTensorMapEncodeTiled", "201"));
}

TEST(launches_name_what_a_tensor_map_cannot_take) {
    Device *device = open_stand_in(13000, 90);
    Launch launch = launch_of(device, image_with_map(arena), 1);
    launch.values = (uint64_t[]){4096, 7, 100};
    assert_fails(device_launch(device, &launch, error), ERROR_PRUNED, "a stride is 200 bytes");
    assert_contains(error->message, "tensor map 0 of ");
    launch.values = (uint64_t[]){4096, 0xffffffff, 104};
    assert_fails(device_launch(device, &launch, error), ERROR_PRUNED, "an extent is -1");
    launch.values = (uint64_t[]){4098, 7, 104};
    assert_fails(device_launch(device, &launch, error), ERROR_PRUNED, "aligned");
}

// The stand-in takes a microsecond for each program, and events add two for each launch.
static void check_samples(Device *device, const char *timer, double overhead, Error *error) {
    enum { SAMPLES = 20 };
    Launch launch = launch_of(device, &plain, 1);
    double times[SAMPLES];
    assert_string_equal(device_timer(device), timer);
    for (int i = 0; i < SAMPLES; i++) {
        launch.grid[0] = i + 1;
        assert_ok(device_launch(device, &launch, error) && device_flush_cache(device, error));
        assert_ok(device_sample(device, (Launch[]){launch, launch}, 2, error));
    }
    assert_ok(device_collect(device, times, SAMPLES, error));
    for (int i = 0; i < SAMPLES; i++)
        assert_true(fabs(times[i] - 2 * (i + 1 + overhead)) < 1e-3);
}

TEST(cupti_times_only_what_is_sampled) {
    Device *device = open_stand_in(13000, 90);
    check_samples(device, "cupti", 0, error);
    assert_null(device_timer_problem(device));

    Launch launch = launch_of(device, &plain, 1);
    test_set_environment("STAND_IN_LOSE_RECORDS", "1");
    assert_ok(device_sample(device, &launch, 1, error));
    assert_fails(device_collect(device, &(double){0}, 1, error), ERROR_SYSTEM, "0 records for 1");
    test_set_environment("STAND_IN_LOSE_RECORDS", NULL);

    assert_ok(device_sample(device, &launch, 1, error));
    launch.grid[1] = 70000;
    assert_fails(device_sample(device, &launch, 1, error), ERROR_PRUNED, "grid");
    check_samples(device, "cupti", 0, error);
}

TEST(events_stand_in_for_cupti_and_say_why) {
    static const char *const causes[][3] = {
        {"STAND_IN_LOSE_RECORDS", "1", "0 records"},
        {"STAND_IN_cuptiSubscribe", "39", "another profiler"},
        {"STROP_CUPTI", "libm.so.6", "lacks cuptiSubscribe"},
        {"STROP_CUPTI", "none", "no libcupti"},
    };
    for (int i = 0; i < COUNT_OF(causes); i++) {
        Device *device = open_stand_in(13000, 90);
        test_set_environment(causes[i][0], causes[i][1]);
        check_samples(device, "events", 2, error);
        assert_contains(device_timer_problem(device), causes[i][2]);
    }
}

TEST(cuda_device_is_lost_to_faults_and_hangs_only) {
    Device *device = open_stand_in(13000, 90), *hung = open_test_device(DEVICE_CUDA, 0.01);
    Launch launch = launch_of(hung, &plain, 1);
    test_set_environment("STAND_IN_cuStreamQuery", "600");
    assert_fails(device_launch(hung, &launch, error) && device_wait(hung, error), ERROR_TIMEOUT,
                 "0.01 s");
    assert_true(device_is_lost(hung));

    launch = launch_of(device, &plain, 1);
    test_set_environment("STAND_IN_cuLaunchKernel", "701");
    assert_fails(device_launch(device, &launch, error), ERROR_PRUNED, "registers");
    assert_ok(device_wait(device, error));
    test_set_environment("STAND_IN_cuStreamSynchronize", "700");
    assert_fails(device_wait(device, error), ERROR_FAULT, "outside its tensors");
    test_set_environment("STAND_IN_cuStreamSynchronize", NULL);
    assert_fails(device_allocate(device, 1, GUARD_NONE, error), ERROR_FAULT, "error 700");
}

TEST(health_tolerates_an_old_or_absent_nvml) {
    Device *device = open_stand_in(13000, 90);
    DeviceHealth health;
    test_set_environment("STAND_IN_THROTTLE", "0x1");
    assert_true(device_health(device, &health));
    assert_true(health.clock_mhz == 1001 && health.memory_clock_mhz == 1002 && !health.throttled);
    assert_true(health.power_watts == 0 && health.power_limit_watts == 700);
    test_set_environment("STAND_IN_THROTTLE", "0x24");
    assert_true(device_health(device, &health));
    assert_string_equal(health.throttled, "temperature");
    test_set_environment("STROP_NVML", test_path("absent.so"));
    assert_false(device_health(open_test_device(DEVICE_CUDA, 0), &health));
}
