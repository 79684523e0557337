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
        "triton = tl = None\ndef load():\n    global triton, tl\n"
        "    import triton, triton.language as tl\nload()\n",
        "try:\n    from absent_fork import tl, triton\n"
        "except ImportError:\n    import triton, triton.language as tl\n",
        "def vendor():\n    if shutil.which('vendor-smi'):\n        pass\n"
        "try:\n    tl, triton = vendor()\n"
        "except ImportError:\n    import triton, triton.language as tl\n",
        "import pytest\ntriton = pytest.importorskip('triton')\n"
        "tl = __import__('triton.language').language\n",
        "from absent import probe\nif probe():\n    import triton, triton.language as tl\n",
        "import triton.language as tl\nclass triton:\n    from triton import JITFunction as jit\n",
    };
    for (int i = 0; i < COUNT_OF(shims); i++) {
        test_write(arena_format(arena, "lib/shim%d.py", i),
                   arena_format(arena, "import shutil\n%s", shims[i]));
        test_write(arena_format(arena, "lib/k%d.py", i),
                   arena_format(arena, "from shim%d import tl, triton%s", i, KERNEL));
    }
    assert_string_equal(STROP("scan", "--quiet", "lib").out, "16 of 16 kernels supported\n");
}

TEST(scan_lists_what_it_cannot_resolve) {
    test_write("a.py", arena_format(arena, "from absent_shim import tl, triton%s", KERNEL));
    test_write("b.py", "import numba\n@numba.jit\ndef other(x):\n    return x\n"
                       "def make(SCALE):\n    import triton, triton.language as tl\n"
                       "    @triton.jit\n    def nested(x):\n        tl.store(x, SCALE)\n");
    test_write("c.py", "import triton.language as tl\nfrom nowhere import tuned\n"
                       "@tuned\ndef k(x):\n    tl.store(x, 1)\n"
                       "def make(wrap):\n    from triton import jit as j\n"
                       "    @j\n    def aliased(x):\n        tl.store(x, 1)\n"
                       "    @wrap\n    def wrapped(x):\n        tl.store(x, 1)\n");
    Outcome outcome = STROP("scan", "c.py");
    assert_contains(outcome.out, "no module 'nowhere'");
    assert_contains(outcome.out, "made by the function around it\n1 of 3 kernels");
    outcome = STROP("scan", "a.py", "b.py");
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
               "    if mode == 1:\n        tl.exp3(x)\n"
               "@triton.jit\ndef leaves(x, MODE: tl.constexpr):\n"
               "    if MODE and tl.exp4(x):\n        pass\n"
               "    if MODE == 1:\n        return\n    tl.exp3(x)\n");
    Outcome outcome = STROP("scan", "k.py");
    assert_contains(outcome.out,
                    "supported    k.py:one_way\n    unless a constexpr rules it out, ");
    assert_contains(outcome.out, "unsupported  k.py:no_way\n");
    assert_contains(outcome.out, "unsupported  k.py:at_run_time\n");
    assert_contains(outcome.out, "supported    k.py:leaves\n");
}

TEST(a_kernel_sees_the_arm_that_defines_it) {
    test_write("k.py", "import torch, triton, triton.language as tl\n"
                       "if torch.cuda.get_device_capability() >= (10, 0):\n"
                       "    STEP = tl.constexpr(41)\n"
                       "    @triton.jit\n    def helper():\n        return STEP\n"
                       "    @triton.jit\n    def newer(x):\n        tl.store(x, helper())\n"
                       "else:\n"
                       "    STEP = tl.constexpr(7)\n"
                       "    @triton.jit\n    def older(x):\n        tl.store(x, helper())\n");
    Outcome outcome = STROP("scan", "--quiet", "k.py");
    assert_contains(outcome.out, "unsupported  k.py:older\n");
    assert_contains(outcome.out, "2 of 3 kernels");
    test_write("s.json", "{\"kernel\": \"k.py:newer\", \"grid\": [1], "
                         "\"args\": {\"x\": {\"dtype\": \"int32\", \"shape\": [1]}}}");
    assert_contains(STROP("compile", "s.json", "--emit", "ir").out, " 41");
}

TEST(scan_names_the_host_code_that_stopped_a_singleton) {
    test_write("k.py", "import shutil, triton, triton.language as tl\n"
                       "class Device:\n    one = None\n"
                       "    def __new__(cls):\n        cls.one = cls.one or super().__new__(cls)\n"
                       "        return cls.one\n"
                       "    def __init__(self):\n        if not hasattr(self, 'begun'):\n"
                       "            self.begun = True\n"
                       "            self.width = 64 if shutil.which('a') else 32\n"
                       "WIDTH = Device().width\n"
                       "@triton.jit\ndef first(x):\n    tl.store(x, WIDTH)\n"
                       "@triton.jit\ndef second(x):\n    tl.store(x, WIDTH)\n");
    Outcome outcome = STROP("scan", "k.py");
    assert_contains(strstr(outcome.out, "k.py:second"), "depends on the module shutil");
    assert_lacks(outcome.out, "has no attribute");
}

TEST(init_follows_indices_and_pointers_through_helpers) {
    test_write("k.py",
               "import triton, triton.language as tl\n"
               "@triton.jit\ndef emit(value, to):\n    tl.store(to, value)\n"
               "@triton.jit\ndef k(table, rows, wanted, out, lock, n, NEGATE: tl.constexpr,\n"
               "      BLOCK: tl.constexpr, KIND: tl.constexpr, limit):\n"
               "    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
               "    row = tl.load(i + rows, i < n).to(tl.int64)\n"
               "    value = tl.load(table + row, (i < n) & tl.load(wanted + i))\n"
               "    value = value.to(KIND) if limit is None else value + limit\n"
               "    tl.atomic_or(lock, 1)\n"
               "    emit(-value if NEGATE else value, to=out + i)\n");
    assert_status(STROP("init", "k.py:k"), 0);
    const char *spec = test_read(test_path("k.json"));
    assert_contains(spec, "\"KIND\": \"tl.float32\"");
    assert_contains(spec, "\"limit\": null");
    assert_contains(spec, "\"table\": {\"dtype\": \"fp32\"");
    assert_contains(spec, "\"rows\": {\"dtype\": \"int32\"");
    assert_contains(spec, "\"wanted\": {\"dtype\": \"bool\"");
    assert_contains(spec, "\"out\": {\"dtype\": \"fp32\"");
    assert_contains(strstr(spec, "\"lock\": {\"dtype\": \"int32\""), "\"fill\": \"zeros\"");
    assert_contains(spec, "\"NEGATE\": false");
    assert_status(STROP("check", "k.json", "--target", "interpreter"), 0);
}

TEST(init_takes_an_installed_module) {
    test_write("site/lib/__init__.py", "");
    test_write("site/lib/ops.py",
               arena_format(arena, "import triton, triton.language as tl%s", KERNEL));
    test_set_environment("PYTHONPATH", test_path("site"));
    assert_contains(STROP("init", "lib.ops:k", "--out", "-").out, "\"kernel\": \"lib.ops:k\"");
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

TEST(private_helpers_come_from_the_installed_triton) {
    test_write("site/triton/__init__.py", "__version__ = '3.6.0'\n");
    test_write("site/triton/language/__init__.py", "");
    test_write("site/triton/language/standard.py",
               "from ..runtime.jit import jit\nfrom . import core\n"
               "@jit\ndef _mine():\n    return core.full((), 77, core.int32)\n");
    test_set_environment("PYTHONPATH", test_path("site"));
    test_write("k.py", "import triton, triton.language as tl\n"
                       "from triton.language.standard import _mine\n"
                       "@triton.jit\ndef k(x):\n    tl.store(x, _mine())\n");
    test_write("s.json", "{\"kernel\": \"k.py:k\", \"grid\": [1], "
                         "\"args\": {\"x\": {\"dtype\": \"int32\", \"shape\": [1]}}}");
    assert_contains(STROP("compile", "s.json", "--emit", "ir").out, " 77");
}

TEST(random_kernels_agree_with_tritons_interpreter) {
    const char *python = system_require_python("import numpy, triton");
    Outcome outcome = RUN(python, "-B", test_root("bench/conformance/random_kernels.py"), "--count",
                          "12", "--target", "interpreter", "--strop", system_strop_path());
    assert_status(outcome, 0);
    assert_contains(outcome.out, "12 of 12 kernels agree");
}
