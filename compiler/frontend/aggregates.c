// Aggregates: immutable records with methods, which control flow carries field by field.
//
// While its __init__ runs, one is an ordinary instance of the evaluator's.
#include "compiler/frontend/builtins.h"

#include <string.h>

static const PyValues *field_names(const PyValue *class) {
    return &py_class_member(class, "_aggregate_fields")->items;
}

bool value_is_aggregate_class(const PyValue *value) {
    return value->kind == PY_CLASS && py_class_member(value, "_aggregate_fields");
}

static int find_field(const PyValue *class, const char *name) {
    const PyValues *names = field_names(class);
    for (int i = 0; i < names->count; i++)
        if (strcmp(names->items[i]->string, name) == 0)
            return i;
    return -1;
}

static PyValue *bind(PyEvaluator *py, PyValue *function, PyValue *first) {
    return py_sequence(py, PY_METHOD, (PyValue *[]){function, first}, 2);
}

// The decorators around @triton.jit are never run, so they are told by name.
static bool is_declared(const PyValue *member, const char *kind) {
    if (member->kind == PY_INSTANCE)
        return strcmp(member->inner->string, kind) == 0;
    const PyNodes *decorators = member->kind == PY_FUNCTION ? &member->function->node->extra : NULL;
    for (int i = 0; decorators && i < decorators->count; i++)
        if (decorators->items[i]->kind == NODE_NAME &&
            strcmp(decorators->items[i]->name, kind) == 0)
            return true;
    return false;
}

static PyValue *aggregate_attribute(PyEvaluator *py, PyValue *self, const char *name) {
    PyValue *class = self->foreign;
    int field = find_field(class, name);
    if (field >= 0)
        return self->items.items[field];
    PyValue *member = py_class_member(class, name);
    if (member && member->kind == PY_FUNCTION && !is_declared(member, "staticmethod"))
        return bind(py, member, is_declared(member, "classmethod") ? class : self);
    return py_attribute(py, class, name);
}

const PyForeignType aggregate_class = {"aggregate", .attribute = aggregate_attribute};

PyValue *lower_aggregate_member(Lowering *self, PyValue *aggregate, const char *name) {
    PyValue *member = py_class_member(aggregate->foreign, name);
    if (!member || !is_declared(member, "property"))
        return lower_evaluated(self, aggregate_attribute(self->py, aggregate, name));
    if (member->kind == PY_INSTANCE)
        member = lower_evaluated(self, py_attribute(self->py, member, "function"));
    return lower_call(self, member, (PyCall){.values = &aggregate, .count = 1});
}

PyValue *lower_aggregate(Lowering *self, PyValue *class, PyCall call) {
    PyValue *instance = py_instance(self->py, class);
    PyValue *initialise = py_class_member(class, "__init__");
    PyValue *method = bind(self->py, initialise, instance);
    bool is_generated = initialise->kind != PY_FUNCTION ||
                        initialise->function->node->source->path[0] == '<'; // by the stand-in
    if (!(is_generated ? lower_evaluated(self, py_call(self->py, method, call))
                       : lower_call(self, method, call)))
        return NULL;
    PyValue *aggregate = py_foreign(self->py, &aggregate_class, class);
    const PyValues *names = field_names(class);
    for (int i = 0; i < names->count; i++) {
        PyValue *field = py_attribute(self->py, instance, names->items[i]->string);
        if (!field)
            return lower_fail(self, "%s gets no value for its field '%s'", class->string,
                              names->items[i]->string);
        LIST_PUSH(self->arena, &aggregate->items, py_unwrap(field));
    }
    return aggregate;
}

PyValue *lower_replace(Lowering *self, PyCall call) {
    if (!call.count || !value_is(call.values[0], &aggregate_class))
        return lower_fail(self, "tl.aggregate_replace needs an aggregate");
    PyValue *class = call.values[0]->foreign;
    const PyValues *names = field_names(class);
    PyCall fields = {ARENA_ARRAY(self->arena, PyValue *, names->count),
                     ARENA_ARRAY(self->arena, const char *, names->count), names->count};
    for (int i = 0; i < names->count; i++) {
        fields.values[i] = call.values[0]->items.items[i];
        fields.names[i] = names->items[i]->string;
    }
    for (int i = 1; i < call.count; i++) {
        int field = call.names && call.names[i] ? find_field(class, call.names[i]) : -1;
        if (field < 0)
            return lower_fail(self, "tl.aggregate_replace takes fields of %s, by name",
                              class->string);
        fields.values[field] = call.values[i];
    }
    return lower_aggregate(self, class, fields);
}

static PyValue *call_special(Lowering *self, PyValue *value, const char *name, PyValue *operand) {
    if (!name || !value_is(value, &aggregate_class) || !py_class_member(value->foreign, name))
        return NULL;
    return lower_call(self, lower_aggregate_member(self, value, name),
                      (PyCall){.values = &operand, .count = operand != NULL});
}

PyValue *lower_overloaded(Lowering *self, PyOperator op, PyValue *left, PyValue *right) {
    // The method, and the one that the right operand may offer.
    static const char *const methods[PY_OP_INVERT + 1][2] = {
        [PY_OP_ADD] = {"__add__", "__radd__"},
        [PY_OP_SUBTRACT] = {"__sub__", "__rsub__"},
        [PY_OP_MULTIPLY] = {"__mul__", "__rmul__"},
        [PY_OP_DIVIDE] = {"__truediv__", "__rtruediv__"},
        [PY_OP_FLOOR_DIVIDE] = {"__floordiv__", "__rfloordiv__"},
        [PY_OP_MODULO] = {"__mod__", "__rmod__"},
        [PY_OP_POWER] = {"__pow__", "__rpow__"},
        [PY_OP_MATRIX_PRODUCT] = {"__matmul__", "__rmatmul__"},
        [PY_OP_SHIFT_LEFT] = {"__lshift__", "__rlshift__"},
        [PY_OP_SHIFT_RIGHT] = {"__rshift__", "__rrshift__"},
        [PY_OP_BIT_AND] = {"__and__", "__rand__"},
        [PY_OP_BIT_OR] = {"__or__", "__ror__"},
        [PY_OP_BIT_XOR] = {"__xor__", "__rxor__"},
        [PY_OP_EQUAL] = {"__eq__", "__eq__"},
        [PY_OP_NOT_EQUAL] = {"__ne__", "__ne__"},
        [PY_OP_LESS] = {"__lt__", "__gt__"},
        [PY_OP_LESS_EQUAL] = {"__le__", "__ge__"},
        [PY_OP_GREATER] = {"__gt__", "__lt__"},
        [PY_OP_GREATER_EQUAL] = {"__ge__", "__le__"},
        [PY_OP_NOT] = {"__not__"},
        [PY_OP_NEGATE] = {"__neg__"},
        [PY_OP_PLUS] = {"__pos__"},
        [PY_OP_INVERT] = {"__invert__"},
    };
    PyValue *result = call_special(self, left, methods[op][0], right);
    return result ? result : call_special(self, right, methods[op][1], left);
}
