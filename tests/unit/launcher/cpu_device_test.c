#include "tests/unit/launcher/device_checks.h"

#include "base/clock.h"

static const KernelImage image = {.binary_kind = BINARY_HOST_OBJECT, .scratch_bytes = 100};

#define HOST_KERNEL(name)                                             \
    static int name(const uint64_t *values __attribute__((unused)),   \
                    const int32_t program[3] __attribute__((unused)), \
                    const int32_t grid[3] __attribute__((unused)),    \
                    void *scratch __attribute__((unused)))

HOST_KERNEL(count_visits) {
    memset(scratch, 1, image.scratch_bytes);
    ((int *)values[0])[(program[2] * grid[1] + program[1]) * grid[0] + program[0]]++;
    return (uintptr_t)scratch % 64 != 0;
}

HOST_KERNEL(read_byte) {
    return ((volatile char *)values[0])[(int64_t)values[1]];
}

HOST_KERNEL(spin) {
    while (*(volatile const uint64_t *)values == 0) {
    }
    return 0;
}

HOST_KERNEL(assert_not_third) {
    return program[0] == 2;
}

HOST_KERNEL(trap) {
    __builtin_trap();
}

HOST_KERNEL(nap) {
    clock_sleep((double)values[0] / 1e6);
    return 0;
}

static Launch launch_of(Device *device, HostEntry entry, const uint64_t *values, int programs) {
    Error *error = &(Error){0};
    Launch launch = {device_load(device, &image, entry, error), values, {programs, 1, 1}};
    assert_ok(launch.kernel);
    return launch;
}

TEST(cpu_device_handles_memory) {
    Device *device = open_test_device(DEVICE_CPU, 0);
    check_fills(device);
    check_gather_and_copy(device);
    check_written(device);
    check_canaries(device);
    check_comparisons(device);
    assert_fails(device_allocate(device, 1ULL << 60, GUARD_END, error), ERROR_MISSING, "allocate");
}

TEST(cpu_device_runs_each_program_once) {
    Device *device = open_test_device(DEVICE_CPU, 0);
    int visits[37 * 5 * 3] = {0};
    Launch launch = launch_of(device, count_visits, (uint64_t[]){(uint64_t)visits}, 37);
    launch.grid[1] = 5, launch.grid[2] = 3;
    assert_ok(device_launch(device, &launch, error));
    launch.grid[1] = 0;
    assert_ok(device_launch(device, &launch, error));
    for (int i = 0; i < COUNT_OF(visits); i++)
        assert_int_equal(visits[i], 1);
    launch.grid[1] = 65536;
    assert_fails(device_launch(device, &launch, error), ERROR_PRUNED, "the limit is 65535");
}

TEST(cpu_device_faults_at_either_guard) {
    const struct {
        Guard guard;
        int64_t offset;
        const char *place;
    } strays[] = {{GUARD_END, 64, "byte 64 of a buffer of 64 bytes"},
                  {GUARD_END, 1 << 24, "byte 16777216 of"},
                  {GUARD_START, -1, "byte -1 of"}};
    for (int i = 0; i < COUNT_OF(strays); i++) {
        Device *device = open_test_device(DEVICE_CPU, 0);
        DeviceBuffer *buffer = device_allocate(device, 64, strays[i].guard, error);
        assert_ok(buffer);
        uint64_t values[] = {buffer->address, (uint64_t)strays[i].offset};
        Launch launch = launch_of(device, read_byte, values, 9);
        assert_fails(device_launch(device, &launch, error), ERROR_FAULT, strays[i].place);
        assert_true(device_is_lost(device));
        assert_fails(device_wait(device, error), ERROR_FAULT, "outside its tensors");
    }
}

TEST(cpu_device_reports_hangs_assertions_and_traps) {
    const struct {
        HostEntry entry;
        double timeout;
        ErrorKind kind;
        const char *message;
    } endings[] = {{spin, 0.02, ERROR_TIMEOUT, "within 0.02 s"},
                   {assert_not_third, 60, ERROR_FAULT, "assertion failed in program (2, 0, 0)"},
                   {trap, 0, ERROR_FAULT, "trapped with SIG"}};
    for (int i = 0; i < COUNT_OF(endings); i++) {
        Device *device = open_test_device(DEVICE_CPU, endings[i].timeout);
        Launch launch = launch_of(device, endings[i].entry, (uint64_t[]){0}, 8);
        assert_fails(device_launch(device, &launch, error), endings[i].kind, endings[i].message);
    }
}

TEST(cpu_device_sums_the_launches_of_a_sample) {
    Device *device = open_test_device(DEVICE_CPU, 0);
    Launch launch = launch_of(device, nap, (uint64_t[]){1000}, 1);
    double times[2];
    assert_ok(device_sample(device, &launch, 1, error) && device_flush_cache(device, error));
    assert_ok(device_sample(device, (Launch[]){launch, launch, launch}, 3, error));
    assert_ok(device_collect(device, times, 2, error));
    assert_true(times[0] >= 1000 && times[1] >= 3000);
    assert_fails(device_collect(device, times, 1, error), ERROR_INTERNAL, "0 were queued");
}
