// What is doubtful about a spec: files whose bytes are not clean text, its release of Triton, and
// edits of what it was captured from.
#include "compiler/frontend/frontend.h"
#include "compiler/scan/scan.h"
#include "spec/details.h"
#include "spec/origins.h"

// Imports are followed on demand, so the kernel is scanned to reach the files of its helpers.
static void add_python_warnings(Arena *arena, const Spec *spec, const Step *step,
                                PyStrings *warnings) {
    Arena scratch = {0};
    Error error;
    PyLibrary *library = py_library_create();
    frontend_add_prelude(library);
    PyEnvironment environment = spec_environment(spec);
    PyEvaluator *py = py_evaluator_create(library, &scratch, &environment, &error);
    const PyValue *kernel = py_find_kernel(py, step->file, step->function);
    if (kernel)
        scan_kernel(py, &scratch, kernel->function, &error);
    py_library_warnings(library, arena, warnings);
    py_decorated_warnings(step->decorated, arena, warnings);
    py_library_destroy(library);
    arena_release(&scratch);
}

static void add_release_warnings(Arena *arena, const Spec *spec, PyStrings *warnings) {
    TritonRelease named = spec->details->named_triton, used = spec->triton;
    if (named && named != used)
        LIST_PUSH(arena, warnings,
                  arena_format(arena,
                               "%s names Triton %s, but is compiled by the installed Triton %s and "
                               "has its meanings",
                               spec->path, triton_release_name(arena, named),
                               triton_release_name(arena, used)));
    const char *unknown = triton_release_warning(arena, used);
    if (unknown && (named || used > TRITON_NEWEST))
        LIST_PUSH(arena, warnings, unknown);
}

PathList spec_warnings(const Spec *spec, Arena *arena) {
    PyStrings all = {0};
    add_release_warnings(arena, spec, &all);
    if (spec->details->warning)
        LIST_PUSH(arena, &all, spec->details->warning);
    const char *edit = spec_find_edited_origin(spec, NULL, arena);
    if (edit)
        LIST_PUSH(arena, &all, arena_format(arena, "%s: %s", spec->path, edit));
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
