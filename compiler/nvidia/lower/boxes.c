// The coordinates that make a box's tensor map reach a given tile, and stores that use them.
// plan/boxes.c has the idea.
#include "compiler/mlir/elementwise.h"
#include "compiler/nvidia/lower/instructions.h"

#include <string.h>

uint32_t box_panels(const SharedLayout *shared) {
    return shared->inner &
           ~bits_lowest(shared->inner, bits_log2(shared->panel_bytes / shared->element_bytes));
}

// How many of the `side` elements from `first` on are masked off, at the far end.
static MlirValue excess(Lowering *lowering, const Box *box, bool along_row, MlirValue first,
                        int side) {
    Emitter *emitter = lowering->emitter;
    MlirValue most = word(lowering, 0);
    for (int i = 0; i < box->bounds.count; i++) {
        const Bound *bound = &box->bounds.items[i];
        if (bound->along_row != along_row)
            continue;
        MlirValue low =
            plus(lowering, wide(lowering, origin_of(lowering, bound->low)), wide(lowering, first));
        MlirValue high = wide(lowering, origin_of(lowering, bound->high));
        MlirValue over =
            plus_constant(lowering, minus(lowering, low, high), side - bound->inclusive);
        over = extreme(lowering, "llvm.smin", over, wide(lowering, word(lowering, side)));
        over = extreme(lowering, "llvm.smax", over, wide(lowering, word(lowering, 0)));
        most = i ? extreme(lowering, "llvm.smax", most, narrow(lowering, over))
                 : narrow(lowering, over);
    }
    for (int i = 0; !along_row && i < box->conditions.count; i++)
        most = emit_select(emitter, origin_of(lowering, box->conditions.items[i]), most,
                           word(lowering, side));
    return most;
}

MlirValue box_is_whole(Lowering *lowering, const Box *box) {
    MlirValue first = word(lowering, 0);
    return compare_with(lowering, LLVMIntEQ,
                        plus(lowering, excess(lowering, box, true, first, bits_span(box->inner)),
                             excess(lowering, box, false, first, bits_span(box->outer))),
                        0);
}

static MlirValue coordinate(const Lowering *lowering, MlirValue index, uint32_t bits) {
    LinearMap scattered = linear_from_bits(bits);
    LinearMap gathered = linear_transpose(&scattered);
    return apply_map(lowering, &gathered, index);
}

MlirValue box_coordinates(Lowering *lowering, const IrOp *op, const Box *box, MlirValue index,
                          MlirValue coordinates[BOX_COORDINATES]) {
    Emitter *emitter = lowering->emitter;
    const TensorMap *map = &lowering->plan->tensor_maps.items[box->tensor_map];
    MlirValue column = coordinate(lowering, index, box->inner);
    MlirValue row = coordinate(lowering, index, box->outer);
    coordinates[0] = excess(lowering, box, true, column, map->box[0]);
    coordinates[1] = excess(lowering, box, false, row, map->box[1]);

    MlirValue stride = emit_constant(emitter, DTYPE_INT64, 1, (uint64_t)box->row_stride.factor);
    if (box->row_stride.parameter >= 0) {
        const IrValue *parameter =
            lowering->plan->function->body->arguments[box->row_stride.parameter];
        stride = emit_binary(emitter, "llvm.mul", stride,
                             wide(lowering, scalar_of(lowering, parameter)));
    }
    MlirValue rows = wide(lowering, minus(lowering, row, coordinates[1]));
    MlirValue address = plus(lowering, origin_of(lowering, op->operands[0]),
                             emit_binary(emitter, "llvm.mul", rows, stride));
    MlirValue columns = minus(lowering, column, coordinates[0]);
    address =
        plus(lowering, address,
             wide(lowering, with_constant(lowering, "llvm.mul", columns, map->element_bytes)));
    address = plus_constant(lowering, address, -TENSOR_MAP_ORIGIN);
    MlirValue chunks = with_constant(lowering, "llvm.lshr", address, bits_log2(CHUNK_BYTES));
    coordinates[2] =
        with_constant(lowering, "llvm.and", narrow(lowering, chunks), bits_below(BOX_NEAR_BITS));
    coordinates[3] = narrow(lowering, with_constant(lowering, "llvm.lshr", chunks, BOX_NEAR_BITS));
    if (!box->bounds.count && !box->conditions.count)
        return (MlirValue){0};
    return both(lowering, compare_with(lowering, LLVMIntULT, coordinates[0], map->box[0]),
                compare_with(lowering, LLVMIntULT, coordinates[1], map->box[1]));
}

static void warpgroup_barrier(Lowering *lowering, MlirValue warpgroup) {
    Ptx ptx = {.lowering = lowering};
    ptx_finish(&ptx, NULL, "bar.sync %s, %d;",
               ptx_input(&ptx, plus_constant(lowering, warpgroup, BARRIER_WARPGROUPS)),
               1 << WARPGROUP_BITS);
}

static MlirValue box_address(Lowering *lowering, const BoxStore *store, MlirValue buffer,
                             uint32_t box) {
    return plus_constant(lowering, buffer,
                         (int64_t)bits_extract(box, store->boxes) * store->shared.bytes);
}

static void send_boxes(Lowering *lowering, const BoxStore *store, MlirValue buffer,
                       uint32_t round) {
    LinearMap warpgroups = store->layout.threads;
    memset(warpgroups.columns, 0, sizeof(uint32_t) * WARPGROUP_BITS);
    MlirValue first = apply_map(lowering, &warpgroups, lowering->warp_thread);
    FOR_EACH_SUBSET (box, store->boxes) {
        MlirValue coordinates[BOX_COORDINATES];
        MlirValue has_elements =
            box_coordinates(lowering, store->op, &store->box,
                            plus_constant(lowering, first, round | box), coordinates);
        Ptx ptx = {.lowering = lowering};
        ptx_inputs(&ptx,
                   (MlirValue[]){lowering->tensor_maps[store->box.tensor_map],
                                 box_address(lowering, store, buffer, box)},
                   2);
        const char *guard = ptx_guard(&ptx, has_elements);
        ptx_finish(&ptx, NULL,
                   "%scp.async.bulk.tensor.4d.global.shared::cta.bulk_group [$0, %s], [$1];", guard,
                   ptx_inputs(&ptx, coordinates, BOX_COORDINATES));
    }
    ptx_statement(lowering, "cp.async.bulk.commit_group;");
}

// The warpgroup's first thread sends the boxes, and before the buffer is filled again, waits until
// they have been read.
void box_store(Lowering *lowering, const BoxStore *store) {
    Tile *tile = tile_of(lowering, store->op->operands[1], &store->layout);
    Layout in_box = layout_restrict(&store->layout, store->shared.inner | store->shared.outer);
    in_box.threads.count = WARPGROUP_BITS;
    MlirValue warpgroup =
        with_constant(lowering, "llvm.lshr", lowering->warp_thread, WARPGROUP_BITS);
    MlirValue buffer = plus(lowering, lowering->store_buffer,
                            with_constant(lowering, "llvm.mul", warpgroup,
                                          (int64_t)store->shared.bytes * bits_span(store->boxes)));
    MlirValue leads = compare_with(
        lowering, LLVMIntEQ,
        with_constant(lowering, "llvm.and", lowering->thread, bits_below(WARPGROUP_BITS)), 0);
    FOR_EACH_SUBSET (round, store->rounds) {
        ptx_statement(lowering, "cp.async.bulk.wait_group.read 0;");
        warpgroup_barrier(lowering, warpgroup);
        FOR_EACH_SUBSET (box, store->boxes)
            shared_write(lowering,
                         (SharedTile){&store->shared, box_address(lowering, store, buffer, box)},
                         tile, &in_box, round | box);
        ptx_statement(lowering, "fence.proxy.async.shared::cta;");
        warpgroup_barrier(lowering, warpgroup);
        EmitBranch *branch = emit_if(lowering->emitter, leads);
        scope_open(lowering);
        send_boxes(lowering, store, buffer, round);
        scope_close(lowering);
        emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
    }
}
