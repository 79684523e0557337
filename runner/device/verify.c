#include "runner/device/verify.h"

#include "runner/device/mismatch.h"
#include "runner/device/unordered.h"

#include <inttypes.h>
#include <math.h>

bool watch_run(const Watch *watch, Executable *executable, unsigned parts, Error *error) {
    progress_set(watch->progress, watch->candidate, watch->timeout);
    bool ran = executable_run(executable, parts, error);
    progress_set(watch->progress, watch->candidate, 0);
    return ran;
}

typedef struct {
    const Reference *reference;
    Arena *arena;
    int storage;
    Start start;
    Comparison comparison;
    Mismatches mismatches;
} Failure;

static bool explain(const Failure *failure, Verdict *verdict, Error *error) {
    const Reference *reference = failure->reference;
    const Case *tuned = reference->workspace->tuned;
    const Output *output = &reference->outputs[failure->storage];
    const Mismatches *mismatches = &failure->mismatches;
    DType dtype = failure->comparison.dtype;
    uint64_t index = mismatches->worst_index, start_bits = 0;
    float bound = 0;
    if (output->expected)
        TRY(reference_start_bits(reference, failure->storage, failure->start, index, &start_bits,
                                 error));
    if (output->written)
        TRY(reference_buffers_bound_at(&reference->buffers, failure->storage, index, &bound,
                                       error));

    Arena *arena = failure->arena;
    const char *element = element_describe(arena, tuned, failure->storage, dtype, index);
    const char *worst = mismatch_describe(arena, tuned, failure->storage, dtype, mismatches);
    const char *cause = "differs from the reference";
    if (!output->expected && reference_is_external(reference) && !reference->buffers.exists) {
        cause = "changes a tensor that the reference omits";
    } else if (!output->expected) {
        cause = "changes an input";
    } else if (!bound_is_written(bound)) {
        cause = "writes what the reference leaves alone";
        worst = arena_format(arena, "%s was written, and should be left alone", element);
    } else if (mismatches->actual_bits == start_bits) {
        cause = "leaves output unwritten";
        worst = arena_format(arena, "%s was not written", element);
    } else if (isnan(dtype_to_double(dtype, mismatches->actual_bits))) {
        cause = "gives NaN";
    } else if (failure->start.poison_index > 0) {
        cause = "varies between launches";
    }
    const char *reason = arena_format(arena, "%s in %" PRIu64 " of %zu elements; the worst: %s",
                                      cause, mismatches->count, failure->comparison.count, worst);
    *verdict = (Verdict){STATUS_WRONG, cause, reason};
    return true;
}

static Start start_of(const Reference *reference, const Executable *executable, int storage,
                      int poison_index) {
    return reference_start(reference, storage, poison_index, executable_reads(executable, storage));
}

// Keeps the first mismatch that was found.
static bool compare(const Reference *reference, int storage, Start start, Arena *arena,
                    Verdict *verdict, Error *error) {
    Workspace *workspace = reference->workspace;
    Failure failure = {reference, arena, storage, start,
                       .comparison = reference_comparison(reference, storage, start,
                                                          workspace->live[storage]->address)};
    if (verdict->reason || !failure.comparison.count)
        return true;
    TRY(unordered_compare(workspace->device, &reference->buffers.storages[storage],
                          failure.comparison, &failure.mismatches, error));
    return !failure.mismatches.count || explain(&failure, verdict, error);
}

static bool run_poisoned(const Reference *reference, Executable *executable, const Watch *watch,
                         int poison_index, Arena *arena, Verdict *verdict, Error *error) {
    // GUARD_START comes last: it aligns the tensors, as the timing that follows needs.
    static const Guard guards[POISON_COUNT] = {GUARD_END, GUARD_START};
    Workspace *workspace = reference->workspace;
    TRY(workspace_place(workspace, guards[poison_index], error));
    for (int i = 0; i < workspace->tuned->storage_count; i++)
        TRY(reference_prepare(reference, i, start_of(reference, executable, i, poison_index),
                              error));
    TRY(device_wait(workspace->device, error));
    TRY(watch_run(watch, executable, RUN_ALL, error));
    TRY(workspace_check_canaries(workspace, error));
    // An input that is not restored between the launches keeps any damage, so it is compared once.
    for (int i = 0; i < workspace->tuned->storage_count; i++)
        if (poison_index == POISON_COUNT - 1 || reference->outputs[i].expected ||
            workspace->dirty[i] || !workspace->stationary[i])
            TRY(compare(reference, i, start_of(reference, executable, i, poison_index), arena,
                        verdict, error));
    return true;
}

bool verify_candidate(const Reference *reference, Executable *executable, const Watch *watch,
                      Arena *arena, Verdict *verdict, Error *error) {
    Workspace *workspace = reference->workspace;
    *verdict = (Verdict){.status = STATUS_OK};
    bool ran = true;
    // A wrong candidate still gets both launches, since a fault is the better explanation.
    for (int poison_index = 0; ran && poison_index < POISON_COUNT; poison_index++)
        ran = run_poisoned(reference, executable, watch, poison_index, arena, verdict, error);
    const char *stray = NULL;
    ran = ran && (verdict->reason ||
                  unordered_find_stray(reference, workspace->live, arena, &stray, error));
    if (stray)
        *verdict = (Verdict){STATUS_WRONG, "outputs are in different orders", stray};
    // A broken candidate may have written storages that its effects do not list.
    for (int i = 0; (!ran || verdict->reason) && i < workspace->tuned->storage_count; i++)
        workspace->dirty[i] = true;
    return ran;
}

bool verify_within_own_bounds(const Reference *reference, const ReferenceBuffers *own,
                              Executable *executable, const Watch *watch, Arena *arena,
                              Verdict *verdict, Error *error) {
    int count = reference->workspace->tuned->storage_count;
    Reference lenient = *reference;
    lenient.outputs = arena_copy(arena, reference->outputs, sizeof(Output) * (size_t)count);
    for (int i = 0; i < count; i++) {
        Output *output = &lenient.outputs[i];
        if (own->storages[i].inexact && own->storages[i].count == output->count &&
            !output->tolerance.given)
            output->bounds = own->storages[i].bounds;
    }
    return verify_candidate(&lenient, executable, watch, arena, verdict, error);
}

bool verify_prepare_timing(const Reference *reference, Error *error) {
    // Only where elements may be left alone does it matter what an output held before.
    for (int i = 0; i < reference->workspace->tuned->storage_count; i++)
        if (reference->outputs[i].poisoned_start)
            TRY(workspace_restore(reference->workspace, i, error));
    return true;
}

bool verify_timed(const Reference *reference, Arena *arena, Verdict *verdict, Error *error) {
    *verdict = (Verdict){.status = STATUS_OK};
    for (int i = 0; i < reference->workspace->tuned->storage_count; i++)
        if (reference->outputs[i].expected)
            TRY(compare(reference, i, (Start){.poison_index = POISON_COUNT}, arena, verdict,
                        error));
    return true;
}
