// Kernels that unpack fields first repeat each word once for every field, in one of two ways. Both
// become a broadcast of a compact tile, which the planner can follow:
//
//     tl.interleave(words, words)
//     tl.load(words + k // 2)        whose addresses are neither constant nor contiguous along k
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/axis_facts.h"
#include "compiler/passes/rewrite.h"

enum { MOST_STEPS = 256 };

typedef struct {
    const AxisFacts *facts;
    IrBuilder builder;
    int steps;
    bool counts; // an index was found that counts the repeated elements
} Sampling;

static IrType with_side(IrType type, int axis, int side) {
    type.shape[axis] = side;
    return type;
}

// Each element `times` over, along `axis`.
static IrValue *repeated(IrBuilder *builder, IrValue *value, int axis, int times) {
    IrType split = value->type;
    for (int i = split.rank++; i > axis + 1; i--)
        split.shape[i] = split.shape[i - 1];
    IrValue *columns = ir_unary(builder, IR_RESHAPE, with_side(split, axis + 1, 1), value);
    return ir_spread(builder, columns, with_side(split, axis + 1, times));
}

// 0, 1, 2, ... along `axis`.
static IrValue *counting(IrBuilder *builder, IrType type, int axis) {
    IrType vector = ir_with_shape(ir_scalar_type(DTYPE_INT32), 1, &type.shape[axis]);
    IrValue *range =
        ir_cast(builder, ir_build_value(builder, IR_RANGE, vector, NULL, 0), type.dtype);
    IrType line = type;
    for (int i = 0; i < type.rank; i++)
        line.shape[i] = i == axis ? type.shape[i] : 1;
    return ir_spread(builder, ir_unary(builder, IR_RESHAPE, line, range), type);
}

// Whether it is `x // stride`, for an x that counts along the whole axis.
static bool divides_by(const Sampling *sampling, const IrOp *op, int axis, int stride) {
    int64_t amount = 0;
    TRY(op->code == IR_SHIFT_RIGHT || op->code == IR_DIVIDE);
    TRY(rewrite_integer_constant(op->operands[1], &amount));
    TRY(amount == (op->code == IR_DIVIDE ? stride : __builtin_ctz((unsigned)stride)));
    const IrValue *value = op->results[0];
    return sampling->facts[value->id].constancy[axis] == stride &&
           sampling->facts[op->operands[0]->id].unhinted_contiguity[axis] ==
               value->type.shape[axis];
}

// The operand's axis that a reshape leaves as `axis`, or -1.
static int source_axis(const IrOp *reshape, int axis) {
    IrType from = reshape->operands[0]->type, to = reshape->results[0]->type;
    int before = 1;
    for (int i = 0; i < axis; i++)
        before *= to.shape[i];
    for (int i = 0, count = 1; i < from.rank; count *= from.shape[i++])
        if (count == before && from.shape[i] == to.shape[axis])
            return i;
    return -1;
}

// Every `stride`th element along `axis`; NULL unless arithmetic on indices gives them.
static IrValue *sampled(Sampling *sampling, IrValue *value, int axis, int stride) {
    IrBuilder *builder = &sampling->builder;
    if (!value->type.rank || value->type.shape[axis] == 1)
        return value;
    const IrOp *op = value->op;
    IrType type = with_side(value->type, axis, value->type.shape[axis] / stride);
    if (!op || ++sampling->steps > MOST_STEPS)
        return NULL;
    if (op->code == IR_RANGE)
        return ir_binary(builder, IR_MULTIPLY, counting(builder, type, 0),
                         ir_integer(builder, type, stride));
    if (type.shape[axis] > 1 && divides_by(sampling, op, axis, stride)) {
        IrValue *first = sampled(sampling, value, axis, value->type.shape[axis]);
        sampling->counts = true;
        return first ? ir_binary(builder, IR_ADD, ir_spread(builder, first, type),
                                 counting(builder, type, axis))
                     : NULL;
    }
    int from = op->code == IR_RESHAPE ? source_axis(op, axis) : axis;
    bool is_plain = ir_is_elementwise(op->code) && op->code != IR_HINT;
    if (from < 0 ||
        !(is_plain || op->code == IR_RESHAPE || op->code == IR_BROADCAST || op->code == IR_SPLAT))
        return NULL;
    IrValue **operands = ARENA_ARRAY(builder->function->arena, IrValue *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++) {
        operands[i] = sampled(sampling, op->operands[i], from, stride);
        if (!operands[i])
            return NULL;
    }
    IrValue *result = ir_build_value(builder, op->code, type, operands, op->operand_count);
    result->op->attributes = op->attributes;
    return result;
}

static IrValue *compact_load(const AxisFacts *facts, IrFunction *function, IrOp *load, int axis) {
    IrType type = load->results[0]->type;
    int times = type.shape[axis];
    for (int i = 0; i < load->operand_count; i++) {
        int constancy = facts[load->operands[i]->id].constancy[axis];
        times = constancy < times ? constancy : times;
    }
    if (times == 1 || times == type.shape[axis])
        return NULL;
    Sampling sampling = {.facts = facts, .builder = ir_builder_before(function, load)};
    IrValue *operands[3];
    for (int i = 0; i < load->operand_count; i++) {
        operands[i] = sampled(&sampling, load->operands[i], axis, times);
        if (!operands[i] || !sampling.counts)
            return NULL;
    }
    IrValue *words =
        ir_build_value(&sampling.builder, IR_LOAD, with_side(type, axis, type.shape[axis] / times),
                       operands, load->operand_count);
    words->op->attributes = load->attributes;
    return ir_unary(&sampling.builder, IR_RESHAPE, type,
                    repeated(&sampling.builder, words, axis, times));
}

static bool is_scattered(const AxisFacts *facts, const IrOp *load) {
    const IrValue *pointers = load->operands[0];
    for (int axis = 0; axis < pointers->type.rank; axis++)
        TRY(facts[pointers->id].contiguity[axis] == 1);
    return pointers->type.rank < IR_MAX_RANK && !load->attributes.is_volatile;
}

bool rewrite_repeats(IrFunction *function) {
    const AxisFacts *facts = axis_facts_compute(function->arena, function);
    int old_values = function->value_count;
    IR_WALK (op, function->body) {
        IrValue *result = op->result_count ? op->results[0] : NULL;
        if (op->code == IR_JOIN && op->operands[0] == op->operands[1] && result->type.rank > 1) {
            IrBuilder builder = ir_builder_before(function, op);
            result->replacement = repeated(&builder, op->operands[0], result->type.rank - 2, 2);
        } else if (op->code == IR_LOAD && is_scattered(facts, op)) {
            for (int axis = 0; axis < result->type.rank && !result->replacement; axis++)
                result->replacement = compact_load(facts, function, op, axis);
        }
    }
    ir_apply_replacements(function);
    return function->value_count > old_values;
}
