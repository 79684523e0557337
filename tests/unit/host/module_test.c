#include "compiler/host/signature.h"
#include "tests/unit/host/evaluation.h"

TEST(module_runs_only_what_a_name_needs) {
    assert_x("import missing\nY = 1 / 0\nraise SystemExit\nif True:\n Z = missing.z\n X = 1\n",
             "1");
    assert_x_fails("import missing\nX = missing.z\n", ERROR_COMPILE,
                   "m.py:1:8: there is no module 'missing'");
}

TEST(module_names_follow_source_order) {
    assert_x("A = 1\ndef f(): return A\nB = A, f()\nA = A + 1\nX = B, A, f()\n", "((1, 1), 2, 2)");
    assert_x("X = [1]\nn = len(X)\nfor i in (2, 3):\n X.append(i + n)\nX[0] = 0\n"
             "def more(items): items += [9]\nmore(X)\nif __name__ == '__main__': X.clear()\n",
             "[0, 3, 4, 9]");
    assert_x("X = 1\nif X == 2: X = 3\nelif X == 1: X = 4\nelse: X = 5\n", "4");
}

TEST(module_probes_fail_as_in_triton) {
    assert_x("import triton.language as tl\nX = [hasattr(tl, n) for n in ('gather', 'tanh')], "
             "hasattr(tl.math, 'tanh'), getattr(tl, '_experimental_descriptor_load', 0)\n",
             "([True, False], False, 0)");
    assert_x("try:\n X = 1\n from triton.language.math import tanh\n X = 2\n"
             "except KeyError: X = 3\nexcept ImportError: X = X, 4\nelse: X = 5\n",
             "(1, 4)");
    assert_x("try:\n from triton.language.extra.cuda.libdevice import tanh as X\n"
             "except ModuleNotFoundError: X = 0\n",
             "triton.language.extra.libdevice.tanh");
    assert_x("from triton.language.math import tanh as X\n",
             "triton.language.extra.libdevice.tanh");
    assert_x_fails("import triton.language as tl\nX = tl.laod\n", ERROR_COMPILE,
                   "did you mean 'load'?");
}

TEST(module_follows_imports_in_a_package) {
    test_write("pack/__init__.py", "from .tools import *\nfrom .deep.user import X\n");
    test_write("pack/tools/__init__.py", "from .sizes import *\nfrom pack import *\n");
    test_write("pack/tools/sizes.py", "import pack\n__all__ = ['WIDE']\nWIDE = 8\nmin = 0\n");
    test_write("pack/broken.py", "def (\n");
    test_write("beside.py", "NEAR = 2\n");
    const char *path = test_write("pack/deep/user.py",
                                  "from .. import *\nimport pack.tools.sizes\nimport pack.broken\n"
                                  "from ..tools import sizes as s\n"
                                  "X = WIDE, s.WIDE, min(1, 2)\n");
    const char *found = value_of_x(path, NULL, error);
    assert_ok(found);
    assert_string_equal(found, "(8, 8, 1)");
    assert_x("from beside import NEAR\nimport pack.tools\nX = NEAR * pack.WIDE\n", "16");
    assert_x_fails("try: from pack.broken import X\nexcept Exception: X = 0\n", ERROR_INPUT,
                   "broken.py:1:5");
}

TEST(module_asks_stand_ins_about_its_surroundings) {
    const char *path = test_write(
        "m.py",
        "import torch, triton, sys, os\nfrom packaging.version import Version\n"
        "X = (torch.cuda.get_device_capability(), torch.version.hip, hasattr(torch, 'npu'),"
        "Version(triton.__version__) >= Version('3.10'), torch.__version__ > '2.9',"
        "triton.runtime.driver.active.get_current_target().arch, sys.version_info >= (3, 9),"
        "torch.finfo(torch.float16).max, os.environ.get('FAST'))\n");
    Argument fast = {.name = "os.environ.FAST", .kind = ARGUMENT_INTEGER, .integer = 1};
    const char *found =
        value_of_x(path, &(PyEnvironment){.globals = {&fast, 1}, .architecture = 86}, error);
    assert_ok(found);
    assert_string_equal(found, "((8, 6), None, False, False, True, 86, True, 65504.0, '1')");
}

TEST(module_names_host_code_and_takes_an_override) {
    const char *path = test_write("m.py", "import torch\nBIG = torch.cuda.mem_get_info()[0] > 9\n"
                                          "try:\n if BIG: X = 1\n else: X = 2\nexcept: X = 3\n");
    assert_fails(value_of_x(path, NULL, error), ERROR_COMPILE, "mem_get_info");
    assert_contains(error->message, "\"globals\"");
    static const char *const keys[] = {"BIG", "m.BIG"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        Argument big = {.name = keys[i], .kind = ARGUMENT_BOOL};
        assert_string_equal(value_of_x(path, &(PyEnvironment){.globals = {&big, 1}}, error), "2");
    }
}

TEST(module_keeps_a_table_with_an_entry_from_host_code) {
    assert_x("import ctypes, inspect, triton\noptions = {'known': 1}\n"
             "def bench():\n if ctypes.CDLL('libcuda.so'): return 1\n"
             "if 'do_bench' in inspect.signature(triton.autotune).parameters:\n"
             " options['do_bench'] = bench()\nX = list(options), options['known']\n",
             "(['known', 'do_bench'], 1)");
}

static Hash hash_of_x(const char *path, Error *error) {
    PyEvaluator *py = test_evaluator(NULL, error);
    assert_ok(py_global(py, py_load_file(py, path), "X"));
    return py_sources_hash(py);
}

TEST(module_hash_covers_the_files_reached) {
    const char *path = test_write("m.py", "from used import X\nimport unused\n");
    test_write("used.py", "X = 1\n");
    Hash first = hash_of_x(path, error);
    test_write("unused.py", "Y = 1\n");
    assert_true(hash_equal(first, hash_of_x(path, error)));
    test_write("used.py", "X = 2\n");
    assert_false(hash_equal(first, hash_of_x(path, error)));
}

TEST(signature_reads_annotations_and_jit_options) {
    const char *path = test_write(
        "m.py",
        "from triton import jit, language as tl\nConstant = tl.constexpr\nclass Ops:\n"
        " @staticmethod\n @unheard_of\n"
        " @jit(do_not_specialize=['n'], do_not_specialize_on_alignment=[0])\n"
        " def kernel(x: '*fp16', n: tl.int64, A: Constant, B: 'tl.constexpr' = 2 * 4): ...\n"
        "def host(): ...\n");
    PyLibrary *library = py_library_create();
    test_defer(release_library, library);
    PySignature signature;
    assert_ok(py_kernel_signature(library, arena, path, "Ops.kernel", NULL, &signature, error));
    const PyParameter *x = signature.parameters, *n = x + 1;
    assert_true(x->is_pointer && x->dtype == DTYPE_FP16 && x->do_not_specialize_on_alignment);
    assert_true(n->dtype == DTYPE_INT64 && n->do_not_specialize && !x->do_not_specialize);
    assert_true(!n->is_constexpr && x[2].is_constexpr && x[3].is_constexpr);
    assert_int_equal(signature.defaults[3].integer, 8);
    assert_fails(py_kernel_signature(library, arena, path, "host", NULL, &signature, error),
                 ERROR_INPUT, "'host' is not a @triton.jit function");
    assert_fails(py_kernel_signature(library, arena, path, "Ops.kernal", NULL, &signature, error),
                 ERROR_INPUT, "did you mean 'Ops.kernel'?");
}
