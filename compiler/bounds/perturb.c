#include "compiler/bounds/perturb.h"

#include "compiler/bounds/dependence.h"
#include "compiler/bounds/rewriting.h"
#include "compiler/bounds/shadow.h"

#include <math.h>

// In units of a rounding. An fp32 operation may be an approximate instruction, or fused; and
// another config may round a narrow sum many times as often.
enum { WIDE_AMPLITUDE = 8, NARROW_SUM_AMPLITUDE = 4 };

// Among which a GPU shares out a sum. Each adds its run of terms one after another.
enum { FEWEST_THREADS = 32 };

// Hopper cuts each fp8 product toward zero, at 13 bits below the leading bit of the sum. As shares
// of that: the mean loss, and twice its deviation.
static const double FP8_UNIT = 0x1p-13, FP8_LOSS = 0.36, FP8_SCATTER = 0.85;
static const double TF32_LOSS = 0x1p-11; // the mean, for each operand

typedef struct {
    IrFunction *function;
    PerturbOptions options;
    const unsigned *uses; // by value id, like the next
    bool *feeds_more;     // it is used otherwise than as a final result
    IrValue *seed;
} Perturber;

static IrValue *with_constant(IrBuilder *builder, IrOpcode code, IrValue *left, uint64_t bits) {
    return ir_binary(builder, code, left, ir_constant(builder, left->type, bits));
}

static IrValue *scaled(IrBuilder *builder, IrValue *value, double factor) {
    return ir_binary(builder, IR_MULTIPLY, value, ir_float(builder, value->type, factor));
}

static const double MEAN_DRAW = 1.5; // the mean size of what `draw` gives

// An fp32 of either sign and of a size from 1 to 2, drawn from the value and the seed.
static IrValue *draw(const Perturber *self, IrBuilder *builder, IrValue *value) {
    IrType type = ir_with_dtype(value->type, DTYPE_UINT32);
    IrValue *bits = ir_unary(builder, IR_BITCAST, type, ir_cast(builder, value, DTYPE_FP32));
    bits = ir_binary(builder, IR_XOR, bits, ir_spread(builder, self->seed, type));
    bits = with_constant(builder, IR_MULTIPLY, bits, 0x9e3779b1);
    bits = ir_binary(builder, IR_XOR, bits, with_constant(builder, IR_SHIFT_RIGHT, bits, 15));
    bits = with_constant(builder, IR_MULTIPLY, bits, 0x85ebca6b);
    bits =
        with_constant(builder, IR_OR, with_constant(builder, IR_AND, bits, 0x807fffff), 0x3f800000);
    return ir_unary(builder, IR_BITCAST, ir_with_dtype(type, DTYPE_FP32), bits);
}

// Times 1 + `change`, which keeps zeros and infinities.
static IrValue *changed_by(IrBuilder *builder, IrValue *value, IrValue *change) {
    DType wide = value->type.dtype == DTYPE_FP64 ? DTYPE_FP64 : DTYPE_FP32;
    change = ir_cast(builder, change, wide);
    IrValue *factor = ir_binary(builder, IR_ADD, change, ir_float(builder, change->type, 1));
    return ir_cast(builder, ir_binary(builder, IR_MULTIPLY, ir_cast(builder, value, wide), factor),
                   value->type.dtype);
}

// By `size` on average.
static IrValue *perturbed(const Perturber *self, IrBuilder *builder, IrValue *value, double size) {
    return changed_by(builder, value,
                      scaled(builder, draw(self, builder, value), size / MEAN_DRAW));
}

static bool is_narrow(const IrValue *value) {
    return value_is_float(value) && dtype_bits(value->type.dtype) < 32;
}

static bool is_fp8_dot(const IrOp *op) {
    return op && op->code == IR_DOT && dtype_is_fp8(op->operands[0]->type.dtype);
}

static bool is_narrow_sum(const IrOp *op) {
    if (op->code == IR_ATOMIC)
        return is_narrow(op->operands[1]);
    bool carries = false;
    for (int i = 0; (op->code == IR_FOR || op->code == IR_WHILE) && i < op->result_count; i++) {
        const IrOp *source = flow_of(op, i).sources[1]->op;
        carries |= is_narrow(op->results[i]) && source && source->code != IR_LOAD;
    }
    const IrOp *combiner = ir_plain_combiner(op);
    return carries || ((op->code == IR_DOT || (combiner && combiner->code == IR_ADD)) &&
                       is_narrow(op->results[0]));
}

static IrValue *sign_of(IrBuilder *builder, IrValue *value) {
    value = ir_cast(builder, value, DTYPE_FP32);
    IrValue *zero = ir_float(builder, value->type, 0);
    IrValue *above = ir_cast(builder, ir_compare(builder, IR_GREATER, value, zero), DTYPE_FP32);
    IrValue *below = ir_cast(builder, ir_compare(builder, IR_LESS, value, zero), DTYPE_FP32);
    return ir_cast(builder, ir_binary(builder, IR_SUBTRACT, above, below), DTYPE_FP16);
}

// `sum` holds the products of `dot`, and perhaps earlier ones.
static IrValue *with_fp8_losses(const Perturber *self, IrBuilder *builder, IrValue *sum,
                                const IrOp *dot) {
    IrType type = ir_with_dtype(sum->type, DTYPE_FP32), left = dot->operands[0]->type;
    IrValue *operands[] = {sign_of(builder, dot->operands[0]), sign_of(builder, dot->operands[1]),
                           ir_float(builder, type, 0)};
    IrValue *balance = ir_build_value(builder, IR_DOT, type, operands, 3);
    IrValue *agreeing = ir_binary(builder, IR_MULTIPLY, balance,
                                  ir_cast(builder, sign_of(builder, sum), DTYPE_FP32));
    double scatter = FP8_UNIT * FP8_SCATTER * sqrt(left.shape[left.rank - 1]) / MEAN_DRAW;
    return changed_by(builder, sum,
                      ir_binary(builder, IR_SUBTRACT,
                                scaled(builder, draw(self, builder, sum), scatter),
                                scaled(builder, agreeing, FP8_UNIT * FP8_LOSS)));
}

// The fp8 dot that accumulates into the operation's result, as compilers merge them; or NULL.
static const IrOp *accumulating_dot(const IrOp *op) {
    for (int i = 0; op->code == IR_ADD && i < 2; i++)
        if (is_fp8_dot(op->operands[i]->op))
            return op->operands[i]->op;
    return is_fp8_dot(op) ? op : NULL;
}

static bool rounds(const IrOp *op) {
    const IrOp *combiner = ir_plain_combiner(op);
    switch (op->code) {
    case IR_ADD:
    case IR_SUBTRACT:
    case IR_MULTIPLY:
    case IR_DIVIDE:
    case IR_FMA:
    case IR_DOT:
    case IR_LIBRARY_CALL:
        return true;
    case IR_MATH:
        return op->attributes.math != IR_MATH_FLOOR && op->attributes.math != IR_MATH_CEIL;
    case IR_REDUCE:
    case IR_SCAN:
        return !combiner || (combiner->code != IR_MAXIMUM && combiner->code != IR_MINIMUM);
    default:
        return false;
    }
}

// Such as 0.1, and unlike 3 or 0.5: it fills the last half of its type's digits.
static bool is_rounded_constant(const IrOp *op) {
    DType dtype = op->results[0]->type.dtype;
    return op->code == IR_CONSTANT && is_narrow(op->results[0]) &&
           op->attributes.bits % (1U << (dtype_mantissa_bits(dtype) + 1) / 2) != 0;
}

// 0 if the result is left alone.
static double amplitude_of(const Perturber *self, const IrOp *op, const IrValue *result) {
    double unit = rounding_unit(result->type.dtype);
    if (self->options.ideal)
        return is_rounded_constant(op) ? unit
                                       : rounds(op) * WIDE_AMPLITUDE * rounding_unit(DTYPE_FP32);
    if (!is_narrow(result))
        return rounds(op) * WIDE_AMPLITUDE * unit;
    return rounds(op) * (is_narrow_sum(op) ? NARROW_SUM_AMPLITUDE : 1) * unit;
}

static bool steers(const Perturber *self, const IrValue *value) {
    return self->uses[value->id] & (USE_ADDRESS | USE_MASK);
}

static void perturb_results(const Perturber *self, IrOp *op) {
    IrBuilder builder = builder_after(self->function, op);
    const IrOp *dot = self->options.ideal ? NULL : accumulating_dot(op);
    for (int i = 0; i < op->result_count; i++) {
        const IrValue *result = op->results[i];
        double size =
            value_is_float(result) && !steers(self, result) ? amplitude_of(self, op, result) : 0;
        if (size == 0)
            continue;
        IrValue *old = value_detach(self->function, &op->results[i]);
        IrValue *value = perturbed(self, &builder, op->results[i], size);
        old->replacement = dot ? with_fp8_losses(self, &builder, value, dot) : value;
    }
}

static void perturb_operand(const Perturber *self, IrOp *op, int index, double size) {
    IrBuilder builder = ir_builder_before(self->function, op);
    op->operands[index] = perturbed(self, &builder, op->operands[index], size);
}

static void cut_to_tf32(const Perturber *self, IrOp *op) {
    IrBuilder builder = ir_builder_before(self->function, op);
    for (int i = 0; i < 2; i++) {
        IrValue *change =
            scaled(&builder, draw(self, &builder, op->operands[i]), TF32_LOSS / MEAN_DRAW);
        change =
            ir_binary(&builder, IR_SUBTRACT, change, ir_float(&builder, change->type, TF32_LOSS));
        op->operands[i] = changed_by(&builder, op->operands[i], change);
    }
}

static void perturb_operands(const Perturber *self, IrOp *op) {
    if (op->result_count != 1 || !op->operand_count || steers(self, op->results[0]))
        return;
    const IrValue *operand = op->operands[0], *result = op->results[0];
    const IrOp *combiner = ir_plain_combiner(op);
    if (self->options.ideal) {
        if (op->code == IR_BITCAST && value_is_float(operand))
            perturb_operand(self, op, 0, 2 * rounding_unit(operand->type.dtype));
    } else if (op->code == IR_CAST && value_is_float(operand) && is_narrow(result)) {
        if (operand->type.dtype != result->type.dtype && self->feeds_more[result->id] &&
            dtype_bits(operand->type.dtype) > 8)
            perturb_operand(self, op, 0, rounding_unit(result->type.dtype));
    } else if (op->code == IR_DOT && operand->type.dtype == DTYPE_FP32) {
        if (op->attributes.precision == IR_PRECISION_TF32)
            cut_to_tf32(self, op);
    } else if (op->code == IR_ATOMIC && is_narrow(result)) {
        perturb_operand(self, op, 1, NARROW_SUM_AMPLITUDE * rounding_unit(result->type.dtype));
    } else if (combiner && combiner->code == IR_ADD && value_is_float(operand)) {
        // A sum's error follows its terms, which may be far larger than itself.
        double run = operand->type.shape[op->attributes.axis] / (double)FEWEST_THREADS;
        double amplitude = is_narrow(operand) ? fmax(1, sqrt(run) / 2) : WIDE_AMPLITUDE;
        perturb_operand(self, op, 0, amplitude * rounding_unit(operand->type.dtype));
    }
}

// Each addition rounds the total in memory, which may be far larger than the term, and the order
// of additions changes between launches. So a second one moves the total by about a last place.
static void perturb_atomic_total(const Perturber *self, IrOp *op) {
    if (self->options.ideal || op->code != IR_ATOMIC || op->attributes.atomic != IR_ATOMIC_ADD ||
        !is_narrow(op->results[0]) || steers(self, op->results[0]))
        return;
    IrBuilder builder = builder_after(self->function, op);
    IrValue *total = op->results[0];
    IrValue *share =
        scaled(&builder, draw(self, &builder, total), rounding_unit(total->type.dtype) / MEAN_DRAW);
    IrValue *change = ir_binary(&builder, IR_MULTIPLY, ir_cast(&builder, total, DTYPE_FP32), share);
    IrValue *operands[] = {op->operands[0], ir_cast(&builder, change, total->type.dtype),
                           op->operand_count > 2 ? op->operands[2] : NULL};
    ir_build(&builder, IR_ATOMIC, operands, op->operand_count, &total->type, 1)->attributes =
        op->attributes;
}

static void perturb_block(const Perturber *self, const IrBlock *block) {
    for (IrOp *op = block->first, *next; op; op = next) {
        next = op->next;
        for (int i = 0; op_has_flow(op) && i < op->block_count; i++)
            perturb_block(self, op->blocks[i]);
        perturb_operands(self, op);
        perturb_results(self, op);
        perturb_atomic_total(self, op);
    }
}

static bool *find_feeding(const IrFunction *function, const Origins *origins, StorageSet reread) {
    bool *feeds = ARENA_ARRAY(function->arena, bool, function->value_count);
    IR_WALK (op, function->body) {
        bool final = op->code == IR_STORE && !(origins->of_value[op->operands[0]->id] & reread);
        for (int i = 0; !final && i < op->operand_count; i++)
            feeds[op->operands[i]->id] = true;
    }
    return feeds;
}

Argument *perturb_roundings(IrFunction *function, Arguments *arguments, PerturbOptions options,
                            Error *error) {
    static const char name[] = "seed of the perturbation";
    Arena *arena = function->arena;
    Origins origins;
    if (!origins_find(arena, function, *arguments, &origins, error))
        return NULL;
    Perturber self = {function, options, dependence_find(arena, function),
                      find_feeding(function, &origins, options.reread), NULL};
    IrValue *seed =
        ir_add_parameter(function, (Parameter){.name = name, .dtype = DTYPE_INT32, .divisor = 1});
    const IrOp *first = function->body->first;
    IrBuilder start = {function, function->body, function->body->first,
                       first ? first->location : (IrLocation){0}};
    IrBlock original = *function->body; // without what is put before it
    self.seed = with_constant(&start, IR_MULTIPLY, ir_cast(&start, seed, DTYPE_UINT32), 0xc2b2ae35);
    perturb_block(&self, &original);
    ir_apply_replacements(function);

    Argument *items = ARENA_ARRAY(arena, Argument, arguments->count + 1);
    for (int i = 0; i < arguments->count; i++)
        items[i] = arguments->items[i];
    items[arguments->count] = (Argument){.name = name, .kind = ARGUMENT_INTEGER};
    *arguments = (Arguments){items, arguments->count + 1};
    return &items[arguments->count - 1];
}

// A comparison with a constant usually joins two pieces that meet there, as in a softplus.
static bool may_jump(const IrOp *op) {
    uint64_t bits;
    if (!op->operand_count || !op->result_count || !value_is_float(op->operands[0]))
        return false;
    if (op->code == IR_COMPARE)
        return !ir_constant_bits(op->operands[0], &bits) &&
               !ir_constant_bits(op->operands[1], &bits);
    if (op->code == IR_MATH)
        return !rounds(op);
    return op->code == IR_REMAINDER ||
           (ir_is_elementwise(op->code) && !value_is_float(op->results[0]));
}

bool perturb_may_miss(const IrFunction *function) {
    IR_WALK (op, function->body) {
        if (may_jump(op) || is_narrow_sum(op))
            return true;
    }
    return false;
}
