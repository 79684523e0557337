// Which Triton a kernel is read as, and the options of its launch.
#include "tests/system/system.h"

static const char SOFTMAX[] = "import triton, triton.language as tl\n"
                              "@triton.jit\ndef k(x, y):\n"
                              "    i = tl.arange(0, 16)\n"
                              "    rows = tl.softmax(tl.load(x + i).reshape(4, 4), 1)\n"
                              "    tl.store(y + i, tl.unsqueeze(rows, 0).ravel())\n";

// `keys` and `args` are empty, or end in a comma.
static void write_spec(const char *kernel, const char *keys, const char *args) {
    test_write("s.json", arena_format(test_arena(),
                                      "{\"kernel\": \"%s\", \"grid\": [1], %s \"args\": {%s"
                                      "\"x\": {\"dtype\": \"fp32\", \"shape\": [64]}, "
                                      "\"y\": {\"dtype\": \"fp32\", \"shape\": [64]}}}",
                                      kernel, keys, args));
}

static Outcome emit(const char *stage) {
    return STROP("compile", "s.json", "--arch", "sm_90", "--emit", stage);
}

static const char *launches(const char *kernel) {
    return arena_format(test_arena(), "%s:%s", test_root("tests/data/language/launches.py"),
                        kernel);
}

TEST(release_is_named_by_the_spec_or_noted) {
    test_write("k.py", SOFTMAX);
    write_spec("k.py:k", "", "");
    Outcome outcome = STROP("check", "s.json", "--target", "interpreter", "--out", "r.json");
    assert_contains(test_read(test_path("r.json")),
                    "k.py:5 is read as in Triton 3.6, but from 3.9 on tl.softmax");
    assert_contains(STROP("run", "s.json", "--target", "interpreter").err, "note: k.py:5");
    assert_contains(emit("ir").err, "note: k.py:5");
    const char *unnamed = emit("ir").out;
    write_spec("k.py:k", "\"triton\": \"3.6.0\",", "");
    assert_contains(emit("ir").err, "no attribute 'unsqueeze' in Triton 3.6");
    write_spec("k.py:k", "\"triton\": \"3.8\",", "");
    assert_string_equal(emit("ir").out, unnamed);
    write_spec("k.py:k", "\"triton\": \"3.9.0+git1a2b\",", "");
    outcome = emit("ir");
    assert_string_not_equal(outcome.out, unnamed);
    assert_lacks(outcome.err, "warning");
    write_spec("k.py:k", "\"triton\": \"3.12\",", "");
    assert_string_equal(emit("ir").out, outcome.out);
    assert_contains(emit("ir").err, "does not know Triton 3.12; kernels mean what they do in 3.9");
    assert_contains(STROP("check", "s.json", "--target", "interpreter").out,
                    "note: strop does not know Triton 3.12");
    write_spec("k.py:k", "\"triton\": 3.10,", "");
    assert_status(emit("ir"), 2);
}

TEST(release_is_noted_for_a_negation_only_where_a_zeros_sign_shows) {
    write_spec("k.py:k", "", "");
    for (int shows = 0; shows < 2; shows++) {
        test_write("k.py", arena_format(arena,
                                        "import triton, triton.language as tl\n@triton.jit\n"
                                        "def k(x, y):\n    tl.store(y, 1 %c -tl.load(x))\n",
                                        shows ? '/' : '+'));
        assert_int_equal(strstr(emit("ir").err, "negating 0.0") != NULL, shows);
    }
}

TEST(release_of_the_installed_triton_goes_into_a_new_spec) {
    test_write("site/triton/__init__.py", "__version__ = '3.8.1'\n");
    test_set_environment("PYTHONPATH", test_path("site"));
    test_write("k.py", SOFTMAX);
    assert_status(STROP("init", "k.py:k"), 0);
    assert_contains(test_read(test_path("k.json")), "\"triton\": \"3.8\"");
}

TEST(option_keeps_products_from_fusing) {
    write_spec(launches("product_error"), "", "");
    assert_contains(emit("ptx").out, "fma.rn.f32");
    test_set_environment("TRITON_DEFAULT_FP_FUSION", "0");
    const char *unfused = emit("ptx").out;
    assert_lacks(unfused, "fma.rn.f32");
    assert_contains(unfused, "mul.rn.f32"); // which ptxas must not contract either
    write_spec(launches("product_error"), "", "\"enable_fp_fusion\": true,");
    assert_contains(emit("ptx").out, "fma.rn.f32");
}

TEST(option_debug_checks_for_overflow) {
    write_spec(launches("overflows"), "", "");
    Outcome outcome = STROP("run", "s.json", "--target", "interpreter");
    assert_status(outcome, 1);
    assert_contains(arena_format(arena, "%s%s", outcome.out, outcome.err), "int32 overflows");
    write_spec(launches("overflows"), "", "\"sanitize_overflow\": false,");
    assert_lacks(emit("ir").out, "assert");
    write_spec(launches("overflows"), "", "\"debug\": false,");
    assert_lacks(emit("ir").out, "assert");
}

TEST(option_debug_holds_however_jit_is_applied) {
    test_write("k.py", "import functools, triton, triton.language as tl\n"
                       "checked = functools.partial(triton.jit, debug=2 > 1)\n"
                       "@checked\ndef partly(x, y):\n    assert tl.load(x) > 0\n"
                       "def plain(x, y):\n    assert tl.load(x) > 0\n"
                       "called = triton.jit(plain, debug=True)\n");
    for (int i = 0; i < 2; i++) {
        write_spec(i ? "k.py:called" : "k.py:partly", "", "");
        assert_contains(emit("ir").out, "assert");
    }
    assert_contains(STROP("scan", "k.py").out, "k.py:called\n2 of 2");
}

TEST(option_keeps_fp8_sums_out_of_the_tensor_core) {
    static const char *const sums[] = {"tl.dot(a, a, c)", "c + tl.dot(a, a)",
                                       "tl.dot(a, a, c, max_num_imprecise_acc=32)"};
    write_spec("k.py:k", "", "");
    for (int i = 0; i < COUNT_OF(sums); i++) {
        test_write("k.py", arena_format(arena,
                                        "import triton, triton.language as tl\n"
                                        "@triton.jit\ndef k(x, y):\n"
                                        "    i = tl.arange(0, 4096).reshape(64, 64)\n"
                                        "    c = tl.load(x + i)\n    a = c.to(tl.float8e4nv)\n"
                                        "    tl.store(y + i, %s)\n",
                                        sums[i]));
        const char *ptx = emit("ptx").out;
        assert_int_equal(strstr(ptx, "add.f32") || strstr(ptx, "add.rn.f32"), i > 0);
        assert_contains(ptx, i < 2 ? ".f32.e4m3.e4m3" : ".f32.f16.f16");
    }
}

static void write_dependent_spec(int rounds) {
    test_write("s.json",
               arena_format(test_arena(),
                            "{\"args\": {\"launch_pdl\": true, \"ROUNDS\": %d, "
                            "\"x\": {\"dtype\": \"int32\", \"shape\": [64]}, "
                            "\"middle\": {\"dtype\": \"int32\", \"shape\": [64]}, "
                            "\"y\": {\"dtype\": \"int32\", \"shape\": [64]}}, \"steps\": ["
                            "{\"kernel\": \"%s\", \"grid\": [1]}, "
                            "{\"kernel\": \"%s\", \"grid\": [1]}]}",
                            rounds, launches("write_late"), launches("read_after_wait")));
}

TEST(option_launch_pdl_waits_where_the_gpu_can) {
    write_dependent_spec(2);
    const char *ptx = emit("ptx").out;
    assert_contains(ptx, "griddepcontrol.launch_dependents;");
    assert_contains(strstr(ptx, "griddepcontrol.wait;"), "ld.global");
    assert_lacks(STROP("compile", "s.json", "--arch", "sm_80", "--emit", "ptx").out, "griddep");
}

TEST(gpu_dependent_launch_waits) {
    system_require_gpu();
    write_dependent_spec(100000);
    assert_status(STROP("check", "s.json", "--target", "cuda"), 0);
}

TEST(option_constexpr_in_a_tuple_is_compiled_in) {
    test_write("k.py", "import triton, triton.language as tl\n@triton.jit\ndef k(x, y, sizes):\n"
                       "    tl.store(y + tl.arange(0, sizes[1]), sizes[0])\n");
    write_spec("k.py:k", "", "\"sizes\": [7, \"tl.constexpr(64)\"],");
    Outcome outcome = emit("ir");
    assert_contains(outcome.out, "sizes.0");
    assert_lacks(outcome.out, "sizes.1");
}

TEST(option_hex_prints_bits) {
    test_write("k.py", "import triton, triton.language as tl\n@triton.jit\ndef k(x, y):\n"
                       "    tl.device_print('bits', -2, 1.0, hex=True)\n    tl.store(y, 1)\n");
    write_spec("k.py:k", "", "");
    for (int i = 0; i < 2; i++) {
        Outcome outcome = STROP("run", "s.json", "--target", i ? "cpu" : "interpreter");
        assert_contains(arena_format(arena, "%s%s", outcome.out, outcome.err),
                        "bits 0xfffffffe 0x3f800000");
    }
}

TEST(annotations_name_pointers_that_no_tensor_has) {
    test_write("k.py", "import triton, triton.language as tl\n@triton.jit\n"
                       "def k(x: tl.pointer_type(tl.pointer_type(tl.float16)), y: '*fp8e4b15'):\n"
                       "    tl.store(y + 1, 1.0)\n    tl.store(x, y.to(x.dtype.element_ty))\n"
                       "    tl.static_assert(tl.load(x).dtype.element_ty == tl.float16)\n"
                       "    tl.device_print('one', tl.load(y + 1).to(tl.uint8, bitcast=True))\n");
    test_write("s.json", "{\"kernel\": \"k.py:k\", \"grid\": [1], \"args\": {"
                         "\"x\": {\"dtype\": \"int64\", \"shape\": [1]}, "
                         "\"y\": {\"dtype\": \"uint8\", \"shape\": [2]}}}");
    Outcome outcome = STROP("run", "s.json", "--target", "interpreter");
    assert_contains(arena_format(arena, "%s%s", outcome.out, outcome.err), "one 120");
}

TEST(inline_ptx_gets_the_assemblers_newest_version) {
    system_require_ptxas();
    test_write("k.py", "import triton, triton.language as tl\n@triton.jit\ndef k(x, y):\n"
                       "    tl.store(y, tl.inline_asm_elementwise(\n"
                       "        'cvt.rn.satfinite.f16x2.f32 $0, $1, $1;', '=r,f', [tl.load(x)],\n"
                       "        tl.int32, True, 1))\n");
    write_spec("k.py:k", "", "");
    assert_status(STROP("compile", "s.json", "--arch", "sm_80", "--emit", "cubin", "--out", "k"),
                  0);
}
