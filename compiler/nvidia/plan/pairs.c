// Lets two blocks of a cluster run neighbouring programs, and fetch what they both need only once.
//
// Whether two programs want the same tile depends on arithmetic that no analysis could follow, such
// as a grouped walk over tile rows. It does not have to: a load varies between programs only
// through a few scalars, its *keys*, so the producer computes those for its partner's program too,
// and compares them. The two fill their rings in step, so their loops must not differ.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/rewrite.h"

typedef struct {
    Plan *plan;
    bool *varies; // by value id: it may differ between programs
    bool *seen;
} Pairing;

static bool any_varies(const Pairing *pairing, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (pairing->varies[values[i]->id])
            return true;
    return false;
}

static bool mark(const Pairing *pairing, const IrValue *value, bool varies) {
    bool is_new = varies && !pairing->varies[value->id];
    pairing->varies[value->id] |= varies;
    return is_new;
}

static bool spread_through(const Pairing *pairing, Slot slot) {
    bool varies = any_varies(pairing, (IrValue *[]){*slot.sources[0], *slot.sources[1]}, 2);
    bool changed = false;
    for (int i = 0; i < slot.receiver_count; i++)
        changed |= mark(pairing, slot.receivers[i], varies);
    return changed;
}

static bool spread(const Pairing *pairing, const IrOp *op) {
    bool varies = op->code == IR_PROGRAM_ID || any_varies(pairing, op->operands, op->operand_count);
    bool changed = false;
    for (int i = 0; i < op->result_count; i++)
        changed |= rewrite_has_slots(op) ? spread_through(pairing, rewrite_slot(op, i))
                                         : mark(pairing, op->results[i], varies);
    return changed;
}

static bool steers_producer(const Plan *plan, const IrOp *op) {
    if (op->code == IR_FOR)
        return plan_of(plan, op->blocks[0]->arguments[0])->in_producer;
    return op->code == IR_IF && plan_of(plan, op->operands[0])->in_producer;
}

static bool runs_in_step(const Pairing *pairing) {
    const IrBlock *body = pairing->plan->function->body;
    for (bool changed = true; changed;) {
        changed = false;
        IR_WALK (op, body)
            changed |= spread(pairing, op);
    }
    IR_WALK (op, body)
        TRY(!steers_producer(pairing->plan, op) ||
            !any_varies(pairing, op->operands, op->code == IR_FOR ? 3 : 1));
    return true;
}

// Marks what it takes to compute a scalar again, before the program starts.
static bool repeat_for_partner(Plan *plan, const IrValue *value) {
    const IrOp *op = value->op;
    if (!op || plan_of(plan, value)->for_partner)
        return true;
    TRY(!op->block_count);
    plan_of(plan, value)->for_partner = true;
    for (int i = 0; i < op->operand_count; i++)
        TRY(repeat_for_partner(plan, op->operands[i]));
    return true;
}

static bool find_keys(const Pairing *pairing, RingLoad *load, const IrValue *value) {
    Plan *plan = pairing->plan;
    if (!pairing->varies[value->id] || pairing->seen[value->id])
        return true;
    pairing->seen[value->id] = true;
    const IrOp *op = value->op ? value->op : value->block->owner;
    if (op->block_count) {
        Slot slot = rewrite_slot(op, value->index - !value->op);
        return find_keys(pairing, load, *slot.sources[0]) &&
               find_keys(pairing, load, *slot.sources[1]);
    }
    if (op->parent == plan->function->body && value->type.rank == 0) {
        LIST_PUSH(plan->arena, &load->keys, value);
        return (value->type.pointer || !dtype_is_float(value->type.dtype)) &&
               repeat_for_partner(plan, value);
    }
    for (int i = 0; i < op->operand_count; i++)
        TRY(find_keys(pairing, load, op->operands[i]));
    return op->code != IR_PROGRAM_ID;
}

static bool may_share(Pairing *pairing, RingLoad *load) {
    Plan *plan = pairing->plan;
    const IrValue *mask = ir_memory_mask(load->op);
    pairing->seen = ARENA_ARRAY(plan->arena, bool, plan->function->value_count);
    return find_keys(pairing, load, load->op->operands[0]) &&
           (!mask || find_keys(pairing, load, mask));
}

void plan_pairs(Plan *plan) {
    Pairing pairing = {.plan = plan,
                       .varies = ARENA_ARRAY(plan->arena, bool, plan->function->value_count)};
    if (!runs_in_step(&pairing))
        return;
    IR_WALK (op, plan->function->body) {
        const ValuePlan *value = op->code == IR_LOAD ? plan_of(plan, op->results[0]) : NULL;
        if (value && value->ring_load && value->channel->has_producer &&
            may_share(&pairing, value->ring_load)) {
            value->ring_load->may_share = true;
            plan->is_paired = true;
        }
    }
}
