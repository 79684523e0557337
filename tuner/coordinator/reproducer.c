// A folder for each failure, with all that it takes to see the failure again.
#include "base/decode.h"
#include "base/file.h"
#include "tuner/coordinator/coordinator.h"

#include <string.h>

enum { MAX_SOURCE_BYTES = 64 << 20 };

static const char *write_command(Arena *arena, const Evaluation *evaluation, const char *folder) {
    const Coordinator *coordinator = evaluation->tuning->coordinator;
    const Target *target = coordinator->site.target;
    const RunnerOptions *runner = &coordinator->options.runner;
    bool compiles = !evaluation->ran && target->kind != TARGET_INTERPRETER;
    Text command = {.arena = arena};
    text_append(&command, "#!/bin/sh\nexec ");
    text_append_quoted(&command, process_own_path(arena));
    text_append(&command, compiles ? " compile --all " : " check --fresh ");
    text_append_quoted(&command, path_join(arena, folder, "spec.json"));
    text_format(&command, " --target %s --compile-timeout %g --compile-memory %zu",
                build_target_name(target->kind), coordinator->builds.pool.timeout,
                coordinator->builds.pool.memory_limit >> 20);
    if (target->kind == TARGET_CUDA && (compiles || runner->architecture))
        text_format(&command, " --arch sm_%d", target->architecture);
    if (!compiles)
        text_format(&command, " --timeout %g --seed %llu", runner->timeout,
                    (unsigned long long)evaluation->tuning->tuned->spec->overrides.seed);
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

static const char *write_spec(Arena *arena, const Evaluation *evaluation, const char *source) {
    const CaseTuning *tuning = evaluation->tuning;
    const Spec *spec = tuning->tuned->spec;
    // Unless the spec names its reference, a verdict needs the config that served as one.
    Arguments configs[] = {tuning->verdicts.reference.config, evaluation->config};
    bool alone = !evaluation->ran || !tuning->verdicts.reference.has_config ||
                 spec->reference.kind == REFERENCE_CONFIG;
    json_t *root = case_extract(tuning->tuned, configs + alone, 2 - alone);
    if (!spec->has_steps && spec->compiler != COMPILER_NVRTC && stands_alone(source))
        json_object_set_new(root, "kernel", json_sprintf("kernel.py:%s", spec->kernel_function));
    Text text = {.arena = arena};
    json_write(&text, root, 2);
    text_append(&text, "\n");
    json_decref(root);
    return text.data;
}

static const char *write_files(Arena *arena, const Evaluation *evaluation, Error *error) {
    const CaseTuning *tuning = evaluation->tuning;
    const char *source =
        decode_file(arena, tuning->tuned->spec->kernel_file, MAX_SOURCE_BYTES, error);
    if (!source)
        return NULL;
    const char *spec = write_spec(arena, evaluation, source);
    char name[HASH_TEXT_BYTES];
    hash_format(hash_string(hash_string(tuning->coordinator->site.toolchain.hash, spec), source),
                name);
    const char *folder =
        arena_format(arena, "%s/failures/%s", tuning->coordinator->builds.cache.folder, name);
    const char *const files[][2] = {
        {tuning->tuned->spec->compiler == COMPILER_NVRTC ? "kernel.cu" : "kernel.py", source},
        {"spec.json", spec},
        {"kernel.ir", evaluation->build ? evaluation->build->ir : NULL},
        {"failure.txt",
         arena_format(arena, "%s\n%s: %s\n", literals_format(arena, evaluation->config),
                      status_name(evaluation->verdict.status), evaluation->verdict.reason)},
        {"repeat.sh", write_command(arena, evaluation, folder)},
    };
    bool written = folder_create(folder, error);
    for (int i = 0; written && i < COUNT_OF(files); i++)
        written = !files[i][1] || file_write(path_join(arena, folder, files[i][0]), files[i][1],
                                             strlen(files[i][1]), error);
    return written ? folder : NULL;
}

const char *reproducer_write(const Evaluation *evaluation) {
    Arena arena = {0};
    Error error;
    const char *folder = write_files(&arena, evaluation, &error);
    cache_note_write(&evaluation->tuning->coordinator->builds.cache, folder ? NULL : &error);
    folder = folder ? arena_string(&evaluation->tuning->arena, folder) : NULL;
    arena_release(&arena);
    return folder;
}
