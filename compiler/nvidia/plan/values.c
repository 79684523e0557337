// Which values are lazy, where each is last used, and what each pointer may point into.
#include "compiler/nvidia/plan/plan.h"

// Bounds the recursion that evaluates a lazy value.
enum { DEEPEST_LAZY = 96, LONGEST_CHAIN = 12 };

enum { MOST_REPEATED_SLOW_STEPS = 3 };

int stored_bytes(IrType type) {
    return type.pointer ? (int)sizeof(uint64_t) : dtype_bytes(type.dtype);
}

IrBlock *block_of(const IrValue *value) {
    return value->op ? value->op->parent : value->block;
}

IrOp *ancestor_in(IrOp *op, const IrBlock *block) {
    while (op && op->parent != block)
        op = op->parent->owner;
    return op;
}

bool is_zero(const IrValue *value) {
    uint64_t bits = 0;
    return ir_constant_bits(value, &bits) && bits == 0;
}

uint32_t constant_bits(const Plan *plan, const IrValue *value) {
    uint32_t bits = 0;
    for (int axis = 0; axis < value->type.rank; axis++)
        bits |= bits_lowest(axis_bits(value->type, axis),
                            bits_log2(plan->facts[value->id].constancy[axis]));
    return bits;
}

bool is_loop(const IrOp *op) {
    return op->code == IR_FOR || op->code == IR_WHILE;
}

bool is_branch_as_loop(const IrOp *op) {
    const IrOp *limit = op->code == IR_FOR ? op->operands[1]->op : NULL;
    return limit && limit->code == IR_CAST && limit->operands[0]->type.dtype == DTYPE_BOOL &&
           is_zero(op->operands[0]);
}

bool comes_before(const IrOp *first, const IrOp *second) {
    while (first && first != second)
        first = first->next;
    return first != NULL;
}

// The index bits at which each side ends, which sides of length 1 do not change.
static uint32_t side_ends(IrType type) {
    uint32_t ends = 0;
    for (int axis = 0; axis < type.rank; axis++)
        ends |= bits_highest(axis_bits(type, axis), 1);
    return ends;
}

// A block of several axes that is loaded as the rows of one matrix.
static bool merges_rows(const IrOp *reshape) {
    const IrValue *block = reshape->operands[0];
    IrType type = reshape->results[0]->type;
    return block->op && block->op->code == IR_LOAD && type.rank == 2 && block->type.rank > 2 &&
           type.shape[1] == block->type.shape[block->type.rank - 1];
}

static bool keeps_matrix(const IrOp *op) {
    IrType type = op->results[0]->type;
    if (op->code == IR_RESHAPE)
        return op->operands[0]->type.rank &&
               (side_ends(type) == side_ends(op->operands[0]->type) || merges_rows(op));
    return op->code == IR_HINT || (op->code == IR_PERMUTE && bits_count(side_ends(type)) <= 2);
}

IrValue *operand_root(IrValue *value) {
    while (value->op && keeps_matrix(value->op))
        value = value->op->operands[0];
    return value;
}

// A sorting network reduces pairs in each step, and broadcasts the results back. What it makes of
// them must be computed at once, or those of every step would stay in registers.
static bool restores_pairs(const IrOp *broadcast) {
    const IrOp *source = broadcast->operands[0]->op;
    while (source && (source->code == IR_RESHAPE || source->code == IR_CAST))
        source = source->operands[0]->op;
    return source && source->code == IR_REDUCE &&
           source->operands[0]->type.shape[source->attributes.axis] == 2 &&
           ir_element_count(source->operands[0]->type) ==
               ir_element_count(broadcast->results[0]->type);
}

// Random numbers come from indices alone, but cost too much to compute for each user's layout. The
// integers on the way to them stay lazy, so that each element is finished before the next begins.
static bool is_worth_keeping(const Plan *plan, const IrValue *value, int slow_steps) {
    DType dtype = value->type.dtype;
    return slow_steps > MOST_REPEATED_SLOW_STEPS && plan_of(plan, value)->use_count > 1 &&
           ir_is_elementwise(value->op->code) && !is_view(value->op->code) &&
           !value->type.pointer && (dtype == DTYPE_BOOL || dtype_is_float(dtype));
}

static void classify(Plan *plan, const IrOp *op) {
    bool cheap = true;
    int depth = 0, slow_steps = 0;
    for (int i = 0; i < op->operand_count; i++) {
        const ValuePlan *operand = plan_of(plan, op->operands[i]);
        cheap &= op->operands[i]->type.rank == 0 || operand->cheap;
        depth = operand->depth > depth ? operand->depth : depth;
        slow_steps = operand->slow_steps > slow_steps ? operand->slow_steps : slow_steps;
    }
    slow_steps += op->code == IR_MULTIPLY_HIGH;
    bool lazy = is_view(op->code) || op->code == IR_RANGE || (ir_is_elementwise(op->code) && cheap);
    for (int i = 0; i < op->result_count; i++) {
        ValuePlan *result = plan_of(plan, op->results[i]);
        result->lazy = lazy && op->results[i]->type.rank > 0 && depth < DEEPEST_LAZY &&
                       !is_worth_keeping(plan, op->results[i], slow_steps);
        result->cheap =
            result->lazy && (cheap || (op->code == IR_BROADCAST && !restores_pairs(op)));
        result->depth = result->lazy ? depth + 1 : 0;
        result->slow_steps = result->lazy && op->code != IR_BROADCAST ? slow_steps : 0;
    }
}

uint64_t root_of(const IrFunction *function, int parameter) {
    int earlier = 0;
    for (int i = 0; i < parameter; i++)
        earlier += function->parameters[i].pointer;
    return function->parameters[parameter].pointer ? 1ULL << earlier % LOADED_ROOTS_SHIFT : 0;
}

// True if that widened what `to` may point into.
static bool widen(Plan *plan, const IrValue *to, uint64_t roots) {
    uint64_t before = plan_of(plan, to)->roots;
    plan_of(plan, to)->roots |= roots;
    return plan_of(plan, to)->roots != before;
}

static bool flow(Plan *plan, const IrValue *from, const IrValue *to) {
    return widen(plan, to, from->type.pointer ? plan_of(plan, from)->roots : 0);
}

// What a table of addresses leads to counts as one more argument. Any other integer may be the
// address of anything.
static uint64_t roots_of_address(const Plan *plan, const IrValue *address) {
    const IrOp *op = address->op;
    if (op && (op->code == IR_CAST || op->code == IR_HINT))
        return roots_of_address(plan, op->operands[0]);
    if (!op || op->code != IR_LOAD)
        return UINT64_MAX;
    uint64_t table = plan_of(plan, op->operands[0])->roots;
    return (table & plan->written_roots) || has_other(op)
               ? UINT64_MAX
               : (table | table >> LOADED_ROOTS_SHIFT) << LOADED_ROOTS_SHIFT;
}

// Operands of loops, branches and yields line up with results and block arguments at the far end.
static bool flow_aligned(Plan *plan, const IrOp *from, IrValue *const *to, int count) {
    bool changed = false;
    for (int back = 1; back <= count && back <= from->operand_count; back++)
        changed |= flow(plan, from->operands[from->operand_count - back], to[count - back]);
    return changed;
}

static bool flow_roots(Plan *plan, const IrOp *op) {
    const IrOp *owner = op->code == IR_YIELD ? op->parent->owner : op;
    bool changed = false;
    if (owner->code == IR_FOR || owner->code == IR_WHILE || owner->code == IR_IF) {
        changed = flow_aligned(plan, op, owner->results, owner->result_count);
        for (int i = 0; i < owner->block_count; i++)
            changed |= flow_aligned(plan, op, owner->blocks[i]->arguments,
                                    owner->blocks[i]->argument_count);
        return changed;
    }
    for (int i = 0; i < op->result_count; i++) {
        if (!op->results[i]->type.pointer)
            continue;
        for (int from = 0; op->code != IR_LOAD && from < op->operand_count; from++)
            changed |= flow(plan, op->operands[from], op->results[i]);
        if (op->code == IR_LOAD || (op->code == IR_BITCAST && !op->operands[0]->type.pointer))
            changed |= widen(
                plan, op->results[i],
                roots_of_address(plan, op->code == IR_LOAD ? op->results[i] : op->operands[0]));
    }
    if (touches_memory(op) && op->code != IR_LOAD) {
        uint64_t written = plan_of(plan, op->operands[0])->roots;
        changed |= (written & ~plan->written_roots) != 0;
        plan->written_roots |= written;
    }
    return changed;
}

static void find_roots(Plan *plan) {
    const IrBlock *body = plan->function->body;
    for (int i = 0; i < body->argument_count; i++)
        plan_of(plan, body->arguments[i])->roots = root_of(plan->function, i);
    for (bool changed = true; changed;) {
        changed = false;
        IR_WALK (op, body)
            changed |= flow_roots(plan, op);
    }
}

// The last dot of `block` that `value` is computed from element by element, or NULL.
static const IrOp *last_dot_behind(const IrValue *value, const IrBlock *block, int depth) {
    const IrOp *op = value->op, *last = NULL;
    if (!op || op->parent != block || depth == LONGEST_CHAIN)
        return NULL;
    for (int i = 0; ir_is_elementwise(op->code) && i < op->operand_count; i++) {
        const IrOp *dot = last_dot_behind(op->operands[i], block, depth + 1);
        last = dot && (!last || comes_before(last, dot)) ? dot : last;
    }
    return op->code == IR_DOT ? op : last;
}

// Deferring lets a dot start on the first part of its operand while the rest is being prepared.
// What needs only an earlier dot's result is not deferred, so that it overlaps the later dot.
static void defer_operand(Plan *plan, const IrValue *value, const IrOp *dot, int depth) {
    ValuePlan *planned = plan_of(plan, value);
    const IrOp *op = value->op;
    if (!op || !ir_is_elementwise(op->code) || planned->lazy || planned->use_count != 1 ||
        op->parent != dot->parent || depth == DEEPEST_LAZY)
        return;
    planned->deferred = true;
    const IrOp *awaited = last_dot_behind(value, dot->parent, 0);
    for (int i = 0; i < op->operand_count; i++) {
        const IrOp *own = last_dot_behind(op->operands[i], dot->parent, 1);
        if (!own || own == awaited)
            defer_operand(plan, op->operands[i], dot, depth + 1);
    }
}

// An operand that the loop carries must keep its registers until the dot is done, so the last step
// of its next value waits for the end of the iteration.
static void defer_carried(Plan *plan, const IrOp *dot) {
    const IrValue *operand = dot->operands[0];
    const IrOp *loop = dot->parent->owner;
    if (operand->op || operand->block != dot->parent || !loop || loop->code != IR_FOR)
        return;
    const IrOp *yield = dot->parent->last;
    defer_operand(plan, yield->operands[operand->index - 1], yield, DEEPEST_LAZY - 1);
}

// Users arrive in program order, so the last one to arrive stays.
static void extend_life(Plan *plan, const IrValue *value, IrOp *user) {
    ValuePlan *planned = plan_of(plan, value);
    IrOp *last = ancestor_in(user, block_of(value));
    if (planned->last_use == last)
        return;
    planned->last_use = last;
    for (int i = 0; (planned->lazy || planned->deferred) && i < value->op->operand_count; i++)
        extend_life(plan, value->op->operands[i], user);
}

void plan_values(Plan *plan) {
    const IrBlock *body = plan->function->body;
    IR_WALK (op, body) {
        for (int i = 0; i < op->operand_count; i++) {
            plan_of(plan, op->operands[i])->use_count++;
            plan_of(plan, op->operands[i])->user = op;
        }
    }
    IR_WALK (op, body)
        classify(plan, op);
    IR_WALK (op, body) {
        for (int i = 0; op->code == IR_DOT && i < 2; i++)
            defer_operand(plan, op->operands[i], op, 0);
        if (op->code == IR_DOT)
            defer_carried(plan, op);
    }
    IR_WALK (op, body)
        for (int i = 0; i < op->operand_count; i++)
            extend_life(plan, op->operands[i], op);
    find_roots(plan);
}
