// Finds why a candidate differs from the reference, by comparing the reference with what the
// candidate's own config computes in the interpreter.
//
// The reference is only one config's result, so it may be the one that is wrong. Where two configs
// write different elements, one may as well write too much as the other too little. Only one that
// writes a whole tensor settles that, and it then becomes the reference.
#include "runner/device/verify.h"

#include "runner/device/mismatch.h"
#include "runner/device/unordered.h"

typedef struct {
    const Reference *reference;
    const ReferenceBuffers *own; // the candidate's config, interpreted
    Arena *arena;
    const char *other_tensor; // one that only one of them writes
    bool own_writes, reference_writes;
    bool writes_less, writes_more;
    bool lacks_whole, completes_whole; // of a tensor, only the reference or only it writes all
    const char *other_footprint;       // a tensor in which they write different elements
    bool has_missing_bounds;           // for elements that the reference has none for
    const char *difference;            // beyond the reference's bound
    bool beyond_own_bound;
    bool *differs; // per storage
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
    int more_whole = diagnosis->own->storages[storage].whole_tensors -
                     reference->buffers.storages[storage].whole_tensors;
    diagnosis->lacks_whole |= coverage.only_left > 0 && more_whole < 0;
    diagnosis->completes_whole |= coverage.only_right > 0 && more_whole > 0;
    if (coverage.only_left || coverage.only_right)
        diagnosis->other_footprint = tuned->tensors[tuned->storages[storage].owner].name;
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
    const ReferenceBuffer *expected = &diagnosis->reference->buffers.storages[storage];
    if (comparison.count)
        TRY(unordered_compare(workspace->device, expected, comparison, &mismatches, error));
    if (!mismatches.count)
        return true;
    diagnosis->differs[storage] = true;
    if (!diagnosis->difference)
        diagnosis->difference = mismatch_describe(diagnosis->arena, workspace->tuned, storage,
                                                  comparison.dtype, &mismatches);
    if (own->inexact && own->count == comparison.count && !comparison.bitwise) {
        comparison.bounds = own->bounds->address;
        TRY(unordered_compare(workspace->device, expected, comparison, &mismatches, error));
    }
    diagnosis->beyond_own_bound |= mismatches.count > 0;
    return true;
}

static bool compare_records(Diagnosis *diagnosis, Error *error) {
    if (diagnosis->difference)
        return true;
    int count = diagnosis->reference->workspace->tuned->storage_count;
    DeviceBuffer **values = ARENA_ARRAY(diagnosis->arena, DeviceBuffer *, count);
    for (int i = 0; i < count; i++)
        values[i] = diagnosis->own->storages[i].values;
    TRY(unordered_find_stray(diagnosis->reference, values, diagnosis->arena, &diagnosis->difference,
                             error));
    diagnosis->beyond_own_bound = diagnosis->difference != NULL;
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
    return diagnosis->completes_whole || (covers_union && !diagnosis->other_tensor);
}

// NULL unless two configs that are each valid disagree.
static const char *dispute_of(const Diagnosis *diagnosis) {
    const Reference *reference = diagnosis->reference;
    if (reference->workspace->tuned->spec->reference.kind != REFERENCE_DEFAULT ||
        !diagnosis->own_writes || diagnosis->lacks_whole)
        return NULL;
    const char *difference = NULL;
    if (diagnosis->other_tensor)
        difference = arena_format(diagnosis->arena, "only one writes %s", diagnosis->other_tensor);
    else if (diagnosis->other_footprint)
        difference = arena_format(diagnosis->arena,
                                  "they write different elements of %s, and neither writes all",
                                  diagnosis->other_footprint);
    else if (diagnosis->beyond_own_bound)
        difference = diagnosis->difference;
    if (!difference)
        return NULL;
    return arena_format(
        diagnosis->arena,
        "%s and %s compute different things (%s); name the right one under "
        "\"reference\" in the spec%s",
        diagnosis->own->config, reference->buffers.config, difference,
        diagnosis->other_tensor
            ? ", or give the tensor \"role\": \"scratch\" if nothing reads it afterwards"
            : "");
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

// Where both this config and the one that gave the bounds write a tensor, and C, Python or files
// say nothing of it, the likelier fault is theirs.
static bool blame_omission(const Diagnosis *diagnosis, Verdict *verdict) {
    const Reference *reference = diagnosis->reference;
    const Case *tuned = reference->workspace->tuned;
    for (int i = 0; reference_is_external(reference) && i < tuned->storage_count; i++) {
        if (reference->outputs[i].expected || !diagnosis->own->storages[i].written_count ||
            !diagnosis->differs[i] ||
            (reference->buffers.exists && !reference->buffers.storages[i].written_count))
            continue;
        const char *name = case_compared_tensor(tuned, i, tuned->storages[i].dtype)->name;
        *verdict = (Verdict){
            STATUS_WRONG, "the reference omits an output",
            arena_format(
                diagnosis->arena,
                "the kernel writes %s, and the reference gives no value for it. Have the reference "
                "give one, or give %s \"role\": \"scratch\"; if it is only an input, the kernel is "
                "wrong",
                name, name)};
        return true;
    }
    return false;
}

bool diagnose_mismatch(Reference *reference, ReferenceBuffers *own, Arena *arena, Verdict *verdict,
                       bool *adopted, Error *error) {
    Diagnosis diagnosis = {.reference = reference, .own = own, .arena = arena};
    if (own->gap) {
        *verdict = (Verdict){
            STATUS_WRONG, "writes between a tensor's elements",
            arena_format(arena, "writes %s, which is no element of a tensor that it was given",
                         own->gap)};
        return true;
    }
    int storage_count = reference->workspace->tuned->storage_count;
    diagnosis.differs = ARENA_ARRAY(arena, bool, storage_count);
    for (int i = 0; i < storage_count; i++)
        TRY(compare_coverage(&diagnosis, i, error));
    *adopted = reference_is_incomplete(&diagnosis);
    if (*adopted)
        return reference_adopt(reference, own, error);

    for (int i = 0; i < storage_count; i++)
        TRY(compare_values(&diagnosis, i, error));
    TRY(compare_records(&diagnosis, error));
    if (blame_omission(&diagnosis, verdict))
        return true;
    const char *dispute = dispute_of(&diagnosis);
    if (dispute)
        *verdict = (Verdict){STATUS_DISPUTED, "configs disagree", dispute};
    else
        verdict->reason = arena_format(arena, "%s. %s", verdict->reason, conclusion_of(&diagnosis));
    return true;
}
