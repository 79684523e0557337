// The driver's modules, launches and events. It refuses what a real driver of its version would.
#include "launcher/utility_kernels.h"
#include "tests/emulator/emulator.h"
#include "tests/stand_in/stand_in.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FUNCTION_UTILITY = 1, FUNCTION_DELAY, FUNCTION_OTHER, EVENT_CAPACITY = 4096 };

// A cubin's ELF header names the toolkit's generation: 7 is CUDA 11 and 12, 8 is CUDA 13.
enum { CUBIN_ABI_OF_13 = 8, EVENT_NANOSECONDS = 2000 };

static uint64_t now = 1; // nanoseconds
static uint64_t events[EVENT_CAPACITY];
static int event_count;
// A captured kernel runs at once, and its time passes when the graph is launched.
static bool capturing;
static uint64_t graph_nanoseconds;

static int newest_ptx(int version) {
    static const int first_versions[][2] = {{12090, 88}, {12080, 87}, {12050, 85}};
    if (version >= 13000)
        return 90 + version % 1000 / 10;
    for (int i = 0; i < COUNT_OF(first_versions); i++)
        if (version >= first_versions[i][0])
            return first_versions[i][1];
    return 10 * (version / 1000 - 4) + version % 1000 / 10;
}

static int load_ptx(const char *text, char *log) {
    const char *version = strstr(text, ".version "), *target = strstr(text, ".target ");
    if (!version || !target) {
        strcpy(log, "line 1: not PTX");
        return DRIVER_STATUS_INVALID_PTX;
    }
    version += strlen(".version ");
    target += strlen(".target ");
    if ((int)(10 * strtod(version, NULL) + 0.5) > newest_ptx(setting("VERSION", 13000)))
        return DRIVER_STATUS_PTX_TOO_NEW;
    if (strtol(target + strlen("sm_"), NULL, 10) > setting("ARCHITECTURE", 90))
        return DRIVER_STATUS_WRONG_ARCHITECTURE;
    if (!strstr(text, "strop_canary"))
        note("load PTX %.3s for %.*s\n", version, (int)strcspn(target, ",\n"), target);
    return 0;
}

// Blanks the statements that start with `omitted`, unless that is NULL.
static Module *parse_omitting(const char *ptx, const char *omitted) {
    char *copy = strdup(ptx);
    for (char *at = copy; omitted && (at = strstr(at, omitted));)
        memset(at, ' ', strcspn(at, ";") + 1);
    Module *module = module_parse(copy);
    free(copy);
    return module;
}

EXPORTED cuModuleLoadDataEx(CudaHandle *module, const char *image, unsigned option_count,
                            const int *options, void **settings) {
    MAY_FAIL();
    *module = (CudaHandle)FUNCTION_OTHER;
    if (setting("EMULATE", 0) && strncmp(image, ELFMAG, SELFMAG) != 0 &&
        !strstr(image, "strop_canary"))
        *module = parse_omitting(image, getenv("STAND_IN_OMIT"));
    if (strncmp(image, ELFMAG, SELFMAG) != 0)
        return load_ptx(image, option_count && options[0] == DRIVER_JIT_ERROR_LOG ? settings[0]
                                                                                  : (char[100]){0});
    if (image[EI_ABIVERSION] >= CUBIN_ABI_OF_13 && setting("VERSION", 13000) < 13000)
        return DRIVER_STATUS_INVALID_IMAGE;
    note("load cubin\n");
    return 0;
}

EXPORTED cuModuleUnload(CudaHandle module) {
    if ((uintptr_t)module != FUNCTION_OTHER)
        module_destroy(module);
    return 0;
}

EXPORTED cuModuleGetFunction(uintptr_t *function, CudaHandle module, const char *name) {
    *function = (uintptr_t)module;
    // An emulated kernel may bear the name of a utility kernel.
    if (*function != FUNCTION_OTHER)
        return 0;
    if (strcmp(name, "strop_delay") == 0)
        *function = FUNCTION_DELAY;
#define X(kind, utility)                      \
    if (strcmp(name, "strop_" #utility) == 0) \
        *function = FUNCTION_UTILITY;
    UTILITY_KERNELS(X)
#undef X
    return 0;
}

EXPORTED cuModuleGetGlobal_v2(CudaAddress *address, size_t *bytes, CudaHandle module,
                              const char *name) {
    bool emulated = (uintptr_t)module != FUNCTION_OTHER;
    *address = emulated ? (uintptr_t)module_find_variable(module, name, bytes) : 0;
    return *address ? 0 : DRIVER_STATUS_INVALID_VALUE;
}

EXPORTED cuFuncGetAttribute(int *value, int attribute, CudaHandle function) {
    *value = attribute == DRIVER_FUNCTION_THREADS     ? (setting("EMULATE", 0) ? 1024 : 512)
             : attribute == DRIVER_FUNCTION_REGISTERS ? 128
                                                      : 0;
    return 0;
}

EXPORTED cuFuncSetAttribute(CudaHandle function, int attribute, int value) {
    note("set attribute %d to %d\n", attribute, value);
    return 0;
}

EXPORTED cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CudaHandle function, int threads,
                                                     size_t shared) {
    *blocks = 2;
    return 0;
}

// A few "threads" take every n-th unit, as on a GPU.
static void run_utility(const UtilityKernel *utility) {
    enum { THREADS = 3 };
    for (uint64_t thread = 0; thread < THREADS; thread++) {
        Tally own = utility_run(utility, (UnitRange){thread, utility->units, THREADS});
        Tally *total = utility_pointer(utility->tally);
        if (own.count)
            *total = (Tally){total->count + own.count, own.key > total->key ? own.key : total->key};
    }
}

static int emulate(const Module *module, const EmulatedLaunch *launch) {
    Error error;
    if (module_run(module, launch, &error))
        return 0;
    fprintf(stderr, "emulator: %s\n", error.message);
    return error.kind == ERROR_FAULT ? DRIVER_STATUS_ASSERTION : DRIVER_STATUS_LAUNCH_FAILED;
}

// An instruction cache with room for one emulated kernel.
static uint64_t fetch_nanoseconds(uintptr_t function) {
    static uintptr_t cached;
    if (function <= FUNCTION_OTHER || function == cached)
        return 0;
    cached = function;
    return (uint64_t)setting("FETCH_NANOSECONDS", 0);
}

EXPORTED cuLaunchKernel(uintptr_t function, unsigned x, unsigned y, unsigned z, unsigned threads_x,
                        unsigned threads_y, unsigned threads_z, unsigned shared, CudaHandle stream,
                        void **parameters, void **extra) {
    if (function == FUNCTION_UTILITY)
        run_utility(parameters[0]);
    if (function == FUNCTION_OTHER) {
        MAY_FAIL();
        note("launch %ux%ux%u of %u threads, %u bytes, on stream %d:", x, y, z, threads_x, shared,
             (int)(uintptr_t)stream);
        for (int i = 0; i < setting("PARAMETERS", 0); i++)
            note(" %d", *(const int *)parameters[i]);
        note("\n");
    }
    uint64_t start = now;
    now += 1000ULL * x * y * z * (unsigned)(current_device + 1) + fetch_nanoseconds(function);
    if (capturing) {
        graph_nanoseconds += now - start;
        now = start;
    } else {
        trace_kernel(start, now);
    }
    if (function > FUNCTION_OTHER)
        return emulate((const Module *)function,
                       &(EmulatedLaunch){{x, y, z},
                                         threads_x * threads_y * threads_z,
                                         shared,
                                         parameters,
                                         {threads_x, threads_y, threads_z}});
    return 0;
}

EXPORTED cuLaunchKernelEx(const CudaLaunchConfig *config, uintptr_t function, void **parameters,
                          void **extra) {
    for (unsigned i = 0; i < config->attribute_count; i++)
        note("launch attribute %d=%d\n", config->attributes[i].id,
             config->attributes[i].value.flag);
    return cuLaunchKernel(function, config->grid[0], config->grid[1], config->grid[2],
                          config->block[0], config->block[1], config->block[2],
                          config->shared_bytes, config->stream, parameters, extra);
}

EXPORTED cuStreamCreate(CudaHandle *stream, unsigned flags) {
    *stream = (CudaHandle)7;
    return 0;
}

EXPORTED cuStreamDestroy_v2(CudaHandle stream) {
    return 0;
}

EXPORTED cuStreamBeginCapture_v2(CudaHandle stream, int mode) {
    capturing = true;
    graph_nanoseconds = 0;
    return 0;
}

EXPORTED cuStreamEndCapture(CudaHandle stream, CudaHandle *graph) {
    capturing = false;
    *graph = &graph_nanoseconds;
    return 0;
}

EXPORTED cuGraphDestroy(CudaHandle graph) {
    return 0;
}

EXPORTED cuGraphInstantiateWithFlags(CudaHandle *instance, CudaHandle graph, uint64_t flags) {
    *instance = graph;
    return 0;
}

EXPORTED cuGraphUpload(CudaHandle instance, CudaHandle stream) {
    return 0;
}

EXPORTED cuGraphLaunch(const uint64_t *instance, CudaHandle stream) {
    note("launch graph\n");
    now += *instance;
    return 0;
}

EXPORTED cuGraphExecDestroy(CudaHandle instance) {
    return 0;
}

EXPORTED cuEventCreate(uint64_t **event, unsigned flags) {
    *event = &events[event_count++ % EVENT_CAPACITY];
    return 0;
}

EXPORTED cuEventDestroy_v2(CudaHandle event) {
    return 0;
}

EXPORTED cuEventRecord(uint64_t *event, CudaHandle stream) {
    now += EVENT_NANOSECONDS;
    *event = now;
    return 0;
}

EXPORTED cuEventElapsedTime(float *milliseconds, const uint64_t *start, const uint64_t *end) {
    *milliseconds = (float)(*end - *start) / 1e6F;
    return 0;
}
