// tl.map_elementwise. The function is lowered for scalars, in a block that is then thrown away, and
// each of its operations is rebuilt for whole tiles. Both arms of a branch run, and a loop goes on
// while any element is still in it; a mask says which elements are.
#include "compiler/frontend/builtins.h"

typedef struct {
    Lowering *self;
    IrType shape;
    IrValue **tiles; // by the id of a scalar
} Mapping;

static bool map_block(Mapping *map, const IrBlock *block, IrValue *active);

static IrValue *tile_of(Mapping *map, IrValue *scalar) {
    IrValue *tile = map->tiles[scalar->id];
    return tile ? tile : lower_broadcast_to(map->self, scalar, map->shape);
}

static IrValue *both(Mapping *map, IrValue *left, IrValue *right) {
    return ir_binary(&map->self->builder, IR_AND, left, right);
}

static void map_plain(Mapping *map, const IrOp *op, IrValue *active) {
    Lowering *self = map->self;
    IrValues operands = {0};
    for (int i = 0; i < op->operand_count; i++)
        LIST_PUSH(self->arena, &operands, tile_of(map, op->operands[i]));
    IrType *types = ARENA_ARRAY(self->arena, IrType, op->result_count);
    for (int i = 0; i < op->result_count; i++)
        types[i] = ir_with_shape(op->results[i]->type, operands.count ? map->shape.rank : 0,
                                 map->shape.shape);
    if (op->code == IR_LOAD && operands.count == 1) {
        LIST_PUSH(self->arena, &operands, active);
        LIST_PUSH(self->arena, &operands, ir_constant(&self->builder, types[0], 0));
    } else if (op->code == IR_LOAD) {
        operands.items[1] = both(map, operands.items[1], active);
    } else if (op->code == IR_ASSERT) {
        operands.items[0] = ir_select(&self->builder, active, operands.items[0],
                                      ir_constant(&self->builder, active->type, 1));
    }
    IrOp *copy =
        ir_build(&self->builder, op->code, operands.items, operands.count, types, op->result_count);
    copy->attributes = op->attributes;
    copy->location = op->location;
    for (int i = 0; i < op->result_count; i++)
        map->tiles[op->results[i]->id] = lower_broadcast_to(self, copy->results[i], map->shape);
}

static bool map_branch(Mapping *map, const IrOp *op, IrValue *active) {
    IrBuilder *builder = &map->self->builder;
    IrValue *condition = tile_of(map, op->operands[0]);
    IrValue *taken = both(map, active, condition);
    TRY(map_block(map, op->blocks[0], taken) &&
        map_block(map, op->blocks[1], ir_binary(builder, IR_XOR, active, taken)));
    for (int i = 0; i < op->result_count; i++) {
        IrValue *first = tile_of(map, op->blocks[0]->last->operands[i]);
        IrValue *second = tile_of(map, op->blocks[1]->last->operands[i]);
        map->tiles[op->results[i]->id] = ir_select(builder, condition, first, second);
    }
    return true;
}

static void bind_arguments(Mapping *map, const IrBlock *block, IrValue *const *tiles) {
    for (int i = 0; i < block->argument_count; i++)
        map->tiles[block->arguments[i]->id] = tiles[i];
}

// Which of the active elements go round once more. A `for` carries its index first.
static IrValue *still_active(Mapping *map, const IrOp *loop, IrValue *const *carried,
                             IrValue *active) {
    if (loop->code == IR_FOR)
        return both(map, active,
                    lower_compare(map->self, IR_LESS, carried[0], tile_of(map, loop->operands[1])));
    bind_arguments(map, loop->blocks[0], carried);
    if (!map_block(map, loop->blocks[0], active))
        return NULL;
    return both(map, active, tile_of(map, loop->blocks[0]->last->operands[0]));
}

static bool map_round(Mapping *map, const IrOp *loop, IrBlock *round) {
    Lowering *self = map->self;
    const IrBlock *body = loop->blocks[loop->block_count - 1];
    int count = body->argument_count, has_index = loop->code == IR_FOR;
    IrValue *active = round->arguments[count];
    self->builder.block = round;
    bind_arguments(map, body, round->arguments);
    TRY(map_block(map, body, active));
    IrValue **next = ARENA_ARRAY(self->arena, IrValue *, count + 1);
    for (int i = 0; i < count; i++) {
        IrValue *value = i < has_index ? lower_arithmetic(self, IR_ADD, round->arguments[0],
                                                          tile_of(map, loop->operands[2]))
                                       : tile_of(map, body->last->operands[i - has_index]);
        next[i] = ir_select(&self->builder, active, value, round->arguments[i]);
    }
    next[count] = still_active(map, loop, next, active);
    return next[count] && lower_yield(self, round, next, count + 1);
}

static bool map_loop(Mapping *map, const IrOp *loop, IrValue *active) {
    Lowering *self = map->self;
    IrFunction *function = self->builder.function;
    IrValues carried = {0};
    for (int i = 0; i < loop->operand_count; i++)
        if (loop->code != IR_FOR || (i != 1 && i != 2))
            LIST_PUSH(self->arena, &carried, tile_of(map, loop->operands[i]));
    int count = carried.count;
    active = still_active(map, loop, carried.items, active);
    LIST_PUSH(self->arena, &carried, active);
    IrOp *op = lower_structure(self, IR_WHILE, carried.items, carried.count);
    TRY(op);
    for (int i = 0; i < carried.count; i++) {
        ir_add_result(function, op, carried.items[i]->type);
        ir_add_argument(function, op->blocks[0], carried.items[i]->type);
        ir_add_argument(function, op->blocks[1], carried.items[i]->type);
    }
    self->builder.block = op->blocks[0];
    PyValue *flags = value_of(self, op->blocks[0]->arguments[count]);
    IrValue *any =
        lower_condition(self, lower_builtin(self, "max", (PyCall){.values = &flags, .count = 1}));
    TRY(any && lower_yield(self, op->blocks[0], &any, 1) && map_round(map, loop, op->blocks[1]));
    self->builder.block = op->parent;
    for (int i = 0; i < loop->result_count; i++)
        map->tiles[loop->results[i]->id] = op->results[count - loop->result_count + i];
    return true;
}

static bool map_block(Mapping *map, const IrBlock *block, IrValue *active) {
    for (const IrOp *op = block->first; op && op->code != IR_YIELD; op = op->next) {
        bool is_scalar = true;
        for (int i = 0; i < op->result_count; i++)
            is_scalar &= op->results[i]->type.rank == 0;
        if (!is_scalar || (ir_opcode_traits(op->code) & IR_TRAIT_EFFECT && op->code != IR_ASSERT))
            return lower_fail(map->self,
                              "the function of tl.map_elementwise works on scalars and "
                              "writes no memory, but line %d has `%s`",
                              op->location.line, ir_opcode_name(op->code));
        if (op->code == IR_HINT)
            map->tiles[op->results[0]->id] = tile_of(map, op->operands[0]);
        else if (op->block_count)
            TRY((op->code == IR_IF ? map_branch : map_loop)(map, op, active));
        else
            map_plain(map, op, active);
    }
    return !map->self->failed;
}

// Which elements share a pack is unspecified, so each is packed with copies of itself.
PyValue *lower_map(Lowering *self, const Invocation *call) {
    enum { MAX_PACK = 64 };
    PyValues given = lower_items(self, call->at[1]);
    int pack = call->at[2] ? lower_integer(self, call->at[2], "pack") : 1;
    if (!given.count || pack < 1 || pack > MAX_PACK)
        return lower_fail(self, "tl.map_elementwise needs a tile, and a pack of 1 to %d", MAX_PACK);
    IrValue **inputs = ARENA_ARRAY(self->arena, IrValue *, given.count);
    for (int i = 0; i < given.count; i++)
        inputs[i] = lower_tensor(self, given.items[i]);
    if (!lower_broadcast(self, inputs, given.count))
        return NULL;
    IrValue *active = ir_constant(&self->builder, ir_with_dtype(inputs[0]->type, DTYPE_BOOL), 1);
    IrOp *holder = lower_structure(self, IR_FOR, NULL, 0);
    if (!holder)
        return NULL;
    IrBlock *block = self->builder.block = holder->blocks[0];
    PyValues scalars = {0};
    for (int i = 0; i < given.count; i++) {
        IrValue *scalar =
            ir_add_argument(self->builder.function, block, ir_element_type(inputs[i]->type));
        for (int k = 0; k < pack; k++)
            LIST_PUSH(self->arena, &scalars, value_of(self, scalar));
    }
    PyValue *returned = lower_decay(
        self, lower_call(self, call->at[0], (PyCall){scalars.items, NULL, scalars.count}));
    self->builder.block = holder->parent;
    ir_remove(holder);
    Mapping map = {self, inputs[0]->type,
                   ARENA_ARRAY(self->arena, IrValue *, self->builder.function->value_count)};
    bind_arguments(&map, block, inputs);
    if (self->failed || !map_block(&map, block, active))
        return NULL;
    PyValues items = lower_items(self, returned);
    IrValues results = {0};
    for (int i = 0; i < items.count; i += pack) {
        if (!value_tensor(items.items[i]) || items.count % pack)
            return lower_fail(self, "the function of tl.map_elementwise must return whole packs "
                                    "of scalars");
        LIST_PUSH(self->arena, &results, tile_of(&map, value_tensor(items.items[i])));
    }
    return results.count == 1 ? value_of(self, results.items[0])
                              : value_of_all(self, results.items, results.count);
}
