// A commit's files in a temporary folder, as the base of a comparison.
//
// The base must not read the working tree, or a change would be compared with itself. So whatever
// leads there is turned to the copy: links, absolute paths in specs, and Python's search path. What
// leads out of the repository by `..` is turned to where it leads from the working tree.
#pragma once

#include "base/git.h"

#include <sys/types.h>

// Zeroed means closed.
typedef struct {
    GitExport exported;
    pid_t remover; // of the folder, once `lifeline` closes: so also if this process is killed
    int lifeline;
} BaseTree;

// Of the repository around `folder`. Closing is safe after a failure.
MUST_CHECK bool base_tree_open(BaseTree *tree, Arena *arena, const char *folder,
                               const char *revision, Error *error);
void base_tree_close(BaseTree *tree);

// Rewrites the paths in a spec of the copy, or in those below a folder of it.
MUST_CHECK bool base_tree_redirect_specs(const BaseTree *tree, Arena *arena, const char *path,
                                         Error *error);
bool base_tree_holds(const BaseTree *tree, const char *absolute_path);

// The PYTHONPATH under which `python` imports from the copy what it would from the working tree.
const char *base_tree_python_path(const BaseTree *tree, Arena *arena, const char *python);
