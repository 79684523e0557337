#include "compiler/bounds/dependence.h"

typedef struct {
    unsigned *uses;
    bool grew;
} Dependence;

static void add(Dependence *dependence, const IrValue *value, unsigned uses) {
    if (!value || !(uses & ~dependence->uses[value->id]))
        return;
    dependence->uses[value->id] |= uses;
    dependence->grew = true;
}

static bool is_constant(const IrValue *value) {
    uint64_t bits;
    return ir_constant_bits(value, &bits);
}

static void add_control(Dependence *dependence, const IrOp *op, unsigned uses) {
    if (op->code == IR_WHILE)
        add(dependence, op->blocks[0]->last->operands[0], uses);
    for (int i = 0; i < (op->code == IR_FOR ? 3 : op->code == IR_IF); i++)
        add(dependence, op->operands[i], uses);
}

static void add_own_uses(Dependence *dependence, const IrOp *op) {
    if (op->code == IR_LOAD || op_writes(op)) {
        add(dependence, op->operands[0], USE_ADDRESS);
        add(dependence, ir_memory_mask(op), USE_MASK);
    }
    if (op_writes(op))
        add(dependence, op->operands[op->code == IR_COMPARE_AND_SWAP ? 2 : 1], USE_WRITTEN);
    add_control(dependence, op, USE_MASK);
    if (op->code == IR_ASSERT || op->code == IR_HISTOGRAM)
        add(dependence, op->operands[0], USE_ADDRESS);
    if (op->operand_count != 2 || dtype_is_float(op->operands[1]->type.dtype))
        return;
    if (op->code == IR_GATHER || op->code == IR_DIVIDE || op->code == IR_REMAINDER ||
        op->code == IR_SHIFT_LEFT || op->code == IR_SHIFT_RIGHT)
        add(dependence, op->operands[1], USE_ADDRESS);
    // Such as `column < length`, which masks by way of a choice.
    if (op->code == IR_COMPARE && !is_constant(op->operands[0]) && !is_constant(op->operands[1]))
        add(dependence, op->results[0], USE_MASK);
}

static void pass_through_flows(Dependence *dependence, const IrOp *op) {
    for (int i = 0; i < op->result_count; i++) {
        Flow flow = flow_of(op, i);
        unsigned uses = 0;
        for (int j = 0; j < COUNT_OF(flow.names); j++)
            uses |= flow.names[j] ? dependence->uses[flow.names[j]->id] : 0;
        for (int j = 0; j < COUNT_OF(flow.sources); j++)
            add(dependence, flow.sources[j], uses);
        add_control(dependence, op, uses);
    }
    if (op->code == IR_FOR)
        add_control(dependence, op, dependence->uses[op->blocks[0]->arguments[0]->id]);
}

static void visit_backwards(Dependence *dependence, const IrBlock *block) {
    for (const IrOp *op = block->last; op; op = op->previous) {
        add_own_uses(dependence, op);
        unsigned uses = 0;
        for (int i = 0; i < op->result_count; i++)
            uses |= dependence->uses[op->results[i]->id];
        if (op_has_flow(op))
            pass_through_flows(dependence, op);
        for (int i = 0; !op_has_flow(op) && i < op->operand_count; i++)
            add(dependence, op->operands[i], uses);
        for (int i = 0; !op_has_flow(op) && op->block_count && i < op->result_count; i++)
            add(dependence, op->blocks[0]->last->operands[i], uses);
        for (int i = 0; i < op->block_count; i++)
            visit_backwards(dependence, op->blocks[i]);
    }
}

const unsigned *dependence_find(Arena *arena, const IrFunction *function) {
    Dependence dependence = {ARENA_ARRAY(arena, unsigned, function->value_count), true};
    while (dependence.grew) {
        dependence.grew = false;
        visit_backwards(&dependence, function->body);
    }
    return dependence.uses;
}

StorageSet dependence_sources(const IrFunction *function, const Origins *origins,
                              const unsigned *uses, unsigned wanted) {
    StorageSet sources = 0;
    IR_WALK (op, function->body) {
        if ((op->code == IR_LOAD || op_writes(op)) && op->result_count &&
            uses[op->results[0]->id] & wanted)
            sources |= origins->of_value[op->operands[0]->id];
    }
    return sources;
}
