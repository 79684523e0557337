// Lets a warpgroup sit out a product whose result nothing stores.
//
// A mixture of experts pads each expert's rows to whole tiles, and masks the padding off when it
// stores. A warpgroup whose rows are all padding only gives the stages back, which leaves the
// tensor cores to the other. Masks that are not data are left alone: they cut only a tensor's last
// tile.
#include "compiler/nvidia/plan/plan.h"

// Then the consumers have no barrier in the loop, and nothing else comes of it.
static bool only_multiplies(const Plan *plan, const LoopPlan *loop) {
    const DotPlan *dot = plan_of(plan, loop->in_flight_dot->results[0])->dot;
    for (int i = 0; i < loop->op->result_count; i++)
        TRY(i == loop->in_flight_index || !plan_of(plan, loop->op->results[i])->use_count);
    for (const IrOp *op = loop->op->blocks[0]->first; op->code != IR_YIELD; op = op->next) {
        TRY(op->result_count == 1 && !op->block_count);
        const ValuePlan *result = plan_of(plan, op->results[0]);
        TRY(op == loop->in_flight_dot || result->lazy || result->only_for_producer ||
            (result->pipelined_load && !result->pipelined_load->is_vector) ||
            (ir_is_elementwise(op->code) && op->results[0]->type.rank == 0));
    }
    return dot->left.root && dot->right.root && dot->left.root != dot->right.root &&
           !loop->in_flight_dot->operands[2]->op;
}

// The one store that all of `value` goes to, element by element; or NULL.
static const IrOp *only_store(const Plan *plan, const IrValue *value) {
    for (;;) {
        const ValuePlan *planned = plan_of(plan, value);
        const IrOp *user = planned->use_count == 1 ? planned->user : NULL;
        if (!user || !ir_is_elementwise(user->code))
            return user && user->code == IR_STORE && user->operands[1] == value ? user : NULL;
        value = user->results[0];
    }
}

static bool splits_alike(const Layout *left, const Layout *right) {
    for (int bit = WARPGROUP_BITS; bit < left->threads.count; bit++)
        TRY(left->threads.columns[bit] == right->threads.columns[bit]);
    return linear_apply(&left->threads, ~bits_below(WARPGROUP_BITS));
}

// A term of the mask that is known before the loop, and of which each warpgroup holds the part that
// speaks for its share of `layout`; or NULL.
static const IrValue *find_term(const Plan *plan, const LoopPlan *loop, const IrValue *term,
                                const Layout *layout) {
    IrOp *op = term->op;
    const ValuePlan *planned = plan_of(plan, term);
    if (!op || term->type.rank == 0)
        return NULL;
    if (!planned->lazy && op->parent != loop->op->blocks[0]) {
        const IrOp *around = ancestor_in(loop->op, op->parent);
        if (around && around != op && comes_before(op, around) && !planned->deferred &&
            !planned->pipelined_load && splits_alike(layout, &planned->layout))
            return term;
    }
    if (op->code == IR_BROADCAST || op->code == IR_RESHAPE) {
        Layout operand = view_operand_layout(op, layout);
        return find_term(plan, loop, op->operands[0], &operand);
    }
    const IrValue *found = NULL;
    for (int i = 0; op->code == IR_AND && i < 2 && !found; i++)
        found = find_term(plan, loop, op->operands[i], layout);
    return found;
}

void plan_idle_warpgroups(Plan *plan) {
    for (int i = 0; plan->thread_bits > WARPGROUP_BITS && i < plan->loops.count; i++) {
        LoopPlan *loop = plan->loops.items[i];
        if (!loop->has_producer || !loop->in_flight_dot || !only_multiplies(plan, loop))
            continue;
        const IrOp *store = only_store(plan, loop->op->results[loop->in_flight_index]);
        if (store && ir_memory_mask(store))
            loop->stored_rows =
                find_term(plan, loop, ir_memory_mask(store),
                          &plan_of(plan, loop->in_flight_dot->results[0])->dot->layout);
    }
}
