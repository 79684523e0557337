// Undoes what lowering in one walk overdid: loops carry values that never change, and branches
// only choose between scalars. Removing those branches also keeps the blocks of reductions
// straight, when their functions use `if`.
#include "compiler/frontend/lowering.h"

static IrValue *resolved(IrValue *value) {
    while (value->replacement)
        value = value->replacement;
    return value;
}

static void erase(IrValue **values, int *count, int index, bool renumber) {
    for (int i = index + 1; i < *count; i++) {
        values[i - 1] = values[i];
        values[i]->index -= renumber;
    }
    (*count)--;
}

static void drop_result(IrOp *op, int index, IrValue *replacement) {
    int from_end = op->result_count - index;
    for (int b = 0; b < op->block_count; b++) {
        IrBlock *block = op->blocks[b];
        if (op->code != IR_IF) {
            block->arguments[block->argument_count - from_end]->replacement = replacement;
            erase(block->arguments, &block->argument_count, block->argument_count - from_end, true);
        }
        if (op->code != IR_WHILE || b == 1)
            erase(block->last->operands, &block->last->operand_count, index, false);
    }
    if (op->code != IR_IF)
        erase(op->operands, &op->operand_count, op->operand_count - from_end, false);
    op->results[index]->replacement = replacement;
    erase(op->results, &op->result_count, index, true);
}

// What the result always is, or NULL.
static IrValue *fixed_value(const IrOp *op, int index) {
    const IrBlock *block = op->blocks[op->block_count - 1];
    IrValue *yielded = resolved(block->last->operands[index]);
    if (op->code == IR_IF)
        return yielded == resolved(op->blocks[0]->last->operands[index]) ? yielded : NULL;
    int from_end = op->result_count - index;
    IrValue *first = resolved(op->operands[op->operand_count - from_end]);
    return yielded == first || yielded == block->arguments[block->argument_count - from_end] ? first
                                                                                             : NULL;
}

static void tidy_block(IrFunction *function, const IrBlock *block) {
    for (IrOp *op = block->first; op; op = op->next) {
        for (int b = 0; b < op->block_count; b++)
            tidy_block(function, op->blocks[b]);
        if (op->code != IR_IF && op->code != IR_FOR && op->code != IR_WHILE)
            continue;
        for (int i = op->result_count - 1; i >= 0; i--) {
            IrValue *fixed = fixed_value(op, i);
            if (fixed)
                drop_result(op, i, fixed);
        }
        if (op->code == IR_IF)
            ir_replace_by_selects(function, op);
    }
}

void lower_tidy(IrFunction *function) {
    tidy_block(function, function->body);
    ir_apply_replacements(function);
}
