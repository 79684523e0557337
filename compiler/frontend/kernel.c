// The kernel itself: its arguments become parameters or constants, as Triton specialises them.
#include "compiler/frontend/builtins.h"

static int divisor_of(uint64_t value) {
    return 1 << __builtin_ctzll(value | LARGEST_DIVISOR);
}

static PyValue *add_parameter(Lowering *self, Parameter parameter) {
    return value_of(self, ir_add_parameter(self->builder.function, parameter));
}

static bool may_align(const PyParameter *declared) {
    return !declared->do_not_specialize && !declared->do_not_specialize_on_alignment;
}

static PyValue *pointer_parameter(Lowering *self, const PyParameter *declared, const char *path,
                                  const Tensor *tensor) {
    DType dtype = declared->has_dtype && declared->is_pointer ? declared->dtype : tensor->dtype;
    Parameter parameter = {.name = path, .dtype = dtype, .pointer = true, .divisor = 1};
    if (tensor->offset % dtype_bytes(dtype) == 0)
        parameter.divisor = may_align(declared) ? divisor_of(tensor->offset) : dtype_bytes(dtype);
    PyValue *values[] = {add_parameter(self, parameter), declared->cast};
    return declared->cast ? lower_builtin(self, "cast", (PyCall){.values = values, .count = 2})
                          : values[0];
}

// Unlike a literal, an argument is never uint32.
static DType scalar_dtype(const PyParameter *declared, const Argument *argument) {
    if (declared->has_dtype && !declared->is_pointer)
        return declared->dtype;
    if (argument->kind != ARGUMENT_INTEGER)
        return argument->kind == ARGUMENT_BOOL ? DTYPE_BOOL : DTYPE_FP32;
    if (argument->is_unsigned)
        return DTYPE_UINT64;
    return argument->integer == (int32_t)argument->integer ? DTYPE_INT32 : DTYPE_INT64;
}

static PyValue *integer_parameter(Lowering *self, const PyParameter *declared, const char *path,
                                  DType dtype, int64_t value) {
    Parameter parameter = {.name = path, .dtype = dtype, .divisor = 1, .was_one = value == 1};
    if (may_align(declared))
        parameter.divisor = divisor_of((uint64_t)value);
    parameter.non_negative = !declared->do_not_specialize &&
                             dtype_to_integer(dtype, dtype_from_integer(dtype, value)) >= 0;
    return add_parameter(self, parameter);
}

// `path` is NULL for a default, which no launch passes.
static PyValue *scalar_parameter(Lowering *self, const PyParameter *declared, const char *path,
                                 const Argument *argument) {
    DType dtype = scalar_dtype(declared, argument);
    bool is_integer = argument->kind == ARGUMENT_INTEGER;
    if (is_integer && argument->integer == 1 && !declared->do_not_specialize &&
        !declared->has_dtype)
        return py_integer(self->py, 1);
    if (!path)
        return value_of(self, lower_number(self, py_from_argument(self->py, argument), dtype));
    if (is_integer && !dtype_is_float(dtype) && dtype != DTYPE_BOOL)
        return integer_parameter(self, declared, path, dtype, argument->integer);
    return add_parameter(self, (Parameter){.name = path, .dtype = dtype, .divisor = 1});
}

static PyValue *descriptor_parameter(Lowering *self, const PyParameter *declared, const char *path,
                                     const Argument *argument) {
    const Tensor *tensor = argument->tensor;
    PyValue *base =
        pointer_parameter(self, declared, arena_format(self->arena, "%s.base", path), tensor);
    PyValue *shape[MAX_TENSOR_RANK];
    PyValue *strides[MAX_TENSOR_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) {
        const char *name = arena_format(self->arena, "%s.shape.%d", path, axis);
        shape[axis] = integer_parameter(self, declared, name, DTYPE_INT32, tensor->shape[axis]);
        name = arena_format(self->arena, "%s.stride.%d", path, axis);
        strides[axis] =
            axis == tensor->rank - 1
                ? py_integer(self->py, tensor->strides[axis])
                : integer_parameter(self, declared, name, DTYPE_INT64, tensor->strides[axis]);
    }
    Argument block = {.kind = ARGUMENT_TUPLE, .items = argument->items};
    block.item_count = argument->item_count;
    PyValue *values[] = {base, py_sequence(self->py, PY_TUPLE, shape, tensor->rank),
                         py_sequence(self->py, PY_TUPLE, strides, tensor->rank),
                         py_from_argument(self->py, &block)};
    return lower_builtin(self, "make_tensor_descriptor", (PyCall){.values = values, .count = 4});
}

static PyValue *run_time_argument(Lowering *self, const PyParameter *declared, const char *path,
                                  const Argument *argument) {
    switch (argument->kind) {
    case ARGUMENT_BOOL:
    case ARGUMENT_INTEGER:
    case ARGUMENT_FLOAT:
        return scalar_parameter(self, declared, path, argument);
    case ARGUMENT_TENSOR:
        return pointer_parameter(self, declared, path, argument->tensor);
    case ARGUMENT_DESCRIPTOR:
        return descriptor_parameter(self, declared, path, argument);
    case ARGUMENT_TUPLE: {
        PyValue **items = ARENA_ARRAY(self->arena, PyValue *, argument->item_count);
        for (int i = 0; i < argument->item_count; i++) {
            const char *item_path = arena_format(self->arena, "%s.%d", path, i);
            const Argument *item = &argument->items[i];
            items[i] = item->is_constexpr ? py_from_argument(self->py, item)
                                          : run_time_argument(self, declared, item_path, item);
        }
        return py_sequence(self->py, PY_TUPLE, items, argument->item_count);
    }
    default:
        return py_from_argument(self->py, argument);
    }
}

static PyValue *default_argument(Lowering *self, PyFunction *kernel, const PyParameter *declared,
                                 int index) {
    if (!declared->has_default)
        return lower_fail_as(
            self, ERROR_INPUT, NULL,
            arena_format(self->arena, "no value is given for the parameter '%s'", declared->name));
    PyValue *value = lower_evaluated(self, py_parameter_default(self->py, kernel, index));
    if (declared->is_constexpr || !value_is_number(value))
        return value;
    Argument argument;
    if (!py_to_argument(self->py, self->arena, value, &argument))
        return lower_evaluated(self, NULL);
    return scalar_parameter(self, declared, NULL, &argument);
}

static PyValue *kernel_argument(Lowering *self, PyFunction *kernel, const PyParameter *declared,
                                int index, Arguments arguments) {
    const Argument *argument = arguments_find(arguments, declared->name);
    if (!argument)
        return default_argument(self, kernel, declared, index);
    if (!declared->is_constexpr)
        return run_time_argument(self, declared, declared->name, argument);
    if (argument->kind == ARGUMENT_TENSOR || argument->kind == ARGUMENT_DESCRIPTOR)
        return lower_fail_as(self, ERROR_INPUT, NULL,
                             "a tl.constexpr parameter cannot take a tensor");
    return py_from_argument(self->py, argument);
}

static bool lower_kernel(Lowering *self, PyFunction *kernel, Arguments arguments) {
    const PyNodes *nodes = &kernel->node->items;
    lower_enter(self, kernel->node);
    TRY(lower_read_options(self, kernel, arguments));
    const PyParameter *declared = py_parameters(self->py, kernel);
    if (!declared)
        return lower_evaluated(self, NULL);
    PyValue **values = ARENA_ARRAY(self->arena, PyValue *, nodes->count);
    for (int i = 0; i < nodes->count; i++) {
        const PyNode *outer = lower_enter(self, nodes->items[i]);
        values[i] = kernel_argument(self, kernel, &declared[i], i, arguments);
        TRY(!self->failed);
        lower_leave(self, outer);
    }
    TRY(lower_inline(self, kernel, values));
    lower_tidy(self->builder.function);
    return ir_check(self->builder.function, self->error);
}

IrFunction *frontend_lower(PyLibrary *library, Arena *arena, const char *file, const char *name,
                           Arguments arguments, const PyEnvironment *environment, Error *error) {
    Arena scratch = {0};
    Lowering self = {.arena = &scratch, .error = error};
    self.py = py_evaluator_create(library, &scratch, environment, &self.python_error);
    const PyValue *kernel = py_find_kernel(self.py, file, name);
    IrFunction *function = NULL;
    if (kernel) {
        function = ir_function_create(arena, kernel->function->node->name);
        self.builder = ir_builder_at_end(function, function->body, (IrLocation){0});
        if (!lower_kernel(&self, kernel->function, arguments))
            function = NULL;
    } else {
        *error = self.python_error;
    }
    arena_release(&scratch);
    return function;
}
