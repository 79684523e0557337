// One forward sweep. Each rule returns the value that replaces an operation's result, or NULL, and
// what a rule builds is folded in turn, so operands are always in their final form.
#include "compiler/passes/constants.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

static IrValue *simplify(IrFunction *function, IrOp *op);

// Folds a value that a rule has just built.
static IrValue *folded(IrBuilder *builder, IrValue *value) {
    IrValue *simpler = simplify(builder->function, value->op);
    if (!simpler)
        return value;
    ir_remove(value->op);
    return simpler;
}

static IrValue *spread(IrBuilder *builder, IrValue *value, IrType like) {
    return ir_same_shape(value->type, like) ? value
                                            : folded(builder, ir_spread(builder, value, like));
}

// `op` again, on operands of another shape.
static IrValue *repeat(IrBuilder *builder, const IrOp *op, IrValue *const *operands, IrType shape) {
    IrType type = ir_with_shape(op->results[0]->type, shape.rank, shape.shape);
    IrValue *value = ir_build_value(builder, op->code, type, operands, op->operand_count);
    value->op->attributes = op->attributes;
    return folded(builder, value);
}

// Views

// If `to` differs from the broadcast's shape only by sides of 1, broadcasts after reshaping.
static IrValue *reshape_broadcast(IrBuilder *builder, const IrOp *broadcast, IrType to) {
    IrValue *source = broadcast->operands[0];
    IrType from = broadcast->results[0]->type;
    IrType small = to;
    int next = 0;
    for (int axis = 0; axis < to.rank; axis++) {
        if (to.shape[axis] == 1)
            continue;
        while (from.shape[next] == 1)
            next++;
        if (from.shape[next] != to.shape[axis])
            return NULL;
        small.shape[axis] = source->type.shape[next++];
    }
    return spread(builder, folded(builder, ir_unary(builder, IR_RESHAPE, small, source)), to);
}

static IrValue *simplify_permute(IrBuilder *builder, IrOp *op) {
    IrValue *source = op->operands[0];
    IrType type = op->results[0]->type;
    int *order = op->attributes.order;
    const IrOp *inner = rewrite_made_by(source, IR_PERMUTE);
    if (inner) {
        source = op->operands[0] = inner->operands[0];
        for (int axis = 0; axis < type.rank; axis++)
            order[axis] = inner->attributes.order[order[axis]];
    }
    int previous = -1;
    bool moves = false;
    for (int axis = 0; axis < type.rank; axis++) {
        if (type.shape[axis] > 1) {
            moves = moves || order[axis] < previous;
            previous = order[axis];
        }
    }
    if (!moves)
        return folded(builder, ir_unary(builder, IR_RESHAPE, type, source));
    if (!rewrite_made_by(source, IR_BROADCAST))
        return NULL;
    IrValue *core = source->op->operands[0];
    IrType small = type;
    for (int axis = 0; axis < type.rank; axis++)
        small.shape[axis] = core->type.shape[order[axis]];
    return spread(builder, repeat(builder, op, &core, small), type);
}

static IrValue *simplify_view(IrBuilder *builder, IrOp *op) {
    IrValue *source = op->operands[0];
    IrType type = op->results[0]->type;
    if (rewrite_made_by(source, IR_SPLAT))
        return spread(builder, source->op->operands[0], type);
    if (op->code == IR_PERMUTE)
        return simplify_permute(builder, op);
    if (source->type.rank == 0 || ir_same_shape(source->type, type))
        return spread(builder, source, type);
    if (rewrite_made_by(source, op->code))
        return repeat(builder, op, source->op->operands, type);
    if (rewrite_made_by(source, IR_BROADCAST))
        return reshape_broadcast(builder, source->op, type);
    return NULL;
}

// Elementwise operations

static IrValue *before_spreading(IrValue *value) {
    bool is_spread = rewrite_made_by(value, IR_SPLAT) || rewrite_made_by(value, IR_BROADCAST);
    return is_spread ? value->op->operands[0] : value;
}

// Does the work on the smallest shape that holds every operand, and spreads the result.
static IrValue *shrink(IrBuilder *builder, const IrOp *op) {
    IrType type = op->results[0]->type;
    IrType small = ir_element_type(type);
    for (int i = 0; i < op->operand_count; i++) {
        IrType core = before_spreading(op->operands[i])->type;
        if (core.rank)
            small.rank = core.rank;
        for (int axis = 0; axis < core.rank; axis++)
            if (core.shape[axis] > small.shape[axis])
                small.shape[axis] = core.shape[axis];
    }
    if (ir_same_shape(small, type))
        return NULL;
    IrValue **operands = ARENA_ARRAY(builder->function->arena, IrValue *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = spread(builder, before_spreading(op->operands[i]), small);
    return spread(builder, repeat(builder, op, operands, small), type);
}

// Only those that hold for every float, infinities, NaN and -0.0 included.
static IrValue *float_identity(const IrOp *op, uint64_t right) {
    DType dtype = op->results[0]->type.dtype;
    bool scales = op->code == IR_MULTIPLY || op->code == IR_DIVIDE;
    bool is_identity = (scales && right == dtype_from_double(dtype, 1.0)) ||
                       (op->code == IR_ADD && right == dtype_from_double(dtype, -0.0)) ||
                       (op->code == IR_SUBTRACT && right == 0);
    return is_identity ? op->operands[0] : NULL;
}

static IrValue *integer_identity(IrBuilder *builder, const IrOp *op, uint64_t right) {
    IrValue *left = op->operands[0];
    bool all_ones = right == UINT64_MAX >> (64 - dtype_bits(op->operands[1]->type.dtype));
    switch (op->code) {
    case IR_ADD:
    case IR_SUBTRACT:
    case IR_POINTER_ADD:
    case IR_XOR:
    case IR_SHIFT_LEFT:
    case IR_SHIFT_RIGHT:
        return right == 0 ? left : NULL;
    case IR_MULTIPLY:
        return right == 1 ? left : right == 0 ? op->operands[1] : NULL;
    case IR_DIVIDE:
        return right == 1 ? left : NULL;
    case IR_REMAINDER:
        return right == 1 ? ir_constant(builder, left->type, 0) : NULL;
    case IR_AND:
        return all_ones ? left : right == 0 ? op->operands[1] : NULL;
    case IR_OR:
        return right == 0 ? left : all_ones ? op->operands[1] : NULL;
    default:
        return NULL;
    }
}

// (x + 3) + 4 is x + 7, and (x + 4) - 1 is x + 3.
static IrValue *gather_constants(IrBuilder *builder, const IrOp *op) {
    IrOpcode code = op->code == IR_SUBTRACT ? IR_ADD : op->code;
    const IrOp *inner = rewrite_made_by(op->operands[0], code);
    uint64_t bits = 0;
    if ((code != IR_ADD && code != IR_MULTIPLY) || !inner ||
        !ir_constant_bits(inner->operands[1], &bits))
        return NULL;
    IrValue *both =
        folded(builder, ir_binary(builder, op->code, inner->operands[1], op->operands[1]));
    return folded(builder, ir_binary(builder, code, inner->operands[0], both));
}

// ~(a >= b) is a < b for integers, and analyses look for comparisons in masks.
static IrValue *invert_comparison(IrBuilder *builder, const IrOp *op, uint64_t right) {
    static const IrPredicate opposites[] = {
        [IR_EQUAL] = IR_NOT_EQUAL,    [IR_NOT_EQUAL] = IR_EQUAL,    [IR_LESS] = IR_GREATER_EQUAL,
        [IR_LESS_EQUAL] = IR_GREATER, [IR_GREATER] = IR_LESS_EQUAL, [IR_GREATER_EQUAL] = IR_LESS};
    const IrOp *compare = rewrite_made_by(op->operands[0], IR_COMPARE);
    if (op->code != IR_XOR || !right || !compare || !rewrite_is_integer(compare->operands[0]->type))
        return NULL;
    return ir_compare(builder, opposites[compare->attributes.predicate], compare->operands[0],
                      compare->operands[1]);
}

static IrValue *simplify_binary(IrBuilder *builder, IrOp *op) {
    uint64_t bits = 0;
    IrValue *left = op->operands[0];
    if (ir_opcode_traits(op->code) & IR_TRAIT_COMMUTES && ir_constant_bits(left, &bits)) {
        op->operands[0] = op->operands[1];
        op->operands[1] = left;
    }
    bool is_integer = rewrite_is_integer(op->operands[1]->type);
    if (is_integer && op->operands[0] == op->operands[1]) {
        if (op->code == IR_SUBTRACT || op->code == IR_XOR)
            return ir_constant(builder, left->type, 0);
        if (op->code == IR_AND || op->code == IR_OR)
            return left;
    }
    if (!ir_constant_bits(op->operands[1], &bits))
        return NULL;
    if (!is_integer)
        return float_identity(op, bits);
    IrValue *same = integer_identity(builder, op, bits);
    same = same ? same : invert_comparison(builder, op, bits);
    return same ? same : gather_constants(builder, op);
}

static bool widens_exactly(DType from, DType to) {
    if (dtype_is_float(from) || dtype_is_float(to))
        return dtype_is_float(from) && dtype_is_float(to) && dtype_bits(from) >= 16 &&
               dtype_bits(to) > dtype_bits(from);
    return dtype_bits(to) > dtype_bits(from) && (dtype_is_signed(to) || !dtype_is_signed(from));
}

static IrValue *simplify_conversion(IrBuilder *builder, const IrOp *op) {
    IrValue *source = op->operands[0];
    IrType type = op->results[0]->type;
    if (ir_type_equal(source->type, type))
        return source;
    const IrOp *inner = rewrite_made_by(source, op->code);
    if (!inner)
        return NULL;
    DType first = inner->operands[0]->type.dtype;
    bool undoes = first == type.dtype;
    bool all_integers = rewrite_is_integer(source->type) && rewrite_is_integer(type);
    if (op->code == IR_BITCAST ||
        (widens_exactly(first, source->type.dtype) && (undoes || all_integers)))
        return repeat(builder, op, inner->operands, type);
    return NULL;
}

// Whether two integers are worked out alike, as a descriptor's strides are wherever it is made.
static bool same_arithmetic(IrValue *first, IrValue *second, int depth) {
    enum { DEEPEST = 4 };
    const IrOp *left = rewrite_resolve(first)->op, *right = rewrite_resolve(second)->op;
    if (rewrite_resolve(first) == rewrite_resolve(second))
        return true;
    TRY(left && right && depth < DEEPEST && left->code == right->code && first->type.rank == 0 &&
        rewrite_is_integer(first->type) && ir_type_equal(first->type, second->type));
    for (int i = 0; i < left->operand_count && i < right->operand_count; i++)
        TRY(same_arithmetic(left->operands[i], right->operands[i], depth + 1));
    return left->code == IR_CONSTANT ? left->attributes.bits == right->attributes.bits
                                     : left->code == IR_CAST || left->code == IR_MULTIPLY;
}

static IrValue *simplify_select(const IrOp *op) {
    uint64_t condition = 0;
    if (ir_constant_bits(op->operands[0], &condition))
        return op->operands[condition ? 1 : 2];
    return same_arithmetic(op->operands[1], op->operands[2], 0) ? op->operands[1] : NULL;
}

static IrValue *simplify_elementwise(IrBuilder *builder, IrOp *op) {
    uint64_t bits = 0;
    if (constants_evaluate(op, &bits))
        return ir_constant(builder, op->results[0]->type, bits);
    // A hint has a value for each axis of its operand, so it cannot move to another shape.
    if (op->code == IR_HINT)
        return NULL;
    IrValue *simpler = NULL;
    if (op->code == IR_SELECT)
        simpler = simplify_select(op);
    else if (op->code == IR_CAST || op->code == IR_BITCAST)
        simpler = simplify_conversion(builder, op);
    else if (op->operand_count == 2 && op->code != IR_COMPARE && op->code != IR_LIBRARY_CALL)
        simpler = simplify_binary(builder, op);
    return simpler ? simpler : shrink(builder, op);
}

static IrValue *simplify(IrFunction *function, IrOp *op) {
    IrBuilder builder = ir_builder_before(function, op);
    if (ir_is_elementwise(op->code))
        return simplify_elementwise(&builder, op);
    if (op->code == IR_BROADCAST || op->code == IR_RESHAPE || op->code == IR_PERMUTE)
        return simplify_view(&builder, op);
    if (op->code == IR_RANGE && op->results[0]->type.shape[0] == 1)
        return ir_constant(&builder, op->results[0]->type, 0);
    return NULL;
}

// Statements

static void replace(IrOp *op, IrValue *const *values) {
    for (int i = 0; i < op->result_count; i++)
        op->results[i]->replacement = values[i];
    ir_remove(op);
}

static void fold_mask(IrFunction *function, IrOp *op) {
    int position = op->code == IR_LOAD ? 1 : 2;
    uint64_t mask = 0;
    if (op->operand_count <= position || !ir_constant_bits(op->operands[position], &mask))
        return;
    IrBuilder builder = ir_builder_before(function, op);
    if (mask)
        op->operand_count = position;
    else if (op->code == IR_LOAD)
        replace(op, &op->operands[2]);
    else if (op->code == IR_STORE)
        ir_remove(op);
    else
        replace(op, (IrValue *[]){ir_constant(&builder, op->results[0]->type, 0)});
}

static void fold_block(IrFunction *function, IrBlock *block);

// Runs `block` once in place of `op`.
static void inline_block(IrFunction *function, IrOp *op, IrBlock *block) {
    fold_block(function, block);
    IrBuilder builder = ir_builder_before(function, op);
    while (block->first != block->last)
        ir_move(&builder, block->first);
    replace(op, block->last->operands);
}

// Returns whether the loop is gone, as it is when it runs never or once.
static bool fold_short_loop(IrFunction *function, IrOp *op) {
    int64_t first = 0;
    int64_t limit = 0;
    int64_t step = 0;
    if (op->operands[0]->type.dtype == DTYPE_UINT64 ||
        !rewrite_integer_constant(op->operands[0], &first) ||
        !rewrite_integer_constant(op->operands[1], &limit))
        return false;
    if (first >= limit) {
        replace(op, op->operands + 3);
        return true;
    }
    if (!rewrite_integer_constant(op->operands[2], &step) ||
        (uint64_t)limit - (uint64_t)first > (uint64_t)step)
        return false;
    IrBlock *body = op->blocks[0];
    for (int i = 0; i < body->argument_count; i++)
        body->arguments[i]->replacement = op->operands[i ? 2 + i : 0];
    inline_block(function, op, body);
    return true;
}

static void move_before(IrFunction *function, IrOp *op, IrValue *value) {
    if (!ir_is_inside(value, op))
        return;
    rewrite_resolve_operands(value->op);
    for (int i = 0; i < value->op->operand_count; i++)
        move_before(function, op, value->op->operands[i]);
    IrBuilder builder = ir_builder_before(function, op);
    ir_move(&builder, value->op);
}

// A slot that is only ever given one value is that value.
static void fold_slots(IrFunction *function, IrOp *op) {
    for (int i = 0; i < op->result_count; i++) {
        Slot slot = rewrite_slot(op, i);
        IrValue *first = rewrite_resolve(*slot.sources[0]);
        IrValue *second = rewrite_resolve(*slot.sources[1]);
        if (second != slot.receivers[slot.receiver_count - 1] && !same_arithmetic(first, second, 0))
            continue;
        move_before(function, op, first);
        for (int r = 0; r < slot.receiver_count; r++)
            slot.receivers[r]->replacement = first;
    }
}

static void fold_control(IrFunction *function, IrOp *op) {
    uint64_t condition = 0;
    if (op->code == IR_IF && ir_constant_bits(op->operands[0], &condition)) {
        inline_block(function, op, op->blocks[!condition]);
        return;
    }
    if (op->code == IR_FOR && fold_short_loop(function, op))
        return;
    if (rewrite_has_slots(op))
        fold_slots(function, op);
    for (int i = 0; i < op->block_count; i++)
        fold_block(function, op->blocks[i]);
}

static void fold_operation(IrFunction *function, IrOp *op) {
    uint64_t holds = 0;
    rewrite_resolve_operands(op);
    if (op->block_count) {
        fold_control(function, op);
    } else if (op->code == IR_LOAD || op->code == IR_STORE || op->code == IR_ATOMIC) {
        fold_mask(function, op);
    } else if (op->code == IR_ASSERT && ir_constant_bits(op->operands[0], &holds) && holds) {
        ir_remove(op);
    } else if (op->code == IR_SPLIT && rewrite_made_by(op->operands[0], IR_JOIN)) {
        replace(op, op->operands[0]->op->operands);
    } else {
        IrValue *simpler = simplify(function, op);
        if (simpler)
            replace(op, &simpler);
    }
}

static void fold_block(IrFunction *function, IrBlock *block) {
    for (IrOp *op = block->first; op; op = op->next)
        fold_operation(function, op);
}

void pass_fold(IrFunction *function) {
    fold_block(function, function->body);
}
