// Lets the tensor cores work during the arithmetic between two chained dots.
//
// In `s = dot(..); p = f(s); sum = dot(p, .., g(sum))` nothing can run beside f, because the second
// dot needs its result. Delayed by one iteration, that dot needs only the previous p:
//
//     first iteration   s = dot; p = f(s)
//     the others        s = dot; sum = dot(previous p); p = f(s)
//     afterwards        sum = dot(p)
//
// Every value is computed from the same operands as before. All three parts are loops, the outer
// two of at most one iteration, so that their loads are prefetched like any others.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

enum { FEWEST_ITERATIONS = 3 };

typedef struct {
    IrFunction *function;
    IrOp *loop;
    IrOp *early; // the dot before the delayed one
    IrOp *late;
    int sum;   // which carried value the late dot yields
    int count; // of values, before any were added
    int *uses;
    bool *after_dot; // depends on an earlier dot
    bool *on_sum;    // depends on the carried sum
    bool *delayed;
    LIST(IrValue *) crossing; // what the delayed part needs from its own iteration
} Overlap;

static bool is_short(const IrOp *loop) {
    const IrOp *limit = loop->operands[1]->op;
    uint64_t step = 0;
    uint64_t length = 0;
    if (limit && limit->code == IR_ADD && limit->operands[0] == loop->operands[0])
        ir_constant_bits(limit->operands[1], &length);
    else if (is_zero(loop->operands[0]))
        ir_constant_bits(loop->operands[1], &length);
    return length && ir_constant_bits(loop->operands[2], &step) &&
           length / step < FEWEST_ITERATIONS;
}

static bool trace_body(Overlap *overlap) {
    const IrBlock *body = overlap->loop->blocks[0];
    for (IrOp *op = body->first; op; op = op->next) {
        TRY(!rewrite_has_slots(op) && op->code != IR_BARRIER);
        if (op->code == IR_DOT) {
            overlap->early = overlap->late;
            overlap->late = op;
        }
    }
    TRY(overlap->early);
    while (overlap->sum < overlap->loop->result_count &&
           body->last->operands[overlap->sum] != overlap->late->results[0])
        overlap->sum++;
    TRY(overlap->sum < overlap->loop->result_count);
    overlap->on_sum[body->arguments[1 + overlap->sum]->id] = true;
    IR_WALK (op, body) {
        for (int i = 0; i < op->operand_count; i++) {
            int from = op->operands[i]->id;
            overlap->uses[from]++;
            for (int j = 0; j < op->result_count; j++) {
                overlap->after_dot[op->results[j]->id] |=
                    overlap->after_dot[from] || op->code == IR_DOT;
                overlap->on_sum[op->results[j]->id] |= overlap->on_sum[from];
            }
        }
    }
    return overlap->uses[overlap->late->results[0]->id] == 1 &&
           overlap->after_dot[overlap->late->operands[0]->id];
}

// Views and whatever no dot went into are computed again in the delayed part; the rest is carried.
static bool delay(Overlap *overlap, IrValue *value) {
    const IrOp *op = value->op;
    int id = value->id;
    if (block_of(value) != overlap->loop->blocks[0] || overlap->delayed[id])
        return true;
    for (int i = 0; i < overlap->crossing.count; i++)
        if (overlap->crossing.items[i] == value)
            return true;
    if (!overlap->on_sum[id] && (!op || (overlap->after_dot[id] && !is_view(op->code)))) {
        LIST_PUSH(overlap->function->arena, &overlap->crossing, value);
        return true;
    }
    overlap->delayed[id] = true;
    TRY(overlap->uses[id] == 1 || !(overlap->on_sum[id] || op->code == IR_LOAD));
    for (int i = 0; op && i < op->operand_count; i++)
        TRY(!op->block_count && delay(overlap, op->operands[i]));
    return true;
}

static void clone_delayed(const Overlap *overlap, IrBuilder *builder, IrValue **map) {
    for (const IrOp *op = overlap->loop->blocks[0]->first; op; op = op->next) {
        bool delayed = false;
        for (int i = 0; i < op->result_count; i++)
            delayed |= overlap->delayed[op->results[i]->id];
        if (delayed)
            ir_clone(builder, op, map);
    }
}

// A loop that carries the original's values and then the crossing ones, starting from `initial`.
static IrOp *build_part(const Overlap *overlap, IrValue *first, IrValue *limit,
                        IrValue *const *initial, bool front, bool back) {
    IrFunction *function = overlap->function;
    const IrBlock *old = overlap->loop->blocks[0];
    int own = overlap->loop->result_count;
    IrBuilder builder = ir_builder_before(function, overlap->loop);
    IrOp *loop = ir_build(&builder, IR_FOR, (IrValue *[]){first, limit, overlap->loop->operands[2]},
                          3, NULL, 0);
    IrBlock *body = ir_add_block(function, loop);
    IrValue **now = ARENA_ARRAY(function->arena, IrValue *, overlap->count);
    IrValue **before = ARENA_ARRAY(function->arena, IrValue *, overlap->count);
    loop->attributes = overlap->loop->attributes;
    now[old->arguments[0]->id] = ir_add_argument(function, body, first->type);
    for (int i = 0; i < own + overlap->crossing.count; i++) {
        ir_add_operand(function, loop, initial[i]);
        ir_add_result(function, loop, initial[i]->type);
        IrValue *argument = ir_add_argument(function, body, initial[i]->type);
        *(i < own ? &now[old->arguments[1 + i]->id]
                  : &before[overlap->crossing.items[i - own]->id]) = argument;
    }
    before[old->arguments[1 + overlap->sum]->id] = body->arguments[1 + overlap->sum];

    builder = ir_builder_at_end(function, body, overlap->loop->location);
    for (const IrOp *op = old->first; op != old->last; op = op->next) {
        if (front)
            ir_clone(&builder, op, now);
        if (back && op == overlap->early)
            clone_delayed(overlap, &builder, before);
    }
    IrOp *yield = ir_build(&builder, IR_YIELD, body->arguments + 1, loop->result_count, NULL, 0);
    for (int i = 0; front && i < loop->result_count; i++)
        if (i != overlap->sum)
            yield->operands[i] =
                ir_mapped(now, i < own ? old->last->operands[i] : overlap->crossing.items[i - own]);
    if (back)
        yield->operands[overlap->sum] = before[overlap->late->results[0]->id];
    return loop;
}

static void rebuild(const Overlap *overlap) {
    IrOp *loop = overlap->loop;
    IrBuilder builder = ir_builder_before(overlap->function, loop);
    IrValue *first = loop->operands[0];
    IrValue *limit = loop->operands[1];
    IrValue *second = ir_binary(&builder, IR_ADD, first, loop->operands[2]);
    IrValue *once = ir_binary(&builder, IR_MINIMUM, second, limit);
    IrValue **initial = ARENA_ARRAY(overlap->function->arena, IrValue *,
                                    loop->result_count + overlap->crossing.count);
    for (int i = 0; i < loop->result_count; i++)
        initial[i] = loop->operands[3 + i];
    // These initial values are never read. Zero serves, but a pointer has no constant, so a value
    // that was carried already keeps its own initial value.
    for (int i = 0; i < overlap->crossing.count; i++) {
        const IrValue *value = overlap->crossing.items[i];
        initial[loop->result_count + i] = value->op
                                              ? ir_constant(&builder, value->type, 0)
                                              : loop->operands[value->index ? 2 + value->index : 0];
    }
    IrOp *part = build_part(overlap, first, once, initial, true, false);
    part = build_part(overlap, second, limit, part->results, true, true);
    part = build_part(overlap, first, once, part->results, false, true);
    for (int i = 0; i < loop->result_count; i++)
        loop->results[i]->replacement = part->results[i];
    ir_remove(loop);
    ir_apply_replacements(overlap->function);
}

static bool overlap_loop(IrFunction *function, IrOp *loop) {
    Arena *arena = function->arena;
    int count = function->value_count;
    Overlap overlap = {.function = function,
                       .loop = loop,
                       .count = count,
                       .uses = ARENA_ARRAY(arena, int, count),
                       .after_dot = ARENA_ARRAY(arena, bool, count),
                       .on_sum = ARENA_ARRAY(arena, bool, count),
                       .delayed = ARENA_ARRAY(arena, bool, count)};
    TRY(!is_short(loop) && !is_branch_as_loop(loop) && trace_body(&overlap) &&
        overlap.on_sum[overlap.late->results[0]->id]);
    TRY(delay(&overlap, overlap.late->results[0]));
    for (int i = 0; i < overlap.crossing.count; i++)
        TRY(!overlap.crossing.items[i]->op || !overlap.crossing.items[i]->type.pointer);
    rebuild(&overlap);
    return true;
}

// A delayed load passes the stores of its iteration.
static bool loads_may_pass_stores(const Plan *plan, const IrOp *loop) {
    uint64_t read = 0, written = 0;
    IR_WALK (op, loop->blocks[0])
        if (touches_memory(op))
            *(op->code == IR_LOAD ? &read : &written) |= plan_of(plan, op->operands[0])->roots;
    return !(read & written) ||
           plan_remark(plan, loop, "its last dot is not delayed: the loop reads what it writes");
}

IrFunction *plan_overlap(const Plan *plan) {
    IrFunction *copy = ir_function_clone(plan->arena, plan->function);
    LIST(IrOp *) delayed = {0};
    LIST(IrOp *) loops = {0};
    IrOp *twin = copy->body->first, *paired = NULL;
    IR_WALK (op, plan->function->body) {
        const LoopPlan *loop = loop_plan_of(plan, op);
        if (loop && loop->has_producer && plan->has_wgmma)
            LIST_PUSH(plan->arena, &loops, twin);
        if (loop && loop->has_producer && loop->in_flight_dot && loads_may_pass_stores(plan, op))
            LIST_PUSH(plan->arena, &delayed, twin);
        if (loop && may_pair_iterations(plan, loop))
            paired = twin;
        twin = ir_walk_next(twin, copy->body);
    }
    bool changed = false;
    for (int i = 0; i < loops.count; i++)
        changed |= issue_dots_early(copy, loops.items[i]);
    for (int i = 0; i < delayed.count; i++)
        changed |= overlap_loop(copy, delayed.items[i]);
    if (paired) {
        Divisors divisors = divisors_of_scales(plan, plan->loops.items[0]);
        pair_iterations(copy, paired, &divisors);
    }
    if (!changed && !paired)
        return NULL;
    pass_remove_dead_code(copy);
    return copy;
}
