// Walks in program order with a table of the operations whose results are in scope.
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

#include <string.h>

typedef struct Entry {
    IrOp *op;
    struct Entry *next;    // in the same bucket
    struct Entry *earlier; // in the same block
} Entry;

typedef struct {
    Arena *arena;
    Entry **buckets;
    size_t bucket_count;
} Table;

static bool same_text(const char *left, const char *right) {
    return left == right || (left && right && strcmp(left, right) == 0);
}

// Those that pure operations without blocks have.
static bool same_attributes(const IrAttributes *a, const IrAttributes *b) {
    return a->bits == b->bits && a->axis == b->axis && a->predicate == b->predicate &&
           a->math == b->math && a->precision == b->precision && a->hint == b->hint &&
           a->pack == b->pack && a->precise == b->precise && a->propagate_nan == b->propagate_nan &&
           a->toward_zero == b->toward_zero && memcmp(a->order, b->order, sizeof a->order) == 0 &&
           memcmp(a->amounts, b->amounts, sizeof a->amounts) == 0 && same_text(a->text, b->text) &&
           same_text(a->constraints, b->constraints);
}

static bool same_operands(const IrOp *a, const IrOp *b) {
    if (ir_opcode_traits(a->code) & IR_TRAIT_COMMUTES && a->operands[0] == b->operands[1] &&
        a->operands[1] == b->operands[0])
        return true;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i])
            return false;
    return true;
}

static bool same_operation(const IrOp *a, const IrOp *b) {
    if (a->code != b->code || a->operand_count != b->operand_count ||
        a->result_count != b->result_count)
        return false;
    for (int i = 0; i < a->result_count; i++)
        if (!ir_type_equal(a->results[i]->type, b->results[i]->type))
            return false;
    return same_operands(a, b) && same_attributes(&a->attributes, &b->attributes);
}

static Entry **bucket_of(const Table *table, const IrOp *op) {
    const uint64_t mixer = 0x9e3779b97f4a7c15U;
    uint64_t hash = (op->attributes.bits ^ op->attributes.bits >> 32) * mixer + op->code;
    // A sum, so that the order of the operands does not matter.
    for (int i = 0; i < op->operand_count; i++)
        hash += ((uint64_t)op->operands[i]->id + 1) * mixer >> 20;
    return &table->buckets[(hash * mixer >> 32) % table->bucket_count];
}

static bool reuse_earlier(const Entry *entry, IrOp *op) {
    while (entry && !same_operation(entry->op, op))
        entry = entry->next;
    if (!entry)
        return false;
    for (int i = 0; i < op->result_count; i++)
        op->results[i]->replacement = entry->op->results[i];
    ir_remove(op);
    return true;
}

static void number_block(const Table *table, const IrBlock *block) {
    Entry *latest = NULL;
    for (IrOp *op = block->first; op; op = op->next) {
        rewrite_resolve_operands(op);
        for (int i = 0; i < op->block_count; i++)
            number_block(table, op->blocks[i]);
        if (op->block_count || !op->result_count || !ir_is_pure(op))
            continue;
        Entry **bucket = bucket_of(table, op);
        if (reuse_earlier(*bucket, op))
            continue;
        Entry *entry = ARENA_NEW(table->arena, Entry);
        *entry = (Entry){op, *bucket, latest};
        *bucket = latest = entry;
    }
    for (; latest; latest = latest->earlier)
        *bucket_of(table, latest->op) = latest->next;
}

void pass_number_values(IrFunction *function) {
    Table table = {.arena = function->arena, .bucket_count = (size_t)function->value_count + 1};
    table.buckets = ARENA_ARRAY(table.arena, Entry *, table.bucket_count);
    number_block(&table, function->body);
}
