#include "builder/builder.h"

#include "compiler/passes/passes.h"

#include <string.h>

static const ForeignCompiler *const FOREIGN[COMPILER_COUNT] = {[COMPILER_TRITON] = &triton_compiler,
                                                               [COMPILER_NVRTC] = &nvrtc_compiler};

struct Builder {
    Arena arena; // holds this struct
    Compiler *own;
    PythonSetup python;
    void *foreign[COMPILER_COUNT];
    CompilerRelease releases[COMPILER_COUNT];
};

Builder *builder_create(void) {
    Arena arena = {0};
    Builder *builder = ARENA_NEW(&arena, Builder);
    builder->arena = arena;
    return builder;
}

void builder_destroy(Builder *builder) {
    if (!builder)
        return;
    compiler_destroy(builder->own);
    for (int kind = 0; kind < COMPILER_COUNT; kind++)
        if (builder->foreign[kind])
            FOREIGN[kind]->close(builder->foreign[kind]);
    Arena arena = builder->arena;
    arena_release(&arena);
}

void builder_use_python(Builder *builder, PythonSetup python) {
    if (hash_equal(python_setup_hash(python), python_setup_hash(builder->python)))
        return;
    builder->python = python_setup_copy(&builder->arena, python);
    if (builder->foreign[COMPILER_TRITON])
        triton_compiler.close(builder->foreign[COMPILER_TRITON]);
    builder->foreign[COMPILER_TRITON] = NULL;
}

Compiler *builder_own_compiler(Builder *builder) {
    if (!builder->own)
        builder->own = compiler_create();
    return builder->own;
}

bool builder_release(Builder *builder, CompilerKind kind, const Target *target,
                     CompilerRelease *release, Error *error) {
    if (target->kind != TARGET_CUDA)
        return fail(error, ERROR_INPUT, "%s compiles only for --target cuda",
                    compiler_kind_name(kind));
    if (!builder->foreign[kind])
        builder->foreign[kind] =
            FOREIGN[kind]->open(target, builder->python, &builder->releases[kind], error);
    *release = builder->releases[kind];
    return builder->foreign[kind] != NULL;
}

static bool draft_own(Builder *builder, Arena *arena, const Target *target, Draft *draft, Text *ir,
                      Error *error) {
    const Binding *binding = draft->binding;
    if (binding->num_ctas != 1)
        return fail_because(error, ERROR_COMPILE, "num_ctas above 1 needs --compiler triton",
                            "num_ctas is %d; only --compiler triton takes more than 1",
                            binding->num_ctas);
    draft->function =
        compiler_lower(builder_own_compiler(builder), arena, &binding->call, target, error);
    TRY(draft->function);
    if (!ir)
        return true;
    size_t start = ir->length;
    ir_print(draft->function, ir);
    draft->key = hash_bytes((Hash){0}, text_string(ir) + start, ir->length - start);
    const BuildOptions *options = &binding->options;
    int facts[] = {options->num_warps, options->num_stages, options->max_registers,
                   (int)options->schedule};
    if (target->kind == TARGET_CUDA)
        draft->key = hash_bytes(draft->key, facts, sizeof facts);
    return true;
}

bool builder_draft(Builder *builder, Arena *arena, const Binding *binding, const Target *target,
                   Draft *draft, Text *ir, Error *error) {
    CompilerKind kind = binding->compiler;
    *draft = (Draft){.binding = binding};
    if (kind == COMPILER_STROP)
        return draft_own(builder, arena, target, draft, ir, error);
    CompilerRelease release = {0};
    builder_use_python(builder, binding->call.python);
    TRY(builder_release(builder, kind, target, &release, error) &&
        FOREIGN[kind]->name(builder->foreign[kind], binding, target, &draft->key, error));
    draft->key = hash_string(draft->key, release.identity);
    return true;
}

// Triton does not say which tensors a kernel reads and writes. strop's front end does, unless it
// cannot compile the kernel.
static void narrow_effects(Builder *builder, const Binding *binding, const Target *target,
                           KernelImage *image) {
    Arena arena = {0};
    Error ignored;
    IrFunction *function =
        compiler_lower(builder_own_compiler(builder), &arena, &binding->call, target, &ignored);
    if (function)
        pass_infer_effects(function);
    for (int i = 0; function && i < function->body->argument_count; i++)
        for (int k = 0; k < image->parameter_count; k++)
            if (strcmp(image->parameters[k].name, function->parameters[i].name) == 0)
                image->parameters[k].effects = function->parameters[i].effects;
    arena_release(&arena);
}

bool builder_finish(Builder *builder, Arena *arena, const Draft *draft, const Target *target,
                    const BuildOptions *options, KernelImage *image, Error *error) {
    const Binding *binding = draft->binding;
    CompilerKind kind = binding->compiler;
    BuildOptions merged = options ? *options : (BuildOptions){0};
    merged.num_warps = binding->options.num_warps;
    merged.num_stages = binding->options.num_stages;
    merged.schedule = binding->options.schedule;
    merged.max_registers = binding->options.max_registers;
    if (kind == COMPILER_STROP)
        return compiler_build(builder->own, draft->function, target, &merged, image, error);
    TRY(FOREIGN[kind]->build(builder->foreign[kind], arena, binding, target, &merged, image,
                             error));
    if (kind == COMPILER_TRITON)
        narrow_effects(builder, binding, target, image);
    return true;
}

KernelImage build_join(KernelImage *images, int count) {
    KernelImage joined = images[0];
    joined.later = images + 1;
    joined.later_count = count - 1;
    for (int i = 1; i < count; i++)
        joined.schedules |= images[i].schedules;
    return joined;
}

bool build_config(Builder *builder, Arena *arena, const Case *tuned, Arguments config,
                  const Target *target, const BuildOptions *options, KernelImage *image,
                  Error *error) {
    Bindings steps;
    TRY(case_bind_steps(tuned, arena, config, &steps, error));
    KernelImage *images = ARENA_ARRAY(arena, KernelImage, steps.count);
    for (int i = 0; i < steps.count; i++) {
        Draft draft;
        TRY(builder_draft(builder, arena, &steps.items[i], target, &draft, NULL, error) &&
            builder_finish(builder, arena, &draft, target, options, &images[i], error));
    }
    *image = build_join(images, steps.count);
    return true;
}
