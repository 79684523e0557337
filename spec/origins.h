// The host code that a captured spec stands for.
//
// Capture writes down what a program's Python worked out: a grid, arguments, configs, constants.
// strop never runs that Python, so it would not see an edit of it. The key `captured_from` holds a
// digest of each definition, by its file (from the kernel's folder) and its name:
//
//     NAME        the statements at the top of the module that set it
//     CLASS.NAME  the same within a class
//     @NAME       a kernel's decorators
//     <module>    what the module runs that is no definition, import or assignment
#pragma once

#include "spec/spec.h"

// An object of a digest for each name, which comments and layout do not change. The caller owns it.
MUST_CHECK json_t *origins_digest(const char *path, const char *const *names, int count,
                                  Error *error);

// Says which definition was edited after the spec was captured; NULL if none was. With a `base`,
// only edits that its files lack count.
const char *spec_find_edited_origin(const Spec *spec, const Spec *base, Arena *arena);
