#include "tuner/regression/candidate.h"

#include "builder/compilers/cubin.h"
#include "tuner/regression/code.h"

#include <string.h>

static void set_fact(Subject *subject, const char *name, int64_t value) {
    json_object_set_new(subject->facts, name, json_integer(value));
}

static bool describe_gpu_code(Subject *subject, Arena *arena, Builder *builder,
                              const Target *target, Error *error) {
    const KernelImage *image = image_heaviest_step(&subject->image);
    set_fact(subject, "threads", image->threads);
    set_fact(subject, "shared_bytes", image->shared_bytes);
    if (image->registers > 0) {
        set_fact(subject, "registers", image->registers);
        set_fact(subject, "spill_bytes", image->spill_bytes);
        set_fact(subject, "occupancy_percent", code_occupancy_percent(image, target->architecture));
    }
    Text listing = {.arena = arena};
    KernelImage unused;
    BuildOptions options = {.stop_after = STAGE_ASSEMBLY, .emitted = &listing};
    TRY(build_config(builder, arena, subject->tuned,
                     config_for_compiler(arena, subject->config, subject->compiler), target,
                     &options, &unused, error));
    json_object_set_new(subject->facts, "instructions",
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

static bool build(Subject *subject, Arena *arena, Builder *builder, const Target *target,
                  Error *error) {
    Bindings steps;
    TRY(case_bind_steps(subject->tuned, arena, subject->config, &steps, error));
    TRY(build_config(builder, arena, subject->tuned,
                     config_for_compiler(arena, subject->config, subject->compiler), target, NULL,
                     &subject->image, error));
    int64_t programs = 0;
    size_t code_bytes = 0;
    for (int i = 0; i < steps.count; i++) {
        const int32_t *grid = steps.items[i].grid;
        programs += (int64_t)grid[0] * grid[1] * grid[2];
        code_bytes += image_step(&subject->image, i)->binary_bytes;
    }
    set_fact(subject, "programs", programs);
    if (target->kind == TARGET_CUDA)
        TRY(describe_gpu_code(subject, arena, builder, target, error));
    else
        set_fact(subject, "code_bytes", (int64_t)code_bytes);
    TRY(code_hash_launch(subject->tuned, subject->config, &subject->image, &subject->launch,
                         error));
    subject->fingerprint = subject->launch;
    for (int i = 0; i < steps.count; i++)
        subject->fingerprint =
            hash_step(arena, subject->fingerprint, *image_step(&subject->image, i));
    return true;
}

bool subject_build(Subject *subject, Arena *arena, Builder *builder, const Target *target,
                   Error *error) {
    subject->status = "ok";
    subject->facts = json_object();
    subject->built = build(subject, arena, builder, target, error);
    if (subject->built)
        return true;
    if (error->kind == ERROR_MISSING || error->kind == ERROR_SYSTEM)
        return false;
    subject->status =
        verdict_name(error->kind == ERROR_PRUNED ? VERDICT_PRUNED : VERDICT_COMPILE_ERROR);
    subject->reason = arena_string(arena, error->message);
    return true;
}

bool subject_is_sound(const Subject *subject) {
    return subject && strcmp(subject->status, "ok") == 0;
}

bool subjects_identical(const Subject *left, const Subject *right) {
    return left && right && left->built && right->built &&
           hash_equal(left->fingerprint, right->fingerprint);
}

bool subject_fits_in(const Subject *guest, const Subject *host) {
    Hash there;
    Error ignored;
    return code_hash_launch(host->tuned, guest->config, &guest->image, &there, &ignored) &&
           hash_equal(there, guest->launch);
}
