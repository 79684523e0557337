#include "runner/once.h"

#include "base/file.h"
#include "base/npy.h"
#include "builder/toolchain.h"
#include "runner/device/executable.h"
#include "runner/site.h"

typedef struct {
    Arena arena;
    Target target;
    Builder *builder;
    Device *device;
    Workspace workspace;
    Executable executable;
} Once;

static bool build(Once *once, Error *error) {
    Executable *executable = &once->executable;
    if (once->target.kind == TARGET_INTERPRETER)
        return executable_interpret(executable, builder_own_compiler(once->builder), error);
    const Case *tuned = once->workspace.tuned;
    KernelImage image;
    return build_config(once->builder, &executable->arena, tuned, case_first(tuned, &once->arena),
                        &once->target, NULL, &image, error) &&
           executable_load(executable, &image, error);
}

static bool save_storage(const Workspace *workspace, Arena *arena, int storage, const char *folder,
                         Error *error) {
    const void *data = buffer_download(workspace->device, arena, workspace->live[storage], error);
    TRY(data);
    for (int i = 0; i < workspace->tuned->tensor_count; i++) {
        const CaseTensor *tensor = &workspace->tuned->tensors[i];
        const char *path = path_join(arena, folder, arena_format(arena, "%s.npy", tensor->name));
        if (tensor->tensor.storage == storage)
            TRY(npy_write_tensor(path, &tensor->tensor, data, error));
    }
    return true;
}

static bool save(const Workspace *workspace, const char *folder, Error *error) {
    bool saved = folder_create(folder, error);
    for (int i = 0; saved && i < workspace->tuned->storage_count; i++) {
        Arena arena = {0};
        saved = save_storage(workspace, &arena, i, folder, error);
        arena_release(&arena);
    }
    return saved;
}

static bool launch(Once *once, const Case *tuned, const RunnerOptions *options,
                   DeviceProperties *device, Error *error) {
    TRY(site_probe(&once->arena, options, device, &once->target, error));
    DeviceOptions device_options = site_device_options(options, once->target.kind);
    device_options.timeout = once->executable.timeout = site_timeout(options);
    once->device = device_open(&device_options, error);
    TRY(once->device && workspace_open(&once->workspace, once->device, tuned, error));
    TRY(executable_bind(&once->executable, &once->workspace, case_first(tuned, &once->arena),
                        error));
    TRY(build(once, error));
    TRY(workspace_restore_all(&once->workspace, error));
    TRY(executable_run(&once->executable, RUN_ALL, error));
    return workspace_check_canaries(&once->workspace, error);
}

bool run_once(const Case *tuned, const RunnerOptions *options, const char *folder,
              DeviceProperties *device, Text *note, Error *error) {
    Once once = {.builder = builder_create()};
    bool ran = launch(&once, tuned, options, device, error) &&
               (!folder || save(&once.workspace, folder, error));
    const char *noted = compiler_note(builder_own_compiler(once.builder));
    text_append(note, noted ? noted : "");
    executable_close(&once.executable);
    workspace_close(&once.workspace);
    if (once.device)
        device_close(once.device);
    builder_destroy(once.builder);
    arena_release(&once.arena);
    return ran;
}
