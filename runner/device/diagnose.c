// Why a candidate differs from the reference, told from what its own source computes.
//
// No config is trusted for being first. The reference's config is out as soon as another one writes
// elements that it left unwritten, in the same tensors; the reference then becomes the union of
// both, so that two configs that each write half are both wrong.
#include "runner/device/verify.h"

#include "runner/device/mismatch.h"

typedef struct {
    const Reference *reference;
    const ReferenceBuffers *own;
    Arena *arena;
    const char *other_tensor; // one that only one of them writes
    bool own_writes, reference_writes;
    bool writes_less, writes_more;
    bool has_missing_bounds; // for elements that the reference has none for
    const char *difference;  // beyond the reference's bound
    bool beyond_own_bound;
} Hearing;

static bool compare_coverage(Hearing *hearing, int storage, Error *error) {
    const Reference *reference = hearing->reference;
    const Case *tuned = reference->workspace->tuned;
    bool own_writes = hearing->own->storages[storage].written_count;
    bool reference_writes = reference->outputs[storage].expected;
    hearing->own_writes |= own_writes;
    hearing->reference_writes |= reference_writes;
    if (own_writes != reference_writes)
        hearing->other_tensor = tuned->tensors[tuned->storages[storage].owner].name;
    if (!own_writes || !reference_writes || reference->buffers.sometimes_written[storage])
        return true;
    Coverage coverage;
    TRY(reference_buffers_compare_coverage(&reference->buffers, hearing->own, storage, &coverage,
                                           error));
    hearing->writes_less |= coverage.only_left > 0;
    hearing->writes_more |= coverage.only_right > 0;
    hearing->has_missing_bounds |= coverage.only_right > 0 &&
                                   hearing->own->storages[storage].inexact &&
                                   !reference->outputs[storage].tolerance.given;
    return true;
}

static bool compare_values(Hearing *hearing, int storage, Error *error) {
    const Workspace *workspace = hearing->reference->workspace;
    const ReferenceBuffer *own = &hearing->own->storages[storage];
    const DeviceBuffer *values = own->values ? own->values : workspace->initial[storage];
    Comparison comparison =
        reference_comparison(hearing->reference, storage, (Start){0}, values->address);
    Mismatches mismatches = {0};
    if (comparison.count)
        TRY(device_compare(workspace->device, &comparison, &mismatches, error));
    if (!mismatches.count)
        return true;
    if (!hearing->difference)
        hearing->difference = mismatch_describe(hearing->arena, workspace->tuned, storage,
                                                comparison.dtype, &mismatches);
    if (own->inexact && own->count == comparison.count && !comparison.bitwise) {
        comparison.bounds = own->bounds->address;
        TRY(device_compare(workspace->device, &comparison, &mismatches, error));
    }
    hearing->beyond_own_bound |= mismatches.count > 0;
    return true;
}

static bool reference_is_wanting(const Hearing *hearing) {
    const Reference *reference = hearing->reference;
    if (reference_is_external(reference))
        return hearing->has_missing_bounds;
    if (reference->workspace->tuned->spec->reference.kind != REFERENCE_DEFAULT)
        return false;
    if (!reference->buffers.exists || (!hearing->reference_writes && hearing->own_writes))
        return true;
    bool covers_patches =
        reference->buffers.patched && hearing->own_writes && !hearing->writes_less;
    return hearing->writes_more || (covers_patches && !hearing->other_tensor);
}

// NULL unless two configs that are each sound disagree.
static const char *dispute_of(const Hearing *hearing) {
    const Reference *reference = hearing->reference;
    if (reference->workspace->tuned->spec->reference.kind != REFERENCE_DEFAULT ||
        !hearing->own_writes || hearing->writes_less)
        return NULL;
    const char *running = NULL;
    if (hearing->other_tensor)
        running = arena_format(hearing->arena, "only one writes %s", hearing->other_tensor);
    else if (hearing->beyond_own_bound)
        running = hearing->difference;
    if (!running)
        return NULL;
    return arena_format(hearing->arena,
                        "%s and %s compute different things (%s); name the right one under "
                        "\"reference\" in the spec",
                        hearing->own->config, reference->buffers.config, running);
}

static const char *blame(const Hearing *hearing) {
    bool same_elements = reference_is_external(hearing->reference) ||
                         (!hearing->other_tensor && !hearing->writes_less && !hearing->writes_more);
    if (same_elements && !hearing->difference)
        return "Interpreted, this config is right: either it was miscompiled, or it has a race";
    if (same_elements && !hearing->beyond_own_bound)
        return "Interpreted, it differs too: with this config, the source is less precise than the "
               "bound allows";
    return "Interpreted, it differs too: the fault is in the source or the grid with this config, "
           "not in the compiler";
}

bool diagnose_mismatch(Reference *reference, ReferenceBuffers *own, Arena *arena, Verdict *verdict,
                       bool *adopted, Error *error) {
    Hearing hearing = {.reference = reference, .own = own, .arena = arena};
    int storage_count = reference->workspace->tuned->storage_count;
    for (int i = 0; i < storage_count; i++)
        TRY(compare_coverage(&hearing, i, error));
    *adopted = reference_is_wanting(&hearing);
    if (*adopted)
        return reference_adopt(reference, own, error);

    for (int i = 0; i < storage_count; i++)
        TRY(compare_values(&hearing, i, error));
    const char *dispute = dispute_of(&hearing);
    if (dispute)
        *verdict = (Verdict){STATUS_DISPUTED, "configs disagree", dispute};
    else
        verdict->reason = arena_format(arena, "%s. %s", verdict->reason, blame(&hearing));
    return true;
}
