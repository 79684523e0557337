// Recognises TMA tiles: pointer tiles that are an origin plus strides, with masks that are bounds
// along their axes.
//
// A tensor map usually describes a whole tensor, which would mean proving that the kernel's
// pointers and masks agree on one. Here a map describes a single box instead, with two more axes
// that step by 16 bytes and by 32 GiB across all memory. Those reach any origin, and a bound is met
// by starting the box so late that the unwanted part falls outside the map. Origins
// and bounds can be any values that the kernel computes, so a descriptor that is made in a loop
// costs nothing, and pointers do as well as descriptors. A map holds only the strides: the launcher
// encodes it if it knows them, and otherwise lower/tensor_maps.c does.
#include "compiler/nvidia/plan/strides.h"

#include <string.h>

// Maps are parameters of 128 bytes, and a kernel's parameters must fit in 4 kB.
enum { MAX_TENSOR_MAPS = 24, DEEPEST_INDEX = 12 };

// Whether the steps double from `first` along `bits`.
static bool doubles(const Strides *strides, uint32_t bits, Stride first) {
    FOR_EACH_BIT (bit, bits) {
        TRY(same_stride(strides->steps[bits_log2(bit)], first));
        first.factor *= 2;
    }
    return true;
}

// Masks

static bool counts_along(const Strides *strides, uint32_t bits) {
    return doubles(strides, bits, stride_number(1)) &&
           doubles(strides, bits_below(LINEAR_MAX_BITS) & ~bits, stride_number(0));
}

// Whether it differs between the tiles of one load's loop, or between any two of a store.
static bool moves(const IrOp *access, const IrValue *index, int depth) {
    const IrOp *op = index->op;
    if (!op)
        return access->code == IR_LOAD ? index->block == access->parent
                                       : index->block->owner != NULL;
    for (int i = 0; op->code != IR_LOAD && depth < DEEPEST_INDEX && i < op->operand_count; i++)
        if (moves(access, op->operands[i], depth + 1))
            return true;
    return op->code == IR_PROGRAM_ID && access->code != IR_LOAD;
}

typedef struct {
    StrideSearch search;
    const IrOp *op;
    TmaTile *tma;
    bool is_ragged;
    const char *refusal;
} MaskSearch;

// An upper bound along an axis cuts the box short. Any other comparison must hold throughout: a box
// that starts before its map faults, since the map's base is not mapped. So must a bound that may
// cut 16 bytes in two, which pays only if no program has that in all its tiles.
static bool add_comparison(MaskSearch *mask, const IrOp *compare, const LinearMap *map) {
    Arena *arena = mask->search.plan->arena;
    TmaTile *tma = mask->tma;
    TmaBound cut = {0};
    Strides difference;
    TRY(bound_of(compare, &cut.bound) && find_difference(&mask->search, &cut.bound, &difference));
    difference = strides_through(&difference, map);
    while (cut.axis < tma->axes.count && !counts_along(&difference, tma->axes.items[cut.axis].bits))
        cut.axis++;
    if (cut.axis == tma->axes.count)
        return guard_condition(&mask->search, compare->results[0],
                               is_zero(cut.bound.low)
                                   ? "that starts below zero"
                                   : arena_format(arena, "that the comparison on line %d cuts",
                                                  compare->location.line));
    if (cut.axis > 0 || !mask->is_ragged) {
        LIST_PUSH(arena, &tma->bounds, cut);
        return true;
    }
    if (moves(mask->op, cut.bound.low, 0) || moves(mask->op, cut.bound.high, 0))
        return guard_condition(&mask->search, compare->results[0],
                               "that holds the unaligned end of its rows");
    mask->refusal = "its mask may end within 16 bytes, in all of a program's tiles";
    return false;
}

// `map` takes the index of the whole mask to that of `term`.
static bool add_mask(MaskSearch *mask, IrValue *term, const LinearMap *map) {
    StrideSearch *search = &mask->search;
    TmaTile *tma = mask->tma;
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
        return add_mask(mask, op->operands[0], &composed);
    }
    if (op->code == IR_AND)
        return add_mask(mask, op->operands[0], map) && add_mask(mask, op->operands[1], map);
    return op->code == IR_COMPARE && add_comparison(mask, op, map);
}

static bool find_bounds(const Plan *plan, const IrOp *op, TmaTile *tma) {
    MaskSearch mask = {.search = {.plan = plan, .guards = &tma->guards},
                       .op = op,
                       .tma = tma,
                       .is_ragged = memory_shape(plan, op).is_ragged,
                       .refusal = "its mask is not made of bounds on rows and columns"};
    LinearMap identity = linear_from_bits(index_bits(op->operands[0]->type));
    return !ir_memory_mask(op) || add_mask(&mask, ir_memory_mask(op), &identity) ||
           plan_remark(plan, op, "no TMA: %s", mask.refusal);
}

// Addresses

static bool explain_obstacle(const Plan *plan, const IrOp *op, const IrOp *obstacle) {
    if (!obstacle || obstacle->code == IR_LOAD)
        return plan_remark(plan, op, "no TMA: its addresses are gathered");
    if (obstacle->code == IR_MULTIPLY)
        return plan_remark(plan, op,
                           "no TMA: the stride on line %d is a product of over two scalars, or "
                           "differs within the tile",
                           obstacle->location.line);
    return plan_remark(plan, op,
                       "no TMA: its addresses are not evenly spaced after the %s on line %d",
                       ir_opcode_name(obstacle->code), obstacle->location.line);
}

// Whether the launcher can work it out, and it is positive.
static bool is_known_at_launch(const Plan *plan, Stride stride) {
    for (int i = 0; i < COUNT_OF(stride.scalars) && stride.scalars[i]; i++)
        TRY(stride.scalars[i]->block == plan->function->body &&
            plan->function->parameters[stride.scalars[i]->index].non_negative);
    return true;
}

static bool add_axis(const Plan *plan, const IrOp *op, const Strides *strides, uint32_t bits,
                     TmaTile *tma) {
    Stride stride = bits ? strides->steps[bits_log2(bits)] : stride_number(CHUNK_BYTES);
    if (!doubles(strides, bits, stride))
        return plan_remark(plan, op, "no TMA: its rows do not have one stride");
    if (stride.factor <= 0)
        return plan_remark(plan, op, "no TMA: its row stride is negative or zero");
    LIST_PUSH(plan->arena, &tma->axes, ((TmaAxis){.bits = bits, .stride = stride}));
    return true;
}

static bool use_table(Plan *plan, const IrOp *op, TmaTile *tma) {
    int newest = target_newest_ptx(plan->target); // below zero if unknown
    if (!target_has(plan->target, FEATURE_TENSOR_MAP_REPLACE) ||
        (newest > 0 && newest < TENSOR_MAP_REPLACE_PTX_VERSION))
        return plan_remark(plan, op,
                           "no TMA: its row stride is not known at launch, and a kernel cannot "
                           "make tensor maps on this GPU, or before CUDA 12.7");
    LIST_PUSH(plan->arena, &tma->guards,
              ((Guard){.tabled = &tma->axes.items[1].stride,
                       .exception = "whose stride is not between 0 and 128 KiB",
                       .fails_often = true}));
    tma->is_tabled = true;
    tma->tabled_index = plan->tabled_count++;
    return true;
}

// TMA needs origins, strides and bounds in multiples of 16 bytes, as a full-width access has.
static bool find_axes(const Plan *plan, const IrOp *op, TmaTile *tma) {
    IrType type = op->operands[0]->type;
    MemoryShape shape = memory_shape(plan, op);
    StrideSearch search = {.plan = plan, .guards = &tma->guards};
    Strides strides;
    if (shape.width * shape.element_bytes != CHUNK_BYTES)
        return plan_remark(plan, op, "no TMA: its rows are not contiguous in aligned 16 bytes");
    if (!find_strides(&search, op->operands[0], &strides))
        return explain_obstacle(plan, op, search.obstacle);
    TRY(add_axis(plan, op, &strides, axis_bits(type, shape.inner) & shape.live, tma));
    for (int axis = type.rank - 1; axis >= 0; axis--)
        if (axis != shape.inner && (axis_bits(type, axis) & shape.live))
            TRY(add_axis(plan, op, &strides, axis_bits(type, axis) & shape.live, tma));
    return tma->axes.count > 1 || add_axis(plan, op, &strides, 0, tma);
}

// Boxes

// A box is one run of shared memory, so it takes the panel's rows from the first on. A table of
// maps serves one stride.
static bool choose_box(const Plan *plan, const IrOp *op, const SharedLayout *shared, TmaTile *tma) {
    const TmaAxis *axes = tma->axes.items;
    uint32_t rows = bits_lowest(axes[1].bits, MAX_TMA_BOX_BITS);
    if (tma->axes.count > 2 && is_known_at_launch(plan, axes[1].stride) &&
        is_known_at_launch(plan, axes[2].stride))
        rows |= bits_lowest(axes[2].bits, MAX_TMA_BOX_BITS);
    rows = bits_before(shared->outer, shared->outer & ~rows);
    tma->box =
        rows | bits_lowest(shared->inner, bits_log2(shared->panel_bytes / shared->element_bytes));
    return rows == shared->outer ||
           (op->code == IR_LOAD &&
            shared->panel_bytes * bits_span(rows) >= shared_alignment(shared)) ||
           plan_remark(plan, op, "no TMA: its rows run along too many short axes");
}

// Only a reduction needs to know what the bits are. Integer sums ignore the sign.
static int data_type_of(const IrOp *op) {
    if (op->code != IR_ATOMIC)
        return 0;
    DType dtype = op->results[0]->type.dtype;
    IrAtomic atomic = op->attributes.atomic;
    if (dtype_is_float(dtype))
        return dtype == DTYPE_FP32   ? TENSOR_MAP_FP32
               : dtype == DTYPE_FP16 ? TENSOR_MAP_FP16
                                     : TENSOR_MAP_BF16;
    if (!dtype_is_signed(dtype) || (atomic != IR_ATOMIC_MINIMUM && atomic != IR_ATOMIC_MAXIMUM))
        return 0;
    return dtype == DTYPE_INT32 ? TENSOR_MAP_INT32 : TENSOR_MAP_INT64;
}

static void add_map_axis(TensorMap *map, int64_t extent, Stride stride, int side) {
    const IrValue *const *scalars = stride.scalars;
    map->extents[map->rank] = (LaunchTerm){.factor = extent, .parameter = -1};
    map->strides[map->rank] = (LaunchTerm){.factor = stride.factor,
                                           .parameter = scalars[0] ? scalars[0]->index : -1,
                                           .second = scalars[1] ? scalars[1]->index + 1 : 0};
    map->box[map->rank++] = side;
}

static bool same_map(const TensorMap *left, const TensorMap *right) {
    return left->rank == right->rank && left->element_bytes == right->element_bytes &&
           left->swizzle_bytes == right->swizzle_bytes && left->data_type == right->data_type &&
           !memcmp(left->box, right->box, sizeof left->box) &&
           !memcmp(left->strides, right->strides, sizeof left->strides);
}

static int add_tensor_map(Plan *plan, const IrOp *op, const SharedLayout *shared,
                          const TmaTile *tma) {
    TensorMap map = {.base = -1,
                     .element_bytes = shared->element_bytes,
                     .swizzle_bytes = shared->swizzle_bytes,
                     .data_type = data_type_of(op)};
    for (int i = 0; i < tma->axes.count && (i < 2 || (tma->axes.items[i].bits & tma->box)); i++) {
        int side = bits_span(tma->axes.items[i].bits & tma->box);
        Stride stride = tma->is_tabled ? stride_number(LINE_BYTES) : tma->axes.items[i].stride;
        add_map_axis(&map, side, i ? stride : stride_number(0), side);
    }
    add_map_axis(&map, 1LL << TMA_LOW_ADDRESS_BITS, stride_number(CHUNK_BYTES), 1);
    add_map_axis(&map, 1 << 22, stride_number((int64_t)CHUNK_BYTES << TMA_LOW_ADDRESS_BITS), 1);
    for (int i = 0; i < plan->tensor_maps.count; i++)
        if (same_map(&plan->tensor_maps.items[i], &map))
            return i;
    LIST_PUSH(plan->arena, &plan->tensor_maps, map);
    return plan->tensor_maps.count - 1;
}

bool plan_tma_tile(Plan *plan, const IrOp *op, const SharedLayout *shared, TmaTile *tma) {
    *tma = (TmaTile){0};
    TRY(find_axes(plan, op, tma) && choose_box(plan, op, shared, tma) &&
        find_bounds(plan, op, tma));
    TRY(is_known_at_launch(plan, tma->axes.items[1].stride) || use_table(plan, op, tma));
    tma->tensor_map = add_tensor_map(plan, op, shared, tma);
    if (plan->tensor_maps.count <= MAX_TENSOR_MAPS)
        return true;
    plan->tensor_maps.count--;
    return plan_remark(plan, op, "no TMA: the kernel has %d tensor maps already", MAX_TENSOR_MAPS);
}
