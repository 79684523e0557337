#include "checker/reference/unread.h"

#include "builder/builder.h"
#include "checker/effects.h"
#include "checker/reference/data.h"

static void note_outputs(const KernelImage *image, const Binding *binding, Evidence *evidence) {
    for (int i = 0; i < image->parameter_count; i++) {
        const Tensor *tensor = parameter_tensor(&image->parameters[i], binding->call.arguments);
        if (tensor && image->parameters[i].effects & EFFECT_WRITE)
            evidence->storages[tensor->storage] =
                (EvidenceStorage){.written = true, .dtype = tensor->dtype};
    }
}

static bool build_reference(Arena *arena, const Case *tuned, const Task *task, Evidence *evidence,
                            Error *error) {
    if (task->interpret_all)
        return fail(error, ERROR_INPUT, "it does not run to its end on the GPU");
    Arguments config = tuned->reference_config;
    if (spec_uses(tuned->spec, COMPILER_TRITON))
        config = config_for_compiler(arena, config, COMPILER_TRITON);
    Bindings steps;
    KernelImage whole;
    Builder *builder = builder_create();
    bool built = case_bind_steps(tuned, arena, config, &steps, error) &&
                 build_config(builder, arena, tuned, config, &task->target, NULL, &whole, error);
    builder_destroy(builder);
    TRY(built);
    evidence->kind = EVIDENCE_PLAIN;
    evidence->config = task->configs[0];
    evidence->seconds = task->timeout * steps.count;
    evidence->storage_count = tuned->storage_count;
    evidence->storages = ARENA_ARRAY(arena, EvidenceStorage, tuned->storage_count);
    evidence->bounds_bytes = ARENA_ARRAY(arena, size_t, tuned->storage_count);
    evidence->step_count = steps.count;
    evidence->steps = ARENA_ARRAY(arena, PlainStep, steps.count);
    for (int i = 0; i < steps.count; i++) {
        KernelImage image = *image_step(&whole, i);
        image.later_count = 0;
        note_outputs(&image, &steps.items[i], evidence);
        TRY(plain_step_make(arena, tuned, &image, steps.items[i].call.arguments,
                            steps.items[i].grid, &evidence->steps[i], error));
    }
    return true;
}

// An appeal names a candidate's config instead.
static bool asks_for_reference(Arena *arena, const Case *tuned, const Task *task) {
    Arguments config;
    Error ignored;
    return tuned->spec->reference.kind == REFERENCE_CONFIG && task->configs[0] &&
           config_decode(arena, task->configs[0], &config, &ignored) &&
           literals_equal(config, tuned->reference_config);
}

static bool give(Arena *arena, const Case *tuned, const Task *task, Evidence *evidence,
                 Error *error) {
    const Spec *spec = tuned->spec;
    if (spec->reference.kind == REFERENCE_DEFAULT)
        return fail(error, ERROR_INPUT,
                    "%s: reference: expected one of c, python, files and config, since %s",
                    spec->path, evidence->unbounded);
    if (!asks_for_reference(arena, tuned, task) ||
        build_reference(arena, tuned, task, evidence, error))
        return evidence_save(evidence, task->output, error);
    if (error->kind == ERROR_COMPILE || error->kind == ERROR_PRUNED)
        error->kind = ERROR_INPUT;
    return fail_within(error, "%s: reference: the config %s", spec->path,
                       literals_format(arena, tuned->reference_config));
}

bool evidence_for_unread(const Case *tuned, const Task *task, const char *why, Remark *done,
                         Error *error) {
    Arena arena = {0};
    Evidence evidence = {.unbounded = why};
    bool given = give(&arena, tuned, task, &evidence, error);
    done->plain = evidence.kind == EVIDENCE_PLAIN;
    done->config = done->plain ? 0 : -1;
    arena_release(&arena);
    return given;
}
