// Kernels spare most tiles their mask by a branch, which also hides the load from the pipeline:
//
//     if is_last: x = load(p, i < n)
//     else:       x = load(p)            ->    x = load(p, i < (n if is_last else MAX))
//
// So in a loop with dots the two become one load, whose mask keeps the form of bounds.
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/axis_facts.h"
#include "compiler/passes/rewrite.h"

// The load whose result is all that the arm yields, if it does nothing else but arithmetic.
static IrOp *only_load(const IrBlock *arm) {
    IrOp *load = rewrite_made_by(arm->last->operands[0], IR_LOAD);
    if (!load || load->parent != arm || load->attributes.is_volatile)
        return NULL;
    for (const IrOp *op = arm->first; op != arm->last; op = op->next)
        if (op != load && (!ir_is_pure(op) || op->block_count || op->code == IR_DOT))
            return NULL;
    return load;
}

// Each arm adds the offsets to the pointer for itself.
static bool are_equal(const IrValue *left, const IrValue *right) {
    if (left == right)
        return true;
    const IrOp *op = left->op;
    TRY(op && rewrite_made_by(right, op->code) && ir_type_equal(left->type, right->type));
    TRY(op->code == IR_POINTER_ADD || op->code == IR_SPLAT || op->code == IR_BROADCAST ||
        op->code == IR_RESHAPE);
    for (int i = 0; i < op->operand_count; i++)
        TRY(are_equal(op->operands[i], right->op->operands[i]));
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
        // Far enough from the largest int64 that distances to it do not overflow.
        int64_t most = limit->type.dtype == DTYPE_INT32 ? INT32_MAX : INT64_MAX / 32;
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
    TRY(branch->result_count == 1 && is_beside_dots(branch));
    IrOp *loads[] = {only_load(branch->blocks[0]), only_load(branch->blocks[1])};
    TRY(loads[0] && loads[1] && are_equal(loads[0]->operands[0], loads[1]->operands[0]));
    TRY(!ir_memory_mask(loads[0]) != !ir_memory_mask(loads[1]));
    int masked = ir_memory_mask(loads[1]) != NULL;
    TRY(keeps_vectors(facts, loads[masked]->operands[0], loads[masked]->operands[1]));
    IrBuilder builder = ir_builder_before(function, branch);
    IrBlock *arm = branch->blocks[masked];
    while (arm->first != arm->last)
        ir_move(&builder, arm->first);
    IrValue *applies = branch->operands[0];
    builder.before = loads[masked];
    if (masked)
        applies = ir_binary(&builder, IR_XOR, applies, ir_integer(&builder, applies->type, 1));
    loads[masked]->operands[1] = mask_if(&builder, loads[masked]->operands[1], applies);
    branch->results[0]->replacement = loads[masked]->results[0];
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
