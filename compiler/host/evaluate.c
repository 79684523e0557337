// Expressions.
#include "compiler/host/runtime.h"

static PyValue *find_in_scopes(const PyScope *scope, const char *name) {
    for (const PyScope *innermost = scope; scope; scope = scope->parent) {
        PyValue *value = scope->is_class && scope != innermost ? NULL : py_scope_find(scope, name);
        if (value)
            return value;
    }
    return NULL;
}

PyValue *py_look_up(PyEvaluator *py, const PyFrame *frame, const char *name) {
    PyValue *value = find_in_scopes(frame->scope, name);
    if (!value && frame->module)
        NEED(py_module_find(py, frame->module, name, frame->position, &value));
    // Names are evaluated on demand, so a function may run earlier in its module than in Python.
    if (!value && frame->function && frame->module && frame->position != MODULE_END)
        NEED(py_module_find(py, frame->module, name, MODULE_END, &value));
    return value ? value : py_builtin(py, name);
}

bool py_evaluate_truth(PyEvaluator *py, PyFrame *frame, const PyNode *node, bool *truth) {
    PyValue *value = py_evaluate(py, frame, node);
    return value && (py_truth(py, value, truth) || py_locate(py, node));
}

static bool add_item(PyEvaluator *py, PyValue *container, PyValue *item) {
    if (container->kind == PY_SET)
        return py_set_add(py, container, item);
    py_append(py, container, item);
    return true;
}

static bool add_entry(PyEvaluator *py, PyFrame *frame, PyValue *dict, const PyNode *pair) {
    PyValue *key = pair->left ? py_evaluate(py, frame, pair->left) : NULL;
    TRY(key || !pair->left);
    PyValue *value = py_evaluate(py, frame, pair->right);
    TRY(value);
    if (key)
        return py_set_item(py, dict, key, value);
    PyValues keys;
    TRY(py_iterate(py, value, &keys));
    for (int i = 0; i < keys.count; i++) {
        PyValue *item = py_subscript(py, value, keys.items[i]);
        TRY(item && py_set_item(py, dict, keys.items[i], item));
    }
    return true;
}

static bool add_element(PyEvaluator *py, PyFrame *frame, PyValue *container, const PyNode *node) {
    if (node->kind == NODE_PAIR)
        return add_entry(py, frame, container, node);
    PyValue *value = py_evaluate(py, frame, node->kind == NODE_STARRED ? node->value : node);
    TRY(value);
    if (node->kind != NODE_STARRED)
        return add_item(py, container, value);
    PyValues items;
    TRY(py_iterate(py, value, &items));
    for (int i = 0; i < items.count; i++)
        TRY(add_item(py, container, items.items[i]));
    return true;
}

static PyValue *evaluate_display(PyEvaluator *py, PyFrame *frame, const PyNode *node, PyKind kind) {
    PyValue *container = py_new(py, kind);
    for (int i = 0; i < node->items.count; i++)
        NEED(add_element(py, frame, container, node->items.items[i]));
    return container;
}

static bool run_clauses(PyEvaluator *py, PyFrame *frame, const PyNode *node, int index,
                        PyValue *container);

static bool run_clause(PyEvaluator *py, PyFrame *frame, const PyNode *node, int index,
                       PyValue *container) {
    const PyNode *clause = node->items.items[index];
    PyFrame outer = *frame;
    if (!index)
        outer.scope = frame->scope->parent;
    PyValue *iterable = py_evaluate(py, &outer, clause->value);
    PyValues items;
    TRY(iterable && py_iterate(py, iterable, &items));
    for (int i = 0; i < items.count; i++) {
        TRY(py_assign(py, frame, clause->target, items.items[i]));
        bool passes = true;
        for (int j = 0; passes && j < clause->items.count; j++)
            TRY(py_evaluate_truth(py, frame, clause->items.items[j], &passes));
        if (passes)
            TRY(run_clauses(py, frame, node, index + 1, container));
    }
    return true;
}

static bool run_clauses(PyEvaluator *py, PyFrame *frame, const PyNode *node, int index,
                        PyValue *container) {
    TRY(py_enter(py));
    bool ok = index == node->items.count ? add_element(py, frame, container, node->value)
                                         : run_clause(py, frame, node, index, container);
    py->depth--;
    return ok;
}

static PyValue *evaluate_comprehension(PyEvaluator *py, const PyFrame *frame, const PyNode *node,
                                       PyKind kind) {
    PyFrame inner = *frame;
    inner.scope = ARENA_NEW(py->arena, PyScope);
    inner.scope->parent = frame->scope;
    PyValue *container = py_new(py, kind);
    return run_clauses(py, &inner, node, 0, container) ? container : NULL;
}

static bool add_keyword(PyEvaluator *py, PyFrame *frame, PyValue *keywords, const PyNode *node) {
    if (!node->name)
        return add_entry(py, frame, keywords, &(PyNode){.right = node->value});
    PyValue *value = py_evaluate(py, frame, node->value);
    return value && py_set_item(py, keywords, py_string(py, node->name), value);
}

bool py_evaluate_arguments(PyEvaluator *py, PyFrame *frame, PyNodes nodes, PyCall *call) {
    PyValue positional = {.kind = PY_LIST};
    PyValue keywords = {.kind = PY_DICT, .keys = {0}};
    for (int i = 0; i < nodes.count; i++)
        TRY(nodes.items[i]->kind == NODE_KEYWORD
                ? add_keyword(py, frame, &keywords, nodes.items[i])
                : add_element(py, frame, &positional, nodes.items[i]));
    int count = positional.items.count + keywords.items.count;
    const char **names = keywords.items.count ? ARENA_ARRAY(py->arena, const char *, count) : NULL;
    for (int i = 0; i < keywords.items.count; i++) {
        names[positional.items.count] = py_expect_string(py, keywords.keys.items[i]);
        TRY(names[positional.items.count]);
        py_append(py, &positional, keywords.items.items[i]);
    }
    *call = (PyCall){positional.items.items, names, count};
    return true;
}

static bool is_super(const PyNode *call) {
    return call->value->kind == NODE_NAME && py_is(call->value->name, "super");
}

static PyValue *evaluate_explicit_super(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyCall call;
    NEED(py_evaluate_arguments(py, frame, node->items, &call));
    for (int i = 0; i < call.count; i++)
        if (call.values[i]->kind == PY_UNKNOWN)
            return call.values[i];
    if (call.count != 2 || call.values[0]->kind != PY_CLASS)
        return py_raise(py, "TypeError", "super() takes a class and an object, or nothing");
    return py_super(py, call.values[0], call.values[1]);
}

static PyValue *evaluate_super(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    if (node->items.count)
        return evaluate_explicit_super(py, frame, node);
    const PyScope *scope = frame->scope;
    while (scope && !scope->is_class)
        scope = scope->parent;
    if (!scope || !frame->function || !frame->function->items.count)
        return py_raise(py, "RuntimeError", "super() is outside a method");
    PyValue *subject = py_look_up(py, frame, frame->function->items.items[0]->name);
    return subject ? py_super(py, scope->class, subject) : NULL;
}

static PyValue *evaluate_call(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyValue *callee = py_evaluate(py, frame, node->value);
    if (!callee || callee->kind == PY_UNKNOWN)
        return callee;
    PyCall call;
    NEED(py_evaluate_arguments(py, frame, node->items, &call));
    return py_call(py, callee, call);
}

static PyValue *evaluate_boolean(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    for (int i = 0;; i++) {
        PyValue *value = py_evaluate(py, frame, node->items.items[i]);
        if (!value || value->kind == PY_UNKNOWN || i + 1 == node->items.count)
            return value;
        bool truth;
        NEED(py_truth(py, value, &truth));
        if (truth == (node->op == PY_OP_OR))
            return value;
    }
}

static PyValue *evaluate_chain(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyValue *left = py_evaluate(py, frame, node->items.items[0]->left);
    NEED(left);
    bool holds = true;
    for (int i = 0; holds && i < node->items.count; i++) {
        PyValue *right = py_evaluate(py, frame, node->items.items[i]->right);
        NEED(right && py_compare(py, node->items.items[i]->op, left, right, &holds));
        left = right;
    }
    return py_bool(py, holds);
}

static PyValue *evaluate_field(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyValue *value = py_evaluate(py, frame, node->value);
    NEED(value);
    PyValue *format = node->right ? py_evaluate(py, frame, node->right) : py_string(py, "");
    if (!format || format->kind == PY_UNKNOWN || value->kind == PY_UNKNOWN)
        return format && value->kind == PY_UNKNOWN ? value : format;
    const char *text = py_format(py, value, (int)node->integer, format->string);
    return text ? py_string(py, text) : NULL;
}

static PyValue *evaluate_format_string(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    Text text = {.arena = py->arena};
    for (int i = 0; i < node->items.count; i++) {
        PyValue *piece = py_evaluate(py, frame, node->items.items[i]);
        if (!piece || piece->kind == PY_UNKNOWN)
            return piece;
        NEED(py_spend(py, (PyInteger)strlen(piece->string)));
        text_append(&text, piece->string);
    }
    return py_string(py, text_string(&text));
}

static PyValue *evaluate_slice(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    const PyNode *nodes[] = {node->left, node->right, node->value};
    PyValue *parts[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = nodes[i] ? py_evaluate(py, frame, nodes[i]) : py_none(py);
        NEED(parts[i]);
    }
    return py_sequence(py, PY_SLICE, parts, 3);
}

static PyValue *evaluate_yield(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    if (!frame->yielded)
        return py_raise(py, "SyntaxError", "yield is outside a function");
    PyNode starred = {.kind = NODE_STARRED, .value = node->value};
    if (!node->value)
        py_append(py, frame->yielded, py_none(py));
    else
        NEED(add_element(py, frame, frame->yielded, node->integer ? &starred : node->value));
    return py_none(py);
}

// The kinds that first evaluate one operand.
static PyValue *evaluate_operation(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyValue *first = py_evaluate(py, frame, node->kind == NODE_BINARY ? node->left : node->value);
    NEED(first);
    if (node->kind == NODE_ATTRIBUTE)
        return py_attribute(py, first, node->name);
    if (node->kind == NODE_UNARY)
        return py_unary(py, node->op, first);
    if (node->kind == NODE_NAMED)
        return py_assign(py, frame, node->target, first) ? first : NULL;
    PyValue *second = py_evaluate(py, frame, node->right);
    NEED(second);
    return node->kind == NODE_BINARY ? py_binary(py, node->op, first, second)
                                     : py_subscript(py, first, second);
}

static PyValue *evaluate_conditional(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    bool truth;
    if (!py_decide_branch(py, frame, node, &truth))
        return py->failure == FAILURE_UNKNOWN && py->unknown ? py_unknown(py, py->unknown->string)
                                                             : NULL;
    return py_evaluate(py, frame, truth ? node->left : node->right);
}

static PyValue *evaluate_node(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    switch (node->kind) {
    case NODE_NONE ... NODE_ELLIPSIS:
        return py_literal(py, node);
    case NODE_FORMAT_STRING:
        return evaluate_format_string(py, frame, node);
    case NODE_FORMATTED:
        return evaluate_field(py, frame, node);
    case NODE_NAME:
        return py_look_up(py, frame, node->name);
    case NODE_ATTRIBUTE:
    case NODE_SUBSCRIPT:
    case NODE_UNARY:
    case NODE_BINARY:
    case NODE_NAMED:
        return evaluate_operation(py, frame, node);
    case NODE_SLICE:
        return evaluate_slice(py, frame, node);
    case NODE_CALL:
        return is_super(node) ? evaluate_super(py, frame, node) : evaluate_call(py, frame, node);
    case NODE_COMPARISON_CHAIN:
        return evaluate_chain(py, frame, node);
    case NODE_BOOLEAN:
        return evaluate_boolean(py, frame, node);
    case NODE_CONDITIONAL:
        return evaluate_conditional(py, frame, node);
    case NODE_TUPLE ... NODE_DICT:
        return evaluate_display(py, frame, node, PY_TUPLE + (node->kind - NODE_TUPLE));
    case NODE_LIST_COMPREHENSION ... NODE_DICT_COMPREHENSION:
        return evaluate_comprehension(py, frame, node,
                                      PY_LIST + (node->kind - NODE_LIST_COMPREHENSION));
    case NODE_GENERATOR:
        return evaluate_comprehension(py, frame, node, PY_LIST);
    case NODE_LAMBDA:
        return py_define_function(py, frame, node);
    case NODE_YIELD:
        return evaluate_yield(py, frame, node);
    default:
        return py_give_up(py, FAILURE_UNKNOWN, "%s cannot be evaluated here",
                          py_node_description(node->kind));
    }
}

PyValue *py_evaluate(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    if (!py_enter(py))
        return py_locate(py, node);
    PyValue *value = evaluate_node(py, frame, node);
    py->depth--;
    return value ? value : py_locate(py, node);
}
