#include "launcher/cuda/counters.h"

#include "base/toolkit.h"
#include "launcher/cuda/cuda.h"
#include "launcher/cuda/cupti.h"

#include <dlfcn.h>
#include <string.h>

enum { MAX_PASSES = 32, USER_RANGE = 2, USER_REPLAY = 3 };
enum { NO_PERMISSION = 35, NO_PERMISSION_IN_GUEST = 40 };

// Shares are of the cycles in which multiprocessors are busy, since a range also holds idle time.
// Some chips know a metric by a second name only.
static const char *const metric_names[COUNTER_COUNT][2] = {
    [COUNTER_DRAM_READ] = {"dram__bytes_read.sum", "dram__bytes_op_read.sum"},
    [COUNTER_DRAM_WRITTEN] = {"dram__bytes_write.sum", "dram__bytes_op_write.sum"},
    [COUNTER_L2_HITS] = {"lts__t_sector_hit_rate.pct"},
    [COUNTER_TENSOR_CORES] = {"sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active"},
    [COUNTER_OCCUPANCY] = {"sm__warps_active.avg.pct_of_peak_sustained_active"},
};

// Every function takes one structure: its size, a reserved pointer, then the members, of which
// those marked `out` are written. Nearly all members are a word each, so a call is a list of words.
typedef union {
    const void *in;
    void *out;
    size_t number;
} Word;

enum { HEAD_WORDS = 2, MAX_WORDS = 12 };

// `words` has the results afterwards. `last_bytes` is the size of the last member.
static bool call_sized(const CounterPlan *plan, const char *name, Word *words, size_t count,
                       size_t last_bytes, Error *error) {
    int (*function)(Word *) = (int (*)(Word *))dlsym(plan->library, name);
    if (!function)
        return fail(error, ERROR_MISSING, "this CUPTI lacks %s; CUDA 12.8 has it", name);
    Word structure[HEAD_WORDS + MAX_WORDS] = {
        {.number = (HEAD_WORDS + count - 1) * sizeof(Word) + last_bytes}};
    memcpy(structure + HEAD_WORDS, words, count * sizeof(Word));
    int status = function(structure);
    memcpy(words, structure + HEAD_WORDS, count * sizeof(Word));
    if (status == NO_PERMISSION || status == NO_PERMISSION_IN_GUEST)
        return fail(error, ERROR_MISSING,
                    "the driver lets only administrators read counters (ERR_NVGPUCTRPERM): run "
                    "with CAP_SYS_ADMIN, or load it with NVreg_RestrictProfilingToAdminUsers=0");
    if (status == 0)
        return true;
    const char *text = "unknown error";
    int (*describe)(int, const char **) =
        (int (*)(int, const char **))dlsym(plan->library, "cuptiGetResultString");
    if (describe)
        describe(status, &text);
    return fail(error, ERROR_MISSING, "%s failed: %s", name, text);
}

#define CALL(name, words) call_sized(plan, name, words, COUNT_OF(words), sizeof(Word), error)
#define WORDS(...) ((Word[]){__VA_ARGS__})

bool counters_load(CounterPlan *plan, int driver_version, Error *error) {
    PathList paths = toolkit_find_library(&plan->arena, TOOLKIT_CUPTI, driver_version);
    for (int i = 0; i < paths.count && !plan->library; i++) {
        plan->library = dlopen(paths.items[i], RTLD_NOW | RTLD_LOCAL);
        if (!plan->library || !strchr(paths.items[i], '/'))
            continue;
        // CUPTI opens these by name alone, which fails unless they are loaded or on the path.
        const char *folder = path_folder(&plan->arena, paths.items[i]);
        dlopen(path_join(&plan->arena, folder, "libnvperf_host.so"), RTLD_NOW | RTLD_LOCAL);
        dlopen(path_join(&plan->arena, folder, "libnvperf_target.so"), RTLD_NOW | RTLD_LOCAL);
    }
    return plan->library || fail(error, ERROR_MISSING, "no libcupti was found");
}

static void close_host(CounterPlan *plan) {
    Error *error = &(Error){0};
    if (plan->host)
        CALL("cuptiProfilerHostDeinitialize", WORDS({plan->host}));
    plan->host = NULL;
}

// A host object that has refused a name is of no further use, so each spelling gets a new one.
static bool open_host(CounterPlan *plan, const char *chip, const void *availability, int spelling,
                      Error *error) {
    enum { RANGE_PROFILER = 0 };
    close_host(plan);
    Word host[] = {{.number = RANGE_PROFILER}, {chip}, {availability}, {.out = NULL}};
    TRY(CALL("cuptiProfilerHostInitialize", host));
    plan->host = host[3].out;
    for (int i = 0; i < COUNTER_COUNT; i++)
        plan->metrics[i] = metric_names[i][metric_names[i][spelling] ? spelling : 0];
    return CALL("cuptiProfilerHostConfigAddMetrics",
                WORDS({plan->host}, {(const void *)plan->metrics}, {.number = COUNTER_COUNT}));
}

bool counters_plan(CounterPlan *plan, const char *chip, const void *availability, Error *error) {
    TRY(open_host(plan, chip, availability, 0, error) ||
        open_host(plan, chip, availability, 1, error));
    Word size[] = {{plan->host}, {.out = NULL}};
    TRY(CALL("cuptiProfilerHostGetConfigImageSize", size));
    plan->configuration_bytes = size[1].number;
    plan->configuration = arena_allocate(&plan->arena, plan->configuration_bytes);
    return CALL("cuptiProfilerHostGetConfigImage",
                WORDS({plan->host}, size[1], {.out = plan->configuration}));
}

void counters_close(CounterPlan *plan) {
    close_host(plan);
    arena_release(&plan->arena);
}

static bool plan_for_device(CounterPlan *plan, const CudaDevice *cuda, Error *error) {
    TRY(counters_load(plan, cuda->driver.version, error));
    TRY(call_sized(plan, "cuptiProfilerInitialize", WORDS({NULL}), 0, sizeof(Word), error));
    Word chip[] = {{.number = (size_t)cuda->ordinal}, {.out = NULL}};
    TRY(CALL("cuptiDeviceGetChipName", chip));
    Word available[] = {{cuda->context}, {.number = 0}, {.out = NULL}}; // asks for the size
    TRY(CALL("cuptiProfilerGetCounterAvailability", available));
    available[2].out = arena_allocate(&plan->arena, available[1].number);
    TRY(CALL("cuptiProfilerGetCounterAvailability", available));
    return counters_plan(plan, chip[1].in, available[2].out, error);
}

typedef struct {
    Word profiler;
    Word bytes, data; // of the raw counts
} Collection;

static bool configure(CounterPlan *plan, Collection *collection, Error *error) {
    Word size[] = {collection->profiler,      {(const void *)plan->metrics},
                   {.number = COUNTER_COUNT}, {.number = 1} /* ranges */,
                   {.number = 1} /* nodes */, {.out = NULL}};
    TRY(CALL("cuptiRangeProfilerGetCounterDataSize", size));
    collection->bytes = size[5];
    collection->data.out = arena_allocate(&plan->arena, collection->bytes.number);
    TRY(CALL("cuptiRangeProfilerCounterDataImageInitialize",
             WORDS(collection->profiler, collection->bytes, collection->data)));
    Word settings[] = {collection->profiler,
                       {.number = plan->configuration_bytes},
                       {plan->configuration},
                       collection->bytes,
                       collection->data,
                       {.number = USER_RANGE | (size_t)USER_REPLAY << 32},
                       {.number = 1},           // ranges in a pass
                       {.number = 1 | 1 << 16}, // levels of nesting, and the lowest
                       {.number = 0},           // the pass
                       {.number = 1}};          // its level
    return call_sized(plan, "cuptiRangeProfilerSetConfig", settings, COUNT_OF(settings),
                      sizeof(uint16_t), error);
}

static bool run_passes(CounterPlan *plan, Device *device, Word profiler, const Replay *replay,
                       Error *error) {
    for (int pass = 0; pass < MAX_PASSES; pass++) {
        TRY(replay->prepare(replay->context, error) && device_wait(device, error));
        TRY(CALL("cuptiRangeProfilerStart", WORDS(profiler)));
        TRY(CALL("cuptiRangeProfilerPushRange", WORDS(profiler, {"launch"})));
        TRY(replay->launch(replay->context, error));
        TRY(CALL("cuptiRangeProfilerPopRange", WORDS(profiler)));
        Word stop[] = {profiler, {.out = NULL}, {.out = NULL}, {.out = NULL}};
        TRY(call_sized(plan, "cuptiRangeProfilerStop", stop, COUNT_OF(stop), sizeof(uint8_t),
                       error));
        if (stop[3].number) // every pass is submitted
            return device_wait(device, error);
    }
    return fail(error, ERROR_MISSING, "the counters need over %d passes", MAX_PASSES);
}

static bool collect(CounterPlan *plan, Device *device, Word profiler, const Replay *replay,
                    double *values, Error *error) {
    Collection collection = {.profiler = profiler};
    TRY(configure(plan, &collection, error) && run_passes(plan, device, profiler, replay, error));
    TRY(CALL("cuptiRangeProfilerDecodeData", WORDS(profiler, {.out = NULL})));
    return CALL("cuptiProfilerHostEvaluateToGpuValues",
                WORDS({plan->host}, collection.data, collection.bytes, {.number = 0} /* range */,
                      {(const void *)plan->metrics}, {.number = COUNTER_COUNT}, {.out = values}));
}

bool cuda_count(Device *device, const Replay *replay, double values[COUNTER_COUNT], Error *error) {
    CudaDevice *cuda = (CudaDevice *)device;
    TRY(device_wait(device, error));
    if (cuda->timer.kind == TIMER_CUPTI) { // tracing would disturb the counts; it restarts on use
        cupti_stop();
        cuda->timer.kind = TIMER_NOT_STARTED;
        cuda->timer.launches.count = cuda->timer.durations.count = 0;
    }
    CounterPlan *plan = &(CounterPlan){0};
    Word enable[] = {{cuda->context}, {.out = NULL}};
    bool counted = plan_for_device(plan, cuda, error) && CALL("cuptiRangeProfilerEnable", enable);
    if (counted) {
        counted = collect(plan, device, enable[1], replay, values, error);
        call_sized(plan, "cuptiRangeProfilerDisable", &enable[1], 1, sizeof(Word), &(Error){0});
    }
    counters_close(plan);
    return counted;
}
