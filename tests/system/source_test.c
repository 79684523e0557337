// The commands that start from a user's Python: scan, init and capture.
#include "base/file.h"
#include "tests/system/system.h"

#include <stdlib.h>

TEST(scan_supports_the_kernel_library) {
    Outcome outcome = STROP("scan", test_root("kernels"));
    assert_status(outcome, 0);
    assert_contains(outcome.out, "dense.py:matmul\n");
    assert_lacks(outcome.out, "unsupported");
}

TEST(scan_says_what_a_kernel_can_reach) {
    test_write("lib/__init__.py", "");
    test_write("lib/helpers.py", "import triton, triton.language as tl\n"
                                 "@triton.jit\ndef helper(x):\n    return tl.exp3(x)\n");
    test_write("lib/k.py", "import torch, triton, absent, triton.language as tl\n"
                           "from .helpers import helper\n"
                           "HIP = torch.version.hip is not None\n"
                           "@triton.jit\ndef fine(x):\n"
                           "    if HIP and absent.thing: helper(x)\n"
                           "    tl.store(x, tl.load(x).to(x.dtype.element_ty))\n"
                           "@triton.jit\ndef flawed(x, FLAG: tl.constexpr):\n"
                           "    if FLAG: helper(x)\n"
                           "    tl.dot(x, x, trans_c=True).frobnicate()\n"
                           "    try: pass\n    finally: pass\n");
    Outcome outcome = STROP("scan", "lib/k.py");
    assert_status(outcome, 1);
    const char *parts[] = {"supported    lib/k.py:fine\n",
                           "unsupported  lib/k.py:flawed\n",
                           "helpers.py:4:12: triton.language has no attribute 'exp3'",
                           "no parameter 'trans_c'",
                           "attribute 'frobnicate'",
                           "k.py:12:5: try is not supported",
                           "\n1 of 2 kernels supported\n"};
    for (int i = 0; i < COUNT_OF(parts); i++)
        assert_contains(outcome.out, parts[i]);
    assert_contains(STROP("scan", "lib", "--globals", "HIP=true").out, "0 of 3 kernels");
    test_write("lib/bad.py", "def (:\n");
    outcome = STROP("scan", "lib");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "bad.py:1:5");
    assert_contains(outcome.out, "1 of 3 kernels supported");
    assert_status(STROP("scan", "nowhere"), 2);
}

TEST(init_writes_a_spec_that_runs) {
    test_write("k.py", "import triton, triton.language as tl\n"
                       "@triton.autotune([triton.Config({'BLOCK': b}) for b in (64, 256)], ['n'])\n"
                       "@triton.heuristics({'EVEN': lambda a: a['n'] % a['BLOCK'] == 0})\n"
                       "@triton.jit\n"
                       "def scale(x, out, n, alpha, BLOCK: tl.constexpr, EVEN: tl.constexpr):\n"
                       "    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
                       "    target = out + i\n"
                       "    tl.store(target, tl.load(x + i, i < n) * alpha, i < n)\n");
    test_write("specs/.keep", "");
    assert_status(STROP("init", "k.py:scale", "--out", "specs/scale.json"), 0);
    const char *spec = test_read(test_path("specs/scale.json"));
    assert_contains(spec, "\"../k.py:scale\"");
    assert_contains(spec, "cdiv(n, BLOCK)");
    Outcome outcome = STROP("check", "specs/scale.json", "--target", "cpu");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "2 ok");
    outcome = STROP("init", "k.py:scale", "--out", "specs/scale.json");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "exists");
    assert_contains(STROP("init", "k.py:scael").err, "did you mean 'scale'?");
    assert_status(STROP("init", "k.py"), 2);
}

TEST(capture_reports_a_program_that_launches_nothing) {
    assert_status(STROP("capture", "--", "./absent"), 2);
    system_require_program("python3");
    test_write("site/sitecustomize.py", "print('own customisation')\n");
    test_set_environment("PYTHONPATH", test_path("site"));
    Outcome outcome = STROP("capture", "--", "python3", "-c", "raise SystemExit(7)");
    assert_status(outcome, 1);
    assert_contains(outcome.out, "own customisation");
    assert_contains(outcome.err, "exited with status 7");
    assert_contains(outcome.err, "no Triton launch was captured");
}

TEST(capture_passes_its_python_tests) {
    system_require_program("python3");
    test_set_environment("PYTHONPATH", test_root("python"));
    assert_status(
        RUN("python3", "-B", "-m", "unittest", "discover", "-s", test_root("python/tests")), 0);
}

static void capture_and_check(const char *needs, const char *target, const char *count) {
    const char *python = system_require_python(needs);
    const char *program = test_root("tests/data/host/launches.py");
    Outcome outcome = STROP("capture", "--first-config", "--real-contents", "--out", "specs", "--",
                            python, program);
    assert_status(outcome, 0);
    assert_contains(outcome.err, count);
    // No spec holds a function, so the kernel is written out with it.
    assert_contains(test_read(test_path("specs/apply.json")), "apply_kernel.py:apply");
    assert_contains(test_read(test_path("specs/in_place.json")), "cdiv(96, BLOCK)");
    assert_status(STROP("check", "specs", "--target", target), 0);
    // The reference is Triton's output, so another source must not pass.
    const char *spec = test_path("specs/in_place.json");
    json_t *document = system_json(spec);
    json_object_del(document, "globals");
    assert_int_equal(json_dump_file(document, spec, 0), 0);
    assert_status(STROP("check", spec, "--target", target), 1);
}

TEST(capture_records_launches_of_the_triton_interpreter) {
    test_set_environment("TRITON_INTERPRET", "1");
    test_set_environment("CUDA_VISIBLE_DEVICES", "");
    // Triton 3.6's interpreter makes a conversion that NumPy 2.4 removed.
    capture_and_check("import numpy, torch, triton.tools.tensor_descriptor; int(numpy.ones(1))",
                      "cpu", "wrote 6 specs");
}

TEST(gpu_capture_records_launches) {
    system_require_gpu();
    capture_and_check("import torch, triton", "cuda", "wrote 7 specs");
}
