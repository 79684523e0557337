#include "tuner/regression/candidate.h"

#include "builder/compilers/cubin.h"
#include "tuner/regression/code.h"

#include <string.h>

static void set_fact(BenchCandidate *candidate, const char *name, int64_t value) {
    json_object_set_new(candidate->facts, name, json_integer(value));
}

static bool describe_gpu_code(BenchCandidate *candidate, Arena *arena, Builder *builder,
                              const Target *target, Error *error) {
    const KernelImage *image = image_heaviest_step(&candidate->image);
    set_fact(candidate, "threads", image->threads);
    set_fact(candidate, "shared_bytes", image->shared_bytes);
    if (image->registers > 0) {
        set_fact(candidate, "registers", image->registers);
        set_fact(candidate, "spill_bytes", image->spill_bytes);
        set_fact(candidate, "occupancy_percent",
                 code_occupancy_percent(image, target->architecture));
    }
    Text listing = {.arena = arena};
    KernelImage unused;
    BuildOptions options = {.stop_after = STAGE_ASSEMBLY, .emitted = &listing};
    TRY(build_config(builder, arena, candidate->tuned,
                     config_for_compiler(arena, candidate->config, candidate->compiler), target,
                     &options, &unused, error));
    json_object_set_new(candidate->facts, "instructions",
                        code_count_instructions(text_string(&listing)));
    return true;
}

static Hash hash_step(Arena *arena, Hash hash, KernelImage image) {
    hash = cubin_hash_code(hash, &image);
    image.binary_bytes = 0;
    image.later_count = 0;
    Text rest = {.arena = arena};
    image_encode(&image, &rest);
    return hash_bytes(hash, rest.data, rest.length);
}

static bool build(BenchCandidate *candidate, Arena *arena, Builder *builder, const Target *target,
                  Error *error) {
    Bindings steps;
    TRY(case_bind_steps(candidate->tuned, arena, candidate->config, &steps, error));
    TRY(build_config(builder, arena, candidate->tuned,
                     config_for_compiler(arena, candidate->config, candidate->compiler), target,
                     NULL, &candidate->image, error));
    int64_t programs = 0;
    size_t code_bytes = 0;
    for (int i = 0; i < steps.count; i++) {
        const int32_t *grid = steps.items[i].grid;
        programs += (int64_t)grid[0] * grid[1] * grid[2];
        code_bytes += image_step(&candidate->image, i)->binary_bytes;
    }
    set_fact(candidate, "programs", programs);
    if (target->kind == TARGET_CUDA)
        TRY(describe_gpu_code(candidate, arena, builder, target, error));
    else
        set_fact(candidate, "code_bytes", (int64_t)code_bytes);
    TRY(code_hash_launch(candidate->tuned, candidate->config, &candidate->image, &candidate->launch,
                         error));
    candidate->fingerprint = candidate->launch;
    for (int i = 0; i < steps.count; i++)
        candidate->fingerprint =
            hash_step(arena, candidate->fingerprint, *image_step(&candidate->image, i));
    return true;
}

bool candidate_build(BenchCandidate *candidate, Arena *arena, Builder *builder,
                     const Target *target, Error *error) {
    candidate->status = STATUS_OK;
    candidate->facts = json_object();
    candidate->built = build(candidate, arena, builder, target, error);
    if (candidate->built)
        return true;
    if (error->kind == ERROR_MISSING || error->kind == ERROR_SYSTEM)
        return false;
    candidate->status = error->kind == ERROR_PRUNED ? STATUS_PRUNED : STATUS_COMPILE_ERROR;
    candidate->reason = arena_string(arena, error->message);
    return true;
}

bool candidate_is_sound(const BenchCandidate *candidate) {
    return candidate && candidate->status == STATUS_OK;
}

bool candidates_identical(const BenchCandidate *left, const BenchCandidate *right) {
    return left && right && left->built && right->built &&
           hash_equal(left->fingerprint, right->fingerprint);
}

bool candidate_fits_in(const BenchCandidate *guest, const BenchCandidate *host) {
    Hash there;
    Error ignored;
    return code_hash_launch(host->tuned, guest->config, &guest->image, &there, &ignored) &&
           hash_equal(there, guest->launch);
}
