#include "runner/device/rotation.h"

#include "runner/runner.h"

#include <sys/param.h>

enum { FEWEST_LAUNCHES = 2, MOST_LAUNCHES = 64, COPY_ALIGNMENT = 4096, MEMORY_SHARE = 32 };

static size_t spacing(const CaseStorage *storage) {
    return roundup(storage->bytes, COPY_ALIGNMENT);
}

bool rotation_open(Rotation *rotation, Workspace *workspace, Error *error) {
    const Case *tuned = workspace->tuned;
    size_t one = 1, room = device_properties(workspace->device)->memory_bytes / MEMORY_SHARE;
    for (int i = 0; i < tuned->storage_count; i++)
        one += spacing(&tuned->storages[i]);
    *rotation =
        (Rotation){.workspace = workspace,
                   .copy_count = (int)MAX(FEWEST_LAUNCHES - 1, MIN(room / one, MOST_LAUNCHES - 1))};
    rotation->bytes = one * (size_t)rotation->copy_count;
    rotation->copies = ARENA_ARRAY(&rotation->arena, DeviceBuffer *, tuned->storage_count);
    rotation->dirty_count = ARENA_ARRAY(&rotation->arena, int, tuned->storage_count);
    for (int i = 0; i < tuned->storage_count; i++) {
        rotation->dirty_count[i] = rotation->copy_count;
        rotation->copies[i] = device_allocate(
            workspace->device, spacing(&tuned->storages[i]) * (size_t)rotation->copy_count,
            GUARD_NONE, error);
        TRY(rotation->copies[i] || fail_within(error, "--timing graph copies the tensors"));
    }
    return true;
}

void rotation_close(Rotation *rotation) {
    for (int i = 0; rotation->workspace && i < rotation->workspace->tuned->storage_count; i++)
        device_free(rotation->workspace->device, rotation->copies[i]);
    arena_release(&rotation->arena);
    *rotation = (Rotation){0};
}

static DeviceAddress address_of(const Rotation *rotation, int storage, int copy) {
    return rotation->copies[storage]->address +
           spacing(&rotation->workspace->tuned->storages[storage]) * (size_t)copy;
}

static bool restore_copies(Rotation *rotation, const Executable *executable, int used,
                           Error *error) {
    const Workspace *workspace = rotation->workspace;
    for (int i = 0; i < workspace->tuned->storage_count; i++) {
        const DeviceBuffer *initial = workspace->initial[i];
        int *dirty = &rotation->dirty_count[i];
        for (; executable_reads(executable, i) && *dirty > 0; --*dirty)
            TRY(device_copy(workspace->device, address_of(rotation, i, *dirty - 1),
                            initial->address, initial->bytes, error));
        if (executable->effects[i] & (EFFECT_WRITE | EFFECT_ATOMIC))
            *dirty = MAX(*dirty, used);
    }
    return true;
}

// Enough to last GRAPH_SAMPLE_US. A power of two, so that noise in the estimate seldom changes it.
static int choose_launches(const Rotation *rotation, double estimate_us) {
    int count = FEWEST_LAUNCHES;
    while (estimate_us > 0 && count * estimate_us < GRAPH_SAMPLE_US && count < MOST_LAUNCHES)
        count *= 2;
    return MIN(count, rotation->copy_count + 1);
}

static bool sample(Rotation *rotation, Executable *executable, int count, Arena *arena,
                   double *time_us, Error *error) {
    const Workspace *workspace = rotation->workspace;
    int storage_count = workspace->tuned->storage_count;
    uint64_t *addresses = ARENA_ARRAY(arena, uint64_t, storage_count);
    LIST(Launch) timed = {0};
    TRY(restore_copies(rotation, executable, count - 1, error));
    for (int copy = 0; copy < count; copy++) {
        bool own = copy == count - 1;
        for (int i = 0; i < storage_count; i++)
            addresses[i] = own ? workspace->live[i]->address : address_of(rotation, i, copy);
        for (int step = 0; step < executable->bindings.count; step++) {
            Launch launch;
            TRY(executable_describe_launch(executable, step, addresses, arena, &launch, error));
            if (!executable->bindings.items[step].setup)
                LIST_PUSH(arena, &timed, launch);
            else if (!own)
                TRY(device_launch(workspace->device, &launch, error));
        }
    }
    TRY(device_time_graph(workspace->device, timed.items, timed.count, time_us, error));
    *time_us /= count;
    return true;
}

bool rotation_sample(Rotation *rotation, const Watch *watch, Executable *executable,
                     double *time_us, Error *error) {
    int count = choose_launches(rotation, *time_us);
    Arena arena = {0};
    progress_set(watch->progress, watch->candidate, watch->timeout * FEWEST_LAUNCHES);
    bool sampled = sample(rotation, executable, count, &arena, time_us, error);
    progress_set(watch->progress, watch->candidate, 0);
    arena_release(&arena);
    return sampled;
}
