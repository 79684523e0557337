#include "tests/unit/unit.h"

#include "tests/unit/compiler/cpu_harness.h"

static IrFunction *optimised(Arena *arena, const char *body) {
    Harness *harness = harness_create(arena, DTYPE_FP32, DTYPE_FP32, 48);
    harness_lower(harness, arena_format(arena, "i = tl.arange(0, 16)\n%s", body));
    return harness_optimise(harness);
}

static int count(const IrBlock *block, IrOpcode code) {
    int found = 0;
    IR_WALK (op, block) {
        found += op->code == code;
    }
    return found;
}

static const IrOp *find(const IrFunction *function, IrOpcode code) {
    IR_WALK (op, function->body) {
        if (op->code == code)
            return op;
    }
    fail_msg("no %s is left", ir_opcode_name(code));
}

TEST(fold_works_on_the_smallest_shape) {
    IrFunction *function =
        optimised(arena, "wide = tl.broadcast_to(i[:, None], (16, 32))\n"
                         "tl.store(y + tl.arange(0, 32)[None, :] + wide * n, 1.0)");
    assert_int_equal(ir_element_count(find(function, IR_MULTIPLY)->results[0]->type), 16);
}

TEST(fold_keeps_float_arithmetic_that_is_no_identity) {
    IrFunction *function = optimised(arena, "tl.store(y + i, (0.0 * tl.load(x + i) + 0.0) * 1.0)");
    assert_int_equal(count(function->body, IR_LOAD), 1);
    assert_int_equal(count(function->body, IR_MULTIPLY), 1);
    assert_int_equal(count(function->body, IR_ADD), 1);
}

TEST(fold_drops_masks_and_branches_that_ranges_decide) {
    IrFunction *function = optimised(arena, "if n >= 0:\n"
                                            "    tl.store(y + i, 1.0, mask=i < 16)\n"
                                            "tl.store(x + i, 1.0, mask=i > 15)");
    assert_int_equal(count(function->body, IR_IF), 0);
    assert_int_equal(count(function->body, IR_STORE), 1);
    assert_int_equal(find(function, IR_STORE)->operand_count, 2);
}

TEST(fold_shifts_only_what_cannot_be_negative) {
    IrFunction *function = optimised(arena, "for k in range(0, n, 16):\n"
                                            "    tl.store(y + (k + i) // 8, (k + i) % 8)");
    assert_int_equal(count(function->body, IR_DIVIDE) + count(function->body, IR_REMAINDER), 0);
    function = optimised(arena, "tl.store(y + (i - 3) // 8, (i * 1103515245) % 8)");
    assert_int_equal(count(function->body, IR_DIVIDE) + count(function->body, IR_REMAINDER), 2);
}

TEST(fold_inlines_a_loop_that_runs_once) {
    IrFunction *function = optimised(arena, "for k in range(0, 16, 16):\n    tl.store(y + k, 1.0)");
    assert_int_equal(count(function->body, IR_FOR), 0);
    assert_int_equal(count(function->body, IR_STORE), 1);
}

TEST(dots_absorb_an_addend_unless_they_are_shared) {
    const char *start =
        "at = i[:, None] * 16 + i[None, :]\na = tl.load(x + at)\nd = tl.dot(a, a)\n";
    IrFunction *function =
        optimised(arena, arena_format(arena, "%stl.store(y + at, tl.load(y + at) + d)", start));
    assert_int_equal(find(function, IR_DOT)->operands[2]->op->code, IR_LOAD);
    function = optimised(arena, arena_format(arena, "%stl.store(y + at, (a + d) * d)", start));
    assert_int_equal(find(function, IR_DOT)->operands[2]->op->code, IR_SPLAT);
}

TEST(inductions_become_scalars_through_nested_loops) {
    IrFunction *function = optimised(arena, "q = y + i\n"
                                            "for a in range(n):\n"
                                            "    for b in range(n):\n"
                                            "        tl.store(q, 1.0)\n"
                                            "        q += 16\n"
                                            "    q += a\n"
                                            "tl.store(q, 2.0)");
    assert_int_equal(count(function->body, IR_FOR), 2);
    IR_WALK (op, function->body) {
        if (op->code == IR_FOR) {
            assert_int_equal(op->result_count, 1);
            assert_true(ir_type_equal(op->results[0]->type, ir_scalar_type(DTYPE_INT64)));
        }
    }
}

TEST(invariants_leave_loops_once_but_loads_stay) {
    IrFunction *function = optimised(arena, "for k in range(n):\n"
                                            "    tl.store(y + i * n, tl.load(x + n * i))");
    const IrBlock *body = find(function, IR_FOR)->blocks[0];
    assert_int_equal(count(function->body, IR_MULTIPLY), 1);
    assert_int_equal(count(body, IR_MULTIPLY), 0);
    assert_int_equal(count(body, IR_LOAD), 1);
}

TEST(dead_code_goes_with_the_values_it_carries) {
    IrFunction *function = optimised(arena, "unused = 0.0\n"
                                            "for k in range(n):\n"
                                            "    unused += tl.load(x + k)\n"
                                            "    tl.store(y + k, 1.0)\n"
                                            "while tl.load(y) > 0:\n"
                                            "    unused += 1.0");
    assert_int_equal(find(function, IR_FOR)->result_count, 0);
    assert_int_equal(find(function, IR_WHILE)->result_count, 0);
    assert_int_equal(count(function->body, IR_LOAD), 1);
}

TEST(effects_follow_pointers_everywhere) {
    static const struct {
        const char *body;
        unsigned x;
        unsigned y;
    } cases[] = {
        {"tl.store(y + i, tl.load(x + i))", EFFECT_READ, EFFECT_WRITE},
        {"tl.atomic_add(y + i, 1.0)", 0, EFFECT_ATOMIC},
        {"tl.store(y + tl.load(x).to(tl.int32), 1.0)", EFFECT_READ, EFFECT_WRITE},
        {"q = y\nif n > 50:\n    q = x\ntl.store(q, 1.0)", EFFECT_WRITE, EFFECT_WRITE},
        {"q = y\nfor k in range(n):\n    tl.store(q, 1.0)\n    q = x", EFFECT_WRITE, EFFECT_WRITE},
        {"tl.store((y.to(tl.int64) + n).to(y.dtype), 1.0)", EFFECT_WRITE, EFFECT_WRITE},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const Parameter *parameters = optimised(arena, cases[i].body)->parameters;
        assert_int_equal(parameters[0].effects, cases[i].x);
        assert_int_equal(parameters[1].effects, cases[i].y);
    }
}
