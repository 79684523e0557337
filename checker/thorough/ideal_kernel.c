#include "checker/thorough/ideal_kernel.h"

#include "base/file.h"
#include "base/npy.h"
#include "compiler/bounds/dependence.h"
#include "compiler/bounds/perturb.h"

static void inspect(IdealKernel *kernel, const IrFunction *function) {
    const unsigned *uses = dependence_find(function->arena, function);
    IR_WALK (op, function->body) {
        if (op->code != IR_ATOMIC && op->code != IR_COMPARE_AND_SWAP)
            continue;
        kernel->has_atomics = true;
        kernel->follows_order |=
            op_updates(op) && (uses[op->results[0]->id] & (USE_ADDRESS | USE_WRITTEN)) != 0;
    }
}

bool ideal_kernel_open(IdealKernel *kernel, Arena *arena, Compiler *compiler, const Case *tuned,
                       const Target *target, Arguments config, Error *error) {
    Bindings bindings;
    TRY(case_bind_steps(tuned, arena, config, &bindings, error));
    *kernel = (IdealKernel){.steps = ARENA_ARRAY(arena, IdealStep, bindings.count),
                            .step_count = bindings.count};
    for (int i = 0; i < bindings.count; i++) {
        const Binding *binding = &bindings.items[i];
        const IrFunction *function = compiler_lower(compiler, arena, &binding->call, target, error);
        TRY(function && interpreter_accepts(function, error));
        kernel->steps[i] = (IdealStep){.binding = binding, .original = function};
        inspect(kernel, function);
    }
    return true;
}

int64_t ideal_kernel_programs(const IdealKernel *kernel, int step) {
    const int32_t *grid = kernel->steps[step].binding->grid;
    return (int64_t)grid[0] * grid[1] * grid[2];
}

static bool rewrite(const IdealStep *step, const IdealPlan *plan, bool perturbed, IdealForm *form,
                    Error *error) {
    *form = (IdealForm){.function = ir_function_clone(step->original->arena, step->original),
                        .arguments = step->binding->call.arguments};
    TRY(!perturbed || perturb_roundings(form->function, &form->arguments,
                                        (PerturbOptions){.ideal = true}, error));
    TRY(ideal_rewrite(form->function, &form->arguments, plan, error));
    if (perturbed)
        form->seed = (Argument *)&form->arguments.items[form->arguments.count - 1];
    return true;
}

static bool make_plan(IdealPlan *plan, const Case *tuned, IdealKernel *const *kernels, int count,
                      Error *error) {
    for (int i = 0; i < tuned->tensor_count; i++) {
        const Tensor *tensor = &tuned->tensors[i].tensor;
        if (!dtype_is_float(tensor->dtype) ||
            tensor->dtype != tuned->storages[tensor->storage].dtype)
            plan->kept |= storage_set_of(tensor->storage);
    }
    do {
        plan->grew = false;
        for (int i = 0; i < count; i++)
            for (int j = 0; j < kernels[i]->step_count; j++)
                TRY(ideal_plan(plan, kernels[i]->steps[j].original,
                               kernels[i]->steps[j].binding->call.arguments, error));
    } while (plan->grew);
    return true;
}

bool ideal_memory_open(IdealMemory *memory, const Case *tuned, IdealKernel *const *kernels,
                       int kernel_count, Error *error) {
    *memory = (IdealMemory){0};
    TRY(make_plan(&memory->plan, tuned, kernels, kernel_count, error));
    for (int i = 0; i < kernel_count; i++)
        for (IdealStep *step = kernels[i]->steps; step < kernels[i]->steps + kernels[i]->step_count;
             step++)
            TRY(rewrite(step, &memory->plan, false, &step->exact, error) &&
                rewrite(step, &memory->plan, true, &step->perturbed, error));
    TRY(host_memory_open(&memory->host, tuned, error));
    memory->marks = ARENA_ARRAY(&memory->host.arena, Mapping, tuned->storage_count);
    return ideal_memory_reset(memory, false, error);
}

void ideal_memory_close(IdealMemory *memory) {
    for (int i = 0; memory->marks && i < memory->host.tuned->storage_count; i++)
        mapping_close(&memory->marks[i]);
    host_memory_close(&memory->host);
    *memory = (IdealMemory){0};
}

bool ideal_memory_reset(IdealMemory *memory, bool keep_marks, Error *error) {
    HostMemory *host = &memory->host;
    for (int i = 0; i < host->tuned->storage_count; i++) {
        if (!(memory->plan.widened & storage_set_of(i)))
            continue;
        TRY(ideal_widens(&memory->plan, i) ? host_memory_reset_widened(host, i, error)
                                           : host_memory_reset(host, i, 0, error));
        if (!keep_marks) {
            mapping_close(&memory->marks[i]);
            TRY(mapping_reserve(&memory->marks[i], host->views[i].bytes, error));
        }
        host->views[i].written = memory->marks[i].data;
    }
    return true;
}

DType ideal_memory_dtype(const IdealMemory *memory, int storage) {
    return ideal_widens(&memory->plan, storage) ? DTYPE_FP64
                                                : memory->host.tuned->storages[storage].dtype;
}

InterpreterLaunch ideal_kernel_launch(const IdealKernel *kernel, int step, IdealMemory *memory,
                                      int seed) {
    const IdealForm *form = seed ? &kernel->steps[step].perturbed : &kernel->steps[step].exact;
    const int32_t *grid = kernel->steps[step].binding->grid;
    if (seed)
        form->seed->integer = seed;
    return (InterpreterLaunch){.function = form->function,
                               .arguments = form->arguments,
                               .storages = memory->host.views,
                               .grid = {grid[0], grid[1], grid[2]}};
}

static bool save_written(IdealMemory *memory, const char *folder, Error *error) {
    const Case *tuned = memory->host.tuned;
    Arena *arena = &memory->host.arena;
    TRY(folder_create(folder, error));
    for (int i = 0; i < tuned->tensor_count; i++) {
        Tensor tensor = tuned->tensors[i].tensor;
        if (!(memory->plan.widened & storage_set_of(tensor.storage)))
            continue;
        if (ideal_widens(&memory->plan, tensor.storage))
            tensor = ideal_tensor(&tensor);
        TRY(npy_write_tensor(
            path_join(arena, folder, arena_format(arena, "%s.npy", tuned->tensors[i].name)),
            &tensor, host_storage_complete(&memory->host.storages[tensor.storage]), error));
    }
    return true;
}

bool ideal_run_once(const Case *tuned, Arguments config, double timeout, const char *folder,
                    Error *error) {
    Arena arena = {0};
    Compiler *compiler = compiler_create();
    IdealKernel kernel;
    IdealMemory memory = {0};
    bool ran = ideal_kernel_open(&kernel, &arena, compiler, tuned,
                                 &(Target){.kind = TARGET_INTERPRETER}, config, error) &&
               ideal_memory_open(&memory, tuned, (IdealKernel *[]){&kernel}, 1, error);
    for (int i = 0; ran && i < kernel.step_count; i++) {
        InterpreterLaunch launch = ideal_kernel_launch(&kernel, i, &memory, 0);
        launch.timeout = timeout;
        ran = interpreter_run(&launch, error);
    }
    ran = ran && (!folder || save_written(&memory, folder, error));
    ideal_memory_close(&memory);
    compiler_destroy(compiler);
    arena_release(&arena);
    return ran;
}
