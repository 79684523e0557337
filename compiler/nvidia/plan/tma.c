// Recognises TMA tiles: pointer tiles that are an origin plus strides, with masks that are upper
// bounds.
//
// A tensor map usually describes a whole tensor, which would mean proving that the kernel's
// pointers and masks agree on one. Here a map describes a single box instead, with two more axes
// that step by 16 bytes and by 32 GiB across all memory. Those reach any origin, and a bound is met
// by starting the box so late that the unwanted part falls outside the map. Only the row stride
// must be known at launch; origins and bounds can be any values that the kernel computes.
#include "compiler/nvidia/plan/plan.h"

enum { MAX_TMA_BOX_SIDE = 256, MAX_EXPRESSION_DEPTH = 24 };

// What setting each index bit adds to an integer, or to a pointer in bytes.
typedef struct {
    LaunchTerm steps[LINEAR_MAX_BITS];
} Strides;

static LaunchTerm number(int64_t value) {
    return (LaunchTerm){.factor = value, .parameter = -1};
}

static bool same_term(LaunchTerm left, LaunchTerm right) {
    return left.factor == right.factor && (!left.factor || left.parameter == right.parameter);
}

static bool add_term(LaunchTerm *sum, LaunchTerm term, int64_t scale) {
    if (sum->factor && term.factor && sum->parameter != term.parameter)
        return false;
    sum->parameter = sum->factor ? sum->parameter : term.parameter;
    return !__builtin_mul_overflow(term.factor, scale, &term.factor) &&
           !__builtin_add_overflow(sum->factor, term.factor, &sum->factor);
}

static bool multiply_term(LaunchTerm *product, LaunchTerm term) {
    if (!product->factor)
        return true;
    if (product->parameter >= 0 && term.parameter >= 0)
        return false;
    product->parameter = product->parameter >= 0 ? product->parameter : term.parameter;
    return !__builtin_mul_overflow(product->factor, term.factor, &product->factor);
}

static bool is_wide_integer(IrType type) {
    return !type.pointer && dtype_is_signed(type.dtype) && dtype_bits(type.dtype) >= 32;
}

// A value that is the same everywhere and known at launch.
static bool launch_term(const IrValue *value, LaunchTerm *term) {
    const IrOp *op = value->op;
    LaunchTerm other;
    if (!is_wide_integer(value->type))
        return false;
    if (!op) {
        *term = (LaunchTerm){.factor = 1, .parameter = value->index};
        return !value->block->owner;
    }
    switch (op->code) {
    case IR_CONSTANT:
        *term = number(dtype_to_integer(value->type.dtype, op->attributes.bits));
        return true;
    case IR_MULTIPLY:
        return launch_term(op->operands[0], term) && launch_term(op->operands[1], &other) &&
               multiply_term(term, other);
    case IR_JOIN:
        return false;
    default:
        return (is_view(op->code) || op->code == IR_CAST) && launch_term(op->operands[0], term);
    }
}

static Strides through(const Strides *operand, const LinearMap *map) {
    Strides strides = {0};
    for (int i = 0; i < map->count; i++)
        if (map->columns[i])
            strides.steps[i] = operand->steps[bits_log2(map->columns[i])];
    return strides;
}

static bool is_uniform(const Strides *strides) {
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

static bool scale_strides(Strides *strides, LaunchTerm factor) {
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
        LaunchTerm *step = &strides->steps[i];
        if (!(constant >> i & 1) && step->factor % divisor)
            return false;
        step->factor = constant >> i & 1 ? 0 : step->factor / divisor;
    }
    return true;
}

static bool combine(const Plan *plan, const IrOp *op, Strides *left, const Strides *right) {
    LaunchTerm term;
    bool by_constant = op->operand_count == 2 && launch_term(op->operands[1], &term) &&
                       term.parameter < 0 && term.factor >= 0 && term.factor < 31;
    switch (op->code) {
    case IR_ADD:
    case IR_SUBTRACT:
        return add_strides(left, right, op->code == IR_ADD ? 1 : -1);
    case IR_POINTER_ADD:
        return add_strides(left, right, dtype_bytes(op->results[0]->type.dtype));
    case IR_MULTIPLY:
        if (launch_term(op->operands[1], &term))
            return scale_strides(left, term);
        *left = *right;
        return launch_term(op->operands[0], &term) && scale_strides(left, term);
    case IR_SHIFT_LEFT:
        return by_constant && scale_strides(left, number(1LL << term.factor));
    case IR_SHIFT_RIGHT:
        return by_constant && shift_strides(plan, op->results[0], 1LL << term.factor, left);
    default:
        return op->code == IR_CAST;
    }
}

static bool find_strides(const Plan *plan, const IrValue *value, int depth, Strides *strides) {
    *strides = (Strides){0};
    const IrOp *op = value->op;
    if (value->type.rank == 0)
        return true;
    if (!plan_of(plan, value)->lazy || op->code == IR_JOIN || op->code == IR_SPLIT ||
        depth == MAX_EXPRESSION_DEPTH)
        return false;
    if (op->code == IR_RANGE) {
        for (int i = 0; i < bits_count(index_bits(value->type)); i++)
            strides->steps[i] = number(1LL << i);
        return true;
    }
    Strides right = {0};
    TRY(op->operand_count <= 2 && find_strides(plan, op->operands[0], depth + 1, strides));
    if (is_view(op->code)) {
        LinearMap map = view_map(op);
        *strides = through(strides, &map);
        return true;
    }
    TRY(op->operand_count == 1 || find_strides(plan, op->operands[1], depth + 1, &right));
    if (is_uniform(strides) && is_uniform(&right))
        return true;
    return (value->type.pointer || is_wide_integer(value->type)) &&
           combine(plan, op, strides, &right);
}

// Whether the steps double from `first` along `bits`.
static bool doubles(const Strides *strides, uint32_t bits, LaunchTerm first) {
    FOR_EACH_BIT (bit, bits) {
        TRY(same_term(strides->steps[bits_log2(bit)], first));
        first.factor *= 2;
    }
    return true;
}

static bool counts_along(const Strides *strides, uint32_t bits) {
    return doubles(strides, bits, number(1)) &&
           doubles(strides, bits_below(LINEAR_MAX_BITS) & ~bits, number(0));
}

typedef struct {
    Plan *plan;
    TmaTile *tma;
} MaskSearch;

bool bound_of(const IrOp *compare, Bound *bound) {
    IrPredicate predicate = compare->attributes.predicate;
    bool reversed = predicate == IR_GREATER || predicate == IR_GREATER_EQUAL;
    *bound = (Bound){.low = compare->operands[reversed],
                     .high = compare->operands[!reversed],
                     .inclusive = predicate == IR_LESS_EQUAL || predicate == IR_GREATER_EQUAL};
    return predicate != IR_EQUAL && predicate != IR_NOT_EQUAL && is_wide_integer(bound->low->type);
}

static bool add_bound(const MaskSearch *search, const IrOp *compare, const LinearMap *map) {
    Bound bound;
    Strides low;
    Strides high;
    TRY(bound_of(compare, &bound));
    TRY(find_strides(search->plan, bound.low, 0, &low) &&
        find_strides(search->plan, bound.high, 0, &high) && add_strides(&low, &high, -1));
    Strides difference = through(&low, map);
    bound.along_row = counts_along(&difference, search->tma->inner);
    TRY(bound.along_row || counts_along(&difference, search->tma->outer));
    LIST_PUSH(search->plan->arena, &search->tma->bounds, bound);
    return true;
}

// `map` takes the index of the whole mask to that of `term`.
static bool add_mask(const MaskSearch *search, IrValue *term, const LinearMap *map) {
    const IrOp *op = term->op;
    Strides strides;
    if (find_strides(search->plan, term, 0, &strides) && is_uniform(&strides)) {
        LIST_PUSH(search->plan->arena, &search->tma->conditions, term);
        return true;
    }
    TRY(plan_of(search->plan, term)->lazy && op->code != IR_JOIN && op->code != IR_SPLIT);
    if (is_view(op->code)) {
        LinearMap view = view_map(op);
        LinearMap composed = linear_compose(&view, map);
        return add_mask(search, op->operands[0], &composed);
    }
    if (op->code == IR_AND)
        return add_mask(search, op->operands[0], map) && add_mask(search, op->operands[1], map);
    return op->code == IR_COMPARE && add_bound(search, op, map);
}

static bool same_map(const TensorMap *left, const TensorMap *right) {
    return left->element_bytes == right->element_bytes && left->box[0] == right->box[0] &&
           left->box[1] == right->box[1] && left->swizzle_bytes == right->swizzle_bytes &&
           same_term(left->strides[1], right->strides[1]);
}

static int add_tensor_map(Plan *plan, const SharedLayout *shared, LaunchTerm row_stride) {
    int width = shared->panel_bytes / shared->element_bytes;
    int rows = bits_span(shared->outer);
    TensorMap map = {.base = -1,
                     .element_bytes = shared->element_bytes,
                     .rank = 4,
                     .extents = {number(width), number(rows), number(1LL << TMA_LOW_ADDRESS_BITS),
                                 number(1 << 22)},
                     .strides = {number(0), row_stride, number(CHUNK_BYTES),
                                 number((int64_t)CHUNK_BYTES << TMA_LOW_ADDRESS_BITS)},
                     .box = {width, rows, 1, 1},
                     .swizzle_bytes = shared->swizzle_bytes};
    for (int i = 0; i < plan->tensor_maps.count; i++)
        if (same_map(&plan->tensor_maps.items[i], &map))
            return i;
    LIST_PUSH(plan->arena, &plan->tensor_maps, map);
    return plan->tensor_maps.count - 1;
}

bool plan_tma_tile(Plan *plan, const IrOp *op, uint32_t inner, uint32_t outer,
                   const SharedLayout *shared, TmaTile *tma) {
    const IrValue *pointers = op->operands[0];
    int rows = bits_span(shared->outer);
    Strides strides;
    // TMA needs origins, strides and bounds in multiples of 16 bytes, as a full-width access has.
    MemoryShape shape = memory_shape(plan, op);
    TRY(shape.width * shared->element_bytes == CHUNK_BYTES && !shape.is_ragged);
    TRY(rows <= MAX_TMA_BOX_SIDE && find_strides(plan, pointers, 0, &strides));
    LaunchTerm stride = rows > 1 ? strides.steps[bits_log2(shared->outer)] : number(CHUNK_BYTES);
    TRY(doubles(&strides, inner, number(shared->element_bytes)) &&
        doubles(&strides, outer, stride));
    TRY(stride.factor > 0 &&
        (stride.parameter < 0 || plan->function->parameters[stride.parameter].non_negative));
    *tma = (TmaTile){.inner = inner, .outer = outer, .row_stride = stride};
    LinearMap identity = linear_from_bits(index_bits(pointers->type));
    MaskSearch search = {plan, tma};
    TRY(!ir_memory_mask(op) || add_mask(&search, ir_memory_mask(op), &identity));
    tma->tensor_map = add_tensor_map(plan, shared, stride);
    return true;
}
