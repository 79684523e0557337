// Calls: of helpers, which are inlined, of Triton's builtins, and of Python's.
#include "compiler/frontend/builtins.h"
#include "compiler/ir/library.h"

#include <string.h>

static const char *after_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static const Builtin *find_builtin(const char *name) {
    static const Builtin *const tables[] = {
        memory_builtins,    shape_builtins, elementwise_builtins, program_builtins,
        reduction_builtins, range_builtins, dot_builtins,         window_builtins,
    };
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const Builtin *builtin = tables[i]; builtin->name; builtin++)
            if (builtin->name[0] == name[0] && strcmp(builtin->name, name) == 0)
                return builtin;
    return NULL;
}

static PyFunction *find_in_prelude(PyEvaluator *py, const char *name) {
    const char *cuda_name =
        strcmp(name, LIBDEVICE_PREFIX "rcp64h") == 0 ? "rcp64h" : after_prefix(name, "extra.cuda.");
    PyModule *prelude = prelude_module(py);
    const PyValue *value = prelude ? py_global(py, prelude, cuda_name ? cuda_name : name) : NULL;
    return value && value->kind == PY_FUNCTION ? value->function : NULL;
}

static bool is_in_library(const char *name) {
    int count = 0;
    const IrLibraryFunction *functions = ir_library_functions(&count);
    name = after_prefix(name, LIBDEVICE_PREFIX);
    for (int i = 0; name && i < count; i++)
        if (strcmp(functions[i].name, name) == 0)
            return true;
    return false;
}

bool builtin_exists(PyEvaluator *py, const char *name) {
    return find_builtin(name) || is_in_library(name) || strcmp(name, "aggregate_replace") == 0 ||
           find_in_prelude(py, name);
}

typedef struct {
    const char *name;
    int length;
    bool optional;
    bool gathers;
} BuiltinParameter;

static int read_parameters(const char *text, BuiltinParameter *parameters) {
    int count = 0;
    while (*text) {
        BuiltinParameter *parameter = &parameters[count++];
        parameter->gathers = *text == '*';
        parameter->name = text + parameter->gathers;
        parameter->length = (int)strcspn(parameter->name, "? ");
        text = parameter->name + parameter->length;
        parameter->optional = *text == '?';
        text += strspn(text, "? ");
    }
    return count;
}

static int find_parameter(const BuiltinParameter *parameters, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (strncmp(parameters[i].name, name, (size_t)parameters[i].length) == 0 &&
            !name[parameters[i].length] && !parameters[i].gathers)
            return i;
    return -1;
}

static bool bind_builtin(Lowering *self, const Builtin *builtin, PyCall call, PyValue **at) {
    BuiltinParameter parameters[BUILTIN_MAX_PARAMETERS];
    int count = read_parameters(builtin->parameters, parameters);
    int positional = 0;
    while (positional < call.count && !(call.names && call.names[positional]))
        positional++;
    int taken = 0;
    for (int i = 0; i < count; i++) {
        if (parameters[i].gathers) {
            at[i] = py_sequence(self->py, PY_TUPLE, taken < positional ? call.values + taken : NULL,
                                positional - taken);
            taken = positional;
        } else if (taken < positional) {
            at[i] = call.values[taken++];
        }
    }
    if (taken < positional)
        return lower_fail(self, "tl.%s takes at most %d arguments", builtin->name, count);
    for (int i = positional; call.names && i < call.count; i++) {
        if (strcmp(call.names[i], "_semantic") == 0) // passed on by builtins written in Python
            continue;
        int index = find_parameter(parameters, count, call.names[i]);
        if (index < 0 || at[index])
            return lower_fail(self,
                              index < 0 ? "tl.%s has no argument '%s'" : "tl.%s got '%s' twice",
                              builtin->name, call.names[i]);
        at[index] = call.values[i];
    }
    for (int i = 0; i < count; i++) {
        if (!at[i] && !parameters[i].optional)
            return lower_fail(self, "tl.%s needs the argument '%.*s'", builtin->name,
                              parameters[i].length, parameters[i].name);
        if (at[i] && parameters[i].optional && at[i]->kind == PY_NONE)
            at[i] = NULL;
    }
    return true;
}

PyValue *lower_inline(Lowering *self, PyFunction *function, PyValue *const *arguments) {
    Frame frame = {.function = function, .caller = self->frame, .call = self->node};
    frame.depth = frame.caller ? frame.caller->depth + 1 : 0;
    frame.is_prelude = frame.caller && function->module == prelude_module(self->py);
    if (frame.depth > FRONTEND_MAX_CALL_DEPTH)
        return lower_fail(self, "calls nest more than %d deep; is '%s' recursive?",
                          FRONTEND_MAX_CALL_DEPTH, function->node->name);
    for (int i = 0; i < function->node->items.count; i++)
        LIST_PUSH(self->arena, &frame.locals,
                  (Binding){function->node->items.items[i]->name, py_unwrap(arguments[i])});
    self->frame = &frame;
    Exit exit = {0};
    bool lowered = lower_region(self, function->node->body, true, &exit);
    self->frame = frame.caller;
    if (!lowered)
        return NULL;
    return exit.result ? exit.result : py_none(self->py);
}

static PyValue *call_function(Lowering *self, PyFunction *function, PyCall call) {
    if (function->module == prelude_module(self->py) && call.count && call.names &&
        call.names[call.count - 1] && strcmp(call.names[call.count - 1], "_semantic") == 0)
        call.count--;
    PyValue **arguments = py_bind_call(self->py, function, call);
    return arguments ? lower_inline(self, function, arguments) : lower_evaluated(self, NULL);
}

PyValue *lower_builtin(Lowering *self, const char *name, PyCall call) {
    if (self->failed)
        return NULL;
    // The aggregates of prelude.py stand in for tensors, with a method for each builtin.
    if (call.count && value_is(call.values[0], &aggregate_class) &&
        py_class_member(call.values[0]->foreign, "_acts_as_tensor")) {
        PyCall rest = {call.values + 1, call.names ? call.names + 1 : NULL, call.count - 1};
        return lower_call(self, lower_attribute(self, call.values[0], name), rest);
    }
    const Builtin *builtin = find_builtin(name);
    if (builtin) {
        Invocation invocation = {.name = name, .variant = builtin->variant};
        if (!bind_builtin(self, builtin, call, invocation.at))
            return NULL;
        PyValue *result = builtin->lower(self, &invocation);
        return self->failed ? NULL : result;
    }
    if (strcmp(name, "aggregate_replace") == 0)
        return lower_replace(self, call);
    if (is_in_library(name))
        return lower_library_call(self, after_prefix(name, LIBDEVICE_PREFIX), call);
    PyFunction *function = find_in_prelude(self->py, name);
    return function ? call_function(self, function, call)
                    : lower_fail(self, "tl.%s is not supported", name);
}

// NULL if `type` is not one of Triton's classes of values.
static PyValue *is_instance(Lowering *self, PyValue *value, const PyValue *type) {
    if (value_is(value, &aggregate_class) && type->kind == PY_CLASS) {
        const PyValue *class = value->foreign;
        bool matches = class == type;
        for (int i = 0; i < class->items.count; i++)
            matches |= class->items.items[i] == type;
        return py_bool(self->py, matches);
    }
    const char *name = type->kind == PY_EXTERNAL ? after_prefix(type->string, TRITON_PREFIX) : NULL;
    if (!name)
        return NULL;
    if (strcmp(name, "tensor") == 0)
        return py_bool(self->py, value_tensor(value) || value_is(value, &block_pointer_class));
    if (strcmp(name, "constexpr") == 0)
        return py_bool(self->py, !value_is_run_time(value) && !value_is_sequence(value));
    if (strcmp(name, "tuple") == 0)
        return py_bool(self->py, value_is_sequence(value));
    if (after_prefix(name, "tensor_descriptor"))
        return py_bool(self->py, value_is(value, &descriptor_class));
    return NULL;
}

static PyValue *fold_extremum(Lowering *self, const char *builtin, PyCall call) {
    PyValue *result = call.values[0];
    if (call.count < 2 || (call.names && call.names[call.count - 1]))
        return lower_fail(self, "min and max of run-time values take two or more plain operands");
    for (int i = 1; i < call.count; i++)
        result = lower_builtin(
            self, builtin, (PyCall){.values = (PyValue *[]){result, call.values[i]}, .count = 2});
    return result;
}

// The evaluator would take a tensor for an ordinary object, which is true and equal only to itself,
// so it gets them only in the functions that just pass them along.
static bool ignores_contents(const char *name) {
    static const char *const names[] = {"len", "list",      "tuple",   "isinstance", "getattr",
                                        "zip", "enumerate", "hasattr", "reversed"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static PyValue *make_named_tuple(Lowering *self, PyValue *type, PyValue *fields, PyCall call) {
    PyValue *instance = lower_evaluated(self, py_call(self->py, type, call));
    PyValues items = {0};
    if (!instance || !py_iterate(self->py, instance, &items))
        return lower_evaluated(self, NULL);
    PyValue *tuple = py_sequence(self->py, PY_TUPLE, items.items, items.count);
    tuple->inner = fields;
    return tuple;
}

// `name` is that of a builtin of Python, or empty.
static PyValue *call_python(Lowering *self, PyValue *callee, const char *name, PyCall call,
                            bool has_tensors) {
    if (strcmp(name, "range") == 0)
        return lower_builtin(self, "range", call);
    if (strcmp(name, "print") == 0)
        return lower_builtin(self, "device_print", call);
    if (has_tensors && (strcmp(name, "min") == 0 || strcmp(name, "max") == 0))
        return fold_extremum(self, name[1] == 'i' ? "minimum" : "maximum", call);
    if (strcmp(name, "isinstance") == 0 && call.count == 2) {
        PyValue *answer = is_instance(self, call.values[0], call.values[1]);
        if (answer)
            return answer;
    }
    if (!has_tensors || ignores_contents(name))
        return lower_evaluated(self, py_call(self->py, callee, call));
    PyValue *fields = callee->kind == PY_CLASS ? py_attribute(self->py, callee, "_fields") : NULL;
    if (value_is_sequence(fields))
        return make_named_tuple(self, callee, fields, call);
    return lower_fail(self, "%s cannot take run-time values",
                      name[0] ? name : value_describe(self, callee));
}

static PyValue *call_triton(Lowering *self, PyValue *callee, PyCall call) {
    const char *name = after_prefix(callee->string, TRITON_PREFIX);
    if (name && builtin_exists(self->py, name))
        return lower_builtin(self, name, call);
    PyValue *result = lower_evaluated(self, py_call(self->py, callee, call));
    if (result && result->kind == PY_UNKNOWN)
        return lower_fail(self, "%s is not supported", callee->string);
    return result;
}

// Some of Python's builtins are native, and the others are written in Python.
static const char *python_builtin_name(Lowering *self, PyValue *callee) {
    if (callee->kind == PY_NATIVE)
        return callee->inner ? "" : callee->string;
    const char *name = callee->kind == PY_FUNCTION ? callee->function->node->name : NULL;
    if (!name || callee->function->is_jit || callee->function->module == prelude_module(self->py))
        return "";
    const PyValue *builtin = py_global(self->py, prelude_module(self->py), name);
    return builtin && builtin->kind == PY_FUNCTION && builtin->function == callee->function ? name
                                                                                            : "";
}

// Builtins that a library writes in plain Python are marked by a parameter for Triton's own state.
static bool is_device_code(const PyFunction *function) {
    const PyNodes *parameters = &function->node->items;
    for (int i = 0; i < parameters->count; i++)
        if (strcmp(parameters->items[i]->name, "_semantic") == 0 ||
            strcmp(parameters->items[i]->name, "_builder") == 0)
            return true;
    return function->is_jit;
}

static PyValue *call_method(Lowering *self, const PyValue *method, PyCall call) {
    PyCall longer = {ARENA_ARRAY(self->arena, PyValue *, call.count + 1),
                     ARENA_ARRAY(self->arena, const char *, call.count + 1), call.count + 1};
    longer.values[0] = method->items.items[1];
    for (int i = 0; i < call.count; i++) {
        longer.values[i + 1] = call.values[i];
        longer.names[i + 1] = call.names ? call.names[i] : NULL;
    }
    return lower_call(self, method->items.items[0], longer);
}

PyValue *lower_call(Lowering *self, PyValue *callee, PyCall call) {
    if (self->failed)
        return NULL;
    if (callee->kind == PY_METHOD)
        return call_method(self, callee, call);
    if (callee->kind == PY_EXTERNAL)
        return call_triton(self, callee, call);
    if (value_is_aggregate_class(callee))
        return lower_aggregate(self, callee, call);
    if (value_is(callee, &aggregate_class))
        return lower_call(self, lower_attribute(self, callee, "__call__"), call);
    if (callee->kind == PY_UNKNOWN)
        return lower_fail_because(self, "a value cannot be called", "cannot call %s",
                                  value_describe(self, callee));
    bool has_tensors = false;
    for (int i = 0; i < call.count; i++)
        has_tensors |= value_is_run_time(call.values[i]);
    // An aggregate's __init__ may build tensors, whatever it is given.
    if (callee->kind == PY_FUNCTION && callee->function->node->kind == NODE_FUNCTION &&
        call.count && call.values[0]->kind == PY_INSTANCE &&
        value_is_aggregate_class(call.values[0]->inner))
        return call_function(self, callee->function, call);
    const char *name = python_builtin_name(self, callee);
    if (callee->kind == PY_FUNCTION && callee->function->node->kind == NODE_FUNCTION && !name[0] &&
        (has_tensors || is_device_code(callee->function)))
        return call_function(self, callee->function, call);
    return call_python(self, callee, name, call, has_tensors);
}

bool frontend_supports_function(PyEvaluator *py, const char *name) {
    name = after_prefix(name, TRITON_PREFIX);
    return name && builtin_exists(py, name);
}

bool frontend_supports_keyword(PyEvaluator *py, const char *name, const char *keyword) {
    name = after_prefix(name, TRITON_PREFIX);
    TRY(name);
    const Builtin *builtin = find_builtin(name);
    if (builtin) {
        BuiltinParameter parameters[BUILTIN_MAX_PARAMETERS];
        int count = read_parameters(builtin->parameters, parameters);
        return find_parameter(parameters, count, keyword) >= 0 || strcmp(keyword, "_semantic") == 0;
    }
    if (strcmp(name, "aggregate_replace") == 0 || strcmp(keyword, "_semantic") == 0)
        return true;
    if (is_in_library(name))
        return library_parameter(keyword) >= 0;
    const PyFunction *function = find_in_prelude(py, name);
    for (int i = 0; function && i < function->node->items.count; i++)
        if (strcmp(function->node->items.items[i]->name, keyword) == 0)
            return true;
    return false;
}
