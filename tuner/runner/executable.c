#include "tuner/runner/executable.h"

#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/passes.h"

#include <stdio.h>

bool loaded_image_open(LoadedImage *loaded, Device *device, Error *error) {
    HostEntry entry = NULL;
    if (loaded->image.binary_kind == BINARY_HOST_OBJECT) {
        loaded->module = cpu_load(&loaded->image, &entry, error);
        TRY(loaded->module);
    }
    loaded->kernel = device_load(device, &loaded->image, entry, error);
    return loaded->kernel;
}

void loaded_image_close(LoadedImage *loaded, Device *device) {
    if (loaded->kernel)
        device_unload(device, loaded->kernel);
    cpu_unload(loaded->module);
    *loaded = (LoadedImage){0};
}

const Tensor *parameter_tensor(const Parameter *parameter, Arguments arguments) {
    Argument leaf;
    bool found = parameter->pointer && arguments_resolve(arguments, parameter->name, &leaf);
    return found && leaf.kind == ARGUMENT_TENSOR ? leaf.tensor : NULL;
}

unsigned *storage_effects(Arena *arena, const Parameter *parameters, int parameter_count,
                          Arguments arguments, int storage_count) {
    unsigned *effects = ARENA_ARRAY(arena, unsigned, storage_count);
    for (int i = 0; i < parameter_count; i++) {
        const Tensor *tensor = parameter_tensor(&parameters[i], arguments);
        if (tensor)
            effects[tensor->storage] |= parameters[i].effects;
    }
    return effects;
}

const Parameter *parameters_with_effects(Arena *arena, const IrFunction *function) {
    IrFunction *copy = ir_function_clone(arena, function);
    pass_infer_effects(copy);
    return copy->parameters;
}

bool executable_bind(Executable *executable, Workspace *workspace, Arguments config, Error *error) {
    executable->workspace = workspace;
    executable->addresses =
        ARENA_ARRAY(&executable->arena, uint64_t, workspace->tuned->storage_count);
    return case_bind(workspace->tuned, &executable->arena, config, &executable->binding, error);
}

static void note_effects(Executable *executable, const Parameter *parameters, int count) {
    executable->effects =
        storage_effects(&executable->arena, parameters, count, executable->binding.call.arguments,
                        executable->workspace->tuned->storage_count);
}

bool executable_load(Executable *executable, const KernelImage *image, Error *error) {
    executable->loaded.image = *image;
    executable->values = ARENA_ARRAY(&executable->arena, uint64_t, image->parameter_count);
    note_effects(executable, image->parameters, image->parameter_count);
    return loaded_image_open(&executable->loaded, executable->workspace->device, error);
}

bool executable_interpret(Executable *executable, Compiler *compiler, Error *error) {
    const IrFunction *function =
        compiler_lower(compiler, &executable->arena, &executable->binding.call,
                       &(Target){.kind = TARGET_INTERPRETER}, error);
    TRY(function && interpreter_accepts(function, error));
    executable->function = function;
    note_effects(executable, parameters_with_effects(&executable->arena, function),
                 function->body->argument_count);
    return true;
}

void executable_close(Executable *executable) {
    if (executable->workspace)
        loaded_image_close(&executable->loaded, executable->workspace->device);
    arena_release(&executable->arena);
    *executable = (Executable){0};
}

bool executable_reads(const Executable *executable, int storage) {
    return executable->effects[storage] & (EFFECT_READ | EFFECT_ATOMIC);
}

static bool interpret(const Executable *executable, Error *error) {
    const Workspace *workspace = executable->workspace;
    const int32_t *grid = executable->binding.grid;
    Arena arena = {0};
    InterpreterStorage *storages =
        ARENA_ARRAY(&arena, InterpreterStorage, workspace->tuned->storage_count);
    for (int i = 0; i < workspace->tuned->storage_count; i++) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the CPU's addresses are pointers
        storages[i].data = (void *)workspace->live[i]->address;
        storages[i].bytes = workspace->live[i]->bytes;
    }
    Text printed = {.arena = &arena};
    InterpreterLaunch launch = {.function = executable->function,
                                .arguments = executable->binding.call.arguments,
                                .storages = storages,
                                .grid = {grid[0], grid[1], grid[2]},
                                .timeout = executable->timeout,
                                .printed = &printed};
    bool ran = interpreter_run(&launch, error);
    fputs(text_string(&printed), stdout);
    arena_release(&arena);
    return ran;
}

bool executable_run(Executable *executable, bool sampled, Error *error) {
    Workspace *workspace = executable->workspace;
    for (int i = 0; i < workspace->tuned->storage_count; i++) {
        executable->addresses[i] = workspace->live[i]->address;
        if (executable->effects[i] & (EFFECT_WRITE | EFFECT_ATOMIC))
            workspace->dirty[i] = true;
    }
    if (executable->function)
        return interpret(executable, error);

    const KernelImage *image = &executable->loaded.image;
    const int32_t *grid = executable->binding.grid;
    TRY(parameters_bind(image->parameters, image->parameter_count,
                        executable->binding.call.arguments, executable->addresses,
                        executable->values, error));
    Launch launch = {executable->loaded.kernel, executable->values, {grid[0], grid[1], grid[2]}};
    TRY(sampled ? device_sample(workspace->device, &launch, 1, error)
                : device_launch(workspace->device, &launch, error));
    return device_wait(workspace->device, error);
}
