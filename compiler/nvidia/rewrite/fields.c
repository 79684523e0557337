// Kernels that unpack fields first and arrange them afterwards get the form in which the words are
// arranged, and each element is then shifted out of its own. Only that is decoded two at a time:
//
//     half(interleave(w & 15, w >> 4))             half(interleave(w, w) >> [0, 4, 0, 4, ...] & 15)
//     half(where(is_even, w & 15, w >> 4))    ->   half(w >> where(is_even, 0, 4) & 15)
//     half(reshape(w[:, None] >> s & 15))          half(reshape(w[:, None]) >> reshape(s) & 15)
//
// A signed field q, as in `w << 4 >> 4`, becomes half(q ^ 8) - 8.
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/rewrite.h"

enum { WIDEST_FIELD = 7, DEEPEST_ARRANGEMENT = 12 };

// `width` bits of each word, from the bit that `shifts` gives.
typedef struct {
    IrValue *words;
    IrValue *shifts;
    int width;
    bool is_signed;
    bool is_arranged; // after it was unpacked
} Fields;

// The top bits of the words, after they may have been shifted left.
static bool top_fields(IrBuilder *builder, const IrOp *op, Fields *fields) {
    int64_t right = 0, left = 0;
    IrValue *words = op->operands[0];
    int bits = dtype_bits(words->type.dtype);
    TRY(rewrite_integer_constant(op->operands[1], &right) && right < bits &&
        right >= bits - WIDEST_FIELD);
    if (rewrite_made_by(words, IR_SHIFT_LEFT) &&
        rewrite_integer_constant(words->op->operands[1], &left)) {
        TRY(left >= 0 && left <= right);
        words = words->op->operands[0];
    }
    *fields = (Fields){.words = words,
                       .shifts = ir_integer(builder, words->type, right - left),
                       .width = bits - (int)right,
                       .is_signed = dtype_is_signed(words->type.dtype)};
    return true;
}

static bool masked_fields(IrBuilder *builder, const IrOp *op, Fields *fields) {
    int64_t mask = 0;
    TRY(rewrite_integer_constant(op->operands[1], &mask) && mask > 0 && mask < 1 << WIDEST_FIELD &&
        !(mask & (mask + 1)));
    const IrOp *shift = rewrite_made_by(op->operands[0], IR_SHIFT_RIGHT);
    *fields = (Fields){.words = shift ? shift->operands[0] : op->operands[0],
                       .shifts = shift ? shift->operands[1]
                                       : ir_integer(builder, op->results[0]->type, 0),
                       .width = __builtin_popcountll((uint64_t)mask)};
    return true;
}

// Whether they are one tile, or the same view of one.
static bool are_same(const IrValue *left, const IrValue *right) {
    const IrOp *op = left->op;
    return left == right ||
           (op && (op->code == IR_RESHAPE || op->code == IR_BROADCAST) &&
            rewrite_made_by(right, op->code) && ir_type_equal(left->type, right->type) &&
            are_same(op->operands[0], right->op->operands[0]));
}

static IrValue *viewed(IrBuilder *builder, const IrOp *view, IrValue *tile) {
    IrValue *result = ir_unary(builder, view->code,
                               ir_with_dtype(view->results[0]->type, tile->type.dtype), tile);
    result->op->attributes = view->attributes;
    return result;
}

static bool find_fields(IrBuilder *builder, const IrValue *value, int depth, Fields *fields);

// Of a join or a selection of two fields of the same words.
static bool either_fields(IrBuilder *builder, const IrOp *op, int depth, Fields *fields) {
    IrValue *const *sides = op->operands + (op->code == IR_SELECT);
    Fields other;
    TRY(find_fields(builder, sides[0], depth, fields) &&
        find_fields(builder, sides[1], depth, &other) && are_same(fields->words, other.words) &&
        fields->width == other.width && fields->is_signed == other.is_signed);
    fields->is_arranged = true;
    if (op->code == IR_SELECT) {
        fields->shifts = ir_select(builder, op->operands[0], fields->shifts, other.shifts);
        return true;
    }
    IrType pairs = ir_with_dtype(op->results[0]->type, fields->words->type.dtype), single = pairs;
    single.shape[single.rank - 1] = 1;
    fields->words = ir_spread(builder, ir_unary(builder, IR_RESHAPE, single, fields->words), pairs);
    fields->shifts =
        ir_build_value(builder, IR_JOIN, pairs, (IrValue *[]){fields->shifts, other.shifts}, 2);
    return true;
}

static bool find_fields(IrBuilder *builder, const IrValue *value, int depth, Fields *fields) {
    const IrOp *op = value->op;
    TRY(op && depth < DEEPEST_ARRANGEMENT && value->type.rank && rewrite_is_integer(value->type) &&
        value->type.dtype != DTYPE_BOOL && dtype_bits(value->type.dtype) <= 32);
    switch (op->code) {
    case IR_AND:
        return masked_fields(builder, op, fields);
    case IR_SHIFT_RIGHT:
        return top_fields(builder, op, fields);
    case IR_JOIN:
    case IR_SELECT:
        return either_fields(builder, op, depth + 1, fields);
    case IR_CAST:
        TRY(find_fields(builder, op->operands[0], depth + 1, fields));
        fields->is_arranged = true;
        return !fields->is_signed || dtype_is_signed(value->type.dtype);
    case IR_RESHAPE:
    case IR_PERMUTE:
        TRY(find_fields(builder, op->operands[0], depth + 1, fields));
        fields->words = viewed(builder, op, fields->words);
        fields->shifts = viewed(builder, op, fields->shifts);
        fields->is_arranged = true;
        return true;
    default:
        return false;
    }
}

static IrValue *decoded(IrBuilder *builder, const Fields *fields, DType half) {
    IrType type = fields->words->type;
    IrValue *bits = ir_binary(builder, IR_AND,
                              ir_binary(builder, IR_SHIFT_RIGHT, fields->words, fields->shifts),
                              ir_integer(builder, type, (1 << fields->width) - 1));
    if (!fields->is_signed)
        return ir_cast(builder, bits, half);
    int sign = 1 << (fields->width - 1);
    IrValue *raised =
        ir_cast(builder, ir_binary(builder, IR_XOR, bits, ir_integer(builder, type, sign)), half);
    return ir_binary(builder, IR_SUBTRACT, raised, ir_float(builder, raised->type, sign));
}

bool rewrite_arranged_fields(IrFunction *function) {
    int old_values = function->value_count;
    IR_WALK (op, function->body) {
        DType half = op->code == IR_CAST ? op->results[0]->type.dtype : DTYPE_BOOL;
        IrBuilder builder = ir_builder_before(function, op);
        Fields fields;
        if ((half == DTYPE_FP16 || half == DTYPE_BF16) &&
            find_fields(&builder, op->operands[0], 0, &fields) &&
            (fields.is_arranged || fields.is_signed))
            op->results[0]->replacement = decoded(&builder, &fields, half);
    }
    ir_apply_replacements(function);
    return function->value_count > old_values;
}
