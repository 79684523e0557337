// Broadcasting, and the builtins that make tiles or rearrange them.
#include "compiler/frontend/builtins.h"

bool lower_check_shape(Lowering *self, IrType type) {
    int64_t count = 1;
    for (int axis = 0; axis < type.rank; axis++) {
        int side = type.shape[axis];
        if (side <= 0 || (side & (side - 1)))
            return lower_fail_because(self, "a tile's side is not a power of two",
                                      "a tile's side must be a power of two, not %d", side);
        count *= side;
        if (count > IR_MAX_ELEMENTS)
            return lower_fail_because(self, "a tile has too many elements",
                                      "a tile holds at most %d elements, and %s holds more",
                                      IR_MAX_ELEMENTS, type_describe(self, type));
    }
    return !self->failed;
}

IrValue *lower_reshape(Lowering *self, IrValue *value, IrType like) {
    if (self->failed)
        return NULL;
    IrType type = ir_with_shape(value->type, like.rank, like.shape);
    if (ir_element_count(type) != ir_element_count(value->type))
        return lower_fail_because(self, "a reshape changes the number of elements",
                                  "cannot reshape %s to %s", type_describe(self, value->type),
                                  type_describe(self, type));
    if (ir_same_shape(type, value->type))
        return value;
    return ir_unary(&self->builder, value->type.rank ? IR_RESHAPE : IR_SPLAT, type, value);
}

static bool insert_side(Lowering *self, IrType *type, int axis, int side) {
    if (type->rank == IR_MAX_RANK)
        return lower_fail(self, "a tile has at most %d axes", IR_MAX_RANK);
    if (axis > type->rank)
        return lower_fail_because(self, "too many indices for a tile", "too many indices for %s",
                                  type_describe(self, *type));
    for (int i = type->rank++; i > axis; i--)
        type->shape[i] = type->shape[i - 1];
    type->shape[axis] = side;
    return true;
}

IrValue *lower_insert_axis(Lowering *self, IrValue *value, int axis) {
    if (self->failed)
        return NULL;
    IrType type = value->type;
    if (!type.rank) // Triton lets `scalar[:, None]` pass
        axis = 0;
    return insert_side(self, &type, axis, 1) ? lower_reshape(self, value, type) : NULL;
}

IrValue *lower_permute(Lowering *self, IrValue *value, const int *order) {
    if (self->failed)
        return NULL;
    IrValue *result = ir_unary(&self->builder, IR_PERMUTE, value->type, value);
    for (int axis = 0; axis < value->type.rank; axis++) {
        result->type.shape[axis] = value->type.shape[order[axis]];
        result->op->attributes.order[axis] = order[axis];
    }
    return result;
}

static IrType with_leading_axes(IrType type, int rank) {
    IrType result = ir_element_type(type);
    int added = rank > type.rank ? rank - type.rank : 0;
    result.rank = type.rank + added;
    for (int axis = 0; axis < result.rank; axis++)
        result.shape[axis] = axis < added ? 1 : type.shape[axis - added];
    return result;
}

IrValue *lower_broadcast_to(Lowering *self, IrValue *value, IrType like) {
    if (self->failed)
        return NULL;
    IrType padded = with_leading_axes(value->type, like.rank);
    bool fits = padded.rank == like.rank;
    for (int axis = 0; axis < like.rank; axis++)
        fits &= padded.shape[axis] == 1 || padded.shape[axis] == like.shape[axis];
    if (!fits)
        return lower_fail_because(self, "a tile cannot be broadcast",
                                  "cannot broadcast %s to the shape of %s",
                                  type_describe(self, value->type), type_describe(self, like));
    if (value->type.rank)
        value = lower_reshape(self, value, padded);
    return ir_spread(&self->builder, value, like);
}

bool lower_broadcast(Lowering *self, IrValue **values, int count) {
    TRY(!self->failed);
    IrType common = values[0]->type;
    for (int i = 1; i < count; i++) {
        if (!values[i])
            continue;
        IrType before = common;
        IrType type = with_leading_axes(values[i]->type, common.rank);
        common = with_leading_axes(common, type.rank);
        for (int axis = 0; axis < type.rank; axis++) {
            if (common.shape[axis] == 1)
                common.shape[axis] = type.shape[axis];
            if (type.shape[axis] != 1 && type.shape[axis] != common.shape[axis])
                return lower_fail_because(self, "the shapes of two tiles do not match",
                                          "the shapes of %s and %s do not match",
                                          type_describe(self, before),
                                          type_describe(self, values[i]->type));
        }
    }
    TRY(lower_check_shape(self, common));
    for (int i = 0; i < count; i++)
        if (values[i])
            values[i] = lower_broadcast_to(self, values[i], common);
    return true;
}

IrValue *lower_scalar(Lowering *self, IrValue *value, const char *what) {
    if (self->failed)
        return NULL;
    if (ir_element_count(value->type) != 1)
        return lower_fail_because(self, "a tile is given for a scalar",
                                  "%s must be a scalar, not %s", what,
                                  type_describe(self, value->type));
    return lower_reshape(self, value, ir_element_type(value->type));
}

// Shapes and axes may be given as one tuple or one by one.
static PyValue *gathered(PyValue *arguments) {
    return arguments->items.count == 1 ? arguments->items.items[0] : arguments;
}

static PyValue *arange(Lowering *self, const Invocation *call) {
    int start = lower_integer(self, call->at[0], "the start of tl.arange");
    int end = lower_integer(self, call->at[1], "the end of tl.arange");
    if (start < 0 || end <= start)
        return lower_fail_because(self, "tl.arange is empty or starts below 0",
                                  "tl.arange needs 0 <= start < end, not %d and %d", start, end);
    IrType type = {.dtype = DTYPE_INT32, .rank = 1, .shape = {end - start}};
    if (!lower_check_shape(self, type))
        return NULL;
    IrValue *range = ir_build_value(&self->builder, IR_RANGE, type, NULL, 0);
    if (start)
        range = ir_binary(&self->builder, IR_ADD, range, ir_integer(&self->builder, type, start));
    return value_of(self, range);
}

static PyValue *filled(Lowering *self, IrType type, PyValue *value) {
    IrValue *scalar = value_is_number(value) && !type.pointer
                          ? lower_number(self, value, type.dtype)
                          : lower_scalar(self, lower_tensor(self, value), "the fill value");
    return value_of(self, lower_broadcast_to(self, lower_convert(self, scalar, type), type));
}

// The variant is the position of the dtype, and tl.zeros has no value before it.
static PyValue *full(Lowering *self, const Invocation *call) {
    IrType type = {0};
    if (!lower_element_type(self, call->at[call->variant], &type) ||
        !lower_shape(self, call->at[0], &type))
        return NULL;
    return filled(self, type, call->variant == 2 ? call->at[1] : py_integer(self->py, 0));
}

static PyValue *zeros_like(Lowering *self, const Invocation *call) {
    const IrValue *like = lower_tensor(self, call->at[0]);
    return like ? filled(self, like->type, py_integer(self->py, 0)) : NULL;
}

static PyValue *broadcast(Lowering *self, const Invocation *call) {
    IrValue *both[] = {lower_tensor(self, call->at[0]), lower_tensor(self, call->at[1])};
    return lower_broadcast(self, both, 2) ? value_of_all(self, both, 2) : NULL;
}

static PyValue *reshape(Lowering *self, const Invocation *call) {
    IrValue *input = lower_tensor(self, call->at[0]);
    IrType type = {0};
    if (!lower_shape(self, gathered(call->at[1]), &type))
        return NULL;
    return value_of(self, call->variant == IR_BROADCAST ? lower_broadcast_to(self, input, type)
                                                        : lower_reshape(self, input, type));
}

static PyValue *item(Lowering *self, const Invocation *call) {
    return value_of(self, lower_scalar(self, lower_tensor(self, call->at[0]), "the tile"));
}

// Reads distinct axes into `axes`, and returns them as a set of bits too.
static unsigned read_axes(Lowering *self, PyValues items, int rank, int *axes) {
    unsigned seen = 0;
    for (int i = 0; i < items.count; i++) {
        axes[i] = lower_axis(self, items.items[i], rank);
        if (seen >> axes[i] & 1)
            lower_fail(self, "axis %d is named twice", axes[i]);
        seen |= 1U << axes[i];
    }
    return seen;
}

static PyValue *expand_dims(Lowering *self, const Invocation *call) {
    IrValue *input = lower_tensor(self, call->at[0]);
    PyValues items = lower_items(self, call->at[1]);
    if (!input)
        return NULL;
    int rank = input->type.rank + items.count;
    if (rank > IR_MAX_RANK)
        return lower_fail(self, "a tile has at most %d axes", IR_MAX_RANK);
    int axes[IR_MAX_RANK];
    unsigned added = read_axes(self, items, rank, axes);
    for (int axis = 0; axis < rank; axis++)
        if (added >> axis & 1)
            input = lower_insert_axis(self, input, axis);
    return value_of(self, input);
}

static PyValue *permute(Lowering *self, const Invocation *call) {
    IrValue *input = lower_tensor(self, call->at[0]);
    PyValues items = lower_items(self, gathered(call->at[1]));
    if (!input)
        return NULL;
    int rank = input->type.rank;
    int order[IR_MAX_RANK];
    for (int axis = 0; axis < IR_MAX_RANK; axis++)
        order[axis] = axis;
    if (items.count == 0 && rank >= 2) {
        order[rank - 2] = rank - 1;
        order[rank - 1] = rank - 2;
    } else if (items.count == 0 || items.count != rank) {
        return lower_fail_because(self, "a permutation has the wrong number of axes",
                                  "cannot permute %s with %d axes given",
                                  type_describe(self, input->type), items.count);
    }
    read_axes(self, items, rank, order);
    return value_of(self, lower_permute(self, input, order));
}

static PyValue *join(Lowering *self, const Invocation *call) {
    IrValue *both[] = {lower_tensor(self, call->at[0]), lower_tensor(self, call->at[1])};
    if (!lower_broadcast(self, both, 2))
        return NULL;
    IrType type = both[0]->type;
    if (!ir_type_equal(type, both[1]->type))
        return lower_fail_because(self, "the tiles of tl.join do not match",
                                  "cannot join %s and %s", type_describe(self, type),
                                  type_describe(self, both[1]->type));
    if (!insert_side(self, &type, type.rank, 2) || !lower_check_shape(self, type))
        return NULL;
    return value_of(self, ir_build_value(&self->builder, IR_JOIN, type, both, 2));
}

static PyValue *split(Lowering *self, const Invocation *call) {
    IrValue *input = lower_tensor(self, call->at[0]);
    if (!input)
        return NULL;
    IrType type = input->type;
    if (type.rank == 0 || type.shape[type.rank - 1] != 2)
        return lower_fail_because(self, "the last side for tl.split is not 2",
                                  "tl.split needs a last side of 2, not %s",
                                  type_describe(self, type));
    IrType half = ir_with_shape(type, type.rank - 1, type.shape);
    IrOp *op = ir_build(&self->builder, IR_SPLIT, &input, 1, (IrType[]){half, half}, 2);
    return value_of_all(self, op->results, 2);
}

static PyValue *gather(Lowering *self, const Invocation *call) {
    IrValue *source = lower_tensor(self, call->at[0]);
    IrValue *indices = lower_tensor(self, call->at[1]);
    if (!source || !indices)
        return NULL;
    int axis = lower_axis(self, call->at[2], source->type.rank);
    IrType type = source->type;
    type.shape[axis] = indices->type.shape[axis];
    if (!ir_same_shape(type, indices->type) || dtype_is_float(indices->type.dtype))
        return lower_fail_because(self, "the indices of tl.gather do not fit",
                                  "cannot gather along axis %d of %s with indices %s", axis,
                                  type_describe(self, source->type),
                                  type_describe(self, indices->type));
    IrValue *operands[] = {source, lower_cast(self, indices, DTYPE_INT32)};
    if (self->failed)
        return NULL;
    IrValue *result = ir_build_value(&self->builder, IR_GATHER, type, operands, 2);
    result->op->attributes.axis = axis;
    return value_of(self, result);
}

const Builtin shape_builtins[] = {
    {"arange", "start end", arange, 0},
    {"full", "shape value dtype", full, 2},
    {"zeros", "shape dtype", full, 1},
    {"zeros_like", "input", zeros_like, 0},
    {"broadcast", "input other", broadcast, 0},
    {"broadcast_to", "input *shape", reshape, IR_BROADCAST},
    {"reshape", "input *shape can_reorder?", reshape, IR_RESHAPE},
    {"view", "input *shape", reshape, IR_RESHAPE},
    {"item", "input", item, 0},
    {"expand_dims", "input axis", expand_dims, 0},
    {"permute", "input *dims", permute, 0},
    {"trans", "input *dims", permute, 0},
    {"join", "a b", join, 0},
    {"split", "a", split, 0},
    {"gather", "src index axis", gather, 0},
    {0},
};
