// Recognises TMA tiles: pointer tiles that are an origin plus strides, with masks that are upper
// bounds.
//
// A tensor map usually describes a whole tensor, which would mean proving that the kernel's
// pointers and masks agree on one. Here a map describes a single box instead, with two more axes
// that step by 16 bytes and by 32 GiB across all memory. Those reach any origin, and a bound is met
// by starting the box so late that the unwanted part falls outside the map. Only the row stride
// must be known at launch; origins and bounds can be any values that the kernel computes.
#include "compiler/nvidia/plan/strides.h"

enum { MAX_TMA_BOX_SIDE = 256 };

// Whether the steps double from `first` along `bits`.
static bool doubles(const Strides *strides, uint32_t bits, LaunchTerm first) {
    FOR_EACH_BIT (bit, bits) {
        TRY(same_term(strides->steps[bits_log2(bit)], first));
        first.factor *= 2;
    }
    return true;
}

static bool counts_along(const Strides *strides, uint32_t bits) {
    return doubles(strides, bits, term_number(1)) &&
           doubles(strides, bits_below(LINEAR_MAX_BITS) & ~bits, term_number(0));
}

// An upper bound on rows or columns cuts the box short. Any other comparison must hold throughout.
static bool add_comparison(StrideSearch *search, TmaTile *tma, const IrOp *compare,
                           const LinearMap *map) {
    Bound bound;
    Strides difference;
    TRY(bound_of(compare, &bound) && find_difference(search, &bound, &difference));
    difference = strides_through(&difference, map);
    bound.along_row = counts_along(&difference, tma->inner);
    if (!bound.along_row && !counts_along(&difference, tma->outer))
        return guard_condition(search, compare->results[0]);
    LIST_PUSH(search->plan->arena, &tma->bounds, bound);
    return true;
}

// `map` takes the index of the whole mask to that of `term`.
static bool add_mask(StrideSearch *search, TmaTile *tma, IrValue *term, const LinearMap *map) {
    const IrOp *op = term->op;
    Strides strides;
    int guard_count = tma->guards.count;
    if (find_strides(search, term, &strides) && strides_are_zero(&strides)) {
        LIST_PUSH(search->plan->arena, &tma->conditions, term);
        return true;
    }
    tma->guards.count = guard_count;
    TRY(can_follow(term));
    if (is_view(op->code)) {
        LinearMap view = view_map(op);
        LinearMap composed = linear_compose(&view, map);
        return add_mask(search, tma, op->operands[0], &composed);
    }
    if (op->code == IR_AND)
        return add_mask(search, tma, op->operands[0], map) &&
               add_mask(search, tma, op->operands[1], map);
    return op->code == IR_COMPARE && add_comparison(search, tma, op, map);
}

static bool same_map(const TensorMap *left, const TensorMap *right) {
    return left->element_bytes == right->element_bytes && left->box[0] == right->box[0] &&
           left->box[1] == right->box[1] && left->swizzle_bytes == right->swizzle_bytes &&
           left->data_type == right->data_type && same_term(left->strides[1], right->strides[1]);
}

// Only a reduction needs to know what the bits are.
static int data_type_of(const IrOp *op) {
    if (op->code != IR_ATOMIC)
        return 0;
    DType dtype = op->results[0]->type.dtype;
    return dtype == DTYPE_FP32   ? TENSOR_MAP_FP32
           : dtype == DTYPE_FP16 ? TENSOR_MAP_FP16
                                 : TENSOR_MAP_BF16;
}

static int add_tensor_map(Plan *plan, const IrOp *op, const SharedLayout *shared,
                          LaunchTerm row_stride) {
    int width = shared->panel_bytes / shared->element_bytes;
    int rows = bits_span(shared->outer);
    TensorMap map = {.base = -1,
                     .element_bytes = shared->element_bytes,
                     .rank = 4,
                     .extents = {term_number(width), term_number(rows),
                                 term_number(1LL << TMA_LOW_ADDRESS_BITS), term_number(1 << 22)},
                     .strides = {term_number(0), row_stride, term_number(CHUNK_BYTES),
                                 term_number((int64_t)CHUNK_BYTES << TMA_LOW_ADDRESS_BITS)},
                     .box = {width, rows, 1, 1},
                     .swizzle_bytes = shared->swizzle_bytes,
                     .data_type = data_type_of(op)};
    for (int i = 0; i < plan->tensor_maps.count; i++)
        if (same_map(&plan->tensor_maps.items[i], &map))
            return i;
    LIST_PUSH(plan->arena, &plan->tensor_maps, map);
    return plan->tensor_maps.count - 1;
}

static bool explain_obstacle(const Plan *plan, const IrOp *op, const IrOp *obstacle) {
    if (!obstacle || obstacle->code == IR_LOAD)
        return plan_remark(plan, op, "no TMA: its addresses are gathered");
    if (obstacle->code == IR_MULTIPLY)
        return plan_remark(plan, op, "no TMA: the stride on line %d is not known at launch",
                           obstacle->location.line);
    return plan_remark(plan, op,
                       "no TMA: its addresses are not evenly spaced after the %s on line %d",
                       ir_opcode_name(obstacle->code), obstacle->location.line);
}

// TMA needs origins, strides and bounds in multiples of 16 bytes, as a full-width access has.
static bool fits_box(const Plan *plan, const IrOp *op, const SharedLayout *shared) {
    MemoryShape shape = memory_shape(plan, op);
    if (shape.width * shared->element_bytes != CHUNK_BYTES)
        return plan_remark(plan, op, "no TMA: its rows are not contiguous in aligned 16 bytes");
    if (shape.is_ragged)
        return plan_remark(plan, op, "no TMA: its mask may end within 16 bytes");
    return bits_span(shared->outer) <= MAX_TMA_BOX_SIDE ||
           plan_remark(plan, op, "no TMA: it has over %d rows", MAX_TMA_BOX_SIDE);
}

static bool may_be_negative(const Plan *plan, int parameter) {
    return parameter >= 0 && !plan->function->parameters[parameter].non_negative;
}

bool plan_tma_tile(Plan *plan, const IrOp *op, uint32_t inner, uint32_t outer,
                   const SharedLayout *shared, TmaTile *tma) {
    const IrValue *pointers = op->operands[0];
    *tma = (TmaTile){.inner = inner, .outer = outer};
    StrideSearch search = {.plan = plan, .guards = &tma->guards};
    Strides strides;
    TRY(fits_box(plan, op, shared));
    if (!find_strides(&search, pointers, &strides))
        return explain_obstacle(plan, op, search.obstacle);
    LaunchTerm stride =
        shared->outer ? strides.steps[bits_log2(shared->outer)] : term_number(CHUNK_BYTES);
    if (!doubles(&strides, inner, term_number(shared->element_bytes)) ||
        !doubles(&strides, outer, stride))
        return plan_remark(plan, op, "no TMA: its rows do not have one stride");
    if (stride.factor <= 0 || may_be_negative(plan, stride.parameter) ||
        may_be_negative(plan, stride.second - 1))
        return plan_remark(plan, op, "no TMA: its row stride may be negative");
    tma->row_stride = stride;
    LinearMap identity = linear_from_bits(index_bits(pointers->type));
    if (ir_memory_mask(op) && !add_mask(&search, tma, ir_memory_mask(op), &identity))
        return plan_remark(plan, op, "no TMA: its mask is not made of bounds on rows and columns");
    tma->tensor_map = add_tensor_map(plan, op, shared, stride);
    return true;
}
