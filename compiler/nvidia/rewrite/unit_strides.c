// A stride that is annotated, or not specialised, is not compiled in when it is 1. Then nothing
// says which axis is contiguous, and every access is one element wide.
//
// The arguments that the kernel is built for do say. They are no precondition, so the kernel tests
// them once, and keeps its general code for other launches.
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/axis_facts.h"
#include "compiler/passes/passes.h"

// Copies the operations from `first` on, with 1 for the parameters in `ones`.
static void copy_with_ones(IrBuilder *builder, const IrOp *first, const bool *ones) {
    IrFunction *function = builder->function;
    IrValue **map = ARENA_ARRAY(function->arena, IrValue *, function->value_count);
    for (int i = 0; i < function->body->argument_count; i++) {
        const IrValue *parameter = function->body->arguments[i];
        if (ones[i])
            map[parameter->id] = ir_integer(builder, parameter->type, 1);
    }
    for (const IrOp *op = first; op; op = op->next)
        ir_clone(builder, op, map);
}

// The longest contiguous run of each access, in bits, summed.
static int contiguity_with(const IrFunction *original, const bool *ones) {
    Arena arena = {0};
    IrFunction *function = ir_function_clone(&arena, original);
    IrBuilder builder = ir_builder_before(function, function->body->first);
    for (int i = 0; i < function->body->argument_count; i++) {
        IrValue *parameter = function->body->arguments[i];
        parameter->replacement = ones[i] ? ir_integer(&builder, parameter->type, 1) : NULL;
    }
    ir_apply_replacements(function);
    pass_fold(function);
    const AxisFacts *facts = axis_facts_compute(&arena, function);
    int total = 0;
    IR_WALK (op, function->body) {
        if (op->code != IR_LOAD && op->code != IR_STORE && op->code != IR_ATOMIC)
            continue;
        int runs = 1;
        for (int axis = 0; axis < op->operands[0]->type.rank; axis++)
            runs |= facts[op->operands[0]->id].contiguity[axis];
        total += 31 - __builtin_clz((unsigned)runs);
    }
    arena_release(&arena);
    return total;
}

// The parameters that were 1, less those that make no difference. False if none is left.
static bool choose(const IrFunction *function, bool *ones) {
    int count = function->body->argument_count;
    bool any = false;
    for (int i = 0; i < count; i++)
        any |= ones[i] = function->parameters[i].was_one;
    TRY(any && function->body->first);
    int best = contiguity_with(function, ones);
    any = false;
    for (int i = 0; i < count; i++) {
        if (!ones[i])
            continue;
        ones[i] = false;
        any |= ones[i] = contiguity_with(function, ones) < best;
    }
    return any;
}

bool rewrite_unit_strides(IrFunction *function) {
    IrBlock *body = function->body;
    bool *ones = ARENA_ARRAY(function->arena, bool, body->argument_count);
    TRY(choose(function, ones));
    IrOp *first = body->first;
    IrBuilder builder = ir_builder_before(function, first);
    IrValue *all = ir_integer(&builder, ir_scalar_type(DTYPE_BOOL), 1);
    for (int i = 0; i < body->argument_count; i++) {
        if (!ones[i])
            continue;
        IrValue *one = ir_integer(&builder, body->arguments[i]->type, 1);
        all = ir_binary(&builder, IR_AND, ir_compare(&builder, IR_EQUAL, body->arguments[i], one),
                        all);
    }
    IrOp *branch = ir_build(&builder, IR_IF, &all, 1, NULL, 0);
    IrBuilder arms[2];
    for (int arm = 0; arm < 2; arm++)
        arms[arm] = ir_builder_at_end(function, ir_add_block(function, branch), first->location);
    copy_with_ones(&arms[0], first, ones);
    while (branch->next)
        ir_move(&arms[1], branch->next);
    for (int arm = 0; arm < 2; arm++)
        ir_build(&arms[arm], IR_YIELD, NULL, 0, NULL, 0);
    return true;
}
