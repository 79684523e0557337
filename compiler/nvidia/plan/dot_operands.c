// Decides where wgmma finds its shared operands, and which dots stay in flight across iterations.
#include "compiler/nvidia/plan/plan.h"

LinearMap root_map(IrValue *value) {
    LinearMap map = linear_from_bits(index_bits(value->type));
    for (const IrValue *root = operand_root(value); value != root; value = value->op->operands[0]) {
        LinearMap view = view_map(value->op);
        map = linear_compose(&view, &map);
    }
    return map;
}

// Rows run along the depth or, for 16-bit types only, along the side.
static bool wgmma_can_read(const SharedLayout *shared, uint32_t side, uint32_t depth) {
    if (!shared->swizzle_bytes || (shared->inner | shared->outer) != (side | depth))
        return false;
    return shared->inner == depth || (shared->inner == side && shared->element_bytes == 2);
}

static SharedLayout own_copy(const DotOperand *operand) {
    return shared_panels(linear_support(&operand->depth), linear_support(&operand->side),
                         stored_bytes(operand->value->type));
}

static void find_root(Plan *plan, DotOperand *operand) {
    IrValue *root = operand_root(operand->value);
    ValuePlan *planned = plan_of(plan, root);
    LinearMap map = root_map(operand->value);
    uint32_t side = linear_apply(&map, linear_support(&operand->side));
    uint32_t depth = linear_apply(&map, linear_support(&operand->depth));
    if (!planned->shared && root->op && !planned->lazy && !planned->deferred) {
        SharedLayout shared = shared_panels(depth, side, stored_bytes(root->type));
        if (root->op->code == IR_LOAD) {
            SharedLayout as_loaded = memory_panels(plan, root->op);
            shared = wgmma_can_read(&as_loaded, side, depth) ? as_loaded : shared;
        }
        planned->shared = arena_copy(plan->arena, &shared, sizeof shared);
    }
    if (planned->shared && wgmma_can_read(planned->shared, side, depth))
        operand->root = root;
}

// An operand that the next iteration cannot overwrite, and whose stage this dot is last to read.
static bool outlasts_iteration(const Plan *plan, const IrOp *dot, const DotOperand *operand) {
    if (operand->in_registers)
        return operand_root(operand->value)->op != NULL;
    if (!operand->root)
        return false;
    const ValuePlan *root = plan_of(plan, operand->root);
    return block_of(operand->root) != dot->parent ||
           (root->pipelined_load && !root->pipelined_load->is_vector &&
            root->load_group->last_use == dot);
}

// The loop's last dot can stay in flight if nothing but the next iteration reads its result.
static void find_running_dot(Plan *plan, LoopPlan *loop) {
    const IrBlock *body = loop->op->blocks[0];
    IrOp *last = NULL;
    for (IrOp *op = body->first; op; op = op->next)
        if (op->code == IR_DOT || op->code == IR_IF || is_loop(op))
            last = op;
    if (!last || last->code != IR_DOT)
        return;
    const ValuePlan *result = plan_of(plan, last->results[0]);
    if (result->dot->kind != DOT_WGMMA)
        return;
    if (result->use_count != 1 || result->user != body->last) {
        plan_remark(plan, last, "not in flight into the next iteration: this one uses its result");
        return;
    }
    if (!outlasts_iteration(plan, last, &result->dot->left) ||
        !outlasts_iteration(plan, last, &result->dot->right)) {
        plan_remark(plan, last,
                    "not in flight into the next iteration: that overwrites an operand");
        return;
    }
    loop->in_flight_dot = last;
    while (body->last->operands[loop->in_flight_index] != last->results[0])
        loop->in_flight_index++;
}

// Waiting for the copy would also wait for the stages that the same threads are filling.
static bool is_among_copies(const Plan *plan, const IrOp *op) {
    for (op = op->parent->owner; op; op = op->parent->owner)
        if (loop_plan_of(plan, op) && !loop_plan_of(plan, op)->has_producer)
            return true;
    return false;
}

// An operand that is loaded just where it is used skips the registers. Loads that follow one
// another then wait for memory together, rather than each before its own barrier.
static void find_direct_copy(Plan *plan, IrOp *op) {
    ValuePlan *planned = plan_of(plan, op->results[0]);
    if (!planned->shared || planned->pipelined_load || waits_for_others(op) ||
        is_among_copies(plan, op))
        return;
    PipelinedLoad load = {.op = op, .shared = memory_panels(plan, op)};
    MemoryShape shape = memory_shape(plan, op);
    if (linear_equal(&load.shared.offsets, &planned->shared->offsets) &&
        shape.width * shape.element_bytes >= WORD_BYTES && !has_other(op) &&
        !(plan_of(plan, op->operands[0])->roots & plan->written_roots))
        planned->direct_copy = arena_copy(plan->arena, &load, sizeof load);
}

void plan_dot_operands(Plan *plan) {
    IR_WALK (op, plan->function->body) {
        DotPlan *dot = op->code == IR_DOT ? plan_of(plan, op->results[0])->dot : NULL;
        if (!dot || dot->kind != DOT_WGMMA)
            continue;
        if (plan->request.is_frugal) {
            plan_remark(plan, op, "operands wait in registers: too little shared memory");
            continue;
        }
        // What a dot of this block has led to is copied only when its turn comes, beside earlier
        // dots.
        const IrValue *left = operand_root(dot->left.value);
        dot->right.copy = own_copy(&dot->right);
        if (!dot->left.in_registers)
            dot->left.copy = own_copy(&dot->left);
        if (!dot->left.in_registers && !(block_of(left) == op->parent && comes_from_dot(left, 0)))
            find_root(plan, &dot->left);
        find_root(plan, &dot->right);
    }
    IR_WALK (op, plan->function->body)
        if (op->code == IR_LOAD)
            find_direct_copy(plan, op);
    for (int i = 0; i < plan->loops.count; i++)
        find_running_dot(plan, plan->loops.items[i]);
}
