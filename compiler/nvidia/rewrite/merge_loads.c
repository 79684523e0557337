// Kernels spare most tiles their mask by a branch, which also hides the load from the pipeline:
//
//     if is_last: x = load(p, i < n)
//     else:       x = load(p)            ->    x = load(p, i < (n if is_last else MAX))
//
// So in a loop with dots the two become one load, whose mask keeps the form of bounds.
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/axis_facts.h"
#include "compiler/passes/rewrite.h"

enum { DEEPEST_ADDRESS = 12 };

// Whether the arm yields one load after another, and does nothing else but arithmetic.
static bool only_loads(const IrBlock *arm) {
    int count = 0;
    for (const IrOp *op = arm->first; op != arm->last; op = op->next) {
        bool is_yielded = op->code == IR_LOAD && count < arm->last->operand_count &&
                          arm->last->operands[count] == op->results[0];
        TRY(is_yielded ? !op->attributes.is_volatile
                       : ir_is_pure(op) && !op->block_count && op->code != IR_DOT);
        count += is_yielded;
    }
    return count == arm->last->operand_count;
}

// Each arm computes the pointers for itself.
static bool are_equal(const IrValue *left, const IrValue *right, int depth) {
    if (left == right)
        return true;
    const IrOp *op = left->op;
    TRY(depth < DEEPEST_ADDRESS && op && rewrite_made_by(right, op->code) &&
        ir_type_equal(left->type, right->type));
    TRY(op->code == IR_POINTER_ADD || op->code == IR_SPLAT || op->code == IR_BROADCAST ||
        op->code == IR_RESHAPE || op->code == IR_ADD || op->code == IR_SUBTRACT ||
        op->code == IR_MULTIPLY ||
        (op->code == IR_CAST && rewrite_is_integer(op->operands[0]->type)));
    for (int i = 0; i < op->operand_count; i++)
        TRY(are_equal(op->operands[i], right->op->operands[i], depth + 1));
    return true;
}

static bool is_repetition(const IrOp *op) {
    return op && (op->code == IR_BROADCAST || op->code == IR_RESHAPE);
}

// The scalar n, if the mask is `i < n`.
static IrValue *limit_of(const IrValue *mask) {
    const IrOp *op = rewrite_made_by(mask, IR_COMPARE);
    if (!op || op->attributes.predicate != IR_LESS || !rewrite_made_by(op->operands[1], IR_SPLAT))
        return NULL;
    IrValue *limit = op->operands[1]->op->operands[0];
    DType dtype = limit->type.dtype;
    return !limit->type.pointer && (dtype == DTYPE_INT32 || dtype == DTYPE_INT64) ? limit : NULL;
}

// Any other mask would narrow the accesses of the tiles that were spared it.
static bool keeps_vectors(const AxisFacts *facts, const IrValue *pointers, const IrValue *mask) {
    if (rewrite_made_by(mask, IR_AND))
        return keeps_vectors(facts, pointers, mask->op->operands[0]) &&
               keeps_vectors(facts, pointers, mask->op->operands[1]);
    bool is_even = true;
    for (int axis = 0; axis < mask->type.rank; axis++)
        is_even &= axis_facts_access_width(facts, pointers, mask, axis) ==
                   axis_facts_access_width(facts, pointers, NULL, axis);
    while (is_repetition(mask->op))
        mask = mask->op->operands[0];
    return is_even || limit_of(mask);
}

// `mask` where the scalar `applies` holds, and true elsewhere.
static IrValue *mask_if(IrBuilder *builder, IrValue *mask, IrValue *applies) {
    const IrOp *op = mask->op;
    if (rewrite_made_by(mask, IR_AND)) {
        IrValue *left = mask_if(builder, op->operands[0], applies);
        return ir_binary(builder, IR_AND, left, mask_if(builder, op->operands[1], applies));
    }
    if (is_repetition(op))
        return ir_unary(builder, op->code, mask->type, mask_if(builder, op->operands[0], applies));
    IrValue *limit = limit_of(mask);
    if (limit) {
        // Far enough from the largest int64 that distances to it do not overflow, and a
        // multiple of 16, as TMA needs.
        int64_t most = (limit->type.dtype == DTYPE_INT32 ? INT32_MAX : INT64_MAX / 32) / 16 * 16;
        IrValue *high = ir_select(builder, applies, limit, ir_integer(builder, limit->type, most));
        return ir_compare(builder, IR_LESS, op->operands[0],
                          ir_spread(builder, high, op->operands[0]->type));
    }
    IrValue *exempt = ir_binary(builder, IR_XOR, applies, ir_integer(builder, applies->type, 1));
    return ir_binary(builder, IR_OR, mask, ir_spread(builder, exempt, mask->type));
}

static bool is_beside_dots(const IrOp *branch) {
    TRY(branch->parent->owner && branch->parent->owner->code == IR_FOR);
    for (const IrOp *op = branch->next; op; op = op->next)
        if (op->code == IR_DOT)
            return true;
    return false;
}

static bool merge(IrFunction *function, const AxisFacts *facts, IrOp *branch) {
    IrBlock *const *arms = branch->blocks;
    TRY(branch->result_count && is_beside_dots(branch) && only_loads(arms[0]) &&
        only_loads(arms[1]));
    int masked = ir_memory_mask(arms[1]->last->operands[0]->op) != NULL;
    IrValue *const *kept = arms[masked]->last->operands;
    for (int i = 0; i < branch->result_count; i++) {
        const IrOp *load = kept[i]->op, *spared = arms[1 - masked]->last->operands[i]->op;
        TRY(ir_memory_mask(load) && !ir_memory_mask(spared) &&
            are_equal(load->operands[0], spared->operands[0], 0) &&
            keeps_vectors(facts, load->operands[0], load->operands[1]));
    }
    IrBuilder builder = ir_builder_before(function, branch);
    IrValue *applies = branch->operands[0];
    if (masked)
        applies = ir_binary(&builder, IR_XOR, applies, ir_integer(&builder, applies->type, 1));
    while (arms[masked]->first != arms[masked]->last)
        ir_move(&builder, arms[masked]->first);
    for (int i = 0; i < branch->result_count; i++) {
        builder.before = kept[i]->op;
        kept[i]->op->operands[1] = mask_if(&builder, kept[i]->op->operands[1], applies);
        branch->results[i]->replacement = kept[i];
    }
    ir_remove(branch);
    return true;
}

bool rewrite_merge_loads(IrFunction *function) {
    LIST(IrOp *) branches = {0};
    IR_WALK (op, function->body)
        if (op->code == IR_IF)
            LIST_PUSH(function->arena, &branches, op);
    const AxisFacts *facts = branches.count ? axis_facts_compute(function->arena, function) : NULL;
    bool changed = false;
    for (int i = 0; i < branches.count; i++)
        changed |= merge(function, facts, branches.items[i]);
    ir_apply_replacements(function);
    return changed;
}
