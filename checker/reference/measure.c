// Measures a reference kernel's error by perturbing it, where its derived bounds are coarse.
#include "checker/reference/kernel.h"
#include "checker/reference/spread.h"
#include "compiler/bounds/perturb.h"

typedef struct {
    IrFunction *function;
    Arguments arguments;
    Argument *seed;
} PerturbedStep;

static PerturbedStep *perturb_steps(ReferenceKernel *kernel, Error *error) {
    PerturbedStep *steps = ARENA_ARRAY(&kernel->arena, PerturbedStep, kernel->step_count);
    for (int i = 0; i < kernel->step_count; i++) {
        steps[i].function = ir_function_clone(&kernel->arena, kernel->steps[i].function);
        steps[i].arguments = kernel->steps[i].binding->call.arguments;
        steps[i].seed = perturb_roundings(steps[i].function, &steps[i].arguments,
                                          (PerturbOptions){.reread = kernel->reread}, error);
        if (!steps[i].seed)
            return NULL;
    }
    return steps;
}

static bool is_coarse(const ReferenceKernel *kernel, const ReferenceData *reference_data,
                      int index) {
    const ReferenceDataStorage *storage = &reference_data->storages[index];
    const CaseTensor *tensor = case_compared_tensor(kernel->context->tuned, index, storage->dtype);
    return storage->inexact && tensor && !tensor->tolerance.given &&
           spread_is_wanted(kernel->context->tuned, storage->dtype,
                            survey_storage(storage).resolution, kernel->may_miss);
}

bool reference_kernel_is_coarse(const ReferenceKernel *kernel,
                                const ReferenceData *reference_data) {
    for (int i = 0; i < reference_data->storage_count; i++)
        if (is_coarse(kernel, reference_data, i))
            return true;
    return false;
}

static bool run_perturbed(ReferenceKernel *kernel, PerturbedStep *steps, int seed, double timeout,
                          Error *error) {
    TRY(reference_kernel_reset_memory(kernel, error));
    for (int i = 0; i < kernel->step_count; i++) {
        const int32_t *grid = kernel->steps[i].binding->grid;
        steps[i].seed->integer = seed;
        TRY(interpreter_run(&(InterpreterLaunch){.function = steps[i].function,
                                                 .arguments = steps[i].arguments,
                                                 .storages = kernel->context->memory.views,
                                                 .grid = {grid[0], grid[1], grid[2]},
                                                 .timeout = timeout},
                            error));
    }
    return true;
}

bool reference_kernel_measure(ReferenceKernel *kernel, double timeout,
                              ReferenceData *reference_data, Error *error) {
    if (!reference_kernel_is_coarse(kernel, reference_data))
        return true;
    Arena *arena = &kernel->arena;
    Spread *spreads = ARENA_ARRAY(arena, Spread, reference_data->storage_count);
    float **bounds = ARENA_ARRAY(arena, float *, reference_data->storage_count);
    // The reference data points into the memory that is about to be used again.
    for (int i = 0; i < reference_data->storage_count; i++) {
        ReferenceDataStorage *storage = &reference_data->storages[i];
        if (!storage->written)
            continue;
        storage->values = arena_copy(arena, storage->values,
                                     storage->count * (size_t)dtype_bytes(storage->dtype));
        storage->bounds = bounds[i] =
            arena_copy(arena, storage->bounds, storage->count * sizeof(float));
        if (is_coarse(kernel, reference_data, i))
            spreads[i] = (Spread){storage->dtype, storage->count, storage->values,
                                  ARENA_ARRAY(arena, Deviations, storage->count)};
    }
    PerturbedStep *steps = perturb_steps(kernel, error);
    TRY(steps);
    for (int seed = 1; seed <= PERTURBED_RUNS; seed++) {
        TRY(run_perturbed(kernel, steps, seed, timeout, error));
        for (int i = 0; i < reference_data->storage_count; i++)
            if (spreads[i].count)
                spread_add(spreads[i], host_storage_complete(&kernel->context->memory.storages[i]));
    }
    for (int i = 0; i < reference_data->storage_count; i++)
        spread_tighten(spreads[i], bounds[i]);
    return true;
}

bool reference_kernel_build_perturbed(ReferenceKernel *kernel, ReferenceData *reference_data,
                                      Error *error) {
    const PerturbedStep *steps = perturb_steps(kernel, error);
    TRY(steps);
    PlainStep *built = ARENA_ARRAY(&kernel->arena, PlainStep, kernel->step_count);
    for (int i = 0; i < kernel->step_count; i++)
        TRY(reference_kernel_build_step(kernel, i, steps[i].function, steps[i].arguments, &built[i],
                                        error));
    reference_data->perturbed_steps = built;
    reference_data->may_miss = kernel->may_miss;
    return true;
}
