#include "runner/device/executable.h"

#include "compiler/interpreter/interpreter.h"
#include "runner/device/relayout.h"

#include <stdio.h>

static int count_storages(const Executable *executable) {
    return executable->workspace->tuned->storage_count +
           (executable->own_case ? executable->own_case->storage_count : 0);
}

bool executable_bind(Executable *executable, Workspace *workspace, Arguments config, Error *error) {
    Arena *arena = &executable->arena;
    executable->workspace = workspace;
    executable->addresses = ARENA_ARRAY(arena, uint64_t, count_storages(executable));
    executable->effects = ARENA_ARRAY(arena, unsigned, count_storages(executable));
    TRY(case_bind_steps(executable->own_case ? executable->own_case : workspace->tuned, arena,
                        config, &executable->bindings, error));
    executable->steps = ARENA_ARRAY(arena, ExecutableStep, executable->bindings.count);
    executable->launches = ARENA_ARRAY(arena, Launch, executable->bindings.count);
    return true;
}

static const Argument *renumber(Arena *arena, const Argument *items, int count, const int *places) {
    Argument *copies = ARENA_ARRAY(arena, Argument, count);
    for (int i = 0; i < count; i++) {
        copies[i] = items[i];
        copies[i].items = renumber(arena, items[i].items, items[i].item_count, places);
        if (!items[i].tensor)
            continue;
        Tensor *tensor = arena_copy(arena, items[i].tensor, sizeof *tensor);
        tensor->storage = places[tensor->storage];
        copies[i].tensor = tensor;
    }
    return copies;
}

bool executable_bind_guest(Executable *executable, Workspace *workspace, const char *own_case,
                           Arguments config, Error *error) {
    Arena *arena = &executable->arena;
    TRY(executable->own_spec = spec_decode(own_case, error));
    TRY(executable->own_case = case_create(executable->own_spec, 0, error));
    TRY(executable_bind(executable, workspace, config, error));
    executable->map = guest_map(arena, executable->own_case, workspace->tuned);
    int *places = ARENA_ARRAY(arena, int, executable->own_case->storage_count);
    for (int i = 0; i < executable->own_case->storage_count; i++) {
        if ((places[i] = guest_place(&executable->map, i)) >= 0)
            continue;
        if (!executable->own_workspace) {
            executable->own_workspace = ARENA_NEW(arena, Workspace);
            TRY(workspace_open(executable->own_workspace, workspace->device, executable->own_case,
                               error));
        }
        places[i] = workspace->tuned->storage_count + i;
        executable->addresses[places[i]] = executable->own_workspace->live[i]->address;
    }
    for (int i = 0; i < executable->bindings.count; i++) {
        Arguments *arguments = &executable->bindings.items[i].call.arguments;
        arguments->items = renumber(arena, arguments->items, arguments->count, places);
    }
    return true;
}

static void note_effects(Executable *executable, int step, const Parameter *parameters, int count) {
    int storage_count = count_storages(executable);
    const unsigned *effects =
        storage_effects(&executable->arena, parameters, count,
                        executable->bindings.items[step].call.arguments, storage_count);
    for (int i = 0; i < storage_count; i++)
        executable->effects[i] |= effects[i];
}

bool executable_load(Executable *executable, const KernelImage *image, Error *error) {
    Workspace *workspace = executable->workspace;
    if (image->later_count + 1 != executable->bindings.count)
        return fail(error, ERROR_COMPILE, "it was built for another number of steps");
    for (int i = 0; i < executable->bindings.count; i++) {
        ExecutableStep *step = &executable->steps[i];
        const KernelImage *own = image_step(image, i);
        step->values = ARENA_ARRAY(&executable->arena, uint64_t, own->parameter_count);
        note_effects(executable, i, own->parameters, own->parameter_count);
        step->loaded = loaded_images_add(&workspace->images, workspace->device, own, error);
        TRY(step->loaded);
    }
    return true;
}

bool executable_interpret(Executable *executable, Compiler *compiler, Error *error) {
    for (int i = 0; i < executable->bindings.count; i++) {
        const IrFunction *function =
            compiler_lower(compiler, &executable->arena, &executable->bindings.items[i].call,
                           &(Target){.kind = TARGET_INTERPRETER}, error);
        TRY(function && interpreter_accepts(function, error));
        executable->steps[i].function = function;
        note_effects(executable, i, parameters_with_effects(&executable->arena, function),
                     function->body->argument_count);
    }
    return true;
}

void executable_close(Executable *executable) {
    if (executable->own_workspace)
        workspace_close(executable->own_workspace);
    case_destroy(executable->own_case);
    spec_destroy(executable->own_spec);
    arena_release(&executable->arena);
    *executable = (Executable){0};
}

bool executable_reads(const Executable *executable, int storage) {
    unsigned effects = executable->effects[storage];
    for (int i = 0; executable->own_case && i < executable->own_case->storage_count; i++)
        if (executable->map.storages[i].partner == storage)
            effects |= executable->effects[executable->workspace->tuned->storage_count + i];
    return effects & (EFFECT_READ | EFFECT_ATOMIC);
}

static bool interpret(const Executable *executable, int step, Error *error) {
    const Workspace *workspace = executable->workspace;
    const Binding *binding = &executable->bindings.items[step];
    const int32_t *grid = binding->grid;
    Arena arena = {0};
    InterpreterStorage *storages =
        ARENA_ARRAY(&arena, InterpreterStorage, workspace->tuned->storage_count);
    for (int i = 0; i < workspace->tuned->storage_count; i++) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the CPU's addresses are pointers
        storages[i].data = (void *)workspace->live[i]->address;
        storages[i].bytes = workspace->live[i]->bytes;
    }
    Text printed = {.arena = &arena};
    InterpreterLaunch launch = {.function = executable->steps[step].function,
                                .arguments = binding->call.arguments,
                                .storages = storages,
                                .grid = {grid[0], grid[1], grid[2]},
                                .timeout = executable->timeout,
                                .printed = &printed};
    bool ran = interpreter_run(&launch, error);
    fputs(text_string(&printed), stdout);
    arena_release(&arena);
    return ran;
}

static bool prepare_launch(const Executable *executable, int index, const uint64_t *addresses,
                           uint64_t *values, Launch *launch, Error *error) {
    const ExecutableStep *step = &executable->steps[index];
    const Binding *binding = &executable->bindings.items[index];
    const int32_t *grid = binding->grid;
    *launch = (Launch){step->loaded->kernel, values, {grid[0], grid[1], grid[2]}};
    return parameters_bind(step->loaded->image.parameters, step->loaded->image.parameter_count,
                           binding->call.arguments, addresses, values, error);
}

static void use_workspace(Executable *executable) {
    Workspace *workspace = executable->workspace;
    for (int i = 0; i < workspace->tuned->storage_count; i++) {
        executable->addresses[i] = workspace->live[i]->address;
        if (executable->effects[i] & (EFFECT_WRITE | EFFECT_ATOMIC))
            workspace->dirty[i] = true;
    }
}

bool executable_describe_launch(Executable *executable, int step, const uint64_t *addresses,
                                Arena *arena, Launch *launch, Error *error) {
    use_workspace(executable);
    int count = executable->steps[step].loaded->image.parameter_count;
    return prepare_launch(executable, step, addresses, ARENA_ARRAY(arena, uint64_t, count), launch,
                          error);
}

// A guest's tensor of another layout gets the host's elements, and gives back those it wrote.
static bool exchange_with_host(const Executable *executable, bool after_launch, Error *error) {
    Workspace *host = executable->workspace, *own = executable->own_workspace;
    for (int i = 0; own && i < own->tuned->storage_count; i++) {
        GuestStorage storage = executable->map.storages[i];
        unsigned effects = executable->effects[host->tuned->storage_count + i];
        if (storage.differences != DIFFERS_IN_LAYOUT)
            continue;
        if (!after_launch)
            TRY(relayout_storage(own, i, host, storage.partner, error));
        else if (effects & (EFFECT_WRITE | EFFECT_ATOMIC))
            TRY(relayout_storage(host, storage.partner, own, i, error));
    }
    return true;
}

bool executable_run(Executable *executable, unsigned parts, Error *error) {
    Workspace *workspace = executable->workspace, *own = executable->own_workspace;
    use_workspace(executable);
    for (int i = 0; own && i < own->tuned->storage_count; i++) {
        own->dirty[i] = true;
        TRY(workspace_restore(own, i, error));
    }
    TRY(exchange_with_host(executable, false, error));
    int count = 0;
    for (int i = 0; i < executable->bindings.count; i++) {
        if (!(parts & (executable->bindings.items[i].setup ? RUN_SETUP : RUN_TIMED)))
            continue;
        TRY(executable->steps[i].function
                ? interpret(executable, i, error)
                : prepare_launch(executable, i, executable->addresses, executable->steps[i].values,
                                 &executable->launches[count++], error));
    }
    if (!count)
        return true;
    if (parts & RUN_SAMPLED)
        TRY(device_sample(workspace->device, executable->launches, count, error));
    for (int i = 0; !(parts & RUN_SAMPLED) && i < count; i++)
        TRY(device_launch(workspace->device, &executable->launches[i], error));
    return device_wait(workspace->device, error) && exchange_with_host(executable, true, error);
}
