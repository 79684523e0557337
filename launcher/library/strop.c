#include "launcher/library/strop.h"

#include "base/file.h"
#include "launcher/bundle.h"
#include "launcher/choice.h"
#include "launcher/cuda/kernel.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_BUNDLE_BYTES (4ULL << 30)

typedef struct {
    CudaKernel loaded;
    // At its own shape, worked out once.
    uint64_t *values;
    int64_t grid[3];
} Ready;

struct StropKernel {
    Arena arena;
    Driver driver;
    const BundleKernel *bundled;
    // One for each winner.
    bool *serves;
    Ready *ready;
};

static StropStatus report(const Error *error, StropError *out) {
    if (out)
        snprintf(out->message, sizeof out->message, "%.1023s", error->message);
    return error->kind == ERROR_INPUT     ? STROP_INVALID
           : error->kind == ERROR_PRUNED  ? STROP_UNTUNED
           : error->kind == ERROR_MISSING ? STROP_UNSUPPORTED
                                          : STROP_FAILED;
}

static bool read_bundle(Arena *arena, const char *path, Bundle *bundle, Error *error) {
    Arena scratch = {0};
    size_t bytes;
    const char *data = file_read(&scratch, path, MAX_BUNDLE_BYTES, &bytes, error);
    bool ok = data &&
              (bundle_decode(arena, data, bytes, bundle, error) || fail_within(error, "%s", path));
    arena_release(&scratch);
    return ok;
}

static bool find_spec(StropKernel *kernel, const char *path, const char *name, Error *error) {
    Bundle bundle;
    TRY(read_bundle(&kernel->arena, path, &bundle, error));
    Text names = {.arena = &kernel->arena};
    for (int i = 0; i < bundle.count; i++) {
        if (name ? strcmp(bundle.items[i].name, name) == 0 : bundle.count == 1)
            kernel->bundled = &bundle.items[i];
        text_format(&names, "%s%s", i ? ", " : "", bundle.items[i].name);
    }
    return kernel->bundled ||
           fail(error, ERROR_INPUT, "%s: expected the name of one of its specs (%s), found %s",
                path, text_string(&names), name ? name : "none");
}

static bool load_winner(StropKernel *kernel, const DeviceProperties *gpu, int index, Error *error) {
    const Winner *winner = &kernel->bundled->winners.items[index];
    Ready *ready = &kernel->ready[index];
    ready->values = ARENA_ARRAY(&kernel->arena, uint64_t, winner->source_count);
    if (!winner_prepare(winner, winner->shape, ready->values, ready->grid))
        return fail(error, ERROR_INPUT, "the bundle is damaged: a winner refuses its own shape");
    if (cuda_kernel_load(&kernel->driver, gpu, &winner->image, &ready->loaded, error))
        return true;
    error->kind = error->kind == ERROR_PRUNED ? ERROR_MISSING : error->kind;
    return false;
}

static bool load_winners(StropKernel *kernel, Error *error) {
    const BundleKernel *bundled = kernel->bundled;
    DeviceProperties gpu = {0};
    int ordinal;
    TRY(driver_load(&kernel->driver, error));
    if (kernel->driver.get_context_device(&ordinal))
        return fail(error, ERROR_MISSING, "this thread has no current CUDA context");
    TRY(cuda_describe(&kernel->driver, ordinal, &gpu, error));
    int count = bundled->winners.count;
    kernel->serves = ARENA_ARRAY(&kernel->arena, bool, count);
    kernel->ready = ARENA_ARRAY(&kernel->arena, Ready, count);
    if (!choose_for_gpu(bundled->winners.items, count, gpu.name, gpu.architecture,
                        gpu.all_memory_maps, kernel->serves))
        return fail(error, ERROR_MISSING,
                    "%s has no winner for %s or another sm_%d GPU: tune it there", bundled->name,
                    gpu.name, gpu.architecture);
    for (int i = 0; i < count; i++)
        TRY(!kernel->serves[i] || load_winner(kernel, &gpu, i, error));
    return true;
}

StropStatus strop_open(const char *bundle_path, const char *name, StropKernel **kernel,
                       StropError *error) {
    Arena arena = {0};
    StropKernel *opened = ARENA_NEW(&arena, StropKernel);
    opened->arena = arena;
    Error problem;
    bool ok = find_spec(opened, bundle_path, name, &problem) && load_winners(opened, &problem);
    if (!ok)
        strop_close(opened);
    *kernel = ok ? opened : NULL;
    return ok ? STROP_OK : report(&problem, error);
}

void strop_close(StropKernel *kernel) {
    if (!kernel)
        return;
    for (int i = 0; kernel->ready && i < kernel->bundled->winners.count; i++)
        if (kernel->ready[i].loaded.module)
            kernel->driver.unload_module(kernel->ready[i].loaded.module);
    Arena arena = kernel->arena;
    arena_release(&arena);
}

const char *strop_variable_name(const StropKernel *kernel, int index) {
    const BundleKernel *bundled = kernel->bundled;
    return index >= 0 && index < bundled->variables.count ? bundled->variables.items[index] : NULL;
}

const char *strop_tensor_name(const StropKernel *kernel, int index) {
    const BundleKernel *bundled = kernel->bundled;
    return index >= 0 && index < bundled->tensors.count ? bundled->tensors.items[index].name : NULL;
}

// The index of the winner, whose scalars and grid it fills; or -1.
static int choose(const StropKernel *kernel, const int64_t *shape, unsigned flags, uint64_t *values,
                  int64_t *grid, Error *error) {
    const BundleKernel *bundled = kernel->bundled;
    const Winner *winners = bundled->winners.items;
    int count = bundled->winners.count, variables = bundled->variables.count;
    int index = choose_exact(winners, kernel->serves, count, shape, variables);
    if (index >= 0) {
        const Ready *ready = &kernel->ready[index];
        memcpy(values, ready->values, (size_t)winners[index].source_count * sizeof *values);
        memcpy(grid, ready->grid, sizeof ready->grid);
    } else if (flags & STROP_NEAREST) {
        index = choose_nearest(winners, kernel->serves, count, shape, variables, winner_prepare,
                               values, grid);
    }
    if (index >= 0)
        return index;
    Arena arena = {0};
    Text text = {.arena = &arena};
    for (int i = 0; i < bundled->variables.count; i++)
        text_format(&text, "%s%s=%" PRId64, i ? "," : "", bundled->variables.items[i], shape[i]);
    fail(error, ERROR_PRUNED, "%s is not tuned at %s%s", bundled->name, text_string(&text),
         flags & STROP_NEAREST ? ", and no other shape's winner can run there"
                               : ": tune it there, or pass STROP_NEAREST");
    arena_release(&arena);
    return -1;
}

StropStatus strop_lookup(const StropKernel *kernel, const int64_t *shape, unsigned flags,
                         const char **config, StropError *error) {
    uint64_t values[MAX_BUNDLE_PARAMETERS];
    Error problem;
    int index = choose(kernel, shape, flags, values, (int64_t[3]){0}, &problem);
    *config = index >= 0 ? kernel->bundled->winners.items[index].config : NULL;
    return index >= 0 ? STROP_OK : report(&problem, error);
}

static bool launch_winner(const StropKernel *kernel, int index, void *const *tensors,
                          uint64_t *values, const int64_t *grid, void *stream, Error *error) {
    const Winner *winner = &kernel->bundled->winners.items[index];
    for (int i = 0; i < winner->source_count; i++) {
        int tensor = winner->sources[i].tensor, alignment = winner->image.parameters[i].divisor;
        if (tensor < 0)
            continue;
        values[i] = (uintptr_t)tensors[tensor];
        if (values[i] & (uint64_t)(alignment - 1))
            return fail(error, ERROR_INPUT, "the address of '%s' must be aligned to %d bytes",
                        kernel->bundled->tensors.items[tensor].name, alignment);
    }
    return !grid[0] || !grid[1] || !grid[2] ||
           cuda_kernel_launch(&kernel->driver, &kernel->ready[index].loaded, values, grid, stream,
                              error);
}

StropStatus strop_launch(const StropKernel *kernel, const int64_t *shape, void *const *tensors,
                         void *stream, unsigned flags, StropError *error) {
    uint64_t values[MAX_BUNDLE_PARAMETERS];
    int64_t grid[3];
    Error problem;
    int index = choose(kernel, shape, flags, values, grid, &problem);
    bool ok = index >= 0 && launch_winner(kernel, index, tensors, values, grid, stream, &problem);
    return ok ? STROP_OK : report(&problem, error);
}
