#include "compiler/ir/ir.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    unsigned traits;
} opcodes[] = {
#define X(name, spelling, traits) {spelling, traits},
    IR_OPCODES(X)
#undef X
};

const char *ir_opcode_name(IrOpcode code) {
    return opcodes[code].name;
}

unsigned ir_opcode_traits(IrOpcode code) {
    return opcodes[code].traits;
}

const char *ir_math_name(IrMath math) {
    static const char *const names[] = {
#define X(name, spelling) spelling,
        IR_MATH_FUNCTIONS(X)
#undef X
    };
    return names[math];
}

bool ir_is_elementwise(IrOpcode code) {
    return opcodes[code].traits & IR_TRAIT_ELEMENTWISE;
}

static IrOp *first_in_blocks(const IrOp *op, int from) {
    for (int i = from; i < op->block_count; i++)
        if (op->blocks[i]->first)
            return op->blocks[i]->first;
    return NULL;
}

IrOp *ir_walk_next(const IrOp *op, const IrBlock *root) {
    IrOp *inner = first_in_blocks(op, 0);
    if (inner)
        return inner;
    while (!op->next) {
        const IrBlock *block = op->parent;
        if (block == root || !block->owner)
            return NULL;
        op = block->owner;
        inner = block == op->blocks[0] ? first_in_blocks(op, 1) : NULL;
        if (inner)
            return inner;
    }
    return op->next;
}

bool ir_is_pure(const IrOp *op) {
    if (opcodes[op->code].traits & (IR_TRAIT_READS | IR_TRAIT_EFFECT))
        return false;
    if (op->code == IR_ASSEMBLY && op->attributes.is_volatile)
        return false;
    for (int i = 0; i < op->block_count; i++)
        for (const IrOp *inner = op->blocks[i]->first; inner; inner = inner->next)
            if (!ir_is_pure(inner))
                return false;
    return true;
}

bool ir_is_inside(const IrValue *value, const IrOp *op) {
    const IrBlock *block = value->op ? value->op->parent : value->block;
    for (; block->owner; block = block->owner->parent)
        if (block->owner == op)
            return true;
    return false;
}

bool ir_constant_bits(const IrValue *value, uint64_t *bits) {
    const IrOp *op = value->op;
    while (op && (op->code == IR_SPLAT || op->code == IR_BROADCAST || op->code == IR_RESHAPE))
        op = op->operands[0]->op;
    if (!op || op->code != IR_CONSTANT)
        return false;
    *bits = op->attributes.bits;
    return true;
}

bool ir_fail_at(Error *error, ErrorKind kind, IrLocation location, const char *cause,
                const char *format, ...) {
    enum { LONGEST_LINE = 200 };
    char message[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fail_because(error, kind, cause ? cause : message, "%s", message);
    if (!location.file)
        return false;
    if (location.line_text) {
        const char *line = location.line_text + strspn(location.line_text, " \t");
        int length = (int)strcspn(line, "\r\n");
        fail_reworded(error, "%s\n    %.*s", message, length < LONGEST_LINE ? length : LONGEST_LINE,
                      line);
    }
    return fail_at(error, location.file, location.line, location.column);
}

IrValue *ir_memory_mask(const IrOp *op) {
    int position = op->code == IR_LOAD ? 1 : 2;
    bool masked = op->code != IR_COMPARE_AND_SWAP && op->operand_count > position;
    return masked ? op->operands[position] : NULL;
}

const IrOp *ir_plain_combiner(const IrOp *op) {
    if ((op->code != IR_REDUCE && op->code != IR_SCAN) || op->result_count != 1)
        return NULL;
    const IrBlock *block = op->blocks[0];
    const IrOp *inner = block->last->operands[0]->op;
    bool is_plain = inner && inner->operand_count == 2 &&
                    inner->operands[0] != inner->operands[1] &&
                    inner->operands[0]->block == block && inner->operands[1]->block == block;
    return is_plain ? inner : NULL;
}
