// Rings that a producer warp fills through the tensor memory accelerator.
//
// Each slot has two mbarriers. `full` completes when the producer's bytes have landed, and `empty`
// when every computing warp has arrived. Each side keeps its own position, which runs on from one
// loop, and one program, to the next. In a pair of blocks either producer may fill both slots, so
// `empty` counts the warps of both.
#include "compiler/nvidia/lower/instructions.h"

enum { BARRIER_BYTES = 8 };

static void initialise_barriers(Lowering *lowering) {
    const Plan *plan = lowering->plan;
    int readers = (plan->is_paired ? 2 : 1) << (plan->thread_bits - LANE_BITS);
    EmitBranch *branch =
        emit_if(lowering->emitter, compare_with(lowering, LLVMIntEQ, lowering->thread, 0));
    for (int i = 0; i < plan->rings.count; i++) {
        int slots = plan->rings.items[i]->slots;
        for (int j = 0; j < 2 * slots; j++) {
            Ptx ptx = {.lowering = lowering};
            ptx_finish(&ptx, NULL, "mbarrier.init.shared::cta.b64 [%s], %d;",
                       ptx_input(&ptx, shared_address(lowering, lowering->rings[i].barriers +
                                                                    j * BARRIER_BYTES)),
                       j < slots ? 1 : readers);
        }
    }
    ptx_statement(lowering, "fence.proxy.async.shared::cta;");
    if (plan->is_paired)
        ptx_statement(lowering, "fence.mbarrier_init.release.cluster;");
    emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
    if (plan->is_paired)
        pair_barrier(lowering);
    else
        ptx_statement(lowering, "bar.sync 0;");
}

void rings_create(Lowering *lowering) {
    const Plan *plan = lowering->plan;
    lowering->rings = ARENA_ARRAY(lowering->arena, RingState, plan->rings.count);
    for (int i = 0; i < plan->rings.count; i++) {
        const Ring *ring = plan->rings.items[i];
        lowering->rings[i] = (RingState){
            .span = shared_allocate(lowering, ring->slots * ring->slot_bytes, RING_ALIGNMENT),
            .slot = variable_create(lowering, word(lowering, 0)),
            .parity = variable_create(lowering, word(lowering, 0))};
    }
    if (plan->box_store)
        lowering->store_buffer = shared_address(
            lowering,
            shared_allocate(lowering, box_store_bytes(plan, plan->box_store), RING_ALIGNMENT)
                .begin);
    for (int i = 0; i < plan->rings.count; i++)
        lowering->rings[i].barriers =
            shared_allocate(lowering, 2 * plan->rings.items[i]->slots * BARRIER_BYTES,
                            BARRIER_BYTES)
                .begin;
    initialise_barriers(lowering);
}

void rings_after_op(Lowering *lowering, const IrOp *op) {
    const Plan *plan = lowering->plan;
    for (int i = 0; !plan->is_persistent && i < plan->rings.count; i++)
        if (plan->rings.items[i]->last_use == op)
            shared_free(lowering, lowering->rings[i].span);
}

typedef struct {
    MlirValue number;
    MlirValue address;
    MlirValue full;
    MlirValue empty;
    MlirValue parity;
} Slot;

static Slot take_slot(Lowering *lowering, const Ring *ring) {
    const RingState *state = &lowering->rings[ring->index];
    MlirValue number = variable_get(lowering, state->slot);
    Slot slot = {.number = number, .parity = variable_get(lowering, state->parity)};
    slot.address = plus(lowering, shared_address(lowering, state->span.begin),
                        with_constant(lowering, "llvm.mul", number, ring->slot_bytes));
    slot.full = plus(lowering, shared_address(lowering, state->barriers),
                     with_constant(lowering, "llvm.mul", number, BARRIER_BYTES));
    slot.empty = plus_constant(lowering, slot.full, (int64_t)ring->slots * BARRIER_BYTES);
    MlirValue wraps =
        compare_with(lowering, LLVMIntEQ, plus_constant(lowering, number, 1), ring->slots);
    MlirValue flip = emit_convert(lowering->emitter, "llvm.zext", wraps, word_type(lowering));
    variable_set(lowering, state->slot, next_slot(lowering, number, ring->slots));
    variable_set(lowering, state->parity,
                 emit_binary(lowering->emitter, "llvm.xor", slot.parity, flip));
    return slot;
}

static void wait_for(Lowering *lowering, MlirValue mbarrier, MlirValue parity) {
    Ptx ptx = {.lowering = lowering};
    ptx_inputs(&ptx, (MlirValue[]){mbarrier, parity}, 2);
    ptx_finish(&ptx, NULL,
               "{ .reg .pred done; retry: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; "
               "@!done bra retry; }");
}

MlirValue ring_consume(Lowering *lowering, const Channel *channel, MlirValue *empty_barrier) {
    Slot slot = take_slot(lowering, channel->ring);
    wait_for(lowering, slot.full, slot.parity);
    *empty_barrier = slot.empty;
    return slot.address;
}

void ring_release(Lowering *lowering, MlirValue empty_barrier) {
    MlirValue lane = with_constant(lowering, "llvm.and", lowering->thread, WARP_THREADS - 1);
    bool is_paired = lowering->plan->is_paired;
    MlirValue arrives = both(lowering, compare_with(lowering, LLVMIntULT, lane, is_paired ? 2 : 1),
                             compare_with(lowering, LLVMIntNE, empty_barrier, 0));
    if (is_paired)
        empty_barrier = pair_barrier_of_lane(lowering, empty_barrier, lane);
    warp_barrier(lowering);
    Ptx ptx = {.lowering = lowering};
    const char *guard = ptx_guard(&ptx, arrives);
    ptx_finish(&ptx, NULL, "%smbarrier.arrive.shared::%s.b64 _, [%s];", guard,
               is_paired ? "cluster" : "cta", ptx_input(&ptx, empty_barrier));
}

// A box that lies wholly outside its map still touches memory, which need not be mapped. So it is
// not fetched, and zeros are copied in its place.
static void fetch_zeros(Lowering *lowering, MlirValue guard, MlirValue target, int bytes,
                        MlirValue mbarrier) {
    Emitter *emitter = lowering->emitter;
    MlirValue zeros =
        emit_global(emitter, arena_format(lowering->arena, "zeros_%d", bytes), 1, LINE_BYTES,
                    arena_allocate(lowering->arena, (size_t)bytes), (size_t)bytes);
    Ptx ptx = {.lowering = lowering};
    ptx_inputs(
        &ptx,
        (MlirValue[]){target,
                      emit_convert(emitter, "llvm.ptrtoint", zeros, emit_integer_type(emitter, 64)),
                      mbarrier},
        3);
    ptx_finish(
        &ptx, NULL,
        "%scp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1], %d, [$2];",
        ptx_guard(&ptx, guard), bytes);
}

// `blocks`, unless it is null, has a bit for each block of the cluster that gets the box.
static void copy_box(Lowering *lowering, const MlirValue operands[3], const MlirValue *coordinates,
                     MlirValue wanted, MlirValue blocks) {
    Ptx ptx = {.lowering = lowering};
    ptx_inputs(&ptx, operands, 3);
    const char *guard = ptx_guard(&ptx, wanted);
    const char *place = ptx_inputs(&ptx, coordinates, BOX_COORDINATES);
    ptx_finish(&ptx, NULL,
               "%scp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes%s "
               "[$0], [$1, %s], [$2]%s%s;",
               guard, blocks.ptr ? ".multicast::cluster" : "", place, blocks.ptr ? ", " : "",
               blocks.ptr ? ptx_input(&ptx, blocks) : "");
}

typedef struct {
    const RingLoad *load;
    const Slot *slot;
    Sharing sharing;
} Fetch;

// `number` counts the panels, and may be known only at run time.
static void fetch_panel(Lowering *lowering, const Fetch *fetch, const Box *box, MlirValue number) {
    const RingLoad *load = fetch->load;
    uint32_t panels = box_panels(&load->shared);
    LinearMap indices = linear_from_bits(panels);
    LinearMap offsets = linear_compose(&load->shared.offsets, &indices);
    MlirValue coordinates[BOX_COORDINATES];
    MlirValue has_elements = box_coordinates(lowering, load->op, box,
                                             apply_map(lowering, &indices, number), coordinates);
    MlirValue target = plus(lowering, plus_constant(lowering, fetch->slot->address, load->offset),
                            apply_map(lowering, &offsets, number));
    MlirValue operands[] = {target, lowering->tensor_maps[box->tensor_map], fetch->slot->full};
    copy_box(lowering, operands, coordinates,
             both(lowering, has_elements, pair_fetches(lowering, &fetch->sharing, number)),
             fetch->sharing.blocks);
    if (has_elements.ptr)
        fetch_zeros(lowering, with_constant(lowering, "llvm.xor", has_elements, 1), target,
                    load->shared.bytes / bits_span(panels), fetch->slot->full);
}

static void fetch_whole_panels(Lowering *lowering, const Fetch *fetch, int count) {
    Box unmasked = fetch->load->box;
    unmasked.bounds.count = unmasked.conditions.count = 0;
    scope_open(lowering);
    for (int i = 0; i < count; i++)
        fetch_panel(lowering, fetch, &unmasked, word(lowering, i));
    scope_close(lowering);
}

// In a loop, so that what each panel needs is not kept in the producer's few registers.
static void fetch_ragged_panels(Lowering *lowering, const Fetch *fetch, int count) {
    MlirValue first = word(lowering, 0), number;
    EmitLoop *loop = emit_loop_begin(lowering->emitter, &first, 1, &number);
    emit_loop_test(lowering->emitter, loop, compare_with(lowering, LLVMIntULT, number, count));
    scope_open(lowering);
    ptx_statement(lowering, ".pragma \"nounroll\";");
    fetch_panel(lowering, fetch, &fetch->load->box, number);
    scope_close(lowering);
    MlirValue next = plus_constant(lowering, number, 1);
    emit_loop_end(lowering->emitter, loop, &next);
}

// One thread has to keep up with the tensor cores, so a tile that its mask spares takes a short
// way.
static void fetch_box(Lowering *lowering, const RingLoad *load, const Slot *slot) {
    uint32_t panels = box_panels(&load->shared);
    Fetch fetch = {.load = load, .slot = slot};
    if (load->may_share)
        fetch.sharing = pair_sharing(lowering, load, slot->number);
    if (!panels) {
        fetch_panel(lowering, &fetch, &load->box, word(lowering, 0));
    } else if (!load->box.bounds.count && !load->box.conditions.count) {
        fetch_whole_panels(lowering, &fetch, bits_span(panels));
    } else {
        EmitBranch *branch = emit_if(lowering->emitter, box_is_whole(lowering, &load->box));
        fetch_whole_panels(lowering, &fetch, bits_span(panels));
        emit_else(lowering->emitter, branch, NULL, 0);
        fetch_ragged_panels(lowering, &fetch, bits_span(panels));
        emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
    }
}

// On the first lap, waiting for the parity before passes at once.
void ring_produce(Lowering *lowering, const Channel *channel) {
    Slot slot = take_slot(lowering, channel->ring);
    int bytes = 0;
    for (int i = 0; i < channel->loads.count; i++)
        bytes += channel->loads.items[i]->shared.bytes;
    wait_for(lowering, slot.empty, with_constant(lowering, "llvm.xor", slot.parity, 1));
    Ptx ptx = {.lowering = lowering};
    ptx_finish(&ptx, NULL, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%s], %d;",
               ptx_input(&ptx, slot.full), bytes);
    for (int i = 0; i < channel->loads.count; i++)
        fetch_box(lowering, channel->loads.items[i], &slot);
}
