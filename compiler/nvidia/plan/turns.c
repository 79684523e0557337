// Lets two consumer warpgroups take turns at the tensor cores.
//
// Where a loop works on the results of its dots, as softmax does, two warpgroups
// that run in step multiply at the same time and then both leave the tensor cores idle. If each
// issues its dots only after the other has issued its own, one's arithmetic runs beside the other's
// products. Around a single dot they fall out of step by themselves, and turns only cost time.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/rewrite.h"

// Whether `op` must wait for one of the dots that `running` marks. A dot may add to one without.
static bool reads_running(const IrOp *op, const bool *running) {
    for (int i = 0; i < (op->code == IR_DOT ? 2 : op->operand_count); i++)
        if (running[op->operands[i]->id])
            return true;
    return false;
}

// A turn lasts from the loop's first dot to the last one before any result is needed.
static void find_turn(Plan *plan, LoopPlan *loop) {
    bool *running = ARENA_ARRAY(plan->arena, bool, plan->function->value_count);
    IrOp *first = NULL;
    IrOp *last = NULL;
    IrOp *op = loop->op->blocks[0]->first;
    for (; op->code != IR_YIELD && !reads_running(op, running); op = op->next) {
        if (first && rewrite_has_slots(op))
            break;
        if (!plan_is_wgmma(plan, op))
            continue;
        running[op->results[0]->id] = true;
        first = first ? first : op;
        last = op;
    }
    int dots = 0;
    IR_WALK (other, loop->op->blocks[0])
        dots += plan_is_wgmma(plan, other);
    if (op->code == IR_YIELD || dots < 2)
        return;
    if (plan->thread_bits != WARPGROUP_BITS + 1) {
        plan_remark(plan, loop->op, "no turns at the dots: that needs num_warps of 8");
        return;
    }
    loop->turn_first = first;
    loop->turn_last = last;
    plan->takes_turns = true;
}

void plan_turns(Plan *plan) {
    for (int i = 0; i < plan->loops.count; i++)
        if (plan->loops.items[i]->has_producer)
            find_turn(plan, plan->loops.items[i]);
}
