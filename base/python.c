#include "base/python.h"

#include <stdlib.h>

const char *python_program(PythonSetup setup) {
    const char *chosen = setup.program ? setup.program : getenv("STROP_PYTHON");
    return chosen && *chosen ? chosen : "python3";
}

const char *python_path(PythonSetup setup) {
    const char *path = setup.path ? setup.path : getenv("PYTHONPATH");
    return path ? path : "";
}

const char *python_path_variable(Arena *arena, PythonSetup setup) {
    return arena_format(arena, "PYTHONPATH=%s", python_path(setup));
}

PythonSetup python_setup_copy(Arena *arena, PythonSetup setup) {
    return (PythonSetup){setup.program ? arena_string(arena, setup.program) : NULL,
                         setup.path ? arena_string(arena, setup.path) : NULL};
}

Hash python_setup_hash(PythonSetup setup) {
    return hash_string(hash_string((Hash){0}, python_program(setup)), python_path(setup));
}
