// Decides which tiles are fused into their readers, and shares scratch memory among the rest.
#include "compiler/cpu/lowering.h"

// Costs are rough instruction counts. A result that would be computed more than once is stored if
// it costs more than the first limit; the second bounds the size of any one loop.
enum { REPEATED_LIMIT = 24, FUSED_LIMIT = 256 };

typedef struct {
    ValuePlan *plans;
    int *costs;
    bool *repeated;
    int *ends; // by depth: when the operation that the walk is in ends
    int clock;
} Planner;

static const IrBlock *block_of(const IrValue *value) {
    return value->op ? value->op->parent : value->block;
}

static int depth_of(const IrBlock *block) {
    return block->owner ? 1 + depth_of(block->owner->parent) : 0;
}

// Negative for what cannot be fused.
static int cost_of(const IrOp *op) {
    switch (op->code) {
    case IR_SPLAT:
    case IR_BROADCAST:
    case IR_RESHAPE:
    case IR_PERMUTE:
    case IR_SPLIT:
    case IR_HINT:
        return 0;
    case IR_RANGE:
    case IR_JOIN:
        return 1;
    case IR_DIVIDE:
    case IR_REMAINDER:
    case IR_MATH:
    case IR_LIBRARY_CALL:
        return REPEATED_LIMIT + 1;
    default:
        if (!ir_is_elementwise(op->code))
            return -1;
        return !op->results[0]->type.pointer && dtype_is_float(op->results[0]->type.dtype) ? 6 : 1;
    }
}

static void count_uses(Planner *planner, const IrFunction *function) {
    IR_WALK (op, function->body) {
        for (int i = 0; i < op->operand_count; i++) {
            const IrValue *operand = op->operands[i];
            bool rereads = op->code == IR_BROADCAST || op->code == IR_JOIN ||
                           op->code == IR_SPLIT || block_of(operand) != op->parent;
            if (planner->plans[operand->id].uses++ || rereads)
                planner->repeated[operand->id] = true;
        }
    }
}

static void choose_fusion(Planner *planner, const IrFunction *function) {
    IR_WALK (op, function->body) {
        int cost = cost_of(op);
        if (cost < 0)
            continue;
        for (int i = 0; i < op->operand_count; i++)
            cost += planner->costs[op->operands[i]->id];
        for (int i = 0; i < op->result_count; i++) {
            int id = op->results[i]->id;
            planner->plans[id].fused =
                op->results[i]->type.rank &&
                cost <= (planner->repeated[id] ? REPEATED_LIMIT : FUSED_LIMIT);
            planner->costs[id] = planner->plans[id].fused ? cost : 0;
        }
    }
}

static void extend(ValuePlan *plan, int time) {
    if (plan->last_use < time)
        plan->last_use = time;
}

// Walks backwards. A fused reader keeps a tile alive for as long as it lives itself, and a reader
// in a nested block until the whole loop or branch ends.
static void find_last_uses(Planner *planner, const IrBlock *block, int depth) {
    for (const IrOp *op = block->last; op; op = op->previous) {
        int end = planner->ends[depth] = --planner->clock;
        int needed_until = end;
        for (int i = 0; i < op->result_count; i++) {
            ValuePlan *plan = &planner->plans[op->results[i]->id];
            extend(plan, end);
            if (plan->fused && plan->last_use > needed_until)
                needed_until = plan->last_use;
        }
        for (int i = 0; i < op->operand_count; i++) {
            int home = depth_of(block_of(op->operands[i]));
            extend(&planner->plans[op->operands[i]->id],
                   home == depth ? needed_until : planner->ends[home]);
        }
        for (int i = op->block_count - 1; i >= 0; i--)
            find_last_uses(planner, op->blocks[i], depth + 1);
    }
}

ValuePlan *cpu_plan(Arena *arena, const IrFunction *function) {
    Planner planner = {.plans = ARENA_ARRAY(arena, ValuePlan, function->value_count),
                       .costs = ARENA_ARRAY(arena, int, function->value_count),
                       .repeated = ARENA_ARRAY(arena, bool, function->value_count)};
    count_uses(&planner, function);
    choose_fusion(&planner, function);
    IR_WALK (op, function->body) {
        planner.clock++;
    }
    planner.ends = ARENA_ARRAY(arena, int, planner.clock + 1);
    find_last_uses(&planner, function->body, 0);
    return planner.plans;
}

// Sizes are powers of two, so reusing only equal ones wastes little.
static MlirValue allocate(Lowering *lowering, IrType type, int last_use) {
    size_t bytes = (size_t)ir_element_count(type) * (size_t)cpu_element_bytes(type);
    if (bytes < SCRATCH_ALIGNMENT)
        bytes = SCRATCH_ALIGNMENT;
    int index = 0;
    while (index < lowering->allocations.count &&
           (lowering->allocations.items[index].bytes != bytes ||
            lowering->allocations.items[index].last_use >= lowering->now))
        index++;
    if (index == lowering->allocations.count) {
        LIST_PUSH(lowering->arena, &lowering->allocations,
                  (Allocation){lowering->scratch_bytes, bytes, 0});
        // The gap keeps equal positions of large tiles out of one cache set, and lets a vector read
        // run past a tile's end.
        lowering->scratch_bytes += bytes + (size_t)3 * SCRATCH_ALIGNMENT;
    }
    Allocation *allocation = &lowering->allocations.items[index];
    allocation->last_use = last_use;
    return emit_offset(lowering->emitter, lowering->scratch,
                       cpu_int64(lowering, (int64_t)allocation->offset));
}

MlirValue cpu_temporary(Lowering *lowering, IrType type) {
    return allocate(lowering, type, lowering->now);
}

void cpu_allocate(Lowering *lowering, const IrValue *value) {
    if (value->type.rank)
        lowering->values[value->id] =
            allocate(lowering, value->type, lowering->plans[value->id].last_use);
}
