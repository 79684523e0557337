// Follows one pointer parameter at a time through everything that can hold an address.
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

#include <string.h>

// A pointer made from an integer or by assembly may point anywhere.
static bool invents_pointer(const IrOp *op) {
    return op->code == IR_ASSEMBLY || op->code == IR_LIBRARY_CALL ||
           (op->code == IR_BITCAST && !op->operands[0]->type.pointer);
}

static bool reads_any(const IrOp *op, const bool *derived) {
    for (int i = 0; i < op->operand_count; i++)
        if (derived[op->operands[i]->id])
            return true;
    return false;
}

// Returns whether anything changed.
static bool derive(bool *derived, IrValue *const *values, int count) {
    bool changed = false;
    for (int i = 0; i < count; i++) {
        if (values[i]->type.pointer && !derived[values[i]->id])
            changed = derived[values[i]->id] = true;
    }
    return changed;
}

static bool propagate(const IrOp *op, bool *derived) {
    bool changed = false;
    if (rewrite_has_slots(op)) {
        for (int i = 0; i < op->result_count; i++) {
            Slot slot = rewrite_slot(op, i);
            if (derived[(*slot.sources[0])->id] || derived[(*slot.sources[1])->id])
                changed |= derive(derived, slot.receivers, slot.receiver_count);
        }
        return changed;
    }
    const IrBlock *combiner = op->blocks[0];
    if (!invents_pointer(op) && !reads_any(op, derived) &&
        !(combiner && reads_any(combiner->last, derived)))
        return false;
    if (combiner)
        changed = derive(derived, combiner->arguments, combiner->argument_count);
    return derive(derived, op->results, op->result_count) || changed;
}

// Assembly can reach an address that it is given, or that the kernel has turned into a number.
static unsigned effects_of(const IrFunction *function, const bool *derived) {
    unsigned effects = 0;
    unsigned by_assembly = 0;
    bool escapes = false;
    IR_WALK (op, function->body) {
        if (op->code == IR_ASSEMBLY) {
            by_assembly |= EFFECT_READ | (op->attributes.is_volatile ? EFFECT_WRITE : 0);
            escapes = escapes || reads_any(op, derived);
        }
        if (!op->operand_count || !derived[op->operands[0]->id])
            continue;
        if (op->code == IR_BITCAST && !op->results[0]->type.pointer)
            escapes = true;
        else if (op->code == IR_LOAD)
            effects |= EFFECT_READ;
        else if (op->code == IR_STORE)
            effects |= EFFECT_WRITE;
        else if (op->code == IR_ATOMIC || op->code == IR_COMPARE_AND_SWAP)
            effects |= EFFECT_ATOMIC;
    }
    return effects | (escapes ? by_assembly : 0);
}

void pass_infer_effects(IrFunction *function) {
    bool *derived = ARENA_ARRAY(function->arena, bool, function->value_count);
    for (int i = 0; i < function->body->argument_count; i++) {
        if (!function->parameters[i].pointer)
            continue;
        memset(derived, 0, (size_t)function->value_count * sizeof(bool));
        for (bool changed = derive(derived, &function->body->arguments[i], 1); changed;) {
            changed = false;
            IR_WALK (op, function->body) {
                changed |= propagate(op, derived);
            }
        }
        function->parameters[i].effects = effects_of(function, derived);
    }
}
