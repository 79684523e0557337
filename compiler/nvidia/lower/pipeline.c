// What the consumers do in a pipelined loop: wait for a stage, use it, release it.
#include "compiler/nvidia/lower/instructions.h"

typedef struct {
    MlirValue address; // of this iteration's stage, once it is full
    MlirValue empty_mbarrier;
    MlirValue held; // a variable: the empty mbarrier of the stage that a wgmma still reads, or zero
} LoadGroupState;

struct Pipeline {
    const LoopPlan *loop;
    LoadGroupState *load_groups;
    // Without a producer:
    CpAsyncLoop *cp_async;
    Span *stage_buffers;
    MlirValue stage; // a variable
};

static bool is_read_by(const Plan *plan, const LoadGroup *group, const IrOp *op) {
    const DotPlan *dot = plan_of(plan, op->results[0])->dot;
    return (dot->left.root && plan_of(plan, dot->left.root)->load_group == group) ||
           (dot->right.root && plan_of(plan, dot->right.root)->load_group == group);
}

static bool is_held(const Lowering *lowering, const LoopPlan *loop, const LoadGroup *group) {
    return loop->has_producer && loop->in_flight_dot &&
           is_read_by(lowering->plan, group, loop->in_flight_dot);
}

Pipeline *pipeline_begin(Lowering *lowering, const LoopPlan *loop) {
    Pipeline *pipeline = ARENA_NEW(lowering->arena, Pipeline);
    pipeline->loop = loop;
    pipeline->load_groups = ARENA_ARRAY(lowering->arena, LoadGroupState, loop->load_groups.count);
    pipeline->stage_buffers = ARENA_ARRAY(lowering->arena, Span, loop->load_groups.count);
    for (int i = 0; i < loop->load_groups.count; i++) {
        const StageBuffer *buffer = loop->load_groups.items[i]->buffer;
        if (!loop->has_producer)
            pipeline->stage_buffers[i] =
                shared_allocate(lowering, buffer->stages * buffer->stage_bytes, STAGE_ALIGNMENT);
        pipeline->load_groups[i].held = variable_create(lowering, int_constant(lowering, 0));
    }

    if (!loop->has_producer) {
        pipeline->stage = variable_create(lowering, int_constant(lowering, 0));
        pipeline->cp_async = cp_async_begin(lowering, loop, pipeline->stage_buffers);
    }
    return pipeline;
}

void pipeline_resume_wgmma(Lowering *lowering, Pipeline *pipeline, Tile *result) {
    const LoopPlan *loop = pipeline->loop;
    WgmmaGroup wgmma_group = {.result = result, .dot = loop->in_flight_dot};
    for (int i = 0; i < loop->load_groups.count; i++)
        if (is_held(lowering, loop, loop->load_groups.items[i]))
            LIST_PUSH(lowering->arena, &wgmma_group.releases,
                      ((StageRelease){loop->load_groups.items[i],
                                      variable_get(lowering, pipeline->load_groups[i].held)}));
    result->in_flight = true;
    LIST_PUSH(lowering->arena, &lowering->wgmma_groups, wgmma_group);
}

// The barrier that publishes this iteration's copies also says that all threads are done with the
// previous stage, which can then be refilled, unless a wgmma is still reading it.
void pipeline_begin_iteration(Lowering *lowering, Pipeline *pipeline) {
    const LoopPlan *loop = pipeline->loop;
    lowering->pipeline = pipeline;

    if (loop->has_producer)
        return;
    int stages = loop->load_groups.items[0]->buffer->stages;
    ptx_statement(lowering, arena_format(lowering->arena, "cp.async.wait_group %d;", stages - 2));
    if (lowering->plan->has_wgmma)
        ptx_statement(lowering, "fence.proxy.async.shared::cta;");
    consumer_barrier(lowering);
    MlirValue stage = variable_get(lowering, pipeline->stage);
    variable_set(lowering, pipeline->stage, pipeline_next_stage(lowering, stage, stages));
    for (int i = 0; i < loop->load_groups.count; i++)
        pipeline->load_groups[i].address =
            int_add(lowering, shared_address(lowering, pipeline->stage_buffers[i].begin),
                    int_op_constant(lowering, "llvm.mul", stage,
                                    loop->load_groups.items[i]->buffer->stage_bytes));
    if (!loop->in_flight_dot)
        cp_async_issue(lowering, pipeline->cp_async);
}

void pipeline_load(Lowering *lowering, const IrOp *op) {
    const IrValue *value = op->results[0];
    const ValuePlan *planned = plan_of(lowering->plan, value);
    LoadGroupState *state = lowering->pipeline->load_groups;
    for (LoadGroup *const *group = lowering->pipeline->loop->load_groups.items;
         *group != planned->load_group; group++)
        state++;
    if (!state->address.ptr)
        state->address = tma_consumer_wait(lowering, planned->load_group, &state->empty_mbarrier);
    const SharedLayout *shared = planned->shared;
    lowering->bindings[value->id] =
        (Binding){.dead = index_bits(value->type) & ~(shared->inner | shared->outer),
                  .shared = {shared, int_add_constant(lowering, state->address,
                                                      planned->pipelined_load->offset)}};
}

static WgmmaGroup *newest_reader(Lowering *lowering, const LoadGroup *group) {
    for (int i = lowering->wgmma_groups.count - 1; i >= 0; i--)
        if (is_read_by(lowering->plan, group, lowering->wgmma_groups.items[i].dot))
            return &lowering->wgmma_groups.items[i];
    return NULL;
}

// Arriving at an mbarrier does not wait for the thread's own reads of shared memory, and the next
// TMA load could overtake them. Only reads that a wgmma has already consumed are sure to be over.
static bool may_still_be_loading(const Plan *plan, const LoadGroup *group) {
    for (int i = 0; i < group->loads.count; i++) {
        const IrOp *op = group->loads.items[i]->op;
        while (op->code != IR_DOT) {
            const ValuePlan *result = op->result_count == 1 ? plan_of(plan, op->results[0]) : NULL;
            if (!result || result->use_count != 1)
                return true;
            op = result->user;
        }
        if (op != group->last_use || plan_of(plan, op->results[0])->dot->kind != DOT_WGMMA)
            return true;
    }
    return false;
}

void pipeline_after_op(Lowering *lowering, const IrOp *op) {
    Pipeline *pipeline = lowering->pipeline;

    for (int i = 0;
         pipeline && pipeline->loop->has_producer && i < pipeline->loop->load_groups.count; i++) {
        const LoadGroup *group = pipeline->loop->load_groups.items[i];
        const LoadGroupState *state = &pipeline->load_groups[i];
        if (group->last_use != op)
            continue;
        if (may_still_be_loading(lowering->plan, group))
            ptx_statement(lowering, "fence.proxy.async.shared::cta;");
        WgmmaGroup *reader = newest_reader(lowering, group);
        if (is_held(lowering, pipeline->loop, group))
            variable_set(lowering, state->held, state->empty_mbarrier);
        else if (reader)
            LIST_PUSH(lowering->arena, &reader->releases,
                      ((StageRelease){group, state->empty_mbarrier}));
        else
            tma_consumer_release(lowering, state->empty_mbarrier);
    }
}

void pipeline_end_iteration(Lowering *lowering, Pipeline *pipeline) {
    lowering->pipeline = NULL;
    if (pipeline->cp_async && pipeline->loop->in_flight_dot) {
        consumer_barrier(lowering);
        cp_async_issue(lowering, pipeline->cp_async);
    }
}

void pipeline_end(Lowering *lowering, Pipeline *pipeline) {

    if (!pipeline->cp_async)
        return;
    ptx_statement(lowering, "cp.async.wait_group 0;");
    for (int i = 0; i < pipeline->loop->load_groups.count; i++)
        shared_free(lowering, pipeline->stage_buffers[i]);
}
