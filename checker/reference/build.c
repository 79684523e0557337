// The plain builds of a reference kernel.
#include "builder/cache.h"
#include "builder/toolchain.h"
#include "checker/reference/kernel.h"

// Bounds double the registers, and compiling takes time in proportion to a thread's elements. While
// a program waits, that is all that counts; but the widest blocks cannot all run at once, and are
// used only where the interpreter checks them.
static int choose_warps(const ReferenceKernel *kernel, int warps) {
    bool hurries = kernel->context->is_for_program && kernel->interpretable && !kernel->runs_whole;
    int most = hurries ? 32 : 16, elements_per_warp = hurries ? 32 : 512;
    while (warps < most && kernel->largest_tile > warps * elements_per_warp)
        warps *= 2;
    return warps;
}

static bool compile(ReferenceKernel *kernel, const IrFunction *function,
                    const BuildOptions *options, KernelImage *image, Error *error) {
    const ReferenceContext *context = kernel->context;
    return compiler_build(context->compiler, ir_function_clone(&kernel->arena, function),
                          context->target, options, image, error);
}

// Parameters' names are left out, since those of bounds follow the numbers of their storages.
static Hash build_key(ReferenceKernel *kernel, const IrFunction *function, int warps) {
    Arena *arena = &kernel->arena;
    IrFunction *unnamed = ir_function_clone(arena, function);
    for (int i = 0; i < unnamed->body->argument_count; i++)
        unnamed->parameters[i].name = "";
    Text text = {.arena = arena};
    text_format(&text, "plain, %d warps\n", warps);
    ir_print(unnamed, &text);
    return hash_string(build_toolchain(arena, kernel->context->target).hash, text_string(&text));
}

// A program launches a kernel again at other sizes, and tuner/resident/prefetch.c builds ahead.
static bool load_or_compile(ReferenceKernel *kernel, const IrFunction *function,
                            const BuildOptions *options, KernelImage *image, Error *error) {
    Arena *arena = &kernel->arena;
    Cache cache;
    TRY(cache_open(arena, &cache, error));
    Hash key = build_key(kernel, function, options->num_warps);
    int claim = cache_claim_build(&cache, key);
    CachedBuild cached = {0};
    bool built = cache_load_build(&cache, arena, key, &cached);
    if (!built && (built = compile(kernel, function, options, &cached.image, error)))
        cache_store_build(&cache, key, &cached);
    cache_end_claim(claim);
    *image = cached.image;
    TRY(built);
    Parameter *named =
        arena_copy(arena, image->parameters, sizeof *named * (size_t)image->parameter_count);
    for (int i = 0; i < image->parameter_count; i++)
        named[i].name = function->parameters[i].name;
    image->parameters = named;
    return true;
}

bool reference_kernel_build_step(ReferenceKernel *kernel, int step, const IrFunction *function,
                                 Arguments arguments, PlainStep *plain, Error *error) {
    const Binding *binding = kernel->steps[step].binding;
    BuildOptions options = {.num_warps = choose_warps(kernel, binding->options.num_warps),
                            .num_stages = 1,
                            .plain = true};
    KernelImage image;
    TRY((kernel->context->is_for_program ? load_or_compile : compile)(kernel, function, &options,
                                                                      &image, error));
    return plain_step_make(&kernel->arena, kernel->context->tuned, &image, arguments, binding->grid,
                           plain, error);
}

bool reference_kernel_build(ReferenceKernel *kernel, ReferenceData *reference_data, Error *error) {
    *reference_data = reference_kernel_data(kernel, REFERENCE_DATA_PLAIN);
    reference_data->bounds_bytes = kernel->bounds_bytes;
    reference_data->steps = ARENA_ARRAY(&kernel->arena, PlainStep, kernel->step_count);
    reference_data->step_count = kernel->step_count;
    for (int i = 0; i < kernel->step_count; i++)
        TRY(reference_kernel_build_step(kernel, i, kernel->steps[i].instrumented,
                                        kernel->steps[i].arguments, &reference_data->steps[i],
                                        error));
    return true;
}
