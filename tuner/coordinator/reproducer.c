// A folder for each failure, with all that it takes to see the failure again.
#include "base/file.h"
#include "tuner/coordinator/coordinator.h"

#include <string.h>

enum { MAX_SOURCE_BYTES = 64 << 20 };

static const char *write_command(Arena *arena, const Trial *trial, const char *folder) {
    const Coordinator *coordinator = trial->contest->coordinator;
    const Target *target = coordinator->site.target;
    const RunnerOptions *runner = &coordinator->options.runner;
    bool compiles = !trial->ran && target->kind != TARGET_INTERPRETER;
    Text command = {.arena = arena};
    text_append(&command, "#!/bin/sh\nexec ");
    text_append_quoted(&command, process_own_path(arena));
    text_append(&command, compiles ? " compile --all " : " check --fresh ");
    text_append_quoted(&command, path_join(arena, folder, "spec.json"));
    text_format(&command, " --target %s --compile-timeout %g --compile-memory %zu",
                build_target_name(target->kind), coordinator->pool.timeout,
                coordinator->pool.memory_limit >> 20);
    if (target->kind == TARGET_CUDA && (compiles || runner->architecture))
        text_format(&command, " --arch sm_%d", target->architecture);
    if (!compiles)
        text_format(&command, " --timeout %g --seed %llu", runner->timeout,
                    (unsigned long long)trial->contest->tuned->spec->overrides.seed);
    text_append(&command, "\n");
    return command.data;
}

// A file that may import its neighbours works only where it is.
static bool stands_alone(const char *source) {
    static const char *const known[] = {"triton", "torch", "numpy", "math", "typing", "__future__"};
    for (const char *line = source; *line; line += strcspn(line, "\n")) {
        line += strspn(line, " \t\r\n");
        if (strncmp(line, "import ", 7) != 0 && strncmp(line, "from ", 5) != 0)
            continue;
        const char *module = strchr(line, ' ') + 1;
        size_t length = strcspn(module, " .,\r\n");
        bool found = false;
        for (int i = 0; i < COUNT_OF(known); i++)
            found |= length == strlen(known[i]) && strncmp(module, known[i], length) == 0;
        TRY(found);
    }
    return true;
}

static const char *write_spec(Arena *arena, const Trial *trial, const char *source) {
    const Contest *contest = trial->contest;
    const Spec *spec = contest->tuned->spec;
    // Unless the spec names its reference, a verdict needs the config that served as one.
    Arguments configs[] = {contest->standard.config, trial->config};
    bool alone =
        !trial->ran || !contest->standard.has_config || spec->reference.kind == REFERENCE_CONFIG;
    json_t *root = case_extract(contest->tuned, configs + alone, 2 - alone);
    if (!spec->has_steps && spec->compiler != COMPILER_NVRTC && stands_alone(source))
        json_object_set_new(root, "kernel", json_sprintf("kernel.py:%s", spec->kernel_function));
    Text text = {.arena = arena};
    json_write(&text, root, 2);
    text_append(&text, "\n");
    json_decref(root);
    return text.data;
}

static const char *write_files(Arena *arena, const Trial *trial, Error *error) {
    const Contest *contest = trial->contest;
    const char *source =
        file_read(arena, contest->tuned->spec->kernel_file, MAX_SOURCE_BYTES, NULL, error);
    if (!source)
        return NULL;
    const char *spec = write_spec(arena, trial, source);
    char name[HASH_TEXT_BYTES];
    hash_format(hash_string(hash_string(contest->coordinator->site.toolchain.hash, spec), source),
                name);
    const char *folder =
        arena_format(arena, "%s/failures/%s", contest->coordinator->cache.folder, name);
    const char *const files[][2] = {
        {contest->tuned->spec->compiler == COMPILER_NVRTC ? "kernel.cu" : "kernel.py", source},
        {"spec.json", spec},
        {"kernel.ir", trial->build ? trial->build->ir : NULL},
        {"failure.txt", arena_format(arena, "%s\n%s: %s\n", literals_format(arena, trial->config),
                                     trial->ruling.status, trial->ruling.reason)},
        {"repeat.sh", write_command(arena, trial, folder)},
    };
    bool written = folder_create(folder, error);
    for (int i = 0; written && i < COUNT_OF(files); i++)
        written = !files[i][1] || file_write(path_join(arena, folder, files[i][0]), files[i][1],
                                             strlen(files[i][1]), error);
    return written ? folder : NULL;
}

const char *reproducer_write(const Trial *trial) {
    Arena arena = {0};
    Error error;
    const char *folder = write_files(&arena, trial, &error);
    cache_note_write(&trial->contest->coordinator->cache, folder ? NULL : &error);
    folder = folder ? arena_string(&trial->contest->arena, folder) : NULL;
    arena_release(&arena);
    return folder;
}
