// Places the waits for wgmma, each as late as it can be.
//
// A wgmma only issues and commits a group, and groups finish in order. The wait comes before the
// first step that reads the result, so the steps between the two overlap the product. A step that
// gives up shared memory which a group still reads moves behind that group's wait:
//
//     read k                      read k
//     s = dot(q, k)               s = dot(q, k)
//     release              ->     scale = load
//     scale = load                wait_wgmma 0
//     p = s * scale               release
//                                 p = s * scale
//
// A dot that adds to the newest group's result needs no wait at all. No group is in flight at the
// start or the end of a block, but for the one that a pipelined loop carries.
#include "compiler/nvidia/schedule/schedule.h"
#include "compiler/passes/rewrite.h"

typedef struct {
    const IrOp *dot;
    const IrValue *result; // NULL once a later group has taken over its registers
    Steps afterwards;
} Group;

typedef struct {
    const Plan *plan;
    Steps *out;
    LIST(Group) groups;
    int finished; // how many of them
    int *needs;   // by value id: how many must have finished before its elements are read
} Placer;

static Step *add(const Placer *placer, Step step) {
    return schedule_add(placer->plan, placer->out, step);
}

static int in_flight(const Placer *placer) {
    return placer->groups.count - placer->finished;
}

// Returns NULL if there was nothing to wait for.
static Step *wait_until(Placer *placer, int finished) {
    if (finished <= placer->finished)
        return NULL;
    Arena *arena = placer->plan->arena;
    Step *wait =
        add(placer, (Step){.kind = STEP_WAIT_WGMMA, .kept = placer->groups.count - finished});
    for (; placer->finished < finished; placer->finished++) {
        const Group *group = &placer->groups.items[placer->finished];
        if (group->result)
            LIST_PUSH(arena, &wait->results, group->result);
        for (int i = 0; i < group->afterwards.count; i++)
            LIST_PUSH(arena, placer->out, group->afterwards.items[i]);
    }
    return wait;
}

static Step *wait_for_all_but(Placer *placer, int kept) {
    return wait_until(placer, placer->groups.count - kept);
}

static int needed_by(const Placer *placer, IrValue *const *values, int count) {
    int most = 0;
    for (int i = 0; i < count; i++)
        most = placer->needs[values[i]->id] > most ? placer->needs[values[i]->id] : most;
    return most;
}

static Group *commit(Placer *placer, const IrOp *dot, const IrValue *result) {
    LIST_PUSH(placer->plan->arena, &placer->groups, ((Group){.dot = dot, .result = result}));
    if (result)
        placer->needs[result->id] = placer->groups.count;
    return &placer->groups.items[placer->groups.count - 1];
}

// Shared memory

static bool reads_what_is_given_up(const Plan *plan, const IrOp *op, const Step *step) {
    const DotPlan *dot = plan_of(plan, op->results[0])->dot;
    if (step->group)
        return dot_reads_group(plan, op, step->group);
    if (step->operand)
        return op == step->op;
    return step->value && (dot->left.root == step->value || dot->right.root == step->value);
}

static void give_up_memory(Placer *placer, Step *step) {
    Steps *steps = placer->out;
    for (int i = placer->finished; i < placer->groups.count; i++)
        if (reads_what_is_given_up(placer->plan, placer->groups.items[i].dot, step))
            steps = &placer->groups.items[i].afterwards;
    LIST_PUSH(placer->plan->arena, steps, step);
}

// How many groups must finish before every buffer that is no longer wanted is free.
static int needed_by_buffers(const Placer *placer) {
    int needed = 0;
    for (int i = placer->finished; i < placer->groups.count; i++) {
        const Steps *steps = &placer->groups.items[i].afterwards;
        for (int j = 0; j < steps->count; j++)
            needed = steps->items[j]->kind == STEP_FREE ? i + 1 : needed;
    }
    return needed;
}

static bool may_take_buffer(const Plan *plan, const Step *step) {
    if (step->kind != STEP_COMPUTE)
        return step->kind == STEP_STORE_TILE || step->kind == STEP_COPY_TILE;
    IrOpcode code = step->op->code;
    return step->op->operand_count && !ir_is_elementwise(code) && !is_view(code) &&
           code != IR_LOAD && !plan_is_wgmma(plan, step->op);
}

// Operations

static bool adds_to_newest(const Placer *placer, const IrOp *op) {
    const Plan *plan = placer->plan;
    TRY(in_flight(placer));
    const Group *newest = &placer->groups.items[placer->groups.count - 1];
    const ValuePlan *sums = plan_of(plan, op->operands[2]);
    const DotPlan *dot = plan_of(plan, op->results[0])->dot;
    return newest->result == op->operands[2] && sums->use_count == 1 &&
           layout_provides(&sums->layout, &dot->layout) &&
           same_instructions(plan_of(plan, newest->dot->results[0])->dot, dot);
}

// A left operand in registers cannot be rewritten while it is being read. Issued in two halves,
// each is prepared while the other runs.
static void place_wgmma(Placer *placer, Step *step, const LoopPlan *loop) {
    const IrOp *op = step->op;
    const DotPlan *dot = plan_of(placer->plan, op->results[0])->dot;
    if (dot->left.in_registers && dot->left.depth.count == dot_depth_bits(dot))
        wait_for_all_but(placer, 0);
    wait_until(placer, needed_by(placer, op->operands, 2));
    step->continues = adds_to_newest(placer, op);
    step->is_halved = step->continues && dot->left.in_registers;
    if (step->continues)
        placer->groups.items[placer->groups.count - 1].result = NULL;
    else
        wait_until(placer, needed_by(placer, op->operands + 2, 1));
    if (loop && loop->in_flight_dot == op && dot->left.in_registers && !step->is_halved)
        wait_until(placer, needed_by(placer, op->parent->arguments + 1 + loop->in_flight_index, 1));
    LIST_PUSH(placer->plan->arena, placer->out, step);
    if (step->is_halved) {
        commit(placer, op, NULL);
        wait_for_all_but(placer, 1);
        add(placer, (Step){.kind = STEP_SECOND_HALF, .op = op});
    }
    commit(placer, op, op->results[0]);
    // ptxas serialises every wgmma if this wait also ends an older group, with other sums.
    if (step->continues && in_flight(placer) == 2)
        wait_for_all_but(placer, 1);
}

// Whether the operation leaves its elements for its user to ask for. A deferred one changes the
// layout of its operands at once.
static bool reads_later(const Placer *placer, const IrOp *op) {
    TRY(op->result_count);
    const ValuePlan *result = plan_of(placer->plan, op->results[0]);
    for (int i = 0; result->deferred && i < op->operand_count; i++) {
        const ValuePlan *operand = plan_of(placer->plan, op->operands[i]);
        TRY(placer->needs[op->operands[i]->id] <= placer->finished ||
            (!operand->lazy && layout_provides(&operand->layout, &result->layout)));
    }
    return result->lazy || result->deferred;
}

static void place_reader(Placer *placer, Step *step) {
    const IrOp *op = step->op;
    int needed = op ? needed_by(placer, op->operands, op->operand_count) : 0;
    if (step->kind == STEP_STORE_TILE)
        needed = placer->needs[step->value->id];
    if (step->kind == STEP_COMPUTE && reads_later(placer, op))
        for (int i = 0; i < op->result_count; i++)
            placer->needs[op->results[i]->id] = needed;
    else
        wait_until(placer, needed);
    // Waiting is cheaper than more memory, which could cost occupancy.
    if (may_take_buffer(placer->plan, step))
        wait_until(placer, needed_by_buffers(placer));
    LIST_PUSH(placer->plan->arena, placer->out, step);
}

// Loops and branches

// Whether the stage is still being read when its iteration ends.
static bool is_held(const Plan *plan, const LoopPlan *loop, const LoadGroup *group) {
    return loop && loop->has_producer && loop->in_flight_dot &&
           dot_reads_group(plan, loop->in_flight_dot, group);
}

static void add_for_held(const Plan *plan, const LoopPlan *loop, Steps *steps, Step step) {
    for (int i = 0; loop && i < loop->load_groups.count; i++) {
        step.group = loop->load_groups.items[i];
        if (is_held(plan, loop, step.group))
            schedule_add(plan, steps, step);
    }
}

// Takes over the group that an iteration left in flight, whose result is among `carried`.
static void resume(Placer *placer, const LoopPlan *loop, IrValue *const *carried) {
    if (!loop || !loop->in_flight_dot)
        return;
    Group *group = commit(placer, loop->in_flight_dot, carried[loop->in_flight_index]);
    add_for_held(placer->plan, loop, &group->afterwards,
                 (Step){.kind = STEP_RELEASE, .is_late = true});
}

static void place_yield(Placer *placer, Step *step, const LoopPlan *loop) {
    int kept = loop && loop->in_flight_dot;
    bool frees = needed_by_buffers(placer);
    Step *wait = wait_for_all_but(placer, kept);
    if (wait)
        wait->stays_last = !kept && !frees;
    add_for_held(placer->plan, loop, placer->out, (Step){.kind = STEP_HOLD});
    LIST_PUSH(placer->plan->arena, placer->out, step);
    placer->finished = placer->groups.count;
}

static void place_block(Placer *placer, Steps *steps, const LoopPlan *loop);

static void place_control(Placer *placer, Step *step) {
    wait_for_all_but(placer, 0);
    LIST_PUSH(placer->plan->arena, placer->out, step);
    for (int i = 0; i < step->op->block_count; i++)
        place_block(placer, &step->blocks[i], step->loop);
    resume(placer, step->loop, step->op->results);
    wait_for_all_but(placer, 0);
}

static void place_step(Placer *placer, Step *step, const LoopPlan *loop) {
    bool computes = step->kind == STEP_COMPUTE;
    if (step->kind == STEP_MEET || step->kind == STEP_FILL)
        wait_for_all_but(placer, 0);
    if (step->kind == STEP_RELEASE && is_held(placer->plan, loop, step->group))
        return;
    if (step->kind == STEP_RELEASE || step->kind == STEP_FREE)
        give_up_memory(placer, step);
    else if (computes && rewrite_has_slots(step->op))
        place_control(placer, step);
    else if (computes && step->op->code == IR_YIELD)
        place_yield(placer, step, loop);
    else if (computes && plan_is_wgmma(placer->plan, step->op))
        place_wgmma(placer, step, loop);
    else
        place_reader(placer, step);
}

static void place_block(Placer *placer, Steps *steps, const LoopPlan *loop) {
    Steps *outer = placer->out;
    Steps original = *steps;
    *steps = (Steps){0};
    placer->out = steps;
    if (loop)
        resume(placer, loop, loop->op->blocks[0]->arguments + 1);
    for (int i = 0; i < original.count; i++)
        place_step(placer, original.items[i], loop);
    wait_for_all_but(placer, 0);
    placer->out = outer;
}

void place_wgmma_waits(const Plan *plan, Steps *consumers) {
    Placer placer = {.plan = plan,
                     .needs = ARENA_ARRAY(plan->arena, int, plan->function->value_count)};
    place_block(&placer, consumers, NULL);
}
