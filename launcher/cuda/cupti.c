#include "launcher/cuda/cupti.h"

#include "base/toolkit.h"
#include "launcher/cuda/symbols.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

enum { BUFFER_BYTES = 256 << 10 };

typedef void RequestBuffer(uint8_t **buffer, size_t *bytes, size_t *max_records);
typedef void ReturnBuffer(void *context, uint32_t stream, uint8_t *buffer, size_t bytes,
                          size_t valid_bytes);
typedef void Subscriber(void *user, int domain, uint32_t id, const void *data);

#define CUPTI_FUNCTIONS(X)                                                               \
    X(subscribe, cuptiSubscribe, void **, Subscriber *, void *)                          \
    X(unsubscribe, cuptiUnsubscribe, void *)                                             \
    X(register_buffers, cuptiActivityRegisterCallbacks, RequestBuffer *, ReturnBuffer *) \
    X(enable, cuptiActivityEnable, int)                                                  \
    X(disable, cuptiActivityDisable, int)                                                \
    X(flush, cuptiActivityFlushAll, uint32_t)                                            \
    X(next_record, cuptiActivityGetNextRecord, uint8_t *, size_t, CuptiKernelRecord **)  \
    X(get_error_text, cuptiGetResultString, int, const char **)

typedef struct {
#define X(name, symbol, ...) int (*name)(__VA_ARGS__);
    CUPTI_FUNCTIONS(X)
#undef X
} Cupti;

static const Symbol symbols[] = {
#define X(name, symbol, ...) {#symbol, offsetof(Cupti, name), false},
    CUPTI_FUNCTIONS(X)
#undef X
};

// CUPTI's callbacks carry no pointer of ours, and may come on its own thread.
static struct {
    Cupti cupti;
    void *subscription;
    pthread_mutex_t lock; // over the rest
    Arena arena;
    LIST(CuptiKernelRecord) records;
} trace = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void request_buffer(uint8_t **buffer, size_t *bytes, size_t *max_records) {
    *buffer = malloc(BUFFER_BYTES);
    *bytes = *buffer ? BUFFER_BYTES : 0;
    *max_records = 0;
}

static void return_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t bytes,
                          size_t valid_bytes) {
    (void)context, (void)stream, (void)bytes;
    pthread_mutex_lock(&trace.lock);
    CuptiKernelRecord *record = NULL;
    while (valid_bytes && trace.cupti.next_record(buffer, valid_bytes, &record) == 0)
        if (record->kind == CUPTI_KIND_KERNEL)
            LIST_PUSH(&trace.arena, &trace.records, *record);
    pthread_mutex_unlock(&trace.lock);
    free(buffer);
}

// Subscribing is only how one learns that a profiler or a debugger is there first.
static void ignore_callback(void *user, int domain, uint32_t id, const void *data) {
    (void)user, (void)domain, (void)id, (void)data;
}

static bool start_with(const char *path, Error *error) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    TRY(library);
    const Cupti *cupti = &trace.cupti;
    const char *missing = symbols_resolve(library, symbols, COUNT_OF(symbols), &trace.cupti);
    if (missing)
        return fail(error, ERROR_MISSING, "%s lacks %s", path, missing);
    void *subscription = NULL;
    int status = cupti->subscribe(&subscription, ignore_callback, NULL);
    if (!status) {
        trace.subscription = subscription;
        status = cupti->register_buffers(request_buffer, return_buffer);
    }
    if (!status)
        status = cupti->enable(CUPTI_KIND_KERNEL);
    if (!status)
        return true;
    const char *text = "unknown error";
    cupti->get_error_text(status, &text);
    cupti_stop();
    return fail(error, ERROR_MISSING, "%s does not start: %s", path, text);
}

bool cupti_start(int driver_version, Error *error) {
    Arena arena = {0};
    PathList paths = toolkit_find_library(&arena, TOOLKIT_CUPTI, driver_version);
    bool started = fail(error, ERROR_MISSING, "no libcupti for CUDA %d or earlier was found",
                        driver_version / 1000);
    for (int i = 0; i < paths.count && !started; i++)
        started = start_with(paths.items[i], error);
    arena_release(&arena);
    return started;
}

void cupti_stop(void) {
    if (!trace.subscription)
        return;
    trace.cupti.disable(CUPTI_KIND_KERNEL);
    trace.cupti.flush(CUPTI_FLUSH_FORCED);
    trace.cupti.unsubscribe(trace.subscription);
    trace.subscription = NULL;
    pthread_mutex_lock(&trace.lock);
    arena_release(&trace.arena);
    trace.records = (__typeof__(trace.records)){0};
    pthread_mutex_unlock(&trace.lock);
}

static int compare_records(const void *left, const void *right) {
    // By difference, which survives the counter wrapping.
    return (int32_t)(((const CuptiKernelRecord *)left)->correlation -
                     ((const CuptiKernelRecord *)right)->correlation);
}

static bool read_durations(double *microseconds, int count, Error *error) {
    if (trace.records.count != count)
        return fail(error, ERROR_SYSTEM, "CUPTI gave %d records for %d launches",
                    trace.records.count, count);
    if (count)
        qsort(trace.records.items, (size_t)count, sizeof(CuptiKernelRecord), compare_records);
    for (int i = 0; i < count; i++) {
        const CuptiKernelRecord *record = &trace.records.items[i];
        if (!record->start || record->end < record->start)
            return fail(error, ERROR_SYSTEM, "CUPTI gave a record without valid times");
        microseconds[i] = (double)(record->end - record->start) / 1000;
    }
    return true;
}

bool cupti_take(double *microseconds, int count, Error *error) {
    // Forced, so that no record of this batch can turn up in the next.
    trace.cupti.flush(CUPTI_FLUSH_FORCED);
    pthread_mutex_lock(&trace.lock);
    bool ok = read_durations(microseconds, count, error);
    trace.records.count = 0;
    pthread_mutex_unlock(&trace.lock);
    return ok;
}
