// Run-time values among Python's: wrapping them, making them from numbers, and taking apart the
// tuples and windows that hold them.
#include "compiler/frontend/lowering.h"

#include <float.h>
#include <math.h>

PyValue *value_of(Lowering *self, IrValue *tensor) {
    return self->failed ? NULL : py_foreign(self->py, &tensor_class, tensor);
}

PyValue *value_of_all(Lowering *self, IrValue *const *tensors, int count) {
    PyValue **items = ARENA_ARRAY(self->arena, PyValue *, count);
    for (int i = 0; i < count; i++)
        items[i] = value_of(self, tensors[i]);
    return self->failed ? NULL : py_sequence(self->py, PY_TUPLE, items, count);
}

bool value_is(const PyValue *value, const PyForeignType *type) {
    return value && value->kind == PY_FOREIGN && value->foreign_type == type;
}

IrValue *value_tensor(const PyValue *value) {
    return value_is(value, &tensor_class) ? value->foreign : NULL;
}

bool value_is_number(const PyValue *value) {
    return value &&
           (value->kind == PY_BOOL || value->kind == PY_INTEGER || value->kind == PY_FLOAT);
}

bool value_is_sequence(const PyValue *value) {
    return value && (value->kind == PY_TUPLE || value->kind == PY_LIST);
}

static bool has_parts(const PyValue *value) {
    return value_is_sequence(value) || value_is(value, &block_pointer_class) ||
           value_is(value, &descriptor_class) || value_is(value, &fp8e4b15_class) ||
           value_is(value, &aggregate_class);
}

bool value_is_run_time(const PyValue *value) {
    for (int i = 0; has_parts(value) && i < value->items.count; i++)
        if (value_is_run_time(value->items.items[i]))
            return true;
    return value_tensor(value);
}

const char *type_describe(Lowering *self, IrType type) {
    Text text = {.arena = self->arena};
    ir_print_type(type, &text);
    return text_string(&text);
}

const char *value_describe(Lowering *self, PyValue *value) {
    if (value_tensor(value))
        return type_describe(self, value_tensor(value)->type);
    if (value_is(value, &aggregate_class))
        return arena_format(self->arena, "a %s", ((const PyValue *)value->foreign)->string);
    if (value->kind == PY_FOREIGN)
        return arena_format(self->arena, "a %s", value->foreign_type->name);
    if (value->kind == PY_UNKNOWN)
        return arena_format(self->arena, "the result of host code (%s), which is never run",
                            value->string);
    if (!value_is_sequence(value))
        return py_repr(self->py, value);
    Text text = {.arena = self->arena};
    for (int i = 0; i < value->items.count; i++)
        text_format(&text, "%s%s", i ? ", " : "",
                    value_describe(self, py_unwrap(value->items.items[i])));
    return arena_format(self->arena, "(%s)", text_string(&text));
}

bool value_literal_dtype(Lowering *self, PyValue *number, DType *dtype) {
    if (number->kind == PY_FLOAT) {
        double size = fabs(number->real);
        bool needs_double = isfinite(size) && size != 0 && (size < FLT_MIN || size > FLT_MAX);
        *dtype = needs_double ? DTYPE_FP64 : DTYPE_FP32;
        return true;
    }
    PyInteger value = number->integer;
    if (value < INT64_MIN || value > UINT64_MAX)
        return lower_fail_because(self, "a constant does not fit in 64 bits",
                                  "%s does not fit in 64 bits", py_repr(self->py, number));
    if (number->kind == PY_BOOL)
        *dtype = DTYPE_BOOL;
    else if (value >= INT32_MIN && value <= UINT32_MAX)
        *dtype = value <= INT32_MAX ? DTYPE_INT32 : DTYPE_UINT32;
    else
        *dtype = value <= INT64_MAX ? DTYPE_INT64 : DTYPE_UINT64;
    return true;
}

IrValue *lower_number(Lowering *self, PyValue *number, DType dtype) {
    if (self->failed)
        return NULL;
    IrType type = ir_scalar_type(dtype);
    if (number->kind != PY_FLOAT && !dtype_is_float(dtype) && dtype != DTYPE_BOOL)
        return ir_integer(&self->builder, type, (int64_t)number->integer);
    double value = number->kind == PY_FLOAT ? number->real : (double)number->integer;
    if (dtype == DTYPE_BOOL ||
        (value == 0 && !(signbit(value) && lower_meets_change(self, CHANGE_NEGATIVE_ZERO))))
        return ir_constant(&self->builder, type, value != 0);
    if (dtype_is_float(dtype) && dtype != DTYPE_FP64) // narrow types are reached through fp32
        value = dtype_to_double(DTYPE_FP32, dtype_from_double(DTYPE_FP32, value));
    return ir_float(&self->builder, type, value);
}

IrValue *lower_tensor(Lowering *self, PyValue *value) {
    if (self->failed)
        return NULL;
    value = py_unwrap(value);
    if (value_tensor(value))
        return value_tensor(value);
    if (!value_is_number(value))
        return lower_fail_because(self, "expected a number or a tensor",
                                  "expected a number or a tensor, found %s",
                                  value_describe(self, value));
    DType dtype = DTYPE_INT32;
    return value_literal_dtype(self, value, &dtype) ? lower_number(self, value, dtype) : NULL;
}

static PyValue *with_fresh_parts(Lowering *self, const PyValue *value) {
    PyValue *copy = arena_copy(self->arena, value, sizeof *value);
    copy->items.items = ARENA_ARRAY(self->arena, PyValue *, value->items.count);
    copy->items.capacity = copy->items.count;
    return copy;
}

PyValue *lower_decay(Lowering *self, PyValue *value) {
    if (self->failed)
        return NULL;
    value = py_unwrap(value);
    if (value_is_number(value))
        return value_of(self, lower_tensor(self, value));
    if (!value_is_sequence(value))
        return value;
    PyValue *copy = with_fresh_parts(self, value);
    bool changed = false;
    for (int i = 0; i < value->items.count; i++) {
        copy->items.items[i] = lower_decay(self, value->items.items[i]);
        changed |= copy->items.items[i] != value->items.items[i];
    }
    if (self->failed)
        return NULL;
    return changed ? copy : value;
}

void value_flatten(Lowering *self, const PyValue *value, IrValues *tensors) {
    if (value_tensor(value))
        LIST_PUSH(self->arena, tensors, value_tensor(value));
    for (int i = 0; has_parts(value) && i < value->items.count; i++)
        value_flatten(self, value->items.items[i], tensors);
}

PyValue *value_rebuild(Lowering *self, PyValue *like, IrValue *const **tensors) {
    if (value_tensor(like))
        return value_of(self, *(*tensors)++);
    if (!has_parts(like))
        return like;
    PyValue *copy = with_fresh_parts(self, like);
    for (int i = 0; i < like->items.count; i++)
        copy->items.items[i] = value_rebuild(self, like->items.items[i], tensors);
    return copy;
}

bool value_same_structure(Lowering *self, PyValue *left, PyValue *right) {
    left = py_unwrap(left);
    right = py_unwrap(right);
    if (left == right)
        return true;
    if (value_tensor(left) || value_tensor(right))
        return value_tensor(left) && value_tensor(right) &&
               ir_type_equal(value_tensor(left)->type, value_tensor(right)->type);
    if (left->kind != right->kind ||
        (left->kind == PY_FOREIGN && left->foreign_type != right->foreign_type))
        return false;
    if (!has_parts(left)) {
        const PyValue *equal = py_binary(self->py, PY_OP_EQUAL, left, right);
        return equal && equal->kind == PY_BOOL && equal->integer;
    }
    TRY(left->items.count == right->items.count);
    TRY(!value_is(left, &aggregate_class) || left->foreign == right->foreign);
    for (int i = 0; i < left->items.count; i++)
        TRY(value_same_structure(self, left->items.items[i], right->items.items[i]));
    return true;
}
