// Creates operations, and edits the lists that hold them.
#include "compiler/ir/ir.h"

#include <string.h>

// These arrays are short and passes resize them freely, so they keep no capacity.
static void *with_room(Arena *arena, const void *items, int count, size_t item_bytes) {
    void *larger = arena_allocate(arena, (size_t)(count + 1) * item_bytes);
    if (count)
        memcpy(larger, items, (size_t)count * item_bytes);
    return larger;
}

static void append_value(Arena *arena, IrValue ***values, int *count, IrValue *value) {
    *values = (IrValue **)with_room(arena, (const void *)*values, *count, sizeof(IrValue *));
    (*values)[(*count)++] = value;
}

static IrValue *new_value(IrFunction *function, IrType type, int index) {
    IrValue *value = ARENA_NEW(function->arena, IrValue);
    *value = (IrValue){.type = type, .id = function->value_count++, .index = index};
    return value;
}

IrFunction *ir_function_create(Arena *arena, const char *name) {
    IrFunction *function = ARENA_NEW(arena, IrFunction);
    function->arena = arena;
    function->name = arena_string(arena, name);
    function->body = ARENA_NEW(arena, IrBlock);
    return function;
}

IrValue *ir_add_parameter(IrFunction *function, Parameter parameter) {
    int count = function->body->argument_count;
    function->parameters =
        with_room(function->arena, function->parameters, count, sizeof(Parameter));
    parameter.name = arena_string(function->arena, parameter.name);
    if (parameter.divisor < 1)
        parameter.divisor = 1;
    function->parameters[count] = parameter;
    IrType type = {.dtype = parameter.dtype, .pointer = parameter.pointer};
    return ir_add_argument(function, function->body, type);
}

IrBuilder ir_builder_before(IrFunction *function, IrOp *op) {
    return (IrBuilder){function, op->parent, op, op->location};
}

IrBuilder ir_builder_at_end(IrFunction *function, IrBlock *block, IrLocation location) {
    return (IrBuilder){function, block, NULL, location};
}

static void insert(IrBuilder *builder, IrOp *op) {
    IrBlock *block = builder->block;
    op->parent = block;
    op->next = builder->before;
    op->previous = op->next ? op->next->previous : block->last;
    *(op->previous ? &op->previous->next : &block->first) = op;
    *(op->next ? &op->next->previous : &block->last) = op;
}

// The operation keeps its own links, so that a walk standing on it can go on.
void ir_remove(IrOp *op) {
    IrOp **incoming = op->previous ? &op->previous->next : &op->parent->first;
    if (*incoming != op)
        return;
    *incoming = op->next;
    *(op->next ? &op->next->previous : &op->parent->last) = op->previous;
}

void ir_move(IrBuilder *builder, IrOp *op) {
    if (builder->before == op)
        return;
    ir_remove(op);
    insert(builder, op);
}

IrOp *ir_build(IrBuilder *builder, IrOpcode code, IrValue *const *operands, int operand_count,
               const IrType *result_types, int result_count) {
    Arena *arena = builder->function->arena;
    IrOp *op = ARENA_NEW(arena, IrOp);
    op->code = code;
    op->location = builder->location;
    op->operands = ARENA_ARRAY(arena, IrValue *, operand_count);
    op->operand_count = operand_count;
    for (int i = 0; i < operand_count; i++)
        op->operands[i] = operands[i];
    op->results = ARENA_ARRAY(arena, IrValue *, result_count);
    op->result_count = result_count;
    for (int i = 0; i < result_count; i++) {
        op->results[i] = new_value(builder->function, result_types[i], i);
        op->results[i]->op = op;
    }
    insert(builder, op);
    return op;
}

IrValue *ir_build_value(IrBuilder *builder, IrOpcode code, IrType type, IrValue *const *operands,
                        int operand_count) {
    return ir_build(builder, code, operands, operand_count, &type, 1)->results[0];
}

IrValue *ir_constant(IrBuilder *builder, IrType type, uint64_t bits) {
    IrValue *scalar = ir_build_value(builder, IR_CONSTANT, ir_element_type(type), NULL, 0);
    scalar->op->attributes.bits = bits;
    return ir_spread(builder, scalar, type);
}

IrValue *ir_integer(IrBuilder *builder, IrType type, int64_t value) {
    if (type.pointer)
        return ir_constant(builder, type, (uint64_t)value);
    if (dtype_is_float(type.dtype))
        return ir_float(builder, type, (double)value);
    return ir_constant(builder, type, dtype_from_integer(type.dtype, value));
}

IrValue *ir_float(IrBuilder *builder, IrType type, double value) {
    return ir_constant(builder, type, dtype_from_double(type.dtype, value));
}

IrValue *ir_unary(IrBuilder *builder, IrOpcode code, IrType type, IrValue *operand) {
    return ir_build_value(builder, code, type, &operand, 1);
}

IrValue *ir_binary(IrBuilder *builder, IrOpcode code, IrValue *left, IrValue *right) {
    return ir_build_value(builder, code, left->type, (IrValue *[]){left, right}, 2);
}

IrValue *ir_compare(IrBuilder *builder, IrPredicate predicate, IrValue *left, IrValue *right) {
    IrType type = ir_with_dtype(left->type, DTYPE_BOOL);
    IrValue *result = ir_build_value(builder, IR_COMPARE, type, (IrValue *[]){left, right}, 2);
    result->op->attributes.predicate = predicate;
    return result;
}

IrValue *ir_select(IrBuilder *builder, IrValue *condition, IrValue *if_true, IrValue *if_false) {
    IrValue *operands[] = {condition, if_true, if_false};
    return ir_build_value(builder, IR_SELECT, if_true->type, operands, 3);
}

IrValue *ir_cast(IrBuilder *builder, IrValue *value, DType dtype) {
    if (value->type.dtype == dtype)
        return value;
    return ir_unary(builder, IR_CAST, ir_with_dtype(value->type, dtype), value);
}

IrValue *ir_spread(IrBuilder *builder, IrValue *value, IrType like) {
    if (ir_same_shape(value->type, like))
        return value;
    IrType type = ir_with_shape(value->type, like.rank, like.shape);
    return ir_unary(builder, value->type.rank ? IR_BROADCAST : IR_SPLAT, type, value);
}

IrBlock *ir_add_block(IrFunction *function, IrOp *op) {
    IrBlock *block = ARENA_NEW(function->arena, IrBlock);
    block->owner = op;
    op->blocks[op->block_count++] = block;
    return block;
}

IrValue *ir_add_argument(IrFunction *function, IrBlock *block, IrType type) {
    IrValue *value = new_value(function, type, block->argument_count);
    value->block = block;
    append_value(function->arena, &block->arguments, &block->argument_count, value);
    return value;
}

IrValue *ir_add_result(IrFunction *function, IrOp *op, IrType type) {
    IrValue *value = new_value(function, type, op->result_count);
    value->op = op;
    append_value(function->arena, &op->results, &op->result_count, value);
    return value;
}

void ir_add_operand(IrFunction *function, IrOp *op, IrValue *operand) {
    append_value(function->arena, &op->operands, &op->operand_count, operand);
}

static bool only_chooses_scalars(const IrOp *op) {
    for (int i = 0; i < op->result_count; i++)
        TRY(op->results[i]->type.rank == 0);
    for (int b = 0; b < 2; b++)
        for (const IrOp *inner = op->blocks[b]->first; inner->next; inner = inner->next)
            TRY(inner->code == IR_CONSTANT ||
                (ir_is_elementwise(inner->code) && inner->code != IR_HINT &&
                 inner->results[0]->type.rank == 0));
    return true;
}

bool ir_replace_by_selects(IrFunction *function, IrOp *op) {
    TRY(only_chooses_scalars(op));
    IrBuilder builder = ir_builder_before(function, op);
    for (int b = 0; b < 2; b++)
        while (op->blocks[b]->first->next)
            ir_move(&builder, op->blocks[b]->first);
    for (int i = 0; i < op->result_count; i++)
        op->results[i]->replacement =
            ir_select(&builder, op->operands[0], op->blocks[0]->last->operands[i],
                      op->blocks[1]->last->operands[i]);
    ir_remove(op);
    return true;
}

void ir_apply_replacements(IrFunction *function) {
    IR_WALK (op, function->body) {
        for (int i = 0; i < op->operand_count; i++)
            while (op->operands[i]->replacement)
                op->operands[i] = op->operands[i]->replacement;
    }
}

static void clone_block(IrFunction *function, const IrBlock *from, IrBlock *to, IrValue **map) {
    IrBuilder builder = {.function = function, .block = to};
    for (const IrOp *op = from->first; op; op = op->next)
        ir_clone(&builder, op, map);
}

IrValue *ir_mapped(IrValue *const *map, IrValue *value) {
    return map[value->id] ? map[value->id] : value;
}

IrOp *ir_clone(IrBuilder *builder, const IrOp *op, IrValue **map) {
    IrFunction *function = builder->function;
    IrOp *copy = ir_build(builder, op->code, op->operands, op->operand_count, NULL, 0);
    copy->attributes = op->attributes;
    copy->location = op->location;
    for (int i = 0; i < op->operand_count; i++)
        copy->operands[i] = ir_mapped(map, op->operands[i]);
    for (int b = 0; b < op->block_count; b++) {
        const IrBlock *from = op->blocks[b];
        IrBlock *to = ir_add_block(function, copy);
        for (int i = 0; i < from->argument_count; i++)
            map[from->arguments[i]->id] = ir_add_argument(function, to, from->arguments[i]->type);
        clone_block(function, from, to, map);
    }
    for (int i = 0; i < op->result_count; i++)
        map[op->results[i]->id] = ir_add_result(function, copy, op->results[i]->type);
    return copy;
}

IrFunction *ir_function_clone(Arena *arena, const IrFunction *function) {
    IrFunction *copy = ir_function_create(arena, function->name);
    copy->options = function->options;
    IrValue **map = ARENA_ARRAY(arena, IrValue *, function->value_count);
    for (int i = 0; i < function->body->argument_count; i++)
        map[function->body->arguments[i]->id] = ir_add_parameter(copy, function->parameters[i]);
    clone_block(copy, function->body, copy->body, map);
    IR_WALK (op, copy->body) {
        IrAttributes *attributes = &op->attributes;
        if (attributes->text)
            attributes->text = arena_string(arena, attributes->text);
        if (attributes->constraints)
            attributes->constraints = arena_string(arena, attributes->constraints);
    }
    return copy;
}
