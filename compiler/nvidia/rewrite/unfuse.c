// Nests a loop over tiles and a loop over their depth again, where the source fused them by hand:
//
//     k = -1
//     for _ in range(steps * tiles):                  for _ in range(tiles):
//         k = where(k == steps - 1, 0, k + 1)             begin
//         if k == 0: begin                      ->        for k in range(steps):
//         work                                                work
//         if k == steps - 1: end                          end
//
// A producer runs on from one inner loop into the next anyway. Nested, the addresses come from no
// carried tile, the dot stays in flight, and TMA can store. The two counts are taken not to be both
// negative.
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/rewrite.h"

// Which of the three parts compute a value; any may repeat a pure operation.
enum { BEGIN = 1, WORK = 2, END = 4 };

typedef struct {
    IrFunction *function;
    IrOp *loop;
    IrBlock *body;
    IrValue *steps;
    IrValue *tiles;
    IrValue *counter; // k
    IrValue *top;     // steps - 1
    int count;        // of values, before any were added
    unsigned *parts;
    IrValue **restarts; // by carried value: what `begin` makes of it, or NULL
} Fused;

static bool is_integer(const IrValue *value, int64_t wanted) {
    int64_t constant = 0;
    return rewrite_integer_constant(value, &constant) && constant == wanted;
}

static bool is_sum(const IrValue *sum, const IrValue *term, int64_t amount) {
    const IrOp *op = sum->op;
    int64_t constant = 0;
    if (rewrite_integer_constant(term, &constant))
        return is_integer(sum, constant + amount);
    return op && (op->code == IR_ADD || op->code == IR_SUBTRACT) && op->operands[0] == term &&
           is_integer(op->operands[1], op->code == IR_ADD ? amount : -amount);
}

// What `condition` says that `value` equals, or NULL.
static IrValue *equated(const IrValue *condition, const IrValue *value) {
    const IrOp *splat = rewrite_made_by(condition, IR_SPLAT);
    const IrOp *op = rewrite_made_by(splat ? splat->operands[0] : condition, IR_COMPARE);
    if (!op || op->attributes.predicate != IR_EQUAL)
        return NULL;
    return op->operands[0] == value   ? op->operands[1]
           : op->operands[1] == value ? op->operands[0]
                                      : NULL;
}

static bool find_counter(Fused *fused, int slot) {
    const IrOp *length = rewrite_made_by(fused->loop->operands[1], IR_MULTIPLY);
    const IrValue *previous = fused->body->arguments[1 + slot];
    fused->counter = fused->body->last->operands[slot];
    const IrOp *wrap = rewrite_made_by(fused->counter, IR_SELECT);
    TRY(length && wrap && ir_type_equal(previous->type, length->results[0]->type) &&
        is_integer(fused->loop->operands[3 + slot], -1) && is_integer(wrap->operands[1], 0) &&
        is_sum(wrap->operands[2], previous, 1));
    fused->top = equated(wrap->operands[0], previous);
    for (int side = 0; fused->top && side < 2; side++) {
        fused->steps = length->operands[side];
        fused->tiles = length->operands[1 - side];
        if (is_sum(fused->top, fused->steps, -1))
            return !ir_is_inside(fused->top, fused->loop);
    }
    return false;
}

// BEGIN or END for a branch or a selection that does something only at that step, or else 0.
static unsigned gate_of(const Fused *fused, const IrOp *op) {
    if (!op || op->parent != fused->body ||
        !(op->code == IR_SELECT || (op->code == IR_IF && op->blocks[1]->first->code == IR_YIELD)))
        return 0;
    const IrValue *step = equated(op->operands[0], fused->counter);
    return !step ? 0 : is_integer(step, 0) ? BEGIN : step == fused->top ? END : 0;
}

// What the result of such an operation is at the other steps.
static IrValue *otherwise(const IrValue *result) {
    const IrOp *op = result->op;
    return op->code == IR_IF ? op->blocks[1]->last->operands[result->index] : op->operands[2];
}

// What the inner loop yields for a carried value.
static IrValue *inner_yield(const Fused *fused, int slot) {
    IrValue *yielded = fused->body->last->operands[slot];
    return gate_of(fused, yielded->op) == END ? otherwise(yielded) : yielded;
}

static bool need(Fused *fused, const IrValue *value, unsigned part);

static bool need_operands(Fused *fused, const IrOp *op, unsigned part) {
    for (int i = 0; i < op->operand_count; i++)
        TRY(need(fused, op->operands[i], part));
    for (int i = 0; i < op->block_count; i++)
        for (const IrOp *inner = op->blocks[i]->first; inner; inner = inner->next)
            TRY(need_operands(fused, inner, part));
    return true;
}

// False if that part has no way to get the value.
static bool need(Fused *fused, const IrValue *value, unsigned part) {
    const IrOp *op = value->op;
    if ((op ? op->parent : value->block) != fused->body || value == fused->counter ||
        (fused->parts[value->id] & part))
        return true;
    for (int i = 0; part == END && i < fused->loop->result_count; i++)
        if (inner_yield(fused, i) == value)
            return true;
    if (!op) {
        IrValue *yielded = value->index ? fused->body->last->operands[value->index - 1] : NULL;
        return yielded && yielded != fused->counter &&
               (part == BEGIN || (part == WORK && !fused->restarts[value->index - 1]));
    }
    unsigned gate = gate_of(fused, op);
    if (gate)
        return gate == part || gate == BEGIN;
    fused->parts[value->id] |= part;
    return (part == WORK || (ir_is_pure(op) && op->code != IR_DOT)) &&
           need_operands(fused, op, part);
}

// `begin` must replace carried values and hand them on, before anything else reaches memory.
static bool find_restarts(Fused *fused) {
    unsigned reached = BEGIN;
    for (const IrOp *op = fused->body->first; op != fused->body->last; op = op->next) {
        unsigned gate = gate_of(fused, op), part = gate ? gate : WORK;
        TRY(ir_is_pure(op) || part >= reached);
        reached = ir_is_pure(op) ? reached : part;
        for (int i = 0; gate == BEGIN && i < op->result_count; i++) {
            const IrValue *old = otherwise(op->results[i]);
            TRY(old->block == fused->body && old->index && !fused->restarts[old->index - 1]);
            fused->restarts[old->index - 1] = op->results[i];
        }
    }
    return true;
}

// After the last step, what `begin` made is found only in a carried value that kept it.
static bool end_finds_restarts(const Fused *fused, const IrOp *op) {
    for (int i = 0; i < op->operand_count; i++) {
        const IrValue *operand = op->operands[i];
        TRY(gate_of(fused, operand->op) != BEGIN ||
            inner_yield(fused, otherwise(operand)->index - 1) == operand);
    }
    return true;
}

static bool belongs_to(const Fused *fused, const IrOp *op, unsigned part) {
    unsigned gate = gate_of(fused, op), parts = gate || ir_is_pure(op) ? gate : WORK;
    for (int i = 0; i < op->result_count; i++)
        parts |= fused->parts[op->results[i]->id];
    return op->code != IR_YIELD && (parts & part);
}

static bool divide_body(Fused *fused) {
    TRY(find_restarts(fused));
    for (const IrOp *op = fused->body->first; op != fused->body->last; op = op->next) {
        unsigned gate = gate_of(fused, op);
        TRY((!gate && ir_is_pure(op)) || need_operands(fused, op, gate ? gate : WORK));
    }
    for (int i = 0; i < fused->loop->result_count; i++)
        TRY(need(fused, inner_yield(fused, i), WORK));
    IR_WALK (op, fused->body) {
        const IrOp *outermost = op;
        while (outermost->parent != fused->body)
            outermost = outermost->parent->owner;
        TRY(!belongs_to(fused, outermost, END) || end_finds_restarts(fused, op));
    }
    return true;
}

// Folding then decides the conditions.
static void clone_part(const Fused *fused, IrBuilder *builder, unsigned part, IrValue **map) {
    for (const IrOp *op = fused->body->first; op; op = op->next) {
        if (!belongs_to(fused, op, part))
            continue;
        IrOp *copy = ir_clone(builder, op, map);
        IrBuilder before = ir_builder_before(fused->function, copy);
        if (gate_of(fused, op))
            copy->operands[0] = ir_constant(&before, op->operands[0]->type, 1);
    }
}

static IrOp *begin_loop(const Fused *fused, IrBuilder *builder, IrValue *length,
                        IrValue *const *initial) {
    const IrOp *old = fused->loop;
    IrOp *loop = ir_build(builder, IR_FOR,
                          (IrValue *[]){old->operands[0], length, old->operands[2]}, 3, NULL, 0);
    IrBlock *body = ir_add_block(fused->function, loop);
    ir_add_argument(fused->function, body, length->type);
    for (int i = 0; i < old->result_count; i++) {
        ir_add_operand(fused->function, loop, initial[i]);
        ir_add_argument(fused->function, body, initial[i]->type);
        ir_add_result(fused->function, loop, initial[i]->type);
    }
    return loop;
}

static IrValue **new_map(const Fused *fused, IrValue *step, const IrOp *loop) {
    IrValue **map = ARENA_ARRAY(fused->function->arena, IrValue *, fused->count);
    for (int i = 1; loop && i < fused->body->argument_count; i++)
        map[fused->body->arguments[i]->id] = loop->blocks[0]->arguments[i];
    map[fused->counter->id] = step;
    return map;
}

static IrOp *build_inner(const Fused *fused, IrBuilder *builder, const IrOp *outer) {
    int count = fused->loop->result_count;
    IrValue **carried = ARENA_ARRAY(fused->function->arena, IrValue *, count);
    IrValue **map = new_map(fused, fused->loop->operands[0], outer);
    clone_part(fused, builder, BEGIN, map);
    for (int i = 0; i < count; i++)
        carried[i] =
            ir_mapped(map, fused->restarts[i] ? fused->restarts[i] : fused->body->arguments[1 + i]);
    IrOp *inner = begin_loop(fused, builder, fused->steps, carried);
    inner->attributes = fused->loop->attributes;
    IrBuilder inside = ir_builder_at_end(fused->function, inner->blocks[0], inner->location);
    map = new_map(fused, inner->blocks[0]->arguments[0], inner);
    for (int i = 0; i < count; i++)
        if (fused->restarts[i])
            map[fused->restarts[i]->id] = inner_yield(fused, i) == fused->restarts[i]
                                              ? carried[i]
                                              : inner->blocks[0]->arguments[1 + i];
    clone_part(fused, &inside, WORK, map);
    for (int i = 0; i < count; i++)
        carried[i] = ir_mapped(map, inner_yield(fused, i));
    ir_build(&inside, IR_YIELD, carried, count, NULL, 0);
    return inner;
}

static void rebuild(const Fused *fused) {
    IrOp *old = fused->loop;
    IrBuilder builder = ir_builder_before(fused->function, old);
    IrValue *zero = old->operands[0];
    IrValue *tiles = ir_select(&builder, ir_compare(&builder, IR_GREATER, fused->steps, zero),
                               fused->tiles, zero);
    IrOp *outer = begin_loop(fused, &builder, tiles, old->operands + 3);
    builder = ir_builder_at_end(fused->function, outer->blocks[0], old->location);
    const IrOp *inner = build_inner(fused, &builder, outer);
    IrValue **map = new_map(fused, fused->top, NULL);
    for (int i = 0; i < old->result_count; i++) {
        const IrValue *yielded = inner_yield(fused, i);
        if (ir_is_inside(yielded, old) && yielded != fused->counter)
            map[yielded->id] =
                yielded == fused->restarts[i] ? inner->operands[3 + i] : inner->results[i];
    }
    clone_part(fused, &builder, END, map);
    IrOp *yield = ir_clone(&builder, fused->body->last, map);
    for (int i = 0; i < yield->operand_count; i++)
        old->results[i]->replacement = outer->results[i];
    ir_remove(old);
    ir_apply_replacements(fused->function);
}

static bool unfuse(IrFunction *function, IrOp *loop) {
    Fused fused = {.function = function,
                   .loop = loop,
                   .body = loop->blocks[0],
                   .count = function->value_count};
    TRY(is_integer(loop->operands[0], 0) && is_integer(loop->operands[2], 1));
    int slot = 0;
    while (slot < loop->result_count && !find_counter(&fused, slot))
        slot++;
    TRY(slot < loop->result_count);
    fused.parts = ARENA_ARRAY(function->arena, unsigned, fused.count);
    fused.restarts = ARENA_ARRAY(function->arena, IrValue *, loop->result_count);
    TRY(divide_body(&fused));
    rebuild(&fused);
    return true;
}

bool rewrite_unfuse_loops(IrFunction *function) {
    LIST(IrOp *) loops = {0};
    IR_WALK (op, function->body) {
        IrOp *owner = op->code == IR_DOT ? op->parent->owner : NULL;
        if (owner && owner->code == IR_FOR &&
            (!loops.count || loops.items[loops.count - 1] != owner))
            LIST_PUSH(function->arena, &loops, owner);
    }
    for (int i = 0; i < loops.count; i++)
        if (unfuse(function, loops.items[i]))
            return true;
    return false;
}
