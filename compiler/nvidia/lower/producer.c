// How the producer fills a pipeline stage: tiles by TMA, which one thread issues, and anything else
// by cp.async, which takes a warpgroup.
//
// A tile with guards goes by TMA where they hold and is copied where they do not. That is rare, or
// happens only at a tensor's edge, so it is a short loop that keeps nothing in registers.
#include "compiler/nvidia/lower/instructions.h"

// Where TMA cannot reach the cluster, ptxas turns a copy that might into a slow call.
static const char *destination_scope(const Lowering *lowering) {
    return target_has(lowering->plan->target, FEATURE_MULTICAST) ? "cluster" : "cta";
}

// A box that lies wholly outside its map still touches memory, which need not be mapped. So it is
// not fetched, and zeros are copied in its place.
static void load_zeros(Lowering *lowering, MlirValue guard, MlirValue target, int bytes,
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
        "%scp.async.bulk.shared::%s.global.mbarrier::complete_tx::bytes [$0], [$1], %d, [$2];",
        ptx_guard(&ptx, guard), destination_scope(lowering), bytes);
}

// `blocks`, unless it is null, is the multicast mask.
static void issue_box(Lowering *lowering, const TmaBox *box, const MlirValue operands[3],
                      MlirValue wanted, MlirValue blocks) {
    Ptx ptx = {.lowering = lowering};
    ptx_inputs(&ptx, operands, 3);
    const char *guard = ptx_guard(&ptx, wanted);
    const char *place = ptx_inputs(&ptx, box->coordinates, box->rank);
    ptx_finish(&ptx, NULL,
               "%scp.async.bulk.tensor.%dd.shared::%s.global.mbarrier::complete_tx::bytes%s "
               "[$0], [$1, %s], [$2]%s%s;",
               guard, box->rank, destination_scope(lowering),
               blocks.ptr ? ".multicast::cluster" : "", place, blocks.ptr ? ", " : "",
               blocks.ptr ? ptx_input(&ptx, blocks) : "");
}

typedef struct {
    const PipelinedLoad *load;
    const PipelineStage *stage;
    MlirValue map;
    uint32_t boxes; // the index bits that number them
    Multicast multicast;
} TmaLoad;

// `number` may be known only at run time.
static void tma_load_box(Lowering *lowering, const TmaLoad *fetch, MlirValue number,
                         bool is_masked) {
    const PipelinedLoad *load = fetch->load;
    LinearMap indices = linear_from_bits(fetch->boxes);
    LinearMap offsets = linear_compose(&load->shared.offsets, &indices);
    TmaBox box = tma_box(lowering, load->op, &load->tma, int_apply_map(lowering, &indices, number),
                         is_masked);
    MlirValue target =
        int_add(lowering, int_add_constant(lowering, fetch->stage->address, load->offset),
                int_apply_map(lowering, &offsets, number));
    issue_box(lowering, &box, (MlirValue[]){target, fetch->map, fetch->stage->full},
              predicate_and(lowering, box.has_elements,
                            multicast_issues(lowering, &fetch->multicast, number)),
              fetch->multicast.blocks);
    if (is_masked)
        load_zeros(lowering, int_op_constant(lowering, "llvm.xor", box.has_elements, 1), target,
                   load->shared.bytes / bits_span(fetch->boxes), fetch->stage->full);
}

static void tma_load_unmasked_boxes(Lowering *lowering, const TmaLoad *fetch) {
    scope_open(lowering);
    for (int i = 0; i < bits_span(fetch->boxes); i++)
        tma_load_box(lowering, fetch, int_constant(lowering, i), false);
    scope_close(lowering);
}

// In a loop, so that what each box needs is not kept in the producer's few registers.
static void tma_load_masked_boxes(Lowering *lowering, const TmaLoad *fetch) {
    MlirValue first = int_constant(lowering, 0), number;
    EmitLoop *loop = emit_loop_begin(lowering->emitter, &first, 1, &number);
    emit_loop_test(lowering->emitter, loop,
                   int_compare_constant(lowering, LLVMIntULT, number, bits_span(fetch->boxes)));
    scope_open(lowering);
    ptx_statement(lowering, ".pragma \"nounroll\";");
    tma_load_box(lowering, fetch, number, true);
    scope_close(lowering);
    MlirValue next = int_add_constant(lowering, number, 1);
    emit_loop_end(lowering->emitter, loop, &next);
}

// One thread has to keep up with the tensor cores, so a tile with nothing masked off takes a fast
// path.
static void tma_load_tile(Lowering *lowering, const PipelinedLoad *load,
                          const PipelineStage *stage) {
    TmaLoad fetch = {.load = load,
                     .stage = stage,
                     .map = tensor_map_of(lowering, &load->tma),
                     .boxes = (load->shared.inner | load->shared.outer) & ~load->tma.box};
    if (load->may_multicast)
        fetch.multicast = multicast_of(lowering, load, stage->number);
    if (!tma_is_masked(&load->tma)) {
        tma_load_unmasked_boxes(lowering, &fetch);
    } else {
        EmitBranch *branch = emit_if(lowering->emitter, tma_tile_is_unmasked(lowering, &load->tma));
        tma_load_unmasked_boxes(lowering, &fetch);
        emit_else(lowering->emitter, branch, NULL, 0);
        tma_load_masked_boxes(lowering, &fetch);
        emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
    }
}

Leader producer_begin_leader(Lowering *lowering, int warp) {
    Leader leader = {0};
    if (!elects_for_each_stage(lowering->plan, lowering->role))
        leader.warp =
            emit_if(lowering->emitter,
                    int_compare_constant(lowering, LLVMIntEQ, lowering->warp_thread,
                                         (1 << lowering->plan->thread_bits) + warp * WARP_THREADS));
    leader.lane = emit_if(lowering->emitter, elect_lane(lowering));
    scope_open(lowering);
    return leader;
}

void producer_end_leader(Lowering *lowering, Leader leader) {
    if (!leader.lane)
        return;
    scope_close(lowering);
    emit_end_if(lowering->emitter, leader.lane, NULL, 0, NULL);
    if (lowering->role->thread_bits || !leader.warp)
        warp_barrier(lowering);
    if (leader.warp)
        emit_end_if(lowering->emitter, leader.warp, NULL, 0, NULL);
}

Leader producer_begin_alone(Lowering *lowering, int warp) {
    return lowering->role->thread_bits ? producer_begin_leader(lowering, warp) : (Leader){0};
}

static const PipelineStage *stage_of(const Lowering *lowering, const Step *step) {
    return &lowering->load_groups[step->group->index].stage;
}

static bool copies_into(const Lowering *lowering, const Step *step) {
    return role_copies_into(lowering->role, step->group->buffer);
}

// On the first pass through the stages, the wait for the previous phase returns at once. A thread
// that will not arrive must not wait: it could fall two phases behind.
void producer_acquire(Lowering *lowering, const Step *step) {
    hoist_address_loads(lowering, step->group);
    const PipelineStage *stage = stage_take(lowering, step->group);
    Leader leader = copies_into(lowering, step) ? (Leader){0} : producer_begin_alone(lowering, 0);
    mbarrier_wait(lowering, stage->empty, int_op_constant(lowering, "llvm.xor", stage->parity, 1));
    producer_end_leader(lowering, leader);
    if (elects_for_each_stage(lowering->plan, lowering->role))
        lowering->filler = producer_begin_leader(lowering, 0);
}

// Where all four warps have acquired the stage, the last three share its TMA loads.
static int issuing_warp(const Step *step) {
    int position = 0;
    for (PipelinedLoad *const *load = step->group->loads.items; *load != step->load; load++)
        position += (*load)->by_tma;
    return step->group->buffer->copiers ? 3 - position % 3 : 0;
}

static const PipelinedLoad *last_by_tma(const LoadGroup *group) {
    int i = group->loads.count - 1;
    while (!group->loads.items[i]->by_tma)
        i--;
    return group->loads.items[i];
}

void producer_tma_load(Lowering *lowering, const Step *step) {
    Leader leader = producer_begin_alone(lowering, issuing_warp(step));
    MlirValue holds = tma_guards_hold(lowering, &step->load->tma);
    EmitBranch *branch = holds.ptr ? emit_if(lowering->emitter, holds) : NULL;
    scope_open(lowering);
    tma_load_tile(lowering, step->load, stage_of(lowering, step));
    scope_close(lowering);
    if (branch)
        emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
    producer_end_leader(lowering, leader);
    if (step->load == last_by_tma(step->group))
        producer_end_leader(lowering, lowering->filler);
}

static void shift_tile(Lowering *lowering, const PipelinedLoad *load, const Layout *layout,
                       MlirValue stage_address) {
    Rows rows;
    shifted_rows(lowering->plan, load->op, &rows);
    shared_write(
        lowering,
        (SharedTile){&load->shared, int_add_constant(lowering, stage_address, load->offset)},
        shifted_load(lowering, load->op, layout, &rows), layout, 0);
}

// Gives a thread two chunks of its row, which share the work of finding it, if each instruction
// still covers whole sectors.
static bool pair_chunks(Layout *layout, uint32_t inner) {
    uint32_t along_row = layout_lanes(layout) & inner, paired = bits_highest(along_row, 1);
    TRY(bits_count(along_row) > 1);
    LinearMap threads = {0};
    for (int i = 0; i < layout->threads.count; i++)
        if (layout->threads.columns[i] != paired)
            linear_push(&threads, layout->threads.columns[i]);
    layout->threads = threads;
    layout->registers |= paired;
    return true;
}

// Each thread plays several of the threads of a layout that gives each only a few vectors.
static void copy_in_loop(Lowering *lowering, const PipelinedLoad *load, MlirValue address,
                         int thread_bits) {
    int bits = bits_count(load->shared.inner | load->shared.outer) -
               bits_log2(copy_width(lowering->plan, load)) -
               (load->is_shifted ? bits_log2(SHIFTED_CHUNKS) : 0);
    bits = bits > thread_bits ? bits : thread_bits;
    Layout layout = copy_layout(lowering->plan, load, bits);
    if (thread_bits < WARPGROUP_BITS && bits > thread_bits)
        bits -= pair_chunks(&layout, load->shared.inner);
    MlirValue thread = lowering->thread;
    MlirValue first = int_op_constant(lowering, "llvm.and", thread, bits_below(thread_bits));
    EmitLoop *loop = emit_loop_begin(lowering->emitter, &first, 1, &lowering->thread);
    emit_loop_test(lowering->emitter, loop,
                   int_compare_constant(lowering, LLVMIntULT, lowering->thread, 1 << bits));
    scope_open(lowering);
    ptx_statement(lowering, ".pragma \"nounroll\";");
    (load->is_shifted ? shift_tile : cp_async_tile)(lowering, load, &layout, address);
    scope_close(lowering);
    MlirValue next = int_add_constant(lowering, lowering->thread, 1 << thread_bits);
    emit_loop_end(lowering->emitter, loop, &next);
    lowering->thread = thread;
}

static void copy_rows(Lowering *lowering, const Step *step) {
    const PipelinedLoad *load = step->load;
    int bits = copying_bits(lowering->plan, load);
    Layout layout = copy_layout(lowering->plan, load, bits);
    EmitBranch *branch =
        bits < lowering->role->thread_bits
            ? emit_if(lowering->emitter,
                      int_compare_constant(lowering, LLVMIntULT, lowering->warp_thread,
                                           (1 << lowering->plan->thread_bits) + (1 << bits)))
            : NULL;
    scope_open(lowering);
    if (load->is_batched)
        copy_batch(lowering, step);
    else
        cp_async_tile(lowering, load, &layout, stage_of(lowering, step)->address);
    scope_close(lowering);
    if (branch)
        emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
}

void producer_copy(Lowering *lowering, const Step *step) {
    const PipelinedLoad *load = step->load;
    MlirValue address = stage_of(lowering, step)->address;
    if (load->is_shifted) {
        copy_in_loop(lowering, load, address, WARPGROUP_BITS);
        proxy_fence(lowering);
        ptx_statement(lowering, "fence.acq_rel.cta;"); // the commit itself releases only copies
        return;
    }
    if (!load->by_tma) {
        copy_rows(lowering, step);
        return;
    }
    EmitBranch *branch =
        emit_if(lowering->emitter,
                int_op_constant(lowering, "llvm.xor", tma_guards_hold(lowering, &load->tma), 1));
    copy_in_loop(lowering, load, address, lowering->role->thread_bits);
    if (!is_often_copied(load)) {
        ptx_statement(lowering, "cp.async.wait_all;");
        proxy_fence(lowering);
    }
    emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
}

void producer_commit(Lowering *lowering, const Step *step) {
    const LoadGroup *group = step->group;
    MlirValue full = stage_of(lowering, step)->full;
    if (copies_into(lowering, step)) {
        Ptx ptx = {.lowering = lowering};
        ptx_finish(&ptx, NULL, "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%s];",
                   ptx_input(&ptx, full));
    }
    if (!lowering->role->issues_tma || !group->buffer->has_tma)
        return;
    Leader leader = producer_begin_alone(lowering, 0);
    MlirValue total = int_constant(lowering, 0);
    for (int i = 0; i < group->loads.count; i++) {
        const PipelinedLoad *load = group->loads.items[i];
        MlirValue bytes = int_constant(lowering, load->by_tma ? load->shared.bytes : 0);
        if (load->by_tma && load->tma.guards.count)
            bytes = emit_select(lowering->emitter, tma_guards_hold(lowering, &load->tma), bytes,
                                int_constant(lowering, 0));
        total = int_add(lowering, total, bytes);
    }
    Ptx ptx = {.lowering = lowering};
    ptx_inputs(&ptx, (MlirValue[]){full, total}, 2);
    ptx_finish(&ptx, NULL, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;");
    producer_end_leader(lowering, leader);
}
