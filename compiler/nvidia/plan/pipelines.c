// Software pipelining: finds the loads that a loop can prefetch, and gives them stages in shared
// memory.
#include "compiler/nvidia/plan/plan.h"

enum { MIN_CP_ASYNC_BYTES = 4, WGMMA_ROWS = 64 };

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
static bool mark_prefetch(const Plan *plan, const IrOp *loop, const IrValue *value, bool *marked) {
    const IrBlock *body = loop->blocks[0];
    if (block_of(value) != body || marked[value->id])
        return true;
    marked[value->id] = true;
    const IrOp *op = value->op;
    if (!op)
        return value->index == 0 ||
               (value->type.rank == 0 &&
                mark_prefetch(plan, loop, body->last->operands[value->index - 1], marked));
    if (op->code == IR_LOAD ? !is_loop_invariant_memory(plan, loop, op)
                            : !ir_is_pure(op) || op->block_count || op->code == IR_DOT)
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (!mark_prefetch(plan, loop, op->operands[i], marked))
            return false;
    return true;
}

static bool mark_address(const Plan *plan, const IrOp *loop, const IrOp *load, bool *marked) {
    const IrValue *mask = ir_memory_mask(load);
    return mark_prefetch(plan, loop, load->operands[0], marked) &&
           (!mask || mark_prefetch(plan, loop, mask, marked));
}

static bool *new_marks(const Plan *plan) {
    return ARENA_ARRAY(plan->arena, bool, plan->function->value_count);
}

// cp.async fills with zero, and moves at least four bytes.
static bool can_prefetch(const Plan *plan, const IrOp *loop, const IrOp *load) {
    MemoryShape shape = memory_shape(plan, load);
    IrType type = load->results[0]->type;
    return type.rank > 0 && shape.width * shape.element_bytes >= MIN_CP_ASYNC_BYTES &&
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

static LoadGroup *group_for(Plan *plan, LoopPlan *loop, IrOp *dot) {
    for (int i = 0; i < loop->load_groups.count; i++)
        if (loop->load_groups.items[i]->dot == dot)
            return loop->load_groups.items[i];
    LoadGroup *group = ARENA_NEW(plan->arena, LoadGroup);
    group->dot = dot;
    LIST_PUSH(plan->arena, &loop->load_groups, group);
    return group;
}

static void add_load(Plan *plan, LoadGroup *group, IrOp *op) {
    ValuePlan *value = plan_of(plan, op->results[0]);
    PipelinedLoad *load = ARENA_NEW(plan->arena, PipelinedLoad);
    *load = (PipelinedLoad){.op = op, .shared = memory_panels(plan, op)};
    value->pipelined_load = load;
    value->load_group = group;
    value->shared = &load->shared;
    LIST_PUSH(plan->arena, &group->loads, load);
    IrOp *last_use = value->last_use ? value->last_use : op;
    if (!group->last_use || comes_before(group->last_use, last_use))
        group->last_use = last_use;
}

// Without its own num_stages, a loop prefetches only what feeds a dot. A load that another's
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
            can_prefetch(plan, loop->op, op))
            chosen[id] = mark_address(plan, loop->op, op, addresses);
    }
    for (IrOp *op = body->first; op; op = op->next) {
        bool prefetch_ops = false;
        for (int i = 0; i < op->result_count; i++)
            prefetch_ops |= addresses[op->results[i]->id];
        if (prefetch_ops)
            LIST_PUSH(plan->arena, &loop->prefetch_ops, op);
        else if (op->code == IR_LOAD && chosen[op->results[0]->id])
            add_load(plan, group_for(plan, loop, feeds[op->results[0]->id]), op);
    }
    for (int i = 1; i < body->argument_count; i++)
        if (addresses[body->arguments[i]->id])
            LIST_PUSH(plan->arena, &loop->prefetch_carried, i - 1);
}

static int round_up(int value, int alignment) {
    return (value + alignment - 1) / alignment * alignment;
}

static int lay_out_stage(LoadGroup *group) {
    int bytes = 0;
    int widest = CHUNK_BYTES;
    for (int i = 0; i < group->loads.count; i++) {
        PipelinedLoad *load = group->loads.items[i];
        int alignment = shared_alignment(&load->shared);
        load->offset = round_up(bytes, alignment);
        bytes = load->offset + load->shared.bytes;
        widest = alignment > widest ? alignment : widest;
    }
    return round_up(bytes, widest);
}

static bool uses_buffer(const LoopPlan *loop, const StageBuffer *buffer) {
    for (int i = 0; i < loop->load_groups.count; i++)
        if (loop->load_groups.items[i]->buffer == buffer)
            return true;
    return false;
}

// A producer runs on from one loop into the next, so its buffers all exist at once.
static StageBuffer *producer_buffer(Plan *plan, const LoopPlan *loop, StageBuffer wanted) {
    for (int i = 0; i < plan->stage_buffers.count; i++) {
        StageBuffer *buffer = plan->stage_buffers.items[i];
        if (buffer->stages == wanted.stages && buffer->stage_bytes == wanted.stage_bytes &&
            !uses_buffer(loop, buffer))
            return buffer;
    }
    wanted.index = plan->stage_buffers.count;
    StageBuffer *buffer = arena_copy(plan->arena, &wanted, sizeof wanted);
    LIST_PUSH(plan->arena, &plan->stage_buffers, buffer);
    return buffer;
}

static void assign_buffers(Plan *plan, LoopPlan *loop, int stages) {
    int bytes = 0;
    for (int i = 0; i < loop->load_groups.count; i++) {
        LoadGroup *group = loop->load_groups.items[i];
        StageBuffer buffer = {.stages = stages, .stage_bytes = lay_out_stage(group)};
        group->buffer = loop->has_producer ? producer_buffer(plan, loop, buffer)
                                           : arena_copy(plan->arena, &buffer, sizeof buffer);
        group->buffer->last_use = ancestor_in(loop->op, plan->function->body);
        group->has_producer = loop->has_producer;
        bytes += stages * buffer.stage_bytes;
    }
    plan->pipeline_bytes = bytes > plan->pipeline_bytes ? bytes : plan->pipeline_bytes;
}

static bool find_tma_tiles(Plan *plan, LoopPlan *loop) {
    int maps = plan->tensor_maps.count;
    bool found = true;
    for (int i = 0; i < loop->load_groups.count; i++) {
        const LoadGroup *group = loop->load_groups.items[i];
        for (int j = 0; found && j < group->loads.count; j++) {
            PipelinedLoad *load = group->loads.items[j];
            found = !(plan_of(plan, load->op->operands[0])->roots & plan->written_roots) &&
                    plan_tma_tile(plan, load->op, load->shared.inner, load->shared.outer,
                                  &load->shared, &load->tma);
        }
    }
    found = found && plan_producer_slice(plan, loop);
    plan->tensor_maps.count = found ? plan->tensor_maps.count : maps;
    return found;
}

// Where Triton would not use wgmma, it keeps one of the stages in registers. A config that fits
// there should fit here too, so such a loop can do with one stage less.
static int stage_count(const Plan *plan, LoopPlan *loop, int stages) {
    int bytes = 0;
    for (int i = 0; i < loop->load_groups.count; i++) {
        const IrOp *dot = loop->load_groups.items[i]->dot;
        if (dot && plan_of(plan, dot->results[0])->dot->kind == DOT_WGMMA &&
            dot->results[0]->type.shape[0] >= WGMMA_ROWS)
            return stages;
        bytes += lay_out_stage(loop->load_groups.items[i]);
    }
    return (int64_t)bytes * stages + STAGE_ALIGNMENT > plan->shared_limit ? stages - 1 : stages;
}

// Without wgmma, these are the dots that would have had it.
bool plan_prefers_producer(const Plan *plan) {
    if (target_has(plan->target, FEATURE_WGMMA) || plan->thread_bits < WARPGROUP_BITS)
        return plan->has_wgmma;
    IR_WALK (op, plan->function->body) {
        const DotPlan *dot = op->code == IR_DOT ? plan_of(plan, op->results[0])->dot : NULL;
        if (dot && dot->kind == DOT_MMA &&
            (1 << dot->rows.count >= WGMMA_ROWS || 1 << dot->columns.count >= WGMMA_ROWS))
            return true;
    }
    return false;
}

void plan_pipelines(Plan *plan, Schedule schedule) {
    bool allow_producer =
        schedule == SCHEDULE_AUTOMATIC ? plan_prefers_producer(plan) : schedule != SCHEDULE_COPIES;
    IR_WALK (op, plan->function->body) {
        int stages = op->attributes.stages ? op->attributes.stages : plan->options->num_stages;
        if (op->code != IR_FOR || stages < 2 || plan->options->plain || !is_innermost(op))
            continue;
        LoopPlan *loop = ARENA_NEW(plan->arena, LoopPlan);
        loop->op = op;
        find_loads(plan, loop);
        if (!loop->load_groups.count)
            continue;
        loop->has_producer = allow_producer && find_tma_tiles(plan, loop);
        plan->has_producer |= loop->has_producer;
        assign_buffers(plan, loop, stages > 2 ? stage_count(plan, loop, stages) : stages);
        plan_of(plan, op->blocks[0]->arguments[0])->loop = loop;
        LIST_PUSH(plan->arena, &plan->loops, loop);
    }
    plan->is_persistent = plan->has_producer && schedule >= SCHEDULE_PERSISTENT;
    if (plan->is_persistent && schedule == SCHEDULE_PAIRED &&
        target_has(plan->target, FEATURE_MULTICAST))
        plan_multicast(plan);
}
