// The host's cores as a device. Everything runs at once, so there is never anything to wait for.
#include "base/file.h"
#include "base/process.h"
#include "launcher/backend.h"
#include "launcher/cpu/programs.h"

#include <errno.h>
#include <omp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    UTILITY_RUN_UNITS = 1 << 15,
    SCRATCH_ALIGNMENT = 64,
    // A server's shared cache can take a tenth of a second to read, which no sample is worth.
    MAX_FLUSH_BYTES = 32 << 20,
};

typedef struct {
    DeviceKernel base;
    HostEntry entry;
    char *scratch;
    size_t scratch_stride;
} CpuKernel;

// From "key : value"; NULL if there is none.
static const char *value_of(Arena *arena, const char *text, const char *key) {
    const char *line = text ? strstr(text, key) : NULL;
    const char *value = line ? strstr(line, ": ") : NULL;
    return value ? arena_substring(arena, value + 2, strcspn(value + 2, "\n")) : NULL;
}

// An Arm processor has only numbers for its maker and its model.
static void read_name(char *name, size_t capacity) {
    Arena arena = {0};
    const char *text = file_read(&arena, "/proc/cpuinfo", 1 << 24, NULL, &(Error){0});
    const char *model = value_of(&arena, text, "model name");
    const char *maker = value_of(&arena, text, "CPU implementer");
    const char *part = value_of(&arena, text, "CPU part");
    if (!model && maker && part)
        model = arena_format(&arena, "Arm CPU %s-%s", maker, part);
    snprintf(name, capacity, "%s", model ? model : "CPU");
    arena_release(&arena);
}

static bool cpu_probe(int index, DeviceProperties *properties, Error *error) {
    (void)index, (void)error;
    read_name(properties->name, sizeof properties->name);
    int cores = process_core_count();
    long cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
    properties->processors = cores < omp_get_max_threads() ? cores : omp_get_max_threads();
    properties->memory_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();
    properties->cache_bytes = cache > 0 ? (size_t)cache : MAX_FLUSH_BYTES / 2;
    properties->guard_pages = true;
    // A GPU's limits, so that a spec means the same on both.
    memcpy(properties->grid_limit, (int[]){INT32_MAX, 65535, 65535}, sizeof properties->grid_limit);
    return true;
}

static bool cpu_open(Device *device, int index, Error *error) {
    (void)index, (void)error;
    size_t twice = 2 * device->properties.cache_bytes;
    device->flush_bytes = twice < MAX_FLUSH_BYTES ? twice : MAX_FLUSH_BYTES;
    return true;
}

static void cpu_close(Device *device) {
    (void)device;
}

static bool cpu_nothing_pending(Device *device, Error *error) {
    (void)device, (void)error;
    return true;
}

static void cpu_unmap(Device *device, const Allocation *allocation) {
    (void)device;
    munmap(utility_pointer(allocation->start - allocation->guard_bytes),
           allocation->mapped_bytes + 2 * allocation->guard_bytes);
}

static bool cpu_reserve(Device *device, size_t bytes, DeviceAddress *start, Error *error) {
    (void)device;
    void *reserved = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *start = (DeviceAddress)reserved;
    return reserved != MAP_FAILED || fail(error, ERROR_MISSING, "%s", strerror(errno));
}

static bool cpu_commit(Device *device, DeviceAddress granule, Error *error) {
    (void)device;
    return mprotect(utility_pointer(granule), SPARSE_GRANULE_BYTES, PROT_READ | PROT_WRITE) == 0 ||
           fail(error, ERROR_MISSING, "%s", strerror(errno));
}

static bool cpu_map(Device *device, Allocation *allocation, Error *error) {
    size_t page = (size_t)getpagesize();
    allocation->mapped_bytes = (allocation->mapped_bytes + page - 1) / page * page;
    char *reserved = mmap(NULL, allocation->mapped_bytes + 2 * allocation->guard_bytes, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED)
        return fail(error, ERROR_MISSING, "%s", strerror(errno));
    char *start = reserved + allocation->guard_bytes;
    allocation->start = (DeviceAddress)start;
    if (mprotect(start, allocation->mapped_bytes, PROT_READ | PROT_WRITE) == 0)
        return true;
    fail(error, ERROR_MISSING, "%s", strerror(errno));
    cpu_unmap(device, allocation);
    return false;
}

static bool cpu_upload(Device *device, DeviceAddress to, const void *from, size_t bytes,
                       Error *error) {
    (void)device, (void)error;
    memmove(utility_pointer(to), from, bytes);
    return true;
}

static bool cpu_copy(Device *device, DeviceAddress to, DeviceAddress from, size_t bytes,
                     Error *error) {
    return cpu_upload(device, to, utility_pointer(from), bytes, error);
}

static bool cpu_download(Device *device, void *to, DeviceAddress from, size_t bytes, Error *error) {
    return cpu_copy(device, (DeviceAddress)to, from, bytes, error);
}

static bool cpu_run_utility(Device *device, const UtilityKernel *utility, Error *error) {
    (void)error;
    const FillKernel *fill = &utility->fill;
    if (utility->kind == UTILITY_FILL && fill->fill.kind != FILL_CONSTANT) {
        // The same formula, vectorised.
        fill_elements(&fill->fill, fill->dtype, 0, fill->count, utility_pointer(fill->to));
        return true;
    }
    Tally *total = utility_pointer(utility->tally);
    uint64_t count = total->count, key = total->key, units = utility->units;
#pragma omp parallel for num_threads(device->properties.processors) if (units > UTILITY_RUN_UNITS) \
    reduction(+ : count) reduction(max : key)
    for (uint64_t first = 0; first < units; first += UTILITY_RUN_UNITS) {
        uint64_t end = units - first < UTILITY_RUN_UNITS ? units : first + UTILITY_RUN_UNITS;
        Tally tally = utility_run(utility, (UnitRange){first, end, 1});
        count += tally.count;
        key = tally.key > key ? tally.key : key;
    }
    // Clearing the tally is itself a utility kernel.
    if (utility->kind != UTILITY_FILL)
        *total = (Tally){count, key};
    return true;
}

static bool cpu_load_kernel(Device *device, DeviceKernel *base, HostEntry entry, Error *error) {
    CpuKernel *kernel = (CpuKernel *)base;
    if (!entry)
        return fail(error, ERROR_INTERNAL, "the cpu device was given no entry point");
    kernel->entry = entry;
    kernel->scratch_stride =
        (base->image->scratch_bytes / SCRATCH_ALIGNMENT + 1) * SCRATCH_ALIGNMENT;
    kernel->scratch = aligned_alloc(SCRATCH_ALIGNMENT,
                                    kernel->scratch_stride * (size_t)device->properties.processors);
    return kernel->scratch ||
           fail(error, ERROR_PRUNED, "cannot allocate %zu bytes of working memory for each thread",
                kernel->scratch_stride);
}

static void cpu_unload_kernel(Device *device, DeviceKernel *kernel) {
    (void)device;
    free(((CpuKernel *)kernel)->scratch);
}

static bool explain(Device *device, const Ending *ending, Error *error) {
    const char *program = arena_format(&device->arena, "program (%d, %d, %d)", ending->program[0],
                                       ending->program[1], ending->program[2]);
    if (ending->kind == ENDING_TIMEOUT)
        return fail(error, ERROR_TIMEOUT, "the launch did not finish within %g s: %s was running",
                    device->timeout, program);
    if (ending->kind == ENDING_ASSERTION)
        return fail(error, ERROR_FAULT, "a device assertion failed in %s", program);
    if (ending->signal != SIGSEGV && ending->signal != SIGBUS)
        return fail(error, ERROR_FAULT, "%s trapped with %s", program, signal_name(ending->signal));
    const char *place = device_describe_address(device, ending->address);
    return fail(error, ERROR_FAULT, "%s touched memory outside its tensors%s%s", program,
                place ? ": " : "", place ? place : "");
}

static bool cpu_launch(Device *device, const Launch *launch, int sample, Error *error) {
    const CpuKernel *kernel = (const CpuKernel *)launch->kernel;
    Programs programs = {
        .entry = kernel->entry,
        .values = launch->values,
        .grid = {(int32_t)launch->grid[0], (int32_t)launch->grid[1], (int32_t)launch->grid[2]},
        .threads = device->properties.processors,
        .scratch = kernel->scratch,
        .scratch_stride = kernel->scratch_stride,
        .timeout = device->timeout,
    };
    Ending ending = programs_run(&programs);
    if (ending.kind != ENDING_DONE)
        return explain(device, &ending, error);
    if (sample >= 0)
        device->samples.items[sample] += 1e6 * ending.seconds;
    return true;
}

static const char *cpu_timer(Device *device) {
    (void)device;
    return "clock";
}

const Backend cpu_backend = {
    .device_bytes = sizeof(Device),
    .kernel_bytes = sizeof(CpuKernel),
    .probe = cpu_probe,
    .open = cpu_open,
    .close = cpu_close,
    .wait = cpu_nothing_pending,
    .map = cpu_map,
    .unmap = cpu_unmap,
    .reserve = cpu_reserve,
    .commit = cpu_commit,
    .copy = cpu_copy,
    .upload = cpu_upload,
    .download = cpu_download,
    .run_utility = cpu_run_utility,
    .load = cpu_load_kernel,
    .unload = cpu_unload_kernel,
    .launch = cpu_launch,
    .timer = cpu_timer,
    .collect = cpu_nothing_pending,
};
