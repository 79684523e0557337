// Kernels whose CPU code must agree with the interpreter.
#include "tests/unit/unit.h"

#include "base/random.h"
#include "compiler/cpu/cpu.h"
#include "tests/unit/compiler/cpu_harness.h"

#include <math.h>

// `x` holds small integers, so that sums are exact in any order. `v` is a 16x32 tile of it, at
// `at`.
static Harness *kernel_on(Arena *arena, DType dtype, const char *body) {
    Harness *harness = harness_create(arena, dtype, dtype, 21);
    Random random = {1};
    size_t bytes = (size_t)dtype_bytes(dtype);
    for (size_t i = 0; i < 8192; i++) {
        uint64_t bits = dtype_from_double(dtype, random_below(&random, 9) - 4);
        memcpy((char *)harness->x + i * bytes, &bits, bytes);
    }
    harness_lower(harness,
                  arena_format(arena,
                               "r = tl.arange(0, 16)\nc = tl.arange(0, 32)\n"
                               "at = r[:, None] * 32 + c[None, :]\nv = tl.load(x + at)\n%s",
                               body));
    return harness;
}

static uint64_t element(const void *tensor, DType dtype, int index) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)tensor + (ptrdiff_t)index * dtype_bytes(dtype),
           (size_t)dtype_bytes(dtype));
    return bits;
}

// `ulps` is how many neighbouring values may lie between. Any NaN equals any other.
static void check_agreement(const Harness *harness, const char *features, int ulps,
                            const char *what) {
    DType dtype = harness->tensors[1].dtype;
    const void *expected = harness_interpret(harness);
    const void *actual = harness_execute(harness, features, NULL);
    bool wrote = false;
    for (int i = 0; i < HARNESS_BYTES / dtype_bytes(dtype); i++) {
        uint64_t want = element(expected, dtype, i);
        uint64_t got = element(actual, dtype, i);
        wrote = wrote || want;
        if ((want > got ? want - got : got - want) > (uint64_t)ulps &&
            !(isnan(dtype_to_double(dtype, want)) && isnan(dtype_to_double(dtype, got))))
            fail_msg("%s\ny[%d] of %s is %a, not %a", what, i, dtype_name(dtype),
                     dtype_to_double(dtype, got), dtype_to_double(dtype, want));
    }
    assert_true(wrote);
}

static void check_kernels(Arena *arena, DType dtype, const char *const *bodies, int count) {
    for (int i = 0; i < count; i++)
        check_agreement(kernel_on(arena, dtype, bodies[i]), NULL, 0, bodies[i]);
}

TEST(cpu_accesses_memory_in_any_pattern) {
    static const char *const bodies[] = {
        "tl.store(y + at, tl.load(x + at + 3, mask=c[None, :] < n, other=7), mask=r[:, None] < 9)",
        "tl.store(y + c[None, :] * 16 + r[:, None], v, mask=at % 3 > 0)",
        "tl.store(y + at, tl.load(x + (at + n) % 50) + tl.load(x + 2 * at) + tl.load(x + at // 4))",
        ("tl.store(y + at, tl.load(x + 4 + v.to(tl.int32)))\ntl.store(y, tl.load(x + n, mask=n > "
         "2))"),
        "tl.store(y + at, v)\ntl.debug_barrier()\ntl.store(y + at + 1, tl.load(y + at) + 1)",
        // The lanes that are off point far outside the address space.
        "far = tl.where(c < n, 0, 1 << 60) + c\ntl.store(y + far, tl.load(x + far, c < n), c < n)",
    };
    check_kernels(arena, DTYPE_FP32, bodies, COUNT_OF(bodies));
    check_kernels(arena, DTYPE_INT8, bodies, 2);
    check_kernels(arena, DTYPE_BF16, bodies, 2);
}

TEST(cpu_rearranges_tiles) {
    static const char *const bodies[] = {
        "tl.store(y + at, tl.reshape(tl.permute(tl.reshape(v, (4, 64, 2)), (2, 0, 1)), (16, 32)))",
        "a, b = tl.split(tl.reshape(v, (16, 16, 2)))\n"
        "tl.store(y + at, tl.reshape(tl.join(b, a * 2), (16, 32)))",
        "a, b = tl.split(tl.load(x + tl.arange(0, 2)))\n"
        "tl.store(y + tl.arange(0, 2), tl.join(b + 9, a))",
        "tl.store(y + at, tl.gather(v, at * 7 % 16, 0) + tl.gather(v, at * 5 % 32, 1))",
        "tl.store(y + tl.arange(0, 4), tl.histogram(tl.load(x + c), 4))",
        "tl.store(y + at, tl.sort(v, 1))",
    };
    check_kernels(arena, DTYPE_INT32, bodies, COUNT_OF(bodies));
}

TEST(cpu_reduces_and_scans_along_any_axis) {
    static const char *const bodies[] = {
        "tl.store(y + at, tl.sum(v, 0)[None, :] + tl.max(v, 1)[:, None] + tl.sum(v))",
        ("tl.store(y + tl.reshape(tl.arange(0, 256), (128, 2)),\n"
         "         tl.sum(tl.reshape(v, (128, 2, 2)), 1))"),
        "tl.store(y + at, tl.argmax(v, 0)[None, :] * 100 + tl.argmin(v, 1)[:, None])",
        "tl.store(y + r, tl.reduce(v, 1, larger))",
        "tl.store(y + at, tl.cumsum(v, 0) + tl.cumsum(v, 1, reverse=True))",
        "_, b = tl.associative_scan((v % 2, v), 0, compose, reverse=True)\ntl.store(y + at, b)",
    };
    check_kernels(arena, DTYPE_INT32, bodies, COUNT_OF(bodies));
    check_kernels(arena, DTYPE_FP16, bodies, 3);
}

TEST(cpu_carries_tiles_through_control_flow) {
    static const char *const bodies[] = {
        "w = v + 1\nfor k in range(n):\n    v, w = w, v + k\ntl.store(y + at, v * 100 + w)",
        "for k in range(3):\n    v = tl.reshape(tl.trans(v), (16, 32)) + k\ntl.store(y + at, v)",
        "while tl.sum(v) < 2000:\n    if tl.max(v) % 2 == 0:\n        v += 1\n    else:\n"
        "        v += tl.abs(v)\ntl.store(y + at, v)",
        "for k in range(2147483640, 2147483647, n):\n    v += 1\ntl.store(y + at, v)",
    };
    check_kernels(arena, DTYPE_INT32, bodies, COUNT_OF(bodies));
}

static const char *const dots[] = {
    "w = tl.load(x + c[:, None] * 32 + c[None, :])\ntl.store(y + at, tl.dot(v, w))",
    "w = tl.trans(v)\ntotal = tl.dot(v, w)\n"
    "for k in range(n):\n    total += tl.dot(tl.load(x + at + k), w)\n"
    "tl.store(y + r[:, None] * 16 + r[None, :], total)",
    "a = tl.load(x + tl.reshape(tl.arange(0, 1024), (2, 16, 32)))\n"
    "there = tl.reshape(tl.arange(0, 4096), (2, 16, 128))\n"
    "tl.store(y + there, tl.dot(a, tl.load(x + tl.reshape(tl.arange(0, 8192), (2, 32, 128)))))",
};

TEST(cpu_multiplies_matrices_of_every_type) {
    check_kernels(arena, DTYPE_FP32, dots, COUNT_OF(dots));
    const DType others[] = {DTYPE_FP16, DTYPE_BF16, DTYPE_FP8E4M3, DTYPE_INT8};
    for (int i = 0; i < COUNT_OF(others); i++)
        check_kernels(arena, others[i], dots, 1);
    const char *narrow = "w = tl.load(x + c[:, None] * 32 + c[None, :])\n"
                         "tl.store(y + at, tl.dot(v, w, v, out_dtype=tl.float16))";
    check_kernels(arena, DTYPE_FP16, &narrow, 1);
}

#ifdef __x86_64__
TEST(cpu_code_is_right_for_other_vector_widths) {
    // Naming AVX-512 selects its blocking; taking it away again has LLVM split the vectors.
    const char *wide = __builtin_cpu_supports("avx512f") ? "+avx512f" : "+avx512f,-avx512f,-avx";
    const char *rows = "tl.store(y + at, v - tl.sum(v, 1)[:, None], mask=c[None, :] < n)";
    const char *const features[] = {"+sse2", wide};
    for (int i = 0; i < COUNT_OF(features); i++) {
        check_agreement(kernel_on(arena, DTYPE_FP16, rows), features[i], 0, rows);
        check_agreement(kernel_on(arena, DTYPE_FP32, dots[2]), features[i], 0, dots[2]);
    }
}
#endif

TEST(cpu_code_runs_without_orc) {
    // Constants in memory, a call of libm, and a call of the runtime.
    const char *body =
        "z = tl.load(x + at * 3, mask=at % 7 < 5, other=2.5)\n"
        "tl.store(y + at, tl.floor(tl.sin(z) * 4) + tl.floor(tl.exp2(v / 64) * 3.3) + at)";
    Harness *harness = kernel_on(arena, DTYPE_FP32, body);
    harness->without_orc = true;
    check_agreement(harness, NULL, 0, body);
}

TEST(cpu_updates_atomically) {
    static const char *const bodies[] = {
        "tl.atomic_add(y + at % 5, v, mask=at < 100)",
        "tl.store(y + 600 + at, tl.atomic_xchg(y + at, v) + tl.atomic_max(y + at, v * v - 3))",
        "tl.store(y + 600 + at, tl.atomic_cas(y + at, tl.abs(v), v + 9))",
    };
    check_kernels(arena, DTYPE_INT32, bodies, COUNT_OF(bodies));
    check_kernels(arena, DTYPE_FP32, bodies, COUNT_OF(bodies));
    check_kernels(arena, DTYPE_FP16, bodies, 1);
}

// Every bit pattern of a narrow type; for a wide one, random ones with runs of zeros, to make ties.
static void fill_with_patterns(Harness *harness, DType dtype) {
    Random random = {2};
    size_t bytes = (size_t)dtype_bytes(dtype);
    for (size_t i = 0; i < 65536; i++) {
        uint64_t bits = random_bits(&random);
        bits &= ~(UINT64_MAX >> random_below(&random, 64)) | (uint64_t)random_below(&random, 2);
        bits = bytes <= 2 ? i : bits >> (64 - 8 * bytes) | (bits & 1);
        if (dtype == DTYPE_FP64 && i % 2)
            bits = (bits & ~(UINT64_C(0x7ff) << 52)) | (uint64_t)(990 + i % 101) << 52;
        bits &= dtype == DTYPE_BOOL ? 1 : UINT64_MAX;
        memcpy((char *)harness->x + i * bytes, &bits, bytes);
    }
}

static void build_cast(Harness *harness, bool toward_zero) {
    IrBuilder builder = harness_begin(harness);
    IrType type = ir_with_shape(ir_scalar_type(DTYPE_INT32), 1, (int[]){65536});
    IrValue *range = ir_build_value(&builder, IR_RANGE, type, NULL, 0);
    IrValue *pointers[2];
    for (int i = 0; i < 2; i++)
        pointers[i] =
            ir_binary(&builder, IR_POINTER_ADD,
                      ir_spread(&builder, harness->function->body->arguments[i], type), range);
    IrValue *loaded =
        ir_unary(&builder, IR_LOAD, ir_with_dtype(type, harness->tensors[0].dtype), pointers[0]);
    IrValue *cast = ir_cast(&builder, loaded, harness->tensors[1].dtype);
    cast->op->attributes.toward_zero = toward_zero;
    ir_build(&builder, IR_STORE, (IrValue *[]){pointers[1], cast}, 2, NULL, 0);
}

TEST(cpu_converts_between_all_dtypes) {
    for (DType from = 0; from < DTYPE_COUNT; from++) {
        for (DType to = 0; to < DTYPE_COUNT; to++) {
            bool narrows = dtype_is_float(from) && dtype_is_float(to) && to < from;
            bool has_float = dtype_is_float(from) || dtype_is_float(to);
            for (int toward_zero = 0; has_float && from != to && toward_zero <= narrows;
                 toward_zero++) {
                Arena scratch = {0};
                Harness *harness = harness_create(&scratch, from, to, 0);
                fill_with_patterns(harness, from);
                build_cast(harness, toward_zero);
                check_agreement(harness, NULL, 0,
                                arena_format(&scratch, "from %s%s", dtype_name(from),
                                             toward_zero ? " toward zero" : ""));
                arena_release(&scratch);
            }
        }
    }
}

TEST(cpu_math_is_within_two_ulps) {
    static const char *const functions[] = {"tl.exp",  "tl.exp2",  "tl.log",
                                            "tl.log2", "tl.rsqrt", "tl.floor",
                                            "tl.sin",  "tl.erf",   "libdevice.tanh"};
    for (int i = 0; i < COUNT_OF(functions); i++) {
        Harness *harness = harness_create(arena, DTYPE_FP32, DTYPE_FP32, 0);
        fill_with_patterns(harness, DTYPE_FP32);
        harness_lower(harness, arena_format(arena,
                                            "i = tl.arange(0, 65536)\n"
                                            "tl.store(y + i, %s(tl.load(x + i)))",
                                            functions[i]));
        check_agreement(harness, NULL, 2, functions[i]);
    }
}

TEST(cpu_division_never_traps) {
    const char *body =
        "d = tl.where(v == 0, -1, v)\n"
        "tl.store(y + at, tl.where(v == 0, (v - 2147483647 - 1) // d, at // v + at % v))";
    check_kernels(arena, DTYPE_INT32, &body, 1);
}

TEST(cpu_reports_a_failed_assertion) {
    Harness *harness = harness_create(arena, DTYPE_INT32, DTYPE_INT32, 5);
    IrBuilder builder = harness_begin(harness);
    IrValue *n = harness->function->body->arguments[2];
    IrValue *holds = ir_compare(&builder, IR_LESS, n, ir_integer(&builder, n->type, 3));
    ir_build(&builder, IR_ASSERT, &holds, 1, NULL, 0)->attributes.text = "expected by this test";
    int status = 0;
    harness_execute(harness, NULL, &status);
    assert_int_equal(status, 1);
}

TEST(cpu_refuses_inline_ptx_and_damaged_objects) {
    Harness *harness = kernel_on(arena, DTYPE_INT32,
                                 "tl.store(y + at, tl.inline_asm_elementwise('mov.b32 $0, $1;', "
                                 "'=r,r', [v], tl.int32, True, 1))");
    KernelImage image = {0};
    assert_fails(cpu_build(NULL, harness->function, NULL, &(BuildOptions){0}, &image, error),
                 ERROR_COMPILE, "inline PTX cannot run on the CPU");
    image.binary = "not an object";
    image.binary_bytes = strlen(image.binary);
    HostEntry entry = NULL;
    assert_fails(cpu_load(&image, &entry, error), ERROR_SYSTEM, "loading the kernel's object");
}
