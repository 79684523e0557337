// Questions to git, which need not be installed.
#pragma once

#include "base/arena.h"
#include "base/error.h"

// The commit checked out around `folder`, with "-dirty" after it if tracked files differ from it.
// NULL outside a repository, or without git.
const char *git_commit(Arena *arena, const char *folder);

typedef struct {
    const char *root;   // of the working tree
    const char *copy;   // a folder with the files of the commit
    const char *commit; // in full
} GitExport;

// Copies a revision of the repository around `folder` into `scratch`, an empty folder. The
// repository, its index and its working tree are left as they are.
MUST_CHECK bool git_export(Arena *arena, const char *folder, const char *revision,
                           const char *scratch, GitExport *exported, Error *error);
// Where a path of the working tree lies in the copy; NULL if it is outside the repository.
const char *git_exported_path(Arena *arena, const GitExport *exported, const char *path);
