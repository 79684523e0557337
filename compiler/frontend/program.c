// The builtins about the program itself: its place in the grid, hints, assertions and printing.
#include "base/file.h"
#include "compiler/frontend/builtins.h"

#include <stdio.h>

static PyValue *grid_query(Lowering *self, const Invocation *call) {
    int axis = lower_integer(self, call->at[0], "the axis");
    if (axis < 0 || axis > 2)
        return lower_fail(self, "the grid's axes are 0, 1 and 2, not %d", axis);
    IrValue *result =
        ir_build_value(&self->builder, call->variant, ir_scalar_type(DTYPE_INT32), NULL, 0);
    result->op->attributes.axis = axis;
    return value_of(self, result);
}

static PyValue *hint(Lowering *self, const Invocation *call) {
    PyValue *subject = call->at[0];
    if (value_is_number(subject))
        return subject;
    IrValue *input = lower_tensor(self, subject);
    PyValues amounts = lower_items(self, call->at[1]);
    if (!input)
        return NULL;
    if (amounts.count != (input->type.rank ? input->type.rank : 1))
        return lower_fail_because(self, "a hint needs one value for each axis",
                                  "tl.%s needs one value for each axis of %s", call->name,
                                  type_describe(self, input->type));
    IrValue *result = ir_unary(&self->builder, IR_HINT, input->type, input);
    result->op->attributes.hint = call->variant;
    for (int i = 0; i < amounts.count; i++) {
        int amount = lower_integer(self, amounts.items[i], "a hint");
        // Only powers of two are of use, and each promise also holds for the divisors.
        result->op->attributes.amounts[i] = amount > 0 ? amount & -amount : 1;
    }
    // Triton marks the value itself, so a hint also works as a statement.
    if ((input->op ? input->op->parent : input->block) == self->builder.block)
        subject->foreign = result;
    return value_of(self, result);
}

// tl.assume only permits optimisations.
static PyValue *no_effect(Lowering *self, const Invocation *call) {
    (void)call;
    return py_none(self->py);
}

static PyValue *barrier(Lowering *self, const Invocation *call) {
    ir_build(&self->builder, IR_BARRIER, NULL, 0, NULL, 0)->attributes.barrier = call->variant;
    return no_effect(self, call);
}

static PyValue *count_threads(Lowering *self, const Invocation *call) {
    return py_integer(self->py, (PyInteger)self->warps * call->variant);
}

// For prelude.py.
static PyValue *meets_change(Lowering *self, const Invocation *call) {
    return py_bool(self->py, lower_meets_change(self, call->variant));
}

static PyValue *check_statically(Lowering *self, const Invocation *call) {
    if (value_is_run_time(call->at[0]))
        return lower_fail(self, "tl.static_assert needs a condition known at compile time");
    if (lower_flag(self, call->at[0], true))
        return py_none(self->py);
    const char *message = call->at[1] ? py_str(self->py, call->at[1]) : "";
    if (self->frame->is_prelude) // the misuse of a builtin, not the kernel's own refusal
        return lower_fail(self, "%s", message);
    const char *text =
        arena_format(self->arena, "static_assert failed%s%s", message[0] ? ": " : "", message);
    // A computed message may differ for each config, so the line stands for it.
    const PyNode *node = self->node;
    bool is_literal = node->items.count == 2 && node->items.items[1]->kind == NODE_STRING;
    return lower_fail_as(self, ERROR_PRUNED,
                         is_literal ? text
                                    : arena_format(self->arena, "static_assert failed at %s:%d",
                                                   path_name(node->source->path), node->line),
                         text);
}

static PyValue *print_statically(Lowering *self, const Invocation *call) {
    const char *separator = call->at[1] ? lower_string(self, call->at[1], "sep") : " ";
    const char *end = call->at[2] ? lower_string(self, call->at[2], "end") : "\n";
    PyValues values = lower_items(self, call->at[0]);
    Text line = {.arena = self->arena};
    for (int i = 0; i < values.count; i++)
        text_format(&line, "%s%s", i ? separator : "",
                    value_is_run_time(values.items[i]) ? value_describe(self, values.items[i])
                                                       : py_str(self->py, values.items[i]));
    (void)fprintf(stderr, "%s%s", text_string(&line), end);
    return py_none(self->py);
}

static PyValue *with_text(Lowering *self, IrOpcode code, IrValue *const *operands, int count,
                          PyValue *message) {
    const char *text = lower_string(self, message, "the message");
    if (self->failed)
        return NULL;
    IrOp *op = ir_build(&self->builder, code, operands, count, NULL, 0);
    op->attributes.text = arena_string(self->builder.function->arena, text);
    return py_none(self->py);
}

static PyValue *device_assert(Lowering *self, const Invocation *call) {
    if (!self->debug)
        return py_none(self->py);
    IrValue *holds = lower_cast(self, lower_tensor(self, call->at[0]), DTYPE_BOOL);
    if (call->at[2]) {
        PyValue *exempt = lower_unary(self, PY_OP_NOT, lower_decay(self, call->at[2]));
        holds = lower_tensor_binary(self, PY_OP_BIT_OR, value_of(self, holds), exempt);
    }
    return with_text(self, IR_ASSERT, &holds, 1, call->at[1]);
}

static PyValue *device_print(Lowering *self, const Invocation *call) {
    PyValues values = lower_items(self, call->at[1]);
    IrValues operands = {0};
    for (int i = 0; i < values.count; i++) {
        PyValue *value = lower_decay(self, values.items[i]);
        if (lower_flag(self, call->at[2], false))
            value = lower_builtin(self, "_as_address", (PyCall){.values = &value, .count = 1});
        LIST_PUSH(self->arena, &operands, lower_tensor(self, value));
    }
    return with_text(self, IR_PRINT, operands.items, operands.count, call->at[0]);
}

const Builtin program_builtins[] = {
    {"program_id", "axis", grid_query, IR_PROGRAM_ID},
    {"num_programs", "axis", grid_query, IR_NUM_PROGRAMS},
    {"multiple_of", "input values", hint, IR_HINT_MULTIPLE_OF},
    {"max_contiguous", "input values", hint, IR_HINT_CONTIGUOUS},
    {"max_constancy", "input values", hint, IR_HINT_CONSTANT},
    {"assume", "cond", no_effect, 0},
    {"extra.cuda.gdc_wait", "", barrier, IR_BARRIER_DEPENDENCY},
    {"extra.cuda.gdc_launch_dependents", "", barrier, IR_BARRIER_DEPENDENTS},
    {"extra.cuda.num_warps", "", count_threads, 1},
    {"extra.cuda.num_threads", "", count_threads, 32},
    {"_softmax_keeps_axis", "", meets_change, CHANGE_SOFTMAX_KEEPS_AXIS},
    {"_single_sorts_widen", "", meets_change, CHANGE_WIDE_SINGLE_SORTS},
    {"debug_barrier", "", barrier, IR_BARRIER_PROGRAM},
    {"static_assert", "cond msg?", check_statically, 0},
    {"static_print", "*values sep? end? file? flush?", print_statically, 0},
    {"device_assert", "cond msg? mask?", device_assert, 0},
    {"device_print", "prefix *args hex?", device_print, 0},
    {0},
};
