// What the launcher's own work costs: start-up, then each utility kernel beside the driver's copy.
//
//     build/utility-kernels [cpu]
#include "base/clock.h"
#include "launcher/device.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { BYTES = 256 << 20, COUNT = BYTES / 2, REPEATS = 5 };

typedef struct {
    Device *device;
    DeviceBuffer *left, *right, *near;
} Bench;

static bool copy(const Bench *bench, Error *error) {
    return device_copy(bench->device, bench->right->address, bench->left->address, BYTES, error);
}

static bool fill_with(const Bench *bench, const DeviceBuffer *buffer, Fill fill, Error *error) {
    return device_fill(bench->device, buffer->address, DTYPE_FP16, COUNT, &fill, error);
}

static bool fill_zeros(const Bench *bench, Error *error) {
    return fill_with(bench, bench->left, (Fill){0}, error);
}

static bool fill_normal(const Bench *bench, Error *error) {
    return fill_with(bench, bench->left, (Fill){.kind = FILL_NORMAL}, error);
}

static bool compare_with(const Bench *bench, const DeviceBuffer *other, Error *error) {
    Comparison rule = {.count = COUNT,
                       .dtype = DTYPE_FP16,
                       .actual = bench->left->address,
                       .expected = other->address,
                       .absolute = 100};
    Mismatches found;
    return device_compare(bench->device, &rule, &found, error);
}

static bool compare_equal(const Bench *bench, Error *error) {
    return compare_with(bench, bench->right, error);
}

static bool compare_near(const Bench *bench, Error *error) {
    return compare_with(bench, bench->near, error);
}

static bool check_canaries(const Bench *bench, Error *error) {
    Stray stray;
    return device_check_canaries(bench->device, (DeviceBuffer *[]){bench->left, bench->right}, 2,
                                 &stray, error);
}

static bool flush(const Bench *bench, Error *error) {
    return device_flush_cache(bench->device, error);
}

static bool allocate(const Bench *bench, Error *error) {
    DeviceBuffer *buffer = device_allocate(bench->device, BYTES, GUARD_END, error);
    device_free(bench->device, buffer);
    return buffer;
}

static const struct {
    const char *name;
    bool (*run)(const Bench *bench, Error *error);
    double bytes; // moved
} rows[] = {
    {"fill with zeros", fill_zeros, BYTES},
    {"fill normal", fill_normal, BYTES},
    {"copy", copy, 2.0 * BYTES},
    {"compare, all equal", compare_equal, 2.0 * BYTES},
    {"compare, all within bounds", compare_near, 2.0 * BYTES},
    {"check two buffers' canaries", check_canaries, 0},
    {"flush the cache", flush, 0},
    {"allocate and free, guarded", allocate, 0},
};

static double lap(const char *name, double since) {
    printf("%-30s %10.1f ms\n", name, 1e3 * (clock_now() - since));
    return clock_now();
}

static bool start(Bench *bench, DeviceKind kind, Error *error) {
    DeviceOptions options = {.kind = kind};
    DeviceProperties properties;
    double since = clock_now();
    TRY(device_probe(&options, &properties, error));
    since = lap(properties.name, since);
    TRY(bench->device = device_open(&options, error));
    since = lap("open", since);
    since = lap(device_timer(bench->device), since);
    for (int i = 0; i < 2; i++) {
        device_health(bench->device, &(DeviceHealth){0});
        since = lap("read the clocks", since);
    }
    TRY(bench->left = device_allocate(bench->device, BYTES, GUARD_END, error));
    TRY(bench->right = device_allocate(bench->device, BYTES, GUARD_END, error));
    TRY(bench->near = device_allocate(bench->device, BYTES, GUARD_END, error));
    return fill_with(bench, bench->near, (Fill){.kind = FILL_NORMAL, .seed = 1}, error);
}

static bool measure(const Bench *bench, Error *error) {
    printf("\n256 MiB of fp16, best of %d, the wait included\n", REPEATS);
    for (int i = 0; i < COUNT_OF(rows); i++) {
        double best = INFINITY;
        for (int repeat = 0; repeat < REPEATS; repeat++) {
            double since = clock_now();
            TRY(rows[i].run(bench, error) && device_wait(bench->device, error));
            best = fmin(best, clock_now() - since);
        }
        printf("%-30s %10.1f us", rows[i].name, 1e6 * best);
        printf(rows[i].bytes ? " %8.0f GB/s\n" : "\n", rows[i].bytes / best / 1e9);
    }
    return true;
}

int main(int argument_count, char **arguments) {
    bool on_cpu = argument_count > 1 && strcmp(arguments[1], "cpu") == 0;
    Bench bench = {0};
    Error error;
    bool ok = start(&bench, on_cpu ? DEVICE_CPU : DEVICE_CUDA, &error) && measure(&bench, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    device_close(bench.device);
    return !ok;
}
