// The part of a kernel that decides where it writes.
#include "compiler/interpreter/plan.h"

typedef struct {
    bool *needed;
    bool grew;
} Slice;

static void need(Slice *slice, const IrValue *value) {
    if (value && !slice->needed[value->id])
        slice->needed[value->id] = slice->grew = true;
}

static bool any_result_needed(const bool *needed, const IrOp *op) {
    for (int i = 0; i < op->result_count; i++)
        if (needed[op->results[i]->id])
            return true;
    return false;
}

bool slice_includes(const bool *needed, const IrOp *op) {
    if (op_writes(op) || any_result_needed(needed, op))
        return true;
    for (int i = 0; i < op->block_count; i++)
        IR_WALK (inner, op->blocks[i]) {
            if (op_writes(inner))
                return true;
        }
    return false;
}

static void need_control(Slice *slice, const IrOp *op) {
    if (op->code == IR_WHILE)
        need(slice, op->blocks[0]->last->operands[0]);
    if (op->code == IR_IF)
        need(slice, op->operands[0]);
    if (op->code != IR_FOR)
        return;
    need(slice, op->blocks[0]->arguments[0]);
    for (int i = 0; i < 3; i++)
        need(slice, op->operands[i]);
}

static void need_flow(Slice *slice, Flow flow) {
    bool wanted = false;
    for (int i = 0; i < COUNT_OF(flow.names); i++)
        wanted |= flow.names[i] && slice->needed[flow.names[i]->id];
    for (int i = 0; wanted && i < COUNT_OF(flow.names); i++)
        need(slice, flow.names[i]);
    for (int i = 0; wanted && i < COUNT_OF(flow.sources); i++)
        need(slice, flow.sources[i]);
}

static void need_whole(Slice *slice, const IrOp *op) {
    for (int i = 0; i < op->operand_count; i++)
        need(slice, op->operands[i]);
    for (int i = 0; i < op->result_count; i++)
        need(slice, op->results[i]);
    if (op->block_count == 0)
        return;
    for (int i = 0; i < op->blocks[0]->argument_count; i++)
        need(slice, op->blocks[0]->arguments[i]);
    for (int i = 0; i < op->result_count; i++)
        need(slice, op->blocks[0]->last->operands[i]);
}

static void visit_backwards(Slice *slice, const IrBlock *block) {
    for (const IrOp *op = block->last; op; op = op->previous) {
        if (!slice_includes(slice->needed, op))
            continue;
        if (op_has_flow(op)) {
            need_control(slice, op);
            for (int i = 0; i < op->result_count; i++)
                need_flow(slice, flow_of(op, i));
        } else if (op_writes(op)) {
            need(slice, op->operands[0]);
            if (op->code != IR_COMPARE_AND_SWAP && op->operand_count > 2)
                need(slice, op->operands[2]);
        } else {
            need_whole(slice, op);
        }
        for (int i = 0; i < op->block_count; i++)
            visit_backwards(slice, op->blocks[i]);
    }
}

const bool *slice_addresses(Arena *arena, const IrFunction *function, const Origins *origins) {
    Slice slice = {ARENA_ARRAY(arena, bool, function->value_count), true};
    while (slice.grew) {
        slice.grew = false;
        visit_backwards(&slice, function->body);
    }
    IR_WALK (op, function->body) {
        bool reads = op->code == IR_LOAD || op_writes(op);
        if (reads && any_result_needed(slice.needed, op) &&
            origins->of_value[op->operands[0]->id] & origins->written)
            return NULL;
    }
    return slice.needed;
}
