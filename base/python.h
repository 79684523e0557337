// Which Python's packages a spec is read with. The two sides of a comparison may have different
// ones.
#pragma once

#include "base/arena.h"
#include "base/hash.h"

// Zeroed means what this process's environment says.
typedef struct {
    const char *program; // instead of STROP_PYTHON or python3
    const char *path;    // instead of PYTHONPATH
} PythonSetup;

const char *python_program(PythonSetup setup);
const char *python_path(PythonSetup setup); // "" if there is none
// "PYTHONPATH=...", for the environment of a child.
const char *python_path_variable(Arena *arena, PythonSetup setup);
PythonSetup python_setup_copy(Arena *arena, PythonSetup setup);
Hash python_setup_hash(PythonSetup setup);
