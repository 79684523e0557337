// Where Python's packages are installed: on PYTHONPATH, or else where STROP_PYTHON finds them.
#pragma once

#include "base/python.h"
#include "compiler/host/releases.h"

typedef struct {
    const char *folder; // that holds the package or module; NULL if it has no source
    bool exists;        // also true for the standard library and for compiled modules
} PyInstalled;

// `name` has no dots. Python is asked at most once for each name, and imports nothing. Without a
// Python, only PYTHONPATH counts.
PyInstalled py_find_installed(Arena *arena, PythonSetup python, const char *name);

// The source file of a module such as "package.module", or NULL.
const char *py_installed_module(Arena *arena, PythonSetup python, const char *name);

// TRITON_UNNAMED if there is no Triton.
TritonRelease py_installed_triton(PythonSetup python);
