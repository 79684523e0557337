#include "base/git.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"

#include <string.h>

enum { GIT_SECONDS = 300 };

#define WORDS(...) ((const char *[]){"git", "--no-optional-locks", __VA_ARGS__, NULL})

// Returns the first line that git prints. `variable` is "NAME=value" or NULL.
static const char *ask_git(Arena *arena, const char *folder, const char *const *words,
                           const char *variable, Error *error) {
    ProcessOptions options = {
        .arguments = words, .environment = (const char *[]){variable, NULL}, .folder = folder};
    Outcome outcome;
    if (!process_run(arena, &options, clock_now() + GIT_SECONDS, &outcome, error))
        return NULL;
    if (outcome.status != 0) {
        fail(error, ERROR_INPUT, "git: %.*s", (int)strcspn(outcome.err, "\n"), outcome.err);
        return NULL;
    }
    return arena_substring(arena, outcome.out, strcspn(outcome.out, "\n"));
}

const char *git_commit(Arena *arena, const char *folder) {
    Error ignored;
    const char *const *words =
        WORDS("describe", "--always", "--dirty", "--abbrev=64", "--exclude=*");
    return ask_git(arena, folder, words, NULL, &ignored);
}

bool git_export(Arena *arena, const char *folder, const char *revision, const char *scratch,
                GitExport *exported, Error *error) {
    const char *root = ask_git(arena, folder, WORDS("rev-parse", "--show-toplevel"), NULL, error);
    if (!root)
        return fail_within(error, "%s", folder);
    const char *named = arena_format(arena, "%s^{commit}", revision);
    const char *commit = ask_git(
        arena, root, WORDS("rev-parse", "--verify", "--end-of-options", named), NULL, error);
    if (!commit && !ask_git(arena, root, WORDS("rev-parse", "--verify", "HEAD"), NULL, error))
        return fail(error, ERROR_INPUT, "%s has no commits yet: commit the base first", root);
    if (!commit)
        return fail(error, ERROR_INPUT,
                    "%s has no commit '%s' (a shallow clone may need `git fetch` first)", root,
                    revision);
    const char *place = path_absolute(arena, scratch);
    *exported = (GitExport){path_absolute(arena, root), path_join(arena, place, "tree"), commit};
    const char *index = arena_format(arena, "GIT_INDEX_FILE=%s/index", place);
    const char *prefix = arena_format(arena, "--prefix=%s/", exported->copy);
    TRY(ask_git(arena, root, WORDS("read-tree", commit), index, error));
    return ask_git(arena, root, WORDS("checkout-index", "--all", prefix), index, error) != NULL;
}

const char *git_exported_path(Arena *arena, const GitExport *exported, const char *path) {
    // What the commit has may be gone from the working tree, so only the folder must resolve.
    const char *absolute =
        file_exists(path)
            ? path_absolute(arena, path)
            : path_join(arena, path_absolute(arena, path_folder(arena, path)), path_name(path));
    size_t length = strlen(exported->root);
    if (strncmp(absolute, exported->root, length) != 0 ||
        (absolute[length] != '/' && absolute[length] != '\0'))
        return NULL;
    return arena_format(arena, "%s%s", exported->copy, absolute + length);
}
