// Only what stands directly in a `for` loop and fills with zeros is prefetched. This brings the
// other ways to write the loads of a dot into that form:
//
//     while k < n: ...; k += 64                     for k in range(k, n, 64): ...
//     if c: offset += 64                            offset = where(c, offset + 64, offset)
//     x = load(p, mask, other)                      x = where(mask, load(p, mask, 0), other)
//     if c: dot(load(p), ...)                       for _ in range(c): dot(load(p), ...)
//
// The last pays only with a producer, which runs on from one such loop into the next.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/rewrite.h"

enum { LONGEST_CHAIN = 8 };

static IrValue *before_casts(IrValue *operand) {
    operand = operand_root(operand);
    return rewrite_made_by(operand, IR_CAST) ? before_casts(operand->op->operands[0]) : operand;
}

static bool loads_operand(const IrBlock *block) {
    for (const IrOp *op = block->first; op; op = op->next)
        for (int i = 0; op->code == IR_DOT && i < 2; i++) {
            const IrOp *load = rewrite_made_by(before_casts(op->operands[i]), IR_LOAD);
            if (load && load->parent == block)
                return true;
        }
    return false;
}

static bool is_in_for(const IrOp *op) {
    return op->parent->owner && op->parent->owner->code == IR_FOR;
}

static bool is_in_loop(const IrOp *op) {
    const IrOp *owner = op->parent->owner;
    return owner && (is_loop(owner) || is_in_loop(owner));
}

// A loop in place of `old`, with a copy of `block` for its body. `carried` are the values that its
// arguments replace there, or NULL.
static void replace_by_loop(IrFunction *function, IrOp *old, IrValue *const range[3],
                            IrValue *const *initial, const IrBlock *block, IrValue *const *carried,
                            const IrValue *index) {
    IrValue **map = ARENA_ARRAY(function->arena, IrValue *, function->value_count);
    IrBuilder builder = ir_builder_before(function, old);
    IrOp *loop = ir_build(&builder, IR_FOR, range, 3, NULL, 0);
    IrBlock *body = ir_add_block(function, loop);
    ir_add_argument(function, body, range[0]->type);
    for (int i = 0; i < old->result_count; i++) {
        ir_add_operand(function, loop, initial[i]);
        IrValue *argument = ir_add_argument(function, body, initial[i]->type);
        if (carried[i])
            map[carried[i]->id] = carried[i] == index ? body->arguments[0] : argument;
        old->results[i]->replacement = ir_add_result(function, loop, initial[i]->type);
    }
    builder = ir_builder_at_end(function, body, old->location);
    for (const IrOp *op = block->first; op; op = op->next)
        ir_clone(&builder, op, map);
    ir_remove(old);
}

static bool count_while(IrFunction *function, IrOp *loop) {
    const IrBlock *head = loop->blocks[0], *body = loop->blocks[1];
    const IrOp *test = head->first;
    TRY(test->code == IR_COMPARE && test->attributes.predicate == IR_LESS &&
        test->next == head->last && head->last->operands[0] == test->results[0] &&
        test->operands[0]->block == head && !ir_is_inside(test->operands[1], loop));
    int slot = test->operands[0]->index;
    const IrOp *advance = rewrite_made_by(body->last->operands[slot], IR_ADD);
    int64_t step = 0;
    TRY(advance && advance->operands[0] == body->arguments[slot] &&
        dtype_is_signed(advance->results[0]->type.dtype) &&
        dtype_bits(advance->results[0]->type.dtype) >= 32 &&
        rewrite_integer_constant(advance->operands[1], &step) && step > 0 && loads_operand(body));
    IrBuilder builder = ir_builder_before(function, loop);
    IrValue *range[] = {loop->operands[slot], test->operands[1],
                        ir_integer(&builder, test->operands[1]->type, step)};
    replace_by_loop(function, loop, range, loop->operands, body, body->arguments,
                    body->arguments[slot]);
    return true;
}

// The one trip starts from what the other arm would hand on, so a sum can keep its registers.
static bool loop_once(IrFunction *function, IrOp *branch) {
    int arm = branch->blocks[0]->first->code == IR_YIELD;
    const IrOp *skipped = branch->blocks[1 - arm]->first;
    TRY(skipped->code == IR_YIELD && loads_operand(branch->blocks[arm]) && is_in_loop(branch) &&
        !waits_for_others(branch));
    IrBuilder builder = ir_builder_before(function, branch);
    IrType type = ir_scalar_type(DTYPE_INT32);
    IrValue *taken = arm ? ir_binary(&builder, IR_XOR, branch->operands[0],
                                     ir_constant(&builder, branch->operands[0]->type, 1))
                         : branch->operands[0];
    IrValue *range[] = {ir_integer(&builder, type, 0), ir_cast(&builder, taken, type.dtype),
                        ir_integer(&builder, type, 1)};
    IrValue **sums = ARENA_ARRAY(function->arena, IrValue *, skipped->operand_count);
    for (int i = 0; i < skipped->operand_count; i++) {
        IrValue *value = skipped->operands[i];
        uint64_t bits = 0;
        if (value->type.rank && !value->type.pointer && !ir_constant_bits(value, &bits) &&
            comes_from_dot(branch->blocks[arm]->last->operands[i], 0))
            sums[i] = value;
    }
    replace_by_loop(function, branch, range, skipped->operands, branch->blocks[arm], sums, NULL);
    return true;
}

static bool select_scalars(IrFunction *function, IrOp *branch) {
    return is_in_for(branch) && loads_operand(branch->parent) &&
           ir_replace_by_selects(function, branch);
}

// Rows that start anywhere pass through registers, and get their `other` there.
static bool is_aligned(const IrFunction *function, const IrOp *load) {
    const AxisFacts *facts = axis_facts_compute(function->arena, function);
    IrType type = load->results[0]->type;
    bool found = false;
    for (int axis = 0; axis < type.rank; axis++)
        found |=
            axis_facts_access_width(facts, load->operands[0], NULL, axis) * stored_bytes(type) >=
            WORD_BYTES;
    return found;
}

static bool reaches(const IrValue *tile, const IrValue *value, int depth) {
    const IrOp *op = value->op;
    if (value == tile || !op || op->parent != tile->op->parent || depth == LONGEST_CHAIN)
        return value == tile;
    for (int i = 0; (ir_is_elementwise(op->code) || is_view(op->code)) && i < op->operand_count;
         i++)
        if (reaches(tile, op->operands[i], depth + 1))
            return true;
    return false;
}

// A vector that is no operand itself gets its `other` as it is read from its stage.
static bool needs_zeros(const IrOp *load) {
    const IrValue *tile = load->results[0];
    bool is_large = ir_element_count(tile->type) * stored_bytes(tile->type) > LARGEST_VECTOR_BYTES;
    for (const IrOp *op = load; op; op = op->next)
        for (int i = 0; op->code == IR_DOT && i < 2; i++)
            if (is_large ? reaches(tile, op->operands[i], 0)
                         : before_casts(op->operands[i]) == tile)
                return true;
    return is_large && load->parent->owner->attributes.stages > 1;
}

static bool fill_afterwards(IrFunction *function, IrOp *load) {
    TRY(has_other(load) && is_in_for(load) && needs_zeros(load) && is_aligned(function, load));
    IrBuilder builder = ir_builder_before(function, load);
    IrType type = load->results[0]->type;
    IrValue *operands[] = {load->operands[0], load->operands[1], ir_constant(&builder, type, 0)};
    IrValue *loaded = ir_build_value(&builder, IR_LOAD, type, operands, 3);
    loaded->op->attributes = load->attributes;
    load->results[0]->replacement = ir_select(&builder, operands[1], loaded, load->operands[2]);
    ir_remove(load);
    return true;
}

bool rewrite_pipeline_forms(IrFunction *function, bool may_have_producer) {
    IR_WALK (op, function->body) {
        if ((op->code == IR_WHILE && count_while(function, op)) ||
            (op->code == IR_IF && select_scalars(function, op)) ||
            (op->code == IR_IF && may_have_producer && loop_once(function, op)) ||
            (op->code == IR_LOAD && fill_afterwards(function, op))) {
            ir_apply_replacements(function);
            return true;
        }
    }
    return false;
}
