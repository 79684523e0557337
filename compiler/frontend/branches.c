// Run-time `if`, conditional expressions and early return.
//
// The IR has no jumps, so `if c: return` followed by more statements becomes
//
//     if c { } else { the statements that follow }
//
// The IF stays open while those are lowered, and the end of the enclosing region closes it. Where
// an arm only may have returned, the IF yields a flag, and a second IF on that flag is left open.
#include "compiler/frontend/lowering.h"

// Gives `op` a result for a tensor of each arm. NULL stands for a value that is never read.
static IrValue *merge_tensors(Lowering *self, IrOp *op, IrValue *first, IrValue *second) {
    IrFunction *function = self->builder.function;
    IrValue *known = first ? first : second;
    if (first == second || ((!first || !second) && !ir_is_inside(known, op)))
        return known;
    IrValue *arms[] = {first, second};
    for (int i = 0; i < 2; i++) {
        IrOp *yield = op->blocks[i]->last;
        IrBuilder builder = ir_builder_before(function, yield);
        ir_add_operand(function, yield, arms[i] ? arms[i] : ir_constant(&builder, known->type, 0));
    }
    return ir_add_result(function, op, known->type);
}

static PyValue *decay_in_arm(Lowering *self, IrOp *op, int arm, PyValue *value) {
    IrBuilder outer = self->builder;
    self->builder = ir_builder_before(outer.function, op->blocks[arm]->last);
    value = lower_decay(self, value);
    self->builder = outer;
    return value;
}

// `name` is NULL for the value of an expression or of a function.
static PyValue *merge_values(Lowering *self, IrOp *op, PyValue *first, PyValue *second,
                             const char *name) {
    if (first == second || self->failed)
        return first;
    if (first && second && !value_same_structure(self, first, second)) {
        first = decay_in_arm(self, op, 0, first);
        second = decay_in_arm(self, op, 1, second);
        if (self->failed)
            return NULL;
        if (!value_same_structure(self, first, second))
            return lower_fail_because(
                self, "the arms of a branch give different types",
                "%s is %s in one arm of a run-time branch and %s in the other",
                name ? arena_format(self->arena, "'%s'", name) : "the result",
                value_describe(self, first), value_describe(self, second));
    }
    IrValues arms[2] = {0};
    value_flatten(self, first, &arms[0]);
    value_flatten(self, second, &arms[1]);
    IrValues *merged = &arms[first ? 0 : 1];
    for (int i = 0; i < merged->count; i++)
        merged->items[i] = merge_tensors(self, op, first ? arms[0].items[i] : NULL,
                                         second ? arms[1].items[i] : NULL);
    IrValue *const *cursor = merged->items;
    return value_rebuild(self, first ? first : second, &cursor);
}

static Locals merge_locals(Lowering *self, IrOp *op, const Exit arms[2], const Locals *before) {
    Locals merged = {0};
    const Locals *names = &arms[arms[0].falls ? 0 : 1].locals;
    for (int i = 0; i < names->count; i++) {
        const char *name = names->items[i].name;
        PyValue *first = arms[0].falls ? names->items[i].value : NULL;
        PyValue *second = arms[1].falls ? locals_find(&arms[1].locals, name) : NULL;
        if (arms[1].falls && !second)
            continue;
        // Constants cannot depend on the branch: as in Triton, changes to them stay in their arm.
        bool is_private = first && second && !value_is_run_time(first) &&
                          !value_is_run_time(second) && !value_same_structure(self, first, second);
        PyValue *value =
            is_private ? locals_find(before, name) : merge_values(self, op, first, second, name);
        if (value)
            LIST_PUSH(self->arena, &merged, (Binding){name, value});
    }
    return merged;
}

static IrValue *returned_flag(Lowering *self, IrOp *op, int arm, const Exit *exit) {
    IrBuilder builder = ir_builder_before(self->builder.function, op->blocks[arm]->last);
    return exit->returned ? exit->returned
                          : ir_constant(&builder, ir_scalar_type(DTYPE_BOOL), !exit->falls);
}

static void close_arms(Lowering *self, IrOp *op) {
    lower_yield(self, op->blocks[0], NULL, 0);
    lower_yield(self, op->blocks[1], NULL, 0);
    self->builder.block = op->parent;
}

static Exit merge_exits(Lowering *self, IrOp *op, const Exit arms[2], const Locals *before) {
    close_arms(self, op);
    Exit exit = {.falls = arms[0].falls || arms[1].falls};
    exit.result = merge_values(self, op, arms[0].result, arms[1].result, NULL);
    if (exit.falls)
        exit.locals = merge_locals(self, op, arms, before);
    if (exit.falls && exit.result)
        exit.returned = merge_tensors(self, op, returned_flag(self, op, 0, &arms[0]),
                                      returned_flag(self, op, 1, &arms[1]));
    return exit;
}

bool lower_region(Lowering *self, PyNodes body, bool ends_function, Exit *exit) {
    Frame *frame = self->frame;
    int outer_count = frame->open_branches.count;
    TRY(lower_statements(self, body));
    *exit = (Exit){!frame->result && !ends_function, frame->locals, frame->result, NULL};
    frame->result = NULL;
    while (frame->open_branches.count > outer_count) {
        OpenBranch branch = frame->open_branches.items[--frame->open_branches.count];
        Exit arms[] = {*exit, *exit};
        arms[branch.returning_arm] = (Exit){.result = branch.result};
        *exit = merge_exits(self, branch.op, arms, &frame->locals);
        TRY(!self->failed);
    }
    return true;
}

static void leave_open(Lowering *self, OpenBranch branch, Locals locals) {
    LIST_PUSH(self->arena, &self->frame->open_branches, branch);
    self->builder.block = branch.op->blocks[!branch.returning_arm];
    self->frame->locals = locals;
}

static bool lower_run_time_if(Lowering *self, const PyNode *node, IrValue *condition) {
    Frame *frame = self->frame;
    IrOp *op = lower_structure(self, IR_IF, &condition, 1);
    TRY(op);
    Locals before = frame->locals;
    Exit arms[2];
    for (int i = 0; i < 2; i++) {
        self->builder.block = op->blocks[i];
        frame->locals = locals_copy(self->arena, &before);
        TRY(lower_region(self, i ? node->otherwise : node->body, false, &arms[i]));
    }
    for (int i = 0; i < 2; i++) {
        if (!arms[i].falls && !arms[!i].result) {
            leave_open(self, (OpenBranch){op, i, arms[i].result}, arms[!i].locals);
            return true;
        }
    }
    Exit exit = merge_exits(self, op, arms, &before);
    frame->locals = exit.locals;
    if (!exit.returned) {
        frame->result = exit.result;
        return !self->failed;
    }
    op = lower_structure(self, IR_IF, &exit.returned, 1);
    TRY(op);
    leave_open(self, (OpenBranch){op, 0, exit.result}, exit.locals);
    return true;
}

bool lower_if(Lowering *self, const PyNode *node) {
    PyValue *test = lower_expression(self, node->test);
    if (value_tensor(test))
        return lower_run_time_if(self, node, lower_condition(self, test));
    return lower_statements(self, lower_flag(self, test, false) ? node->body : node->otherwise);
}

PyValue *lower_conditional(Lowering *self, const PyNode *node) {
    PyValue *test = lower_expression(self, node->test);
    if (!value_tensor(test))
        return lower_expression(self, lower_flag(self, test, false) ? node->left : node->right);
    IrValue *condition = lower_condition(self, test);
    IrOp *op = lower_structure(self, IR_IF, &condition, 1);
    if (!op)
        return NULL;
    PyValue *arms[2];
    for (int i = 0; i < 2; i++) {
        self->builder.block = op->blocks[i];
        arms[i] = lower_decay(self, lower_expression(self, i ? node->right : node->left));
    }
    close_arms(self, op);
    return merge_values(self, op, arms[0], arms[1], NULL);
}
