// The epilogue's TMA stores. Each warpgroup fills its part of one buffer, which TMA then writes
// out.
#include "compiler/nvidia/lower/instructions.h"

#include <string.h>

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
    static const char *const reductions[] = {
        [IR_ATOMIC_ADD] = ".add", [IR_ATOMIC_MINIMUM] = ".min", [IR_ATOMIC_MAXIMUM] = ".max",
        [IR_ATOMIC_AND] = ".and", [IR_ATOMIC_OR] = ".or",       [IR_ATOMIC_XOR] = ".xor"};
    MlirValue map = tensor_map_of(lowering, &store->tma);
    bool reduces = store->op->code == IR_ATOMIC;
    FOR_EACH_SUBSET (index, store->boxes) {
        TmaBox box = tma_box(lowering, store->op, &store->tma,
                             int_add_constant(lowering, first, index), tma_is_masked(&store->tma));
        Ptx ptx = {.lowering = lowering};
        ptx_inputs(&ptx, (MlirValue[]){map, box_address(lowering, store, buffer, index)}, 2);
        const char *guard = ptx_guard(&ptx, box.has_elements);
        ptx_finish(&ptx, NULL,
                   "%scp%s.async.bulk.tensor.%dd.global.shared::cta%s.bulk_group [$0, %s], [$1];",
                   guard, reduces ? ".reduce" : "", box.rank,
                   reduces ? reductions[store->op->attributes.atomic] : "",
                   ptx_inputs(&ptx, box.coordinates, box.rank));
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
    MlirValue box = int_op_constant(
        lowering, "llvm.mul", index_coordinate(lowering, index, store->boxes), store->shared.bytes);
    MlirValue place =
        int_add(lowering, box, int_apply_map(lowering, &store->shared.offsets, index));
    MlirValue words[MAX_WORDS], thread = lowering->thread;
    shared_read_words(lowering, CHUNK_BYTES, int_add(lowering, buffer, place), 0, words);
    lowering->thread = index;
    Accessor accessor = accessor_create(lowering, store->op, &one_chunk);
    Tile *tile = tile_create(lowering, store->op->operands[1]->type, &one_chunk);
    words_to_tile(lowering, words, tile, 0, &accessor.vector);
    if (store->op->code == IR_ATOMIC)
        global_reduce(lowering, store->op, &accessor, tile);
    else
        global_store(lowering, store->op, &accessor, tile);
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
    if (store->repeats || store->overlaps)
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

static MlirValue buffer_of(const Lowering *lowering, MlirValue warpgroup) {
    return int_add(
        lowering, shared_address(lowering, lowering->kernel->epilogue->span.begin),
        int_op_constant(lowering, "llvm.mul", warpgroup, lowering->plan->tma_store_bytes));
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
    tma_store_boxes(lowering, store, buffer_of(lowering, warpgroup), first);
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
    if (store->repeats || store->overlaps)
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

void tma_stores_wait(Lowering *lowering, const Step *step) {
    (void)step;
    ptx_statement(lowering, "cp.async.bulk.wait_group 0;");
    consumer_barrier(lowering);
}

// A store that repeats may hit the same place again, so it waits until the previous one is written.
// In a different access, the place may have been another warpgroup's.
static void await_buffer(Lowering *lowering, const TmaStore *store, MlirValue warpgroup,
                         uint32_t round) {
    if (lowering->plan->has_storer) {
        mbarrier_wait(lowering, epilogue_mbarrier(lowering, warpgroup, false),
                      int_op_constant(lowering, "llvm.xor", next_parity(lowering), 1));
        return;
    }
    ptx_statement(lowering, (store->repeats || store->overlaps) && !round
                                ? "cp.async.bulk.wait_group 0;"
                                : "cp.async.bulk.wait_group.read 0;");
    if (store->overlaps && !round)
        consumer_barrier(lowering);
    else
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
    MlirValue buffer = buffer_of(lowering, warpgroup);
    FOR_EACH_SUBSET (round, store->rounds) {
        await_buffer(lowering, store, warpgroup, round);
        FOR_EACH_SUBSET (box, store->boxes)
            shared_write(lowering,
                         (SharedTile){&store->shared, box_address(lowering, store, buffer, box)},
                         tile, &in_box, round | box);
        proxy_fence(lowering);
        if (lowering->plan->has_storer) {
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
