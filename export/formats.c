#include "export/formats.h"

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

// If Triton was tried and another compiler won, the fastest config that Triton built; else NULL.
static const RunCandidate *fastest_under_triton(const Run *run) {
    if (run_compiler_kind(run) == COMPILER_TRITON)
        return NULL;
    const RunCandidate *best = NULL;
    for (int i = 0; i < run->candidates.count; i++) {
        const RunCandidate *each = &run->candidates.items[i];
        const char *compiler = json_get_string(each->config, COMPILER_TUNABLE);
        if (each->time.time_us > 0 && (!best || each->time.time_us < best->time.time_us) &&
            strcmp(compiler, compiler_kind_name(COMPILER_TRITON)) == 0)
            best = each;
    }
    return best;
}

static const char *obstacle(const Run *run) {
    if (!json_is_object(run_winning_config(run)))
        return "it has no winner";
    return run_compiler_kind(run) == COMPILER_NVRTC ? "it is a CUDA kernel" : NULL;
}

bool format_winners_for_triton(FormatExport *export, TritonWinners *winners, Error *error) {
    Arena *arena = export->arena;
    const char *other = NULL;
    for (int i = 0; i < export->runs.count; i++) {
        const Run *run = export->runs.items[i];
        if (obstacle(run)) {
            LIST_PUSH(
                arena, &export->warnings,
                arena_format(arena, "%s is left out: %s", run_name(arena, run), obstacle(run)));
            continue;
        }
        const RunCandidate *verified = fastest_under_triton(run);
        LIST_PUSH(arena, winners,
                  (TritonWinner){run, verified ? verified->config : run->winner->config});
        if (!verified && run_compiler_kind(run) != COMPILER_TRITON)
            other = run->compiler.name;
    }
    if (other)
        LIST_PUSH(arena, &export->warnings,
                  arena_format(arena,
                               "warning: the compiler '%s' built these winners. Under Triton they "
                               "are unverified, and other configs may be faster. Tune with "
                               "--compiler triton, or ship what was verified with --format c or "
                               "--format bundle",
                               other));
    return winners->count || fail(error, ERROR_INPUT, "there is no winner to export");
}

json_t *format_plain_config(const TritonWinner *winner) {
    json_t *config = json_deep_copy(winner->config);
    json_object_del(config, "strop_schedule");
    json_object_del(config, COMPILER_TUNABLE);
    return config;
}
