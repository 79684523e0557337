// Finds the store that a persistent kernel does by TMA, so that the next program overlaps the
// epilogue of this one.
#include "compiler/nvidia/plan/plan.h"

enum { MAX_TMA_BOX_BITS = 8 };

// Nothing waits for a TMA store to complete, so no other access may touch that memory, and no
// atomic may tell other programs that it is written.
static bool is_only_access(const Plan *plan, const IrOp *store) {
    uint64_t roots = plan_of(plan, store->operands[0])->roots;
    IR_WALK (op, plan->function->body) {
        if (op == store || !touches_memory(op))
            continue;
        TRY(op->code == IR_LOAD || op->code == IR_STORE);
        TRY(!(plan_of(plan, op->operands[0])->roots & roots));
    }
    return true;
}

static bool plan_store(Plan *plan, const IrOp *op, int budget, TmaStore *store) {
    IrType type = op->operands[1]->type;
    TRY(type.rank == 2 && is_only_access(plan, op) &&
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
        TRY(store->boxes);
        store->rounds |= bits_highest(store->boxes, 1);
        store->boxes &= ~store->rounds;
    }
    return plan_tma_tile(plan, op, inner, outer, &store->shared, &store->tma);
}

int tma_store_bytes(const Plan *plan, const TmaStore *store) {
    return store->shared.bytes * bits_span(store->boxes) << (plan->thread_bits - WARPGROUP_BITS);
}

void plan_tma_store(Plan *plan, int budget) {
    if (!plan->is_persistent || plan->thread_bits < WARPGROUP_BITS)
        return;
    TmaStore store = {0};
    for (const IrOp *op = plan->function->body->first; op && !plan->tma_store; op = op->next)
        if (op->code == IR_STORE && plan_store(plan, op, budget, &store))
            plan->tma_store = arena_copy(plan->arena, &store, sizeof store);
}
