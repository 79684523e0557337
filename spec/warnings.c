// Files of a spec that were read although their bytes are not clean text.
#include "compiler/frontend/frontend.h"
#include "compiler/scan/scan.h"
#include "spec/details.h"

// Imports are followed on demand, so the kernel is scanned to reach the files of its helpers.
static void add_python_warnings(Arena *arena, const Spec *spec, const Step *step,
                                PyStrings *warnings) {
    Arena scratch = {0};
    Error error;
    PyLibrary *library = py_library_create();
    frontend_add_prelude(library);
    PyEvaluator *py =
        py_evaluator_create(library, &scratch, &(PyEnvironment){.globals = spec->globals}, &error);
    const PyValue *kernel = py_find_kernel(py, step->file, step->function);
    if (kernel)
        scan_kernel(py, &scratch, kernel->function, &error);
    py_library_warnings(library, arena, warnings);
    py_decorated_warnings(step->decorated, arena, warnings);
    py_library_destroy(library);
    arena_release(&scratch);
}

PathList spec_warnings(const Spec *spec, Arena *arena) {
    PyStrings all = {0};
    if (spec->details->warning)
        LIST_PUSH(arena, &all, spec->details->warning);
    for (int i = 0; i < spec->details->steps.count; i++) {
        const Step *step = &spec->details->steps.items[i];
        if (!step->cuda)
            add_python_warnings(arena, spec, step, &all);
        for (int k = 0; step->cuda && k < step->cuda->source.warnings.count; k++)
            LIST_PUSH(arena, &all, step->cuda->source.warnings.items[k]);
    }
    PathList distinct = {0};
    for (int i = 0; i < all.count; i++)
        if (!path_list_has(distinct, all.items[i]))
            LIST_PUSH(arena, &distinct, all.items[i]);
    return distinct;
}
