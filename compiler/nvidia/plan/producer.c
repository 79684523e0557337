// The part of a kernel that a producer warp repeats: the loops and branches around its loads, and
// the scalars that their addresses come from.
//
// The producer is one thread that runs far ahead of the consumers. So it can use no tile that they
// hold, and no memory that the kernel writes.
#include "compiler/nvidia/plan/plan.h"

typedef struct {
    Plan *plan;
    LIST(const IrValue *) marked;
} Slice;

static bool need(Slice *slice, const IrValue *value);

// A loop is in the slice when its index is. A branch is when its condition is and it has work.
static bool need_control(Slice *slice, const IrOp *op) {
    if (!op)
        return true;
    if (op->code == IR_FOR)
        return need(slice, op->blocks[0]->arguments[0]);
    return op->code == IR_IF && need(slice, op->operands[0]) &&
           need_control(slice, op->parent->owner);
}

static bool need_carried(Slice *slice, const IrOp *loop, int index) {
    const IrBlock *body = loop->blocks[0];
    return need(slice, loop->operands[3 + index]) && need(slice, body->arguments[1 + index]) &&
           need(slice, body->last->operands[index]) && need(slice, loop->results[index]) &&
           need_control(slice, loop);
}

static bool need_operands(Slice *slice, const IrOp *op, int count) {
    for (int i = 0; i < count; i++)
        if (!need(slice, op->operands[i]))
            return false;
    return need_control(slice, op->parent->owner);
}

static bool need_argument(Slice *slice, const IrValue *value) {
    const IrOp *loop = value->block->owner;
    if (!loop || loop->code != IR_FOR)
        return !loop;
    return value->index ? need_carried(slice, loop, value->index - 1)
                        : need_operands(slice, loop, 3);
}

static bool need(Slice *slice, const IrValue *value) {
    ValuePlan *planned = plan_of(slice->plan, value);
    if (planned->in_producer)
        return true;
    if (value->type.rank > 0 && !planned->lazy)
        return false;
    planned->in_producer = true;
    LIST_PUSH(slice->plan->arena, &slice->marked, value);
    const IrOp *op = value->op;
    if (!op)
        return need_argument(slice, value);
    if (op->code == IR_FOR)
        return need_carried(slice, op, value->index);
    if (op->code == IR_IF)
        return need_control(slice, op) &&
               need(slice, op->blocks[0]->last->operands[value->index]) &&
               need(slice, op->blocks[1]->last->operands[value->index]);
    bool repeatable =
        op->code == IR_LOAD
            ? !op->attributes.is_volatile &&
                  !(plan_of(slice->plan, op->operands[0])->roots & slice->plan->written_roots)
            : ir_is_pure(op) && op->code != IR_ASSEMBLY;
    return repeatable && !op->block_count && need_operands(slice, op, op->operand_count);
}

// A kernel that waits for other programs must not read before it has waited.
static bool may_wait_for_others(const IrFunction *function) {
    IR_WALK (op, function->body)
        if (op->code == IR_COMPARE_AND_SWAP || op->attributes.is_volatile ||
            (op->code == IR_ATOMIC && op->parent->owner && op->parent->owner->code == IR_WHILE))
            return true;
    return false;
}

bool plan_producer_slice(Plan *plan, const LoopPlan *loop) {
    Slice slice = {.plan = plan};
    bool possible = !may_wait_for_others(plan->function) && need_control(&slice, loop->op);
    for (int i = 0; i < loop->load_groups.count; i++) {
        const LoadGroup *group = loop->load_groups.items[i];
        for (int j = 0; possible && j < group->loads.count; j++) {
            const IrOp *load = group->loads.items[j]->op;
            possible = need_operands(&slice, load, ir_memory_mask(load) ? 2 : 1);
        }
    }
    for (int i = 0; !possible && i < slice.marked.count; i++)
        plan_of(plan, slice.marked.items[i])->in_producer = false;
    return possible;
}
