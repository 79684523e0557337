// Marks what effects depend on and sweeps the rest, so a value that only feeds itself around a loop
// goes too.
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

typedef struct {
    Arena *arena;
    bool *live; // by value id
    LIST(const IrValue *) pending;
} Marker;

static void mark(Marker *marker, const IrValue *value) {
    if (marker->live[value->id])
        return;
    marker->live[value->id] = true;
    LIST_PUSH(marker->arena, &marker->pending, value);
}

static void mark_all(Marker *marker, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++)
        mark(marker, values[i]);
}

// What `op` needs in order to run at all, apart from its slots.
static void mark_operation(Marker *marker, const IrOp *op) {
    if (op->code != IR_WHILE)
        mark_all(marker, op->operands, op->code == IR_FOR ? 3 : op->operand_count);
    if (op->code == IR_WHILE || op->code == IR_REDUCE || op->code == IR_SCAN)
        mark_all(marker, op->blocks[0]->last->operands, op->blocks[0]->last->operand_count);
}

static void mark_sources(Marker *marker, const IrValue *value) {
    const IrOp *op = value->op ? value->op : value->block->owner;
    if (!op)
        return;
    mark_operation(marker, op);
    int index = value->index - (op->code == IR_FOR && !value->op);
    if (!rewrite_has_slots(op) || index < 0)
        return;
    Slot slot = rewrite_slot(op, index);
    mark_all(marker, slot.receivers, slot.receiver_count);
    mark(marker, *slot.sources[0]);
    mark(marker, *slot.sources[1]);
}

// A `while` may never end, and that is an effect too.
static bool has_effect(const IrOp *op) {
    if (ir_opcode_traits(op->code) & IR_TRAIT_EFFECT || op->attributes.is_volatile ||
        op->code == IR_WHILE)
        return true;
    for (int i = 0; i < op->block_count; i++)
        for (const IrOp *inner = op->blocks[i]->first; inner; inner = inner->next)
            if (has_effect(inner))
                return true;
    return false;
}

static bool is_needed(const bool *live, const IrOp *op) {
    for (int i = 0; i < op->result_count; i++)
        if (live[op->results[i]->id])
            return true;
    return op->code == IR_YIELD || has_effect(op);
}

static void remove_at(IrValue **values, int *count, int index) {
    for (int i = index + 1; i < *count; i++)
        values[i - 1] = values[i];
    --*count;
}

static void remove_definition(IrValue **values, int *count, int index) {
    remove_at(values, count, index);
    for (int i = index; i < *count; i++)
        values[i]->index = i;
}

static void remove_slot(IrOp *op, int index) {
    remove_definition(op->results, &op->result_count, index);
    if (op->code != IR_IF)
        remove_at(op->operands, &op->operand_count, index + (op->code == IR_FOR ? 3 : 0));
    for (int i = 0; i < op->block_count; i++) {
        IrBlock *block = op->blocks[i];
        if (op->code != IR_IF)
            remove_definition(block->arguments, &block->argument_count,
                              index + (op->code == IR_FOR));
        if (op->code != IR_WHILE || i == 1)
            remove_at(block->last->operands, &block->last->operand_count, index);
    }
}

static void sweep(const bool *live, const IrBlock *block) {
    for (IrOp *op = block->first; op; op = op->next) {
        if (!is_needed(live, op)) {
            ir_remove(op);
            continue;
        }
        for (int i = op->result_count - 1; rewrite_has_slots(op) && i >= 0; i--)
            if (!live[op->results[i]->id])
                remove_slot(op, i);
        for (int i = 0; i < op->block_count; i++)
            sweep(live, op->blocks[i]);
    }
}

void pass_remove_dead_code(IrFunction *function) {
    Marker marker = {.arena = function->arena,
                     .live = ARENA_ARRAY(function->arena, bool, function->value_count)};
    IR_WALK (op, function->body) {
        if (has_effect(op))
            mark_operation(&marker, op);
    }
    while (marker.pending.count)
        mark_sources(&marker, marker.pending.items[--marker.pending.count]);
    sweep(marker.live, function->body);
}
