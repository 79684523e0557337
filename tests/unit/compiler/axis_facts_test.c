#include "tests/unit/unit.h"

#include "compiler/passes/axis_facts.h"
#include "tests/unit/compiler/cpu_harness.h"

// Each kernel has one store of fp16, and `i` and `p` to build on. 8 elements are 16 bytes.
static const struct {
    const char *body;
    int n;
    int axis;
    int width;
} cases[] = {
    {"tl.store(y + p * 64 + i, 1.0)", 64, 0, 8},
    {"tl.store(y + p * 64 + i + 2, 1.0)", 64, 0, 2},
    {"tl.store(y + 2 * i, 1.0)", 64, 0, 1},
    {"tl.store(y + 63 - i, 1.0)", 64, 0, 1},
    {"tl.store(y + p * n + i, 1.0)", 48, 0, 8},
    {"tl.store(y + p * n + i, 1.0)", 50, 0, 2},
    {"tl.store(y + p * n + i, 1.0)", 51, 0, 1},
    {"tl.store(y + (p * 64 + i).to(tl.int64), 1.0)", 64, 0, 8},
    {"tl.store(y + i, 1.0, mask=i < n)", 48, 0, 8},
    {"tl.store(y + i, 1.0, mask=n > i)", 48, 0, 8},
    {"tl.store(y + i, 1.0, mask=i <= n)", 48, 0, 1},
    {"tl.store(y + i, 1.0, mask=i < n)", 47, 0, 1},
    {"tl.store(y + i, 1.0, mask=i < 100)", 47, 0, 8},
    {"tl.store(y + (p * 64 + i) % n, 1.0)", 48, 0, 8},
    {"tl.store(y + ((p - p // 4 * 4) * 64 + i) % n, 1.0)", 48, 0, 8},
    {"tl.store(y + (i - 16) % n, 1.0)", 48, 0, 1},
    {"tl.store(y + (p * 64 - 16 + i) % n, 1.0)", 48, 0, 1},
    {"tl.store(y + (n + i) % 32, 1.0)", -48, 0, 1},
    {"tl.store(y + (p * 64 + i) // 8 * n + i % 8, 1.0)", 48, 0, 8},
    {"tl.store(y + (i >> 2) * n + (i & 3), 1.0)", 48, 0, 4},
    {"tl.store(y + (i ^ 16), 1.0)", 48, 0, 8},
    {"tl.store(y + tl.where(i < n, i, i + n), 1.0)", 48, 0, 8},
    {"tl.store(y + tl.minimum(p * 32, n) + i, 1.0)", 48, 0, 8},
    {"tl.store(y + tl.minimum(i, n), 1.0)", 48, 0, 1},
    {"tl.store(y + tl.multiple_of(n, 4) + i, 1.0)", 12, 0, 4},
    {"j = tl.max_contiguous(tl.multiple_of(tl.where(i < n, i, 0), 64), 64)\n"
     "tl.store(y + j, 1.0)",
     47, 0, 8},
    {"tl.store(y + i[:, None] * n + i[None, :], 1.0)", 64, 1, 8},
    {"tl.store(y + i[:, None] * n + i[None, :], 1.0)", 64, 0, 1},
    {"tl.store(tl.trans(y + i[:, None] * n + i[None, :]), 1.0)", 64, 0, 8},
    {"tl.store(y + tl.reshape(i, (16, 4)), 1.0)", 64, 1, 4},
    {"tl.store(y + ((p - n) * 64 + i) % n, 1.0)", 48, 0, 1},
    {"tl.store(y + (tl.load(x) * 64 + i) % n, 1.0)", 48, 0, 1},
    {"tl.store(y + (tl.maximum(tl.load(x), 0) * 64 + i) % n, 1.0)", 48, 0, 8},
    {"tl.store(y + (p // (p - n) * 64 + i) % n, 1.0)", 48, 0, 1},
    {"tl.store(y + (p // min(n - p // 8, 8) * 64 + i) % n, 1.0)", 48, 0, 8},
    {"s = p\nfor _ in range(n):\n    tl.store(y + (s * 64 + i) % n, 1.0)\n    s -= n", 48, 0, 1},
    {"tl.store(y + tl.join(i, i + n), 1.0)", 64, 0, 8},
    {"for done in range(0, n, 64):\n    tl.store(y + done + i, 1.0, mask=i < n - done)", 80, 0, 8},
    {"for done in range(0, n, 4):\n    tl.store(y + done + i, 1.0)", 80, 0, 4},
    {"q = y + i\nfor _ in range(n):\n    tl.store(q, 1.0)\n    q += n", 80, 0, 8},
    {"q = y + i\nwhile tl.load(x) > 0:\n    tl.store(q, 1.0)\n    q += 2", 80, 0, 2},
    {"j = i\nif p > 0:\n    j = i + 4\ntl.store(y + j, 1.0)", 80, 0, 4},
};

static int width_of_store(Arena *arena, const IrFunction *function, int axis) {
    const AxisFacts *facts = axis_facts_compute(arena, function);
    IR_WALK (op, function->body) {
        if (op->code == IR_STORE)
            return axis_facts_access_width(facts, op->operands[0],
                                           op->operand_count > 2 ? op->operands[2] : NULL, axis);
    }
    return 0;
}

TEST(axis_facts_give_the_widest_safe_access) {
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Harness *harness = harness_create(arena, DTYPE_INT32, DTYPE_FP16, cases[i].n);
        harness_lower(harness, arena_format(arena, "i = tl.arange(0, 64)\np = tl.program_id(0)\n%s",
                                            cases[i].body));
        int width = width_of_store(arena, harness_optimise(harness), cases[i].axis);
        if (width != cases[i].width)
            fail_msg("%s\nwith n = %d has width %d, not %d", cases[i].body, cases[i].n, width,
                     cases[i].width);
    }
}
