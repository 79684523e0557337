// Finds the store that a block with many tiles to compute does by TMA, so that the next tile
// overlaps the epilogue of this one. The tiles are the programs of a persistent kernel, or the
// iterations of a loop around the pipelined one. Or finds the tiles that a pipelined loop adds to
// memory, so that the loop goes on while TMA adds them.
#include "compiler/nvidia/plan/plan.h"

enum { MAX_TMA_BOX_BITS = 8 };

// Whether one run of the program can reach only one of the two.
static bool are_exclusive(const IrOp *first, const IrOp *second) {
    const IrOp *branch = NULL;
    for (const IrBlock *block = first->parent; block->owner; block = block->owner->parent) {
        const IrOp *owner = block->owner;
        TRY(!branch || !is_loop(owner));
        if (owner->code == IR_IF &&
            ancestor_in((IrOp *)second, owner->blocks[block == owner->blocks[0]]))
            branch = owner;
    }
    return branch != NULL;
}

static bool is_reduction(const Plan *plan, const IrOp *op) {
    TRY(op->code == IR_ATOMIC && op->attributes.atomic == IR_ATOMIC_ADD);
    DType dtype = op->results[0]->type.dtype;
    return dtype_is_float(dtype) && dtype != DTYPE_FP64 &&
           !plan_of(plan, op->results[0])->use_count && op->attributes.memory_order == IR_RELAXED &&
           op->attributes.scope != IR_SCOPE_SYSTEM;
}

// Nothing waits for a TMA store to complete, so no other access may touch that memory, and no
// atomic may tell other programs that it is written.
static bool is_only_access(const Plan *plan, const IrOp *store) {
    uint64_t roots = plan_of(plan, store->operands[0])->roots;
    IR_WALK (op, plan->function->body) {
        bool may_signal = op->code == IR_BARRIER || op->attributes.is_volatile ||
                          op->code == IR_ATOMIC || op->code == IR_COMPARE_AND_SWAP;
        bool may_overlap = touches_memory(op) && (plan_of(plan, op->operands[0])->roots & roots);
        bool commutes = is_reduction(plan, op) && is_reduction(plan, store);
        if (op != store && !commutes && (may_signal || may_overlap) && !are_exclusive(op, store))
            return plan_remark(plan, store,
                               "no TMA: it might have to finish before the %s on line %d",
                               ir_opcode_name(op->code), op->location.line);
    }
    return true;
}

// Only then can one thread compute whichever element it needs.
static bool comes_from_scalars(const Plan *plan, const IrValue *value, bool *seen) {
    if (!value || value->type.rank == 0 || seen[value->id])
        return true;
    seen[value->id] = true;
    TRY(plan_of(plan, value)->lazy);
    for (int i = 0; i < value->op->operand_count; i++)
        TRY(comes_from_scalars(plan, value->op->operands[i], seen));
    return true;
}

static bool has_plain_addresses(const Plan *plan, const IrOp *op) {
    bool *seen = ARENA_ARRAY(plan->arena, bool, plan->function->value_count);
    return (comes_from_scalars(plan, op->operands[0], seen) &&
            comes_from_scalars(plan, ir_memory_mask(op), seen)) ||
           plan_remark(plan, op, "no TMA: its addresses or its mask depend on a tile of data");
}

static bool plan_store(Plan *plan, const IrOp *op, int budget, TmaStore *store) {
    IrType type = op->operands[1]->type;
    TRY(type.rank == 2 && is_only_access(plan, op) && has_plain_addresses(plan, op) &&
        natural_layout(plan, op->operands[1], &store->layout));
    TRY(!linear_ignored(&store->layout.threads));
    MemoryShape shape = memory_shape(plan, op);
    uint32_t warpgroups = linear_apply(&store->layout.threads, ~bits_below(WARPGROUP_BITS));
    uint32_t inner = axis_bits(type, shape.inner);
    uint32_t outer = index_bits(type) & ~inner;
    uint32_t row =
        bits_lowest(bits_before(inner, warpgroups), bits_log2(LINE_BYTES / shape.element_bytes));
    uint32_t rows = bits_lowest(bits_before(outer, warpgroups), MAX_TMA_BOX_BITS);
    store->op = op;
    store->shared = shared_panels(row, rows, shape.element_bytes);
    store->boxes = index_bits(type) & ~(row | rows | warpgroups);
    TRY(store->shared.swizzle_bytes && !(store->boxes & ~store->layout.registers));
    store->rounds = 0;
    while (tma_store_bytes(plan, store) > budget) {
        if (!store->boxes)
            return plan_remark(plan, op, "no TMA: the stages leave no shared memory for it");
        store->rounds |= bits_highest(store->boxes, 1);
        store->boxes &= ~store->rounds;
    }
    return plan_tma_tile(plan, op, inner, outer, &store->shared, &store->tma);
}

int tma_store_bytes(const Plan *plan, const TmaStore *store) {
    return store->shared.bytes * bits_span(store->boxes) << (plan->thread_bits - WARPGROUP_BITS);
}

static bool holds_producer_loop(const Plan *plan, const IrOp *outer) {
    for (int i = 0; i < plan->loops.count; i++) {
        const LoopPlan *loop = plan->loops.items[i];
        if (loop->has_producer && ancestor_in(loop->op, outer->blocks[outer->block_count - 1]))
            return true;
    }
    return false;
}

const TmaStore *tma_store_of(const Plan *plan, const IrOp *op) {
    const TmaStore *store = plan->tma_store;
    while (store && store->op != op)
        store = store->next;
    return store;
}

static const IrOp *loop_around(const IrOp *op) {
    const IrOp *loop = op->parent->owner;
    while (loop && !is_loop(loop))
        loop = loop->parent->owner;
    return loop;
}

// They share the buffer only if each warpgroup has the same part of it in all of them.
static void plan_reductions(Plan *plan, int budget) {
    IR_WALK (op, plan->function->body) {
        TmaStore store = {.next = plan->tma_store};
        if (is_reduction(plan, op) && (loop_around(op) || plan->is_persistent) &&
            plan_store(plan, op, budget, &store) &&
            (!store.next || tma_store_bytes(plan, store.next) == tma_store_bytes(plan, &store)))
            plan->tma_store = arena_copy(plan->arena, &store, sizeof store);
    }
}

void plan_tma_store(Plan *plan, int budget) {
    if (plan->thread_bits < WARPGROUP_BITS)
        return;
    plan_reductions(plan, budget);
    if (plan->tma_store)
        return;
    IR_WALK (op, plan->function->body) {
        const IrOp *loop = loop_around(op);
        TmaStore store = {.repeats = loop != NULL};
        if (op->code == IR_STORE &&
            (loop ? holds_producer_loop(plan, loop) : plan->is_persistent) &&
            plan_store(plan, op, budget, &store)) {
            plan_storer(plan, &store);
            plan->tma_store = arena_copy(plan->arena, &store, sizeof store);
            return;
        }
    }
}
