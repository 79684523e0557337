#include "compiler/python/evaluator.h"
#include "tests/unit/python/evaluation.h"

TEST(evaluator_agrees_with_cpython) {
    PyEvaluator *py = test_evaluator(NULL, error);
    const char *path = test_root("tests/data/python/behaviour.py");
    const char *text = test_read(path);
    PyModule *module = py_load_file(py, path);
    assert_ok(module);
    int count = 0;
    for (const char *at = text; (at = strstr(at + 1, "\ndef check_")); count++) {
        PyValue *check =
            py_global(py, module, arena_substring(arena, at + 5, strcspn(at + 5, "(")));
        assert_ok(check && py_call(py, check, (PyCall){0}));
    }
    assert_int_equal(count, 9);
}
