// Fetches a scattered vector for several iterations at once.
//
// Block scales usually lie with each row's side by side, so one iteration's are a cache line apart,
// and a warp's copy of them takes as many turns at the cache as it has lanes. If neighbouring lanes
// take neighbouring iterations instead, they share lines, and the work of finding the addresses.
//
// The later iterations' stages are not yet free. So each stage has two places for such a vector,
// and uses them by turns.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/rewrite.h"

enum { LONGEST_ADDRESS = 200 };

// Lists what `value` needs from the loop, in an order in which it can be computed. False unless
// that is only arithmetic on the index.
static bool list_needs(const Plan *plan, const IrOp *loop, const IrValue *value,
                       PipelinedLoad *load) {
    IrOp *op = value->op;
    if (!ir_is_inside(value, loop) || value == loop->blocks[0]->arguments[0])
        return true;
    TRY(op && (ir_is_elementwise(op->code) || is_view(op->code)) &&
        load->address_ops.count < LONGEST_ADDRESS);
    for (int i = 0; i < load->address_ops.count; i++)
        if (load->address_ops.items[i] == op)
            return true;
    for (int i = 0; i < op->operand_count; i++)
        TRY(list_needs(plan, loop, op->operands[i], load));
    LIST_PUSH(plan->arena, &load->address_ops, op);
    return true;
}

static bool may_batch(const Plan *plan, const LoopPlan *loop, PipelinedLoad *load) {
    const IrValue *mask = ir_memory_mask(load->op);
    return load->is_vector && !load->by_tma && memory_shape(plan, load->op).contiguous == 1 &&
           list_needs(plan, loop->op, load->op->operands[0], load) &&
           (!mask || list_needs(plan, loop->op, mask, load));
}

// A batch may reach as far as the stage after its own, the next time round.
void plan_batches(Plan *plan, const LoopPlan *loop) {
    int64_t step = 0;
    if (!loop->has_producer || loop->stages < (1 << BATCH_BITS) - 1 ||
        !rewrite_integer_constant(loop->op->operands[2], &step) || step <= 0 || step > INT16_MAX ||
        (step & (step - 1)))
        return;
    for (int i = 0; i < loop->load_groups.count; i++)
        for (int j = 0; j < loop->load_groups.items[i]->loads.count; j++) {
            PipelinedLoad *load = loop->load_groups.items[i]->loads.items[j];
            load->is_batched = may_batch(plan, loop, load);
        }
}
