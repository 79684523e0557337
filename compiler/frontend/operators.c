// Type promotion, casts and Python's operators on tensors.
#include "compiler/frontend/builtins.h"

#include <math.h>

IrValue *lower_cast(Lowering *self, IrValue *value, DType dtype) {
    return lower_convert(self, value, ir_scalar_type(dtype));
}

IrValue *lower_convert(Lowering *self, IrValue *value, IrType element) {
    if (self->failed)
        return NULL;
    IrBuilder *builder = &self->builder;
    IrType from = value->type;
    IrType to = ir_with_shape(element, from.rank, from.shape);
    if (ir_type_equal(from, to))
        return value;
    if (!from.pointer && !to.pointer)
        return ir_cast(builder, value, to.dtype);
    if (to.pointer && from.pointer)
        return ir_unary(builder, IR_BITCAST, to, value);
    if (to.pointer && !dtype_is_float(from.dtype))
        return ir_unary(builder, IR_BITCAST, to, ir_cast(builder, value, DTYPE_INT64));
    if (from.pointer && (to.dtype == DTYPE_INT64 || to.dtype == DTYPE_UINT64))
        return ir_unary(builder, IR_BITCAST, to, value);
    if (from.pointer && to.dtype == DTYPE_BOOL)
        return ir_cast(builder, lower_cast(self, value, DTYPE_INT64), DTYPE_BOOL);
    return lower_fail_because(self, "a value cannot be converted", "cannot convert %s to %s",
                              type_describe(self, from), type_describe(self, to));
}

DType promote_integers(DType left, DType right) {
    if (dtype_bits(left) != dtype_bits(right))
        return dtype_bits(left) > dtype_bits(right) ? left : right;
    return dtype_is_signed(left) ? right : left;
}

static int kind_rank(DType dtype) {
    return dtype_is_float(dtype) ? 2 : dtype != DTYPE_BOOL;
}

// DTYPE_COUNT if there is no common type.
static DType promote_strong(DType left, DType right) {
    static const DType winners[] = {DTYPE_FP64, DTYPE_FP32, DTYPE_FP16};
    if (left == right)
        return left;
    for (int i = 0; i < COUNT_OF(winners); i++)
        if (left == winners[i] || right == winners[i])
            return winners[i];
    if (left == DTYPE_BF16 || right == DTYPE_BF16)
        return DTYPE_FP32;
    if (dtype_is_fp8(left) || dtype_is_fp8(right))
        return dtype_is_fp8(left) && dtype_is_fp8(right) ? DTYPE_FP16 : DTYPE_COUNT;
    return promote_integers(left, right);
}

static bool common_dtype(Lowering *self, const DType types[2], const bool weak[2], bool divides,
                         DType *common) {
    int number = weak[1];
    if (weak[0] != weak[1] && kind_rank(types[number]) <= kind_rank(types[!number])) {
        *common = types[!number];
    } else {
        *common = promote_strong(types[0], types[1]);
        if (*common == DTYPE_COUNT)
            return lower_fail(self, "%s and %s have no common type", dtype_name(types[0]),
                              dtype_name(types[1]));
        if (divides && !dtype_is_float(*common) &&
            dtype_is_signed(types[0]) != dtype_is_signed(types[1]))
            return lower_fail(self, "cannot divide %s by %s: cast them to the same signedness",
                              dtype_name(types[0]), dtype_name(types[1]));
    }
    if (divides && (*common == DTYPE_FP16 || *common == DTYPE_BF16 ||
                    (dtype_is_fp8(*common) && lower_meets_change(self, CHANGE_WIDE_DIVISION))))
        *common = DTYPE_FP32;
    return true;
}

static IrValue *convert_operand(Lowering *self, PyValue *operand, DType dtype) {
    if (!value_is_number(operand))
        return lower_cast(self, value_tensor(operand), dtype);
    if (!dtype_is_float(dtype)) {
        PyInteger limit = (PyInteger)1 << (dtype_bits(dtype) - dtype_is_signed(dtype));
        if (operand->integer >= limit || operand->integer < (dtype_is_signed(dtype) ? -limit : 0))
            return lower_fail_because(self, "a constant is out of range for its type",
                                      "%s is out of range for %s", py_repr(self->py, operand),
                                      dtype_name(dtype));
    }
    return lower_number(self, operand, dtype);
}

bool lower_promote(Lowering *self, PyValue *left, PyValue *right, bool divides, IrValue *both[2]) {
    TRY(!self->failed);
    PyValue *operands[] = {left, right};
    DType types[2] = {DTYPE_BOOL, DTYPE_BOOL};
    bool weak[2];
    for (int i = 0; i < 2; i++) {
        weak[i] = value_is_number(operands[i]);
        if (weak[i]) {
            TRY(value_literal_dtype(self, operands[i], &types[i]));
            continue;
        }
        const IrValue *tensor = lower_tensor(self, operands[i]);
        TRY(tensor);
        if (tensor->type.pointer)
            return lower_fail_because(self, "an operation cannot take a pointer",
                                      "this operation cannot take the pointer %s",
                                      type_describe(self, tensor->type));
        types[i] = tensor->type.dtype;
    }
    DType common = DTYPE_BOOL;
    TRY(common_dtype(self, types, weak, divides, &common));
    for (int i = 0; i < 2; i++)
        both[i] = convert_operand(self, operands[i], common);
    return lower_broadcast(self, both, 2);
}

static bool holds_exactly(DType dtype, double value) {
    return dtype_to_double(dtype, dtype_from_double(dtype, value)) == value;
}

static bool weakness_shows(Lowering *self, PyValue *number, DType dtype, bool gives_value) {
    DType own = DTYPE_BOOL;
    TRY(value_literal_dtype(self, number, &own) && kind_rank(own) <= kind_rank(dtype));
    if (gives_value && promote_strong(dtype, own) != dtype)
        return true;
    return number->kind == PY_FLOAT && dtype != own && !isnan(number->real) &&
           !holds_exactly(dtype == DTYPE_FP64 ? own : dtype, number->real);
}

bool lower_numbers_are_weak(Lowering *self, PyValue *const *operands, int count, bool gives_value) {
    for (int i = 0; i < count; i++)
        for (int k = 0; k < count && value_is_number(operands[i]); k++)
            if (value_tensor(operands[k]) &&
                weakness_shows(self, operands[i], value_tensor(operands[k])->type.dtype,
                               gives_value))
                return lower_meets_change(self, CHANGE_WEAK_NUMBERS);
    return lower_release_has(self, CHANGE_WEAK_NUMBERS);
}

IrValue *lower_arithmetic(Lowering *self, IrOpcode code, IrValue *left, IrValue *right) {
    if (self->failed)
        return NULL;
    IrBuilder *builder = &self->builder;
    DType dtype = left->type.dtype;
    if (dtype_is_fp8(dtype)) {
        IrValue *wide = ir_cast(builder, left, DTYPE_FP32);
        wide = ir_binary(builder, code, wide, ir_cast(builder, right, DTYPE_FP32));
        return ir_cast(builder, wide, dtype);
    }
    if (dtype == DTYPE_BOOL && (code == IR_ADD || code == IR_SUBTRACT || code == IR_MULTIPLY))
        code = code == IR_MULTIPLY ? IR_AND : IR_XOR;
    return ir_binary(builder, code, left, right);
}

IrValue *lower_compare(Lowering *self, IrPredicate predicate, IrValue *left, IrValue *right) {
    if (self->failed)
        return NULL;
    if (dtype_is_fp8(left->type.dtype)) {
        left = ir_cast(&self->builder, left, DTYPE_FP16);
        right = ir_cast(&self->builder, right, DTYPE_FP16);
    }
    return ir_compare(&self->builder, predicate, left, right);
}

IrValue *lower_pointer_add(Lowering *self, IrValue *pointer, IrValue *offset) {
    if (self->failed)
        return NULL;
    if (offset->type.pointer || dtype_is_float(offset->type.dtype))
        return lower_fail_because(self, "a pointer's offset must be an integer",
                                  "a pointer's offset must be an integer, not %s",
                                  type_describe(self, offset->type));
    IrValue *both[] = {pointer, offset};
    if (!lower_broadcast(self, both, 2))
        return NULL;
    return ir_binary(&self->builder, IR_POINTER_ADD, both[0], both[1]);
}

static bool is_pointer(const PyValue *value) {
    return value_tensor(value) && value_tensor(value)->type.pointer;
}

static IrValue *negate(Lowering *self, IrValue *value) {
    if (self->failed)
        return NULL;
    if (value->type.pointer)
        return lower_fail(self, "cannot negate or subtract a pointer");
    bool flips_sign =
        dtype_is_float(value->type.dtype) && lower_release_has(self, CHANGE_SIGNED_NEGATION);
    IrValue *zero = flips_sign ? ir_float(&self->builder, value->type, -0.0)
                               : ir_constant(&self->builder, value->type, 0);
    return lower_arithmetic(self, IR_SUBTRACT, zero, value);
}

void lower_reads_sign(Lowering *self, const IrValue *value) {
    const IrOp *op = value ? value->op : NULL;
    uint64_t bits;
    if (op && op->code == IR_SUBTRACT && dtype_is_float(value->type.dtype) &&
        ir_constant_bits(op->operands[0], &bits) && !bits)
        lower_meets_change(self, CHANGE_SIGNED_NEGATION);
}

static IrValue *comparison(Lowering *self, IrPredicate predicate, PyValue *left, PyValue *right) {
    IrValue *both[2];
    if (!self->failed && !lower_numbers_are_weak(self, (PyValue *[]){left, right}, 2, false)) {
        left = lower_decay(self, left);
        right = lower_decay(self, right);
    }
    if (!lower_promote(self, left, right, false, both))
        return NULL;
    return lower_compare(self, predicate, both[0], both[1]);
}

// The tensor operand's own signedness picks the kind of shift, not that of the promoted type.
static IrValue *shift_right(Lowering *self, IrValue *const both[2], const IrValue *deciding) {
    DType dtype = both[0]->type.dtype;
    DType working = dtype;
    for (DType other = DTYPE_INT8; other <= DTYPE_UINT64; other++)
        if (dtype_bits(other) == dtype_bits(dtype) &&
            dtype_is_signed(other) == dtype_is_signed(deciding->type.dtype))
            working = other;
    IrValue *value = lower_cast(self, both[0], working);
    value = lower_arithmetic(self, IR_SHIFT_RIGHT, value, lower_cast(self, both[1], working));
    return lower_cast(self, value, dtype);
}

static const struct {
    IrOpcode code; // IR_CONSTANT where tensors lack the operator
    IrPredicate predicate;
    bool needs_integers;
} binary_operators[PY_OP_INVERT + 1] = {
    [PY_OP_ADD] = {.code = IR_ADD},
    [PY_OP_SUBTRACT] = {.code = IR_SUBTRACT},
    [PY_OP_MULTIPLY] = {.code = IR_MULTIPLY},
    [PY_OP_DIVIDE] = {.code = IR_DIVIDE},
    [PY_OP_MODULO] = {.code = IR_REMAINDER},
    [PY_OP_FLOOR_DIVIDE] = {IR_DIVIDE, .needs_integers = true},
    [PY_OP_SHIFT_LEFT] = {IR_SHIFT_LEFT, .needs_integers = true},
    [PY_OP_SHIFT_RIGHT] = {IR_SHIFT_RIGHT, .needs_integers = true},
    [PY_OP_BIT_AND] = {IR_AND, .needs_integers = true},
    [PY_OP_BIT_OR] = {IR_OR, .needs_integers = true},
    [PY_OP_BIT_XOR] = {IR_XOR, .needs_integers = true},
    [PY_OP_EQUAL] = {IR_COMPARE, .predicate = IR_EQUAL},
    [PY_OP_NOT_EQUAL] = {IR_COMPARE, .predicate = IR_NOT_EQUAL},
    [PY_OP_LESS] = {IR_COMPARE, .predicate = IR_LESS},
    [PY_OP_LESS_EQUAL] = {IR_COMPARE, .predicate = IR_LESS_EQUAL},
    [PY_OP_GREATER] = {IR_COMPARE, .predicate = IR_GREATER},
    [PY_OP_GREATER_EQUAL] = {IR_COMPARE, .predicate = IR_GREATER_EQUAL},
};

IrValue *lower_tensor_binary(Lowering *self, PyOperator op, PyValue *left, PyValue *right) {
    IrOpcode code = binary_operators[op].code;
    if (code == IR_CONSTANT)
        return lower_fail_because(self, "a bitwise operator needs integers",
                                  "`%s` needs compile-time operands", py_operator_spelling(op));
    if (code == IR_COMPARE)
        return comparison(self, binary_operators[op].predicate, left, right);
    if (code == IR_ADD && is_pointer(right) && !is_pointer(left))
        return lower_pointer_add(self, value_tensor(right), lower_tensor(self, left));
    if ((code == IR_ADD || code == IR_SUBTRACT) && is_pointer(left)) {
        IrValue *offset = lower_tensor(self, right);
        return lower_pointer_add(self, value_tensor(left),
                                 code == IR_ADD ? offset : negate(self, offset));
    }
    IrValue *both[2];
    if (code == IR_DIVIDE)
        lower_reads_sign(self, value_tensor(right));
    if (!lower_promote(self, left, right, code == IR_DIVIDE || code == IR_REMAINDER, both))
        return NULL;
    DType dtype = both[0]->type.dtype;
    if (binary_operators[op].needs_integers && dtype_is_float(dtype))
        return lower_fail_because(self, "a bitwise operator needs integers",
                                  "`%s` needs integers, not %s and %s", py_operator_spelling(op),
                                  value_describe(self, left), value_describe(self, right));
    if (code == IR_SHIFT_RIGHT)
        return shift_right(self, both, value_tensor(value_tensor(left) ? left : right));
    for (int i = 0; i < 2 && op == PY_OP_DIVIDE && !dtype_is_float(dtype); i++)
        both[i] = lower_cast(self, both[i], DTYPE_FP32);
    return lower_arithmetic(self, code, both[0], both[1]);
}

void lower_check_overflow(Lowering *self, IrValue *result) {
    if (self->failed || !self->checks_overflow || self->frame->is_prelude || !result->op)
        return;
    const IrOp *op = result->op;
    DType dtype = result->type.dtype;
    if ((op->code != IR_ADD && op->code != IR_SUBTRACT && op->code != IR_MULTIPLY) ||
        dtype_is_float(dtype) || dtype_bits(dtype) == 64)
        return;
    IrValue *exact =
        lower_arithmetic(self, op->code, lower_cast(self, op->operands[0], DTYPE_INT64),
                         lower_cast(self, op->operands[1], DTYPE_INT64));
    IrValue *holds = lower_compare(self, IR_EQUAL, exact, lower_cast(self, result, DTYPE_INT64));
    ir_build(&self->builder, IR_ASSERT, &holds, 1, NULL, 0)->attributes.text =
        arena_format(self->builder.function->arena, "%s overflows in %s", dtype_name(dtype),
                     ir_opcode_name(op->code));
}

PyValue *lower_binary(Lowering *self, PyOperator op, PyValue *left, PyValue *right) {
    if (self->failed)
        return NULL;
    bool tests_identity = op == PY_OP_IS || op == PY_OP_IS_NOT;
    bool tests_equality = op == PY_OP_EQUAL || op == PY_OP_NOT_EQUAL;
    PyValue *overloaded = lower_overloaded(self, op, left, right);
    if (overloaded || self->failed)
        return overloaded;
    if (!value_tensor(left) && !value_tensor(right)) {
        if (value_is_sequence(left) && value_is_sequence(right) && !tests_identity) {
            // In a kernel, lists are tuples.
            left = py_sequence(self->py, PY_TUPLE, left->items.items, left->items.count);
            right = py_sequence(self->py, PY_TUPLE, right->items.items, right->items.count);
        }
        return lower_evaluated(self, py_binary(self->py, op, left, right));
    }
    if (tests_identity || (tests_equality && (left->kind == PY_NONE || right->kind == PY_NONE)))
        return py_bool(self->py, (left == right) == (op == PY_OP_IS || op == PY_OP_EQUAL));
    IrValue *result = lower_tensor_binary(self, op, left, right);
    lower_check_overflow(self, result);
    return value_of(self, result);
}

PyValue *lower_unary(Lowering *self, PyOperator op, PyValue *operand) {
    if (self->failed)
        return NULL;
    PyValue *overloaded = lower_overloaded(self, op, operand, NULL);
    if (overloaded || self->failed)
        return overloaded;
    IrValue *value = value_tensor(operand);
    if (!value)
        return lower_evaluated(self, py_unary(self->py, op, operand));
    if (op == PY_OP_PLUS)
        return operand;
    if (op == PY_OP_NEGATE)
        return value_of(self, negate(self, value));
    if (op == PY_OP_NOT)
        value = lower_cast(self, value, DTYPE_BOOL);
    if (value->type.pointer || dtype_is_float(value->type.dtype))
        return lower_fail_because(self, "a bitwise operator needs integers",
                                  "`~` needs integers, not %s", type_describe(self, value->type));
    IrValue *ones =
        ir_integer(&self->builder, value->type, value->type.dtype == DTYPE_BOOL ? 1 : -1);
    return value_of(self, ir_binary(&self->builder, IR_XOR, value, ones));
}
