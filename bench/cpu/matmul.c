// The library's matmul kernel in fp32 at 1024^3 on the CPU, beside OpenBLAS on as many threads.
//
// Run build/cpu-matmul from the repository's root; OMP_NUM_THREADS sets the threads of both.
// The two take turns, so that a change in the machine's load falls on both.
#include "base/clock.h"
#include "base/random.h"
#include "base/statistics.h"
#include "compiler/compiler.h"
#include "compiler/cpu/cpu.h"
#include "launcher/device.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 1024, ELEMENTS = SIDE * SIDE, ROUNDS = 9, RUNS_PER_ROUND = 5 };
enum { ROW_MAJOR = 101, NOT_TRANSPOSED = 111 }; // CBLAS's values

typedef struct {
    int rows, columns, depth;
} Block;

static const Block blocks[] = {{64, 64, 64},   {128, 128, 64}, {128, 128, 128},
                               {128, 256, 64}, {256, 256, 64}, {256, 256, 128}};

typedef void Sgemm(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                   const float *a, int a_row, const float *b, int b_row, float beta, float *c,
                   int c_row);

typedef struct {
    Arena arena;
    Compiler *compiler;
    Device *device;
    Sgemm *sgemm;
    float *matrices[4]; // a, b, strop's c, OpenBLAS's c
    Launch launches[COUNT_OF(blocks)];
} Bench;

static bool open_blas(Bench *bench, Error *error) {
    // Let it choose its kernels for this processor.
    unsetenv("OPENBLAS_CORETYPE");
    unsetenv("OPENBLAS_L2_SIZE");
    void *library = dlopen("libopenblas.so.0", RTLD_NOW);
    if (!library)
        return fail(error, ERROR_MISSING, "%s; install libopenblas-dev", dlerror());
    const DeviceProperties *properties = device_properties(bench->device);
    ((void (*)(int))dlsym(library, "openblas_set_num_threads"))(properties->processors);
    bench->sgemm = (Sgemm *)dlsym(library, "cblas_sgemm");
    printf("%s, %d threads; %s\n", properties->name, properties->processors,
           ((char *(*)(void))dlsym(library, "openblas_get_config"))());
    return true;
}

static bool make_matrices(Bench *bench, Error *error) {
    Random random = {1};
    for (int i = 0; i < COUNT_OF(bench->matrices); i++) {
        DeviceBuffer *buffer =
            device_allocate(bench->device, ELEMENTS * sizeof(float), GUARD_NONE, error);
        TRY(buffer);
        memcpy((void *)&bench->matrices[i], &buffer->address, sizeof(float *));
        for (int j = 0; j < ELEMENTS; j++)
            bench->matrices[i][j] = (float)random_normal(&random);
    }
    return true;
}

static Arguments make_arguments(Arena *arena, Block block) {
    static const char *const tensors[] = {"a", "b", "c"};
    const struct {
        const char *name;
        int value;
    } integers[] = {{"M", SIDE},        {"N", SIDE},           {"K", SIDE},         {"a_row", SIDE},
                    {"a_col", 1},       {"b_row", SIDE},       {"b_col", 1},        {"c_row", SIDE},
                    {"BM", block.rows}, {"BN", block.columns}, {"BK", block.depth}, {"GROUP", 8}};
    LIST(Argument) list = {0};
    for (int i = 0; i < COUNT_OF(tensors); i++) {
        Tensor tensor = {DTYPE_FP32, 2, {SIDE, SIDE}, {SIDE, 1}, i, 0};
        LIST_PUSH(arena, &list,
                  (Argument){.name = tensors[i],
                             .kind = ARGUMENT_TENSOR,
                             .tensor = arena_copy(arena, &tensor, sizeof tensor)});
    }
    for (int i = 0; i < COUNT_OF(integers); i++)
        LIST_PUSH(arena, &list,
                  (Argument){.name = integers[i].name,
                             .kind = ARGUMENT_INTEGER,
                             .integer = integers[i].value});
    return (Arguments){list.items, list.count};
}

// The module stays loaded until the process ends.
static bool prepare_launch(Bench *bench, Block block, Launch *launch, Error *error) {
    Arena *arena = &bench->arena;
    Target target = {.kind = TARGET_CPU};
    KernelCall call = {.file = "kernels/dense.py",
                       .function = "matmul",
                       .arguments = make_arguments(arena, block)};
    IrFunction *function = compiler_lower(bench->compiler, arena, &call, &target, error);
    KernelImage *image = ARENA_NEW(arena, KernelImage);
    BuildOptions options = {.num_warps = 4, .num_stages = 3};
    HostEntry entry = NULL;
    TRY(function && compiler_build(bench->compiler, function, &target, &options, image, error) &&
        cpu_load(image, &entry, error));
    uint64_t storages[3];
    for (int i = 0; i < COUNT_OF(storages); i++)
        storages[i] = (uintptr_t)bench->matrices[i];
    uint64_t *values = ARENA_ARRAY(arena, uint64_t, image->parameter_count);
    TRY(parameters_bind(image->parameters, image->parameter_count, call.arguments, storages, values,
                        error));
    *launch = (Launch){device_load(bench->device, image, entry, error),
                       values,
                       {ELEMENTS / block.rows / block.columns, 1, 1}};
    return launch->kernel != NULL;
}

// The fastest of a few runs of `launch`, or of OpenBLAS if that is NULL.
static bool time_turn(const Bench *bench, const Launch *launch, double *best, Error *error) {
    float *const *matrices = bench->matrices;
    // The other side's idle threads spin for a while.
    clock_sleep(0.2);
    *best = INFINITY;
    for (int run = 0; run < RUNS_PER_ROUND; run++) {
        double start = clock_now();
        if (launch)
            TRY(device_launch(bench->device, launch, error) && device_wait(bench->device, error));
        else
            bench->sgemm(ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, SIDE, SIDE, SIDE, 1,
                         matrices[0], SIDE, matrices[1], SIDE, 0, matrices[3], SIDE);
        *best = fmin(*best, clock_now() - start);
    }
    return true;
}

// Sums of 1024 products of unit normals round to within about 1e-4; one term is about 1.
static bool check_product(const Bench *bench, Error *error) {
    for (int i = 0; i < ELEMENTS; i++)
        if (!(fabsf(bench->matrices[2][i] - bench->matrices[3][i]) < 1e-3F))
            return fail(error, ERROR_INTERNAL, "element %d is %g, and %g in OpenBLAS", i,
                        bench->matrices[2][i], bench->matrices[3][i]);
    memset(bench->matrices[2], 0, ELEMENTS * sizeof(float));
    return true;
}

static bool run(Bench *bench, Error *error) {
    TRY(open_blas(bench, error) && make_matrices(bench, error));
    for (int i = 0; i < COUNT_OF(blocks); i++)
        TRY(prepare_launch(bench, blocks[i], &bench->launches[i], error));
    double blas[ROUNDS];
    double ours[COUNT_OF(blocks)][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        TRY(time_turn(bench, NULL, &blas[round], error));
        for (int i = 0; i < COUNT_OF(blocks); i++)
            TRY(time_turn(bench, &bench->launches[i], &ours[i][round], error) &&
                check_product(bench, error));
    }
    double giga_operations = 2e-9 * SIDE * ELEMENTS;
    double reference = statistics_median(blas, ROUNDS);
    printf("OpenBLAS             %6.1f GFLOP/s\n", giga_operations / reference);
    for (int i = 0; i < COUNT_OF(blocks); i++) {
        double seconds = statistics_median(ours[i], ROUNDS);
        printf("BM=%-3d BN=%-3d BK=%-3d %6.1f GFLOP/s  %.2f of OpenBLAS\n", blocks[i].rows,
               blocks[i].columns, blocks[i].depth, giga_operations / seconds, reference / seconds);
    }
    return true;
}

int main(void) {
    Error error = {0};
    Bench bench = {.compiler = compiler_create(),
                   .device = device_open(&(DeviceOptions){.kind = DEVICE_CPU}, &error)};
    bool succeeded = bench.device && run(&bench, &error);
    if (!succeeded)
        (void)fprintf(stderr, "%s\n", error.message);
    return !succeeded;
}
