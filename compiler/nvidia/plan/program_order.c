// Runs the programs with the longest loops first.
//
// Under a causal mask a program's loop grows with its id. In the grid's own order the longest
// program is then among the last to start, and most SMs stand idle while it runs. No order of
// programs is promised, so any other gives the same results.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/rewrite.h"

// How a scalar tends to change as one program id grows. Factors count as positive: a wrong guess
// costs only time.
typedef enum { LEVEL, RISES, FALLS, UNCLEAR = RISES | FALLS } Trend;

static Trend reversed(Trend trend) {
    return (trend & RISES ? FALLS : LEVEL) | (trend & FALLS ? RISES : LEVEL);
}

static Trend trend_of(const IrOp *op, int axis, const Trend *trends, bool tables_rise) {
    Trend all = LEVEL;
    for (int i = op->code == IR_SELECT; i < op->operand_count; i++)
        all |= trends[op->operands[i]->id];
    switch (op->code) {
    case IR_PROGRAM_ID:
        return op->attributes.axis == axis ? RISES : LEVEL;
    case IR_SUBTRACT:
    case IR_DIVIDE:
        return trends[op->operands[0]->id] | reversed(trends[op->operands[1]->id]);
    case IR_ADD:
    case IR_MULTIPLY:
    case IR_MINIMUM:
    case IR_MAXIMUM:
    case IR_SELECT:
    case IR_SHIFT_LEFT:
    case IR_SHIFT_RIGHT:
    case IR_CAST:
    case IR_HINT:
    case IR_POINTER_ADD:
        return all;
    case IR_LOAD:
        return tables_rise ? all : LEVEL;
    default:
        return all && ir_is_elementwise(op->code) ? UNCLEAR : LEVEL;
    }
}

// Of the loops with dots whose lengths clearly change.
static Trend trend_of_work(const Plan *plan, int axis, bool tables_rise) {
    Trend *trends = ARENA_ARRAY(plan->arena, Trend, plan->function->value_count);
    Trend work = LEVEL;
    IR_WALK (op, plan->function->body) {
        if (op->result_count == 1 && !op->block_count)
            trends[op->results[0]->id] = trend_of(op, axis, trends, tables_rise);
        const IrOp *loop = op->code == IR_DOT ? op->parent->owner : NULL;
        if (!loop || loop->code != IR_FOR || (tables_rise && loop->parent->owner))
            continue;
        Trend length = trends[loop->operands[1]->id] | reversed(trends[loop->operands[0]->id]);
        work |= length == UNCLEAR ? LEVEL : length;
    }
    return work;
}

// A program that waits for an earlier one relies on the usual order, and a persistent kernel deals
// its programs out more evenly in it. Where the source shows no trend, lengths that are looked up
// by the first id are taken to rise, as those of a causal block mask do.
ProgramOrder plan_program_order(const Plan *plan) {
    Schedule schedule = plan->options->schedule;
    if (schedule == SCHEDULE_COPIES || schedule == SCHEDULE_PRODUCER || plan->options->plain ||
        plan->is_persistent || plan->options->passes_grid || first_wait(plan->function->body))
        return (ProgramOrder){0};
    for (int axis = 0; axis < 3; axis++) {
        Trend work = trend_of_work(plan, axis, false);
        if (work == RISES || work == FALLS)
            return (ProgramOrder){.is_sorted = true, .axis = axis, .backwards = work == RISES};
    }
    bool rises = plan->has_wgmma && trend_of_work(plan, 0, true) == RISES;
    return (ProgramOrder){.is_sorted = rises, .backwards = rises};
}
