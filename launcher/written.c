#include "launcher/backend.h"

#include <sys/param.h>

enum { LEAST_SURVEYED_RUN = 256, MOST_SURVEYED_RUNS = 1 << 14 };

bool device_poison(Device *device, DeviceOutput output, PoisonedOutput poisoned, Error *error) {
    UtilityKernel utility = {
        .kind = UTILITY_POISON, .units = output.count, .poison = {output, poisoned}};
    return device_run_utility(device, utility, error);
}

bool device_mark_tensor(Device *device, DeviceOutput output, const Tensor *tensor,
                        DeviceAddress inside, bool *is_all_written, Error *error) {
    UtilityKernel utility = {.kind = UTILITY_MARK, .units = 1, .mark = {output, *tensor, inside}};
    int64_t *shape = utility.mark.tensor.shape;
    for (int axis = 0; axis < tensor->rank; axis++) {
        shape[axis] = tensor->strides[axis] ? shape[axis] : MIN(shape[axis], 1);
        utility.units *= (uint64_t)shape[axis];
    }
    Tally unwritten;
    TRY(device_tally_utility(device, utility, &unwritten, error));
    *is_all_written = !unwritten.count;
    return true;
}

bool device_undo_outside(Device *device, DeviceOutput output, DeviceAddress inside,
                         DeviceAddress initial, UndoneWrites *undone, Error *error) {
    UtilityKernel utility = {
        .kind = UTILITY_UNDO, .units = output.count, .undo = {output, inside, initial}};
    Tally tally;
    TRY(device_tally_utility(device, utility, &tally, error));
    *undone = (UndoneWrites){tally.count, key_position(tally.key)};
    return true;
}

static void add_sums(SurveySums *total, const SurveySums *part) {
    total->written += part->written;
    total->nans += part->nans;
    total->infinities += part->infinities;
    total->zeros += part->zeros;
    total->telling += part->telling;
    total->blind += part->blind;
    total->magnitudes += part->magnitudes;
    total->bounds += part->bounds;
    total->capped_bounds += part->capped_bounds;
}

bool device_survey(Device *device, DeviceOutput output, Tolerance tolerance, double mean,
                   SurveySums *sums, Error *error) {
    size_t run = MAX(LEAST_SURVEYED_RUN, howmany(output.count, MOST_SURVEYED_RUNS));
    size_t runs = howmany(output.count, run);
    DeviceBuffer *buffer = device_allocate(device, runs * sizeof *sums, GUARD_NONE, error);
    TRY(buffer);
    Arena arena = {0};
    SurveySums *parts = ARENA_ARRAY(&arena, SurveySums, runs);
    UtilityKernel utility = {.kind = UTILITY_SURVEY,
                             .units = runs,
                             .survey = {output, tolerance, mean, run, buffer->address}};
    bool done = device_run_utility(device, utility, error) &&
                device_download(device, parts, buffer->address, buffer->bytes, error);
    *sums = (SurveySums){0};
    for (size_t i = 0; done && i < runs; i++)
        add_sums(sums, &parts[i]);
    arena_release(&arena);
    device_free(device, buffer);
    return done;
}
