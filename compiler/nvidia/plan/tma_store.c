// Finds the stores that a block with many tiles to compute does by TMA, so that the next tile
// overlaps the epilogue of this one. The tiles are the programs of a persistent kernel, or the
// iterations of a loop around the pipelined one. Or finds the tiles that a loop adds to memory, so
// that the loop goes on while TMA adds them.
#include "compiler/nvidia/plan/plan.h"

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

// Why the atomic cannot be a bulk reduction, or NULL.
static const char *why_no_reduction(const Plan *plan, const IrOp *op) {
    DType dtype = op->results[0]->type.dtype;
    IrAtomic atomic = op->attributes.atomic;
    if (plan_of(plan, op->results[0])->use_count || atomic == IR_ATOMIC_EXCHANGE)
        return "it cannot return the old values";
    if (op->attributes.memory_order != IR_RELAXED || op->attributes.scope == IR_SCOPE_SYSTEM)
        return "it must be relaxed, and within one GPU";
    bool exists = dtype_is_float(dtype) ? dtype_bits(dtype) <= (atomic == IR_ATOMIC_ADD ? 32 : 16)
                                        : dtype_bits(dtype) >= 32;
    return exists ? NULL : "it has no such reduction of this dtype";
}

static bool may_meet(const Plan *plan, const IrOp *op, const IrOp *store) {
    return op != store && touches_memory(op) &&
           (plan_of(plan, op->operands[0])->roots & plan_of(plan, store->operands[0])->roots) &&
           !are_exclusive(op, store);
}

static const IrOp *loop_around(const IrOp *op) {
    const IrOp *loop = op->parent->owner;
    while (loop && !is_loop(loop))
        loop = loop->parent->owner;
    return loop;
}

// As in `c += a @ b`. By the next iteration the store is over, so waiting for it costs nothing.
static bool is_read_first(const Plan *plan, const IrOp *op, const IrOp *store) {
    TRY(op->code == IR_LOAD && !op->attributes.is_volatile && may_meet(plan, op, store) &&
        !plan_of(plan, op->results[0])->load_group && loop_around(op) == loop_around(store));
    const IrOp *beside = ancestor_in((IrOp *)op, store->parent);
    return beside && comes_before(beside, store);
}

bool follows_tma_store(const Plan *plan, const IrOp *load) {
    for (int i = 0; i < plan->tma_stores.count; i++)
        if (plan->tma_stores.items[i].repeats && may_meet(plan, load, plan->tma_stores.items[i].op))
            return true;
    return false;
}

// Only another TMA store, or a load that comes first, waits for one to complete. So no other access
// may touch that memory, unless both are reductions that commute, and no atomic may tell other
// programs that it is written.
static bool may_finish_late(const Plan *plan, const IrOp *store) {
    IR_WALK (op, plan->function->body) {
        bool is_atomic = op->code == IR_ATOMIC || op->code == IR_COMPARE_AND_SWAP;
        bool may_signal = op != store && !are_exclusive(op, store) &&
                          (op->code == IR_BARRIER || op->attributes.is_volatile || is_atomic);
        bool meets = may_meet(plan, op, store);
        bool is_harmless = store->code == IR_STORE
                               ? tma_store_of(plan, op) || is_read_first(plan, op, store)
                               : op->code == IR_ATOMIC && !why_no_reduction(plan, op) &&
                                     (!meets || op->attributes.atomic == store->attributes.atomic);
        if ((may_signal || meets) && !is_harmless)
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

static int bytes_for_warpgroup(const TmaStore *store) {
    return store->shared.bytes * bits_span(store->boxes);
}

// The rows of a box run along two axes at most, and stay within one warpgroup's part.
static uint32_t rows_of_box(IrType type, int inner, uint32_t warpgroups) {
    uint32_t rows = 0;
    for (int axis = type.rank - 1, count = 0; axis >= 0 && count < 2; axis--) {
        rows |= axis != inner ? axis_bits(type, axis) : 0;
        count += axis != inner && type.shape[axis] > 1;
    }
    return bits_lowest(bits_before(rows, warpgroups), MAX_TMA_BOX_BITS);
}

// `budget` is for one warpgroup.
static bool lay_out_store(const Plan *plan, int budget, TmaStore *store) {
    const IrOp *op = store->op;
    IrType type = op->operands[1]->type;
    if (!natural_layout(plan, op->operands[1], &store->layout) ||
        linear_ignored(&store->layout.threads))
        return plan_remark(plan, op, "no TMA: it is small, or not made from a tile of data");
    MemoryShape shape = memory_shape(plan, op);
    uint32_t warpgroups = linear_apply(&store->layout.threads, ~bits_below(WARPGROUP_BITS));
    uint32_t row = bits_lowest(bits_before(axis_bits(type, shape.inner), warpgroups),
                               bits_log2(LINE_BYTES / shape.element_bytes));
    uint32_t rows = rows_of_box(type, shape.inner, warpgroups);
    store->shared = shared_panels(row, rows, shape.element_bytes);
    store->boxes = index_bits(type) & ~(row | rows | warpgroups);
    if (!store->shared.swizzle_bytes || (store->boxes & ~store->layout.registers))
        return plan_remark(plan, op, "no TMA: a warpgroup's part is not made of whole boxes");
    while (bytes_for_warpgroup(store) > budget) {
        if (!store->boxes)
            return plan_remark(plan, op, "no TMA: the stages leave no shared memory for it");
        store->rounds |= bits_highest(store->boxes, 1);
        store->boxes &= ~store->rounds;
    }
    return true;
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
    for (int i = 0; i < plan->tma_stores.count; i++)
        if (plan->tma_stores.items[i].op == op)
            return &plan->tma_stores.items[i];
    return NULL;
}

// Whether the block has other work to go on with.
static bool gains_by_tma(const Plan *plan, const IrOp *op) {
    const IrOp *loop = loop_around(op);
    if (op->code == IR_STORE)
        return loop ? holds_producer_loop(plan, loop) : plan->is_persistent;
    TRY(loop || plan->is_persistent);
    const char *why = why_no_reduction(plan, op);
    return !why || plan_remark(plan, op, "no TMA: %s", why);
}

// A store that loses TMA takes those to the same tensor with it.
static void keep_unordered_stores(Plan *plan) {
    for (int i = 0; i < plan->tma_stores.count; i++) {
        if (may_finish_late(plan, plan->tma_stores.items[i].op))
            continue;
        plan->tma_stores.items[i] = plan->tma_stores.items[--plan->tma_stores.count];
        i = -1;
    }
}

static void find_stores(Plan *plan, IrOpcode code, int budget) {
    int maps = plan->tensor_maps.count;
    IR_WALK (op, plan->function->body) {
        TmaStore store = {.op = op, .repeats = code == IR_STORE && loop_around(op)};
        if (op->code == code && op->operands[0]->type.rank > 1 && gains_by_tma(plan, op) &&
            has_plain_addresses(plan, op) && lay_out_store(plan, budget, &store) &&
            plan_tma_tile(plan, op, &store.shared, &store.tma))
            LIST_PUSH(plan->arena, &plan->tma_stores, store);
    }
    keep_unordered_stores(plan);
    plan->tensor_maps.count = maps; // only those that remain need theirs
    for (int i = 0; i < plan->tma_stores.count; i++) {
        TmaStore *store = &plan->tma_stores.items[i];
        plan_tma_tile(plan, store->op, &store->shared, &store->tma);
        IR_WALK (op, plan->function->body) {
            store->overlaps |= code == IR_STORE && may_meet(plan, op, store->op);
            store->is_read |= op->code == IR_LOAD && may_meet(plan, op, store->op);
        }
        if (plan->tma_store_bytes < bytes_for_warpgroup(store))
            plan->tma_store_bytes = bytes_for_warpgroup(store);
    }
}

void plan_tma_stores(Plan *plan, int budget) {
    if (plan->thread_bits < WARPGROUP_BITS)
        return;
    budget /= 1 << (plan->thread_bits - WARPGROUP_BITS);
    find_stores(plan, IR_ATOMIC, budget);
    bool reduces = plan->tma_stores.count;
    if (!reduces)
        find_stores(plan, IR_STORE, budget);
    if (!reduces && plan->tma_stores.count)
        plan_storer(plan);
}
