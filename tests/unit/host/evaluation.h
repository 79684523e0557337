// What the tests of the Python evaluator share.
#pragma once

#include "compiler/host/evaluator.h"
#include "tests/unit/unit.h"

static inline void release_library(void *library) {
    py_library_destroy(library);
}

static inline PyEvaluator *test_evaluator(const PyEnvironment *environment, Error *error) {
    PyLibrary *library = py_library_create();
    test_defer(release_library, library);
    return py_evaluator_create(library, test_arena(), environment, error);
}

// The repr of a file's name `X`, or NULL.
static inline const char *value_of_x(const char *path, const PyEnvironment *environment,
                                     Error *error) {
    PyEvaluator *py = test_evaluator(environment, error);
    PyModule *module = py_load_file(py, path);
    PyValue *value = module ? py_global(py, module, "X") : NULL;
    return value ? py_repr(py, value) : NULL;
}

#define assert_x(source, expected)                                               \
    do {                                                                         \
        const char *found = value_of_x(test_write("m.py", source), NULL, error); \
        assert_ok(found);                                                        \
        assert_string_equal(found, expected);                                    \
    } while (0)

#define assert_x_fails(source, kind, part) \
    assert_fails(value_of_x(test_write("m.py", source), NULL, error), kind, part)
