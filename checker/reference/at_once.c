// A large case's two builds and its sample each take up to seconds, and need nothing of each other.
#include "checker/reference/kernel.h"

#include <pthread.h>

enum { STACK_BYTES = 64 << 20 }; // LLVM recurses deeply

typedef struct {
    ReferenceContext context;
    ReferenceKernel kernel; // with its own arena, compiler and functions
    bool (*build)(ReferenceKernel *kernel, ReferenceData *reference_data, Error *error);
    ReferenceData result;
    Error error;
    bool built, has_thread;
    pthread_t thread;
} SideBuild;

static void *run_side(void *context) {
    SideBuild *side = context;
    side->context.compiler = compiler_create();
    side->built = side->build(&side->kernel, &side->result, &side->error);
    compiler_destroy(side->context.compiler);
    return NULL;
}

static void start_side(SideBuild *side, const ReferenceKernel *kernel) {
    side->context = *kernel->context;
    ReferenceKernel *own = &side->kernel;
    *own = *kernel;
    own->arena = (Arena){0};
    own->context = &side->context;
    own->steps =
        arena_copy(&own->arena, kernel->steps, sizeof *own->steps * (size_t)own->step_count);
    for (ReferenceKernelStep *step = own->steps; step < own->steps + own->step_count; step++) {
        step->function = ir_function_clone(&own->arena, step->function);
        step->instrumented = ir_function_clone(&own->arena, step->instrumented);
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    side->has_thread = pthread_create(&side->thread, &attributes, run_side, side) == 0;
    pthread_attr_destroy(&attributes);
    if (!side->has_thread)
        run_side(side);
}

static void finish_side(SideBuild *side, ReferenceKernel *kernel) {
    if (side->has_thread)
        pthread_join(side->thread, NULL);
    LIST_PUSH(&kernel->arena, &kernel->side_arenas, side->kernel.arena);
}

// Where measuring fails the derived bounds remain, and the user is told how coarse they are.
bool reference_kernel_make_plain(ReferenceKernel *kernel, double timeout,
                                 ReferenceData *reference_data, bool *built, Error *error) {
    bool samples = kernel->interpretable && !kernel->runs_whole;
    bool expects_coarse = !samples || kernel->seems_coarse;
    SideBuild plain = {.build = reference_kernel_build};
    SideBuild perturbed = {.build = reference_kernel_build_perturbed};
    start_side(&plain, kernel);
    if (expects_coarse)
        start_side(&perturbed, kernel);

    *reference_data = reference_kernel_data(kernel, REFERENCE_DATA_PLAIN);
    bool sampled = !samples || reference_kernel_sample(kernel, timeout, reference_data, error);
    bool is_coarse = !samples || (sampled && reference_kernel_is_coarse(kernel, reference_data));
    if (is_coarse && !expects_coarse)
        start_side(&perturbed, kernel);
    finish_side(&plain, kernel);
    finish_side(&perturbed, kernel);

    *built = plain.built;
    if (!plain.built)
        *error = plain.error;
    reference_data->seconds = timeout;
    reference_data->bounds_bytes = plain.result.bounds_bytes;
    reference_data->steps = plain.result.steps;
    reference_data->step_count = plain.result.step_count;
    if (is_coarse && perturbed.built) {
        reference_data->perturbed_steps = perturbed.result.perturbed_steps;
        reference_data->may_miss = perturbed.result.may_miss;
    }
    return plain.built && sampled;
}
