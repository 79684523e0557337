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

// The index at which a warpgroup's part of the tile starts, given one of its threads.
static MlirValue first_of_warpgroup(const Lowering *lowering, const TmaStore *store,
                                    MlirValue thread) {
    LinearMap warpgroups = store->layout.threads;
    memset(warpgroups.columns, 0, sizeof(uint32_t) * WARPGROUP_BITS);
    return int_apply_map(lowering, &warpgroups, thread);
}

// Stores the boxes of one round, from the index `first` on.
static void tma_store_boxes(Lowering *lowering, const TmaStore *store, MlirValue buffer,
                            MlirValue first) {
    bool adds = store->op->code == IR_ATOMIC;
    FOR_EACH_SUBSET (box, store->boxes) {
        MlirValue coordinates[TMA_COORDINATES];
        MlirValue has_elements = tma_coordinates(
            lowering, store->op, &store->tma, int_add_constant(lowering, first, box), coordinates);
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

static void issue_boxes(Lowering *lowering, const TmaStore *store, MlirValue buffer,
                        MlirValue first) {
    MlirValue in_warpgroup =
        int_op_constant(lowering, "llvm.and", lowering->warp_thread, bits_below(WARPGROUP_BITS));
    EmitBranch *leader =
        emit_if(lowering->emitter, int_compare_constant(lowering, LLVMIntEQ, in_warpgroup, 0));
    EmitBranch *one_lane = emit_if(lowering->emitter, elect_lane(lowering));
    scope_open(lowering);
    tma_store_boxes(lowering, store, buffer, first);
    scope_close(lowering);
    emit_end_if(lowering->emitter, one_lane, NULL, 0, NULL);
    emit_end_if(lowering->emitter, leader, NULL, 0, NULL);
}

// Writes the chunk of the buffer that starts at the tile's element `index`, which plays the
// thread's number.
static void write_chunk(Lowering *lowering, const TmaStore *store, MlirValue buffer,
                        MlirValue index, uint32_t chunk) {
    Layout one_chunk = {.registers = chunk};
    for (int bit = 0; bit < LINEAR_MAX_BITS; bit++)
        linear_push(&one_chunk.threads,
                    (1U << bit) & index_bits(store->op->operands[0]->type) & ~chunk);
    MlirValue box = int_op_constant(lowering, "llvm.mul", coordinate(lowering, index, store->boxes),
                                    store->shared.bytes);
    MlirValue place =
        int_add(lowering, box, int_apply_map(lowering, &store->shared.offsets, index));
    MlirValue words[MAX_WORDS], thread = lowering->thread;
    shared_read_words(lowering, CHUNK_BYTES, int_add(lowering, buffer, place), 0, words);
    lowering->thread = index;
    Accessor accessor = accessor_create(lowering, store->op, &one_chunk);
    MlirValue guard = accessor_guard(lowering, &accessor, 0, false);
    (store->op->code == IR_ATOMIC ? global_add : global_write)(
        lowering, store->op, CHUNK_BYTES, accessor_address(lowering, &accessor, 0), guard, words);
    lowering->thread = thread;
}

// Where a guard fails, the warpgroup writes its boxes out itself. That is rare, or happens only at
// a tensor's edge, so it is a short loop that keeps nothing in registers.
static void write_boxes(Lowering *lowering, const TmaStore *store, MlirValue buffer,
                        MlirValue first) {
    const SharedLayout *box = &store->shared;
    uint32_t chunk = bits_lowest(box->inner, bits_log2(CHUNK_BYTES / box->element_bytes));
    LinearMap chunks = linear_from_bits(box->inner & ~chunk);
    linear_push_bits(&chunks, box->outer | store->boxes);
    MlirValue own =
        int_op_constant(lowering, "llvm.and", lowering->thread, bits_below(WARPGROUP_BITS));
    MlirValue number;
    EmitLoop *loop = emit_loop_begin(lowering->emitter, &own, 1, &number);
    emit_loop_test(lowering->emitter, loop,
                   int_compare_constant(lowering, LLVMIntULT, number, 1 << chunks.count));
    scope_open(lowering);
    ptx_statement(lowering, ".pragma \"nounroll\";");
    write_chunk(lowering, store, buffer,
                int_add(lowering, first, int_apply_map(lowering, &chunks, number)), chunk);
    scope_close(lowering);
    MlirValue next = int_add_constant(lowering, number, 1 << WARPGROUP_BITS);
    emit_loop_end(lowering->emitter, loop, &next);
    if (store->repeats)
        ptx_statement(lowering, "fence.proxy.async.global;");
}

static void store_round(Lowering *lowering, const TmaStore *store, MlirValue buffer,
                        MlirValue first) {
    MlirValue holds = tma_guards_hold(lowering, &store->tma);
    EmitBranch *branch = holds.ptr ? emit_if(lowering->emitter, holds) : NULL;
    issue_boxes(lowering, store, buffer, first);
    if (!branch)
        return;
    emit_else(lowering->emitter, branch, NULL, 0);
    write_boxes(lowering, store, buffer, first);
    emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
}

static MlirValue buffer_of(const Lowering *lowering, const TmaStore *store, MlirValue warpgroup) {
    return int_add(lowering, shared_address(lowering, lowering->kernel->epilogue->span.begin),
                   int_op_constant(lowering, "llvm.mul", warpgroup,
                                   (int64_t)store->shared.bytes * bits_span(store->boxes)));
}

static MlirValue next_parity(const Lowering *lowering) {
    MlirValue parity = variable_get(lowering, lowering->epilogue_parity);
    variable_set(lowering, lowering->epilogue_parity,
                 int_op_constant(lowering, "llvm.xor", parity, 1));
    return parity;
}

static void serve_warpgroup(Lowering *lowering, const TmaStore *store, MlirValue warpgroup,
                            MlirValue round, MlirValue parity) {
    MlirValue thread = int_op_constant(lowering, "llvm.shl", warpgroup, WARPGROUP_BITS);
    MlirValue first = int_add(lowering, first_of_warpgroup(lowering, store, thread), round);
    Ptx found_early = {.lowering = lowering};
    ptx_input(&found_early, origin_of(lowering, store->op->operands[0]));
    ptx_finish(&found_early, NULL, "%s", "");
    mbarrier_wait(lowering, epilogue_mbarrier(lowering, warpgroup, true), parity);
    warp_barrier(lowering); // so that no lane is still waiting when the next phase ends
    EmitBranch *one_lane = emit_if(lowering->emitter, elect_lane(lowering));
    scope_open(lowering);
    tma_store_boxes(lowering, store, buffer_of(lowering, store, warpgroup), first);
    ptx_statement(lowering, "cp.async.bulk.wait_group.read 0;");
    mbarrier_arrive(lowering, epilogue_mbarrier(lowering, warpgroup, false));
    scope_close(lowering);
    emit_end_if(lowering->emitter, one_lane, NULL, 0, NULL);
    warp_barrier(lowering);
}

// In each round the storer serves one warpgroup after the other. That is a loop, as it has few
// registers.
static void store_for_consumers(Lowering *lowering, const TmaStore *store) {
    int warpgroup_bits = lowering->plan->thread_bits - WARPGROUP_BITS;
    LinearMap rounds = linear_from_bits(store->rounds);
    MlirValue parity = variable_get(lowering, lowering->epilogue_parity);
    if (store->repeats)
        ptx_statement(lowering, "cp.async.bulk.wait_group 0;");
    MlirValue zero = int_constant(lowering, 0), number;
    EmitLoop *loop = emit_loop_begin(lowering->emitter, &zero, 1, &number);
    emit_loop_test(lowering->emitter, loop,
                   int_compare_constant(lowering, LLVMIntULT, number,
                                        bits_span(store->rounds) << warpgroup_bits));
    scope_open(lowering);
    ptx_statement(lowering, ".pragma \"nounroll\";");
    MlirValue round = int_op_constant(lowering, "llvm.lshr", number, warpgroup_bits);
    serve_warpgroup(lowering, store,
                    int_op_constant(lowering, "llvm.and", number, bits_below(warpgroup_bits)),
                    int_apply_map(lowering, &rounds, round),
                    int_op_constant(lowering, "llvm.and", int_add(lowering, parity, round), 1));
    scope_close(lowering);
    MlirValue next = int_add_constant(lowering, number, 1);
    emit_loop_end(lowering->emitter, loop, &next);
    if (!store->rounds)
        next_parity(lowering);
}

// A store that repeats may hit the same place again, so it waits until the previous one is written.
static void await_buffer(Lowering *lowering, const TmaStore *store, MlirValue warpgroup,
                         uint32_t round) {
    if (store->by_storer) {
        mbarrier_wait(lowering, epilogue_mbarrier(lowering, warpgroup, false),
                      int_op_constant(lowering, "llvm.xor", next_parity(lowering), 1));
        return;
    }
    ptx_statement(lowering, store->repeats && !round ? "cp.async.bulk.wait_group 0;"
                                                     : "cp.async.bulk.wait_group.read 0;");
    warpgroup_barrier(lowering, warpgroup);
}

// Each warpgroup fills its part of the buffer, once TMA has read what was there. The storer then
// issues the TMA stores, or else one of the warpgroup's own threads.
void tma_store(Lowering *lowering, const TmaStore *store) {
    if (lowering->is_producer) {
        store_for_consumers(lowering, store);
        return;
    }
    Tile *tile = tile_of(lowering, store->op->operands[1], &store->layout);
    Layout in_box = layout_restrict(&store->layout, store->shared.inner | store->shared.outer);
    in_box.threads.count = WARPGROUP_BITS;
    MlirValue warpgroup =
        int_op_constant(lowering, "llvm.lshr", lowering->warp_thread, WARPGROUP_BITS);
    MlirValue buffer = buffer_of(lowering, store, warpgroup);
    FOR_EACH_SUBSET (round, store->rounds) {
        await_buffer(lowering, store, warpgroup, round);
        FOR_EACH_SUBSET (box, store->boxes)
            shared_write(lowering,
                         (SharedTile){&store->shared, box_address(lowering, store, buffer, box)},
                         tile, &in_box, round | box);
        proxy_fence(lowering);
        if (store->by_storer) {
            mbarrier_arrive(lowering, epilogue_mbarrier(lowering, warpgroup, true));
        } else {
            warpgroup_barrier(lowering, warpgroup);
            store_round(lowering, store, buffer,
                        int_add_constant(lowering,
                                         first_of_warpgroup(lowering, store, lowering->warp_thread),
                                         round));
        }
    }
}
