// Reductions, scans and histograms.
#include "compiler/frontend/builtins.h"

// What a REDUCE or SCAN is to do. Its block applies `function` if there is one, else `combine`.
typedef struct {
    IrOpcode code;
    IrValues inputs;
    PyValue *axis; // NULL reduces all axes, and scans the first
    bool keep_dims;
    bool reverse;
    PyValue *function;
    IrOpcode combine; // with two inputs, a MINIMUM or MAXIMUM of values and their indices
} Combination;

// The extreme value wins, and among equals the lowest index.
static void combine_with_indices(Lowering *self, IrOpcode code, IrValue *const *arguments,
                                 IrValues *results) {
    enum { LEFT, LEFT_INDEX, RIGHT, RIGHT_INDEX };
    IrBuilder *builder = &self->builder;
    IrPredicate better = code == IR_MAXIMUM ? IR_GREATER : IR_LESS;
    IrValue *wins = lower_compare(self, better, arguments[LEFT], arguments[RIGHT]);
    IrValue *ties = lower_compare(self, IR_EQUAL, arguments[LEFT], arguments[RIGHT]);
    IrValue *earlier = ir_compare(builder, IR_LESS, arguments[LEFT_INDEX], arguments[RIGHT_INDEX]);
    wins = ir_binary(builder, IR_OR, wins, ir_binary(builder, IR_AND, ties, earlier));
    for (int i = 0; i < 2; i++)
        LIST_PUSH(self->arena, results, ir_select(builder, wins, arguments[i], arguments[2 + i]));
}

static void combine_by_function(Lowering *self, PyValue *function, const IrBlock *block,
                                IrValues *results) {
    PyValue *arguments = value_of_all(self, block->arguments, block->argument_count);
    PyValue *expected = value_of_all(self, block->arguments, block->argument_count / 2);
    PyCall call = {.values = arguments->items.items, .count = block->argument_count};
    PyValues items = lower_items(self, lower_decay(self, lower_call(self, function, call)));
    PyValue *found = py_sequence(self->py, PY_TUPLE, items.items, items.count);
    if (!self->failed && !value_same_structure(self, expected, found))
        lower_fail_because(self, "the combining function returns the wrong type",
                           "the combining function must return %s, not %s",
                           value_describe(self, expected), value_describe(self, found));
    value_flatten(self, found, results);
}

static void fill_block(Lowering *self, const Combination *combination, IrOp *op) {
    IrBlock *block = ir_add_block(self->builder.function, op);
    for (int i = 0; i < 2 * op->operand_count; i++)
        ir_add_argument(self->builder.function, block,
                        ir_element_type(op->operands[i % op->operand_count]->type));
    self->builder.block = block;
    IrValues results = {0};
    if (combination->function)
        combine_by_function(self, combination->function, block, &results);
    else if (op->operand_count == 2)
        combine_with_indices(self, combination->combine, block->arguments, &results);
    else
        LIST_PUSH(
            self->arena, &results,
            lower_arithmetic(self, combination->combine, block->arguments[0], block->arguments[1]));
    lower_yield(self, block, results.items, results.count);
    self->builder.block = op->parent;
}

static IrType flattened(IrType type) {
    return ir_with_shape(type, 1, (int[]){ir_element_count(type)});
}

// The shape of a reduction's results; `axis` is negative for all axes.
static IrType reduced_shape(IrType input, int axis, bool keep_dims) {
    IrType shape = ir_element_type(input);
    for (int i = 0; i < input.rank; i++) {
        bool is_reduced = axis < 0 || i == axis;
        if (!is_reduced || keep_dims)
            shape.shape[shape.rank++] = is_reduced ? 1 : input.shape[i];
    }
    return shape;
}

// Replaces the inputs by the results.
static bool lower_combination(Lowering *self, Combination *combination) {
    TRY(!self->failed);
    IrValues inputs = combination->inputs;
    IrType shape = inputs.items[0]->type;
    bool reduces = combination->code == IR_REDUCE;
    int axis = reduces && !combination->axis ? -1 : lower_axis(self, combination->axis, shape.rank);
    IrType *types = ARENA_ARRAY(self->arena, IrType, inputs.count);
    for (int i = 0; i < inputs.count; i++) {
        IrType type = inputs.items[i]->type;
        if (!ir_same_shape(type, shape))
            return lower_fail_because(self, "the shapes of two tiles do not match",
                                      "%s and %s must have the same shape",
                                      type_describe(self, shape), type_describe(self, type));
        types[i] = reduces ? reduced_shape(type, axis, false) : type;
        if (axis < 0)
            inputs.items[i] = lower_reshape(self, inputs.items[i], flattened(type));
    }
    TRY(!self->failed);
    IrOp *op = ir_build(&self->builder, combination->code, inputs.items, inputs.count, types,
                        inputs.count);
    op->attributes.axis = axis < 0 ? 0 : axis;
    op->attributes.reverse = combination->reverse;
    fill_block(self, combination, op);
    IrType kept = reduces ? reduced_shape(shape, axis, combination->keep_dims) : shape;
    for (int i = 0; i < inputs.count; i++)
        inputs.items[i] = lower_reshape(self, op->results[i], kept);
    return !self->failed;
}

static PyValue *combine_one(Lowering *self, Combination combination, IrValue *input) {
    combination.inputs = (IrValues){&input, 1, 1};
    return lower_combination(self, &combination) ? value_of(self, input) : NULL;
}

// tl.reduce and tl.associative_scan.
static PyValue *combine_custom(Lowering *self, const Invocation *call) {
    bool flag = lower_flag(self, call->at[3], false);
    Combination combination = {.code = call->variant, .function = call->at[2]};
    combination.axis = call->at[1]->kind == PY_NONE ? NULL : call->at[1];
    combination.keep_dims = flag && call->variant == IR_REDUCE;
    combination.reverse = flag && call->variant == IR_SCAN;
    PyValues items = lower_items(self, call->at[0]);
    if (items.count == 0)
        return lower_fail(self, "tl.%s needs at least one tile", call->name);
    for (int i = 0; i < items.count; i++)
        LIST_PUSH(self->arena, &combination.inputs, lower_tensor(self, items.items[i]));
    if (!lower_combination(self, &combination))
        return NULL;
    return value_is_sequence(call->at[0])
               ? value_of_all(self, combination.inputs.items, items.count)
               : value_of(self, combination.inputs.items[0]);
}

static IrValue *numbers(Lowering *self, const Invocation *call, bool widens_bf16) {
    IrValue *input = lower_tensor(self, call->at[0]);
    if (input && input->type.pointer)
        return lower_fail(self, "tl.%s cannot take pointers", call->name);
    if (input && widens_bf16 && input->type.dtype == DTYPE_BF16 &&
        !lower_meets_change(self, CHANGE_BFLOAT_STAYS))
        return lower_cast(self, input, DTYPE_FP32);
    return input;
}

// Sums widen small integers, but accumulate small floats as they are.
static IrValue *summands(Lowering *self, IrValue *input, PyValue *requested) {
    IrType type = {0};
    if (!input || (requested && !lower_element_type(self, requested, &type)))
        return NULL;
    DType dtype = requested ? type.dtype : input->type.dtype;
    if (!requested && !dtype_is_float(dtype) && dtype_bits(dtype) < 32)
        dtype = dtype_is_signed(dtype) ? DTYPE_INT32 : DTYPE_UINT32;
    return lower_cast(self, input, dtype);
}

static PyValue *reduce_simply(Lowering *self, const Invocation *call) {
    IrValue *input = numbers(self, call, false);
    if (call->variant == IR_ADD)
        input = summands(self, input, call->at[3]);
    else if (input && dtype_is_float(input->type.dtype))
        return lower_fail(self, "tl.%s needs integers", call->name);
    Combination combination = {IR_REDUCE, .axis = call->at[1], .combine = call->variant};
    combination.keep_dims = lower_flag(self, call->at[2], false);
    return combine_one(self, combination, input);
}

static PyValue *scan_simply(Lowering *self, const Invocation *call) {
    IrValue *input = numbers(self, call, true);
    bool is_narrow =
        input && !dtype_is_float(input->type.dtype) && dtype_bits(input->type.dtype) < 32;
    if (call->variant == IR_ADD || call->at[3] ||
        (is_narrow && lower_meets_change(self, CHANGE_WIDE_PRODUCTS)))
        input = summands(self, input, call->at[3]);
    Combination combination = {IR_SCAN, .axis = call->at[1], .combine = call->variant};
    combination.reverse = lower_flag(self, call->at[2], false);
    return combine_one(self, combination, input);
}

// Gives the extreme values and their indices.
static PyValue *find_extreme(Lowering *self, const Invocation *call, PyValue *keep_dims) {
    IrValue *input = numbers(self, call, true);
    if (!input)
        return NULL;
    IrType line = ir_with_dtype(flattened(input->type), DTYPE_INT32);
    IrType placed = input->type;
    if (call->at[1]) {
        int axis = lower_axis(self, call->at[1], input->type.rank);
        line.shape[0] = input->type.shape[axis];
        placed = reduced_shape(input->type, -1, true);
        placed.shape[axis] = line.shape[0];
    }
    IrValue *indices = ir_build_value(&self->builder, IR_RANGE, line, NULL, 0);
    indices = lower_broadcast_to(self, lower_reshape(self, indices, placed), input->type);
    IrValue *both[] = {input, indices};
    Combination combination = {IR_REDUCE, {both, 2, 2}, call->at[1], .combine = call->variant};
    combination.keep_dims = lower_flag(self, keep_dims, false);
    return lower_combination(self, &combination) ? value_of_all(self, both, 2) : NULL;
}

static PyValue *extreme_index(Lowering *self, const Invocation *call) {
    const PyValue *both = find_extreme(self, call, call->at[3]);
    return both ? both->items.items[1] : NULL;
}

static PyValue *extreme(Lowering *self, const Invocation *call) {
    if (lower_flag(self, call->at[2], false))
        return find_extreme(self, call, call->at[4]);
    IrValue *input = numbers(self, call, false);
    if (input && dtype_bits(input->type.dtype) < 32)
        input =
            lower_cast(self, input, dtype_is_float(input->type.dtype) ? DTYPE_FP32 : DTYPE_INT32);
    Combination combination = {IR_REDUCE, .axis = call->at[1], .combine = call->variant};
    combination.keep_dims = lower_flag(self, call->at[4], false);
    return combine_one(self, combination, input);
}

static PyValue *histogram(Lowering *self, const Invocation *call) {
    IrValue *input = numbers(self, call, false);
    IrType type = {DTYPE_INT32, .rank = 1, .shape = {lower_integer(self, call->at[1], "num_bins")}};
    if (!input || !lower_check_shape(self, type))
        return NULL;
    if (input->type.rank != 1 || dtype_is_float(input->type.dtype))
        return lower_fail_because(self, "tl.histogram needs a vector of integers",
                                  "tl.histogram needs a vector of integers, not %s",
                                  type_describe(self, input->type));
    IrValue *operands[2] = {lower_cast(self, input, DTYPE_INT32)};
    if (call->at[2]) {
        IrValue *mask = lower_cast(self, lower_tensor(self, call->at[2]), DTYPE_BOOL);
        operands[1] = lower_broadcast_to(self, mask, input->type);
    }
    if (self->failed)
        return NULL;
    return value_of(
        self, ir_build_value(&self->builder, IR_HISTOGRAM, type, operands, call->at[2] ? 2 : 1));
}

#define EXTREME_PARAMETERS "input axis? return_indices? return_indices_tie_break_left? keep_dims?"

// Ties always go to the lowest index, which tie_break_left=False also permits.
const Builtin reduction_builtins[] = {
    {"sum", "input axis? keep_dims? dtype?", reduce_simply, IR_ADD},
    {"xor_sum", "input axis? keep_dims?", reduce_simply, IR_XOR},
    {"reduce_or", "input axis? keep_dims?", reduce_simply, IR_OR},
    {"max", EXTREME_PARAMETERS, extreme, IR_MAXIMUM},
    {"min", EXTREME_PARAMETERS, extreme, IR_MINIMUM},
    {"argmax", "input axis? tie_break_left? keep_dims?", extreme_index, IR_MAXIMUM},
    {"argmin", "input axis? tie_break_left? keep_dims?", extreme_index, IR_MINIMUM},
    {"reduce", "input axis combine_fn keep_dims?", combine_custom, IR_REDUCE},
    {"cumsum", "input axis? reverse? dtype?", scan_simply, IR_ADD},
    {"cumprod", "input axis? reverse? dtype?", scan_simply, IR_MULTIPLY},
    {"associative_scan", "input axis combine_fn reverse?", combine_custom, IR_SCAN},
    {"histogram", "input num_bins mask?", histogram, 0},
    {0},
};
