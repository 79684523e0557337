#include "cli/shared/overwrite.h"

#include "base/file.h"
#include "base/json.h"
#include "spec/t1.h"

#include <string.h>
#include <sys/stat.h>

static const size_t MAX_BYTES = (size_t)4 << 30;

#define X(kind, name) [kind] = (name),
static const char *const KIND_NAMES[] = {FILE_KINDS(X)};
#undef X

// How the files that strop writes begin, and what else marks them where others begin so too.
static const struct {
    const char *start;
    FileKind kind;
    const char *mark;
} OPENINGS[] = {
    {"<!DOCTYPE html>", FILE_HTML, "<footer>Written by strop "},
    {"## Gains on ", FILE_MARKDOWN, NULL},
    {"## Winners on ", FILE_MARKDOWN, NULL},
    {"## Kernel performance ", FILE_MARKDOWN, NULL},
    {"The results hold no runs.", FILE_MARKDOWN, NULL},
    {"spec,shape,", FILE_CSV, NULL},
    {"<?xml ", FILE_JUNIT, "<testsuite name=\"strop compare\""},
    {"kernel ", FILE_COMPILED, "{\n"},
    {"module ", FILE_COMPILED, ".func "},
    {"#loc", FILE_COMPILED, NULL},
    {"#blocked", FILE_COMPILED, NULL},
    {"; ModuleID", FILE_COMPILED, NULL},
    {"//", FILE_COMPILED, "\n.address_size "},
    {"\t.", FILE_COMPILED, "LLVMDialectModule"},
    {"\177ELF", FILE_COMPILED, NULL},
    {"stropimg", FILE_COMPILED, NULL},
    {"stropbnd", FILE_BUNDLE, NULL},
    {"// Tuned kernels, written by strop ", FILE_EXPORTED_C, NULL},
    {"// Written by strop ", FILE_EXPORTED_C, NULL},
    {"\"\"\"Winning configs, written by ", FILE_EXPORTED_PYTHON, NULL},
    {"\x93NUMPY", FILE_TENSOR, NULL},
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

static FileKind kind_of(const char *path, const char *text) {
    for (int i = 0; i < COUNT_OF(OPENINGS); i++)
        if (strncmp(text, OPENINGS[i].start, strlen(OPENINGS[i].start)) == 0 &&
            (!OPENINGS[i].mark || strstr(text, OPENINGS[i].mark)))
            return OPENINGS[i].kind;
    Error ignored;
    json_t *root = json_read_sharing(path, MAX_BYTES, &ignored);
    FileKind kind = json_is_object(root) ? kind_of_json(root) : FILE_OTHER;
    json_decref(root);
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
                path, KIND_NAMES[found]);
}
