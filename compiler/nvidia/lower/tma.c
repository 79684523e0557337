// The coordinates that make a tensor map reach a given TMA tile, and the epilogue's TMA stores.
// plan/tma.c has the idea.
#include "compiler/mlir/elementwise.h"
#include "compiler/nvidia/lower/instructions.h"

#include <string.h>

uint32_t tma_panel_bits(const SharedLayout *shared) {
    return shared->inner &
           ~bits_lowest(shared->inner, bits_log2(shared->panel_bytes / shared->element_bytes));
}

// How many of the `side` elements from `first` on are masked off, at the far end.
static MlirValue excess(Lowering *lowering, const TmaTile *tma, bool along_row, MlirValue first,
                        int side) {
    Emitter *emitter = lowering->emitter;
    MlirValue most = int_constant(lowering, 0);
    for (int i = 0; i < tma->bounds.count; i++) {
        const Bound *bound = &tma->bounds.items[i];
        if (bound->along_row != along_row)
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
    for (int i = 0; !along_row && i < tma->conditions.count; i++)
        most = emit_select(emitter, origin_of(lowering, tma->conditions.items[i]), most,
                           int_constant(lowering, side));
    return most;
}

static MlirValue guard_holds(Lowering *lowering, Guard guard) {
    MlirValue low = guard.low ? origin_of(lowering, guard.low) : int_constant(lowering, 0);
    return emit_compare_integers(lowering->emitter, guard.inclusive ? LLVMIntSLE : LLVMIntSLT,
                                 int_add_constant(lowering, int_widen(lowering, low), guard.span),
                                 int_widen(lowering, origin_of(lowering, guard.high)));
}

MlirValue tma_tile_is_unmasked(Lowering *lowering, const TmaTile *tma) {
    MlirValue all = {0};
    for (int i = 0; i < tma->bounds.count; i++) {
        const Bound *bound = &tma->bounds.items[i];
        Guard guard = {.low = bound->low,
                       .high = bound->high,
                       .inclusive = bound->inclusive,
                       .span = bits_span(bound->along_row ? tma->inner : tma->outer) - 1};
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

static MlirValue coordinate(const Lowering *lowering, MlirValue index, uint32_t bits) {
    LinearMap scattered = linear_from_bits(bits);
    LinearMap gathered = linear_transpose(&scattered);
    return int_apply_map(lowering, &gathered, index);
}

MlirValue tma_coordinates(Lowering *lowering, const IrOp *op, const TmaTile *tma, MlirValue index,
                          MlirValue coordinates[TMA_COORDINATES]) {
    Emitter *emitter = lowering->emitter;
    const TensorMap *map = &lowering->plan->tensor_maps.items[tma->tensor_map];
    MlirValue column = coordinate(lowering, index, tma->inner);
    MlirValue row = coordinate(lowering, index, tma->outer);
    coordinates[0] = excess(lowering, tma, true, column, map->box[0]);
    coordinates[1] = excess(lowering, tma, false, row, map->box[1]);

    MlirValue stride = emit_constant(emitter, DTYPE_INT64, 1, (uint64_t)tma->row_stride.factor);
    const int parameters[] = {tma->row_stride.parameter, tma->row_stride.second - 1};
    for (int i = 0; i < COUNT_OF(parameters) && parameters[i] >= 0; i++) {
        const IrValue *parameter = lowering->plan->function->body->arguments[parameters[i]];
        stride = emit_binary(emitter, "llvm.mul", stride,
                             int_widen(lowering, scalar_of(lowering, parameter)));
    }
    MlirValue rows = int_widen(lowering, int_subtract(lowering, row, coordinates[1]));
    MlirValue address = int_add(lowering, origin_of(lowering, op->operands[0]),
                                emit_binary(emitter, "llvm.mul", rows, stride));
    MlirValue columns = int_subtract(lowering, column, coordinates[0]);
    address = int_add(
        lowering, address,
        int_widen(lowering, int_op_constant(lowering, "llvm.mul", columns, map->element_bytes)));
    address = int_add_constant(lowering, address, -TENSOR_MAP_ORIGIN);
    MlirValue chunks = int_op_constant(lowering, "llvm.lshr", address, bits_log2(CHUNK_BYTES));
    coordinates[2] = int_op_constant(lowering, "llvm.and", int_narrow(lowering, chunks),
                                     bits_below(TMA_LOW_ADDRESS_BITS));
    coordinates[3] =
        int_narrow(lowering, int_op_constant(lowering, "llvm.lshr", chunks, TMA_LOW_ADDRESS_BITS));
    if (!tma->bounds.count && !tma->conditions.count)
        return (MlirValue){0};
    return predicate_and(lowering,
                         int_compare_constant(lowering, LLVMIntULT, coordinates[0], map->box[0]),
                         int_compare_constant(lowering, LLVMIntULT, coordinates[1], map->box[1]));
}

static void warpgroup_barrier(Lowering *lowering, MlirValue warpgroup) {
    Ptx ptx = {.lowering = lowering};
    ptx_finish(&ptx, NULL, "bar.sync %s, %d;",
               ptx_input(&ptx, int_add_constant(lowering, warpgroup, BARRIER_WARPGROUPS)),
               1 << WARPGROUP_BITS);
}

static MlirValue box_address(Lowering *lowering, const TmaStore *store, MlirValue buffer,
                             uint32_t box) {
    return int_add_constant(lowering, buffer,
                            (int64_t)bits_extract(box, store->boxes) * store->shared.bytes);
}

static void tma_store_boxes(Lowering *lowering, const TmaStore *store, MlirValue buffer,
                            uint32_t round) {
    bool adds = store->op->code == IR_ATOMIC;
    LinearMap warpgroups = store->layout.threads;
    memset(warpgroups.columns, 0, sizeof(uint32_t) * WARPGROUP_BITS);
    MlirValue first = int_apply_map(lowering, &warpgroups, lowering->warp_thread);
    FOR_EACH_SUBSET (box, store->boxes) {
        MlirValue coordinates[TMA_COORDINATES];
        MlirValue has_elements =
            tma_coordinates(lowering, store->op, &store->tma,
                            int_add_constant(lowering, first, round | box), coordinates);
        Ptx ptx = {.lowering = lowering};
        ptx_inputs(&ptx,
                   (MlirValue[]){lowering->tensor_maps[store->tma.tensor_map],
                                 box_address(lowering, store, buffer, box)},
                   2);
        const char *guard = ptx_guard(&ptx, has_elements);
        ptx_finish(&ptx, NULL,
                   "%scp%s.async.bulk.tensor.4d.global.shared::cta%s.bulk_group [$0, %s], [$1];",
                   guard, adds ? ".reduce" : "", adds ? ".add" : "",
                   ptx_inputs(&ptx, coordinates, TMA_COORDINATES));
    }
    ptx_statement(lowering, "cp.async.bulk.commit_group;");
}

// One thread of the warpgroup issues the TMA stores, and before the buffer is filled again, waits
// until they have read it. A store that repeats may hit the same place again, so it waits until the
// previous one is written.
void tma_store(Lowering *lowering, const TmaStore *store) {
    Tile *tile = tile_of(lowering, store->op->operands[1], &store->layout);
    Layout in_box = layout_restrict(&store->layout, store->shared.inner | store->shared.outer);
    in_box.threads.count = WARPGROUP_BITS;
    MlirValue warpgroup =
        int_op_constant(lowering, "llvm.lshr", lowering->warp_thread, WARPGROUP_BITS);
    MlirValue buffer =
        int_add(lowering, lowering->epilogue_buffer,
                int_op_constant(lowering, "llvm.mul", warpgroup,
                                (int64_t)store->shared.bytes * bits_span(store->boxes)));
    MlirValue leads = int_compare_constant(
        lowering, LLVMIntEQ,
        int_op_constant(lowering, "llvm.and", lowering->warp_thread, bits_below(WARPGROUP_BITS)),
        0);
    FOR_EACH_SUBSET (round, store->rounds) {
        ptx_statement(lowering, store->repeats && !round ? "cp.async.bulk.wait_group 0;"
                                                         : "cp.async.bulk.wait_group.read 0;");
        warpgroup_barrier(lowering, warpgroup);
        FOR_EACH_SUBSET (box, store->boxes)
            shared_write(lowering,
                         (SharedTile){&store->shared, box_address(lowering, store, buffer, box)},
                         tile, &in_box, round | box);
        ptx_statement(lowering, "fence.proxy.async.shared::cta;");
        warpgroup_barrier(lowering, warpgroup);
        EmitBranch *branch = emit_if(lowering->emitter, leads);
        EmitBranch *one_lane = emit_if(lowering->emitter, elect_lane(lowering));
        scope_open(lowering);
        tma_store_boxes(lowering, store, buffer, round);
        scope_close(lowering);
        emit_end_if(lowering->emitter, one_lane, NULL, 0, NULL);
        emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
    }
}
