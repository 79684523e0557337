// Attributes, and as much of classes as constants need: enums, dataclasses and namespaces.
//
// A class's `items` hold all its ancestors, depth first.
#include "compiler/host/runtime.h"

PyValue *py_class_member(const PyValue *class, const char *name) {
    PyValue *member = py_scope_find(class->scope, name);
    for (int i = 0; !member && i < class->items.count; i++)
        if (class->items.items[i]->kind == PY_CLASS)
            member = py_scope_find(class->items.items[i]->scope, name);
    return member;
}

bool py_has_method(const PyValue *value, const char *name) {
    return value->kind == PY_INSTANCE && py_class_member(value->inner, name);
}

PyValue *py_call_method(PyEvaluator *py, PyValue *value, const char *name, PyValue *argument) {
    PyValue *values[] = {value, argument};
    return py_call(py, py_class_member(value->inner, name),
                   (PyCall){.values = values, .count = argument ? 2 : 1});
}

// `instance` is NULL when the member is reached through its class.
static PyValue *bind_member(PyEvaluator *py, PyValue *member, PyValue *instance, PyValue *class) {
    if (py_has_method(member, "__get__")) {
        PyValue *values[] = {member, instance ? instance : py_none(py), class};
        return py_call(py, py_class_member(member->inner, "__get__"),
                       (PyCall){.values = values, .count = 3});
    }
    if (instance && member->kind == PY_FUNCTION)
        return py_pair(py, PY_METHOD, member, instance);
    return member;
}

static PyValue *no_attribute(PyEvaluator *py, const PyValue *value, const char *name) {
    return py_raise(py, "AttributeError", "%s has no attribute '%s'",
                    value->kind == PY_CLASS ? value->string : py_type_name(value), name);
}

PyValue *py_builtin_member(PyEvaluator *py, PyValue *value, const char *type, const char *name) {
    PyValue *class;
    NEED(py_module_find(py, py_stand_in(py, STAND_IN_BUILTINS),
                        arena_format(py->arena, "_%s", type), MODULE_END, &class));
    PyValue *member = class && class->kind == PY_CLASS ? py_class_member(class, name) : NULL;
    return member ? bind_member(py, member, value, class) : no_attribute(py, value, name);
}

static PyValue *scope_dict(PyEvaluator *py, const PyScope *scope) {
    PyValue *dict = py_new(py, PY_DICT);
    for (int i = 0; i < scope->bindings.count; i++) {
        PyBinding binding = scope->bindings.items[i];
        if (binding.value)
            NEED(py_set_item(py, dict, py_string(py, binding.name), binding.value));
    }
    return dict;
}

// What an object lacks may be in the rest of an __init__ that needed host code, in a base that is
// never run, or in the rest of the package that it stands in for.
static PyValue *missing_member(PyEvaluator *py, PyValue *value, const PyValue *class,
                               const char *name) {
    PyValue *unfinished = py_scope_find(value->scope, "_unfinished");
    if (unfinished)
        return unfinished;
    for (int i = 0; i < class->items.count; i++)
        if (class->items.items[i]->kind == PY_UNKNOWN)
            return class->items.items[i];
    PyValue *absent = py_class_member(class, "_absent");
    if (absent && absent->kind == PY_STRING && !py_is_listed(absent->string, name))
        return py_unknown(py, arena_format(py->arena, "%s.%s", class->string, name));
    return no_attribute(py, value, name);
}

PyValue *py_instance(PyEvaluator *py, PyValue *class) {
    PyValue *instance = py_new(py, PY_INSTANCE);
    instance->inner = class;
    instance->scope = ARENA_NEW(py->arena, PyScope);
    return instance;
}

static PyValue *allocate(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    if (!call.count || call.values[0]->kind != PY_CLASS)
        return py_raise(py, "TypeError", "__new__ takes a class");
    return py_instance(py, call.values[0]);
}

static PyValue *object_attribute(PyEvaluator *py, PyValue *value, const char *name) {
    PyValue *instance = value->kind == PY_INSTANCE ? value : NULL;
    PyValue *class = instance ? value->inner : value;
    PyValue *member = instance ? py_scope_find(value->scope, name) : NULL;
    if (member)
        return member;
    member = py_class_member(class, name);
    if (member)
        return bind_member(py, member, instance, class);
    if (py_is(name, "__dict__"))
        return scope_dict(py, value->scope);
    if (py_is(name, instance ? "__class__" : "__name__"))
        return instance ? class : py_string(py, class->string);
    if (py_is(name, "__new__"))
        return py_native(py, name, allocate, value);
    if (py_has_method(value, "__getattr__"))
        return py_call_method(py, value, "__getattr__", py_string(py, name));
    return missing_member(py, value, class, name);
}

static PyValue *do_nothing(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)self;
    (void)call;
    return py_none(py);
}

// `items` are the class and the subject.
static PyValue *super_attribute(PyEvaluator *py, PyValue *self, const char *name) {
    PyValue *class = self->items.items[0];
    PyValue *subject = self->items.items[1];
    PyValue *instance = subject->kind == PY_INSTANCE ? subject : NULL;
    for (int i = 0; i < class->items.count; i++) {
        PyValue *base = class->items.items[i];
        PyValue *member = base->kind == PY_CLASS ? py_scope_find(base->scope, name) : NULL;
        if (member)
            return bind_member(py, member, instance, instance ? instance->inner : subject);
        if (base->kind == PY_UNKNOWN)
            return base;
    }
    if (py_is_listed("__new__ __init__ __init_subclass__", name))
        return py_native(py, name, py_is(name, "__new__") ? allocate : do_nothing, self);
    return no_attribute(py, self, name);
}

PyValue *py_super(PyEvaluator *py, PyValue *class, PyValue *subject) {
    static const PyForeignType type = {.name = "super", .attribute = super_attribute};
    PyValue *proxy = py_foreign(py, &type, NULL);
    py_append(py, proxy, class);
    py_append(py, proxy, subject);
    return proxy;
}

static PyValue *parameter_defaults(PyEvaluator *py, PyFunction *function) {
    PyValue *defaults = py_new(py, PY_DICT);
    for (int i = 0; i < function->node->items.count; i++) {
        const PyNode *parameter = function->node->items.items[i];
        PyValue *value = parameter->value ? py_parameter_default(py, function, i) : NULL;
        NEED(!value || py_set_item(py, defaults, py_string(py, parameter->name), value));
    }
    return defaults;
}

static PyValue *function_attribute(PyEvaluator *py, PyValue *value, const char *name) {
    const PyNode *node = value->function->node;
    if (py_is(name, "__name__"))
        return py_string(py, node->name);
    if (py_is(name, "arg_names")) {
        PyValue *names = py_new(py, PY_LIST);
        for (int i = 0; i < node->items.count; i++)
            py_append(py, names, py_string(py, node->items.items[i]->name));
        return names;
    }
    if (py_is(name, "_defaults"))
        return parameter_defaults(py, value->function);
    if (py_is(name, "_takes_any_keyword"))
        return py_bool(py, node->items.count && node->items.items[node->items.count - 1]->integer ==
                                                    PY_PARAMETER_DOUBLE_STAR);
    if (py_is(name, "fn") && value->function->is_jit)
        return value;
    return no_attribute(py, value, name);
}

PyValue *py_attribute(PyEvaluator *py, PyValue *value, const char *name) {
    switch (value->kind) {
    case PY_UNKNOWN:
        return value;
    case PY_CONSTEXPR:
        return py_is(name, "value") ? value->inner : py_attribute(py, value->inner, name);
    case PY_MODULE:
        return py_module_attribute(py, value->module, name);
    case PY_EXTERNAL:
        return py_external_attribute(py, value->string, name);
    case PY_DTYPE:
        return py_dtype_attribute(py, value, name);
    case PY_CLASS:
    case PY_INSTANCE:
        return object_attribute(py, value, name);
    case PY_FUNCTION:
        return function_attribute(py, value, name);
    case PY_FOREIGN:
        if (value->foreign_type->attribute)
            return value->foreign_type->attribute(py, value, name);
        return no_attribute(py, value, name);
    case PY_NATIVE:
        return py_builtin_member(py, value, value->string, name);
    default:
        return py_builtin_member(py, value, py_type_name(value), name);
    }
}

bool py_set_attribute(PyEvaluator *py, PyValue *object, const char *name, PyValue *value) {
    if (object->kind == PY_CLASS || object->kind == PY_INSTANCE)
        py_scope_set(py, object->scope, name, value);
    else if (object->kind == PY_MODULE)
        py_scope_set(py, &object->module->assigned, name, value);
    else if (object->kind != PY_UNKNOWN && object->kind != PY_FUNCTION)
        return py_raise(py, "AttributeError", "attribute '%s' of %s cannot be assigned", name,
                        py_type_name(object));
    return true;
}
