// The cuda device's state, shared by its memory (memory.c), its timers (timer.c) and the rest.
// Everything goes to the default stream, which keeps the order of the calls.
#pragma once

#include "launcher/backend.h"
#include "launcher/cuda/kernel.h"
#include "launcher/cuda/nvml.h"

typedef enum { TIMER_NOT_STARTED, TIMER_CUPTI, TIMER_EVENTS } TimerKind;

typedef struct {
    TimerKind kind;
    // For each launch since the last collection: its sample, or -1. Events note only timed ones.
    LIST(int) launches;
    LIST(double) durations;
    LIST(CudaHandle) events; // two for each launch; reused
} Timer;

typedef struct {
    Device base;
    Driver driver;
    int ordinal;
    CudaHandle context;
    CudaHandle utility_module, utility_kernels[UTILITY_COUNT], delay;
    int pending_launches;    // of images, since the last wait
    DeviceBuffer *workspace; // for the kernels that ask for one
    Timer timer;
    Nvml *nvml;
    bool nvml_tried;
} CudaDevice;

// Whether the driver may be called to release something. It would block behind a hung kernel, and
// after a fault the end of the process releases everything.
bool cuda_can_release(Device *device);
// Launches one of our own kernels, which take one parameter.
MUST_CHECK bool cuda_launch_own(CudaDevice *cuda, CudaHandle function, unsigned programs,
                                unsigned threads, const void *parameter, Error *error);

// Does what must come before the launch, on the default stream.
MUST_CHECK CudaKernel *cuda_prepare_launch(CudaDevice *cuda, const Launch *launch, Error *error);

bool cuda_map(Device *device, Allocation *allocation, Error *error);
bool cuda_reserve(Device *device, size_t bytes, DeviceAddress *start, Error *error);
bool cuda_commit(Device *device, DeviceAddress granule, Error *error);
void cuda_unmap(Device *device, const Allocation *allocation);
bool cuda_copy(Device *device, DeviceAddress to, DeviceAddress from, size_t bytes, Error *error);
bool cuda_upload(Device *device, DeviceAddress to, const void *from, size_t bytes, Error *error);
bool cuda_download(Device *device, void *to, DeviceAddress from, size_t bytes, Error *error);

const char *timer_start(Device *device);
void timer_stop(CudaDevice *cuda);
// Every launch stands between these two, with its sample or -1.
MUST_CHECK bool timer_before_launch(CudaDevice *cuda, int sample, Error *error);
MUST_CHECK bool timer_after_launch(CudaDevice *cuda, int sample, Error *error);
bool timer_collect(Device *device, Error *error);
// Keeps the GPU busy while the host queues an event, a launch and another event.
MUST_CHECK bool timer_delay(CudaDevice *cuda, Error *error);

bool cuda_time_graph(Device *device, const Launch *launches, int count, double *microseconds,
                     Error *error);
