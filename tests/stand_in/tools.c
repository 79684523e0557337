// CUPTI and NVML.
#include "launcher/cuda/cupti.h"
#include "tests/stand_in/stand_in.h"

#include <string.h>

// Real records are longer than the part that strop declares, and a buffer holds only so many.
enum { RECORD_BYTES = 208, RECORDS_PER_BUFFER = 7 };

static struct {
    void (*request)(uint8_t **buffer, size_t *bytes, size_t *max_records);
    void (*give_back)(void *context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t valid);
    bool enabled;
    uint8_t *buffer;
    size_t bytes, records;
    uint32_t correlation;
} trace;

EXPORTED cuptiActivityFlushAll(uint32_t flags) {
    if (trace.buffer)
        trace.give_back(NULL, 0, trace.buffer, trace.bytes, trace.records * RECORD_BYTES);
    trace.buffer = NULL;
    trace.records = 0;
    return 0;
}

// The newest record goes first, since CUPTI promises no order.
void trace_kernel(uint64_t start, uint64_t end) {
    if (!trace.enabled || setting("LOSE_RECORDS", 0))
        return;
    if (!trace.buffer)
        trace.request(&trace.buffer, &trace.bytes, &(size_t){0});
    memmove(trace.buffer + RECORD_BYTES, trace.buffer, trace.records++ * RECORD_BYTES);
    *(CuptiKernelRecord *)trace.buffer = (CuptiKernelRecord){.kind = CUPTI_KIND_KERNEL,
                                                             .start = start,
                                                             .end = end,
                                                             .correlation = trace.correlation += 3};
    if (trace.records == RECORDS_PER_BUFFER)
        cuptiActivityFlushAll(0);
}

EXPORTED cuptiSubscribe(void **subscription, void *callback, void *user) {
    MAY_FAIL();
    *subscription = &trace;
    return 0;
}

EXPORTED cuptiUnsubscribe(void *subscription) {
    return 0;
}

EXPORTED cuptiActivityRegisterCallbacks(__typeof__(trace.request) request,
                                        __typeof__(trace.give_back) give_back) {
    trace.request = request;
    trace.give_back = give_back;
    return 0;
}

EXPORTED cuptiActivityEnable(int kind) {
    trace.enabled = kind == CUPTI_KIND_KERNEL;
    return 0;
}

EXPORTED cuptiActivityDisable(int kind) {
    trace.enabled = false;
    return 0;
}

EXPORTED cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_bytes, uint8_t **record) {
    *record = *record ? *record + RECORD_BYTES : buffer;
    return *record >= buffer + valid_bytes;
}

EXPORTED cuptiGetResultString(int status, const char **text) {
    *text = "another profiler is attached";
    return 0;
}

EXPORTED nvmlInit_v2(void) {
    return 0;
}

EXPORTED nvmlShutdown(void) {
    return 0;
}

EXPORTED nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **device) {
    return strcmp(bus, "0000:01:00.0") != 0;
}

EXPORTED nvmlDeviceGetClockInfo(void *device, int clock, unsigned *mhz) {
    *mhz = 1000 + (unsigned)clock;
    return 0;
}

EXPORTED nvmlDeviceGetMaxClockInfo(void *device, int clock, unsigned *mhz) {
    *mhz = 2000;
    return 0;
}

EXPORTED nvmlDeviceGetPowerUsage(void *device, unsigned *milliwatts) {
    enum { NOT_SUPPORTED = 3 };
    return NOT_SUPPORTED;
}

EXPORTED nvmlDeviceGetEnforcedPowerLimit(void *device, unsigned *milliwatts) {
    *milliwatts = 700000;
    return 0;
}

// Only the older spelling.
EXPORTED nvmlDeviceGetCurrentClocksThrottleReasons(void *device, uint64_t *bits) {
    *bits = (uint64_t)setting("THROTTLE", 0);
    return 0;
}
