// What a kind of device must provide. The rest of launcher/device.h is written once on top of it.
#pragma once

#include "launcher/utility_kernels.h"

typedef struct Allocation {
    DeviceBuffer buffer; // first, so that a buffer's address is its allocation's
    Guard guard;
    DeviceAddress start; // of the accessible memory around the buffer
    size_t mapped_bytes;
    size_t guard_bytes; // of reserved addresses on each side
    int *descriptor;    // if set, `map` makes the memory shareable, and sets this
    struct Allocation *next;
} Allocation;

// A backend's own kernel starts with this.
struct DeviceKernel {
    const KernelImage *image;
    DeviceKernel *next;
};

typedef struct {
    size_t device_bytes, kernel_bytes; // of the backend's own structures
    bool (*probe)(int index, DeviceProperties *properties, Error *error);
    // `close` and `unload` must accept what a failed `open` or `load` left.
    bool (*open)(Device *device, int index, Error *error);
    void (*close)(Device *device);
    bool (*wait)(Device *device, Error *error);

    // Makes at least `mapped_bytes` accessible, and sets `start` and both sizes to what it did.
    bool (*map)(Device *device, Allocation *allocation, Error *error);
    void (*unmap)(Device *device, const Allocation *allocation);
    // For sparse memory: addresses aligned to a granule, and then memory for one granule of them.
    bool (*reserve)(Device *device, size_t bytes, DeviceAddress *start, Error *error);
    bool (*commit)(Device *device, DeviceAddress granule, Error *error);
    bool (*copy)(Device *device, DeviceAddress to, DeviceAddress from, size_t bytes, Error *error);
    bool (*upload)(Device *device, DeviceAddress to, const void *from, size_t bytes, Error *error);
    bool (*download)(Device *device, void *to, DeviceAddress from, size_t bytes, Error *error);
    // Adds the utility kernel's result to the Tally at `utility->tally`.
    bool (*run_utility)(Device *device, const UtilityKernel *utility, Error *error);

    bool (*load)(Device *device, DeviceKernel *kernel, HostEntry entry, Error *error);
    void (*unload)(Device *device, DeviceKernel *kernel);
    // The grid is not empty. Unless `sample` is -1, the duration counts towards that sample.
    bool (*launch)(Device *device, const Launch *launch, int sample, Error *error);

    const char *(*timer)(Device *device);
    // Adds the durations that are still outstanding to `device->samples`. The device is idle.
    bool (*collect)(Device *device, Error *error);
    bool (*time_graph)(Device *device, const Launch *launches, int count, double *microseconds,
                       Error *error);
    bool (*health)(Device *device, DeviceHealth *health);
    bool (*count)(Device *device, const Replay *replay, double *values, Error *error);
} Backend;

// A backend's own device starts with this.
struct Device {
    const Backend *backend;
    DeviceProperties properties;
    double timeout;
    Error loss; // ERROR_NONE while the device is sound
    Arena arena;
    Allocation *allocations;
    DeviceKernel *kernels;
    DeviceBuffer *tally;
    DeviceBuffer *flush; // made on first use
    size_t flush_bytes;
    const char *timer_problem;
    LIST(double) samples; // microseconds
};

extern const Backend cpu_backend, cuda_backend;

// Every call into a backend that can fail goes through this: it refuses a lost device, and notes
// when one becomes lost.
#define BACKEND_CALL(device, operation, ...) \
    (device_check_sound(device, error) &&    \
     ((device)->backend->operation(device, __VA_ARGS__) || device_note_failure(device, error)))
bool device_check_sound(const Device *device, Error *error);
bool device_note_failure(Device *device, const Error *error); // returns false

MUST_CHECK bool device_run_utility(Device *device, UtilityKernel utility, Error *error);
MUST_CHECK bool device_tally_utility(Device *device, UtilityKernel utility, Tally *tally,
                                     Error *error);
MUST_CHECK bool device_clear_tally(Device *device, Error *error);
MUST_CHECK bool device_read_tally(Device *device, Tally *tally, Error *error);

// "byte 4112 of a buffer of 4096 bytes", or NULL if the address is near none.
const char *device_describe_address(Device *device, DeviceAddress address);
