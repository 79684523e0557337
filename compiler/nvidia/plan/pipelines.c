// Software pipelining: finds the loads that a loop can prefetch, and who fetches each of them.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/rewrite.h"

enum { MIN_CP_ASYNC_BYTES = 4 };

const LoopPlan *loop_plan_of(const Plan *plan, const IrOp *op) {
    return op->code == IR_FOR ? plan_of(plan, op->blocks[0]->arguments[0])->loop : NULL;
}

bool is_copied(const PipelinedLoad *load) {
    return !load->by_tma || load->tma.guards.count;
}

bool has_other(const IrOp *load) {
    return ir_memory_mask(load) && !is_zero(load->operands[2]);
}

static bool holds_loop(const IrOp *op) {
    for (int i = 0; i < op->block_count; i++)
        IR_WALK (inner, op->blocks[i])
            if (is_loop(inner))
                return true;
    return is_loop(op);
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

static bool is_too_narrow(const Plan *plan, const IrOp *load) {
    MemoryShape shape = memory_shape(plan, load);
    return shape.width * shape.element_bytes < MIN_CP_ASYNC_BYTES;
}

// cp.async fills with zero, which only a vector has replaced when read.
static bool can_prefetch(const Plan *plan, const IrOp *loop, const IrOp *load, bool is_vector) {
    if (load->results[0]->type.rank == 0 && !is_vector)
        return false;
    if (is_too_narrow(plan, load))
        return plan_remark(plan, load, "not prefetched: it is narrower than %d bytes",
                           MIN_CP_ASYNC_BYTES);
    if (has_other(load) && !is_vector)
        return plan_remark(plan, load, "not prefetched: its `other` is not zero");
    if (!is_loop_invariant_memory(plan, loop, load))
        return plan_remark(plan, load, "not prefetched: the loop also writes this tensor");
    return mark_address(plan, loop, load, new_marks(plan)) ||
           plan_remark(plan, load,
                       "not prefetched: its address depends on a carried tile, a dot, a branch or "
                       "memory that the loop writes");
}

// A load that is too narrow to prefetch, as from a table of codes, passes that on to its indices.
static void mark_feeding(const Plan *plan, IrOp **feeds, const IrValue *value, IrOp *dot) {
    const IrOp *op = value->op;
    if (!op || op->parent != dot->parent || feeds[value->id])
        return;
    feeds[value->id] = dot;
    bool passes = op->code == IR_LOAD
                      ? value->type.rank > 1 && is_too_narrow(plan, op)
                      : ir_is_elementwise(op->code) || is_view(op->code) || op->code == IR_ASSEMBLY;
    for (int i = 0; passes && i < op->operand_count; i++)
        mark_feeding(plan, feeds, op->operands[i], dot);
}

// The consumers wait for a stage at its first load, and the producer fills it at its last. A loop
// between the two may need stages of its own, which neither would get to.
static bool may_join(const LoadGroup *group, const IrOp *load) {
    const IrOp *member = group->loads.items[0]->op;
    bool follows = comes_before(member, load);
    for (const IrOp *op = follows ? member : load; op != (follows ? load : member); op = op->next)
        TRY(!holds_loop(op));
    return true;
}

static LoadGroup *group_for(Plan *plan, LoopPlan *loop, IrOp *dot, const IrOp *load) {
    for (int i = 0; i < loop->load_groups.count; i++)
        if (loop->load_groups.items[i]->dot == dot && may_join(loop->load_groups.items[i], load))
            return loop->load_groups.items[i];
    LoadGroup *group = ARENA_NEW(plan->arena, LoadGroup);
    group->dot = dot;
    LIST_PUSH(plan->arena, &loop->load_groups, group);
    return group;
}

// The first dot of its block that has the loaded tile itself as an operand, or NULL.
static IrOp *dot_of_operand(const IrOp *load) {
    for (IrOp *op = load->next; op; op = op->next)
        for (int i = 0; op->code == IR_DOT && i < 2; i++)
            if (operand_root(op->operands[i]) == load->results[0])
                return op;
    return NULL;
}

static PipelinedLoad *load_create(const Plan *plan, IrOp *op) {
    PipelinedLoad load = {.op = op, .shared = memory_panels(plan, op)};
    return arena_copy(plan->arena, &load, sizeof load);
}

static void add_load(Plan *plan, LoadGroup *group, PipelinedLoad *load) {
    ValuePlan *value = plan_of(plan, load->op->results[0]);
    value->pipelined_load = load;
    value->load_group = group;
    value->shared = load->is_vector ? NULL : &load->shared;
    LIST_PUSH(plan->arena, &group->loads, load);
    IrOp *last_use = load->is_vector ? load->read_after : value->last_use;
    last_use = last_use ? last_use : load->op;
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
            mark_feeding(plan, feeds, op->operands[i], op);
    bool *chosen = new_marks(plan);
    for (IrOp *op = body->last; op; op = op->previous) {
        int id = op->code == IR_LOAD ? op->results[0]->id : -1;
        if (id >= 0 && !addresses[id] && (feeds[id] || loop->op->attributes.stages > 1) &&
            can_prefetch(plan, loop->op, op, false))
            chosen[id] = mark_address(plan, loop->op, op, addresses);
    }
    for (IrOp *op = body->first; op; op = op->next) {
        bool prefetch_ops = false;
        for (int i = 0; i < op->result_count; i++)
            prefetch_ops |= addresses[op->results[i]->id];
        if (prefetch_ops)
            LIST_PUSH(plan->arena, &loop->prefetch_ops, op);
        else if (op->code == IR_LOAD && chosen[op->results[0]->id])
            add_load(plan, group_for(plan, loop, feeds[op->results[0]->id], op),
                     load_create(plan, op));
    }
    for (int i = 1; i < body->argument_count; i++)
        if (addresses[body->arguments[i]->id])
            LIST_PUSH(plan->arena, &loop->prefetch_carried, i - 1);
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

bool is_often_copied(const PipelinedLoad *load) {
    bool often = !load->by_tma;
    for (int i = 0; i < load->tma.guards.count; i++)
        often |= load->tma.guards.items[i].fails_often;
    return often;
}

// Gives the loads to the producer, each by TMA if it can be, or else none of them.
static bool give_to_producer(Plan *plan, PipelinedLoad *const *loads, int count) {
    int maps = plan->tensor_maps.count;
    bool copies = false;
    for (int i = 0; i < count; i++) {
        PipelinedLoad *load = loads[i];
        load->by_tma = plan_tma_tile(plan, load->op, &load->shared, &load->tma);
        copies |= is_often_copied(load);
    }
    bool given = copies && plan->thread_bits < WARPGROUP_BITS
                     ? plan_remark(plan, loads[0]->op->parent->owner,
                                   "no producer: one that copies rows needs num_warps of 4 or more")
                     : plan_producer_slice(plan, loads, count);
    plan->producer_copies |= given && copies;
    plan->tensor_maps.count = given ? plan->tensor_maps.count : maps;
    for (int i = 0; i < count; i++)
        loads[i]->by_tma &= given;
    return given;
}

static bool find_producer(Plan *plan, const LoopPlan *loop) {
    LIST(PipelinedLoad *) loads = {0};
    for (int i = 0; i < loop->load_groups.count; i++)
        for (int j = 0; j < loop->load_groups.items[i]->loads.count; j++)
            LIST_PUSH(plan->arena, &loads, loop->load_groups.items[i]->loads.items[j]);
    return give_to_producer(plan, loads.items, loads.count);
}

// The last operation before anything needs the elements of `load`.
static IrOp *before_first_use(const Plan *plan, IrOp *load) {
    bool *derived = new_marks(plan);
    derived[load->results[0]->id] = true;
    IrOp *op = load->next;
    for (; op->code != IR_YIELD && !rewrite_has_slots(op); op = op->next) {
        bool uses = false;
        for (int i = 0; i < op->operand_count; i++)
            uses |= derived[op->operands[i]->id];
        if (uses && !(op->result_count == 1 && plan_of(plan, op->results[0])->lazy))
            break;
        if (uses)
            derived[op->results[0]->id] = true;
    }
    return op->previous;
}

// A wgmma keeps shared memory busy, so a read that follows a loop's only one would return late and
// hold up the warp. A mask may be made of a tile that lives only until the load.
static IrOp *place_of_read(const Plan *plan, const LoopPlan *loop, IrOp *load) {
    if (has_other(load))
        return load;
    IrOp *latest = before_first_use(plan, load);
    const IrOp *dot = loop->load_groups.count == 1 ? loop->load_groups.items[0]->dot : NULL;
    return dot && plan_is_wgmma(plan, dot) && comes_before(dot, latest) ? dot->previous : latest;
}

// Whether `user` takes the dot's result, converted or not.
static bool takes_result(const IrOp *user, const IrOp *dot) {
    for (int i = 0; i < user->operand_count; i++) {
        const IrOp *cast = rewrite_made_by(user->operands[i], IR_CAST);
        if ((cast ? cast->operands[0] : user->operands[i]) == dot->results[0])
            return true;
    }
    return false;
}

// A vector travels with the product that it scales, or in the first stage that is still in use
// where it is read, or else in the last.
static LoadGroup *group_for_vector(const Plan *plan, const LoopPlan *loop,
                                   const PipelinedLoad *load) {
    LoadGroup *found = NULL;
    for (int i = 0; i < loop->load_groups.count; i++) {
        LoadGroup *group = loop->load_groups.items[i];
        if (group->dot && is_scaled_apart(plan, group->dot) && may_join(group, load->op) &&
            takes_result(load->read_after->next, group->dot))
            return group;
    }
    for (int i = 0; i < loop->load_groups.count; i++)
        if (may_join(loop->load_groups.items[i], load->op) &&
            !(found && comes_before(load->read_after, found->last_use)))
            found = loop->load_groups.items[i];
    return found;
}

static void add_vectors(Plan *plan, LoopPlan *loop, bool scalars) {
    for (IrOp *op = loop->op->blocks[0]->first; op; op = op->next) {
        const ValuePlan *value = op->code == IR_LOAD ? plan_of(plan, op->results[0]) : NULL;
        if (!value || value->pipelined_load || value->in_producer ||
            scalars != (op->results[0]->type.rank == 0))
            continue;
        PipelinedLoad *load = load_create(plan, op);
        load->is_vector = true;
        load->read_after = place_of_read(plan, loop, op);
        if (load->shared.bytes > LARGEST_VECTOR_BYTES) {
            if (!has_remark(plan, op, "not prefetched"))
                plan_remark(plan, op, "not prefetched: it feeds no dot, and has over %d bytes",
                            LARGEST_VECTOR_BYTES);
            continue;
        }
        LoadGroup *group = group_for_vector(plan, loop, load);
        forget_remarks(plan, op);
        if (!group || !can_prefetch(plan, loop->op, op, true) || !give_to_producer(plan, &load, 1))
            continue;
        add_load(plan, group, load);
        plan->has_extras = true;
    }
}

static bool is_small(const LoadGroup *group) {
    for (int i = 0; i < group->loads.count; i++) {
        const PipelinedLoad *load = group->loads.items[i];
        TRY(load->shared.bytes <= LARGEST_VECTOR_BYTES && !dot_of_operand(load->op));
    }
    return true;
}

static void dissolve(Plan *plan, const LoadGroup *group) {
    for (int i = 0; i < group->loads.count; i++) {
        ValuePlan *value = plan_of(plan, group->loads.items[i]->op->results[0]);
        value->pipelined_load = NULL;
        value->load_group = NULL;
        value->shared = NULL;
    }
}

// Vectors that reach a dot by way of arithmetic are not worth stages and mbarriers of their own.
static void dissolve_small_groups(Plan *plan, LoopPlan *loop) {
    int kept = 0, large = 0;
    for (int i = 0; i < loop->load_groups.count; i++)
        large += !is_small(loop->load_groups.items[i]);
    for (int i = 0; large && i < loop->load_groups.count; i++) {
        LoadGroup *group = loop->load_groups.items[i];
        if (is_small(group))
            dissolve(plan, group);
        else
            loop->load_groups.items[kept++] = group;
    }
    loop->load_groups.count = large ? kept : loop->load_groups.count;
}

// Neither TMA nor cp.async can shift a row that starts anywhere, but the producer's threads can.
// They are fewer than the consumers, so that is not always faster, and is left for the tuner to
// try.
static void add_odd_rows(Plan *plan, LoopPlan *loop) {
    for (IrOp *op = loop->op->blocks[0]->first; op; op = op->next) {
        IrOp *dot = op->code == IR_LOAD ? dot_of_operand(op) : NULL;
        Rows rows;
        if (!dot || plan->thread_bits < WARPGROUP_BITS ||
            plan_of(plan, op->results[0])->pipelined_load || !shifted_rows(plan, op, &rows))
            continue;
        plan->has_odd_rows = true;
        if (plan->request.schedule != SCHEDULE_PRODUCER) {
            forget_remarks(plan, op);
            plan_remark(plan, op,
                        "not prefetched: only strop_schedule=producer does so for rows that may "
                        "not start on 16 bytes");
            continue;
        }
        PipelinedLoad *load = load_create(plan, op);
        load->is_shifted = true;
        if (!plan_producer_slice(plan, &load, 1))
            continue;
        add_load(plan, group_for(plan, loop, dot, op), load);
        forget_remarks(plan, op);
        plan->producer_copies = plan->has_extras = true;
    }
}

static bool may_pipeline(const Plan *plan, const IrOp *loop, bool *is_outer) {
    const IrOp *wait = first_wait(loop->blocks[0]);
    if (wait)
        return plan_remark(plan, loop, "not pipelined: line %d may wait for other programs",
                           wait->location.line);
    IR_WALK (op, loop->blocks[0]) {
        if (op->code == IR_BARRIER && op->attributes.barrier == IR_BARRIER_PROGRAM)
            return plan_remark(plan, loop, "not pipelined: line %d is a barrier",
                               op->location.line);
        *is_outer |= is_loop(op) && !is_branch_as_loop(op);
    }
    return !*is_outer || !plan->request.only_operands;
}

// One stage may be all that fits under Triton, or may keep loads behind stores that alias them. So
// a second is given only as an extra, and only where nothing is written before the loop ends.
static bool may_add_stage(const Plan *plan, const IrOp *loop) {
    const IrOp *outermost = loop;
    for (const IrOp *op = loop; op; op = op->parent->owner)
        outermost = is_loop(op) ? op : outermost;
    TRY(plan->has_wgmma && !plan->request.only_operands);
    bool has_begun = false;
    IR_WALK (op, plan->function->body) {
        if (has_begun && !ancestor_in(op, outermost->blocks[outermost->block_count - 1]) &&
            !ancestor_in(op, outermost->blocks[0]))
            break;
        has_begun |= op == outermost;
        TRY(!touches_memory(op) || op->code == IR_LOAD);
    }
    return true;
}

// Inner loops go first, as they matter most.
static void pipeline_block(Plan *plan, const IrBlock *block, bool allow_producer) {
    for (IrOp *op = block->first; op; op = op->next) {
        for (int i = 0; i < op->block_count; i++)
            pipeline_block(plan, op->blocks[i], allow_producer);
        if (op->code != IR_FOR)
            continue;
        if (plan->request.is_frugal) {
            plan_remark(plan, op, "not pipelined: too little shared memory");
            continue;
        }
        int stages = op->attributes.stages ? op->attributes.stages : plan->options->num_stages;
        bool is_extra = stages < 2;
        if (is_extra && !(allow_producer && may_add_stage(plan, op))) {
            plan_remark(plan, op, "not pipelined: num_stages is %d", stages);
            continue;
        }
        bool is_outer = false;
        if (!may_pipeline(plan, op, &is_outer))
            continue;
        LoopPlan *loop = ARENA_NEW(plan->arena, LoopPlan);
        *loop = (LoopPlan){.index = plan->loops.count, .op = op, .stages = is_extra ? 2 : stages};
        find_loads(plan, loop);
        bool is_branch = is_branch_as_loop(op);
        loop->has_producer = allow_producer && loop->load_groups.count &&
                             !(is_branch && plan->request.only_operands) &&
                             find_producer(plan, loop);
        if (is_branch && !loop->has_producer) {
            while (loop->load_groups.count)
                dissolve(plan, loop->load_groups.items[--loop->load_groups.count]);
            plan_remark(plan, op, "not pipelined: only a producer fetches ahead of a branch");
        }
        if (loop->has_producer && !plan->request.only_operands) {
            add_odd_rows(plan, loop);
            dissolve_small_groups(plan, loop);
            add_vectors(plan, loop, false);
            // A scalar is not worth a warpgroup of its own.
            if (plan->producer_copies)
                add_vectors(plan, loop, true);
        }
        if (!loop->load_groups.count)
            continue;
        for (int i = 0; i < loop->load_groups.count; i++) {
            loop->load_groups.items[i]->index = plan->load_group_count++;
            loop->load_groups.items[i]->has_producer = loop->has_producer;
        }
        plan->has_producer |= loop->has_producer;
        plan->has_extras |= is_outer || is_extra || is_branch;
        plan_of(plan, op->blocks[0]->arguments[0])->loop = loop;
        LIST_PUSH(plan->arena, &plan->loops, loop);
    }
}

// A program that waits for another would wait for ever if its own block were to run that one later.
static bool may_persist(const Plan *plan) {
    const IrOp *wait = first_wait(plan->function->body);
    return !wait || plan_remark(plan, NULL, "not persistent: line %d may wait for other programs",
                                wait->location.line);
}

void plan_pipelines(Plan *plan) {
    Schedule schedule = plan->request.schedule;
    if (plan->options->plain)
        return;
    pipeline_block(plan, plan->function->body,
                   schedule == SCHEDULE_AUTOMATIC ? plan_prefers_producer(plan)
                                                  : schedule != SCHEDULE_COPIES);
    plan_consumer_slice(plan);
    plan->is_persistent =
        plan->has_producer && schedule >= SCHEDULE_PERSISTENT && may_persist(plan);
    if (plan->is_persistent && schedule == SCHEDULE_PAIRED &&
        target_has(plan->target, FEATURE_MULTICAST))
        plan_multicast(plan);
}
