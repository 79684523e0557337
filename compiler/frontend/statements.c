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
    // Only an aggregate's __init__ sees it as an instance.
    PyValue *owner = target->kind == NODE_ATTRIBUTE ? lower_expression(self, target->value) : NULL;
    if (owner && owner->kind == PY_INSTANCE && !self->frame->loop_depth &&
        value_is_aggregate_class(owner->inner))
        return py_set_attribute(self->py, owner, target->name, value);
    if (target->kind != NODE_NAME)
        return lower_fail(self, "cannot assign to %s in a kernel; tiles and tuples are immutable",
                          py_node_description(target->kind));
    locals_set(self->arena, &self->frame->locals, target->name, value);
    return true;
}

// Assigning a number ends its life as a constant, except in plain Python functions.
PyValue *lower_stored(Lowering *self, const PyNode *target, PyValue *value) {
    Frame *frame = self->frame;
    if (self->failed || !frame->function->is_jit || target->kind == NODE_ATTRIBUTE)
        return value;
    if (target->kind == NODE_NAME && locals_find(&frame->declared_constant, target->name)) {
        locals_remove(&frame->declared_constant, target->name);
        if (!value_is_run_time(value) && lower_meets_change(self, CHANGE_DECLARED_CONSTANTS))
            return value;
    }
    if (!frame->declared_constant.count || !value_is_sequence(value) ||
        target->items.count != value->items.count)
        return lower_decay(self, value);
    PyValue *parts = py_sequence(self->py, PY_TUPLE, value->items.items, value->items.count);
    for (int i = 0; i < parts->items.count; i++)
        parts->items.items[i] =
            lower_stored(self, target->items.items[i], py_unwrap(parts->items.items[i]));
    return self->failed ? NULL : parts;
}

static bool lower_assignment(Lowering *self, const PyNode *node) {
    PyValue *value = lower_expression(self, node->value);
    for (int i = 0; i < node->items.count; i++)
        TRY(lower_assign(self, node->items.items[i],
                         lower_stored(self, node->items.items[i], value)));
    return true;
}

static bool lower_augmented_assignment(Lowering *self, const PyNode *node) {
    PyValue *value = lower_expression(self, node->target);
    value = lower_binary(self, node->op, value, lower_expression(self, node->value));
    return lower_assign(self, node->target, lower_stored(self, node->target, value));
}

static bool lower_annotated_assignment(Lowering *self, const PyNode *node) {
    bool is_constant =
        py_is_constexpr_annotation(self->py, self->frame->function, node->annotation);
    if (!node->value && is_constant && node->target->kind == NODE_NAME)
        locals_set(self->arena, &self->frame->declared_constant, node->target->name,
                   py_none(self->py));
    if (!node->value)
        return true;
    PyValue *value = lower_expression(self, node->value);
    return lower_assign(self, node->target,
                        is_constant ? value : lower_stored(self, node->target, value));
}

static bool holds_number(const PyValue *value) {
    for (int i = 0; value_is_sequence(value) && i < value->items.count; i++)
        if (holds_number(py_unwrap(value->items.items[i])))
            return true;
    return value_is_number(value);
}

static bool lower_return(Lowering *self, const PyNode *node) {
    Frame *frame = self->frame;
    if (frame->loop_depth)
        return lower_fail(self, "cannot return from inside a run-time loop");
    PyValue *value = node->value ? lower_expression(self, node->value) : py_none(self->py);
    // What tl.cdiv gives for constants is the same number either way.
    bool stays = !frame->function->is_jit || !holds_number(value) ||
                 (frame->is_prelude ? lower_release_has(self, CHANGE_CONSTANT_RESULTS)
                                    : lower_meets_change(self, CHANGE_CONSTANT_RESULTS));
    frame->result = stays ? value : lower_decay(self, value);
    return !self->failed;
}

static bool enter_contexts(Lowering *self, const PyNode *node, int index) {
    if (index == node->items.count)
        return lower_statements(self, node->body);
    const PyNode *item = node->items.items[index];
    PyValue *context = lower_expression(self, item->value);
    PyValue *entered = lower_call(self, lower_attribute(self, context, "__enter__"), (PyCall){0});
    TRY(entered && (!item->target || lower_assign(self, item->target, entered)));
    int open_branches = self->frame->open_branches.count;
    TRY(enter_contexts(self, node, index + 1));
    if (self->frame->result || self->frame->open_branches.count != open_branches)
        return lower_fail(self, "cannot return from inside `with`");
    PyValue *none = py_none(self->py);
    return lower_call(self, lower_attribute(self, context, "__exit__"),
                      (PyCall){.values = (PyValue *[]){none, none, none}, .count = 3});
}

static bool lower_with(Lowering *self, const PyNode *node) {
    return enter_contexts(self, node, 0);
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
    [NODE_WITH] = lower_with,
};

bool frontend_supports_node(PyNodeKind kind) {
    return handlers[kind] || kind == NODE_WITH_ITEM || expression_is_supported(kind);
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
