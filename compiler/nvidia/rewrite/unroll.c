// Unrolls loops that only read and accumulate, if a thread loads little in each iteration.
//
// Such a loop waits out the whole latency of memory for a word or two. Unrolled, with its loads
// first, it waits once for several iterations. The iterations that do not fill a round run before
// the loop, and so does the first round if the body branches: Welford's update tests for the first
// iteration, and that test then folds away. The order of the arithmetic stays as it was.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/rewrite.h"

// For each thread, in one round.
enum { MOST_LOADED_WORDS = 16, MOST_OPERATIONS = 1024 };

// An SM holds few such blocks, and a few more registers would cost it one of them.
enum { LARGE_BLOCK_THREADS = 512 };

typedef struct {
    int64_t first, step, trips;
} Count;

static bool count_trips(const IrOp *loop, Count *count) {
    int64_t limit = 0;
    TRY(loop->code == IR_FOR && !loop->attributes.stages);
    TRY(rewrite_integer_constant(loop->operands[0], &count->first) &&
        rewrite_integer_constant(loop->operands[1], &limit) &&
        rewrite_integer_constant(loop->operands[2], &count->step));
    TRY(dtype_bits(loop->operands[0]->type.dtype) >= 32 && count->first >= 0 &&
        count->first < limit && limit < INT32_MAX / 2 && count->step > 0 && count->step < limit);
    count->trips = (limit - count->first + count->step - 1) / count->step;
    return true;
}

static bool only_accumulates(const IrOp *op) {
    if (op->code == IR_LOAD)
        return !op->attributes.is_volatile;
    return ir_is_elementwise(op->code) || is_view(op->code) || op->code == IR_CONSTANT ||
           op->code == IR_RANGE || op->code == IR_IF || op->code == IR_YIELD;
}

// How many iterations make a round; under 2 if the loop is to be left alone.
static int unroll_factor(const IrOp *loop, int threads) {
    int words = 0, operations = 0;
    IR_WALK (op, loop->blocks[0]) {
        TRY(only_accumulates(op) && (op->code != IR_LOAD || op->parent->owner == loop));
        if (!op->result_count || is_view(op->code) || op->code == IR_CONSTANT)
            continue;
        IrType type = op->results[0]->type;
        int elements = (ir_element_count(type) + threads - 1) / threads;
        operations += elements;
        if (op->code == IR_LOAD)
            words += (elements * stored_bytes(type) + WORD_BYTES - 1) / WORD_BYTES;
    }
    int factor = 1, most_words = MOST_LOADED_WORDS / (threads >= LARGE_BLOCK_THREADS ? 2 : 1);
    while (words && 2 * factor * words <= most_words && 2 * factor * operations <= MOST_OPERATIONS)
        factor *= 2;
    return factor;
}

static bool branches(const IrOp *loop) {
    IR_WALK (op, loop->blocks[0])
        if (op->code == IR_IF)
            return true;
    return false;
}

// Makes `loop` run the iterations of `count`, which are a multiple of `factor`, in rounds.
static void unroll(IrFunction *function, IrOp *loop, Count count, int factor) {
    IrBlock *body = loop->blocks[0];
    IrOp *yield = body->last;
    const IrOp *end = yield->previous;
    IrValue *index = body->arguments[0];
    IrValue **yielded = arena_copy(function->arena, yield->operands,
                                   sizeof(IrValue *) * (size_t)yield->operand_count);
    IrBuilder builder = ir_builder_before(function, yield);
    int value_count = function->value_count;
    for (int copy = 1; copy < factor; copy++) {
        IrValue **map = ARENA_ARRAY(function->arena, IrValue *, value_count);
        map[index->id] = ir_binary(&builder, IR_ADD, index,
                                   ir_integer(&builder, index->type, copy * count.step));
        for (int i = 0; i < yield->operand_count; i++)
            map[body->arguments[1 + i]->id] = yield->operands[i];
        for (const IrOp *op = body->first; op; op = op == end ? NULL : op->next)
            ir_clone(&builder, op, map);
        for (int i = 0; i < yield->operand_count; i++)
            yield->operands[i] = ir_mapped(map, yielded[i]);
    }
    // The tightest limit lets the index's range decide the masks, as it did before.
    int64_t last = count.first + (count.trips - factor) * count.step;
    builder = ir_builder_before(function, loop);
    loop->operands[0] = ir_integer(&builder, index->type, count.first);
    loop->operands[1] = ir_integer(&builder, index->type, last + 1);
    loop->operands[2] = ir_integer(&builder, index->type, factor * count.step);
    rewrite_hoist_loads_in(function, body);
}

// Moves the first `trips` iterations to a loop of one round, which folding then inlines.
static void peel(IrFunction *function, IrOp *loop, Count *count, int trips) {
    IrBuilder builder = ir_builder_before(function, loop);
    IrOp *front =
        ir_clone(&builder, loop, ARENA_ARRAY(function->arena, IrValue *, function->value_count));
    unroll(function, front, (Count){count->first, count->step, trips}, trips);
    for (int i = 0; i < loop->result_count; i++)
        loop->operands[3 + i] = front->results[i];
    count->first += trips * count->step;
    count->trips -= trips;
}

bool rewrite_unroll(IrFunction *function, int warps) {
    bool changed = false;
    IR_WALK (loop, function->body) {
        Count count;
        int factor = count_trips(loop, &count) ? unroll_factor(loop, warps * WARP_THREADS) : 1;
        if (factor < 2)
            continue;
        factor = count.trips < factor ? (int)count.trips : factor;
        int odd = (int)(count.trips % factor);
        if (count.trips > factor && (odd || branches(loop)))
            peel(function, loop, &count, odd ? odd : factor);
        unroll(function, loop, count, factor);
        changed = true;
    }
    return changed;
}
