// Kernels as libraries hold them: behind shims, and with helpers in other packages.
#include "tests/system/system.h"

static const char KERNEL[] = "\n@triton.jit\ndef k(x):\n    tl.store(x, tl.load(x) * 2)\n";

TEST(scan_finds_triton_behind_any_shim) {
    static const char *const shims[] = {
        "if shutil.which('nvidia-smi'):\n    import triton, triton.language as tl\n",
        "if False:\n    import triton, triton.language as tl\nelse:\n    triton = tl = Dummy()\n",
        "import triton, triton.language as tl\nif not shutil.which('a'):\n    triton = tl = None\n",
        "def load():\n    if not shutil.which('a'):\n        return None, None\n"
        "    import triton\n    return triton, triton.language\ntriton, tl = load()\n",
        "import importlib\ntriton = importlib.import_module('triton') if shutil.which('a') else "
        "None\n"
        "tl = triton.language\n",
        "HAS_TRITON = bool(shutil.which('a'))\nimport triton as real\n"
        "triton, tl = (real, real.language) if HAS_TRITON else (None, None)\n",
        "def is_npu_available():\n    return shutil.which('npu-smi')\nimport triton\n"
        "tl = None if is_npu_available() else triton.language\n",
        "import triton\nclass Base:\n    def __init__(self):\n        self.tl = triton.language\n"
        "class One(Base):\n    def __new__(cls):\n        return super().__new__(cls)\n"
        "    def __init__(self):\n        super().__init__()\ntl = One().tl\n",
        "import triton\nclass Base:\n    def __init__(self):\n        self.tl = triton.language\n"
        "class One(Base):\n    def __new__(cls):\n        return super(One, cls).__new__(cls)\n"
        "    def __init__(self):\n        super(One, self).__init__()\ntl = One().tl\n",
        "import importlib.util, triton\nspec = importlib.util.find_spec('triton.language')\n"
        "tl = importlib.util.module_from_spec(spec)\nspec.loader.exec_module(tl)\n",
    };
    for (int i = 0; i < COUNT_OF(shims); i++) {
        test_write(arena_format(arena, "lib/shim%d.py", i),
                   arena_format(arena, "import shutil\n%s", shims[i]));
        test_write(arena_format(arena, "lib/k%d.py", i),
                   arena_format(arena, "from shim%d import tl, triton%s", i, KERNEL));
    }
    assert_string_equal(STROP("scan", "--quiet", "lib").out, "10 of 10 kernels supported\n");
}

TEST(scan_lists_what_it_cannot_resolve) {
    test_write("a.py", arena_format(arena, "from absent_shim import tl, triton%s", KERNEL));
    test_write("b.py", "import numba\n@numba.jit\ndef other(x):\n    return x\n"
                       "def make(SCALE):\n    import triton, triton.language as tl\n"
                       "    @triton.jit\n    def nested(x):\n        tl.store(x, SCALE)\n");
    Outcome outcome = STROP("scan", "a.py", "b.py");
    assert_status(outcome, 1);
    assert_contains(outcome.out, "unsupported  a.py:k\n");
    assert_contains(outcome.out, "no module 'absent_shim'");
    assert_contains(outcome.out, "supported    b.py:make.nested\n1 of 2 kernels");
}

TEST(scan_counts_nothing_that_a_constexpr_rules_out) {
    test_write("k.py",
               "import triton, triton.language as tl\n"
               "@triton.jit\ndef one_way(x, MODE: tl.constexpr):\n"
               "    if MODE == 1:\n        tl.store(x, 1)\n    else:\n        raise ValueError\n"
               "@triton.jit\ndef no_way(x, MODE: tl.constexpr):\n"
               "    if MODE == 1:\n        tl.exp3(x)\n    else:\n        raise ValueError\n"
               "@triton.jit\ndef at_run_time(x, mode):\n"
               "    if mode == 1:\n        tl.exp3(x)\n");
    Outcome outcome = STROP("scan", "k.py");
    assert_contains(outcome.out,
                    "supported    k.py:one_way\n    unless a constexpr rules it out, ");
    assert_contains(outcome.out, "unsupported  k.py:no_way\n");
    assert_contains(outcome.out, "unsupported  k.py:at_run_time\n");
}

TEST(scan_knows_the_fields_of_finfo) {
    test_write("k.py",
               "import torch, triton, triton.language as tl\n"
               "@triton.jit\ndef real(x):\n    tl.store(x, torch.finfo(torch.float16).tiny)\n"
               "@triton.jit\ndef typo(x):\n    tl.store(x, torch.finfo(torch.float16).tinny)\n");
    Outcome outcome = STROP("scan", "k.py");
    assert_contains(outcome.out, "supported    k.py:real\n");
    assert_contains(outcome.out, "unsupported  k.py:typo\n");
}

TEST(scan_follows_helpers_into_installed_packages) {
    static const char helper[] =
        "import struct, triton, triton.language as tl\n"
        "ONE = struct.unpack('<i', struct.pack('<f', 1.0))[0]\n"
        "@triton.jit\ndef one():\n    return 1 if ONE == 0x3F800000 else tl.no\n";
    test_write("site/torch/_inductor/runtime/triton_helpers.py", helper);
    test_write("site/others/__init__.py", helper);
    const char *python = system_require_python("import sys");
    // Only this Python knows of the folder.
    test_write("python", arena_format(arena, "#!/bin/sh\nPYTHONPATH='%s' exec '%s' \"$@\"\n",
                                      test_path("site"), python));
    assert_status(RUN("chmod", "+x", "python"), 0);
    test_set_environment("STROP_PYTHON", test_path("python"));
    test_set_environment("PYTHONPATH", "");
    test_write("k.py",
               "import others, triton, triton.language as tl\n"
               "from torch._inductor.runtime import triton_helpers\n"
               "@triton.jit\ndef k(x):\n    tl.store(x, others.one() + triton_helpers.one())\n");
    assert_string_equal(STROP("scan", "--quiet", "k.py").out, "1 of 1 kernels supported\n");
}

TEST(random_kernels_agree_with_tritons_interpreter) {
    const char *python = system_require_python("import numpy, triton");
    Outcome outcome = RUN(python, "-B", test_root("bench/conformance/random_kernels.py"), "--count",
                          "12", "--target", "interpreter", "--strop", system_strop_path());
    assert_status(outcome, 0);
    assert_contains(outcome.out, "12 of 12 kernels agree");
}
