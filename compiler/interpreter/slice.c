#include "compiler/interpreter/slice.h"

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

static bool is_root(const Slice *slice, const IrOp *op) {
    if (op->code == IR_LOAD)
        return slice->watched && slice->origins->of_value[op->operands[0]->id] & slice->watched;
    return slice->origins && op_writes(op);
}

bool slice_includes(const Slice *slice, const IrOp *op) {
    if (is_root(slice, op) || any_result_needed(slice->needed, op))
        return true;
    for (int i = 0; i < op->block_count; i++)
        IR_WALK (inner, op->blocks[i]) {
            if (is_root(slice, inner) || any_result_needed(slice->needed, inner))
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
        if (!slice_includes(slice, op))
            continue;
        if (op_has_flow(op)) {
            need_control(slice, op);
            for (int i = 0; i < op->result_count; i++)
                need_flow(slice, flow_of(op, i));
        } else if (op_writes(op) ||
                   (op->code == IR_LOAD && !any_result_needed(slice->needed, op))) {
            need(slice, op->operands[0]);
            need(slice, ir_memory_mask(op));
        } else {
            need_whole(slice, op);
        }
        for (int i = 0; i < op->block_count; i++)
            visit_backwards(slice, op->blocks[i]);
    }
}

static Slice *complete(Slice *slice, const IrFunction *function) {
    do {
        slice->grew = false;
        visit_backwards(slice, function->body);
    } while (slice->grew);
    return slice;
}

static Slice *slice_create(Arena *arena, const IrFunction *function) {
    Slice *slice = ARENA_NEW(arena, Slice);
    slice->needed = ARENA_ARRAY(arena, bool, function->value_count);
    return slice;
}

const Slice *slice_addresses(Arena *arena, const IrFunction *function, const Origins *origins,
                             StorageSet watched, StorageSet unknown) {
    Slice *slice = slice_create(arena, function);
    slice->origins = origins;
    slice->watched = watched;
    complete(slice, function);
    IR_WALK (op, function->body) {
        if (op_accesses(op) && any_result_needed(slice->needed, op) &&
            origins->of_value[op->operands[0]->id] & unknown)
            return NULL;
    }
    return slice;
}

const Slice *slice_retries(Arena *arena, const IrFunction *function) {
    Slice *slice = slice_create(arena, function);
    IR_WALK (op, function->body) {
        if (op->code == IR_WHILE)
            need_control(slice, op);
    }
    return complete(slice, function);
}

// ---- Forwards

static bool spread(bool *marks, const IrValue *value, bool marked) {
    if (!value || !marked || marks[value->id])
        return false;
    return marks[value->id] = true;
}

static bool any_marked(const bool *marks, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (marks[values[i]->id])
            return true;
    return false;
}

static bool spread_through(bool *marks, const IrOp *op) {
    bool grew = false;
    if (op->code == IR_FOR)
        grew = spread(marks, op->blocks[0]->arguments[0], any_marked(marks, op->operands, 3));
    for (int i = 0; i < op->result_count; i++) {
        if (!op_has_flow(op)) {
            grew |= spread(marks, op->results[i],
                           op_updates(op) || any_marked(marks, op->operands, op->operand_count));
            continue;
        }
        Flow flow = flow_of(op, i);
        for (int name = 0; name < COUNT_OF(flow.names); name++)
            grew |= spread(marks, flow.names[name], any_marked(marks, flow.sources, 2));
    }
    return grew;
}

const bool *slice_from_atomics(Arena *arena, const IrFunction *function) {
    bool *marks = ARENA_ARRAY(arena, bool, function->value_count);
    for (bool grew = true; grew;) {
        grew = false;
        IR_WALK (op, function->body) {
            grew |= spread_through(marks, op);
        }
    }
    return marks;
}
