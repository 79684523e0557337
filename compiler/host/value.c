#include "compiler/host/runtime.h"

PyValue *py_new(PyEvaluator *py, PyKind kind) {
    PyValue *value = ARENA_NEW(py->arena, PyValue);
    value->kind = kind;
    return value;
}

static PyValue *new_named(PyEvaluator *py, PyKind kind, const char *string) {
    PyValue *value = py_new(py, kind);
    value->string = string;
    return value;
}

PyValue *py_none(PyEvaluator *py) {
    return py_new(py, PY_NONE);
}

PyValue *py_bool(PyEvaluator *py, bool value) {
    PyValue *result = py_new(py, PY_BOOL);
    result->integer = value;
    return result;
}

PyValue *py_integer(PyEvaluator *py, PyInteger value) {
    PyValue *result = py_new(py, PY_INTEGER);
    result->integer = value;
    return result;
}

PyValue *py_float(PyEvaluator *py, double value) {
    PyValue *result = py_new(py, PY_FLOAT);
    result->real = value;
    return result;
}

PyValue *py_string(PyEvaluator *py, const char *text) {
    return new_named(py, PY_STRING, text);
}

PyValue *py_external(PyEvaluator *py, const char *name) {
    return new_named(py, PY_EXTERNAL, name);
}

PyValue *py_unknown(PyEvaluator *py, const char *origin) {
    return new_named(py, PY_UNKNOWN, origin);
}

PyValue *py_native(PyEvaluator *py, const char *name, PyNative *native, PyValue *self) {
    PyValue *value = new_named(py, PY_NATIVE, name);
    value->native = native;
    value->inner = self;
    return value;
}

PyValue *py_sequence(PyEvaluator *py, PyKind kind, PyValue *const *items, int count) {
    PyValue *value = py_new(py, kind);
    size_t bytes = (size_t)count * sizeof(PyValue *);
    value->items =
        (PyValues){(PyValue **)arena_copy(py->arena, (const void *)items, bytes), count, count};
    return value;
}

PyValue *py_pair(PyEvaluator *py, PyKind kind, PyValue *first, PyValue *second) {
    return py_sequence(py, kind, (PyValue *[]){first, second}, 2);
}

void py_append(PyEvaluator *py, PyValue *container, PyValue *item) {
    LIST_PUSH(py->arena, &container->items, item);
}

PyValue *py_dtype(PyEvaluator *py, DType dtype, int pointer_depth) {
    PyValue *value = py_new(py, PY_DTYPE);
    value->dtype = dtype;
    value->pointer_depth = pointer_depth;
    return value;
}

PyValue *py_constexpr(PyEvaluator *py, PyValue *inner) {
    if (inner->kind == PY_CONSTEXPR || inner->kind == PY_UNKNOWN)
        return inner;
    PyValue *value = py_new(py, PY_CONSTEXPR);
    value->inner = inner;
    return value;
}

PyValue *py_foreign(PyEvaluator *py, const PyForeignType *type, void *foreign) {
    PyValue *value = py_new(py, PY_FOREIGN);
    value->foreign_type = type;
    value->foreign = foreign;
    return value;
}

PyValue *py_unwrap(PyValue *value) {
    return value->kind == PY_CONSTEXPR ? value->inner : value;
}

const char *py_type_name(const PyValue *value) {
    static const char *const names[] = {
        [PY_NONE] = "NoneType",       [PY_BOOL] = "bool",         [PY_INTEGER] = "int",
        [PY_FLOAT] = "float",         [PY_STRING] = "str",        [PY_TUPLE] = "tuple",
        [PY_LIST] = "list",           [PY_SET] = "set",           [PY_DICT] = "dict",
        [PY_RANGE] = "range",         [PY_SLICE] = "slice",       [PY_DTYPE] = "dtype",
        [PY_CONSTEXPR] = "constexpr", [PY_FUNCTION] = "function", [PY_MODULE] = "module",
        [PY_EXTERNAL] = "builtin",    [PY_NATIVE] = "builtin",    [PY_METHOD] = "method",
        [PY_CLASS] = "type",          [PY_UNKNOWN] = "unknown"};
    if (value->kind == PY_FOREIGN)
        return value->foreign_type->name;
    return value->kind == PY_INSTANCE ? value->inner->string : names[value->kind];
}

bool py_is_integer(const PyValue *value) {
    return value->kind == PY_INTEGER || value->kind == PY_BOOL;
}

bool py_is_number(const PyValue *value) {
    return py_is_integer(value) || value->kind == PY_FLOAT;
}

double py_real(const PyValue *number) {
    return number->kind == PY_FLOAT ? number->real : (double)number->integer;
}

static bool refuse_type(PyEvaluator *py, const PyValue *value, const char *expected) {
    if (value->kind == PY_UNKNOWN)
        return py_needs_unknown(py, value);
    return py_raise(py, "TypeError", "expected %s, found %s", expected, py_type_name(value));
}

bool py_expect_integer(PyEvaluator *py, PyValue *value, PyInteger *integer) {
    value = py_unwrap(value);
    *integer = value->integer;
    return py_is_integer(value) || refuse_type(py, value, "an integer");
}

const char *py_expect_string(PyEvaluator *py, PyValue *value) {
    value = py_unwrap(value);
    return value->kind == PY_STRING || refuse_type(py, value, "a string") ? value->string : NULL;
}

PyValue *py_literal(PyEvaluator *py, const PyNode *node) {
    switch (node->kind) {
    case NODE_NONE:
        return py_none(py);
    case NODE_BOOL:
        return py_bool(py, node->integer != 0);
    case NODE_INTEGER:
        return py_integer(py, node->integer);
    case NODE_FLOAT:
        return py_float(py, node->real);
    case NODE_STRING:
        return py_string(py, node->name);
    case NODE_ELLIPSIS:
        return py_external(py, "Ellipsis");
    default:
        return py_unknown(py, "bytes, a complex number or an integer past 127 bits");
    }
}

// Tensors, as host code sees them.

static PyValue *integer_tuple(PyEvaluator *py, const int64_t *integers, int count) {
    PyValue *tuple = py_new(py, PY_TUPLE);
    for (int i = 0; i < count; i++)
        py_append(py, tuple, py_integer(py, integers[i]));
    return tuple;
}

// `stride()` and `size()` give the whole tuple, which is `self`, or one item.
static PyValue *pick_axis(PyEvaluator *py, PyValue *self, PyCall call) {
    return call.count ? py_subscript(py, self, call.values[0]) : self;
}

static PyValue *tensor_attribute(PyEvaluator *py, PyValue *self, const char *name) {
    const Argument *argument = self->foreign;
    const Tensor *tensor = argument->tensor;
    PyValue *shape = integer_tuple(py, tensor->shape, tensor->rank);
    PyValue *strides = integer_tuple(py, tensor->strides, tensor->rank);
    if (py_is(name, "shape") || py_is(name, "strides"))
        return py_is(name, "shape") ? shape : strides;
    if (py_is(name, "size") || py_is(name, "stride"))
        return py_native(py, name, pick_axis, py_is(name, "size") ? shape : strides);
    if (py_is(name, "numel")) {
        PyInteger count = 1;
        for (int i = 0; i < tensor->rank; i++)
            count *= tensor->shape[i];
        return py_native(py, name, pick_axis, py_integer(py, count));
    }
    if (py_is(name, "dtype"))
        return py_dtype(py, tensor->dtype, 0);
    if (py_is(name, "_offset"))
        return py_integer(py, tensor->offset);
    if (py_is(name, "block_shape") && argument->kind == ARGUMENT_DESCRIPTOR) {
        Argument block = *argument;
        block.kind = ARGUMENT_TUPLE;
        return py_from_argument(py, &block);
    }
    return py_builtin_member(py, self, "Tensor", name);
}

static const PyForeignType TENSOR_TYPE = {.name = "Tensor", .attribute = tensor_attribute};

PyValue *py_from_argument(PyEvaluator *py, const Argument *argument) {
    switch (argument->kind) {
    case ARGUMENT_NONE:
        return py_none(py);
    case ARGUMENT_BOOL:
        return py_bool(py, argument->integer != 0);
    case ARGUMENT_INTEGER:
        return py_integer(py, argument->is_unsigned ? (PyInteger)(uint64_t)argument->integer
                                                    : argument->integer);
    case ARGUMENT_FLOAT:
        return py_float(py, argument->real);
    case ARGUMENT_STRING:
        return py_string(py, argument->string);
    case ARGUMENT_DTYPE:
        return py_dtype(py, argument->dtype, 0);
    case ARGUMENT_TUPLE: {
        PyValue *tuple = py_new(py, PY_TUPLE);
        for (int i = 0; i < argument->item_count; i++)
            py_append(py, tuple, py_from_argument(py, &argument->items[i]));
        return tuple;
    }
    default:
        return py_foreign(py, &TENSOR_TYPE, arena_copy(py->arena, argument, sizeof *argument));
    }
}

static bool items_to_argument(PyEvaluator *py, Arena *arena, PyValues values, Argument *argument) {
    Argument *items = ARENA_ARRAY(arena, Argument, values.count);
    *argument = (Argument){.kind = ARGUMENT_TUPLE, .items = items, .item_count = values.count};
    TRY(py_enter(py));
    bool ok = true;
    for (int i = 0; ok && i < values.count; i++)
        ok = py_to_argument(py, arena, values.items[i], &items[i]);
    py->depth--;
    return ok;
}

bool py_to_argument(PyEvaluator *py, Arena *arena, PyValue *value, Argument *argument) {
    if (value->kind == PY_CONSTEXPR) {
        TRY(py_to_argument(py, arena, value->inner, argument));
        argument->is_constexpr = !argument->tensor;
        return true;
    }
    *argument = (Argument){.kind = ARGUMENT_NONE};
    if (py_is_integer(value)) {
        if (value->integer < INT64_MIN || value->integer > UINT64_MAX)
            return py_raise(py, "OverflowError", "%s does not fit in 64 bits", py_str(py, value));
        argument->kind = value->kind == PY_BOOL ? ARGUMENT_BOOL : ARGUMENT_INTEGER;
        argument->integer = (int64_t)value->integer;
        argument->is_unsigned = value->integer > INT64_MAX;
    } else if (value->kind == PY_FLOAT) {
        *argument = (Argument){.kind = ARGUMENT_FLOAT, .real = value->real};
    } else if (value->kind == PY_STRING) {
        *argument =
            (Argument){.kind = ARGUMENT_STRING, .string = arena_string(arena, value->string)};
    } else if (value->kind == PY_DTYPE && !value->pointer_depth) {
        *argument = (Argument){.kind = ARGUMENT_DTYPE, .dtype = value->dtype};
    } else if (value->kind == PY_TUPLE || value->kind == PY_LIST) {
        return items_to_argument(py, arena, value->items, argument);
    } else if (value->kind == PY_FOREIGN && value->foreign_type == &TENSOR_TYPE) {
        *argument = *(const Argument *)value->foreign;
        argument->name = NULL;
    } else if (value->kind != PY_NONE) {
        return refuse_type(py, value, "a number, string, dtype, tuple or None");
    }
    return true;
}
