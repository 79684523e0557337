// An exported matmul, as a user's program would run it: checked directly, from a CUDA graph and at
// an untuned shape, then timed on the host beside a bare cuLaunchKernel. `run` builds it.
#include "tuned.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strop.h>
#include <time.h>

enum { SIDE = 512, ELEMENTS = SIDE * SIDE, LAUNCHES = 100, ROUNDS = 301, MAX_PARAMETERS = 64 };

#define CHECK(call)                                         \
    do {                                                    \
        int status = (call);                                \
        if (status) {                                       \
            fprintf(stderr, "%s gave %d\n", #call, status); \
            exit(1);                                        \
        }                                                   \
    } while (0)

static matmul_kernel *generated;
static StropKernel *library;
static CUstream stream;
static CUdeviceptr a, b, c;
static _Float16 host_a[ELEMENTS], host_b[ELEMENTS], host_c[ELEMENTS];

// The bare launch repeats one that the generated code made, caught with the linker's --wrap.
static struct {
    CUfunction function;
    unsigned grid[3], threads, shared_bytes;
    void *parameters[MAX_PARAMETERS];
    CUtensorMap copies[MAX_PARAMETERS];
} bare;

__typeof__(cuLaunchKernel) __real_cuLaunchKernel;

CUresult __wrap_cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z,
                               unsigned threads, unsigned threads_y, unsigned threads_z,
                               unsigned shared_bytes, CUstream on, void **parameters,
                               void **extra) {
    if (!bare.function) {
        bare = (__typeof__(bare)){.function = function,
                                  .grid = {x, y, z},
                                  .threads = threads,
                                  .shared_bytes = shared_bytes};
        for (size_t i = 0, offset, bytes; !cuFuncGetParamInfo(function, i, &offset, &bytes); i++)
            bare.parameters[i] = memcpy(&bare.copies[i], parameters[i], bytes);
    }
    return __real_cuLaunchKernel(function, x, y, z, threads, threads_y, threads_z, shared_bytes, on,
                                 parameters, extra);
}

static int launch_bare(int rows) {
    (void)rows;
    return __real_cuLaunchKernel(bare.function, bare.grid[0], bare.grid[1], bare.grid[2],
                                 bare.threads, 1, 1, bare.shared_bytes, stream, bare.parameters,
                                 NULL);
}

static int launch_generated(int rows) {
    return (rows == SIDE ? matmul_launch : matmul_launch_nearest)(
        generated, stream, rows, SIDE, SIDE, (void *)a, (void *)b, (void *)c);
}

static int launch_library(int rows) {
    return strop_launch(library, (int64_t[]){rows, SIDE, SIDE},
                        (void *[]){(void *)a, (void *)b, (void *)c}, stream,
                        rows == SIDE ? 0 : STROP_NEAREST, NULL);
}

static const struct {
    const char *name;
    int (*launch)(int rows);
} ways[] = {{"exported source", launch_generated},
            {"libstrop", launch_library},
            {"cuLaunchKernel", launch_bare}};

enum { BARE = 2, WAYS = 3 };

static void set_up(void) {
    CUdevice device;
    CUcontext context;
    CHECK(cuInit(0) || cuDeviceGet(&device, 0) || cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context) || cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    // Small whole numbers, so that every sum is exact.
    for (int i = 0; i < ELEMENTS; i++) {
        host_a[i] = (_Float16)(i * 7 % 11 % 3 - 1);
        host_b[i] = (_Float16)(i * 5 % 13 % 3 - 1);
    }
    CHECK(cuMemAlloc(&a, sizeof host_a) || cuMemAlloc(&b, sizeof host_b) ||
          cuMemAlloc(&c, sizeof host_c));
    CHECK(cuMemcpyHtoD(a, host_a, sizeof host_a) || cuMemcpyHtoD(b, host_b, sizeof host_b));
    CHECK(matmul_load(&generated));
    CHECK(strop_open("tuned.strop", "matmul", &library, NULL));
}

// Checks every 37th element, and that the rows past the last are untouched.
static int count_errors(int rows) {
    CHECK(cuStreamSynchronize(stream) || cuMemcpyDtoH(host_c, c, sizeof host_c));
    int errors = 0;
    for (int i = 0; i < ELEMENTS; i += 37) {
        float sum = 0;
        for (int k = 0; k < SIDE && i / SIDE < rows; k++)
            sum += (float)host_a[i / SIDE * SIDE + k] * (float)host_b[k * SIDE + i % SIDE];
        errors += sum != (float)host_c[i];
    }
    return errors;
}

static void check(int (*launch)(int), int rows) {
    CHECK(cuMemsetD8(c, 0, sizeof host_c) || launch(rows));
    CHECK(count_errors(rows));
    CUgraph graph;
    CUgraphExec replay;
    CHECK(cuMemsetD8(c, 0, sizeof host_c) ||
          cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(launch(rows) || cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiateWithFlags(&replay, graph, 0) || cuGraphLaunch(replay, stream));
    CHECK(count_errors(rows));
}

static double microseconds_each(int (*launch)(int)) {
    struct timespec start, end;
    CHECK(cuStreamSynchronize(stream));
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < LAUNCHES; i++)
        CHECK(launch(SIDE));
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (1e6 * (double)(end.tv_sec - start.tv_sec) +
            1e-3 * (double)(end.tv_nsec - start.tv_nsec)) /
           LAUNCHES;
}

static int compare_times(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

int main(void) {
    set_up();
    for (int way = 0; way < WAYS; way++)
        check(ways[way].launch, SIDE);
    for (int way = 0; way < BARE; way++)
        check(ways[way].launch, SIDE - 80);
    puts("all products are right: directly, from a graph, and at an untuned shape");

    static double times[WAYS][ROUNDS];
    for (int turn = 0; turn < ROUNDS * WAYS; turn++)
        times[turn % WAYS][turn / WAYS] = microseconds_each(ways[turn % WAYS].launch);
    for (int way = 0; way < WAYS; way++)
        qsort(times[way], ROUNDS, sizeof(double), compare_times);
    printf("host time of a launch, median of %d rounds of %d:\n", ROUNDS, LAUNCHES);
    for (int way = 0; way < WAYS; way++)
        printf("%-16s %6.2f us  %+.2f\n", ways[way].name, times[way][ROUNDS / 2],
               times[way][ROUNDS / 2] - times[BARE][ROUNDS / 2]);
    return 0;
}
