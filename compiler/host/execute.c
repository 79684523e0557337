// Statements.
#include "compiler/host/runtime.h"

static PyFlow flow_of(bool ok) {
    return ok ? FLOW_NEXT : FLOW_FAILED;
}

static PyScope *scope_for(PyFrame *frame, const char *name) {
    for (int i = 0; i < frame->declarations.count; i++) {
        const PyNode *declaration = frame->declarations.items[i];
        for (int j = 0; j < declaration->items.count; j++) {
            if (!py_is(declaration->items.items[j]->name, name))
                continue;
            if (declaration->kind == NODE_GLOBAL)
                return &frame->module->assigned;
            for (PyScope *scope = frame->scope->parent; scope; scope = scope->parent)
                if (py_scope_find(scope, name))
                    return scope;
        }
    }
    return frame->scope;
}

static bool bind_name(PyEvaluator *py, PyFrame *frame, const char *name, PyValue *value) {
    if (value)
        py_scope_set(py, scope_for(frame, name), name, value);
    return value != NULL;
}

static bool unpack(PyEvaluator *py, PyFrame *frame, PyNodes targets, PyValue *value) {
    int star = -1;
    for (int i = 0; i < targets.count; i++)
        if (targets.items[i]->kind == NODE_STARRED)
            star = i;
    PyValues items = {0};
    for (int i = 0; value->kind == PY_UNKNOWN && i < targets.count; i++)
        LIST_PUSH(py->arena, &items, value);
    if (value->kind != PY_UNKNOWN)
        TRY(py_iterate(py, value, &items));
    int extra = items.count - targets.count;
    if (star < 0 ? extra != 0 : extra < -1)
        return py_raise(py, "ValueError", "cannot unpack %d values into %d names", items.count,
                        targets.count);
    for (int i = 0; i < targets.count; i++) {
        PyValue *item =
            i == star ? py_sequence(py, PY_LIST, extra < 0 ? NULL : &items.items[i], extra + 1)
                      : items.items[i > star ? i + extra : i];
        TRY(py_assign(py, frame, targets.items[i], item));
    }
    return true;
}

bool py_assign(PyEvaluator *py, PyFrame *frame, const PyNode *target, PyValue *value) {
    if (target->kind == NODE_NAME)
        return bind_name(py, frame, target->name, value);
    if (target->kind == NODE_STARRED)
        return py_assign(py, frame, target->value, value);
    if (target->kind == NODE_TUPLE || target->kind == NODE_LIST)
        return unpack(py, frame, target->items, value);
    PyValue *object = py_evaluate(py, frame, target->value);
    TRY(object);
    if (target->kind == NODE_ATTRIBUTE)
        return py_set_attribute(py, object, target->name, value);
    PyValue *index = py_evaluate(py, frame, target->right);
    return index && py_set_item(py, object, index, value);
}

static bool execute_assign(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyValue *value = py_evaluate(py, frame, node->value);
    // One entry that depends on host code need not spoil the rest of its table.
    if (!value && py->unknown && node->items.items[0]->kind == NODE_SUBSCRIPT)
        value = py_unknown(py, py->unknown->string);
    TRY(value);
    for (int i = 0; i < node->items.count; i++)
        TRY(py_assign(py, frame, node->items.items[i], value));
    return true;
}

// A class remembers its annotated names, which are the fields of a dataclass.
static bool execute_annotated(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    if (frame->scope->is_class && node->target->kind == NODE_NAME) {
        PyValue *fields = py_scope_find(frame->scope, "__annotations__");
        if (!fields)
            bind_name(py, frame, "__annotations__", fields = py_new(py, PY_DICT));
        TRY(py_set_item(py, fields, py_string(py, node->target->name), py_none(py)));
    }
    if (!node->value)
        return true;
    PyValue *value = py_evaluate(py, frame, node->value);
    return value && py_assign(py, frame, node->target, value);
}

static bool execute_augmented(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyValue *left = py_evaluate(py, frame, node->target);
    PyValue *right = left ? py_evaluate(py, frame, node->value) : NULL;
    TRY(right);
    if (left->kind == PY_LIST && node->op == PY_OP_ADD) {
        PyValues items;
        TRY(py_iterate(py, right, &items));
        for (int i = 0; i < items.count; i++)
            py_append(py, left, items.items[i]);
        return py_assign(py, frame, node->target, left);
    }
    PyValue *result = py_binary(py, node->op, left, right);
    return result && py_assign(py, frame, node->target, result);
}

static bool execute_delete(PyEvaluator *py, PyFrame *frame, PyNodes targets) {
    for (int i = 0; i < targets.count; i++) {
        const PyNode *target = targets.items[i];
        if (target->kind == NODE_NAME) {
            py_scope_set(py, scope_for(frame, target->name), target->name, NULL);
        } else if (target->kind == NODE_SUBSCRIPT) {
            PyValue *object = py_evaluate(py, frame, target->value);
            PyValue *index = object ? py_evaluate(py, frame, target->right) : NULL;
            TRY(index && py_delete_item(py, object, index));
        } else if (target->kind == NODE_ATTRIBUTE) {
            TRY(py_assign(py, frame, target, NULL));
        } else {
            TRY(execute_delete(py, frame, target->items));
        }
    }
    return true;
}

static PyFlow execute_loop(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyValues items = {0};
    if (node->kind == NODE_FOR) {
        PyValue *iterable = py_evaluate(py, frame, node->value);
        if (!iterable || !py_iterate(py, iterable, &items))
            return FLOW_FAILED;
    }
    for (int i = 0;; i++) {
        bool goes_on = i < items.count;
        if (node->kind == NODE_WHILE
                ? !py_evaluate_truth(py, frame, node->test, &goes_on)
                : goes_on && !py_assign(py, frame, node->target, items.items[i]))
            return FLOW_FAILED;
        if (!goes_on)
            return py_execute_block(py, frame, node->otherwise);
        PyFlow flow = py_execute_block(py, frame, node->body);
        if (flow != FLOW_NEXT && flow != FLOW_CONTINUE)
            return flow == FLOW_BREAK ? FLOW_NEXT : flow;
    }
}

// A failure, put aside while other code runs.
typedef struct {
    Error error;
    PyEvaluator state;
} SavedFailure;

static SavedFailure *save_failure(PyEvaluator *py) {
    SavedFailure *saved = ARENA_NEW(py->arena, SavedFailure);
    *saved = (SavedFailure){*py->error, *py};
    return saved;
}

static void restore_failure(PyEvaluator *py, const SavedFailure *saved) {
    *py->error = saved->error;
    py->failure = saved->state.failure;
    py->exception = saved->state.exception;
    py->raised = saved->state.raised;
    py->is_located = saved->state.is_located;
}

int py_choose_handler(PyEvaluator *py, PyFrame *frame, const PyNode *try_statement) {
    if (py->failure != FAILURE_EXCEPTION)
        return -1;
    const SavedFailure *saved = save_failure(py);
    for (int i = 0; i < try_statement->items.count; i++) {
        const PyNode *handler = try_statement->items.items[i];
        PyValue *type = handler->value ? py_evaluate(py, frame, handler->value) : NULL;
        if (handler->value && !type)
            return -1;
        restore_failure(py, saved);
        if (!type || py_exception_matches(py, type))
            return i;
    }
    return -1;
}

static PyFlow execute_try(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    py->probes++;
    PyFlow flow = py_execute_block(py, frame, node->body);
    py->probes--;
    int chosen = flow == FLOW_FAILED ? py_choose_handler(py, frame, node) : -1;
    if (chosen >= 0) {
        const PyNode *handler = node->items.items[chosen];
        if (handler->name)
            bind_name(py, frame, handler->name,
                      py->raised ? py->raised
                                 : py_string(py, arena_string(py->arena, py->error->message)));
        flow = py_execute_block(py, frame, handler->body);
    } else if (flow == FLOW_NEXT) {
        flow = py_execute_block(py, frame, node->otherwise);
    }
    if (!node->extra.count || (flow == FLOW_FAILED && py->failure != FAILURE_EXCEPTION))
        return flow;
    const SavedFailure *saved = save_failure(py);
    PyFlow last = py_execute_block(py, frame, node->extra);
    if (last != FLOW_NEXT)
        return last;
    restore_failure(py, saved);
    return flow;
}

static bool execute_raise(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    if (!node->value)
        return *py->exception ? false : py_raise(py, "RuntimeError", "nothing to raise again");
    PyValue *raised = py_evaluate(py, frame, node->value);
    if (raised && raised->kind == PY_CLASS)
        raised = py_call(py, raised, (PyCall){0});
    TRY(raised);
    const char *type = raised->kind == PY_INSTANCE ? raised->inner->string : "Exception";
    py_raise(py, type, "%s: %s", type, py_str(py, raised));
    error_set_cause(py->error, arena_format(py->arena, "the code raises %s", type));
    py->raised = raised->kind == PY_INSTANCE ? raised : NULL;
    return false;
}

static bool execute_assert(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyValue *test = py_evaluate(py, frame, node->test);
    bool holds = true;
    TRY(test && (test->kind == PY_UNKNOWN || py_truth(py, test, &holds)));
    if (holds)
        return true;
    PyValue *message = node->value ? py_evaluate(py, frame, node->value) : NULL;
    py_raise(py, "AssertionError", "this assertion fails%s%s", message ? ": " : "",
             message ? py_str(py, message) : "");
    error_set_cause(py->error, "an assertion fails");
    return false;
}

// Context managers guard host state, so only the block itself is run.
static PyFlow execute_with(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    for (int i = 0; i < node->items.count; i++) {
        const PyNode *target = node->items.items[i]->target;
        if (target && !py_assign(py, frame, target, py_unknown(py, "a context manager")))
            return FLOW_FAILED;
    }
    return py_execute_block(py, frame, node->body);
}

static bool execute_import(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    for (int i = 0; i < node->items.count; i++) {
        const PyNode *alias = node->items.items[i];
        TRY(bind_name(py, frame, py_alias_name(py->arena, node, alias),
                      py_import_alias(py, frame->module, node, alias)));
    }
    return true;
}

// Literals, dotted names, captures, alternatives and sequences without a star.
static bool match_pattern(PyEvaluator *py, PyFrame *frame, const PyNode *pattern, PyValue *subject,
                          bool *matches) {
    *matches = true;
    if (pattern->kind == NODE_NAME)
        return bind_name(py, frame, pattern->name, subject);
    if (pattern->kind == NODE_NAMED)
        return match_pattern(py, frame, pattern->value, subject, matches) &&
               (!*matches || py_assign(py, frame, pattern->target, subject));
    if (pattern->kind == NODE_BINARY && pattern->op == PY_OP_BIT_OR)
        return match_pattern(py, frame, pattern->left, subject, matches) &&
               (*matches || match_pattern(py, frame, pattern->right, subject, matches));
    if (pattern->kind == NODE_CALL || pattern->kind == NODE_DICT)
        return py_give_up(py, FAILURE_UNKNOWN, "class and mapping patterns are not supported");
    if (pattern->kind != NODE_TUPLE && pattern->kind != NODE_LIST) {
        PyValue *value = py_evaluate(py, frame, pattern);
        return value && py_compare(py, PY_OP_EQUAL, subject, value, matches);
    }
    for (int i = 0; i < pattern->items.count; i++)
        if (pattern->items.items[i]->kind == NODE_STARRED)
            return py_give_up(py, FAILURE_UNKNOWN, "starred patterns are not supported");
    if (subject->kind == PY_UNKNOWN)
        return py_needs_unknown(py, subject);
    *matches = (subject->kind == PY_TUPLE || subject->kind == PY_LIST) &&
               subject->items.count == pattern->items.count;
    for (int i = 0; *matches && i < pattern->items.count; i++)
        TRY(match_pattern(py, frame, pattern->items.items[i], subject->items.items[i], matches));
    return true;
}

static PyFlow execute_match(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyValue *subject = py_evaluate(py, frame, node->value);
    for (int i = 0; subject && i < node->items.count; i++) {
        const PyNode *arm = node->items.items[i];
        bool matches;
        if (!match_pattern(py, frame, arm->value, subject, &matches) ||
            (matches && arm->test && !py_evaluate_truth(py, frame, arm->test, &matches)))
            return FLOW_FAILED;
        if (matches)
            return py_execute_block(py, frame, arm->body);
    }
    return flow_of(subject);
}

static bool execute_simple(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    switch (node->kind) {
    case NODE_EXPRESSION:
        return py_evaluate(py, frame, node->value);
    case NODE_ASSIGN:
        return execute_assign(py, frame, node);
    case NODE_ANNOTATED_ASSIGN:
        return execute_annotated(py, frame, node);
    case NODE_AUGMENTED_ASSIGN:
        return execute_augmented(py, frame, node);
    case NODE_ASSERT:
        return execute_assert(py, frame, node);
    case NODE_RAISE:
        return execute_raise(py, frame, node);
    case NODE_DELETE:
        return execute_delete(py, frame, node->items);
    case NODE_GLOBAL:
    case NODE_NONLOCAL:
        LIST_PUSH(py->arena, &frame->declarations, node);
        return true;
    case NODE_IMPORT:
    case NODE_IMPORT_FROM:
        return execute_import(py, frame, node);
    case NODE_FUNCTION:
        return bind_name(py, frame, node->name, py_define_function(py, frame, node));
    case NODE_CLASS:
        return bind_name(py, frame, node->name, py_define_class(py, frame, node));
    case NODE_TYPE_ALIAS:
        return bind_name(py, frame, node->name, py_unknown(py, "a type alias"));
    default:
        return true;
    }
}

static PyFlow execute_node(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    bool truth;
    switch (node->kind) {
    case NODE_RETURN:
        frame->result = node->value ? py_evaluate(py, frame, node->value) : py_none(py);
        return frame->result ? FLOW_RETURN : FLOW_FAILED;
    case NODE_BREAK:
        return FLOW_BREAK;
    case NODE_CONTINUE:
        return FLOW_CONTINUE;
    case NODE_IF:
        if (!py_decide_branch(py, frame, node, &truth))
            return FLOW_FAILED;
        return py_execute_block(py, frame, truth ? node->body : node->otherwise);
    case NODE_WHILE:
    case NODE_FOR:
        return execute_loop(py, frame, node);
    case NODE_TRY:
        return execute_try(py, frame, node);
    case NODE_WITH:
        return execute_with(py, frame, node);
    case NODE_MATCH:
        return execute_match(py, frame, node);
    default:
        return flow_of(execute_simple(py, frame, node));
    }
}

PyFlow py_execute(PyEvaluator *py, PyFrame *frame, const PyNode *statement) {
    PyFlow flow = FLOW_FAILED;
    if (py_enter(py)) {
        flow = execute_node(py, frame, statement);
        py->depth--;
    }
    if (flow == FLOW_FAILED)
        py_locate(py, statement);
    return flow;
}

PyFlow py_execute_block(PyEvaluator *py, PyFrame *frame, PyNodes block) {
    PyFlow flow = FLOW_NEXT;
    for (int i = 0; flow == FLOW_NEXT && i < block.count; i++)
        flow = py_execute(py, frame, block.items[i]);
    return flow;
}
