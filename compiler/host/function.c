// Defining functions and classes, and calling things.
#include "compiler/host/runtime.h"

#include "base/suggest.h"

int py_positional_count(PyCall call) {
    int count = 0;
    while (count < call.count && !(call.names && call.names[count]))
        count++;
    return count;
}

PyValue *py_call_keyword(PyCall call, const char *name) {
    for (int i = py_positional_count(call); i < call.count; i++)
        if (call.names[i] && py_is(call.names[i], name))
            return call.values[i];
    return NULL;
}

PyValue *py_call_with(PyEvaluator *py, PyValue *callee, PyValue *argument) {
    return py_call(py, callee, (PyCall){.values = &argument, .count = 1});
}

PyFrame py_definition_frame(const PyFunction *function) {
    return (PyFrame){
        .module = function->module, .scope = function->closure, .position = function->position};
}

// The innermost decorator that is triton.jit, called or not. No other decorator of a kernel is
// run, since the ones that tune or cache it can reach deep into host code.
const PyNode *py_jit_decorator(PyEvaluator *py, const PyFunction *function) {
    PyFrame frame = py_definition_frame(function);
    for (int i = function->node->extra.count - 1; i >= 0; i--) {
        const PyNode *decorator = function->node->extra.items[i];
        PyValue *callee =
            py_evaluate(py, &frame, decorator->kind == NODE_CALL ? decorator->value : decorator);
        if (callee && callee->kind == PY_FUNCTION && callee->function->module &&
            callee->function->module->is_stand_in && py_is(callee->function->node->name, "jit"))
            return decorator;
        if (callee && callee->kind == PY_UNKNOWN && py_is(callee->string, "triton.JITFunction"))
            return decorator;
    }
    return NULL;
}

// A decorator that belongs to host code is taken to leave its subject as it is.
static PyValue *decorate(PyEvaluator *py, PyFrame *frame, PyNodes decorators, PyValue *subject) {
    for (int i = decorators.count - 1; i >= 0; i--) {
        PyValue *decorator = py_evaluate(py, frame, decorators.items[i]);
        PyValue *result = decorator ? py_call_with(py, decorator, subject) : NULL;
        NEED(result || py->failure != FAILURE_FATAL);
        if (result && result->kind != PY_UNKNOWN)
            subject = result;
    }
    return subject;
}

PyValue *py_define_function(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyValue *value = py_new(py, PY_FUNCTION);
    PyFunction *function = value->function = ARENA_NEW(py->arena, PyFunction);
    *function = (PyFunction){.node = node,
                             .module = frame->module,
                             .closure = frame->scope,
                             .defaults = ARENA_ARRAY(py->arena, PyValue *, node->items.count),
                             .position = frame->position};
    function->is_jit = py_jit_decorator(py, function) != NULL;
    if (function->is_jit)
        return value;
    // A default may read a variable that changes later, as in `lambda i=i: ...`. One that fails
    // will fail again if it is ever used.
    for (int i = 0; i < node->items.count; i++)
        if (node->items.items[i]->value)
            py_parameter_default(py, function, i);
    return decorate(py, frame, node->extra, value);
}

static bool add_ancestors(PyEvaluator *py, PyValue *class, PyValue *base) {
    if (base->kind != PY_CLASS && base->kind != PY_UNKNOWN && base->kind != PY_NATIVE)
        return true;
    TRY(py_spend(py, base->items.count));
    py_append(py, class, base);
    for (int i = 0; i < base->items.count; i++)
        py_append(py, class, base->items.items[i]);
    return true;
}

PyValue *py_define_class(PyEvaluator *py, PyFrame *frame, const PyNode *node) {
    PyValue *class = py_new(py, PY_CLASS);
    class->string = node->name;
    class->scope = ARENA_NEW(py->arena, PyScope);
    *class->scope = (PyScope){.parent = frame->scope, .is_class = true, .class = class};
    PyCall bases;
    NEED(py_evaluate_arguments(py, frame, node->items, &bases));
    for (int i = 0; i < py_positional_count(bases); i++)
        NEED(add_ancestors(py, class, bases.values[i]));
    PyValue *prepare = py_class_member(class, "__init_subclass__");
    PyFrame body = {.module = frame->module, .scope = class->scope, .position = frame->position};
    NEED(py_execute_block(py, &body, node->body) != FLOW_FAILED);
    NEED(!prepare || py_call_with(py, prepare, class));
    return decorate(py, frame, node->extra, class);
}

PyValue *py_parameter_default(PyEvaluator *py, PyFunction *function, int index) {
    const PyNode *parameter = function->node->items.items[index];
    if (!parameter->value)
        return py_raise(py, "TypeError", "%s needs a value for '%s'", function->node->name,
                        parameter->name);
    PyFrame frame = py_definition_frame(function);
    if (!function->defaults[index])
        function->defaults[index] = py_evaluate(py, &frame, parameter->value);
    return function->defaults[index];
}

static int parameter_of_kind(PyNodes parameters, PyParameterKind kind) {
    for (int i = 0; i < parameters.count; i++)
        if (parameters.items[i]->integer == kind)
            return i;
    return -1;
}

static bool bind_keyword(PyEvaluator *py, const PyNode *node, PyValue **bound, const char *name,
                         PyValue *value) {
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < node->items.count; i++) {
        const PyNode *parameter = node->items.items[i];
        if (parameter->integer != PY_PARAMETER_PLAIN &&
            parameter->integer != PY_PARAMETER_KEYWORD_ONLY)
            continue;
        if (!py_is(parameter->name, name))
            continue;
        if (bound[i])
            return py_raise(py, "TypeError", "%s got two values for '%s'", node->name, name);
        bound[i] = value;
        return true;
    }
    int rest = parameter_of_kind(node->items, PY_PARAMETER_DOUBLE_STAR);
    if (rest >= 0)
        return py_set_item(py, bound[rest], py_string(py, name), value);
    for (int i = 0; i < node->items.count; i++)
        suggestion_offer(&suggestion, node->items.items[i]->name);
    return py_raise(py, "TypeError", "%s has no parameter '%s'%s", node->name, name,
                    suggestion_hint(&suggestion));
}

PyValue **py_bind_call(PyEvaluator *py, PyFunction *function, PyCall call) {
    PyNodes parameters = function->node->items;
    PyValue **bound = ARENA_ARRAY(py->arena, PyValue *, parameters.count);
    int plain = 0;
    for (int i = 0; i < parameters.count; i++) {
        PyInteger kind = parameters.items[i]->integer;
        plain += kind <= PY_PARAMETER_POSITIONAL_ONLY;
        if (kind >= PY_PARAMETER_STAR)
            bound[i] = py_new(py, kind == PY_PARAMETER_STAR ? PY_TUPLE : PY_DICT);
    }
    int rest = parameter_of_kind(parameters, PY_PARAMETER_STAR);
    int positional = py_positional_count(call);
    if (positional > plain && rest < 0) {
        py_raise(py, "TypeError", "%s takes %d arguments, and got %d", function->node->name, plain,
                 positional);
        return NULL;
    }
    for (int i = 0; i < call.count; i++)
        if (i >= positional)
            NEED(bind_keyword(py, function->node, bound, call.names[i], call.values[i]));
        else if (i < plain)
            bound[i] = call.values[i];
        else
            py_append(py, bound[rest], call.values[i]);
    for (int i = 0; i < parameters.count; i++) {
        bound[i] = bound[i] ? bound[i] : py_parameter_default(py, function, i);
        NEED(bound[i]);
    }
    return bound;
}

static PyFrame call_frame(const PyFunction *function, PyScope *scope) {
    scope->parent = function->closure;
    return (PyFrame){.module = function->module,
                     .scope = scope,
                     .position = function->module ? function->module->position : MODULE_END,
                     .function = function->node};
}

PyValue *py_free_name(PyEvaluator *py, const PyFunction *function, const char *name) {
    PyFrame frame = call_frame(function, &(PyScope){0});
    return py_look_up(py, &frame, name);
}

PyValue *py_free_expression(PyEvaluator *py, const PyFunction *function, const PyNode *node) {
    PyFrame frame = call_frame(function, ARENA_NEW(py->arena, PyScope));
    return py_evaluate(py, &frame, node);
}

static PyValue *call_function(PyEvaluator *py, PyFunction *function, PyCall call) {
    const PyNode *node = function->node;
    PyValue **bound = py_bind_call(py, function, call);
    NEED(bound);
    PyValue *presumed = py_presumed_result(py, node);
    if (presumed)
        return presumed;
    PyFrame frame = call_frame(function, ARENA_NEW(py->arena, PyScope));
    for (int i = 0; i < node->items.count; i++)
        py_scope_set(py, frame.scope, node->items.items[i]->name, bound[i]);
    if (node->kind == NODE_LAMBDA)
        return py_evaluate(py, &frame, node->value);
    frame.yielded = node->integer ? py_new(py, PY_LIST) : NULL;
    NEED(py_execute_block(py, &frame, node->body) != FLOW_FAILED);
    return frame.yielded ? frame.yielded : frame.result ? frame.result : py_none(py);
}

static PyValue *call_bound(PyEvaluator *py, PyValue *callee, PyValue *first, PyCall call) {
    PyCall longer = {ARENA_ARRAY(py->arena, PyValue *, call.count + 1),
                     ARENA_ARRAY(py->arena, const char *, call.count + 1), call.count + 1};
    longer.values[0] = first;
    for (int i = 0; i < call.count; i++) {
        longer.values[i + 1] = call.values[i];
        longer.names[i + 1] = call.names ? call.names[i] : NULL;
    }
    return py_call(py, callee, longer);
}

static PyValue *instantiate(PyEvaluator *py, PyValue *class, PyCall call) {
    PyValue *create = py_class_member(class, "__new__");
    for (int i = 0; !create && i < class->items.count; i++)
        if (class->items.items[i]->kind == PY_UNKNOWN)
            return class->items.items[i];
    PyValue *instance = create ? call_bound(py, create, class, call) : py_instance(py, class);
    if (!instance || instance->kind != PY_INSTANCE || instance->inner != class)
        return instance;
    PyValue *initialise = py_class_member(class, "__init__");
    if (!initialise || call_bound(py, initialise, instance, call))
        return instance;
    // A singleton outlives this failure.
    const char *cause = py->failure == FAILURE_UNKNOWN && py->unknown
                            ? py->unknown->string
                            : arena_format(py->arena, "the rest of %s.__init__", class->string);
    py_scope_set(py, instance->scope, "_unfinished", py_unknown(py, cause));
    return NULL;
}

static PyValue *dispatch_call(PyEvaluator *py, PyValue *callee, PyCall call) {
    if (py_has_method(callee, "__call__"))
        return call_bound(py, py_class_member(callee->inner, "__call__"), callee, call);
    if (callee->kind == PY_FOREIGN && callee->foreign_type->call)
        return callee->foreign_type->call(py, callee, call);
    switch (callee->kind) {
    case PY_UNKNOWN:
        return callee;
    case PY_FUNCTION:
        return call_function(py, callee->function, call);
    case PY_NATIVE:
        return callee->native(py, callee->inner ? callee->inner : callee, call);
    case PY_METHOD:
        return call_bound(py, callee->items.items[0], callee->items.items[1], call);
    case PY_CLASS:
        return instantiate(py, callee, call);
    case PY_EXTERNAL:
        return py_call_external(py, callee->string, call);
    default:
        return py_raise(py, "TypeError", "%s cannot be called", py_type_name(callee));
    }
}

PyValue *py_call(PyEvaluator *py, PyValue *callee, PyCall call) {
    if (py->call_depth >= PY_MAX_CALL_DEPTH)
        return py_give_up(py, FAILURE_FATAL, "calls are nested more than %d deep",
                          PY_MAX_CALL_DEPTH);
    py->call_depth++;
    PyValue *result = dispatch_call(py, py_unwrap(callee), call);
    py->call_depth--;
    return result;
}
