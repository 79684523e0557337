// What the threads that compute do in a loop with rings: wait for a slot, use it, give it back.
#include "compiler/nvidia/lower/instructions.h"

typedef struct {
    MlirValue address; // of this iteration's slot, once it has arrived
    MlirValue empty_barrier;
    MlirValue held; // a variable: the barrier of the slot that the running dot reads, or zero
} ChannelState;

struct Pipeline {
    const LoopPlan *loop;
    ChannelState *channels;
    // Without a producer:
    Copier *copier;
    Span *rings;
    MlirValue slot; // a variable
};

static bool is_read_by(const Plan *plan, const Channel *channel, const IrOp *op) {
    const DotPlan *dot = plan_of(plan, op->results[0])->dot;
    return (dot->left.root && plan_of(plan, dot->left.root)->channel == channel) ||
           (dot->right.root && plan_of(plan, dot->right.root)->channel == channel);
}

static bool is_held(const Lowering *lowering, const LoopPlan *loop, const Channel *channel) {
    return loop->has_producer && loop->running_dot &&
           is_read_by(lowering->plan, channel, loop->running_dot);
}

Pipeline *pipeline_begin(Lowering *lowering, const LoopPlan *loop) {
    Pipeline *pipeline = ARENA_NEW(lowering->arena, Pipeline);
    pipeline->loop = loop;
    pipeline->channels = ARENA_ARRAY(lowering->arena, ChannelState, loop->channels.count);
    pipeline->rings = ARENA_ARRAY(lowering->arena, Span, loop->channels.count);
    for (int i = 0; i < loop->channels.count; i++) {
        const Ring *ring = loop->channels.items[i]->ring;
        if (!loop->has_producer)
            pipeline->rings[i] =
                shared_allocate(lowering, ring->slots * ring->slot_bytes, RING_ALIGNMENT);
        pipeline->channels[i].held = variable_create(lowering, word(lowering, 0));
    }

    if (!loop->has_producer) {
        pipeline->slot = variable_create(lowering, word(lowering, 0));
        pipeline->copier = copier_begin(lowering, loop, pipeline->rings);
    }
    return pipeline;
}

void pipeline_resume_flight(Lowering *lowering, Pipeline *pipeline, Tile *result) {
    const LoopPlan *loop = pipeline->loop;
    Flight flight = {.result = result, .dot = loop->running_dot};
    for (int i = 0; i < loop->channels.count; i++)
        if (is_held(lowering, loop, loop->channels.items[i]))
            LIST_PUSH(lowering->arena, &flight.releases,
                      ((Release){loop->channels.items[i],
                                 variable_get(lowering, pipeline->channels[i].held)}));
    result->in_flight = true;
    LIST_PUSH(lowering->arena, &lowering->flights, flight);
}

// The barrier that publishes this iteration's copies also says that all have left the last one's
// slot, which can then be refilled, unless a dot is still reading it.
void pipeline_begin_iteration(Lowering *lowering, Pipeline *pipeline) {
    const LoopPlan *loop = pipeline->loop;
    lowering->pipeline = pipeline;

    if (loop->has_producer)
        return;
    int slots = loop->channels.items[0]->ring->slots;
    ptx_statement(lowering, arena_format(lowering->arena, "cp.async.wait_group %d;", slots - 2));
    if (lowering->plan->has_wgmma)
        ptx_statement(lowering, "fence.proxy.async.shared::cta;");
    barrier(lowering);
    MlirValue slot = variable_get(lowering, pipeline->slot);
    variable_set(lowering, pipeline->slot, next_slot(lowering, slot, slots));
    for (int i = 0; i < loop->channels.count; i++)
        pipeline->channels[i].address = plus(
            lowering, shared_address(lowering, pipeline->rings[i].begin),
            with_constant(lowering, "llvm.mul", slot, loop->channels.items[i]->ring->slot_bytes));
    if (!loop->running_dot)
        copier_issue(lowering, pipeline->copier);
}

void pipeline_load(Lowering *lowering, const IrOp *op) {
    const IrValue *value = op->results[0];
    const ValuePlan *planned = plan_of(lowering->plan, value);
    ChannelState *state = lowering->pipeline->channels;
    for (Channel *const *channel = lowering->pipeline->loop->channels.items;
         *channel != planned->channel; channel++)
        state++;
    if (!state->address.ptr)
        state->address = ring_consume(lowering, planned->channel, &state->empty_barrier);
    const SharedLayout *shared = planned->shared;
    lowering->bindings[value->id] = (Binding){
        .dead = index_bits(value->type) & ~(shared->inner | shared->outer),
        .shared = {shared, plus_constant(lowering, state->address, planned->ring_load->offset)}};
}

static Flight *newest_reader(Lowering *lowering, const Channel *channel) {
    for (int i = lowering->flights.count - 1; i >= 0; i--)
        if (is_read_by(lowering->plan, channel, lowering->flights.items[i].dot))
            return &lowering->flights.items[i];
    return NULL;
}

// Arriving at an mbarrier does not wait for the thread's own reads of shared memory, and the next
// box could overtake them. Only reads that a wgmma has already consumed are sure to be over.
static bool may_still_be_loading(const Plan *plan, const Channel *channel) {
    for (int i = 0; i < channel->loads.count; i++) {
        const IrOp *op = channel->loads.items[i]->op;
        while (op->code != IR_DOT) {
            const ValuePlan *result = op->result_count == 1 ? plan_of(plan, op->results[0]) : NULL;
            if (!result || result->use_count != 1)
                return true;
            op = result->user;
        }
        if (op != channel->last_use || plan_of(plan, op->results[0])->dot->kind != DOT_WGMMA)
            return true;
    }
    return false;
}

void pipeline_after_op(Lowering *lowering, const IrOp *op) {
    Pipeline *pipeline = lowering->pipeline;

    for (int i = 0; pipeline && pipeline->loop->has_producer && i < pipeline->loop->channels.count;
         i++) {
        const Channel *channel = pipeline->loop->channels.items[i];
        const ChannelState *state = &pipeline->channels[i];
        if (channel->last_use != op)
            continue;
        if (may_still_be_loading(lowering->plan, channel))
            ptx_statement(lowering, "fence.proxy.async.shared::cta;");
        Flight *reader = newest_reader(lowering, channel);
        if (is_held(lowering, pipeline->loop, channel))
            variable_set(lowering, state->held, state->empty_barrier);
        else if (reader)
            LIST_PUSH(lowering->arena, &reader->releases,
                      ((Release){channel, state->empty_barrier}));
        else
            ring_release(lowering, state->empty_barrier);
    }
}

void pipeline_end_iteration(Lowering *lowering, Pipeline *pipeline) {
    lowering->pipeline = NULL;
    if (pipeline->copier && pipeline->loop->running_dot) {
        barrier(lowering);
        copier_issue(lowering, pipeline->copier);
    }
}

void pipeline_end(Lowering *lowering, Pipeline *pipeline) {

    if (!pipeline->copier)
        return;
    ptx_statement(lowering, "cp.async.wait_group 0;");
    for (int i = 0; i < pipeline->loop->channels.count; i++)
        shared_free(lowering, pipeline->rings[i]);
}
