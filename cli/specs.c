#include "cli/specs.h"

#include "base/file.h"
#include "base/json.h"

#include <string.h>

// A folder may hold results, or other JSON, beside its specs. One that does not parse is a spec.
static bool looks_like_spec(const char *path) {
    enum { MAX_BYTES = 1 << 30 };
    if (!path_has_suffix(path, ".json") || folder_exists(path) || *path_name(path) == '.')
        return false;
    Error ignored;
    json_t *root = json_read_relaxed(path, MAX_BYTES, &ignored);
    bool is_spec = !root || json_object_get(root, "kernel") || json_object_get(root, "grid") ||
                   json_object_get(root, "steps");
    json_decref(root);
    return is_spec;
}

static bool find_specs(Arena *arena, const char *operand, PathList *paths, Error *error) {
    if (!folder_exists(operand)) {
        LIST_PUSH(arena, paths, operand);
        return true;
    }
    PathList entries = {0};
    int before = paths->count;
    TRY(folder_list(arena, operand, &entries, error));
    for (int i = 0; i < entries.count; i++)
        if (looks_like_spec(entries.items[i]))
            LIST_PUSH(arena, paths, entries.items[i]);
    return paths->count > before ||
           fail(error, ERROR_INPUT, "%s: expected a spec, or a folder with .json specs", operand);
}

bool specs_load(Arena *arena, const char *const *operands, int operand_count,
                SpecOverrides overrides, Specs *specs, Error *error) {
    PathList paths = {0}, seen = {0};
    for (int i = 0; i < operand_count; i++)
        TRY(find_specs(arena, operands[i], &paths, error));
    for (int i = 0; i < paths.count; i++) {
        const char *absolute = path_absolute(arena, paths.items[i]);
        bool repeated = false;
        for (int j = 0; j < seen.count; j++)
            repeated |= strcmp(seen.items[j], absolute) == 0;
        if (repeated)
            continue;
        LIST_PUSH(arena, &seen, absolute);
        Spec *spec = spec_load(paths.items[i], overrides, error);
        TRY(spec);
        LIST_PUSH(arena, specs, spec);
    }
    return true;
}

void specs_destroy(Specs specs) {
    for (int i = 0; i < specs.count; i++)
        spec_destroy(specs.items[i]);
}
