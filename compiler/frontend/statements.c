#include "compiler/frontend/builtins.h"

static bool unpack(Lowering *self, const PyNode *target, PyValue *value) {
    if (!value_is_sequence(value) || value->items.count != target->items.count)
        return lower_fail_because(self, "a value cannot be unpacked",
                                  "cannot unpack %s into %d names", value_describe(self, value),
                                  target->items.count);
    for (int i = 0; i < target->items.count; i++)
        TRY(lower_assign(self, target->items.items[i], py_unwrap(value->items.items[i])));
    return true;
}

bool lower_assign(Lowering *self, const PyNode *target, PyValue *value) {
    TRY(!self->failed);
    if (target->kind == NODE_TUPLE || target->kind == NODE_LIST)
        return unpack(self, target, value);
    if (target->kind != NODE_NAME)
        return lower_fail(self, "cannot assign to %s in a kernel; tiles and tuples are immutable",
                          py_node_description(target->kind));
    locals_set(self->arena, &self->frame->locals, target->name, value);
    return true;
}

// Assigning or returning a number ends its life as a constant, except in plain Python functions.
static PyValue *stored(Lowering *self, PyValue *value) {
    return self->frame->function->is_jit ? lower_decay(self, value) : value;
}

static bool lower_assignment(Lowering *self, const PyNode *node) {
    PyValue *value = stored(self, lower_expression(self, node->value));
    for (int i = 0; i < node->items.count; i++)
        TRY(lower_assign(self, node->items.items[i], value));
    return true;
}

static bool lower_augmented_assignment(Lowering *self, const PyNode *node) {
    PyValue *value = lower_expression(self, node->target);
    value = lower_binary(self, node->op, value, lower_expression(self, node->value));
    return lower_assign(self, node->target, stored(self, value));
}

static bool lower_annotated_assignment(Lowering *self, const PyNode *node) {
    if (!node->value)
        return true;
    PyValue *value = lower_expression(self, node->value);
    if (!py_is_constexpr_annotation(self->py, self->frame->function, node->annotation))
        value = stored(self, value);
    return lower_assign(self, node->target, value);
}

static bool lower_return(Lowering *self, const PyNode *node) {
    if (self->frame->loop_depth)
        return lower_fail(self, "cannot return from inside a run-time loop");
    PyValue *value = node->value ? lower_expression(self, node->value) : py_none(self->py);
    self->frame->result = stored(self, value);
    return !self->failed;
}

static bool lower_expression_statement(Lowering *self, const PyNode *node) {
    if (node->value->kind == NODE_STRING || node->value->kind == NODE_ELLIPSIS)
        return true;
    PyValue *value = lower_expression(self, node->value);
    if (value && value->kind == PY_UNKNOWN)
        return lower_fail(self, "this statement needs %s", value_describe(self, value));
    if (value_is(value, &block_pointer_class))
        return lower_fail(self, "this block pointer is never used; tl.advance returns a new one");
    return !self->failed;
}

static bool lower_assert(Lowering *self, const PyNode *node) {
    if (!self->debug)
        return true;
    PyValue *values[] = {lower_expression(self, node->test), NULL};
    values[1] = node->value ? lower_expression(self, node->value) : py_none(self->py);
    return lower_builtin(self, "device_assert", (PyCall){.values = values, .count = 2});
}

static bool lower_pass(Lowering *self, const PyNode *node) {
    (void)node;
    return !self->failed;
}

static bool (*const handlers[NODE_TYPE_ALIAS + 1])(Lowering *self, const PyNode *node) = {
    [NODE_EXPRESSION] = lower_expression_statement,
    [NODE_ASSIGN] = lower_assignment,
    [NODE_AUGMENTED_ASSIGN] = lower_augmented_assignment,
    [NODE_ANNOTATED_ASSIGN] = lower_annotated_assignment,
    [NODE_RETURN] = lower_return,
    [NODE_PASS] = lower_pass,
    [NODE_IF] = lower_if,
    [NODE_WHILE] = lower_while,
    [NODE_FOR] = lower_for,
    [NODE_ASSERT] = lower_assert,
};

bool frontend_supports_node(PyNodeKind kind) {
    return handlers[kind] || expression_is_supported(kind);
}

bool lower_statements(Lowering *self, PyNodes body) {
    for (int i = 0; i < body.count && !self->frame->result; i++) {
        const PyNode *node = body.items[i];
        const PyNode *outer = lower_enter(self, node);
        if (++self->statement_count > FRONTEND_MAX_STATEMENTS)
            lower_fail(self, "the kernel has over %d statements once unrolled",
                       FRONTEND_MAX_STATEMENTS);
        if (!handlers[node->kind])
            lower_fail(self, "`%s` is not supported in a kernel", py_node_description(node->kind));
        TRY(!self->failed && handlers[node->kind](self, node));
        lower_leave(self, outer);
    }
    return !self->failed;
}
