#include "launcher/library/strop.h"

#include "base/file.h"
#include "launcher/bundle.h"
#include "launcher/cuda/kernel.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_BUNDLE_BYTES (4ULL << 30)

typedef struct {
    const Winner *winner;
    CudaKernel loaded;
    WinnerLaunch tuned; // at its own shape, worked out once
} Ready;

struct StropKernel {
    Arena arena;
    Driver driver;
    const BundleKernel *bundled;
    LIST(Ready) ready;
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

static bool load_winner(StropKernel *kernel, const DeviceProperties *gpu, const Winner *winner,
                        Error *error) {
    uint64_t *values = ARENA_ARRAY(&kernel->arena, uint64_t, winner->source_count);
    LIST_PUSH(&kernel->arena, &kernel->ready, (Ready){.winner = winner, .tuned.values = values});
    Ready *ready = &kernel->ready.items[kernel->ready.count - 1];
    if (!winner_prepare(winner, winner->shape, &ready->tuned))
        return fail(error, ERROR_INPUT, "the bundle is damaged: a winner refuses its own shape");
    if (cuda_kernel_load(&kernel->driver, gpu, &winner->image, &ready->loaded, error))
        return true;
    error->kind = error->kind == ERROR_PRUNED ? ERROR_MISSING : error->kind;
    return false;
}

static bool has_fallback(const BundleKernel *bundled, int index) {
    return index + 1 < bundled->winners.count && bundled->winners.items[index + 1].is_fallback;
}

static bool load_winners(StropKernel *kernel, Error *error) {
    const BundleKernel *bundled = kernel->bundled;
    DeviceProperties gpu = {0};
    int ordinal;
    TRY(driver_load(&kernel->driver, error));
    if (kernel->driver.get_context_device(&ordinal))
        return fail(error, ERROR_MISSING, "this thread has no current CUDA context");
    TRY(cuda_describe(&kernel->driver, ordinal, &gpu, error));
    for (int pass = 0; pass < 2 && !kernel->ready.count; pass++)
        for (int i = 0; i < bundled->winners.count; i++) {
            const Winner *winner = &bundled->winners.items[i];
            bool is_wanted = gpu.all_memory_maps ? !winner->is_fallback : !has_fallback(bundled, i);
            if (is_wanted && winner->architecture == gpu.architecture &&
                (pass > 0 || strcmp(winner->device, gpu.name) == 0))
                TRY(load_winner(kernel, &gpu, winner, error));
        }
    return kernel->ready.count ||
           fail(error, ERROR_MISSING, "%s has no winner for %s or another sm_%d GPU: tune it there",
                bundled->name, gpu.name, gpu.architecture);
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
    for (int i = 0; i < kernel->ready.count; i++)
        if (kernel->ready.items[i].loaded.module)
            kernel->driver.unload_module(kernel->ready.items[i].loaded.module);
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

static const Ready *find_exact(const StropKernel *kernel, const int64_t *shape,
                               WinnerLaunch *launch) {
    for (int i = 0; i < kernel->ready.count; i++) {
        const Ready *ready = &kernel->ready.items[i];
        const Winner *winner = ready->winner;
        int same = 0;
        while (same < winner->variable_count && shape[same] == winner->shape[same])
            same++;
        if (same < winner->variable_count)
            continue;
        memcpy(launch->values, ready->tuned.values,
               (size_t)winner->source_count * sizeof(uint64_t));
        memcpy(launch->grid, ready->tuned.grid, sizeof launch->grid);
        return ready;
    }
    return NULL;
}

// A winner that refuses the shape leaves `launch` as it was.
static const Ready *find_nearest(const StropKernel *kernel, const int64_t *shape,
                                 WinnerLaunch *launch) {
    const Ready *nearest = NULL;
    double least = 0;
    for (int i = 0; i < kernel->ready.count; i++) {
        const Ready *ready = &kernel->ready.items[i];
        double distance = winner_distance(ready->winner, shape);
        if ((!nearest || distance < least) && winner_prepare(ready->winner, shape, launch)) {
            nearest = ready;
            least = distance;
        }
    }
    return nearest;
}

static const Ready *choose(const StropKernel *kernel, const int64_t *shape, unsigned flags,
                           WinnerLaunch *launch, Error *error) {
    const Ready *ready = find_exact(kernel, shape, launch);
    if (!ready && flags & STROP_NEAREST)
        ready = find_nearest(kernel, shape, launch);
    if (ready)
        return ready;
    const BundleKernel *bundled = kernel->bundled;
    Arena arena = {0};
    Text text = {.arena = &arena};
    for (int i = 0; i < bundled->variables.count; i++)
        text_format(&text, "%s%s=%" PRId64, i ? "," : "", bundled->variables.items[i], shape[i]);
    fail(error, ERROR_PRUNED, "%s is not tuned at %s%s", bundled->name, text_string(&text),
         flags & STROP_NEAREST ? ", and no other shape's winner can run there"
                               : ": tune it there, or pass STROP_NEAREST");
    arena_release(&arena);
    return NULL;
}

StropStatus strop_lookup(const StropKernel *kernel, const int64_t *shape, unsigned flags,
                         const char **config, StropError *error) {
    uint64_t values[MAX_BUNDLE_PARAMETERS];
    Error problem;
    const Ready *ready = choose(kernel, shape, flags, &(WinnerLaunch){.values = values}, &problem);
    *config = ready ? ready->winner->config : NULL;
    return ready ? STROP_OK : report(&problem, error);
}

static bool launch_winner(const StropKernel *kernel, const Ready *ready, void *const *tensors,
                          const WinnerLaunch *launch, void *stream, Error *error) {
    const Winner *winner = ready->winner;
    for (int i = 0; i < winner->source_count; i++) {
        int tensor = winner->sources[i].tensor, alignment = winner->image.parameters[i].divisor;
        if (tensor < 0)
            continue;
        launch->values[i] = (uintptr_t)tensors[tensor];
        if (launch->values[i] & (uint64_t)(alignment - 1))
            return fail(error, ERROR_INPUT, "the address of '%s' must be aligned to %d bytes",
                        kernel->bundled->tensors.items[tensor].name, alignment);
    }
    const int64_t *grid = launch->grid;
    return !grid[0] || !grid[1] || !grid[2] ||
           cuda_kernel_launch(&kernel->driver, &ready->loaded, launch->values, grid, stream, error);
}

StropStatus strop_launch(const StropKernel *kernel, const int64_t *shape, void *const *tensors,
                         void *stream, unsigned flags, StropError *error) {
    uint64_t values[MAX_BUNDLE_PARAMETERS];
    WinnerLaunch launch = {.values = values};
    Error problem;
    const Ready *ready = choose(kernel, shape, flags, &launch, &problem);
    bool ok = ready && launch_winner(kernel, ready, tensors, &launch, stream, &problem);
    return ok ? STROP_OK : report(&problem, error);
}
