#include "compiler/frontend/builtins.h"

#include <string.h>

static bool binds_name(const PyNode *node, const char *name) {
    const PyNodes *targets = node->kind == NODE_ASSIGN ? &node->items : &(PyNodes){0};
    for (int i = 0; i < targets->count; i++)
        if (targets->items[i]->kind == NODE_NAME && strcmp(targets->items[i]->name, name) == 0)
            return true;
    for (int i = 0; i < node->body.count; i++)
        if (binds_name(node->body.items[i], name))
            return true;
    for (int i = 0; i < node->otherwise.count; i++)
        if (binds_name(node->otherwise.items[i], name))
            return true;
    return false;
}

static PyValue *lower_name(Lowering *self, const PyNode *node) {
    PyFunction *function = self->frame->function;
    PyValue *value = locals_find(&self->frame->locals, node->name);
    if (value)
        return value;
    value = py_free_name(self->py, function, node->name);
    if (!value && py_raised(self->py, "NameError") && binds_name(function->node, node->name))
        return lower_fail(self,
                          "'%s' is not defined here; a name first set in a loop, or in only one "
                          "arm of an `if`, is gone after it",
                          node->name);
    return lower_evaluated(self, value);
}

static PyValue *lower_literal(Lowering *self, const PyNode *node) {
    return lower_evaluated(self, py_literal(self->py, node));
}

static PyValue *lower_member(Lowering *self, const PyNode *node) {
    return lower_attribute(self, lower_expression(self, node->value), node->name);
}

static bool iterate(Lowering *self, PyValue *value, PyValues *items) {
    TRY(!self->failed);
    return py_iterate(self->py, value, items) || lower_evaluated(self, NULL);
}

// Appends an item of a tuple or a call, or all the items of a starred one.
static bool append_items(Lowering *self, const PyNode *node, PyValues *values) {
    if (node->kind != NODE_STARRED) {
        LIST_PUSH(self->arena, values, lower_expression(self, node));
        return !self->failed;
    }
    PyValues items = {0};
    TRY(iterate(self, lower_expression(self, node->value), &items));
    for (int i = 0; i < items.count; i++)
        LIST_PUSH(self->arena, values, py_unwrap(items.items[i]));
    return true;
}

static PyValue *lower_tuple(Lowering *self, const PyNode *node) {
    PyValues values = {0};
    for (int i = 0; i < node->items.count; i++)
        if (!append_items(self, node->items.items[i], &values))
            return NULL;
    return py_sequence(self->py, PY_TUPLE, values.items, values.count);
}

static bool run_clauses(Lowering *self, const PyNode *node, int index, PyValues *values) {
    if (index == node->items.count)
        return append_items(self, node->value, values);
    const PyNode *clause = node->items.items[index];
    PyValues items = {0};
    TRY(iterate(self, lower_expression(self, clause->value), &items));
    for (int i = 0; i < items.count; i++) {
        bool passes = lower_assign(self, clause->target, py_unwrap(items.items[i]));
        for (int k = 0; passes && k < clause->items.count; k++)
            passes = lower_flag(self, lower_expression(self, clause->items.items[k]), false);
        TRY(!self->failed && (!passes || run_clauses(self, node, index + 1, values)));
    }
    return true;
}

static PyValue *lower_comprehension(Lowering *self, const PyNode *node) {
    enum { MAX_CLAUSES = 16 };
    if (node->items.count > MAX_CLAUSES)
        return lower_fail(self, "a comprehension has at most %d `for` clauses", MAX_CLAUSES);
    PyValues values = {0};
    Locals outer = locals_copy(self->arena, &self->frame->locals);
    if (!run_clauses(self, node, 0, &values))
        return NULL;
    self->frame->locals = outer;
    return py_sequence(self->py, PY_TUPLE, values.items, values.count);
}

static PyValue *lower_named(Lowering *self, const PyNode *node) {
    PyValue *value = lower_stored(self, node->target, lower_expression(self, node->value));
    return lower_assign(self, node->target, value) ? value : NULL;
}

static PyValue *lower_dict(Lowering *self, const PyNode *node) {
    PyValues pairs = {0};
    for (int i = 0; i < node->items.count; i++) {
        const PyNode *entry = node->items.items[i];
        if (!entry->left)
            return lower_fail(self, "`**` is not supported in a kernel");
        PyValue *pair[2] = {lower_expression(self, entry->left)};
        pair[1] = lower_expression(self, entry->right);
        LIST_PUSH(self->arena, &pairs, py_sequence(self->py, PY_TUPLE, pair, 2));
    }
    PyValue *entries = py_sequence(self->py, PY_TUPLE, pairs.items, pairs.count);
    PyValue *dict = lower_evaluated(self, py_global(self->py, prelude_module(self->py), "dict"));
    return lower_call(self, dict, (PyCall){.values = &entries, .count = 1});
}

static PyValue *lower_slice(Lowering *self, const PyNode *node) {
    const PyNode *nodes[] = {node->left, node->right, node->value};
    PyValue *parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = nodes[i] ? lower_expression(self, nodes[i]) : py_none(self->py);
    return self->failed ? NULL : py_sequence(self->py, PY_SLICE, parts, 3);
}

static bool is_whole_slice(const PyValue *index) {
    TRY(index->kind == PY_SLICE);
    for (int i = 0; i < 3; i++)
        TRY(index->items.items[i]->kind == PY_NONE);
    return true;
}

static PyValue *lower_subscript(Lowering *self, const PyNode *node) {
    PyValue *value = lower_expression(self, node->value);
    PyValue *index = lower_expression(self, node->right);
    if (self->failed)
        return NULL;
    if (value_is(value, &aggregate_class))
        return lower_call(self, lower_attribute(self, value, "__getitem__"),
                          (PyCall){.values = &index, .count = 1});
    // An argument specialised to 1 is a number here, and should still act as a tensor.
    IrValue *tensor = value_is_number(value) ? lower_tensor(self, value) : value_tensor(value);
    if (self->failed)
        return NULL;
    if (!tensor && value_tensor(index))
        lower_integer(self, index, "an index");
    if (!tensor)
        return lower_evaluated(self, py_subscript(self->py, value, index));
    PyValues indices = lower_items(self, index);
    bool is_scalar = tensor->type.rank == 0; // which has no axis for a `:` to stand for
    for (int axis = 0; axis < indices.count; axis++) {
        if (indices.items[axis]->kind == PY_NONE)
            tensor = lower_insert_axis(self, tensor, is_scalar ? 0 : axis);
        else if (!is_whole_slice(indices.items[axis]))
            return lower_fail(self, "a tile can be indexed only by `:` and None");
    }
    return value_of(self, tensor);
}

static PyValue *lower_call_node(Lowering *self, const PyNode *node) {
    PyValue *callee = lower_expression(self, node->value);
    PyValues values = {0};
    for (int i = 0; i < node->items.count; i++)
        if (node->items.items[i]->kind != NODE_KEYWORD)
            append_items(self, node->items.items[i], &values);
    const char **names = ARENA_ARRAY(self->arena, const char *, values.count + node->items.count);
    for (int i = 0; i < node->items.count; i++) {
        const PyNode *item = node->items.items[i];
        if (item->kind != NODE_KEYWORD)
            continue;
        if (!item->name)
            return lower_fail(self, "`**` arguments are not supported in a kernel");
        names[values.count] = item->name;
        append_items(self, item->value, &values);
    }
    return lower_call(self, callee, (PyCall){values.items, names, values.count});
}

static PyValue *lower_unary_node(Lowering *self, const PyNode *node) {
    return lower_unary(self, node->op, lower_expression(self, node->value));
}

static PyValue *lower_binary_node(Lowering *self, const PyNode *node) {
    PyValue *left = lower_expression(self, node->left);
    return lower_binary(self, node->op, left, lower_expression(self, node->right));
}

// Takes one more operand of `and` or `or`. Only a constant ends the evaluation early, which the
// result tells. The run-time operands are combined bit by bit.
static bool join_operand(Lowering *self, bool is_or, PyValue *operand, PyValue **combined) {
    bool is_pending = value_tensor(*combined) || value_is(*combined, &aggregate_class);
    if (!value_tensor(operand) && !value_is(operand, &aggregate_class)) {
        bool decides = lower_flag(self, operand, false) == is_or;
        *combined = decides || !is_pending ? operand : *combined;
        return decides;
    }
    PyCall call = {.values = &operand, .count = 1};
    const char *method = is_or ? "logical_or" : "logical_and";
    *combined =
        is_pending ? lower_call(self, lower_attribute(self, *combined, method), call) : operand;
    return false;
}

static PyValue *lower_boolean(Lowering *self, const PyNode *node) {
    PyValue *combined = NULL;
    for (int i = 0; i < node->items.count && !self->failed; i++)
        if (join_operand(self, node->op == PY_OP_OR, lower_expression(self, node->items.items[i]),
                         &combined))
            break;
    return combined;
}

static PyValue *lower_comparison_chain(Lowering *self, const PyNode *node) {
    PyValue *left = lower_expression(self, node->items.items[0]->left);
    PyValue *combined = NULL;
    for (int i = 0; i < node->items.count && !self->failed; i++) {
        PyValue *right = lower_expression(self, node->items.items[i]->right);
        if (join_operand(self, false, lower_binary(self, node->items.items[i]->op, left, right),
                         &combined))
            break;
        left = right;
    }
    return combined;
}

static PyValue *lower_format_string(Lowering *self, const PyNode *node) {
    Text text = {.arena = self->arena};
    for (int i = 0; i < node->items.count; i++) {
        const PyNode *part = node->items.items[i];
        if (part->kind == NODE_STRING) {
            text_append(&text, part->name);
            continue;
        }
        PyValue *value = lower_expression(self, part->value);
        PyValue *format = part->right ? lower_expression(self, part->right) : NULL;
        if (self->failed)
            return NULL;
        const char *field =
            value_is_run_time(value)
                ? value_describe(self, value)
                : py_format(self->py, value, (int)part->integer, format ? format->string : "");
        if (!field)
            return lower_evaluated(self, NULL);
        text_append(&text, field);
    }
    return py_string(self->py, text_string(&text));
}

static PyValue *(*const handlers[NODE_MODULE])(Lowering *self, const PyNode *node) = {
    [NODE_NONE] = lower_literal,
    [NODE_BOOL] = lower_literal,
    [NODE_INTEGER] = lower_literal,
    [NODE_FLOAT] = lower_literal,
    [NODE_STRING] = lower_literal,
    [NODE_ELLIPSIS] = lower_literal,
    [NODE_FORMAT_STRING] = lower_format_string,
    [NODE_NAME] = lower_name,
    [NODE_ATTRIBUTE] = lower_member,
    [NODE_SUBSCRIPT] = lower_subscript,
    [NODE_SLICE] = lower_slice,
    [NODE_CALL] = lower_call_node,
    [NODE_UNARY] = lower_unary_node,
    [NODE_BINARY] = lower_binary_node,
    [NODE_COMPARISON_CHAIN] = lower_comparison_chain,
    [NODE_BOOLEAN] = lower_boolean,
    [NODE_CONDITIONAL] = lower_conditional,
    [NODE_TUPLE] = lower_tuple,
    [NODE_LIST] = lower_tuple,
    [NODE_DICT] = lower_dict,
    [NODE_LIST_COMPREHENSION] = lower_comprehension,
    [NODE_NAMED] = lower_named,
};

bool expression_is_supported(PyNodeKind kind) {
    return (kind < NODE_MODULE && handlers[kind]) || kind == NODE_FORMATTED || kind == NODE_PAIR ||
           kind == NODE_KEYWORD || kind == NODE_STARRED || kind == NODE_GENERATOR_CLAUSE;
}

PyValue *lower_expression(Lowering *self, const PyNode *node) {
    const PyNode *outer = lower_enter(self, node);
    if (!handlers[node->kind])
        lower_fail(self, "%s is not supported in a kernel", py_node_description(node->kind));
    PyValue *value = self->failed ? NULL : handlers[node->kind](self, node);
    lower_leave(self, outer);
    return self->failed ? NULL : value;
}

IrValue *lower_condition(Lowering *self, PyValue *value) {
    IrValue *scalar = lower_scalar(self, lower_tensor(self, value), "a condition");
    return lower_cast(self, scalar, DTYPE_BOOL);
}
