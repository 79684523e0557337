// Finds the loads that a loop can fetch ahead, and gives them rings in shared memory.
#include "compiler/nvidia/plan/plan.h"

enum { NARROWEST_COPY_BYTES = 4, WGMMA_ROWS = 64 };

static bool is_innermost(const IrOp *loop) {
    IR_WALK (op, loop->blocks[0])
        if (op->code == IR_FOR || op->code == IR_WHILE || op->code == IR_BARRIER)
            return false;
    return true;
}

static bool is_loop_invariant_memory(const Plan *plan, const IrOp *loop, const IrOp *load) {
    uint64_t roots = plan_of(plan, load->operands[0])->roots;
    IR_WALK (op, loop->blocks[0])
        if (touches_memory(op) && op->code != IR_LOAD &&
            (plan_of(plan, op->operands[0])->roots & roots))
            return false;
    return !load->attributes.is_volatile;
}

// Marks what `value` needs from the loop's body; false if that cannot run iterations early.
static bool mark_ahead(const Plan *plan, const IrOp *loop, const IrValue *value, bool *marked) {
    const IrBlock *body = loop->blocks[0];
    if (block_of(value) != body || marked[value->id])
        return true;
    marked[value->id] = true;
    const IrOp *op = value->op;
    if (!op)
        return value->index == 0 ||
               (value->type.rank == 0 &&
                mark_ahead(plan, loop, body->last->operands[value->index - 1], marked));
    if (op->code == IR_LOAD ? !is_loop_invariant_memory(plan, loop, op)
                            : !ir_is_pure(op) || op->block_count || op->code == IR_DOT)
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (!mark_ahead(plan, loop, op->operands[i], marked))
            return false;
    return true;
}

static bool mark_address(const Plan *plan, const IrOp *loop, const IrOp *load, bool *marked) {
    const IrValue *mask = ir_memory_mask(load);
    return mark_ahead(plan, loop, load->operands[0], marked) &&
           (!mask || mark_ahead(plan, loop, mask, marked));
}

static bool *new_marks(const Plan *plan) {
    return ARENA_ARRAY(plan->arena, bool, plan->function->value_count);
}

// Copies fill with zero, and move at least four bytes.
static bool can_fetch_ahead(const Plan *plan, const IrOp *loop, const IrOp *load) {
    MemoryShape shape = memory_shape(plan, load);
    IrType type = load->results[0]->type;
    return type.rank > 0 && shape.width * shape.element_bytes >= NARROWEST_COPY_BYTES &&
           (!ir_memory_mask(load) || is_zero(load->operands[2])) &&
           is_loop_invariant_memory(plan, loop, load) &&
           mark_address(plan, loop, load, new_marks(plan));
}

static void mark_feeding(IrOp **feeds, const IrValue *value, IrOp *dot) {
    const IrOp *op = value->op;
    if (!op || op->parent != dot->parent || feeds[value->id])
        return;
    feeds[value->id] = dot;
    for (int i = 0; (ir_is_elementwise(op->code) || is_view(op->code) || op->code == IR_ASSEMBLY) &&
                    i < op->operand_count;
         i++)
        mark_feeding(feeds, op->operands[i], dot);
}

static bool comes_before(const IrOp *first, const IrOp *second) {
    while (first && first != second)
        first = first->next;
    return first != NULL;
}

static Channel *channel_for(Plan *plan, LoopPlan *loop, IrOp *dot) {
    for (int i = 0; i < loop->channels.count; i++)
        if (loop->channels.items[i]->dot == dot)
            return loop->channels.items[i];
    Channel *channel = ARENA_NEW(plan->arena, Channel);
    channel->dot = dot;
    LIST_PUSH(plan->arena, &loop->channels, channel);
    return channel;
}

static void add_load(Plan *plan, Channel *channel, IrOp *op) {
    ValuePlan *value = plan_of(plan, op->results[0]);
    RingLoad *load = ARENA_NEW(plan->arena, RingLoad);
    *load = (RingLoad){.op = op, .shared = memory_panels(plan, op)};
    value->ring_load = load;
    value->channel = channel;
    value->shared = &load->shared;
    LIST_PUSH(plan->arena, &channel->loads, load);
    IrOp *last_use = value->last_use ? value->last_use : op;
    if (!channel->last_use || comes_before(channel->last_use, last_use))
        channel->last_use = last_use;
}

// Without its own num_stages, a loop fetches ahead only what feeds a dot. A load that another's
// address depends on is simply run early along with that address.
static void find_loads(Plan *plan, LoopPlan *loop) {
    const IrBlock *body = loop->op->blocks[0];
    IrOp **feeds = ARENA_ARRAY(plan->arena, IrOp *, plan->function->value_count);
    bool *addresses = new_marks(plan);
    for (IrOp *op = body->first; op; op = op->next)
        for (int i = 0; op->code == IR_DOT && i < 2; i++)
            mark_feeding(feeds, op->operands[i], op);
    bool *chosen = new_marks(plan);
    for (IrOp *op = body->last; op; op = op->previous) {
        int id = op->code == IR_LOAD ? op->results[0]->id : -1;
        if (id >= 0 && !addresses[id] && (feeds[id] || loop->op->attributes.stages) &&
            can_fetch_ahead(plan, loop->op, op))
            chosen[id] = mark_address(plan, loop->op, op, addresses);
    }
    for (IrOp *op = body->first; op; op = op->next) {
        bool ahead = false;
        for (int i = 0; i < op->result_count; i++)
            ahead |= addresses[op->results[i]->id];
        if (ahead)
            LIST_PUSH(plan->arena, &loop->ahead, op);
        else if (op->code == IR_LOAD && chosen[op->results[0]->id])
            add_load(plan, channel_for(plan, loop, feeds[op->results[0]->id]), op);
    }
    for (int i = 1; i < body->argument_count; i++)
        if (addresses[body->arguments[i]->id])
            LIST_PUSH(plan->arena, &loop->ahead_carried, i - 1);
}

static int round_up(int value, int alignment) {
    return (value + alignment - 1) / alignment * alignment;
}

static int lay_out_slot(Channel *channel) {
    int bytes = 0;
    int widest = CHUNK_BYTES;
    for (int i = 0; i < channel->loads.count; i++) {
        RingLoad *load = channel->loads.items[i];
        int alignment = shared_alignment(&load->shared);
        load->offset = round_up(bytes, alignment);
        bytes = load->offset + load->shared.bytes;
        widest = alignment > widest ? alignment : widest;
    }
    return round_up(bytes, widest);
}

static bool uses_ring(const LoopPlan *loop, const Ring *ring) {
    for (int i = 0; i < loop->channels.count; i++)
        if (loop->channels.items[i]->ring == ring)
            return true;
    return false;
}

// A producer runs on from one loop into the next, so its rings all exist at once.
static Ring *producer_ring(Plan *plan, const LoopPlan *loop, Ring wanted) {
    for (int i = 0; i < plan->rings.count; i++) {
        Ring *ring = plan->rings.items[i];
        if (ring->slots == wanted.slots && ring->slot_bytes == wanted.slot_bytes &&
            !uses_ring(loop, ring))
            return ring;
    }
    wanted.index = plan->rings.count;
    Ring *ring = arena_copy(plan->arena, &wanted, sizeof wanted);
    LIST_PUSH(plan->arena, &plan->rings, ring);
    return ring;
}

static void give_rings(Plan *plan, LoopPlan *loop, int slots) {
    int bytes = 0;
    for (int i = 0; i < loop->channels.count; i++) {
        Channel *channel = loop->channels.items[i];
        Ring ring = {.slots = slots, .slot_bytes = lay_out_slot(channel)};
        channel->ring = loop->has_producer ? producer_ring(plan, loop, ring)
                                           : arena_copy(plan->arena, &ring, sizeof ring);
        channel->ring->last_use = ancestor_in(loop->op, plan->function->body);
        channel->has_producer = loop->has_producer;
        bytes += slots * ring.slot_bytes;
    }
    plan->ring_bytes = bytes > plan->ring_bytes ? bytes : plan->ring_bytes;
}

static bool find_boxes(Plan *plan, LoopPlan *loop) {
    int maps = plan->tensor_maps.count;
    bool found = true;
    for (int i = 0; i < loop->channels.count; i++) {
        const Channel *channel = loop->channels.items[i];
        for (int j = 0; found && j < channel->loads.count; j++) {
            RingLoad *load = channel->loads.items[j];
            found = !(plan_of(plan, load->op->operands[0])->roots & plan->written_roots) &&
                    plan_box(plan, load->op, load->shared.inner, load->shared.outer, &load->shared,
                             &load->box);
        }
    }
    found = found && plan_producer_slice(plan, loop);
    plan->tensor_maps.count = found ? plan->tensor_maps.count : maps;
    return found;
}

// Where Triton would not use wgmma, it keeps one of the stages in registers. A config that fits
// there should fit here too, so such a loop can do with one slot less.
static int slot_count(const Plan *plan, LoopPlan *loop, int stages) {
    int bytes = 0;
    for (int i = 0; i < loop->channels.count; i++) {
        const IrOp *dot = loop->channels.items[i]->dot;
        if (dot && plan_of(plan, dot->results[0])->dot->kind == DOT_WGMMA &&
            dot->results[0]->type.shape[0] >= WGMMA_ROWS)
            return stages;
        bytes += lay_out_slot(loop->channels.items[i]);
    }
    return (int64_t)bytes * stages + RING_ALIGNMENT > plan->shared_limit ? stages - 1 : stages;
}

void plan_pipelines(Plan *plan, Schedule schedule) {
    bool allow_producer =
        schedule == SCHEDULE_AUTOMATIC ? plan->has_wgmma : schedule != SCHEDULE_COPIES;
    IR_WALK (op, plan->function->body) {
        int stages = op->attributes.stages ? op->attributes.stages : plan->options->num_stages;
        if (op->code != IR_FOR || stages < 2 || plan->options->plain || !is_innermost(op))
            continue;
        LoopPlan *loop = ARENA_NEW(plan->arena, LoopPlan);
        loop->op = op;
        find_loads(plan, loop);
        if (!loop->channels.count)
            continue;
        loop->has_producer = allow_producer && find_boxes(plan, loop);
        plan->has_producer |= loop->has_producer;
        give_rings(plan, loop, stages > 2 ? slot_count(plan, loop, stages) : stages);
        plan_of(plan, op->blocks[0]->arguments[0])->loop = loop;
        LIST_PUSH(plan->arena, &plan->loops, loop);
    }
    plan->is_persistent = plan->has_producer && schedule >= SCHEDULE_PERSISTENT;
    if (plan->is_persistent && schedule == SCHEDULE_PAIRED)
        plan_pairs(plan);
}
