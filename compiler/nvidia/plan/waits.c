// Finds where a program may be waiting for others, so that nothing is fetched ahead of that point.
//
// No shape of control flow is looked for. Whatever can observe another program's progress counts,
// wherever it stands.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/rewrite.h"

typedef struct {
    Arena arena;
    const IrOp *loop;
    const IrOp *load;
    LIST(const IrValue *) seen;
} Search;

// Whether the load decides `value`, by its data or by the branches and loops that it steers.
static bool depends(Search *search, const IrValue *value) {
    TRY(ir_is_inside(value, search->loop));
    for (int i = 0; i < search->seen.count; i++)
        TRY(search->seen.items[i] != value);
    LIST_PUSH(&search->arena, &search->seen, value);
    const IrOp *op = value->op ? value->op : value->block->owner;
    if (op == search->load)
        return true;
    int slot = rewrite_has_slots(op) ? value->index - (op->code == IR_FOR && !value->op) : -1;
    if (slot >= 0 && (depends(search, *rewrite_slot(op, slot).sources[0]) ||
                      depends(search, *rewrite_slot(op, slot).sources[1])))
        return true;
    if (op->code == IR_WHILE)
        return depends(search, op->blocks[0]->last->operands[0]);
    for (int i = 0; i < (op->code == IR_FOR ? 3 : op->operand_count); i++)
        if (depends(search, op->operands[i]))
            return true;
    return false;
}

static bool is_fixed(const IrValue *value, const IrOp *loop) {
    const IrOp *op = value->op;
    if (!ir_is_inside(value, loop))
        return true;
    TRY(op && !op->block_count);
    for (int i = 0; i < op->operand_count; i++)
        TRY(is_fixed(op->operands[i], loop));
    return true;
}

// A plain load polls a flag if a `while` repeats it at one address until it changes.
static bool polls(const IrOp *load) {
    bool found = false;
    for (const IrOp *loop = load->parent->owner; loop && !found; loop = loop->parent->owner) {
        Search search = {.loop = loop, .load = load};
        found = loop->code == IR_WHILE && is_fixed(load->operands[0], loop) &&
                depends(&search, loop->blocks[0]->last->operands[0]);
        arena_release(&search.arena);
    }
    return found;
}

static bool is_used(const IrValue *value) {
    for (const IrOp *op = value->op; op; op = ir_walk_next(op, value->op->parent))
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i] == value)
                return true;
    return false;
}

static bool is_wait(const IrOp *op) {
    if (op->code == IR_LOAD && (op->attributes.cache == IR_CACHE_CV || polls(op)))
        return true;
    if (op->code == IR_BARRIER)
        return op->attributes.barrier == IR_BARRIER_DEPENDENCY;
    if (op->code == IR_ATOMIC)
        return op->attributes.memory_order == IR_ACQUIRE || is_used(op->results[0]);
    return op->code == IR_COMPARE_AND_SWAP || op->attributes.is_volatile;
}

const IrOp *first_wait(const IrBlock *block) {
    IR_WALK (op, block)
        if (is_wait(op))
            return op;
    return NULL;
}

bool waits_for_others(const IrOp *op) {
    for (int i = 0; i < op->block_count; i++)
        if (first_wait(op->blocks[i]))
            return true;
    return is_wait(op);
}
