#include "export/formats.h"

#include "results/results.h"
#include "tuner/run_header.h"

#include <string.h>

Text *format_add_file(FormatExport *export, const char *name) {
    LIST_PUSH(export->arena, &export->files, (ExportedFile){name, {.arena = export->arena}});
    return &export->files.items[export->files.count - 1].text;
}

void format_add_json(FormatExport *export, const char *name, const json_t *value, int open_depth) {
    Text *text = format_add_file(export, name);
    json_write(text, value, open_depth);
    text_append(text, "\n");
}

// Where Triton competed and lost, its own fastest config is the one that it verified. The caller
// owns the result.
static json_t *as_triton_ran(json_t *run) {
    const json_t *candidates = json_object_get(run, "candidates");
    json_t *best = NULL;
    for (size_t i = 0; run_compiler(run) != COMPILER_TRITON && i < json_array_size(candidates);
         i++) {
        json_t *each = json_array_get(candidates, i);
        double time = json_get_number(each, "time_us");
        if (time > 0 && (!best || time < json_get_number(best, "time_us")) &&
            !strcmp(json_get_string(json_object_get(each, "config"), COMPILER_TUNABLE), "triton"))
            best = each;
    }
    json_t *copy = json_copy(run);
    if (best)
        json_object_update_new(
            copy, json_pack("{s:O, s:{s:s}}", "winner", best, "compiler", "name", "triton"));
    return copy;
}

static const char *obstacle(const json_t *run) {
    if (!json_is_object(json_object_get(json_object_get(run, "winner"), "config")))
        return "it has no winner";
    return run_compiler(run) == COMPILER_NVRTC ? "it is a CUDA kernel" : NULL;
}

json_t *format_runs_for_triton(FormatExport *export, Error *error) {
    Arena *arena = export->arena;
    json_t *won = json_array();
    const char *other = NULL;
    for (size_t i = 0; i < json_array_size(export->runs); i++) {
        json_t *run = json_array_get(export->runs, i);
        if (obstacle(run)) {
            LIST_PUSH(arena, &export->warnings,
                      arena_format(arena, "%s is left out: %s", results_title(arena, run),
                                   obstacle(run)));
            continue;
        }
        run = as_triton_ran(run);
        json_array_append_new(won, run);
        const char *compiler = json_get_string(json_object_get(run, "compiler"), "name");
        other = strcmp(compiler, "triton") == 0 ? other : compiler;
    }
    if (other)
        LIST_PUSH(arena, &export->warnings,
                  arena_format(arena,
                               "warning: the compiler '%s' built these winners. Under Triton they "
                               "are unverified, and other configs may be faster. Tune with "
                               "--compiler triton, or ship what was verified with --format c or "
                               "--format bundle",
                               other));
    if (json_array_size(won))
        return won;
    json_decref(won);
    fail(error, ERROR_INPUT, "there is no winner to export");
    return NULL;
}

json_t *format_winner(const json_t *run) {
    json_t *config = json_deep_copy(json_object_get(json_object_get(run, "winner"), "config"));
    json_object_del(config, "strop_schedule");
    json_object_del(config, COMPILER_TUNABLE);
    return config;
}

const char *format_device(const json_t *run) {
    return json_get_string(json_object_get(run, "device"), "name");
}
