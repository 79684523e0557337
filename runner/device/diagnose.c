// Finds why a candidate differs from the reference, by comparing the reference with what the
// candidate's own config computes in the interpreter.
//
// The reference is only one config's result, so it may be the one that is wrong. If another config
// writes elements of the same tensors that it left unwritten, the reference becomes the union of
// both. Two configs that each write half are then both wrong.
#include "runner/device/verify.h"

#include "runner/device/mismatch.h"

typedef struct {
    const Reference *reference;
    const ReferenceBuffers *own; // the candidate's config, interpreted
    Arena *arena;
    const char *other_tensor; // one that only one of them writes
    bool own_writes, reference_writes;
    bool writes_less, writes_more;
    bool has_missing_bounds; // for elements that the reference has none for
    const char *difference;  // beyond the reference's bound
    bool beyond_own_bound;
} Diagnosis;

static bool compare_coverage(Diagnosis *diagnosis, int storage, Error *error) {
    const Reference *reference = diagnosis->reference;
    const Case *tuned = reference->workspace->tuned;
    bool own_writes = diagnosis->own->storages[storage].written_count;
    bool reference_writes = reference->outputs[storage].expected;
    diagnosis->own_writes |= own_writes;
    diagnosis->reference_writes |= reference_writes;
    if (own_writes != reference_writes)
        diagnosis->other_tensor = tuned->tensors[tuned->storages[storage].owner].name;
    if (!own_writes || !reference_writes || reference->buffers.sometimes_written[storage])
        return true;
    Coverage coverage;
    TRY(reference_buffers_compare_coverage(&reference->buffers, diagnosis->own, storage, &coverage,
                                           error));
    diagnosis->writes_less |= coverage.only_left > 0;
    diagnosis->writes_more |= coverage.only_right > 0;
    diagnosis->has_missing_bounds |= coverage.only_right > 0 &&
                                     diagnosis->own->storages[storage].inexact &&
                                     !reference->outputs[storage].tolerance.given;
    return true;
}

static bool compare_values(Diagnosis *diagnosis, int storage, Error *error) {
    const Workspace *workspace = diagnosis->reference->workspace;
    const ReferenceBuffer *own = &diagnosis->own->storages[storage];
    const DeviceBuffer *values = own->values ? own->values : workspace->initial[storage];
    Comparison comparison =
        reference_comparison(diagnosis->reference, storage, (Start){0}, values->address);
    Mismatches mismatches = {0};
    if (comparison.count)
        TRY(device_compare(workspace->device, &comparison, &mismatches, error));
    if (!mismatches.count)
        return true;
    if (!diagnosis->difference)
        diagnosis->difference = mismatch_describe(diagnosis->arena, workspace->tuned, storage,
                                                  comparison.dtype, &mismatches);
    if (own->inexact && own->count == comparison.count && !comparison.bitwise) {
        comparison.bounds = own->bounds->address;
        TRY(device_compare(workspace->device, &comparison, &mismatches, error));
    }
    diagnosis->beyond_own_bound |= mismatches.count > 0;
    return true;
}

static bool reference_is_incomplete(const Diagnosis *diagnosis) {
    const Reference *reference = diagnosis->reference;
    if (reference_is_external(reference))
        return diagnosis->has_missing_bounds;
    if (reference->workspace->tuned->spec->reference.kind != REFERENCE_DEFAULT)
        return false;
    if (!reference->buffers.exists || (!diagnosis->reference_writes && diagnosis->own_writes))
        return true;
    bool covers_union =
        reference->buffers.is_union && diagnosis->own_writes && !diagnosis->writes_less;
    return diagnosis->writes_more || (covers_union && !diagnosis->other_tensor);
}

// NULL unless two configs that are each valid disagree.
static const char *dispute_of(const Diagnosis *diagnosis) {
    const Reference *reference = diagnosis->reference;
    if (reference->workspace->tuned->spec->reference.kind != REFERENCE_DEFAULT ||
        !diagnosis->own_writes || diagnosis->writes_less)
        return NULL;
    const char *difference = NULL;
    if (diagnosis->other_tensor)
        difference = arena_format(diagnosis->arena, "only one writes %s", diagnosis->other_tensor);
    else if (diagnosis->beyond_own_bound)
        difference = diagnosis->difference;
    if (!difference)
        return NULL;
    return arena_format(diagnosis->arena,
                        "%s and %s compute different things (%s); name the right one under "
                        "\"reference\" in the spec",
                        diagnosis->own->config, reference->buffers.config, difference);
}

static const char *conclusion_of(const Diagnosis *diagnosis) {
    bool same_elements =
        reference_is_external(diagnosis->reference) ||
        (!diagnosis->other_tensor && !diagnosis->writes_less && !diagnosis->writes_more);
    if (same_elements && !diagnosis->difference)
        return "Interpreted, this config is right: either it was miscompiled, or it has a race";
    if (same_elements && !diagnosis->beyond_own_bound)
        return "Interpreted, it differs too: with this config, the source is less precise than the "
               "bound allows";
    return "Interpreted, it differs too: the fault is in the source or the grid with this config, "
           "not in the compiler";
}

bool diagnose_mismatch(Reference *reference, ReferenceBuffers *own, Arena *arena, Verdict *verdict,
                       bool *adopted, Error *error) {
    Diagnosis diagnosis = {.reference = reference, .own = own, .arena = arena};
    int storage_count = reference->workspace->tuned->storage_count;
    for (int i = 0; i < storage_count; i++)
        TRY(compare_coverage(&diagnosis, i, error));
    *adopted = reference_is_incomplete(&diagnosis);
    if (*adopted)
        return reference_adopt(reference, own, error);

    for (int i = 0; i < storage_count; i++)
        TRY(compare_values(&diagnosis, i, error));
    const char *dispute = dispute_of(&diagnosis);
    if (dispute)
        *verdict = (Verdict){STATUS_DISPUTED, "configs disagree", dispute};
    else
        verdict->reason = arena_format(arena, "%s. %s", verdict->reason, conclusion_of(&diagnosis));
    return true;
}
