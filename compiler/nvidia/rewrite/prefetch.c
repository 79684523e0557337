// Issues a loop's loads one iteration early, into registers.
//
//     for i in range(a, b, s):            next = load(p(a), a < b)
//         x = load(p(i))          ->      for i in range(a, b, s):
//                                             x, next = next, load(p(i + s), i + s < b)
//
// Pipeline stages hold only what feeds dots. Every other load waits out the whole latency of memory
// in each iteration, unless the SM has other blocks to run. Registers take any load: scalars, rows
// of odd length, masks with any `other`. What they cost in occupancy is for the tuner to weigh.
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

typedef LIST(IrOp *) Ops;

static bool is_in(const IrOp *loop, const IrValue *value) {
    return (value->op ? value->op->parent : value->block) == loop->blocks[0];
}

// The parameter that a pointer is an offset from; NULL if that is not plain.
static const IrValue *base_of(const IrValue *pointer) {
    const IrOp *op = pointer->op;
    if (op) {
        bool offsets = op->operand_count && op->operands[0]->type.pointer && !op->block_count &&
                       op->code != IR_LOAD && op->code != IR_JOIN && op->code != IR_ASSEMBLY;
        return offsets ? base_of(op->operands[0]) : NULL;
    }
    const IrOp *loop = pointer->block->owner;
    if (!loop || loop->code != IR_FOR)
        return loop ? NULL : pointer;
    const IrValue *next = pointer->block->last->operands[pointer->index - 1];
    while (rewrite_made_by(next, IR_POINTER_ADD))
        next = next->op->operands[0];
    return next == pointer ? base_of(loop->operands[2 + pointer->index]) : NULL;
}

static bool is_unwritten(const IrOp *loop, const IrOp *load) {
    const IrValue *base = base_of(load->operands[0]);
    IR_WALK (op, loop->blocks[0]) {
        if (op->code != IR_STORE && op->code != IR_ATOMIC)
            continue;
        const IrValue *written = base_of(op->operands[0]);
        TRY(base && written && base != written);
    }
    return true;
}

typedef struct {
    const IrOp *loop;
    bool *seen[2]; // by id: for this iteration, and for the next
} Slice;

// Whether `value` can be had at the start of an iteration: that iteration's own, or the next one's.
static bool is_early(const Slice *slice, const IrValue *value, bool of_next) {
    const IrOp *op = value->op;
    if (!is_in(slice->loop, value) || slice->seen[of_next][value->id])
        return true;
    if (!op)
        return !of_next || value->index == 0 ||
               is_early(slice, value->block->last->operands[value->index - 1], false);
    TRY(op->code == IR_LOAD ? of_next && is_unwritten(slice->loop, op)
                            : ir_is_pure(op) && !op->block_count && op->code != IR_DOT);
    for (int i = 0; i < op->operand_count; i++)
        TRY(is_early(slice, op->operands[i], of_next));
    return slice->seen[of_next][value->id] = true;
}

// Marks the values of the loop's body that `value` is made from, up to dots.
static void mark_sources(const IrOp *loop, const IrValue *value, bool *marked) {
    if (!value->op || !is_in(loop, value) || marked[value->id] || value->op->code == IR_DOT)
        return;
    marked[value->id] = true;
    for (int i = 0; i < value->op->operand_count; i++)
        mark_sources(loop, value->op->operands[i], marked);
}

static bool may_run_early(const IrOp *loop) {
    TRY(loop->code == IR_FOR && !loop->attributes.stages);
    IR_WALK (op, loop->blocks[0]) {
        TRY(op->code != IR_FOR && op->code != IR_WHILE && !op->attributes.is_volatile);
        TRY(op->code != IR_BARRIER && op->code != IR_COMPARE_AND_SWAP);
        TRY(op->code != IR_ATOMIC || op->attributes.memory_order == IR_RELAXED);
    }
    return true;
}

// The loads that give data, or those that give other loads' addresses. A loop with dots keeps its
// addresses and the dots' operands, which are for its pipeline.
static Ops early_loads(const IrFunction *function, const IrOp *loop, bool addresses) {
    Ops loads = {0};
    if (!may_run_early(loop))
        return loads;
    bool *marks[4], has_dots = false;
    for (int i = 0; i < COUNT_OF(marks); i++)
        marks[i] = ARENA_ARRAY(function->arena, bool, function->value_count);
    bool *is_address = marks[0], *feeds_dot = marks[1];
    Slice slice = {loop, {marks[2], marks[3]}};
    IR_WALK (op, loop->blocks[0]) {
        has_dots |= op->code == IR_DOT;
        for (int i = 0; (op->code == IR_LOAD || op->code == IR_DOT) && i < 2; i++)
            if (i < op->operand_count)
                mark_sources(loop, op->operands[i], op->code == IR_DOT ? feeds_dot : is_address);
    }
    for (IrOp *op = loop->blocks[0]->first; op && !(has_dots && addresses); op = op->next) {
        const IrValue *value = op->code == IR_LOAD ? op->results[0] : NULL;
        if (value && is_address[value->id] == addresses &&
            !(feeds_dot[value->id] && value->type.rank) && is_early(&slice, value, true))
            LIST_PUSH(function->arena, &loads, op);
    }
    return loads;
}

bool may_prefetch(const IrFunction *function) {
    IR_WALK (op, function->body)
        if (early_loads(function, op, false).count)
            return true;
    return false;
}

// Copies of the body's values, for one iteration.
typedef struct Iteration {
    const IrOp *loop;
    IrBuilder *builder;
    IrValue **copies;
    IrValue *exists;          // whether the loop gets that far; NULL for the running iteration
    struct Iteration *before; // which gives the carried values, unless they are in `copies`
} Iteration;

static void mask_load(IrBuilder *builder, IrOp *load, IrValue *exists) {
    builder->before = load;
    IrValue *mask = ir_spread(builder, exists, load->results[0]->type);
    if (ir_memory_mask(load)) {
        load->operands[1] = ir_binary(builder, IR_AND, load->operands[1], mask);
        return;
    }
    ir_add_operand(builder->function, load, mask);
    ir_add_operand(builder->function, load, ir_constant(builder, load->results[0]->type, 0));
}

static IrValue *value_in(Iteration *iteration, IrValue *value) {
    if (!is_in(iteration->loop, value))
        return value;
    IrValue **copy = &iteration->copies[value->id];
    if (*copy)
        return *copy;
    if (!value->op)
        return *copy = iteration->before ? value_in(iteration->before,
                                                    value->block->last->operands[value->index - 1])
                                         : value;
    for (int i = 0; i < value->op->operand_count; i++)
        value_in(iteration, value->op->operands[i]);
    IrOp *clone = ir_clone(iteration->builder, value->op, iteration->copies);
    IrBuilder builder = *iteration->builder;
    if (clone->code == IR_LOAD)
        mask_load(&builder, clone, iteration->exists);
    return *copy;
}

static Iteration iteration_create(const IrOp *loop, IrBuilder *builder) {
    const IrFunction *function = builder->function;
    return (Iteration){.loop = loop,
                       .builder = builder,
                       .copies = ARENA_ARRAY(function->arena, IrValue *, function->value_count)};
}

static void prefetch(IrFunction *function, IrOp *loop, Ops loads) {
    IrBlock *body = loop->blocks[0];
    IrValue *index = body->arguments[0], *limit = loop->operands[1], *step = loop->operands[2];
    IrBuilder outside = ir_builder_before(function, loop);
    IrBuilder inside = ir_builder_before(function, body->first);
    Iteration first = iteration_create(loop, &outside), running = iteration_create(loop, &inside);
    Iteration next = iteration_create(loop, &inside);
    for (int i = 0; i < body->argument_count; i++)
        first.copies[body->arguments[i]->id] = loop->operands[i ? 2 + i : 0];
    first.exists = ir_compare(&outside, IR_LESS, loop->operands[0], limit);
    next.before = &running;
    next.copies[index->id] = ir_binary(&inside, IR_ADD, index, step);
    next.exists = ir_compare(&inside, IR_LESS, next.copies[index->id], limit);
    for (int i = 0; i < loads.count; i++) {
        IrValue *loaded = loads.items[i]->results[0];
        ir_add_operand(function, loop, value_in(&first, loaded));
        ir_add_operand(function, body->last, value_in(&next, loaded));
        ir_add_result(function, loop, loaded->type);
        loaded->replacement = ir_add_argument(function, body, loaded->type);
    }
    for (int i = 0; i < loads.count; i++)
        ir_remove(loads.items[i]);
    ir_apply_replacements(function);
}

// The early copy of a load that gives addresses is then itself made an iteration earlier.
void rewrite_prefetch(IrFunction *function) {
    for (int addresses = 0; addresses < 2; addresses++) {
        IR_WALK (op, function->body) {
            Ops loads = early_loads(function, op, addresses);
            if (loads.count)
                prefetch(function, op, loads);
        }
        pass_remove_dead_code(function);
    }
}
