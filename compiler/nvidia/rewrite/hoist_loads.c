// Moves loads up past the arithmetic and the reductions before them, so that they wait for memory
// together. ptxas moves no load past a reduction's barrier.
#include "compiler/nvidia/layout/shared_layout.h"
#include "compiler/nvidia/rewrite/rewrite.h"

// Marks are by id, for the values that are defined above the place where loads go.
static bool can_move(const IrBlock *block, const IrValue *value, bool *is_movable) {
    const IrOp *op = value->op;
    if (!op || op->parent != block || is_movable[value->id])
        return true;
    TRY(ir_is_pure(op) && !op->block_count && op->code != IR_GATHER && op->code != IR_HISTOGRAM);
    for (int i = 0; i < op->operand_count; i++)
        TRY(can_move(block, op->operands[i], is_movable));
    return is_movable[value->id] = true;
}

static void mark_results(const IrOp *op, bool *marks) {
    for (int i = 0; i < op->result_count; i++)
        marks[op->results[i]->id] = true;
}

// Moves `op`, and first what it needs, to the builder's place, which stays below them.
static void move_up(IrBuilder *builder, IrOp *op, bool *is_above) {
    if (!op || op->parent != builder->block || is_above[op->results[0]->id])
        return;
    for (int i = 0; i < op->operand_count; i++)
        move_up(builder, op->operands[i]->op, is_above);
    if (op == builder->before)
        builder->before = op->next;
    else
        ir_move(builder, op);
    mark_results(op, is_above);
}

static bool stops_loads(const IrOp *op) {
    return op->code == IR_LOAD ? op->attributes.is_volatile
                               : !ir_is_pure(op) || op->code == IR_FOR || op->code == IR_WHILE;
}

static void hoist_in(IrFunction *function, IrBlock *block, bool *is_above, bool *is_movable) {
    IrBuilder builder = {function, block, block->first, {0}};
    for (IrOp *op = block->first, *next; op; op = next) {
        next = op->next;
        for (int i = 0; i < op->block_count; i++)
            hoist_in(function, op->blocks[i], is_above, is_movable);
        if (stops_loads(op)) {
            for (; builder.before != next; builder.before = builder.before->next) {
                mark_results(builder.before, is_above);
                mark_results(builder.before, is_movable);
            }
            continue;
        }
        bool moves = op->code == IR_LOAD;
        for (int i = 0; moves && i < op->operand_count; i++)
            moves = can_move(block, op->operands[i], is_movable);
        if (moves) {
            move_up(&builder, op, is_above);
            mark_results(op, is_movable);
        }
    }
}

bool may_hoist_loads(const IrFunction *function, int warps) {
    int64_t bytes = 0;
    int loads = 0;
    IR_WALK (op, function->body) {
        if (op->code != IR_LOAD)
            continue;
        loads++;
        bytes += (int64_t)ir_element_count(op->results[0]->type) *
                 dtype_bytes(op->results[0]->type.dtype);
    }
    return loads > 1 || bytes > (int64_t)warps * WARP_THREADS * CHUNK_BYTES;
}

void rewrite_hoist_loads_in(IrFunction *function, IrBlock *block) {
    hoist_in(function, block, ARENA_ARRAY(function->arena, bool, function->value_count),
             ARENA_ARRAY(function->arena, bool, function->value_count));
}

void rewrite_hoist_loads(IrFunction *function) {
    IR_WALK (op, function->body)
        if (op->code == IR_DOT)
            return;
    rewrite_hoist_loads_in(function, function->body);
}
