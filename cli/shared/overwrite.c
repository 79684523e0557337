#include "cli/shared/overwrite.h"

#include "base/file.h"
#include "base/json.h"
#include "spec/t1.h"

#include <string.h>
#include <sys/stat.h>

static const size_t MAX_BYTES = (size_t)4 << 30;

static const struct {
    const char *name, *suffix;
} KINDS[] = {
#define X(kind, name, suffix) [kind] = {name, suffix},
    FILE_KINDS(X)
#undef X
};

// How the files that strop writes begin.
static const struct {
    const char *start;
    FileKind kind;
} OPENINGS[] = {
    {"<!DOCTYPE html>", FILE_HTML},
    {"## ", FILE_MARKDOWN},
    {"The results hold no runs.", FILE_MARKDOWN},
    {"spec,shape,", FILE_CSV},
    {"<?xml ", FILE_JUNIT},
    {"stropbnd", FILE_BUNDLE},
    {"// Tuned kernels, written by strop ", FILE_EXPORTED_C},
    {"// Written by strop ", FILE_EXPORTED_C},
    {"\"\"\"Winning configs, written by ", FILE_EXPORTED_PYTHON},
    {"\x93NUMPY", FILE_TENSOR},
};

static FileKind kind_of_json(const json_t *root) {
    const json_t *runs = json_object_get(root, "runs");
    for (size_t i = 0; i < json_array_size(runs); i++)
        if (!json_object_get(json_array_get(runs, i), "bench"))
            return FILE_RESULTS;
    if (runs)
        return FILE_BENCHMARK;
    if (json_object_get(root, "kernel") || json_object_get(root, "steps") || t1_is_problem(root))
        return FILE_SPEC;
    if (json_object_get(root, "kernels") && json_object_size(root) == 1)
        return FILE_SUMMARY;
    return json_object_get(root, "format") && json_object_get(root, "cases") ? FILE_REPORT
                                                                             : FILE_JSON;
}

static FileKind find_opening(const char *text) {
    for (int i = 0; i < COUNT_OF(OPENINGS); i++)
        if (strncmp(text, OPENINGS[i].start, strlen(OPENINGS[i].start)) == 0)
            return OPENINGS[i].kind;
    return FILE_OTHER;
}

static FileKind kind_of(const char *path, const char *text) {
    static const char *const sources[] = {".py", ".c", ".h", ".cu", ".cuh", ".cpp", ".sh"};
    Error ignored;
    bool is_ours = find_opening(text) != FILE_OTHER;
    json_t *root = is_ours ? NULL : json_read_sharing(path, MAX_BYTES, &ignored);
    FileKind kind = json_is_object(root) ? kind_of_json(root) : FILE_OTHER;
    json_decref(root);
    if (kind != FILE_OTHER)
        return kind;
    kind = find_opening(text);
    for (int i = 0; i < COUNT_OF(sources); i++)
        if (path_has_suffix(path, sources[i]) && (kind == FILE_OTHER || kind == FILE_MARKDOWN))
            return FILE_SOURCE;
    for (int i = 0; kind == FILE_OTHER && i < COUNT_OF(KINDS); i++)
        if (KINDS[i].suffix && path_has_suffix(path, KINDS[i].suffix))
            kind = (FileKind)i;
    return kind;
}

bool overwrite_check(const char *path, FileKind kind, Error *error) {
    struct stat status;
    // These name a stream, even where the shell has sent it to a file.
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        strncmp(path, "/dev/std", strlen("/dev/std")) == 0)
        return true;
    Arena arena = {0};
    const char *text = file_read(&arena, path, MAX_BYTES, NULL, error);
    FileKind found = text ? kind_of(path, text) : FILE_OTHER;
    arena_release(&arena);
    TRY(text);
    return found == kind ||
           fail(error, ERROR_INPUT,
                "%s holds %s, which strop will not overwrite: name another file, or remove it",
                path, KINDS[found].name);
}
