#include "compiler/nvidia/plan/strides.h"

#include "compiler/passes/rewrite.h"

enum { MAX_EXPRESSION_DEPTH = 24, SIGN_DEPTH = 10 };

Stride stride_number(int64_t value) {
    return (Stride){.factor = value};
}

static bool same_scalars(Stride left, Stride right) {
    return left.scalars[0] == right.scalars[0] && left.scalars[1] == right.scalars[1];
}

bool same_stride(Stride left, Stride right) {
    return left.factor == right.factor && (!left.factor || same_scalars(left, right));
}

static bool add_term(Stride *sum, Stride term, int64_t scale) {
    TRY(!sum->factor || !term.factor || same_scalars(*sum, term));
    if (!sum->factor)
        *sum = (Stride){.scalars = {term.scalars[0], term.scalars[1]}};
    return !__builtin_mul_overflow(term.factor, scale, &term.factor) &&
           !__builtin_add_overflow(sum->factor, term.factor, &sum->factor);
}

static bool multiply_by_scalar(Stride *product, const IrValue *scalar) {
    const IrValue *known = product->scalars[0];
    if (!scalar)
        return true;
    TRY(!product->scalars[1]);
    bool goes_first = !known || scalar->id < known->id;
    product->scalars[0] = goes_first ? scalar : known;
    product->scalars[1] = goes_first ? known : scalar;
    return true;
}

static bool multiply_term(Stride *product, Stride term) {
    return !product->factor ||
           (multiply_by_scalar(product, term.scalars[0]) &&
            multiply_by_scalar(product, term.scalars[1]) &&
            !__builtin_mul_overflow(product->factor, term.factor, &product->factor));
}

static bool is_wide_integer(IrType type) {
    return !type.pointer && dtype_is_signed(type.dtype) && dtype_bits(type.dtype) >= 32;
}

static bool uniform_stride(const IrValue *value, Stride *term);

static bool factorise(const IrOp *op, Stride *term) {
    Stride other;
    switch (op->code) {
    case IR_CONSTANT:
        *term = stride_number(dtype_to_integer(op->results[0]->type.dtype, op->attributes.bits));
        return true;
    case IR_MULTIPLY:
        return uniform_stride(op->operands[0], term) && uniform_stride(op->operands[1], &other) &&
               multiply_term(term, other);
    case IR_JOIN:
        return false;
    default:
        return (is_view(op->code) || op->code == IR_CAST) && uniform_stride(op->operands[0], term);
    }
}

// A value that is the same everywhere, taken apart as far as it can be.
static bool uniform_stride(const IrValue *value, Stride *term) {
    TRY(is_wide_integer(value->type));
    if (value->op && factorise(value->op, term))
        return true;
    *term = (Stride){.factor = 1, .scalars = {value}};
    return value->type.rank == 0;
}

Strides strides_through(const Strides *operand, const LinearMap *map) {
    Strides strides = {0};
    for (int i = 0; i < map->count; i++)
        if (map->columns[i])
            strides.steps[i] = operand->steps[bits_log2(map->columns[i])];
    return strides;
}

bool strides_are_zero(const Strides *strides) {
    for (int i = 0; i < LINEAR_MAX_BITS; i++)
        if (strides->steps[i].factor)
            return false;
    return true;
}

static bool add_strides(Strides *sum, const Strides *other, int64_t scale) {
    for (int i = 0; i < LINEAR_MAX_BITS; i++)
        TRY(add_term(&sum->steps[i], other->steps[i], scale));
    return true;
}

static bool scale_strides(Strides *strides, Stride factor) {
    for (int i = 0; i < LINEAR_MAX_BITS; i++)
        TRY(multiply_term(&strides->steps[i], factor));
    return true;
}

// A step survives a right shift if it is a multiple of the divisor, and vanishes if the result is
// known to be constant there.
static bool shift_strides(const Plan *plan, const IrValue *value, int64_t divisor,
                          Strides *strides) {
    uint32_t constant = constant_bits(plan, value);
    for (int i = 0; i < LINEAR_MAX_BITS; i++) {
        Stride *step = &strides->steps[i];
        if (!(constant >> i & 1) && step->factor % divisor)
            return false;
        step->factor = constant >> i & 1 ? 0 : step->factor / divisor;
    }
    return true;
}

static bool combine(const Plan *plan, const IrOp *op, Strides *left, const Strides *right) {
    Stride term;
    bool by_constant = op->operand_count == 2 && uniform_stride(op->operands[1], &term) &&
                       !term.scalars[0] && term.factor >= 0 && term.factor < 31;
    switch (op->code) {
    case IR_ADD:
    case IR_SUBTRACT:
        return add_strides(left, right, op->code == IR_ADD ? 1 : -1);
    case IR_POINTER_ADD:
        return add_strides(left, right, dtype_bytes(op->results[0]->type.dtype));
    case IR_MULTIPLY:
        if (uniform_stride(op->operands[1], &term))
            return scale_strides(left, term);
        *left = *right;
        return uniform_stride(op->operands[0], &term) && scale_strides(left, term);
    case IR_SHIFT_LEFT:
        return by_constant && scale_strides(left, stride_number(1LL << term.factor));
    case IR_SHIFT_RIGHT:
        return by_constant && shift_strides(plan, op->results[0], 1LL << term.factor, left);
    default:
        return op->code == IR_CAST;
    }
}

bool bound_of(const IrOp *compare, Bound *bound) {
    IrPredicate predicate = compare->attributes.predicate;
    bool reversed = predicate == IR_GREATER || predicate == IR_GREATER_EQUAL;
    *bound = (Bound){.low = compare->operands[reversed],
                     .high = compare->operands[!reversed],
                     .inclusive = predicate == IR_LESS_EQUAL || predicate == IR_GREATER_EQUAL};
    return predicate != IR_EQUAL && predicate != IR_NOT_EQUAL && is_wide_integer(bound->low->type);
}

// Guards

static const char CLAMPED[] = "whose indices are clamped";

// The most that any element exceeds the first by; false unless that is a constant.
static bool find_span(const Strides *strides, int64_t *span) {
    *span = 0;
    for (int i = 0; i < LINEAR_MAX_BITS; i++) {
        Stride step = strides->steps[i];
        TRY(!step.factor || (!step.scalars[0] && step.factor <= INT32_MAX));
        *span += step.factor > 0 ? step.factor : 0;
    }
    return true;
}

static void add_guard(const StrideSearch *search, Guard guard) {
    for (int i = 0; i < search->guards->count; i++) {
        const Guard *known = &search->guards->items[i];
        if (known->bound.low == guard.bound.low && known->bound.high == guard.bound.high &&
            known->bound.inclusive == guard.bound.inclusive && known->span == guard.span)
            return;
    }
    LIST_PUSH(search->plan->arena, search->guards, guard);
}

// Whether the source shows a way below zero: a halo or a shifted window, or a loaded number, which
// may be -1 for padding. A difference that is then multiplied only counts tiles from the far end.
static bool may_go_negative(const Plan *plan, const IrValue *index, bool is_factor, int depth) {
    const IrOp *op = index->op;
    int64_t constant = 0;
    if (rewrite_integer_constant(index, &constant))
        return constant < 0 && !is_factor;
    if (!op)
        return !index->block->owner && !plan->function->parameters[index->index].non_negative;
    if (op->code == IR_LOAD || op->code == IR_SUBTRACT)
        return op->code == IR_LOAD || !is_factor;
    TRY(depth < SIGN_DEPTH && (op->code == IR_ADD || op->code == IR_MULTIPLY ||
                               op->code == IR_CAST || is_view(op->code)));
    for (int i = 0; i < op->operand_count; i++)
        if (may_go_negative(plan, op->operands[i], is_factor || op->code == IR_MULTIPLY, depth + 1))
            return true;
    return false;
}

bool find_difference(StrideSearch *search, const Bound *bound, Strides *strides) {
    Strides high;
    return find_strides(search, bound->low, strides) && find_strides(search, bound->high, &high) &&
           add_strides(strides, &high, -1);
}

static bool guard_bound(StrideSearch *search, Bound bound, const char *exception) {
    Strides difference;
    Guard guard = {.bound = bound,
                   .exception = exception,
                   .fails_often =
                       !is_zero(bound.low) || may_go_negative(search->plan, bound.high, false, 0)};
    TRY(find_difference(search, &bound, &difference) && find_span(&difference, &guard.span));
    add_guard(search, guard);
    return true;
}

bool guard_condition(StrideSearch *search, const IrValue *condition, const char *exception) {
    const IrOp *op = condition->op;
    Bound bound;
    TRY(can_follow(condition));
    if (op->code == IR_COMPARE)
        return bound_of(op, &bound) && guard_bound(search, bound, exception);
    TRY(op->code == IR_AND || is_view(op->code));
    for (int i = 0; i < op->operand_count; i++)
        TRY(guard_condition(search, op->operands[i], exception));
    return true;
}

// Whether each axis is known to count up from end to end, or to stay the same.
static bool is_one_run(const Plan *plan, const IrValue *value) {
    const AxisFacts *facts = &plan->facts[value->id];
    for (int axis = 0; axis < value->type.rank; axis++)
        TRY(facts->contiguity[axis] == value->type.shape[axis] ||
            facts->constancy[axis] == value->type.shape[axis]);
    return true;
}

// `x % n`, and `x & (n - 1)` for a power of two, grow as x does until they wrap.
static bool guard_wrap(const StrideSearch *search, const IrOp *op, const Strides *dividend) {
    IrValue *result = op->results[0];
    Guard guard = {
        .bound = {.low = result, .high = op->operands[1], .inclusive = op->code == IR_AND},
        .fails_often = !is_one_run(search->plan, result)};
    guard.exception = "whose indices wrap";
    int64_t divisor = 0;
    bool is_known = rewrite_integer_constant(op->operands[1], &divisor);
    for (int i = 0; i < LINEAR_MAX_BITS; i++)
        TRY(dividend->steps[i].factor >= 0);
    TRY(find_span(dividend, &guard.span) &&
        (!is_known || guard.span - guard.bound.inclusive < divisor));
    if (op->code == IR_AND) {
        TRY(is_known && !((uint64_t)divisor & ((uint64_t)divisor + 1)));
        if (!guard.fails_often)
            return true;
    }
    if (op->code == IR_REMAINDER)
        add_guard(search, (Guard){.bound = {.high = op->operands[0], .inclusive = true},
                                  .exception = guard.exception});
    add_guard(search, guard);
    return true;
}

// An index that is kept within a tensor is the index itself, except at the edge.
static bool follow_clamp(StrideSearch *search, const IrOp *op, Strides *left,
                         const Strides *right) {
    bool swapped = strides_are_zero(left);
    TRY(swapped || strides_are_zero(right));
    *left = swapped ? *right : *left;
    bool first_is_low = (op->code == IR_MINIMUM) != swapped;
    return guard_bound(search,
                       (Bound){.low = op->operands[!first_is_low],
                               .high = op->operands[first_is_low],
                               .inclusive = true},
                       CLAMPED);
}

static bool follow_select(StrideSearch *search, const IrOp *op, Strides *strides) {
    Strides other;
    bool is_even =
        constant_bits(search->plan, op->operands[0]) == index_bits(op->operands[0]->type);
    TRY(find_strides(search, op->operands[1], strides));
    if (is_even)
        return find_strides(search, op->operands[2], &other) && add_strides(&other, strides, -1) &&
               strides_are_zero(&other);
    return guard_condition(search, op->operands[0], CLAMPED);
}

bool can_follow(const IrValue *value) {
    const IrOp *op = value->op;
    return op && value->type.rank > 0 && op->code != IR_JOIN && op->code != IR_SPLIT &&
           (ir_is_elementwise(op->code) || is_view(op->code) || op->code == IR_RANGE);
}

static bool follow(StrideSearch *search, const IrValue *value, Strides *strides) {
    const IrOp *op = value->op;
    if (op->code == IR_RANGE) {
        for (int i = 0; i < bits_count(index_bits(value->type)); i++)
            strides->steps[i] = stride_number(1LL << i);
        return true;
    }
    if (op->code == IR_SELECT)
        return follow_select(search, op, strides);
    TRY(op->operand_count <= 2 && find_strides(search, op->operands[0], strides));
    if (is_view(op->code)) {
        LinearMap map = view_map(op);
        *strides = strides_through(strides, &map);
        return true;
    }
    Strides right = {0};
    TRY(op->operand_count == 1 || find_strides(search, op->operands[1], &right));
    if (strides_are_zero(strides) && strides_are_zero(&right))
        return true;
    TRY(value->type.pointer || is_wide_integer(value->type));
    if (op->code == IR_REMAINDER || op->code == IR_AND)
        return strides_are_zero(&right) && guard_wrap(search, op, strides);
    if (op->code == IR_MINIMUM || op->code == IR_MAXIMUM)
        return follow_clamp(search, op, strides, &right);
    return combine(search->plan, op, strides, &right);
}

bool find_strides(StrideSearch *search, const IrValue *value, Strides *strides) {
    *strides = (Strides){0};
    if (value->type.rank == 0 || constant_bits(search->plan, value) == index_bits(value->type))
        return true;
    bool found = false;
    if (can_follow(value) && search->depth < MAX_EXPRESSION_DEPTH) {
        search->depth++;
        found = follow(search, value, strides);
        search->depth--;
    }
    if (!found && !search->obstacle)
        search->obstacle = value->op ? value->op : value->block->owner;
    return found;
}
