// Times launches with CUPTI where it works, and with CUDA events elsewhere.
#include "launcher/cuda/cuda.h"
#include "launcher/cuda/cupti.h"

// About 30 us: enough for the host to queue an event, a launch and another event.
static const int64_t delay_cycles = 50000;

bool timer_delay(CudaDevice *cuda, Error *error) {
    return cuda_launch_own(cuda, cuda->delay, 1, 1, &delay_cycles, error);
}

// Some machines let CUPTI start and then give no records, so it has to time something first.
static bool cupti_proves_itself(CudaDevice *cuda, Error *error) {
    TRY(device_wait(&cuda->base, error) && cupti_start(cuda->driver.version, error));
    double microseconds;
    if (timer_delay(cuda, error) && device_wait(&cuda->base, error) &&
        cupti_take(&microseconds, 1, error))
        return true;
    cupti_stop();
    return false;
}

const char *timer_start(Device *device) {
    CudaDevice *cuda = (CudaDevice *)device;
    if (cuda->timer.kind == TIMER_NOT_STARTED) {
        Error problem;
        cuda->timer.kind = cupti_proves_itself(cuda, &problem) ? TIMER_CUPTI : TIMER_EVENTS;
        if (cuda->timer.kind == TIMER_EVENTS)
            device->timer_problem = arena_string(&device->arena, problem.message);
    }
    return cuda->timer.kind == TIMER_CUPTI ? "cupti" : "events";
}

void timer_stop(CudaDevice *cuda) {
    if (cuda->timer.kind == TIMER_CUPTI)
        cupti_stop();
    for (int i = 0; i < cuda->timer.events.count; i++)
        cuda->driver.destroy_event(cuda->timer.events.items[i]);
}

static bool record_event(CudaDevice *cuda, int index, Error *error) {
    Timer *timer = &cuda->timer;
    if (index == timer->events.count) {
        CudaHandle event;
        TRY(DRIVER_CALL(&cuda->driver, create_event, &event, 0));
        LIST_PUSH(&cuda->base.arena, &timer->events, event);
    }
    return DRIVER_CALL(&cuda->driver, record_event, timer->events.items[index], NULL);
}

bool timer_before_launch(CudaDevice *cuda, int sample, Error *error) {
    if (cuda->timer.kind != TIMER_EVENTS || sample < 0)
        return true;
    return timer_delay(cuda, error) && record_event(cuda, 2 * cuda->timer.launches.count, error);
}

bool timer_after_launch(CudaDevice *cuda, int sample, Error *error) {
    Timer *timer = &cuda->timer;
    if (timer->kind != TIMER_CUPTI && sample < 0)
        return true;
    TRY(timer->kind == TIMER_CUPTI || record_event(cuda, 2 * timer->launches.count + 1, error));
    LIST_PUSH(&cuda->base.arena, &timer->launches, sample);
    LIST_PUSH(&cuda->base.arena, &timer->durations, 0);
    return true;
}

static bool read_events(CudaDevice *cuda, int count, Error *error) {
    CudaHandle *event = cuda->timer.events.items;
    for (int i = 0; i < count; i++, event += 2) {
        float milliseconds;
        TRY(DRIVER_CALL(&cuda->driver, get_elapsed, &milliseconds, event[0], event[1]));
        cuda->timer.durations.items[i] = 1000.0 * milliseconds;
    }
    return true;
}

bool timer_collect(Device *device, Error *error) {
    CudaDevice *cuda = (CudaDevice *)device;
    Timer *timer = &cuda->timer;
    int count = timer->launches.count;
    timer->launches.count = timer->durations.count = 0;
    TRY(timer->kind == TIMER_CUPTI ? cupti_take(timer->durations.items, count, error)
                                   : read_events(cuda, count, error));
    for (int i = 0; i < count; i++)
        if (timer->launches.items[i] >= 0)
            device->samples.items[timer->launches.items[i]] += timer->durations.items[i];
    return true;
}
