// A device that holds tensors and runs kernel images: a CUDA GPU, or the host's cores.
//
// Work runs in the order of the calls. It may be queued, so a kernel's failure can come from any
// later call, at the latest from one that returns data or waits. After ERROR_FAULT or ERROR_TIMEOUT
// the device is *lost*: every call repeats the error, and only a new process gets a sound one.
//
// One thread uses a device, and a process opens one at a time.
#pragma once

#include "base/fill.h"
#include "base/image.h"

typedef struct Device Device;
typedef struct DeviceKernel DeviceKernel;
typedef uint64_t DeviceAddress; // on the CPU, a pointer

typedef enum { DEVICE_CPU, DEVICE_CUDA } DeviceKind;

typedef struct {
    DeviceKind kind;
    int index;      // which GPU
    double timeout; // seconds for one launch; 0 for no limit
} DeviceOptions;

typedef struct {
    DeviceKind kind;
    char name[256];
    int processors; // SMs, or the CPU's threads
    size_t memory_bytes;
    size_t cache_bytes; // the last level
    bool guard_pages;   // without them, only canaries find strays
    // The rest is for CUDA.
    int device_count;   // of GPUs that the driver sees
    int architecture;   // 90
    int driver_version; // 13000
    int shared_limit;   // bytes per program
    int thread_limit;   // per program
    int register_limit; // per program
    int grid_limit[3];
    bool tensor_maps;
    bool all_memory_maps;    // the driver also makes those that span all memory
    double bytes_per_second; // the memory's rated peak
    char bus[32];            // the PCI address
} DeviceProperties;

// Both initialise the driver, but only `device_open` makes a context. ERROR_MISSING says what the
// machine lacks.
MUST_CHECK bool device_probe(const DeviceOptions *options, DeviceProperties *properties,
                             Error *error);
MUST_CHECK Device *device_open(const DeviceOptions *options, Error *error);
// Frees its buffers and kernels too.
void device_close(Device *device);
const DeviceProperties *device_properties(const Device *device);
bool device_is_lost(const Device *device);
MUST_CHECK bool device_wait(Device *device, Error *error);

// ---- Memory

// A guarded buffer lies between unmapped pages, against the one named. Canaries fill the rest of
// its pages, so a stray write is found on both sides, but a stray read only on the guarded one.
typedef enum { GUARD_NONE, GUARD_END, GUARD_START } Guard;

typedef struct {
    DeviceAddress address; // aligned to 16 bytes, and to the size's own alignment up to 256
    size_t bytes;
} DeviceBuffer;

// The contents are undefined. ERROR_MISSING when memory runs out.
MUST_CHECK DeviceBuffer *device_allocate(Device *device, size_t bytes, Guard guard, Error *error);
// Unguarded memory that another process on the same GPU can map, all `mapped_bytes` of it, through
// `descriptor`, which the caller closes. It is -1 if the device cannot share its memory.
MUST_CHECK DeviceBuffer *device_allocate_shared(Device *device, size_t bytes, int *descriptor,
                                                size_t *mapped_bytes, Error *error);
void device_free(Device *device, DeviceBuffer *buffer); // accepts NULL
// Moves a guarded buffer against its other guard. If that changes `address`, the contents are lost.
MUST_CHECK bool device_place(Device *device, DeviceBuffer *buffer, Guard guard, Error *error);

enum { SPARSE_GRANULE_BYTES = 2 << 20 };

// A range of addresses in which only the listed granules have memory. It lasts as long as the
// process.
MUST_CHECK bool device_map_sparse(Device *device, size_t bytes, const size_t *granules, int count,
                                  DeviceAddress *start, Error *error);

typedef struct {
    int buffer;     // an index into those checked; -1 if all canaries are whole
    int64_t offset; // of the nearest changed byte, from the buffer's start; negative if before it
} Stray;

// Repairs what it finds, so the device stays usable.
MUST_CHECK bool device_check_canaries(Device *device, DeviceBuffer *const *buffers, int count,
                                      Stray *stray, Error *error);

MUST_CHECK bool device_fill(Device *device, DeviceAddress to, DType dtype, size_t count,
                            const Fill *fill, Error *error);
MUST_CHECK bool device_copy(Device *device, DeviceAddress to, DeviceAddress from, size_t bytes,
                            Error *error);
MUST_CHECK bool device_upload(Device *device, DeviceAddress to, const void *from, size_t bytes,
                              Error *error);
MUST_CHECK bool device_download(Device *device, void *to, DeviceAddress from, size_t bytes,
                                Error *error);
// Downloads the elements at `indices`, packed. Both `to` and `indices` are on the host.
MUST_CHECK bool device_gather(Device *device, void *to, DeviceAddress from, int element_bytes,
                              const uint64_t *indices, size_t count, Error *error);

// ---- Comparing

// Element i passes if its bits are the expected ones, if both values are NaN, or if both are finite
// and |actual - expected| <= bound_scale * bounds[i] + absolute + relative * |expected|.
typedef struct {
    size_t count;
    DType dtype; // of `actual` and `expected`
    DeviceAddress actual, expected;
    DeviceAddress bounds; // 0 for none; an infinite bound passes anything
    DType bound_dtype;    // any float type
    double bound_scale, absolute, relative;
    bool bitwise; // only the same bits pass
    // Optional, a byte per element: where it is 0, only the same bits pass.
    DeviceAddress written;
} Comparison;

typedef struct {
    uint64_t count;
    // The failure that is furthest outside its bound, as a ratio; the first among equals.
    uint64_t worst_index;
    uint64_t actual_bits, expected_bits;
    double bound;
} Mismatches;

MUST_CHECK bool device_compare(Device *device, const Comparison *comparison, Mismatches *mismatches,
                               Error *error);

// ---- Kernels

// `entry` is for the CPU, and NULL otherwise. The image must outlive the kernel. Fails with
// ERROR_PRUNED past a limit of the device, ERROR_COMPILE if the driver refuses the PTX, and
// ERROR_MISSING if the driver is too old for the image.
MUST_CHECK DeviceKernel *device_load(Device *device, const KernelImage *image, HostEntry entry,
                                     Error *error);
void device_unload(Device *device, DeviceKernel *kernel); // accepts NULL

typedef struct {
    DeviceKernel *kernel;
    const uint64_t *values; // from `parameters_bind`; read during the call only
    int64_t grid[3];        // all three are set; an empty grid runs nothing
} Launch;

// ERROR_PRUNED if the grid, the registers or a tensor map are past the device's limits.
MUST_CHECK bool device_launch(Device *device, const Launch *launch, Error *error);

// ---- Timing
//
// Queue any mix of `device_sample` and untimed work (`device_copy`, `device_flush_cache`,
// `device_launch`), then collect the times.

// "cupti", "events" (which read about 2 us high) or "clock". The first call starts the timer.
const char *device_timer(Device *device);
// Why the timer is "events"; otherwise NULL.
const char *device_timer_problem(Device *device);
// Evicts the last-level cache by reading, which leaves no dirty lines for a kernel to pay for.
MUST_CHECK bool device_flush_cache(Device *device, Error *error);
// One sample: the summed durations of these launches.
MUST_CHECK bool device_sample(Device *device, const Launch *launches, int count, Error *error);
// Waits, then gives the `count` samples queued since the last collection. ERROR_SYSTEM if the timer
// lost records; the batch can be repeated.
MUST_CHECK bool device_collect(Device *device, double *microseconds, int count, Error *error);

// Replays the launches back to back in a CUDA graph, after flushing the cache, and waits. The time
// is that of them all, between two events. They must each have run before, and the timer above must
// not have been started, since CUPTI would hold them apart. ERROR_MISSING without graphs.
MUST_CHECK bool device_time_graph(Device *device, const Launch *launches, int count,
                                  double *microseconds, Error *error);

// Read from NVML; a number that it does not give is 0.
typedef struct {
    int clock_mhz, max_clock_mhz, memory_clock_mhz;
    int temperature;
    double power_watts, power_limit_watts;
    const char *throttled; // "power cap", "temperature", ...; NULL if it is not
    int other_processes;   // that compute on this GPU
} DeviceHealth;

// False without NVML, and on the CPU.
bool device_health(Device *device, DeviceHealth *health);

// ---- Hardware counters

// name, key in results
#define COUNTERS(X)                        \
    X(DRAM_READ, "dram_read_bytes")        \
    X(DRAM_WRITTEN, "dram_written_bytes")  \
    X(L2_HITS, "l2_hit_percent")           \
    X(TENSOR_CORES, "tensor_core_percent") \
    X(OCCUPANCY, "occupancy_percent")

enum {
#define X(name, key) COUNTER_##name,
    COUNTERS(X)
#undef X
        COUNTER_COUNT
};

// Counting takes several passes over the same work. Each is prepared, uncounted, then launched.
typedef struct {
    bool (*prepare)(void *context, Error *error);
    bool (*launch)(void *context, Error *error);
    void *context;
} Replay;

// No samples may be queued. ERROR_MISSING says why there are no counters, often for want of
// permission; the device stays usable.
MUST_CHECK bool device_count(Device *device, const Replay *replay, double values[COUNTER_COUNT],
                             Error *error);
