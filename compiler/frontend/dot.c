// tl.dot.
#include "compiler/frontend/builtins.h"

enum { LEFT, RIGHT, ACCUMULATOR, INPUT_PRECISION, ALLOW_TF32, IMPRECISE_TERMS, OUT_DTYPE };

static IrPrecision read_precision(Lowering *self, const Invocation *call) {
    // The splittings into bf16 are served by a method that is at least as precise.
    static const char *const names[] = {"tf32", "ieee", "tf32x3", "bf16x3", "bf16x6"};
    static const IrPrecision precisions[] = {IR_PRECISION_TF32, IR_PRECISION_IEEE,
                                             IR_PRECISION_TF32X3, IR_PRECISION_TF32X3,
                                             IR_PRECISION_IEEE};
    PyValue *name = call->at[INPUT_PRECISION];
    if (name && call->at[ALLOW_TF32])
        lower_fail(self, "give input_precision or allow_tf32, not both");
    const char *setting = lower_environment(self, "TRITON_F32_DEFAULT");
    if (!name && setting)
        name = py_string(self->py, setting);
    if (!name)
        return lower_flag(self, call->at[ALLOW_TF32], true) ? IR_PRECISION_TF32 : IR_PRECISION_IEEE;
    return precisions[lower_choice(self, name, "input_precision", names, COUNT_OF(names))];
}

static bool result_dtype(Lowering *self, IrType left, IrType right, PyValue *requested,
                         DType *dtype) {
    IrType out = ir_scalar_type(DTYPE_FP32);
    TRY(!requested || lower_element_type(self, requested, &out));
    bool both_fp8 = dtype_is_float(left.dtype) && dtype_is_float(right.dtype) &&
                    dtype_bits(left.dtype) == 8 && dtype_bits(right.dtype) == 8;
    if (left.pointer || right.pointer || (left.dtype != right.dtype && !both_fp8) ||
        (!dtype_is_float(left.dtype) && left.dtype != DTYPE_INT8))
        return lower_fail_because(self, "tl.dot cannot take these types",
                                  "tl.dot needs two tiles of int8, of one float type or of fp8, "
                                  "not %s and %s",
                                  type_describe(self, left), type_describe(self, right));
    if (left.dtype == DTYPE_INT8 || left.dtype == DTYPE_FP64)
        *dtype = left.dtype == DTYPE_INT8 ? DTYPE_INT32 : DTYPE_FP64;
    else if (out.dtype != DTYPE_FP32 && out.dtype != DTYPE_FP16)
        return lower_fail(self, "out_dtype must be fp32 or fp16, not %s", dtype_name(out.dtype));
    else
        *dtype = both_fp8 || left.dtype == DTYPE_FP16 ? out.dtype : DTYPE_FP32;
    return true;
}

static bool result_type(Lowering *self, IrType left, IrType right, PyValue *requested,
                        IrType *type) {
    int rank = left.rank;
    bool matches = rank >= 2 && right.rank == rank && left.shape[rank - 1] == right.shape[rank - 2];
    for (int axis = 0; matches && axis < rank - 2; axis++)
        matches = left.shape[axis] == right.shape[axis];
    if (!matches)
        return lower_fail_because(self, "the shapes of tl.dot do not match",
                                  "cannot multiply %s by %s", type_describe(self, left),
                                  type_describe(self, right));
    *type = left;
    type->shape[rank - 1] = right.shape[rank - 1];
    TRY(result_dtype(self, left, right, requested, &type->dtype));
    int least = dtype_bits(left.dtype) == 8 ? 32 : 16;
    if (dtype_bits(left.dtype) >= 32 && lower_release_has(self, CHANGE_SHORT_DOTS))
        least = 256 / dtype_bits(left.dtype);
    if (left.shape[rank - 1] < least)
        return lower_fail_because(self, "the inner side of tl.dot is too short",
                                  "tl.dot of %s needs an inner side of at least %d, not %d",
                                  dtype_name(left.dtype), least, left.shape[rank - 1]);
    return lower_check_shape(self, *type);
}

static IrValue *with_one_batch_axis(Lowering *self, IrValue *value) {
    IrType type = value->type;
    if (type.rank <= 3)
        return value;
    int rows = type.shape[type.rank - 2];
    int columns = type.shape[type.rank - 1];
    int shape[] = {ir_element_count(type) / (rows * columns), rows, columns};
    return lower_reshape(self, value, ir_with_shape(type, 3, shape));
}

static IrValue *factor(Lowering *self, PyValue *value) {
    PyValue *values[] = {value, py_dtype(self->py, DTYPE_FP16, 0)};
    if (value_is(value, &fp8e4b15_class))
        value = lower_builtin(self, "cast", (PyCall){.values = values, .count = 2});
    return lower_tensor(self, value);
}

// At most `terms` fp8 products may be summed coarsely, so the accumulator stays out of their sum.
static IrValue *limit_imprecision(Lowering *self, IrValue *const *operands, int terms) {
    IrType type = operands[ACCUMULATOR]->type, left = operands[LEFT]->type;
    IrValue *fresh[] = {operands[LEFT], operands[RIGHT], ir_constant(&self->builder, type, 0)};
    IrValue *product = ir_build_value(&self->builder, IR_DOT, type, fresh, 3);
    product->op->attributes.precise = terms < left.shape[left.rank - 1];
    return ir_binary(&self->builder, IR_ADD, operands[ACCUMULATOR], product);
}

static PyValue *dot(Lowering *self, const Invocation *call) {
    IrValue *operands[3] = {factor(self, call->at[LEFT]), factor(self, call->at[RIGHT])};
    IrPrecision precision = read_precision(self, call);
    IrType type = {0};
    PyValue *requested = call->at[OUT_DTYPE];
    const IrValue *given = value_tensor(call->at[ACCUMULATOR]);
    if (!requested && given && given->type.dtype == DTYPE_FP16)
        requested = py_dtype(self->py, DTYPE_FP16, 0);
    if (self->failed ||
        !result_type(self, operands[LEFT]->type, operands[RIGHT]->type, requested, &type))
        return NULL;
    operands[ACCUMULATOR] = call->at[ACCUMULATOR] ? lower_tensor(self, call->at[ACCUMULATOR])
                                                  : ir_constant(&self->builder, type, 0);
    if (self->failed)
        return NULL;
    if (!ir_type_equal(operands[ACCUMULATOR]->type, type))
        return lower_fail_because(self, "the accumulator has the wrong type or shape",
                                  "the accumulator must be %s, not %s", type_describe(self, type),
                                  type_describe(self, operands[ACCUMULATOR]->type));
    for (int i = 0; i < 3; i++)
        operands[i] = with_one_batch_axis(self, operands[i]);
    if (call->at[IMPRECISE_TERMS] && dtype_is_fp8(operands[LEFT]->type.dtype)) {
        int terms = lower_integer(self, call->at[IMPRECISE_TERMS], "max_num_imprecise_acc");
        return value_of(self, lower_reshape(self, limit_imprecision(self, operands, terms), type));
    }
    IrValue *result =
        ir_build_value(&self->builder, IR_DOT, operands[ACCUMULATOR]->type, operands, 3);
    if (operands[LEFT]->type.dtype == DTYPE_FP32)
        result->op->attributes.precision = precision;
    return value_of(self, lower_reshape(self, result, type));
}

const Builtin dot_builtins[] = {
    {"dot", "input other acc? input_precision? allow_tf32? max_num_imprecise_acc? out_dtype?", dot,
     0},
    {0},
};
