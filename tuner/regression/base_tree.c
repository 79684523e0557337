#include "tuner/regression/base_tree.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_SPEC_BYTES = 16 << 20, PYTHON_SECONDS = 30 };

// Prints where Python imports from, a folder to a line. An editable install may add no folder to
// sys.path, so the commit's packages are looked for too.
static const char LIST_FOLDERS[] =
    "import sys\n"
    "sys.path[:] = filter(None, sys.path)\n"
    "import importlib.util, os, pkgutil\n"
    "print(*sys.path, sep='\\n')\n"
    "for module in pkgutil.iter_modules(os.path.join(sys.argv[1], f) for f in ('', 'src', "
    "'python')):\n"
    "    found = module.name != '__main__' and importlib.util.find_spec(module.name)\n"
    "    if found and found.origin:\n"
    "        print(os.path.dirname((found.submodule_search_locations or [found.origin])[0]))\n";

static bool is_within(const char *folder, const char *path) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

bool base_tree_holds(const BaseTree *tree, const char *absolute_path) {
    return is_within(tree->exported.copy, absolute_path);
}

// Where a path that a file in `folder` of the copy holds should lead; NULL if it does already.
static const char *redirect(const BaseTree *tree, Arena *arena, const char *folder,
                            const char *path) {
    const GitExport *exported = &tree->exported;
    const char *original =
        arena_format(arena, "%s%s", exported->root, folder + strlen(exported->copy));
    const char *meant = path_absolute(arena, path_join(arena, original, path));
    if (*path != '/' && file_exists(path_join(arena, folder, path)) &&
        base_tree_holds(tree, path_absolute(arena, path_join(arena, folder, path))))
        return NULL;
    // A virtual environment often lies in the working tree, and is no part of either side.
    if (!is_within(exported->root, meant) || strstr(meant, "/site-packages/"))
        return *path == '/' ? NULL : meant;
    return arena_format(arena, "%s%s", exported->copy, meant + strlen(exported->root));
}

static bool redirect_links(const BaseTree *tree, Arena *arena, const char *folder, Error *error) {
    PathList entries = {0};
    TRY(folder_list(arena, folder, &entries, error));
    for (int i = 0; i < entries.count; i++) {
        const char *path = entries.items[i];
        char target[PATH_MAX] = "";
        if (readlink(path, target, sizeof target - 1) < 0) {
            TRY(!folder_exists(path) || redirect_links(tree, arena, path, error));
            continue;
        }
        bool may_leave = *target == '/' || strstr(target, "..");
        const char *better = may_leave ? redirect(tree, arena, folder, target) : NULL;
        if (better && (unlink(path) != 0 || symlink(better, path) != 0))
            return fail(error, ERROR_SYSTEM, "cannot replace %s: %s", path, strerror(errno));
    }
    return true;
}

static bool start_remover(BaseTree *tree, char *folder, Error *error) {
    char *words[] = {"sh", "-c", "read line; exec rm -rf -- \"$0\"", folder, NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail(error, ERROR_SYSTEM, "cannot create a pipe: %s", strerror(errno));
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID); // out of Ctrl-C's reach
    int code = posix_spawn(&tree->remover, "/bin/sh", &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(ends[0]);
    tree->lifeline = ends[1];
    if (!code)
        return true;
    close(ends[1]);
    folder_remove(folder);
    return fail(error, ERROR_SYSTEM, "cannot start /bin/sh: %s", strerror(code));
}

bool base_tree_open(BaseTree *tree, Arena *arena, const char *folder, const char *revision,
                    Error *error) {
    *tree = (BaseTree){0};
    char *scratch = folder_create_temporary(arena, error);
    TRY(scratch && start_remover(tree, scratch, error));
    TRY(git_export(arena, folder, revision, scratch, &tree->exported, error));
    return folder_create(tree->exported.copy, error) &&
           redirect_links(tree, arena, tree->exported.copy, error);
}

void base_tree_close(BaseTree *tree) {
    if (!tree->remover)
        return;
    close(tree->lifeline);
    TEMP_FAILURE_RETRY(waitpid(tree->remover, NULL, 0));
    *tree = (BaseTree){0};
}

// ---- Specs

typedef struct {
    const BaseTree *tree;
    Arena *arena;
    const char *folder; // of the spec
    bool changed;
} Rewrite;

// The path in `value` starts after `skipped` bytes. With `has_function`, it ends at the last colon.
static void rewrite_path(Rewrite *rewrite, json_t *value, int skipped, bool has_function) {
    const char *text = json_string_value(value), *start = text + skipped;
    const char *end = has_function ? strrchr(start, ':') : start + strlen(start);
    const char *path = end ? arena_substring(rewrite->arena, start, (size_t)(end - start)) : "";
    const char *better = *path == '/' || strstr(path, "..")
                             ? redirect(rewrite->tree, rewrite->arena, rewrite->folder, path)
                             : NULL;
    if (!better)
        return;
    json_string_set(value, arena_format(rewrite->arena, "%.*s%s%s", skipped, text, better, end));
    rewrite->changed = true;
}

// `key` is that of the value, or of the list that it is in; `parent` is the key above that.
static void rewrite_paths(Rewrite *rewrite, const char *parent, const char *key, json_t *value) {
    const char *name, *text = json_string_value(value);
    json_t *member;
    json_object_foreach(value, name, member) {
        rewrite_paths(rewrite, key, name, member);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        rewrite_paths(rewrite, parent, key, json_array_get(value, i));
    if (!text)
        return;
    if (strcmp(parent, "files") == 0 || strcmp(key, "file") == 0 || strcmp(key, "KernelFile") == 0)
        rewrite_path(rewrite, value, 0, false);
    else if (strcmp(key, "kernel") == 0 || strcmp(parent, "reference") == 0)
        rewrite_path(rewrite, value, 0, true);
    else if (strncmp(text, "-I", 2) == 0)
        rewrite_path(rewrite, value, 2, false);
}

// What is not JSON is left for the loading of specs to complain of.
static bool redirect_spec(const BaseTree *tree, Arena *arena, const char *path, Error *error) {
    Error ignored;
    json_t *root = json_read_relaxed(path, MAX_SPEC_BYTES, &ignored);
    Rewrite rewrite = {tree, arena, path_absolute(arena, path_folder(arena, path)), false};
    if (root && !json_object_get(root, "runs"))
        rewrite_paths(&rewrite, "", "", root);
    const char *text = rewrite.changed ? json_line(arena, root) : NULL;
    json_decref(root);
    if (text)
        unlink(path); // it may be a link to a file of the user's
    return !text || file_write(path, text, strlen(text), error);
}

bool base_tree_redirect_specs(const BaseTree *tree, Arena *arena, const char *path, Error *error) {
    struct stat status;
    if (!base_tree_holds(tree, path_absolute(arena, path_folder(arena, path))) &&
        strcmp(path, tree->exported.copy) != 0)
        return true;
    if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return !path_has_suffix(path, ".json") || redirect_spec(tree, arena, path, error);
    PathList entries = {0};
    TRY(folder_list(arena, path, &entries, error));
    for (int i = 0; i < entries.count; i++)
        TRY(base_tree_redirect_specs(tree, arena, entries.items[i], error));
    return true;
}

// ---- Python

// With `keeps_others`, folders that are not in the commit stay as they are.
static void add_folders(const BaseTree *tree, Arena *arena, const char *list, const char *separator,
                        bool keeps_others, Text *path) {
    char *rest = arena_string(arena, list);
    for (const char *folder; (folder = strsep(&rest, separator));) {
        const char *copy = *folder ? git_exported_path(arena, &tree->exported, folder) : NULL;
        bool committed = copy && folder_exists(copy);
        if (committed || (keeps_others && *folder))
            text_format(path, "%s%s", path->length ? ":" : "", committed ? copy : folder);
    }
}

const char *base_tree_python_path(const BaseTree *tree, Arena *arena, const char *python) {
    const char *given = getenv("PYTHONPATH");
    Text path = {.arena = arena};
    add_folders(tree, arena, given ? given : "", ":", true, &path);
    ProcessOptions options = {
        .arguments = (const char *[]){python, "-c", LIST_FOLDERS, tree->exported.copy, NULL}};
    Outcome outcome;
    Error ignored; // without a Python, nothing is installed
    if (process_run(arena, &options, clock_now() + PYTHON_SECONDS, &outcome, &ignored))
        add_folders(tree, arena, outcome.out, "\n", false, &path);
    return text_string(&path);
}
