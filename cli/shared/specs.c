#include "cli/shared/specs.h"

#include "base/decode.h"
#include "base/file.h"
#include "base/hash_map.h"
#include "base/json.h"
#include "cli/shared/command.h"
#include "runner/runner.h"
#include "spec/t1.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_BYTES = 1 << 30 };

static bool names_kernel(const json_t *launch) {
    return strchr(json_get_string(launch, "kernel"), ':') != NULL;
}

// A folder may hold results, or other JSON, beside its specs. In the folder that was named, a file
// that might be a spec with a mistake in it is one. Deeper down it must be more like a spec.
static bool looks_like_spec(const char *path, bool nested) {
    Arena arena = {0};
    Error ignored;
    json_t *root = json_read_relaxed(path, MAX_BYTES, &ignored);
    const json_t *steps = json_object_get(root, "steps");
    const char *text = root ? NULL : decode_file(&arena, path, MAX_BYTES, &ignored);
    bool is_spec =
        nested ? names_kernel(root) || names_kernel(json_array_get(steps, 0)) ||
                     (text && strstr(text, "\"kernel\"") && strstr(text, "\"grid\""))
               : !root || steps || json_object_get(root, "kernel") || json_object_get(root, "grid");
    bool is_problem = t1_is_problem(root);
    json_decref(root);
    arena_release(&arena);
    return is_spec || is_problem;
}

// A link may lead in a circle, and a cache holds a spec for each failure.
static bool may_enter(Arena *arena, const char *folder) {
    struct stat status;
    return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) &&
           !file_exists(path_join(arena, folder, "repeat.sh"));
}

// A folder's own specs come before those of the folders in it.
static bool search_folder(Arena *arena, const char *folder, bool nested, PathList *paths,
                          Error *error) {
    PathList entries = {0}, folders = {0};
    if (!folder_list(arena, folder, &entries, error))
        return nested;
    for (int i = 0; i < entries.count; i++) {
        const char *path = entries.items[i];
        if (*path_name(path) == '.')
            continue;
        if (folder_exists(path))
            LIST_PUSH(arena, &folders, path);
        else if (path_has_suffix(path, ".json") && looks_like_spec(path, nested))
            LIST_PUSH(arena, paths, path);
    }
    for (int i = 0; i < folders.count; i++)
        TRY(!may_enter(arena, folders.items[i]) ||
            search_folder(arena, folders.items[i], true, paths, error));
    return true;
}

static bool find_specs(Arena *arena, const char *operand, PathList *paths, Error *error) {
    if (!folder_exists(operand)) {
        LIST_PUSH(arena, paths, operand);
        return true;
    }
    int before = paths->count;
    TRY(search_folder(arena, operand, false, paths, error));
    return paths->count > before ||
           fail(error, ERROR_INPUT, "%s: expected a spec, or a folder with .json specs", operand);
}

static void print_warnings(const Spec *spec) {
    Arena arena = {0};
    PathList warnings = spec_warnings(spec, &arena);
    for (int i = 0; i < warnings.count; i++)
        fprintf(stderr, "strop: warning: %s\n", warnings.items[i]);
    arena_release(&arena);
}

Spec *specs_load_one(const char *path, SpecOverrides overrides, Error *error) {
    Spec *spec = spec_load(path, overrides, error);
    if (spec)
        print_warnings(spec);
    return spec;
}

bool specs_settle_target(const Spec *spec, int *target, Error *error) {
    if (!spec_needs_gpu(spec))
        return true;
    *target = *target == TARGET_UNSET ? TARGET_CUDA : *target;
    return *target == TARGET_CUDA ||
           fail(error, ERROR_INPUT, "%s: %s needs --target cuda", spec->path,
                spec->compiler == COMPILER_NVRTC ? "a CUDA kernel" : "the compiler triton");
}

// A folder may hold CUDA kernels beside those that also run without a GPU.
static bool may_be_left_out(const Spec *spec, const char *const *operands, int count) {
    TRY(spec->compiler == COMPILER_NVRTC);
    for (int i = 0; i < count; i++)
        TRY(strcmp(operands[i], spec->path) != 0);
    return true;
}

static bool fit_target(const char *const *operands, int count, int *target, Specs *specs,
                       Error *error) {
    int found = *target;
    for (int i = 0; i < specs->count; i++) {
        Spec *spec = specs->items[i];
        if (specs->count == 1 || !may_be_left_out(spec, operands, count))
            continue;
        if (found == TARGET_UNSET)
            found = runner_finds_gpu() ? TARGET_CUDA : TARGET_CPU;
        if (found == TARGET_CUDA)
            break;
        fprintf(stderr, "strop: %s is left out: a CUDA kernel needs a GPU\n", spec->path);
        spec_destroy(spec);
        for (int k = i-- + 1; k < specs->count; k++)
            specs->items[k - 1] = specs->items[k];
        specs->count--;
    }
    for (int i = 0; i < specs->count; i++)
        TRY(specs_settle_target(specs->items[i], target, error));
    return true;
}

bool specs_load_quietly(Arena *arena, const char *const *operands, int operand_count,
                        SpecOverrides overrides, int *target, Specs *specs, Error *error) {
    PathList paths = {0};
    HashMap seen = {0};
    for (int i = 0; i < operand_count; i++)
        TRY(find_specs(arena, operands[i], &paths, error));
    for (int i = 0; i < paths.count; i++) {
        Hash key = hash_string((Hash){0}, path_absolute(arena, paths.items[i]));
        if (hash_map_find(&seen, key))
            continue;
        Spec *spec = spec_load(paths.items[i], overrides, error);
        TRY(spec);
        hash_map_put(arena, &seen, key, spec);
        LIST_PUSH(arena, specs, spec);
    }
    return fit_target(operands, operand_count, target, specs, error);
}

bool specs_load(Arena *arena, const char *const *operands, int operand_count,
                SpecOverrides overrides, int *target, Specs *specs, Error *error) {
    TRY(specs_load_quietly(arena, operands, operand_count, overrides, target, specs, error));
    for (int i = 0; i < specs->count; i++)
        print_warnings(specs->items[i]);
    return true;
}

void specs_destroy(Specs specs) {
    for (int i = 0; i < specs.count; i++)
        spec_destroy(specs.items[i]);
}

void specs_print_compiler_note(const Spec *spec, const char *note) {
    if (note && *note && spec->triton == TRITON_UNNAMED)
        fprintf(stderr, "strop: note: %s\n", note);
}
