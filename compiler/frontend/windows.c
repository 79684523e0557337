// Block pointers and tensor descriptors. Both exist only in the frontend, as their fields; an
// access becomes the pointer tile base + index * stride, masked by comparing each index with the
// shape. So every pass and back end knows one kind of access, and whatever makes that fast serves
// pointers too.
#include "compiler/frontend/builtins.h"
#include "compiler/passes/rewrite.h"

#include <math.h>

static PyValue *const *field(const PyValue *window, int index) {
    return window->items.items[index]->items.items;
}

static IrType block_type(const PyValue *window) {
    return *(const IrType *)window->foreign;
}

enum { DESCRIPTOR_ALIGNMENT = 16 };

// The width of integers that are given no particular one: 32 bits if that holds them.
#define NARROWEST DTYPE_COUNT

static IrValue *integer_scalar(Lowering *self, PyValue *value, DType dtype, const char *what) {
    IrValue *scalar = lower_scalar(self, lower_tensor(self, value), what);
    if (!scalar)
        return NULL;
    DType given = scalar->type.dtype;
    if (scalar->type.pointer || dtype_is_float(given) ||
        (dtype != NARROWEST && dtype_bits(given) > dtype_bits(dtype)))
        return lower_fail_because(self, "a block's shape, strides or offsets have the wrong type",
                                  "%s must hold integers of at most %d bits, not %s", what,
                                  dtype == DTYPE_INT32 ? 32 : 64,
                                  type_describe(self, scalar->type));
    if (dtype == NARROWEST)
        dtype = promote_integers(given, DTYPE_INT32) == DTYPE_INT32 ? DTYPE_INT32 : DTYPE_INT64;
    return lower_cast(self, scalar, dtype);
}

// Reads one integer for each axis.
static bool read_integers(Lowering *self, PyValue *value, int rank, DType dtype, const char *what,
                          IrValue **integers) {
    PyValues items = lower_items(self, value);
    if (items.count != rank)
        return lower_fail(self, "%s must have %d entries, like the block, not %d", what, rank,
                          items.count);
    for (int axis = 0; axis < rank; axis++)
        integers[axis] = integer_scalar(self, items.items[axis], dtype, what);
    return !self->failed;
}

static PyValue *integer_tuple(Lowering *self, PyValue *value, int rank, DType dtype,
                              const char *what) {
    IrValue *integers[IR_MAX_RANK];
    return read_integers(self, value, rank, dtype, what, integers)
               ? value_of_all(self, integers, rank)
               : NULL;
}

// Fills all but WINDOW_POSITION, from the fields as the user gave them.
static PyValue *window_create(Lowering *self, const PyForeignType *kind, PyValue *const *fields) {
    IrValue *base = lower_tensor(self, fields[WINDOW_BASE]);
    if (base && (!base->type.pointer || base->type.rank))
        return lower_fail_because(self, "a block's base must be one pointer",
                                  "the base must be one pointer, not %s",
                                  type_describe(self, base->type));
    IrType *type = ARENA_NEW(self->arena, IrType);
    if (!base || !lower_shape(self, fields[WINDOW_BLOCK], type))
        return NULL;
    if (type->rank == 0)
        return lower_fail(self, "the block needs at least one axis");
    type->dtype = base->type.dtype == DTYPE_BOOL ? DTYPE_INT8 : base->type.dtype;
    PyValues sides = lower_items(self, fields[WINDOW_BLOCK]);
    PyValue *parts[WINDOW_FIELDS] = {0};
    parts[WINDOW_BASE] =
        value_of(self, lower_convert(self, base, (IrType){.dtype = type->dtype, .pointer = true}));
    parts[WINDOW_SHAPE] = integer_tuple(self, fields[WINDOW_SHAPE], type->rank, NARROWEST, "shape");
    parts[WINDOW_STRIDES] =
        integer_tuple(self, fields[WINDOW_STRIDES], type->rank, DTYPE_INT64, "strides");
    parts[WINDOW_BLOCK] = py_sequence(self->py, PY_TUPLE, sides.items, sides.count);
    PyValue *window = py_foreign(self->py, kind, type);
    for (int i = 0; i < WINDOW_FIELDS; i++)
        LIST_PUSH(self->arena, &window->items, parts[i]);
    return self->failed ? NULL : window;
}

// The indices along one axis, in a tile of the block's rank. `first` may be those indices.
static IrValue *axis_indices(Lowering *self, IrType block, int axis, IrValue *first) {
    IrBuilder *builder = &self->builder;
    IrValue *indices = first;
    if (first->type.rank == 0) {
        IrType line = ir_with_shape(first->type, 1, &block.shape[axis]);
        IrValue *range =
            ir_build_value(builder, IR_RANGE, ir_with_dtype(line, DTYPE_INT32), NULL, 0);
        range = ir_cast(builder, range, line.dtype);
        indices = ir_binary(builder, IR_ADD, ir_spread(builder, first, line), range);
    }
    for (int other = 0; other < block.rank; other++)
        block.shape[other] = other == axis ? indices->type.shape[0] : 1;
    return lower_reshape(self, indices, block);
}

static IrValue *restrict_mask(Lowering *self, IrValue *mask, PyOperator op, IrValue *indices,
                              PyValue *bound) {
    IrValue *inside = lower_tensor_binary(self, op, value_of(self, indices), bound);
    if (!mask)
        return inside;
    return lower_tensor_binary(self, PY_OP_BIT_AND, value_of(self, mask), value_of(self, inside));
}

static Access window_access(Lowering *self, const PyValue *window, IrValue *const *offsets,
                            unsigned checked_axes) {
    IrType block = block_type(window);
    Access access = {.pointers = value_tensor(window->items.items[WINDOW_BASE]), .is_block = true};
    for (int axis = 0; axis < block.rank && !self->failed; axis++) {
        IrValue *indices = axis_indices(self, block, axis, offsets[axis]);
        IrValue *steps = lower_tensor_binary(self, PY_OP_MULTIPLY, value_of(self, indices),
                                             field(window, WINDOW_STRIDES)[axis]);
        access.pointers = lower_pointer_add(self, access.pointers, steps);
        if (!(checked_axes >> axis & 1))
            continue;
        uint64_t bits = 0;
        if (!ir_constant_bits(offsets[axis], &bits) || bits > INT32_MAX)
            access.mask = restrict_mask(self, access.mask, PY_OP_GREATER_EQUAL, indices,
                                        py_integer(self->py, 0));
        access.mask = restrict_mask(self, access.mask, PY_OP_LESS, indices,
                                    field(window, WINDOW_SHAPE)[axis]);
    }
    return access;
}

Access block_pointer_access(Lowering *self, PyValue *pointer, PyValue *boundary_check) {
    int rank = block_type(pointer).rank;
    PyValues axes = lower_items(self, boundary_check);
    // As in Triton, a bare 0 is false and so checks nothing.
    bool checks = lower_flag(self, boundary_check, false);
    unsigned checked_axes = 0;
    for (int i = 0; checks && i < axes.count; i++)
        checked_axes |= 1U << lower_axis(self, axes.items[i], rank);
    IrValue *offsets[IR_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        offsets[axis] = value_tensor(field(pointer, WINDOW_POSITION)[axis]);
    return window_access(self, pointer, offsets, checked_axes);
}

IrValue *lower_padding(Lowering *self, PyValue *option, DType dtype) {
    static const char *const paddings[] = {"zero", "nan"};
    bool is_nan = lower_choice(self, option, "padding_option", paddings, COUNT_OF(paddings));
    if (is_nan && !dtype_is_float(dtype))
        return lower_fail(self, "integers cannot be padded with NaN");
    return ir_float(&self->builder, ir_scalar_type(dtype), is_nan ? NAN : 0);
}

static DType offset_dtype(const Lowering *self) {
    return lower_release_has(self, CHANGE_PLAIN_BLOCK_POINTERS) ? NARROWEST : DTYPE_INT32;
}

static PyValue *make_block_pointer(Lowering *self, const Invocation *call) {
    PyValue *const *at = call->at;
    PyValue *window =
        window_create(self, &block_pointer_class, (PyValue *[]){at[0], at[1], at[2], at[4]});
    if (!window)
        return NULL;
    int rank = block_type(window).rank;
    if (lower_items(self, at[5]).count != rank)
        return lower_fail(self, "order must have %d entries, like the block", rank);
    window->items.items[WINDOW_POSITION] =
        integer_tuple(self, at[3], rank, offset_dtype(self), "offsets");
    return window;
}

static PyValue *advance(Lowering *self, const Invocation *call) {
    PyValue *window = call->at[0];
    if (!value_is(window, &block_pointer_class))
        return lower_fail_because(self, "tl.advance needs a block pointer",
                                  "tl.advance needs a block pointer, not %s",
                                  value_describe(self, window));
    int rank = block_type(window).rank;
    IrValue *steps[IR_MAX_RANK];
    if (!read_integers(self, call->at[1], rank, offset_dtype(self), "offsets", steps))
        return NULL;
    IrValues tensors = {0};
    value_flatten(self, window, &tensors);
    IrValue **offsets = tensors.items + tensors.count - rank; // the last field
    for (int axis = 0; axis < rank; axis++) {
        uint64_t bits = 0;
        if (!ir_constant_bits(steps[axis], &bits) || bits)
            offsets[axis] = lower_tensor_binary(self, PY_OP_ADD, value_of(self, offsets[axis]),
                                                value_of(self, steps[axis]));
    }
    IrValue *const *cursor = tensors.items;
    return value_rebuild(self, window, &cursor);
}

static bool is_unspecialised(const Lowering *self, const IrValue *argument) {
    const Parameter *parameter = &self->builder.function->parameters[argument->index];
    return !parameter->pointer && parameter->divisor == 1 && !parameter->non_negative;
}

// Whether no specialisation says what divides `value`. Where one does, it is the better guide: a
// descriptor that it shows to be misaligned still works.
static bool has_hidden_divisor(const Lowering *self, const IrValue *value, int depth) {
    enum { DEEPEST = 8 };
    const IrOp *op = value->op ? value->op : value->block->owner;
    uint64_t bits = 0;
    if (!op)
        return is_unspecialised(self, value);
    if (op->code == IR_LOAD || ((op->code == IR_DIVIDE || op->code == IR_REMAINDER) &&
                                !ir_constant_bits(op->operands[1], &bits)))
        return true;
    // A loop's index is as aligned as its start and its step, wherever it ends.
    for (int i = 0; depth < DEEPEST && i < op->operand_count; i++)
        if (!(op->code == IR_FOR && i == 1) && has_hidden_divisor(self, op->operands[i], depth + 1))
            return true;
    return false;
}

static IrValue *promise_multiple(Lowering *self, IrValue *value, int amount) {
    if (!has_hidden_divisor(self, value, 0))
        return value;
    value = ir_unary(&self->builder, IR_HINT, value->type, value);
    value->op->attributes = (IrAttributes){.hint = IR_HINT_MULTIPLE_OF, .amounts = {amount}};
    return value;
}

static int aligned_elements(const PyValue *descriptor) {
    return DESCRIPTOR_ALIGNMENT / dtype_bytes(block_type(descriptor).dtype);
}

// A descriptor's base and strides must be multiples of 16 bytes, which its accesses can rely on.
// So must the length of its rows, if that is also their stride.
static void promise_alignment(Lowering *self, PyValue *descriptor) {
    int last = block_type(descriptor).rank - 1, elements = aligned_elements(descriptor);
    PyValue **base = &descriptor->items.items[WINDOW_BASE];
    PyValue **strides = descriptor->items.items[WINDOW_STRIDES]->items.items;
    PyValue **length = &descriptor->items.items[WINDOW_SHAPE]->items.items[last];
    *base = value_of(self, promise_multiple(self, value_tensor(*base), DESCRIPTOR_ALIGNMENT));
    for (int axis = 0; axis < last; axis++) {
        IrValue *stride = value_tensor(strides[axis]);
        const IrOp *cast = rewrite_made_by(stride, IR_CAST);
        if (value_tensor(*length) == (cast ? cast->operands[0] : stride))
            *length = value_of(self, promise_multiple(self, value_tensor(*length), elements));
        strides[axis] = value_of(self, promise_multiple(self, stride, elements));
    }
}

static PyValue *make_descriptor(Lowering *self, const Invocation *call) {
    PyValue *window = window_create(self, &descriptor_class, call->at);
    if (!window)
        return NULL;
    IrType block = block_type(window);
    if (block.rank > MAX_TENSOR_MAP_RANK)
        return lower_fail(self, "a descriptor has at most %d axes", MAX_TENSOR_MAP_RANK);
    PyValue *last_stride = lower_items(self, call->at[WINDOW_STRIDES]).items[block.rank - 1];
    if (last_stride->kind != PY_INTEGER || last_stride->integer != 1)
        return lower_fail_because(self, "a descriptor's last stride is not 1",
                                  "a descriptor's last stride must be 1, not %s",
                                  value_describe(self, last_stride));
    if (block.shape[block.rank - 1] * dtype_bytes(block.dtype) < DESCRIPTOR_ALIGNMENT)
        return lower_fail(self, "the last side of a descriptor's block must span at least %d bytes",
                          DESCRIPTOR_ALIGNMENT);
    promise_alignment(self, window);
    window->items.items[WINDOW_POSITION] = call->at[4] ? call->at[4] : py_string(self->py, "zero");
    return window;
}

// With `rows`, the block's first axis is those rows and `offsets` holds only the column.
static Access descriptor_access(Lowering *self, PyValue *descriptor, PyValue *rows,
                                PyValue *offsets) {
    if (!value_is(descriptor, &descriptor_class)) {
        lower_fail_because(self, "expected a tensor descriptor",
                           "expected a tensor descriptor, found %s",
                           value_describe(self, descriptor));
        return (Access){0};
    }
    IrType block = block_type(descriptor);
    IrValue *firsts[IR_MAX_RANK] = {0};
    if (rows) {
        firsts[0] = lower_cast(self, lower_tensor(self, rows), DTYPE_INT32);
        firsts[1] = integer_scalar(self, offsets, DTYPE_INT32, "the column");
        if (firsts[0] && (block.rank != 2 || block.shape[0] != 1 || firsts[0]->type.rank != 1))
            lower_fail(self, "gather and scatter need a block of one row, and a vector of rows");
    } else {
        read_integers(self, offsets, block.rank, DTYPE_INT32, "offsets", firsts);
    }
    if (self->failed)
        return (Access){0};
    // Like the base and the strides, the offset along a row must be a multiple of 16 bytes.
    IrValue **column = &firsts[block.rank - 1];
    *column = promise_multiple(self, *column, aligned_elements(descriptor));
    return window_access(self, descriptor, firsts, ~0U);
}

static PyValue *descriptor_load(Lowering *self, const Invocation *call) {
    PyValue *descriptor = call->at[0];
    Access access = call->at[2] ? descriptor_access(self, descriptor, call->at[1], call->at[2])
                                : descriptor_access(self, descriptor, NULL, call->at[1]);
    if (self->failed)
        return NULL;
    access.values =
        lower_padding(self, descriptor->items.items[WINDOW_POSITION], block_type(descriptor).dtype);
    return value_of(self, lower_load(self, access));
}

enum { PLAIN_STORE = -1 };

static PyValue *descriptor_write(Lowering *self, const Invocation *call) {
    bool scatters = call->at[3];
    Access access = scatters ? descriptor_access(self, call->at[0], call->at[2], call->at[3])
                             : descriptor_access(self, call->at[0], NULL, call->at[1]);
    access.values = lower_tensor(self, call->at[scatters ? 1 : 2]);
    if (call->variant == PLAIN_STORE) {
        lower_store(self, access);
    } else {
        IrValue *old = lower_atomic(self, access, call->variant);
        if (old)
            old->op->attributes.memory_order = IR_RELAXED;
    }
    return py_none(self->py);
}

const Builtin window_builtins[] = {
    {"make_block_ptr", "base shape strides offsets block_shape order", make_block_pointer, 0},
    {"advance", "base offsets", advance, 0},
    {"make_tensor_descriptor", "base shape strides block_shape padding_option?", make_descriptor,
     0},
    {"load_tensor_descriptor", "desc offsets", descriptor_load, 0},
    {"store_tensor_descriptor", "desc offsets value", descriptor_write, PLAIN_STORE},
    {DESCRIPTOR_PREFIX "load", "self offsets", descriptor_load, 0},
    {DESCRIPTOR_PREFIX "gather", "self x_offsets y_offset", descriptor_load, 0},
    {DESCRIPTOR_PREFIX "store", "self offsets value", descriptor_write, PLAIN_STORE},
    {DESCRIPTOR_PREFIX "scatter", "self value x_offsets y_offset", descriptor_write, PLAIN_STORE},
    {DESCRIPTOR_PREFIX "atomic_add", "self offsets value", descriptor_write, IR_ATOMIC_ADD},
    {DESCRIPTOR_PREFIX "atomic_min", "self offsets value", descriptor_write, IR_ATOMIC_MINIMUM},
    {DESCRIPTOR_PREFIX "atomic_max", "self offsets value", descriptor_write, IR_ATOMIC_MAXIMUM},
    {DESCRIPTOR_PREFIX "atomic_and", "self offsets value", descriptor_write, IR_ATOMIC_AND},
    {DESCRIPTOR_PREFIX "atomic_or", "self offsets value", descriptor_write, IR_ATOMIC_OR},
    {DESCRIPTOR_PREFIX "atomic_xor", "self offsets value", descriptor_write, IR_ATOMIC_XOR},
    {0},
};
