// TMA multicast: the two blocks of a cluster run neighbouring programs, and a tile that both need
// is loaded once.
//
// Whether two programs want the same tile depends on arithmetic that no analysis could follow, such
// as a grouped walk over tile rows. But a load varies between programs only through a few scalars,
// its *keys*, so the producer computes those for the peer block's program too, and compares them at
// run time. The two fill their stages in step, so their loops must not differ.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/rewrite.h"

typedef struct {
    Plan *plan;
    bool *varies; // by value id: it may differ between programs
    bool *seen;
} MulticastSearch;

static bool any_varies(const MulticastSearch *search, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (search->varies[values[i]->id])
            return true;
    return false;
}

static bool mark(const MulticastSearch *search, const IrValue *value, bool varies) {
    bool is_new = varies && !search->varies[value->id];
    search->varies[value->id] |= varies;
    return is_new;
}

static bool spread_through(const MulticastSearch *search, Slot slot) {
    bool varies = any_varies(search, (IrValue *[]){*slot.sources[0], *slot.sources[1]}, 2);
    bool changed = false;
    for (int i = 0; i < slot.receiver_count; i++)
        changed |= mark(search, slot.receivers[i], varies);
    return changed;
}

static bool spread(const MulticastSearch *search, const IrOp *op) {
    bool varies = op->code == IR_PROGRAM_ID || any_varies(search, op->operands, op->operand_count);
    bool changed = false;
    for (int i = 0; i < op->result_count; i++)
        changed |= rewrite_has_slots(op) ? spread_through(search, rewrite_slot(op, i))
                                         : mark(search, op->results[i], varies);
    return changed;
}

static bool steers_producer(const Plan *plan, const IrOp *op) {
    if (op->code == IR_FOR)
        return plan_of(plan, op->blocks[0]->arguments[0])->in_producer;
    if (op->code == IR_YIELD && op->parent->owner->code == IR_WHILE)
        return op->parent == op->parent->owner->blocks[0] &&
               plan_of(plan, op->operands[0])->in_producer;
    return op->code == IR_IF && plan_of(plan, op->operands[0])->in_producer;
}

static bool runs_in_step(const MulticastSearch *search) {
    const IrBlock *body = search->plan->function->body;
    for (bool changed = true; changed;) {
        changed = false;
        IR_WALK (op, body)
            changed |= spread(search, op);
    }
    IR_WALK (op, body)
        if (steers_producer(search->plan, op) &&
            any_varies(search, op->operands, op->code == IR_FOR ? 3 : 1))
            return plan_remark(search->plan, NULL,
                               "not paired: programs may take different paths at line %d",
                               op->location.line);
    return true;
}

// Marks what the producer needs in order to compute a scalar for the peer's program.
static bool repeat_for_peer(Plan *plan, const IrValue *value) {
    const IrOp *op = value->op;
    if (!op || plan_of(plan, value)->for_peer)
        return true;
    TRY(!op->block_count);
    plan_of(plan, value)->for_peer = true;
    for (int i = 0; i < op->operand_count; i++)
        TRY(repeat_for_peer(plan, op->operands[i]));
    return true;
}

static bool find_keys(const MulticastSearch *search, PipelinedLoad *load, const IrValue *value) {
    Plan *plan = search->plan;
    if (!search->varies[value->id] || search->seen[value->id])
        return true;
    search->seen[value->id] = true;
    const IrOp *op = value->op ? value->op : value->block->owner;
    if (op->block_count) {
        Slot slot = rewrite_slot(op, value->index - (op->code == IR_FOR && !value->op));
        return find_keys(search, load, *slot.sources[0]) &&
               find_keys(search, load, *slot.sources[1]);
    }
    if (op->parent == plan->function->body && value->type.rank == 0) {
        LIST_PUSH(plan->arena, &load->keys, value);
        return (value->type.pointer || !dtype_is_float(value->type.dtype)) &&
               repeat_for_peer(plan, value);
    }
    for (int i = 0; i < op->operand_count; i++)
        TRY(find_keys(search, load, op->operands[i]));
    return op->code != IR_PROGRAM_ID;
}

static bool may_multicast(MulticastSearch *search, PipelinedLoad *load) {
    Plan *plan = search->plan;
    const IrValue *mask = ir_memory_mask(load->op);
    search->seen = ARENA_ARRAY(plan->arena, bool, plan->function->value_count);
    return find_keys(search, load, load->op->operands[0]) &&
           (!mask || find_keys(search, load, mask));
}

void plan_multicast(Plan *plan) {
    MulticastSearch search = {
        .plan = plan, .varies = ARENA_ARRAY(plan->arena, bool, plan->function->value_count)};
    if (!runs_in_step(&search))
        return;
    IR_WALK (op, plan->function->body) {
        const ValuePlan *value = op->code == IR_LOAD ? plan_of(plan, op->results[0]) : NULL;
        if (value && value->pipelined_load && value->pipelined_load->by_tma &&
            may_multicast(&search, value->pipelined_load)) {
            value->pipelined_load->may_multicast = true;
            plan->is_paired = true;
        }
    }
}
