#include "compiler/passes/passes.h"
#include "compiler/passes/ranges.h"
#include "compiler/passes/rewrite.h"

// Whether the comparison has one answer for all values in the ranges.
static bool decide(IrPredicate predicate, ValueRange left, ValueRange right, bool *answer) {
    if (predicate == IR_GREATER || predicate == IR_LESS_EQUAL)
        return decide(predicate == IR_GREATER ? IR_LESS : IR_GREATER_EQUAL, right, left, answer);
    if (predicate == IR_EQUAL || predicate == IR_NOT_EQUAL) {
        *answer = predicate == IR_NOT_EQUAL;
        return left.high < right.low || right.high < left.low;
    }
    bool always_less = left.high < right.low;
    *answer = always_less == (predicate == IR_LESS);
    return always_less || left.low >= right.high;
}

// `left` is not negative.
static IrValue *divide_natural(IrBuilder *builder, const IrOp *op, ValueRange left,
                               ValueRange right) {
    IrValue *dividend = op->operands[0];
    bool quotient = op->code == IR_DIVIDE;
    int64_t divisor = right.low;
    if (left.high < right.low)
        return quotient ? ir_constant(builder, dividend->type, 0) : dividend;
    if (divisor != right.high || divisor <= 0 || (divisor & (divisor - 1)))
        return NULL;
    int64_t operand = quotient ? __builtin_ctzll((uint64_t)divisor) : divisor - 1;
    return ir_binary(builder, quotient ? IR_SHIFT_RIGHT : IR_AND, dividend,
                     ir_integer(builder, dividend->type, operand));
}

static IrValue *simplify(IrBuilder *builder, const IrOp *op, ValueRange left, ValueRange right) {
    bool answer = false;
    if (op->operands[0]->type.dtype == DTYPE_UINT64 && (left.low < 0 || right.low < 0))
        return NULL;
    if (op->code == IR_COMPARE && decide(op->attributes.predicate, left, right, &answer))
        return ir_constant(builder, op->results[0]->type, answer);
    if ((op->code == IR_DIVIDE || op->code == IR_REMAINDER) && left.low >= 0)
        return divide_natural(builder, op, left, right);
    if (op->code != IR_MINIMUM && op->code != IR_MAXIMUM)
        return NULL;
    if (left.high <= right.low || right.high <= left.low)
        return op->operands[(left.high <= right.low) == (op->code == IR_MAXIMUM)];
    return NULL;
}

void pass_fold_ranges(IrFunction *function) {
    const ValueRange *ranges = ranges_compute(function->arena, function);
    IR_WALK (op, function->body) {
        if (op->operand_count != 2 || !rewrite_is_integer(op->operands[0]->type))
            continue;
        IrBuilder builder = ir_builder_before(function, op);
        IrValue *simpler =
            simplify(&builder, op, ranges[op->operands[0]->id], ranges[op->operands[1]->id]);
        if (simpler) {
            op->results[0]->replacement = simpler;
            ir_remove(op);
        }
    }
    ir_apply_replacements(function);
}
