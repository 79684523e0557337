// The mbarriers through which the producer and the consumers hand pipeline stages to each other.
//
// Each stage has two. `full` completes when the producer's bytes have landed, and `empty`
// when every consumer warp has arrived. Each side keeps its own position, which runs on from one
// loop, and one program, to the next. With multicast either block's producer may fill the stage of
// both, so `empty` counts the warps of both.
#include "compiler/nvidia/lower/instructions.h"

static MlirValue mbarrier_in(Lowering *lowering, const SharedBuffer *buffer, int number) {
    return shared_address(lowering, buffer->span.begin + number * MBARRIER_BYTES);
}

static void initialise(Lowering *lowering, const SharedBuffer *buffer, int number, int arrivals) {
    Ptx ptx = {.lowering = lowering};
    ptx_finish(&ptx, NULL, "mbarrier.init.shared::cta.b64 [%s], %d;",
               ptx_input(&ptx, mbarrier_in(lowering, buffer, number)), arrivals);
}

static int threads_of_roles(const Plan *plan, unsigned roles) {
    int threads = 0;
    for (int i = 0; i < plan->roles.count; i++) {
        const ProducerRole *role = &plan->roles.items[i];
        if (roles >> i & 1)
            threads += elects_for_each_stage(plan, role) ? WARP_THREADS : 1 << role->thread_bits;
    }
    return threads;
}

MlirValue epilogue_mbarrier(Lowering *lowering, MlirValue warpgroup, bool is_filled) {
    return int_add(lowering, mbarrier_in(lowering, lowering->kernel->epilogue_mbarriers, is_filled),
                   int_op_constant(lowering, "llvm.mul", warpgroup, 2L * MBARRIER_BYTES));
}

static void initialise_mbarriers(Lowering *lowering) {
    const Plan *plan = lowering->plan;
    const ScheduledKernel *kernel = lowering->kernel;
    int readers = (plan->is_paired ? 2 : 1) << (plan->thread_bits - LANE_BITS);
    EmitBranch *branch =
        emit_if(lowering->emitter, int_compare_constant(lowering, LLVMIntEQ, lowering->thread, 0));
    for (int i = 0; i < plan->stage_buffers.count; i++) {
        const StageBuffer *buffer = plan->stage_buffers.items[i];
        int writers = buffer->has_tma + threads_of_roles(plan, buffer->copiers);
        for (int j = 0; j < 2 * buffer->stages; j++)
            initialise(lowering, kernel->mbarriers[i], j, j < buffer->stages ? writers : readers);
    }
    const SharedBuffer *epilogue = kernel->epilogue_mbarriers;
    for (int i = 0; epilogue && i < epilogue->bytes / MBARRIER_BYTES; i++)
        initialise(lowering, epilogue, i, i % 2 ? 1 << WARPGROUP_BITS : 1);
    if (kernel->meeting_mbarrier)
        initialise(lowering, kernel->meeting_mbarrier, 0,
                   (1 << plan->thread_bits) + threads_of_roles(plan, ~0U));
    proxy_fence(lowering);
    if (plan->is_paired)
        ptx_statement(lowering, "fence.mbarrier_init.release.cluster;");
    emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
    if (plan->is_paired)
        cluster_barrier(lowering);
    else
        ptx_statement(lowering, "bar.sync 0;");
}

void mbarriers_create(Lowering *lowering) {
    const Plan *plan = lowering->plan;
    lowering->stage_buffers =
        ARENA_ARRAY(lowering->arena, StageBufferState, plan->stage_buffers.count);
    for (int i = 0; i < plan->stage_buffers.count; i++)
        lowering->stage_buffers[i] =
            (StageBufferState){.stage = variable_create(lowering, int_constant(lowering, 0)),
                               .parity = variable_create(lowering, int_constant(lowering, 0))};
    lowering->epilogue_parity = variable_create(lowering, int_constant(lowering, 0));
    lowering->meeting_parity = variable_create(lowering, int_constant(lowering, 0));
    initialise_mbarriers(lowering);
}

const PipelineStage *stage_take(Lowering *lowering, const LoadGroup *group) {
    const StageBuffer *buffer = group->buffer;
    const StageBufferState *state = &lowering->stage_buffers[buffer->index];
    MlirValue number = variable_get(lowering, state->stage);
    PipelineStage stage = {.number = number, .parity = variable_get(lowering, state->parity)};
    stage.address = int_add(
        lowering, shared_address(lowering, lowering->kernel->stages[group->index]->span.begin),
        int_op_constant(lowering, "llvm.mul", number, buffer->stage_bytes));
    stage.full =
        int_add(lowering, mbarrier_in(lowering, lowering->kernel->mbarriers[buffer->index], 0),
                int_op_constant(lowering, "llvm.mul", number, MBARRIER_BYTES));
    stage.empty = int_add_constant(lowering, stage.full, (int64_t)buffer->stages * MBARRIER_BYTES);
    MlirValue wraps = int_compare_constant(lowering, LLVMIntEQ,
                                           int_add_constant(lowering, number, 1), buffer->stages);
    MlirValue flip = emit_convert(lowering->emitter, "llvm.zext", wraps, word_type(lowering));
    variable_set(lowering, state->stage, pipeline_next_stage(lowering, number, buffer->stages));
    variable_set(lowering, state->parity,
                 emit_binary(lowering->emitter, "llvm.xor", stage.parity, flip));
    lowering->load_groups[group->index].stage = stage;
    return &lowering->load_groups[group->index].stage;
}

void mbarrier_wait(Lowering *lowering, MlirValue mbarrier, MlirValue parity) {
    Ptx ptx = {.lowering = lowering};
    ptx_inputs(&ptx, (MlirValue[]){mbarrier, parity}, 2);
    ptx_finish(&ptx, NULL,
               "{ .reg .pred done; retry: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; "
               "@!done bra retry; }");
}

void mbarrier_arrive(Lowering *lowering, MlirValue mbarrier) {
    Ptx ptx = {.lowering = lowering};
    ptx_finish(&ptx, NULL, "mbarrier.arrive.shared::cta.b64 _, [%s];", ptx_input(&ptx, mbarrier));
}

// What a consumer has seen of other programs, the producer then sees too, and so does TMA.
void roles_meet(Lowering *lowering, const Step *step) {
    (void)step;
    MlirValue mbarrier = mbarrier_in(lowering, lowering->kernel->meeting_mbarrier, 0);
    MlirValue parity = variable_get(lowering, lowering->meeting_parity);
    mbarrier_arrive(lowering, mbarrier);
    mbarrier_wait(lowering, mbarrier, parity);
    variable_set(lowering, lowering->meeting_parity,
                 int_op_constant(lowering, "llvm.xor", parity, 1));
    if (lowering->is_producer)
        ptx_statement(lowering, "fence.proxy.async;");
}

void stage_release(Lowering *lowering, MlirValue empty_mbarrier) {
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
