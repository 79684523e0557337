#include "compiler/ir/ir.h"
#include "compiler/ir/library.h"
#include "tests/unit/unit.h"

#include <math.h>

// if flag { 1.5 } else { 2.5 }, stored through a pointer.
static IrFunction *small_function(Arena *arena) {
    IrFunction *function = ir_function_create(arena, "small");
    IrValue *pointer = ir_add_parameter(function, (Parameter){"p", DTYPE_FP32, .pointer = true});
    IrValue *flag = ir_add_parameter(function, (Parameter){"flag", .dtype = DTYPE_BOOL});
    IrBuilder builder = ir_builder_at_end(function, function->body, (IrLocation){0});
    IrType real = ir_scalar_type(DTYPE_FP32);
    IrOp *branch = ir_build(&builder, IR_IF, &flag, 1, &real, 1);
    for (int i = 0; i < 2; i++) {
        IrBuilder arm =
            ir_builder_at_end(function, ir_add_block(function, branch), builder.location);
        ir_build(&arm, IR_YIELD, (IrValue *[]){ir_float(&arm, real, 1.5 + i)}, 1, NULL, 0);
    }
    ir_build(&builder, IR_STORE, (IrValue *[]){pointer, branch->results[0]}, 2, NULL, 0);
    return function;
}

TEST(ir_prints_in_order_of_appearance) {
    Text text = {.arena = arena};
    ir_print(small_function(arena), &text);
    assert_string_equal(text.data, "kernel small(\n  %0: *fp32 p\n  %1: bool flag\n) {\n"
                                   "  %2: fp32 = if %1 {\n"
                                   "    %3: fp32 = constant 1.5\n    yield %3\n  } {\n"
                                   "    %4: fp32 = constant 2.5\n    yield %4\n  }\n"
                                   "  store %0, %2\n}\n");
}

TEST(ir_check_finds_wrong_types_and_escaped_values) {
    IrFunction *function = small_function(arena);
    assert_ok(ir_check(function, error));
    IrOp *store = function->body->last;
    store->operands[1] = function->body->arguments[1];
    assert_fails(ir_check(function, error), ERROR_INTERNAL, "`store` needs");
    store->operands[1] = function->body->first->blocks[0]->first->results[0];
    assert_fails(ir_check(function, error), ERROR_INTERNAL, "defined before its use");
}

TEST(ir_walk_goes_on_past_a_removed_operation) {
    IrFunction *function = small_function(arena);
    int visited = 0;
    IR_WALK (op, function->body) {
        visited++;
        if (op->code == IR_CONSTANT)
            ir_remove(op);
    }
    assert_int_equal(visited, 6);
    assert_int_equal(function->body->first->blocks[1]->first->code, IR_YIELD);
    assert_true(ir_is_pure(function->body->first));
    assert_false(ir_is_pure(function->body->last));
}

static double evaluate(const char *symbol, double a, double b) {
    const IrLibraryFunction *function = ir_library_find(symbol);
    assert_non_null(function);
    uint64_t second =
        ir_library_operand_count(function) > 1 ? dtype_from_double(function->operands[1], b) : 0;
    return dtype_to_double(
        function->result,
        function->host(dtype_from_double(function->operands[0], a), second, 0, 0));
}

TEST(library_functions_have_their_known_values) {
    static const struct {
        const char *symbol;
        double a, b, expected;
    } cases[] = {
        {"__nv_erfinv", 0.25, 0, 0.2253120550121781},
        {"__nv_erfinv", -0.999, 0, -2.3267537655135246},
        {"__nv_normcdfinv", 0.975, 0, 1.959963984540054},
        {"__nv_normcdfinv", 1e-10, 0, -6.361340902404056},
        {"__nv_erfcx", 1, 0, 0.427583576155807},
        {"__nv_erfcx", 1000, 0, 5.641893014533876e-4},
        {"__nv_cyl_bessel_i0", 1, 0, 1.2660658777520084},
        {"__nv_cyl_bessel_i1", -2, 0, -1.590636854637329},
        {"__nv_sinpi", 3, 0, 0},
        {"__nv_cospi", 7, 0, -1},
        {"__nv_fadd_ru", 1, 0x1p-30, 1 + 0x1p-23},
        {"__nv_fsub_rd", 1, 0x1p-30, 1 - 0x1p-24},
        {"__nv_fadd_rn", 1, 0x1p-30, 1},
        {"__nv_int2float_rz", 0x1p24 + 3, 0, 0x1p24 + 2},
        {"__nv_float2int_rn", 2.5, 0, 2},
        {"__nv_float2int_ru", 1e20, 0, INT32_MAX},
        {"__nv_mul24", 0xffffff, 5, -5},
        {"__nv_brev", 1, 0, INT32_MIN},
        {"__nv_clz", 0, 0, 32},
        {"__nv_powif", 2, -2, 0.25},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        double found = evaluate(cases[i].symbol, cases[i].a, cases[i].b);
        if (!(fabs(found - cases[i].expected) <= 1e-13 * fabs(cases[i].expected)))
            fail_msg("%s gives %.17g, not %.17g", cases[i].symbol, found, cases[i].expected);
    }
    assert_null(ir_library_find("__nv_absent"));
}
