// Places the steps of each role, as the plan has decided.
#include "compiler/nvidia/schedule/schedule.h"
#include "compiler/passes/rewrite.h"

typedef struct {
    const Plan *plan;
    ScheduledKernel *kernel;
    const ProducerRole *role;        // whose steps are being placed
    LIST(const IrValue *) in_shared; // values whose copies in shared memory are not yet freed
} Builder;

Step *schedule_add(const Plan *plan, Steps *steps, Step step) {
    Step *added = arena_copy(plan->arena, &step, sizeof step);
    LIST_PUSH(plan->arena, steps, added);
    return added;
}

static void add(const Builder *builder, Steps *steps, Step step) {
    schedule_add(builder->plan, steps, step);
}

static SharedBuffers only(const Builder *builder, SharedBuffer *buffer) {
    SharedBuffers buffers = {0};
    LIST_PUSH(builder->plan->arena, &buffers, buffer);
    return buffers;
}

static const LoadGroup *group_of(const Plan *plan, const IrOp *op) {
    return op->code == IR_LOAD ? plan_of(plan, op->results[0])->load_group : NULL;
}

// Whether `op` is the first of the group's loads in the program, or the last.
static bool is_outermost(const LoadGroup *group, const IrOp *op, bool last) {
    for (int i = 0; i < group->loads.count; i++) {
        const IrOp *other = group->loads.items[i]->op;
        TRY(last ? comes_before(other, op) : comes_before(op, other));
    }
    return true;
}

// Meetings

// Whether the producer reads global memory at `op`, or within it.
static bool producer_reads(const Plan *plan, const IrOp *op) {
    for (int i = 0; i < op->block_count; i++)
        for (const IrOp *inner = op->blocks[i]->first; inner; inner = inner->next)
            if (producer_reads(plan, inner))
                return true;
    const LoadGroup *group = group_of(plan, op);
    return op->code == IR_LOAD &&
           (plan_of(plan, op->results[0])->in_producer || (group && group->has_producer));
}

static bool producer_reads_after(const Plan *plan, const IrOp *op) {
    for (; op; op = op->parent->owner) {
        for (const IrOp *later = op->next; later; later = later->next)
            if (producer_reads(plan, later))
                return true;
        const IrOp *owner = op->parent->owner;
        if (owner && is_loop(owner) && producer_reads(plan, owner))
            return true;
    }
    return false;
}

// The roles meet after a wait, in the innermost block around it that the producer reads in or from.
static void add_meeting(const Builder *builder, Steps *steps, const IrOp *op) {
    const Plan *plan = builder->plan;
    const IrOp *owner = op->parent->owner;
    if (!plan->has_producer || !waits_for_others(op) || producer_reads(plan, op) ||
        (owner && !producer_reads(plan, owner)) || !producer_reads_after(plan, op))
        return;
    add(builder, steps, (Step){.kind = STEP_MEET, .op = op});
    if (!builder->kernel->meeting_mbarrier)
        builder->kernel->meeting_mbarrier = add_mbarrier_buffer(builder->kernel, 1);
}

// The producer

static void add_loads(const Builder *builder, Steps *steps, const LoadGroup *group, StepKind kind) {
    for (int i = 0; i < group->loads.count; i++) {
        const PipelinedLoad *load = group->loads.items[i];
        if (kind == STEP_COPY ? copier_of(builder->plan, load) == builder->role
                              : load->by_tma && builder->role->issues_tma)
            add(builder, steps, (Step){.kind = kind, .op = load->op, .group = group, .load = load});
    }
}

// The copies of whole warps arrive when they land. One thread has to finish its own before it
// commits, which also tells the stage how many bytes TMA will bring.
static void add_fill(const Builder *builder, Steps *steps, const LoadGroup *group) {
    bool copies = role_copies_into(builder->role, group->buffer);
    if (!copies && !(builder->role->issues_tma && group->buffer->has_tma))
        return;
    add(builder, steps, (Step){.kind = STEP_ACQUIRE, .group = group});
    if (copies) {
        add_loads(builder, steps, group, STEP_TMA_LOAD);
        add_loads(builder, steps, group, STEP_COPY);
        add(builder, steps, (Step){.kind = STEP_COMMIT, .group = group});
    } else {
        add_loads(builder, steps, group, STEP_COPY);
        add(builder, steps, (Step){.kind = STEP_COMMIT, .group = group});
        add_loads(builder, steps, group, STEP_TMA_LOAD);
    }
}

static bool holds_own_store(const Builder *builder, const IrOp *op) {
    for (int i = 0; builder->role->stores && i < builder->plan->tma_stores.count; i++) {
        const IrOp *store = builder->plan->tma_stores.items[i].op;
        if (store != op && ancestor_in((IrOp *)store, op->parent) == op)
            return true;
    }
    return false;
}

// A stage is filled at the group's last load, by when all its addresses are known.
static Steps producer_steps(const Builder *builder, const IrBlock *block) {
    const Plan *plan = builder->plan;
    Steps steps = {0};
    for (const IrOp *op = block->first; op; op = op->next) {
        bool wanted = op->code == IR_YIELD || (op->block_count && producer_reads(plan, op)) ||
                      holds_own_store(builder, op);
        for (int i = 0; i < op->result_count; i++)
            wanted |= plan_of(plan, op->results[i])->in_producer;
        Step step = {.kind = STEP_COMPUTE, .op = op};
        for (int i = 0; wanted && i < op->block_count; i++)
            step.blocks[i] = producer_steps(builder, op->blocks[i]);
        if (wanted)
            add(builder, &steps, step);
        const LoadGroup *group = group_of(plan, op);
        if (group && group->has_producer && is_outermost(group, op, true))
            add_fill(builder, &steps, group);
        if (builder->role->stores && tma_store_of(plan, op))
            add(builder, &steps, (Step){.kind = STEP_TMA_STORE, .op = op});
        add_meeting(builder, &steps, op);
    }
    return steps;
}

// The consumers

bool dot_reads_group(const Plan *plan, const IrOp *dot, const LoadGroup *group) {
    const DotPlan *planned = plan_of(plan, dot->results[0])->dot;
    return (planned->left.root && plan_of(plan, planned->left.root)->load_group == group) ||
           (planned->right.root && plan_of(plan, planned->right.root)->load_group == group);
}

// Whether no thread reads the tile: each of its users is a wgmma that does so itself.
static bool is_read_only_by_wgmma(const Plan *plan, const IrOp *load) {
    const IrValue *tile = load->results[0];
    IR_WALK (op, load->parent) {
        for (int i = 0; i < op->operand_count; i++) {
            if (operand_root(op->operands[i]) != tile ||
                (op->result_count == 1 && operand_root(op->results[0]) == tile))
                continue;
            TRY(plan_is_wgmma(plan, op) && i < 2);
            const DotPlan *dot = plan_of(plan, op->results[0])->dot;
            TRY((dot->left.value != op->operands[i] || dot->left.root) &&
                (dot->right.value != op->operands[i] || dot->right.root));
        }
    }
    return true;
}

// Whether what the threads read of it has gone into a wgmma by the time of `last_use`. A tile is
// read afresh for each user, so it may have only one.
static bool has_entered_wgmma(const Plan *plan, const PipelinedLoad *load, const IrOp *last_use) {
    TRY(comes_before(load->op, last_use)); // a vector may be read ahead of its load
    bool *reached = ARENA_ARRAY(plan->arena, bool, plan->function->value_count);
    reached[load->op->results[0]->id] = true;
    for (const IrOp *op = load->op; op != last_use->next; op = op->next) {
        for (int i = 0; i < op->operand_count; i++) {
            if (!reached[op->operands[i]->id])
                continue;
            TRY(load->is_vector || plan_of(plan, op->operands[i])->use_count == 1);
            if (plan_is_wgmma(plan, op))
                return true;
            if (op->result_count == 1 && op->code != IR_DOT && op->code != IR_GATHER)
                reached[op->results[0]->id] = true;
        }
    }
    return false;
}

// Arriving at an mbarrier does not wait for the thread's own reads of shared memory, and the next
// TMA load could overtake them. Only reads that a wgmma has already consumed are sure to be over.
static bool may_still_be_loading(const Plan *plan, const LoadGroup *group) {
    for (int i = 0; i < group->loads.count; i++) {
        const PipelinedLoad *load = group->loads.items[i];
        bool is_safe = load->is_vector ? !load->by_tma : is_read_only_by_wgmma(plan, load->op);
        if (!is_safe && !has_entered_wgmma(plan, load, group->last_use))
            return true;
    }
    return false;
}

// cp.async writes through the generic proxy, and wgmma reads through the asynchronous one. A rare
// copy, or a shifted one, is finished and fenced by the producer instead.
static bool copies_for_wgmma(const Plan *plan, const LoadGroup *group) {
    IR_WALK (op, group->last_use->parent) {
        const DotPlan *dot = op->code == IR_DOT ? plan_of(plan, op->results[0])->dot : NULL;
        for (int side = 0; dot && side < 2; side++) {
            const IrValue *root = side ? dot->right.root : dot->left.root;
            const ValuePlan *operand = root ? plan_of(plan, root) : NULL;
            if (operand && operand->load_group == group && !operand->pipelined_load->is_vector &&
                !operand->pipelined_load->is_shifted && is_often_copied(operand->pipelined_load))
                return true;
        }
    }
    return false;
}

static Steps consumer_steps(Builder *builder, const IrBlock *block);

static void add_wait(const Builder *builder, Steps *steps, const IrOp *op, const LoadGroup *group) {
    if (group->has_producer && is_outermost(group, op, false))
        add(builder, steps,
            (Step){.kind = STEP_WAIT,
                   .group = group,
                   .is_fenced = copies_for_wgmma(builder->plan, group)});
}

// The buffer for the copy of `value` that lasts until its last use.
static SharedBuffers take_copy(const Builder *builder, const IrValue *value) {
    ScheduledKernel *kernel = builder->kernel;
    kernel->copies[value->id] = add_tile_buffer(kernel, plan_of(builder->plan, value)->shared);
    return only(builder, kernel->copies[value->id]);
}

// Stores those results of `op` that wgmma reads from shared memory.
static void add_stores(const Builder *builder, Steps *steps, const IrOp *op) {
    int count = steps->count;
    for (int i = 0; i < op->result_count; i++)
        if (plan_of(builder->plan, op->results[i])->shared)
            add(builder, steps,
                (Step){.kind = STEP_STORE_TILE,
                       .value = op->results[i],
                       .buffers = take_copy(builder, op->results[i])});
    if (steps->count > count)
        add(builder, steps, (Step){.kind = STEP_BARRIER, .is_fenced = true});
}

// Adds a wgmma, between the steps that make and free the copies of operands that are just for it.
static void add_wgmma(const Builder *builder, Steps *steps, Step step) {
    const Plan *plan = builder->plan;
    const DotPlan *dot = plan_of(plan, step.op->results[0])->dot;
    const DotOperand *operands[] = {&dot->left, &dot->right};
    Steps stores = {0};
    for (int i = 0; i < COUNT_OF(operands); i++) {
        const DotOperand *operand = operands[i];
        if (operand->root) {
            const SharedBuffer *copy = builder->kernel->copies[operand->root->id];
            step.operand_buffers[i] =
                copy ? copy
                     : builder->kernel->stages[plan_of(plan, operand->root)->load_group->index];
        } else if (!operand->in_registers) {
            SharedBuffer *buffer = add_tile_buffer(builder->kernel, &operand->copy);
            step.operand_buffers[i] = buffer;
            Step store = {.kind = STEP_STORE_TILE,
                          .op = step.op,
                          .value = operand->value,
                          .operand = operand,
                          .buffers = only(builder, buffer)};
            LIST_PUSH(plan->arena, &stores, schedule_add(plan, steps, store));
        }
    }
    if (stores.count)
        add(builder, steps, (Step){.kind = STEP_BARRIER, .is_fenced = true});
    add(builder, steps, step);
    for (int i = 0; i < stores.count; i++)
        schedule_add(plan, steps, *stores.items[i])->kind = STEP_FREE;
}

static bool uses_marked(const IrOp *op, const bool *marked) {
    for (int i = 0; i < op->operand_count; i++)
        if (marked[op->operands[i]->id])
            return true;
    return false;
}

// A vector is read just before its elements are needed, and the lazy values made of it follow.
static void add_vector_read(const Builder *builder, Steps *steps, Step read) {
    Arena *arena = builder->plan->arena;
    bool *derived = ARENA_ARRAY(arena, bool, builder->plan->function->value_count);
    derived[read.op->results[0]->id] = true;
    Steps moved = {0};
    int kept = 0;
    for (int i = 0; i < steps->count; i++) {
        Step *step = steps->items[i];
        if (step->kind == STEP_COMPUTE && uses_marked(step->op, derived)) {
            derived[step->op->results[0]->id] = true;
            LIST_PUSH(arena, &moved, step);
        } else {
            steps->items[kept++] = step;
        }
    }
    steps->count = kept;
    add(builder, steps, read);
    add_stores(builder, steps, read.op);
    for (int i = 0; i < moved.count; i++)
        LIST_PUSH(arena, steps, moved.items[i]);
}

static void add_reads(const Builder *builder, Steps *steps, const LoopPlan *loop, const IrOp *op) {
    for (int i = 0; i < loop->load_groups.count; i++) {
        const LoadGroup *group = loop->load_groups.items[i];
        for (int j = 0; j < group->loads.count; j++) {
            const PipelinedLoad *load = group->loads.items[j];
            Step read = {.kind = STEP_READ, .op = load->op, .group = group, .load = load};
            if (load->is_vector && op == load->read_after)
                add_vector_read(builder, steps, read);
            else if (!load->is_vector && op == load->op)
                add(builder, steps, read);
        }
    }
}

// The tiles that have been copied but not yet waited for, and the lazy values made of them.
typedef LIST(const IrValue *) Arriving;

static void add_direct_copy(const Builder *builder, Steps *steps, Arriving *arriving,
                            const IrOp *op) {
    add(builder, steps,
        (Step){.kind = STEP_COPY_TILE,
               .op = op,
               .load = plan_of(builder->plan, op->results[0])->direct_copy,
               .buffers = take_copy(builder, op->results[0])});
    LIST_PUSH(builder->plan->arena, arriving, op->results[0]);
}

// A write counts too: it may reach the same memory by another name, or tell others that it was
// read.
static bool uses_any(const IrOp *op, const Arriving *arriving) {
    if (arriving->count && (ir_opcode_traits(op->code) & IR_TRAIT_EFFECT))
        return true;
    for (int i = 0; i < op->operand_count; i++)
        for (int j = 0; j < arriving->count; j++)
            if (op->operands[i] == arriving->items[j])
                return true;
    for (int i = 0; arriving->count && i < op->block_count; i++)
        for (const IrOp *inner = op->blocks[i]->first; inner; inner = inner->next)
            if (uses_any(inner, arriving))
                return true;
    return false;
}

static void wait_for_tiles(const Builder *builder, Steps *steps, Arriving *arriving,
                           const IrOp *op) {
    if (!uses_any(op, arriving))
        return;
    if (op->result_count == 1 && plan_of(builder->plan, op->results[0])->lazy) {
        LIST_PUSH(builder->plan->arena, arriving, op->results[0]);
        return;
    }
    add(builder, steps, (Step){.kind = STEP_WAIT_TILES, .is_fenced = true});
    arriving->count = 0;
}

static void add_operation(Builder *builder, Steps *steps, const IrOp *op) {
    const Plan *plan = builder->plan;
    const LoopPlan *loop = loop_plan_of(plan, op);
    bool is_tma_store = tma_store_of(plan, op) != NULL;
    Step step = {.kind = is_tma_store ? STEP_TMA_STORE : STEP_COMPUTE, .op = op, .loop = loop};
    if (op->result_count && plan_of(plan, op->results[0])->only_for_producer)
        return;
    if (op->code == IR_LOAD && follows_tma_store(plan, op))
        add(builder, steps, (Step){.kind = STEP_WAIT_STORES});
    SharedBuffers stages = loop ? add_loop_buffers(builder->kernel, loop) : (SharedBuffers){0};
    for (int i = 0; rewrite_has_slots(op) && i < op->block_count; i++)
        step.blocks[i] = consumer_steps(builder, op->blocks[i]);
    if (stages.count)
        add(builder, steps, (Step){.kind = STEP_FILL, .op = op, .loop = loop, .buffers = stages});
    if (plan_is_wgmma(plan, op))
        add_wgmma(builder, steps, step);
    else
        add(builder, steps, step);
    if (stages.count)
        add(builder, steps, (Step){.kind = STEP_DRAIN, .op = op, .loop = loop, .buffers = stages});
    add_stores(builder, steps, op);
}

static void add_releases(const Builder *builder, Steps *steps, const LoopPlan *loop,
                         const IrOp *op) {
    for (int i = 0; loop->has_producer && i < loop->load_groups.count; i++) {
        const LoadGroup *group = loop->load_groups.items[i];
        if (group->last_use != op)
            continue;
        if (may_still_be_loading(builder->plan, group))
            add(builder, steps, (Step){.kind = STEP_FENCE});
        add(builder, steps, (Step){.kind = STEP_RELEASE, .group = group});
    }
}

static void add_frees(Builder *builder, Steps *steps, const IrOp *op) {
    const Plan *plan = builder->plan;
    for (int i = 0; i < op->result_count; i++) {
        const ValuePlan *result = plan_of(plan, op->results[i]);
        if (result->shared && (!result->pipelined_load || result->pipelined_load->is_vector))
            LIST_PUSH(plan->arena, &builder->in_shared, op->results[i]);
    }
    for (int i = builder->in_shared.count - 1; i >= 0; i--) {
        const IrValue **value = &builder->in_shared.items[i];
        if (plan_of(plan, *value)->last_use != op)
            continue;
        add(builder, steps,
            (Step){.kind = STEP_FREE,
                   .value = *value,
                   .buffers = only(builder, builder->kernel->copies[(*value)->id])});
        *value = builder->in_shared.items[--builder->in_shared.count];
    }
    for (int i = 0; !plan->is_persistent && i < plan->stage_buffers.count; i++)
        if (plan->stage_buffers.items[i]->last_use == op)
            add(builder, steps,
                (Step){.kind = STEP_FREE,
                       .buffers = only(builder, builder->kernel->buffers.items[i])});
}

// The barrier that publishes an iteration's copies also says that all threads are done with the
// previous stage. That can then be refilled, unless a wgmma is still reading it.
static Steps consumer_steps(Builder *builder, const IrBlock *block) {
    const Plan *plan = builder->plan;
    const LoopPlan *loop = block->owner ? loop_plan_of(plan, block->owner) : NULL;
    Steps steps = {0};
    bool copies = loop && !loop->has_producer;
    if (copies)
        add(builder, &steps, (Step){.kind = STEP_WAIT_COPIES, .loop = loop});
    if (copies && !loop->in_flight_dot)
        add(builder, &steps, (Step){.kind = STEP_REFILL, .loop = loop});
    Arriving arriving = {0};
    for (const IrOp *op = block->first; op; op = op->next) {
        wait_for_tiles(builder, &steps, &arriving, op);
        if (loop && loop->turn_first == op)
            add(builder, &steps, (Step){.kind = STEP_TAKE_TURN});
        if (group_of(plan, op))
            add_wait(builder, &steps, op, group_of(plan, op));
        else if (op->code == IR_LOAD && plan_of(plan, op->results[0])->direct_copy)
            add_direct_copy(builder, &steps, &arriving, op);
        else
            add_operation(builder, &steps, op);
        if (loop && loop->turn_last == op)
            add(builder, &steps, (Step){.kind = STEP_PASS_TURN});
        if (loop) {
            add_reads(builder, &steps, loop, op);
            add_releases(builder, &steps, loop, op);
        }
        add_frees(builder, &steps, op);
        add_meeting(builder, &steps, op);
    }
    if (copies && loop->in_flight_dot)
        add(builder, &steps, (Step){.kind = STEP_REFILL, .loop = loop});
    return steps;
}

Step *schedule_plain_step(const Plan *plan, const IrOp *op) {
    Steps steps = {0};
    add_operation(&(Builder){.plan = plan, .kernel = &(ScheduledKernel){0}}, &steps, op);
    return steps.items[0];
}

ScheduledKernel schedule_build(const Plan *plan) {
    Arena *arena = plan->arena;
    ScheduledKernel kernel = {
        .plan = plan,
        .producers = ARENA_ARRAY(arena, Steps, plan->roles.count),
        .stages = ARENA_ARRAY(arena, SharedBuffer *, plan->load_group_count),
        .mbarriers = ARENA_ARRAY(arena, SharedBuffer *, plan->stage_buffers.count),
        .copies = ARENA_ARRAY(arena, SharedBuffer *, plan->function->value_count)};
    Builder builder = {.plan = plan, .kernel = &kernel};
    add_role_buffers(&kernel);
    for (int i = 0; i < plan->roles.count; i++) {
        builder.role = &plan->roles.items[i];
        kernel.producers[i] = producer_steps(&builder, plan->function->body);
    }
    kernel.initial_count = kernel.buffers.count;
    kernel.consumers = consumer_steps(&builder, plan->function->body);
    place_wgmma_waits(plan, &kernel.consumers);
    allocate_buffers(&kernel);
    return kernel;
}
