#include "launcher/cuda/nvml.h"

#include "launcher/cuda/symbols.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { CLOCK_SM = 1, CLOCK_MEMORY = 2, SENSOR_GPU = 0, STATUS_TOO_SMALL = 7 };

#define NVML_FUNCTIONS(X)                                                                   \
    X(initialise, nvmlInit_v2, false, void)                                                 \
    X(shut_down, nvmlShutdown, false, void)                                                 \
    X(find, nvmlDeviceGetHandleByPciBusId_v2, false, const char *, void **)                 \
    X(get_clock, nvmlDeviceGetClockInfo, false, void *, int, unsigned *)                    \
    X(get_max_clock, nvmlDeviceGetMaxClockInfo, false, void *, int, unsigned *)             \
    X(get_power, nvmlDeviceGetPowerUsage, false, void *, unsigned *)                        \
    X(get_power_limit, nvmlDeviceGetEnforcedPowerLimit, false, void *, unsigned *)          \
    X(get_temperature, nvmlDeviceGetTemperature, true, void *, int, unsigned *)             \
    X(get_reasons, nvmlDeviceGetCurrentClocksEventReasons, true, void *, uint64_t *)        \
    X(get_old_reasons, nvmlDeviceGetCurrentClocksThrottleReasons, true, void *, uint64_t *) \
    X(list_processes, nvmlDeviceGetComputeRunningProcesses_v3, true, void *, unsigned *, void *)

struct Nvml {
    void *device;
    int max_clock_mhz; // read once, since that takes milliseconds
#define X(name, symbol, optional, ...) int (*name)(__VA_ARGS__);
    NVML_FUNCTIONS(X)
#undef X
};

static const Symbol symbols[] = {
#define X(name, symbol, optional, ...) {#symbol, offsetof(Nvml, name), optional},
    NVML_FUNCTIONS(X)
#undef X
};

// The gravest first. Being idle, or held to application clocks, is not throttling.
static const struct {
    uint64_t bits;
    const char *name;
} throttle_reasons[] = {
    {0x80, "power brake"}, {0x60, "temperature"}, {0x08, "hardware slowdown"}, {0x04, "power cap"}};

static int read_number(const Nvml *nvml, int (*query)(void *, int, unsigned *), int which) {
    unsigned value = 0;
    return query && query(nvml->device, which, &value) == 0 ? (int)value : 0;
}

Nvml *nvml_open(Arena *arena, const char *bus) {
    const char *chosen = getenv("STROP_NVML");
    void *library = dlopen(chosen && *chosen ? chosen : "libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    Nvml *nvml = ARENA_NEW(arena, Nvml);
    if (!library || symbols_resolve(library, symbols, COUNT_OF(symbols), nvml) ||
        nvml->initialise())
        return NULL;
    if (!nvml->get_reasons)
        nvml->get_reasons = nvml->get_old_reasons;
    if (nvml->find(bus, &nvml->device)) {
        nvml_close(nvml);
        return NULL;
    }
    nvml->max_clock_mhz = read_number(nvml, nvml->get_max_clock, CLOCK_SM);
    return nvml;
}

void nvml_close(Nvml *nvml) {
    if (nvml)
        nvml->shut_down();
}

static double read_watts(const Nvml *nvml, int (*query)(void *, unsigned *)) {
    unsigned milliwatts = 0;
    return query(nvml->device, &milliwatts) == 0 ? milliwatts / 1000.0 : 0;
}

static const char *read_throttling(const Nvml *nvml) {
    uint64_t bits = 0;
    if (nvml->get_reasons && nvml->get_reasons(nvml->device, &bits) == 0)
        for (int i = 0; i < COUNT_OF(throttle_reasons); i++)
            if (bits & throttle_reasons[i].bits)
                return throttle_reasons[i].name;
    return NULL;
}

// Only counted: in a container the ids are another namespace's. One of them is this process.
static int count_others(const Nvml *nvml) {
    unsigned count = 0;
    bool any = nvml->list_processes &&
               nvml->list_processes(nvml->device, &count, NULL) == STATUS_TOO_SMALL && count;
    return any ? (int)count - 1 : 0;
}

void nvml_read(const Nvml *nvml, DeviceHealth *health) {
    *health = (DeviceHealth){
        .clock_mhz = read_number(nvml, nvml->get_clock, CLOCK_SM),
        .max_clock_mhz = nvml->max_clock_mhz,
        .memory_clock_mhz = read_number(nvml, nvml->get_clock, CLOCK_MEMORY),
        .temperature = read_number(nvml, nvml->get_temperature, SENSOR_GPU),
        .power_watts = read_watts(nvml, nvml->get_power),
        .power_limit_watts = read_watts(nvml, nvml->get_power_limit),
        .throttled = read_throttling(nvml),
        .other_processes = count_others(nvml),
    };
}
