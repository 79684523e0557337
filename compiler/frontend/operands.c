// Reads the operands of builtins that must be known at compile time.
#include "compiler/frontend/lowering.h"

#include <string.h>

static void *fail_expecting(Lowering *self, const char *what, const char *expected,
                            PyValue *found) {
    if (value_tensor(found))
        return lower_fail_because(
            self, "a value is not known at compile time",
            "%s must be %s known at compile time, but is a run-time %s; a name "
            "stays constant only if it is annotated with tl.constexpr",
            what, expected, value_describe(self, found));
    return lower_fail_because(self, "an argument has the wrong type", "%s must be %s, not %s", what,
                              expected, value_describe(self, found));
}

bool lower_flag(Lowering *self, PyValue *value, bool absent) {
    bool truth = absent;
    if (self->failed || !value)
        return absent;
    if (value_tensor(value))
        fail_expecting(self, "this flag", "a bool", value);
    else if (!py_truth(self->py, value, &truth))
        lower_evaluated(self, NULL);
    return truth;
}

int lower_integer(Lowering *self, PyValue *value, const char *what) {
    if (self->failed)
        return 0;
    value = py_unwrap(value);
    if (value->kind != PY_INTEGER && value->kind != PY_BOOL)
        fail_expecting(self, what, "an integer", value);
    else if (value->integer < INT32_MIN || value->integer > INT32_MAX)
        fail_expecting(self, what, "within 32 bits", value);
    return self->failed ? 0 : (int)value->integer;
}

int lower_axis(Lowering *self, PyValue *value, int rank) {
    int axis = value ? lower_integer(self, value, "the axis") : 0;
    if (axis >= -rank && axis < rank)
        return axis < 0 ? axis + rank : axis;
    lower_fail(self, "a tile of rank %d has no axis %d", rank, axis);
    return 0;
}

const char *lower_string(Lowering *self, PyValue *value, const char *what) {
    if (value && value->kind != PY_STRING)
        fail_expecting(self, what, "a string", value);
    return value && !self->failed ? value->string : "";
}

int lower_choice(Lowering *self, PyValue *value, const char *what, const char *const *choices,
                 int count) {
    const char *text = lower_string(self, value, what);
    if (!text[0])
        return 0;
    Text allowed = {.arena = self->arena};
    for (int i = 0; i < count; i++) {
        if (!choices[i])
            continue;
        if (strcmp(choices[i], text) == 0)
            return i;
        text_format(&allowed, "%s'%s'", allowed.length ? ", " : "one of ", choices[i]);
    }
    fail_expecting(self, what, text_string(&allowed), value);
    return 0;
}

PyValues lower_items(Lowering *self, PyValue *value) {
    PyValues items = {0};
    if (value && !value_is_sequence(value))
        LIST_PUSH(self->arena, &items, value);
    for (int i = 0; value_is_sequence(value) && i < value->items.count; i++)
        LIST_PUSH(self->arena, &items, py_unwrap(value->items.items[i]));
    return items;
}

bool lower_element_type(Lowering *self, PyValue *value, IrType *type) {
    TRY(!self->failed);
    if (value_is(value, &tile_type_class)) {
        *type = ir_element_type(*(const IrType *)value->foreign);
        return true;
    }
    if (value->kind == PY_EXTERNAL && strstr(value->string, ".float8"))
        return lower_fail(self, "%s is not supported here; use float8e4nv or float8e5",
                          strrchr(value->string, '.') + 1);
    if (value->kind != PY_DTYPE)
        return fail_expecting(self, "the type", "a dtype", value);
    if (value->pointer_depth > 1)
        return lower_fail(self, "only a cast can make a pointer to a pointer");
    *type = (IrType){.dtype = value->dtype, .pointer = value->pointer_depth > 0};
    return true;
}

bool lower_shape(Lowering *self, PyValue *value, IrType *type) {
    PyValues sides = lower_items(self, value);
    *type = ir_element_type(*type);
    if (sides.count > IR_MAX_RANK)
        return lower_fail(self, "a tile has at most %d axes, not %d", IR_MAX_RANK, sides.count);
    for (; type->rank < sides.count; type->rank++)
        type->shape[type->rank] = lower_integer(self, sides.items[type->rank], "a tile's side");
    return lower_check_shape(self, *type);
}
