#include "compiler/interpreter/origins.h"

Extent extent_of(const Tensor *tensor) {
    int64_t size = dtype_bytes(tensor->dtype);
    Extent extent = {tensor->offset, tensor->offset + size};
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] == 0)
            return (Extent){0};
        int64_t reach = (tensor->shape[axis] - 1) * tensor->strides[axis] * size;
        *(reach < 0 ? &extent.begin : &extent.end) += reach;
    }
    return extent;
}

static const IrOp *constant_behind(const IrValue *value) {
    const IrOp *op = value->op;
    while (op && (op->code == IR_CAST || op->code == IR_BITCAST || op->code == IR_SPLAT ||
                  op->code == IR_BROADCAST || op->code == IR_RESHAPE))
        op = op->operands[0]->op;
    return op && op->code == IR_CONSTANT ? op : NULL;
}

bool value_is_constant(const IrValue *value) {
    return constant_behind(value) != NULL;
}

bool value_is_zero(const IrValue *value) {
    const IrOp *constant = constant_behind(value);
    return constant && !constant->attributes.bits;
}

Flow flow_of(const IrOp *op, int result) {
    IrBlock *const *blocks = op->blocks;
    IrValue *yielded = blocks[op->block_count - 1]->last->operands[result];
    if (op->code == IR_FOR)
        return (Flow){{op->operands[3 + result], yielded},
                      {op->results[result], blocks[0]->arguments[1 + result]}};
    if (op->code == IR_WHILE)
        return (Flow){
            {op->operands[result], yielded},
            {op->results[result], blocks[0]->arguments[result], blocks[1]->arguments[result]}};
    return (Flow){{blocks[0]->last->operands[result], yielded}, {op->results[result]}};
}

// Returns whether the set grew.
static bool include(StorageSet *sets, const IrValue *value, StorageSet more) {
    if (!value || !value->type.pointer || !(more & ~sets[value->id]))
        return false;
    sets[value->id] |= more;
    return true;
}

static bool propagate_flows(StorageSet *sets, const IrOp *op) {
    bool grew = false;
    for (int i = 0; i < op->result_count; i++) {
        Flow flow = flow_of(op, i);
        StorageSet both = sets[flow.sources[0]->id] | sets[flow.sources[1]->id];
        for (int name = 0; name < COUNT_OF(flow.names); name++)
            grew |= include(sets, flow.names[name], both);
    }
    return grew;
}

static bool propagate(StorageSet *sets, const IrOp *op) {
    if (op_has_flow(op))
        return propagate_flows(sets, op);
    StorageSet sources = 0;
    for (int i = 0; i < op->operand_count; i++)
        sources |= sets[op->operands[i]->id];
    bool from_nothing = op->operand_count == 0 || op->block_count > 0 || op->code == IR_LOAD ||
                        (op->code == IR_BITCAST && !op->operands[0]->type.pointer);
    bool grew = false;
    for (int i = 0; i < op->result_count; i++)
        grew |= include(sets, op->results[i], from_nothing ? UINT64_MAX : sources);
    return grew;
}

bool origins_find(Arena *arena, const IrFunction *function, Arguments arguments, Origins *origins,
                  Error *error) {
    const IrBlock *body = function->body;
    StorageSet *sets = ARENA_ARRAY(arena, StorageSet, function->value_count);
    *origins = (Origins){sets, ARENA_ARRAY(arena, const Tensor *, body->argument_count), 0};
    for (int i = 0; i < body->argument_count; i++) {
        const Parameter *parameter = &function->parameters[i];
        Argument leaf;
        if (!parameter->pointer)
            continue;
        if (!arguments_resolve(arguments, parameter->name, &leaf) || !leaf.tensor)
            return fail(error, ERROR_INPUT, "argument '%s' must be a tensor", parameter->name);
        origins->tensors[i] = leaf.tensor;
        sets[body->arguments[i]->id] = storage_set_of(leaf.tensor->storage);
    }
    for (bool grew = true; grew;) {
        grew = false;
        IR_WALK (op, body) {
            grew |= propagate(sets, op);
            if (op_writes(op))
                origins->written |= sets[op->operands[0]->id];
        }
    }
    return true;
}
