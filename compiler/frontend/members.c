// The attributes and methods of tensors, their types, block pointers and descriptors.
#include "compiler/frontend/builtins.h"

#include <string.h>

static bool is(const char *name, const char *other) {
    return strcmp(name, other) == 0;
}

static PyValue *missing(PyEvaluator *py, const PyValue *self, const char *name) {
    return py_raise(py, "AttributeError", "a %s has no attribute '%s'", self->foreign_type->name,
                    name);
}

static PyValue *shape_of(PyEvaluator *py, const IrType *type) {
    PyValue *sides[IR_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++)
        sides[axis] = py_integer(py, type->shape[axis]);
    return py_sequence(py, PY_TUPLE, sides, type->rank);
}

static PyValue *tensor_attribute(PyEvaluator *py, PyValue *self, const char *name) {
    IrType *type = &value_tensor(self)->type;
    if (is(name, "dtype") || (is(name, "type") && type->rank == 0))
        return py_dtype(py, type->dtype, type->pointer);
    if (is(name, "type"))
        return py_foreign(py, &tile_type_class, type);
    if (is(name, "shape"))
        return shape_of(py, type);
    if (is(name, "numel"))
        return py_integer(py, ir_element_count(*type));
    return missing(py, self, name);
}

static PyValue *give_self(PyEvaluator *py, PyValue *self, PyCall call) {
    (void)py;
    (void)call;
    return self;
}

static PyValue *tile_type_attribute(PyEvaluator *py, PyValue *self, const char *name) {
    const IrType *type = self->foreign;
    if (is(name, "is_block"))
        return py_native(py, name, give_self, py_bool(py, true));
    if (is(name, "get_block_shapes"))
        return py_native(py, name, give_self, shape_of(py, type));
    PyValue *element = py_dtype(py, type->dtype, type->pointer);
    if (is(name, "element_ty") || is(name, "scalar"))
        return element;
    if (is(name, "shape"))
        return shape_of(py, type);
    if (is(name, "numel"))
        return py_integer(py, ir_element_count(*type));
    if (is(name, "nbytes"))
        return py_integer(py, (PyInteger)ir_element_count(*type) * dtype_bytes(type->dtype));
    return py_attribute(py, element, name);
}

static bool tile_type_equal(const PyValue *left, const PyValue *right) {
    return ir_type_equal(*(const IrType *)left->foreign, *(const IrType *)right->foreign);
}

// A window's `foreign` is the IrType of its block, and a block pointer's type points to that.
static PyValue *block_pointer_type_attribute(PyEvaluator *py, PyValue *self, const char *name) {
    if (is(name, "element_ty"))
        return py_foreign(py, &tile_type_class, self->foreign);
    return is(name, "scalar") ? self : missing(py, self, name);
}

static const PyForeignType block_pointer_type_class = {
    "block pointer's type", block_pointer_type_attribute, .equal = tile_type_equal};

static PyValue *block_pointer_attribute(PyEvaluator *py, PyValue *self, const char *name) {
    if (is(name, "dtype") &&
        py_triton_release(py) >= triton_change_release(CHANGE_PLAIN_BLOCK_POINTERS))
        return py_dtype(py, ((const IrType *)self->foreign)->dtype, 1);
    if (is(name, "dtype") || is(name, "type"))
        return py_foreign(py, &block_pointer_type_class, self->foreign);
    return missing(py, self, name);
}

static PyValue *descriptor_attribute(PyEvaluator *py, PyValue *self, const char *name) {
    static const char *const fields[WINDOW_FIELDS] = {
        [WINDOW_SHAPE] = "shape", [WINDOW_STRIDES] = "strides", [WINDOW_BLOCK] = "block_shape"};
    for (int i = 0; i < WINDOW_FIELDS; i++)
        if (fields[i] && is(name, fields[i]))
            return self->items.items[i];
    if (is(name, "dtype"))
        return py_dtype(py, ((const IrType *)self->foreign)->dtype, 0);
    if (is(name, "block_type"))
        return py_foreign(py, &tile_type_class, self->foreign);
    return missing(py, self, name);
}

static PyValue *fp8e4b15_attribute(PyEvaluator *py, PyValue *self, const char *name) {
    if (is(name, "dtype"))
        return py_external(py, FP8E4B15_NAME);
    return tensor_attribute(py, self->items.items[0], name);
}

static PyValue *constant_type_attribute(PyEvaluator *py, PyValue *self, const char *name) {
    return is(name, "value") ? self->inner : missing(py, self, name);
}

const PyForeignType constant_type_class = {"constexpr_type", .attribute = constant_type_attribute};
const PyForeignType fp8e4b15_class = {"float8e4b15 tile", .attribute = fp8e4b15_attribute};
const PyForeignType tensor_class = {"tensor", .attribute = tensor_attribute};
const PyForeignType tile_type_class = {"tile type", tile_type_attribute, .equal = tile_type_equal};
const PyForeignType block_pointer_class = {"block pointer", .attribute = block_pointer_attribute};
const PyForeignType descriptor_class = {"tensor descriptor", .attribute = descriptor_attribute};

static const char *method_name(PyEvaluator *py, Arena *arena, const char *prefix,
                               const char *member) {
    const char *name =
        arena_format(arena, TRITON_PREFIX "%s%s", prefix, is(member, "to") ? "cast" : member);
    return builtin_exists(py, name + strlen(TRITON_PREFIX)) ? name : NULL;
}

const char *frontend_method(PyEvaluator *py, Arena *arena, const char *member) {
    const char *name = method_name(py, arena, "", member);
    return name ? name : method_name(py, arena, DESCRIPTOR_PREFIX, member);
}

// Every function of the language but tl.load is also a method of its first argument.
static PyValue *bound_method(Lowering *self, PyValue *value, const char *member) {
    const char *prefix = value_is(value, &descriptor_class) ? DESCRIPTOR_PREFIX : "";
    const char *name = method_name(self->py, self->arena, prefix, member);
    if (!name || (!prefix[0] && is(member, "load")))
        return lower_fail_because(self, "a value lacks an attribute", "%s has no attribute '%s'",
                                  value_describe(self, value), member);
    PyValue *method = ARENA_NEW(self->arena, PyValue);
    method->kind = PY_METHOD;
    LIST_PUSH(self->arena, &method->items, py_external(self->py, name));
    LIST_PUSH(self->arena, &method->items, value);
    return method;
}

PyValue *lower_attribute(Lowering *self, PyValue *value, const char *name) {
    if (self->failed)
        return NULL;
    // An argument specialised to 1 is a number here, and should still act as a tensor.
    if (value_is_number(value) && (is(name, "to") || is(name, "cast") || is(name, "dtype")))
        value = lower_decay(self, value);
    if (self->failed)
        return NULL;
    if (value_tensor(value) && is(name, "T")) {
        PyCall call = {.values = &value, .count = 1};
        return lower_builtin(self, "trans", call);
    }
    if (value_is(value, &aggregate_class))
        return lower_aggregate_member(self, value, name);
    if (value->kind == PY_FOREIGN && value_is_run_time(value)) {
        PyValue *field = value->foreign_type->attribute(self->py, value, name);
        return field ? field : bound_method(self, value, name);
    }
    for (int i = 0; value->kind == PY_TUPLE && value->inner && i < value->items.count; i++)
        if (is(name, value->inner->items.items[i]->string))
            return py_unwrap(value->items.items[i]);
    PyValue *field = py_attribute(self->py, value, name);
    if (!field && is(name, "value")) // of what Triton would hold as a tl.constexpr
        return value;
    if (!field && is(name, "type") && !value_is_sequence(value)) {
        field = py_foreign(self->py, &constant_type_class, NULL);
        field->inner = value;
    }
    if (!field && is(name, "values") && value_is_sequence(value))
        return value;
    return lower_evaluated(self, field);
}
