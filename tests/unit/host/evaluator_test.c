#include "base/file.h"
#include "compiler/host/expression.h"
#include "compiler/host/runtime.h"
#include "tests/unit/host/evaluation.h"

TEST(evaluator_agrees_with_cpython) {
    PyEvaluator *py = test_evaluator(NULL, error);
    const char *path = test_root("tests/data/host/behaviour.py");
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

TEST(evaluator_says_where_it_failed) {
    assert_x_fails("def f(n):\n    return 4 // n\nX = f(0)\n", ERROR_COMPILE,
                   "m.py:2:12: division by zero\n    return 4 // n\n           ^");
    assert_x_fails("X = 1 + [].index(3)\n", ERROR_COMPILE, "m.py:1:9: ValueError: 3 is not in");
    assert_x_fails("X = 2**127\n", ERROR_COMPILE, "does not fit in 128 bits");
}

TEST(evaluator_stops_at_its_limits) {
    assert_x_fails("X = [0] * 10**12\n", ERROR_COMPILE, "more than 20000000 steps");
    assert_x_fails("X = list(range(2**62))\n", ERROR_COMPILE, "more than 20000000 steps");
    assert_x_fails("def f():\n try: f()\n except Exception: pass\nX = f()\n", ERROR_COMPILE,
                   "calls are nested more than 100 deep");
    assert_x_fails("a = []\na.append(a)\nX = a == [a]\n", ERROR_COMPILE, "nested more than");
    PyEvaluator *py = test_evaluator(NULL, error);
    PyModule *module = py_load_file(py, test_write("loop.py", "while True: X = 1\n"));
    py->steps = PY_MAX_STEPS - 1000;
    assert_fails(py_global(py, module, "X"), ERROR_COMPILE, "more than 20000000 steps");
}

TEST(evaluator_never_reaches_outside) {
    const char *target = test_path("made");
    assert_x(arena_format(arena,
                          "import os, subprocess\np = '%s'\n"
                          "X = len([open(p, 'w'), os.mkdir(p), subprocess.run(['touch', p])])\n",
                          target),
             "3");
    assert_false(file_exists(target));
    test_set_environment("STROP_TEST_FLAG", "1");
    assert_x("import os\nX = os.getenv('STROP_TEST_FLAG', 'unset')\n", "'unset'");
}

TEST(evaluator_knows_constexprs_and_dtypes) {
    assert_x("import triton.language as tl\nc = tl.constexpr(6)\n"
             "X = (c * 2).value, isinstance(-c, tl.constexpr), c is None, [0, 1][c > 2]\n",
             "(12, True, False, 1)");
    assert_x("from triton.language import *\np = pointer_type(float8e5)\n"
             "X = p, p.is_ptr(), p.element_ty.is_fp8(), bfloat16.exponent_bias, "
             "int8.get_int_min_value(), uint8.get_int_max_value(), core.get_int_dtype(16, False)\n",
             "(pointer<fp8e5>, True, True, 127, -128, 255, uint16)");
}

TEST(expression_lists_free_names_and_reads_tensors) {
    const PyExpression *expression = py_expression_parse(
        arena, " cdiv(a.numel(), B) + sum(n * B for n in a.shape)\n - a.stride(-2)", error);
    assert_ok(expression);
    assert_int_equal(expression->names.count, 4);
    Tensor tensor = {.dtype = DTYPE_FP16, .rank = 2, .shape = {3, 5}, .strides = {8, 1}};
    Argument items[] = {{.name = "a", .kind = ARGUMENT_TENSOR, .tensor = &tensor},
                        {.name = "B", .kind = ARGUMENT_INTEGER, .integer = 4}};
    Argument result;
    size_t before = arena->allocated;
    assert_ok(py_expression_evaluate(expression, (Arguments){items, 2}, arena, &result, error));
    assert_int_equal(result.integer, 4 + 32 - 8);
    assert_int_equal(arena->allocated, before);
    items[1].integer = 0;
    assert_fails(py_expression_evaluate(expression, (Arguments){items, 2}, arena, &result, error),
                 ERROR_INPUT, "division by zero");
}
