#include "cli/shared/output.h"

#include "base/file.h"
#include "results/results.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool is_standard_output(const char *path) {
    return path && strcmp(path, "-") == 0;
}

// Neither need exist yet.
static bool same_place(Arena *arena, const char *left, const char *right) {
    const char *places[] = {left, right};
    for (int i = 0; i < COUNT_OF(places); i++)
        places[i] = path_absolute(
            arena, path_join(arena, path_absolute(arena, path_folder(arena, places[i])),
                             path_name(places[i])));
    return strcmp(places[0], places[1]) == 0;
}

bool outputs_check(Arena *arena, const Outputs *outputs, const char *const *inputs, int input_count,
                   Error *error) {
    const FileKind kinds[OUTPUT_COUNT] = {FILE_HTML, FILE_MARKDOWN, FILE_CSV,
                                          outputs->is_benchmark ? FILE_BENCHMARK : FILE_REPORT,
                                          FILE_JUNIT};
    for (int kind = 0; kind < OUTPUT_COUNT; kind++) {
        const char *path = outputs->paths[kind];
        if (!path || is_standard_output(path))
            continue;
        if (folder_exists(path))
            return fail(error, ERROR_INPUT, "cannot write %s: it is a folder", path);
        if (access(file_exists(path) ? path : path_folder(arena, path), W_OK) != 0)
            return fail(error, ERROR_INPUT, "cannot write %s: %s", path, strerror(errno));
        for (int i = 0; i < input_count; i++)
            if (same_place(arena, path, inputs[i]))
                return fail(error, ERROR_INPUT, "%s is an input, and would be overwritten", path);
        for (int other = 0; other < kind && results_is_kept(path); other++)
            if (outputs->paths[other] && same_place(arena, path, outputs->paths[other]))
                return fail(error, ERROR_INPUT, "%s is named for two outputs", path);
        TRY(overwrite_check(path, kinds[kind], error));
    }
    return true;
}

bool output_write(const char *path, const Text *text, Error *error) {
    if (!is_standard_output(path))
        return file_write(path, text_string(text), text->length, error);
    if (!descriptor_write(STDOUT_FILENO, text_string(text), text->length))
        return fail(error, ERROR_SYSTEM, "cannot write to standard output: %s", strerror(errno));
    return true;
}

void outputs_print_summary(const Outputs *outputs, const Text *summary) {
    for (int kind = 0; kind < OUTPUT_COUNT; kind++)
        if (is_standard_output(outputs->paths[kind]))
            return;
    fputs(text_string(summary), stdout);
}
