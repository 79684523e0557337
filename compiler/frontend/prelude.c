// Embeds prelude.py in the program.
#include "compiler/frontend/builtins.h"

#include "base/embed.h"

#define PRELUDE_NAME "strop_prelude"

EMBED_TEXT(prelude_source, "compiler/frontend/prelude.py");

void frontend_add_prelude(PyLibrary *library) {
    py_library_add_module(library, PRELUDE_NAME, prelude_source);
}

PyModule *prelude_module(PyEvaluator *py) {
    return py_import(py, PRELUDE_NAME);
}
