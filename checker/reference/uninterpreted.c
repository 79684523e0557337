#include "checker/reference/uninterpreted.h"

#include "builder/builder.h"
#include "checker/effects.h"
#include "checker/reference/data.h"

static void note_outputs(const KernelImage *image, const Binding *binding,
                         ReferenceData *reference_data) {
    for (int i = 0; i < image->parameter_count; i++) {
        const Tensor *tensor = parameter_tensor(&image->parameters[i], binding->call.arguments);
        if (tensor && image->parameters[i].effects & EFFECT_WRITE)
            reference_data->storages[tensor->storage] =
                (ReferenceDataStorage){.written = true, .dtype = tensor->dtype};
    }
}

static bool build_reference(Arena *arena, const Case *tuned, const Task *task,
                            ReferenceData *reference_data, Error *error) {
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
    reference_data->kind = REFERENCE_DATA_PLAIN;
    reference_data->config = task->configs[0];
    reference_data->seconds = task->timeout * steps.count;
    reference_data->storage_count = tuned->storage_count;
    reference_data->storages = ARENA_ARRAY(arena, ReferenceDataStorage, tuned->storage_count);
    reference_data->bounds_bytes = ARENA_ARRAY(arena, size_t, tuned->storage_count);
    reference_data->step_count = steps.count;
    reference_data->steps = ARENA_ARRAY(arena, PlainStep, steps.count);
    for (int i = 0; i < steps.count; i++) {
        KernelImage image = *image_step(&whole, i);
        image.later_count = 0;
        note_outputs(&image, &steps.items[i], reference_data);
        TRY(plain_step_make(arena, tuned, &image, steps.items[i].call.arguments,
                            steps.items[i].grid, &reference_data->steps[i], error));
    }
    return true;
}

// False for a diagnosis, whose task has a candidate's config instead of the spec's reference
// config.
static bool asks_for_reference(Arena *arena, const Case *tuned, const Task *task) {
    Arguments config;
    Error ignored;
    return tuned->spec->reference.kind == REFERENCE_CONFIG && task->configs[0] &&
           config_decode(arena, task->configs[0], &config, &ignored) &&
           literals_equal(config, tuned->reference_config);
}

static bool make_and_save(Arena *arena, const Case *tuned, const Task *task,
                          ReferenceData *reference_data, Error *error) {
    const Spec *spec = tuned->spec;
    if (spec->reference.kind == REFERENCE_DEFAULT)
        return fail(error, ERROR_INPUT,
                    "%s: reference: expected one of c, python, files and config, since %s",
                    spec->path, reference_data->unbounded);
    if (!asks_for_reference(arena, tuned, task) ||
        build_reference(arena, tuned, task, reference_data, error))
        return reference_data_save(reference_data, task->output, error);
    if (error->kind == ERROR_COMPILE || error->kind == ERROR_PRUNED)
        error->kind = ERROR_INPUT;
    fail_within(error, "reference: the config %s", literals_format(arena, tuned->reference_config));
    return spec_fail_within(spec, error);
}

bool reference_data_uninterpreted(const Case *tuned, const Task *task, const char *why,
                                  TaskReply *done, Error *error) {
    Arena arena = {0};
    ReferenceData reference_data = {.unbounded = why};
    bool saved = make_and_save(&arena, tuned, task, &reference_data, error);
    done->plain = reference_data.kind == REFERENCE_DATA_PLAIN;
    done->config = done->plain ? 0 : -1;
    arena_release(&arena);
    return saved;
}
