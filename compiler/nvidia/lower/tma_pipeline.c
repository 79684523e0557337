// Pipeline stages that a producer warp fills by TMA.
//
// Each stage has two mbarriers. `full` completes when the producer's bytes have landed, and `empty`
// when every consumer warp has arrived. Each side keeps its own position, which runs on from one
// loop, and one program, to the next. With multicast either block's producer may fill the stage of
// both, so `empty` counts the warps of both.
#include "compiler/nvidia/lower/instructions.h"

enum { MBARRIER_BYTES = 8 };

static void initialise_mbarriers(Lowering *lowering) {
    const Plan *plan = lowering->plan;
    int readers = (plan->is_paired ? 2 : 1) << (plan->thread_bits - LANE_BITS);
    EmitBranch *branch =
        emit_if(lowering->emitter, int_compare_constant(lowering, LLVMIntEQ, lowering->thread, 0));
    for (int i = 0; i < plan->stage_buffers.count; i++) {
        int stages = plan->stage_buffers.items[i]->stages;
        for (int j = 0; j < 2 * stages; j++) {
            Ptx ptx = {.lowering = lowering};
            ptx_finish(
                &ptx, NULL, "mbarrier.init.shared::cta.b64 [%s], %d;",
                ptx_input(&ptx, shared_address(lowering, lowering->stage_buffers[i].mbarriers +
                                                             j * MBARRIER_BYTES)),
                j < stages ? 1 : readers);
        }
    }
    ptx_statement(lowering, "fence.proxy.async.shared::cta;");
    if (plan->is_paired)
        ptx_statement(lowering, "fence.mbarrier_init.release.cluster;");
    emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
    if (plan->is_paired)
        cluster_barrier(lowering);
    else
        ptx_statement(lowering, "bar.sync 0;");
}

void tma_pipeline_create(Lowering *lowering) {
    const Plan *plan = lowering->plan;
    lowering->stage_buffers =
        ARENA_ARRAY(lowering->arena, StageBufferState, plan->stage_buffers.count);
    for (int i = 0; i < plan->stage_buffers.count; i++) {
        const StageBuffer *buffer = plan->stage_buffers.items[i];
        lowering->stage_buffers[i] =
            (StageBufferState){.span = shared_allocate(
                                   lowering, buffer->stages * buffer->stage_bytes, STAGE_ALIGNMENT),
                               .stage = variable_create(lowering, int_constant(lowering, 0)),
                               .parity = variable_create(lowering, int_constant(lowering, 0))};
    }
    if (plan->tma_store)
        lowering->epilogue_buffer = shared_address(
            lowering,
            shared_allocate(lowering, tma_store_bytes(plan, plan->tma_store), STAGE_ALIGNMENT)
                .begin);
    for (int i = 0; i < plan->stage_buffers.count; i++)
        lowering->stage_buffers[i].mbarriers =
            shared_allocate(lowering, 2 * plan->stage_buffers.items[i]->stages * MBARRIER_BYTES,
                            MBARRIER_BYTES)
                .begin;
    initialise_mbarriers(lowering);
}

void tma_pipeline_after_op(Lowering *lowering, const IrOp *op) {
    const Plan *plan = lowering->plan;
    for (int i = 0; !plan->is_persistent && i < plan->stage_buffers.count; i++)
        if (plan->stage_buffers.items[i]->last_use == op)
            shared_free(lowering, lowering->stage_buffers[i].span);
}

typedef struct {
    MlirValue number;
    MlirValue address;
    MlirValue full;
    MlirValue empty;
    MlirValue parity;
} PipelineStage;

static PipelineStage take_stage(Lowering *lowering, const StageBuffer *buffer) {
    const StageBufferState *state = &lowering->stage_buffers[buffer->index];
    MlirValue number = variable_get(lowering, state->stage);
    PipelineStage stage = {.number = number, .parity = variable_get(lowering, state->parity)};
    stage.address = int_add(lowering, shared_address(lowering, state->span.begin),
                            int_op_constant(lowering, "llvm.mul", number, buffer->stage_bytes));
    stage.full = int_add(lowering, shared_address(lowering, state->mbarriers),
                         int_op_constant(lowering, "llvm.mul", number, MBARRIER_BYTES));
    stage.empty = int_add_constant(lowering, stage.full, (int64_t)buffer->stages * MBARRIER_BYTES);
    MlirValue wraps = int_compare_constant(lowering, LLVMIntEQ,
                                           int_add_constant(lowering, number, 1), buffer->stages);
    MlirValue flip = emit_convert(lowering->emitter, "llvm.zext", wraps, word_type(lowering));
    variable_set(lowering, state->stage, pipeline_next_stage(lowering, number, buffer->stages));
    variable_set(lowering, state->parity,
                 emit_binary(lowering->emitter, "llvm.xor", stage.parity, flip));
    return stage;
}

static void mbarrier_wait(Lowering *lowering, MlirValue mbarrier, MlirValue parity) {
    Ptx ptx = {.lowering = lowering};
    ptx_inputs(&ptx, (MlirValue[]){mbarrier, parity}, 2);
    ptx_finish(&ptx, NULL,
               "{ .reg .pred done; retry: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; "
               "@!done bra retry; }");
}

MlirValue tma_consumer_wait(Lowering *lowering, const LoadGroup *group, MlirValue *empty_mbarrier) {
    PipelineStage stage = take_stage(lowering, group->buffer);
    mbarrier_wait(lowering, stage.full, stage.parity);
    *empty_mbarrier = stage.empty;
    return stage.address;
}

void tma_consumer_release(Lowering *lowering, MlirValue empty_mbarrier) {
    MlirValue lane = int_op_constant(lowering, "llvm.and", lowering->thread, WARP_THREADS - 1);
    bool is_paired = lowering->plan->is_paired;
    MlirValue arrives =
        predicate_and(lowering, int_compare_constant(lowering, LLVMIntULT, lane, is_paired ? 2 : 1),
                      int_compare_constant(lowering, LLVMIntNE, empty_mbarrier, 0));
    if (is_paired)
        empty_mbarrier = cluster_mbarrier_of_lane(lowering, empty_mbarrier, lane);
    warp_barrier(lowering);
    Ptx ptx = {.lowering = lowering};
    const char *guard = ptx_guard(&ptx, arrives);
    ptx_finish(&ptx, NULL, "%smbarrier.arrive.shared::%s.b64 _, [%s];", guard,
               is_paired ? "cluster" : "cta", ptx_input(&ptx, empty_mbarrier));
}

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
static void tma_load_box(Lowering *lowering, const MlirValue operands[3],
                         const MlirValue *coordinates, MlirValue wanted, MlirValue blocks) {
    Ptx ptx = {.lowering = lowering};
    ptx_inputs(&ptx, operands, 3);
    const char *guard = ptx_guard(&ptx, wanted);
    const char *place = ptx_inputs(&ptx, coordinates, TMA_COORDINATES);
    ptx_finish(&ptx, NULL,
               "%scp.async.bulk.tensor.4d.shared::%s.global.mbarrier::complete_tx::bytes%s "
               "[$0], [$1, %s], [$2]%s%s;",
               guard, destination_scope(lowering), blocks.ptr ? ".multicast::cluster" : "", place,
               blocks.ptr ? ", " : "", blocks.ptr ? ptx_input(&ptx, blocks) : "");
}

typedef struct {
    const PipelinedLoad *load;
    const PipelineStage *stage;
    Multicast multicast;
} TmaLoad;

// `number` counts the panels, and may be known only at run time.
static void tma_load_panel(Lowering *lowering, const TmaLoad *fetch, const TmaTile *tma,
                           MlirValue number) {
    const PipelinedLoad *load = fetch->load;
    uint32_t panels = tma_panel_bits(&load->shared);
    LinearMap indices = linear_from_bits(panels);
    LinearMap offsets = linear_compose(&load->shared.offsets, &indices);
    MlirValue coordinates[TMA_COORDINATES];
    MlirValue has_elements = tma_coordinates(
        lowering, load->op, tma, int_apply_map(lowering, &indices, number), coordinates);
    MlirValue target =
        int_add(lowering, int_add_constant(lowering, fetch->stage->address, load->offset),
                int_apply_map(lowering, &offsets, number));
    MlirValue operands[] = {target, lowering->tensor_maps[tma->tensor_map], fetch->stage->full};
    tma_load_box(lowering, operands, coordinates,
                 predicate_and(lowering, has_elements,
                               multicast_issues(lowering, &fetch->multicast, number)),
                 fetch->multicast.blocks);
    if (has_elements.ptr)
        load_zeros(lowering, int_op_constant(lowering, "llvm.xor", has_elements, 1), target,
                   load->shared.bytes / bits_span(panels), fetch->stage->full);
}

static void tma_load_unmasked_panels(Lowering *lowering, const TmaLoad *fetch, int count) {
    TmaTile unmasked = fetch->load->tma;
    unmasked.bounds.count = unmasked.conditions.count = 0;
    scope_open(lowering);
    for (int i = 0; i < count; i++)
        tma_load_panel(lowering, fetch, &unmasked, int_constant(lowering, i));
    scope_close(lowering);
}

// In a loop, so that what each panel needs is not kept in the producer's few registers.
static void tma_load_masked_panels(Lowering *lowering, const TmaLoad *fetch, int count) {
    MlirValue first = int_constant(lowering, 0), number;
    EmitLoop *loop = emit_loop_begin(lowering->emitter, &first, 1, &number);
    emit_loop_test(lowering->emitter, loop,
                   int_compare_constant(lowering, LLVMIntULT, number, count));
    scope_open(lowering);
    ptx_statement(lowering, ".pragma \"nounroll\";");
    tma_load_panel(lowering, fetch, &fetch->load->tma, number);
    scope_close(lowering);
    MlirValue next = int_add_constant(lowering, number, 1);
    emit_loop_end(lowering->emitter, loop, &next);
}

// One thread has to keep up with the tensor cores, so a tile with nothing masked off takes a fast
// path.
static void tma_load_tile(Lowering *lowering, const PipelinedLoad *load,
                          const PipelineStage *stage) {
    uint32_t panels = tma_panel_bits(&load->shared);
    TmaLoad fetch = {.load = load, .stage = stage};
    if (load->may_multicast)
        fetch.multicast = multicast_of(lowering, load, stage->number);
    if (!panels) {
        tma_load_panel(lowering, &fetch, &load->tma, int_constant(lowering, 0));
    } else if (!load->tma.bounds.count && !load->tma.conditions.count) {
        tma_load_unmasked_panels(lowering, &fetch, bits_span(panels));
    } else {
        EmitBranch *branch = emit_if(lowering->emitter, tma_tile_is_unmasked(lowering, &load->tma));
        tma_load_unmasked_panels(lowering, &fetch, bits_span(panels));
        emit_else(lowering->emitter, branch, NULL, 0);
        tma_load_masked_panels(lowering, &fetch, bits_span(panels));
        emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
    }
}

// On the first pass through the stages, the wait for the previous phase returns at once.
void tma_producer_fill(Lowering *lowering, const LoadGroup *group) {
    PipelineStage stage = take_stage(lowering, group->buffer);
    int bytes = 0;
    for (int i = 0; i < group->loads.count; i++)
        bytes += group->loads.items[i]->shared.bytes;
    mbarrier_wait(lowering, stage.empty, int_op_constant(lowering, "llvm.xor", stage.parity, 1));
    Ptx ptx = {.lowering = lowering};
    ptx_finish(&ptx, NULL, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%s], %d;",
               ptx_input(&ptx, stage.full), bytes);
    for (int i = 0; i < group->loads.count; i++)
        tma_load_tile(lowering, group->loads.items[i], &stage);
}
