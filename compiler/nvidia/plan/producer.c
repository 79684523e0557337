// Divides a kernel between its roles. The producer repeats the loops and branches around its loads,
// and whatever their addresses come from. The consumers keep the rest.
//
// The producer runs far ahead of the consumers. So it can use no tile that they hold, and no memory
// that the kernel writes. It computes each element of a tile afresh, loading it if need be.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/rewrite.h"

typedef struct {
    Plan *plan;
    LIST(const IrValue *) marked;
    const IrOp *obstacle;
} Slice;

static bool need(Slice *slice, const IrValue *value);

static bool need_control(Slice *slice, const IrOp *op) {
    if (!op)
        return true;
    if (op->code == IR_FOR)
        return need(slice, op->blocks[0]->arguments[0]);
    const IrOp *test = op->code == IR_WHILE ? op->blocks[0]->last : op;
    return need(slice, test->operands[0]) && need_control(slice, op->parent->owner);
}

static bool need_slot(Slice *slice, const IrOp *op, int index) {
    Slot slot = rewrite_slot(op, index);
    for (int i = 0; i < slot.receiver_count; i++)
        TRY(need(slice, slot.receivers[i]));
    return need(slice, *slot.sources[0]) && need(slice, *slot.sources[1]) &&
           need_control(slice, op);
}

static bool need_operands(Slice *slice, const IrOp *op, int count) {
    for (int i = 0; i < count; i++)
        TRY(need(slice, op->operands[i]));
    return need_control(slice, op->parent->owner);
}

static bool reads_constant_memory(const Plan *plan, const IrOp *load) {
    return !waits_for_others(load) &&
           !(plan_of(plan, load->operands[0])->roots & plan->written_roots);
}

static bool is_repeatable(const Plan *plan, const IrOp *op, const IrValue *value) {
    if (rewrite_has_slots(op))
        return value->type.rank == 0;
    if (op->code == IR_LOAD)
        return reads_constant_memory(plan, op);
    return ir_is_elementwise(op->code) || is_view(op->code) || op->code == IR_RANGE ||
           op->code == IR_CONSTANT || op->code == IR_PROGRAM_ID || op->code == IR_NUM_PROGRAMS;
}

static bool need(Slice *slice, const IrValue *value) {
    ValuePlan *planned = plan_of(slice->plan, value);
    const IrOp *op = value->op ? value->op : value->block->owner;
    if (planned->in_producer || !op)
        return true;
    if (!is_repeatable(slice->plan, op, value)) {
        slice->obstacle = op;
        return false;
    }
    planned->in_producer = true;
    LIST_PUSH(slice->plan->arena, &slice->marked, value);
    if (!rewrite_has_slots(op))
        return need_operands(slice, op, op->operand_count);
    int index = value->index - (op->code == IR_FOR && !value->op);
    return index < 0 ? need_operands(slice, op, 3) : need_slot(slice, op, index);
}

static bool unmark(const Slice *slice) {
    for (int i = 0; i < slice->marked.count; i++)
        plan_of(slice->plan, slice->marked.items[i])->in_producer = false;
    return false;
}

bool plan_storer_slice(Plan *plan) {
    Slice slice = {.plan = plan};
    for (int i = 0; i < plan->tma_stores.count; i++) {
        const IrOp *store = plan->tma_stores.items[i].op;
        const IrValue *mask = ir_memory_mask(store);
        if (!need_operands(&slice, store, 1) || (mask && !need(&slice, mask)))
            return unmark(&slice);
    }
    return true;
}

bool plan_producer_slice(Plan *plan, PipelinedLoad *const *loads, int count) {
    Slice slice = {.plan = plan};
    for (int i = 0; i < count; i++) {
        const IrOp *load = loads[i]->op;
        bool is_constant = reads_constant_memory(plan, load);
        // TMA and cp.async fill with zeros themselves.
        int operands = load->operand_count - (ir_memory_mask(load) && !loads[i]->is_shifted);
        if (is_constant && need_operands(&slice, load, operands))
            continue;
        unmark(&slice);
        if (!is_constant)
            return plan_remark(plan, load, "no producer: the kernel also writes this tensor");
        return plan_remark(plan, load,
                           "no producer: this load depends on the %s on line %d, which only the "
                           "consumers can run",
                           ir_opcode_name(slice.obstacle->code), slice.obstacle->location.line);
    }
    return true;
}

// Users come after what they use, and whatever a loop carries is kept, so one sweep backwards does.
void plan_consumer_slice(Plan *plan) {
    LIST(const IrOp *) ops = {0};
    IR_WALK (op, plan->function->body)
        LIST_PUSH(plan->arena, &ops, op);
    bool *used = ARENA_ARRAY(plan->arena, bool, plan->function->value_count);
    for (int i = ops.count - 1; i >= 0; i--) {
        const IrOp *op = ops.items[i];
        ValuePlan *result =
            op->result_count == 1 && !op->block_count ? plan_of(plan, op->results[0]) : NULL;
        if (result && result->load_group && result->load_group->has_producer) {
            for (int j = 1; result->pipelined_load->is_vector && has_other(op) && j < 3; j++)
                used[op->operands[j]->id] = true;
            continue;
        }
        if (result && result->in_producer && !used[op->results[0]->id]) {
            result->only_for_producer = true;
            continue;
        }
        for (int j = 0; j < op->operand_count; j++)
            used[op->operands[j]->id] = true;
    }
}
