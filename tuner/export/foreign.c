#include "tuner/export/foreign.h"

#include "tuner/results.h"

#include <string.h>

Text *foreign_add_file(Foreign *foreign, const char *name) {
    LIST_PUSH(foreign->arena, &foreign->files, (ExportedFile){name, {.arena = foreign->arena}});
    return &foreign->files.items[foreign->files.count - 1].text;
}

void foreign_add_json(Foreign *foreign, const char *name, const json_t *value, int open_depth) {
    Text *text = foreign_add_file(foreign, name);
    json_write(text, value, open_depth);
    text_append(text, "\n");
}

json_t *foreign_runs_for_triton(Foreign *foreign, Error *error) {
    Arena *arena = foreign->arena;
    json_t *won = json_array();
    const char *other = NULL;
    for (size_t i = 0; i < json_array_size(foreign->runs); i++) {
        json_t *run = json_array_get(foreign->runs, i);
        const char *compiler = json_get_string(json_object_get(run, "compiler"), "name");
        if (!json_is_object(json_object_get(json_object_get(run, "winner"), "config"))) {
            LIST_PUSH(
                arena, &foreign->warnings,
                arena_format(arena, "%s is left out: it has no winner", results_title(arena, run)));
            continue;
        }
        json_array_append(won, run);
        other = strcmp(compiler, "triton") == 0 ? other : compiler;
    }
    if (other)
        LIST_PUSH(arena, &foreign->warnings,
                  arena_format(arena,
                               "warning: the compiler '%s' built these winners. Under Triton they "
                               "are unverified, and other configs may be faster. To ship what was "
                               "verified, use --format c or --format bundle",
                               other));
    if (json_array_size(won))
        return won;
    json_decref(won);
    fail(error, ERROR_INPUT, "there is no winner to export");
    return NULL;
}

json_t *foreign_winner(const json_t *run) {
    json_t *config = json_deep_copy(json_object_get(json_object_get(run, "winner"), "config"));
    json_object_del(config, "strop_schedule");
    return config;
}

const char *foreign_device(const json_t *run) {
    return json_get_string(json_object_get(run, "device"), "name");
}
