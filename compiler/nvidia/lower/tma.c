// The coordinates that make a tensor map reach a given TMA tile. plan/tma.c has the idea.
#include "compiler/nvidia/lower/instructions.h"

#include <string.h>

// How many of a box's elements along the axis, from `first` on, are masked off at the far end. A
// condition masks off all rows.
static MlirValue excess(Lowering *lowering, const TmaTile *tma, int axis, MlirValue first) {
    int side = bits_span(tma->axes.items[axis].bits & tma->box);
    MlirValue most = int_constant(lowering, 0);
    for (int i = 0; i < tma->bounds.count; i++) {
        const Bound *bound = &tma->bounds.items[i].bound;
        if (tma->bounds.items[i].axis != axis)
            continue;
        MlirValue low = int_add(lowering, int_widen(lowering, origin_of(lowering, bound->low)),
                                int_widen(lowering, first));
        MlirValue high = int_widen(lowering, origin_of(lowering, bound->high));
        MlirValue over =
            int_add_constant(lowering, int_subtract(lowering, low, high), side - bound->inclusive);
        over = int_min_max(lowering, "llvm.smin", over,
                           int_widen(lowering, int_constant(lowering, side)));
        over = int_min_max(lowering, "llvm.smax", over,
                           int_widen(lowering, int_constant(lowering, 0)));
        most = i ? int_min_max(lowering, "llvm.smax", most, int_narrow(lowering, over))
                 : int_narrow(lowering, over);
    }
    for (int i = 0; axis == 1 && i < tma->conditions.count; i++)
        most = emit_select(lowering->emitter, origin_of(lowering, tma->conditions.items[i]), most,
                           int_constant(lowering, side));
    return most;
}

MlirValue stride_value(const Lowering *lowering, Stride stride) {
    MlirValue value = emit_constant(lowering->emitter, DTYPE_INT64, 1, (uint64_t)stride.factor);
    for (int i = 0; i < COUNT_OF(stride.scalars) && stride.scalars[i]; i++)
        value = emit_binary(lowering->emitter, "llvm.mul", value,
                            int_widen(lowering, scalar_of(lowering, stride.scalars[i])));
    return value;
}

static MlirValue guard_holds(Lowering *lowering, Guard guard) {
    if (guard.tabled)
        return int_compare_constant(lowering, LLVMIntULT, stride_value(lowering, *guard.tabled),
                                    TABLED_STRIDE_BYTES);
    Bound bound = guard.bound;
    MlirValue low = bound.low ? origin_of(lowering, bound.low) : int_constant(lowering, 0);
    return emit_compare_integers(lowering->emitter, bound.inclusive ? LLVMIntSLE : LLVMIntSLT,
                                 int_add_constant(lowering, int_widen(lowering, low), guard.span),
                                 int_widen(lowering, origin_of(lowering, bound.high)));
}

MlirValue tma_tile_is_unmasked(Lowering *lowering, const TmaTile *tma) {
    MlirValue all = {0};
    for (int i = 0; i < tma->bounds.count; i++) {
        TmaBound cut = tma->bounds.items[i];
        Guard guard = {.bound = cut.bound, .span = bits_span(tma->axes.items[cut.axis].bits) - 1};
        all = predicate_and(lowering, all, guard_holds(lowering, guard));
    }
    for (int i = 0; i < tma->conditions.count; i++)
        all = predicate_and(lowering, all, origin_of(lowering, tma->conditions.items[i]));
    return all;
}

MlirValue tma_guards_hold(Lowering *lowering, const TmaTile *tma) {
    MlirValue all = {0};
    for (int i = 0; i < tma->guards.count; i++)
        all = predicate_and(lowering, all, guard_holds(lowering, tma->guards.items[i]));
    return all;
}

MlirValue index_coordinate(const Lowering *lowering, MlirValue index, uint32_t bits) {
    LinearMap scattered = linear_from_bits(bits);
    LinearMap gathered = linear_transpose(&scattered);
    return int_apply_map(lowering, &gathered, index);
}

// A box's coordinate is as much as is masked off. The address of the map's corner makes up for it.
TmaBox tma_box(Lowering *lowering, const IrOp *op, const TmaTile *tma, MlirValue index,
               bool is_masked) {
    const TensorMap *map = &lowering->plan->tensor_maps.items[tma->tensor_map];
    const TmaAxis *axes = tma->axes.items;
    TmaBox box = {.rank = map->rank};
    MlirValue firsts[IR_MAX_RANK] = {0}, coordinates[IR_MAX_RANK] = {0};
    for (int i = 0; i < tma->axes.count; i++)
        firsts[i] = index_coordinate(lowering, index, axes[i].bits);
    for (int i = 0; i < tma->axes.count; i++)
        coordinates[i] =
            is_masked ? excess(lowering, tma, i, firsts[i]) : int_constant(lowering, 0);
    memcpy(box.coordinates, coordinates, sizeof box.coordinates);
    MlirValue address = {0};
    for (int i = 1; i < tma->axes.count; i++) {
        MlirValue stride = stride_value(lowering, axes[i].stride);
        MlirValue rows = int_widen(lowering, int_subtract(lowering, firsts[i], coordinates[i]));
        address = int_add(lowering, i > 1 ? address : origin_of(lowering, op->operands[0]),
                          emit_binary(lowering->emitter, "llvm.mul", rows, stride));
    }
    MlirValue columns = int_subtract(lowering, firsts[0], coordinates[0]);
    address = int_add(
        lowering, address,
        int_widen(lowering, int_op_constant(lowering, "llvm.mul", columns, map->element_bytes)));
    address = int_add_constant(lowering, address, -TENSOR_MAP_ORIGIN);
    MlirValue chunks = int_op_constant(lowering, "llvm.lshr", address, bits_log2(CHUNK_BYTES));
    box.coordinates[box.rank - 2] = int_op_constant(
        lowering, "llvm.and", int_narrow(lowering, chunks), bits_below(TMA_LOW_ADDRESS_BITS));
    box.coordinates[box.rank - 1] =
        int_narrow(lowering, int_op_constant(lowering, "llvm.lshr", chunks, TMA_LOW_ADDRESS_BITS));
    for (int i = 0; is_masked && i < tma->axes.count; i++)
        box.has_elements = predicate_and(lowering, box.has_elements,
                                         int_compare_constant(lowering, LLVMIntULT, coordinates[i],
                                                              bits_span(axes[i].bits & tma->box)));
    return box;
}
