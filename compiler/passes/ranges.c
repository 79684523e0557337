#include "compiler/passes/ranges.h"

#include "compiler/passes/rewrite.h"

// Holds the sum or product of any two bounds.
typedef __int128 Wide;

static Wide lesser(Wide left, Wide right) {
    return left < right ? left : right;
}

static Wide greater(Wide left, Wide right) {
    return left > right ? left : right;
}

static ValueRange whole(IrType type) {
    int bits = dtype_bits(type.dtype);
    if (!rewrite_is_integer(type) || bits == 64)
        return (ValueRange){INT64_MIN, INT64_MAX, 0};
    if (dtype_is_signed(type.dtype))
        return (ValueRange){-(INT64_C(1) << (bits - 1)), (INT64_C(1) << (bits - 1)) - 1, 0};
    return (ValueRange){0, (INT64_C(1) << bits) - 1, 0};
}

// The range of a result that is within these bounds before it wraps to `type`.
static ValueRange wrapped(IrType type, Wide low, Wide high, Wide zero_bits) {
    ValueRange range = whole(type);
    if (low >= (dtype_is_signed(type.dtype) ? range.low : 0) && high <= range.high)
        range = (ValueRange){(int64_t)low, (int64_t)high, 0};
    range.zero_bits = (int)lesser(zero_bits, dtype_bits(type.dtype) - 1);
    range.high &= (int64_t)(UINT64_MAX << range.zero_bits);
    range.low = (int64_t)lesser(range.low, range.high);
    return range;
}

static ValueRange either(IrType type, ValueRange a, ValueRange b) {
    return wrapped(type, lesser(a.low, b.low), greater(a.high, b.high),
                   lesser(a.zero_bits, b.zero_bits));
}

static ValueRange product(IrType type, ValueRange a, ValueRange b) {
    Wide corners[] = {(Wide)a.low * b.low, (Wide)a.low * b.high, (Wide)a.high * b.low,
                      (Wide)a.high * b.high};
    return wrapped(type, lesser(lesser(corners[0], corners[1]), lesser(corners[2], corners[3])),
                   greater(greater(corners[0], corners[1]), greater(corners[2], corners[3])),
                   a.zero_bits + b.zero_bits);
}

// These rules need both sides not to be negative.
static ValueRange of_naturals(IrOpcode code, IrType type, ValueRange a, ValueRange b) {
    int common_zeros = (int)lesser(a.zero_bits, b.zero_bits);
    bool small_shift = b.high < dtype_bits(type.dtype) - 1;
    if (code == IR_DIVIDE && b.low > 0)
        return wrapped(type, a.low / b.high, a.high / b.low, 0);
    if (code == IR_REMAINDER && b.low > 0)
        return wrapped(type, 0, lesser(a.high, b.high - 1), common_zeros);
    if (code == IR_SHIFT_RIGHT && small_shift)
        return wrapped(type, a.low >> b.high, a.high >> b.low, 0);
    if (code == IR_SHIFT_LEFT && small_shift)
        return wrapped(type, (Wide)a.low << b.low, (Wide)a.high << b.high, a.zero_bits + b.low);
    if (code == IR_OR || code == IR_XOR)
        return wrapped(type, 0, UINT64_MAX >> __builtin_clzll((uint64_t)(a.high | b.high | 1)),
                       common_zeros);
    return whole(type);
}

static ValueRange of_binary(IrOpcode code, IrType type, ValueRange a, ValueRange b) {
    int common_zeros = (int)lesser(a.zero_bits, b.zero_bits);
    if (code == IR_AND && (a.low >= 0 || b.low >= 0))
        return wrapped(type, 0, lesser(a.low >= 0 ? a.high : b.high, b.low >= 0 ? b.high : a.high),
                       greater(a.zero_bits, b.zero_bits));
    if (type.dtype == DTYPE_UINT64 && (a.low < 0 || b.low < 0))
        return whole(type);
    switch (code) {
    case IR_ADD:
        return wrapped(type, (Wide)a.low + b.low, (Wide)a.high + b.high, common_zeros);
    case IR_SUBTRACT:
        return wrapped(type, (Wide)a.low - b.high, (Wide)a.high - b.low, common_zeros);
    case IR_MULTIPLY:
        return product(type, a, b);
    case IR_MINIMUM:
        return wrapped(type, lesser(a.low, b.low), lesser(a.high, b.high), common_zeros);
    case IR_MAXIMUM:
        return wrapped(type, greater(a.low, b.low), greater(a.high, b.high), common_zeros);
    default:
        return a.low >= 0 && b.low >= 0 ? of_naturals(code, type, a, b) : whole(type);
    }
}

static ValueRange of_result(const ValueRange *ranges, const IrOp *op, IrType type) {
    ValueRange in[3] = {0};
    for (int i = 0; i < op->operand_count && i < COUNT_OF(in); i++)
        in[i] = ranges[op->operands[i]->id];
    switch (op->code) {
    case IR_CONSTANT: {
        int64_t value = dtype_to_integer(type.dtype, op->attributes.bits);
        return wrapped(type, value, value, value ? __builtin_ctzll((uint64_t)value) : 64);
    }
    case IR_PROGRAM_ID:
    case IR_NUM_PROGRAMS: {
        int extra = op->code == IR_NUM_PROGRAMS;
        return wrapped(type, extra, (op->attributes.axis ? 65535 : INT32_MAX) - 1 + extra, 0);
    }
    case IR_RANGE:
        return wrapped(type, 0, type.shape[0] - 1, 0);
    case IR_SPLAT:
    case IR_BROADCAST:
    case IR_RESHAPE:
    case IR_PERMUTE:
    case IR_SPLIT:
    case IR_GATHER:
    case IR_HINT:
        return in[0];
    case IR_JOIN:
        return either(type, in[0], in[1]);
    case IR_SELECT:
        return either(type, in[1], in[2]);
    case IR_CAST:
        if (!rewrite_is_integer(op->operands[0]->type) || type.dtype == DTYPE_BOOL)
            return whole(type);
        return wrapped(type, in[0].low, in[0].high, in[0].zero_bits);
    default:
        if (!ir_is_elementwise(op->code) || op->operand_count != 2 || op->code == IR_COMPARE)
            return whole(type);
        return of_binary(op->code, type, in[0], in[1]);
    }
}

static ValueRange of_loop_index(const ValueRange *ranges, const IrOp *loop) {
    ValueRange first = ranges[loop->operands[0]->id];
    ValueRange limit = ranges[loop->operands[1]->id];
    ValueRange step = ranges[loop->operands[2]->id];
    return wrapped(loop->operands[0]->type, first.low, greater(first.low, (Wide)limit.high - 1),
                   lesser(first.zero_bits, step.zero_bits));
}

static ValueRange of_parameter(const Parameter *parameter, IrType type) {
    ValueRange range = whole(type);
    if (!rewrite_is_integer(type) || type.dtype == DTYPE_UINT64)
        return range;
    return wrapped(type, parameter->non_negative ? 0 : range.low, range.high,
                   __builtin_ctz((unsigned)parameter->divisor));
}

ValueRange *ranges_compute(Arena *arena, const IrFunction *function) {
    ValueRange *ranges = ARENA_ARRAY(arena, ValueRange, function->value_count);
    for (int i = 0; i < function->body->argument_count; i++) {
        const IrValue *argument = function->body->arguments[i];
        ranges[argument->id] = of_parameter(&function->parameters[i], argument->type);
    }
    IR_WALK (op, function->body) {
        for (int i = 0; i < op->result_count; i++) {
            IrType type = op->results[i]->type;
            ranges[op->results[i]->id] =
                rewrite_is_integer(type) ? of_result(ranges, op, type) : whole(type);
        }
        for (int b = 0; b < op->block_count; b++)
            for (int i = 0; i < op->blocks[b]->argument_count; i++)
                ranges[op->blocks[b]->arguments[i]->id] = whole(op->blocks[b]->arguments[i]->type);
        if (op->code == IR_FOR && op->operands[0]->type.dtype != DTYPE_UINT64)
            ranges[op->blocks[0]->arguments[0]->id] = of_loop_index(ranges, op);
    }
    return ranges;
}
