#include "compiler/interpreter/plan.h"

// Places are 64 bytes times a power of two.
enum { SMALLEST_PLACE = 64, SIZE_CLASSES = 48 };

typedef struct {
    Arena *arena;
    Plan *plan;
    const Slice *slice;
    const IrOp **last_use; // by value id: an operation of the block that defines the value
    LIST(size_t) vacant[SIZE_CLASSES];
} Planner;

static int size_class(size_t bytes) {
    int index = 0;
    while ((size_t)SMALLEST_PLACE << index < bytes)
        index++;
    return index;
}

static size_t reserve(Planner *planner, size_t bytes) {
    int index = size_class(bytes);
    if (planner->vacant[index].count > 0)
        return planner->vacant[index].items[--planner->vacant[index].count];
    size_t offset = planner->plan->frame_bytes;
    // The extra line keeps large tiles from competing for the same cache sets.
    planner->plan->frame_bytes += ((size_t)SMALLEST_PLACE << index) + SMALLEST_PLACE;
    return offset;
}

static void vacate(Planner *planner, size_t offset, size_t bytes) {
    LIST_PUSH(planner->arena, &planner->vacant[size_class(bytes)], offset);
}

static void place_values(Planner *planner, IrValue *const *values, int count, int lanes) {
    for (int i = 0; i < count; i++) {
        const IrValue *value = values[i];
        Place *place = &planner->plan->places[value->id];
        place->dtype = value->type.pointer ? DTYPE_UINT64 : value->type.dtype;
        place->lane = lane_of(place->dtype);
        if (planner->slice && !planner->slice->needed[value->id])
            continue;
        place->count = ir_element_count(value->type) * lanes;
        place->offset = reserve(planner, (size_t)place->count * lane_bytes(place->lane));
    }
}

static void release_if_last(Planner *planner, const IrValue *value, const IrOp *op) {
    const Place *place = &planner->plan->places[value->id];
    if (planner->last_use[value->id] != op || place->count == 0)
        return;
    planner->last_use[value->id] = NULL;
    vacate(planner, place->offset, (size_t)place->count * lane_bytes(place->lane));
}

static void release_operands(Planner *planner, const IrOp *user, const IrOp *op) {
    for (int i = 0; i < user->operand_count; i++)
        release_if_last(planner, user->operands[i], op);
    for (int i = 0; i < user->block_count; i++)
        for (const IrOp *inner = user->blocks[i]->first; inner; inner = inner->next)
            release_operands(planner, inner, op);
}

// Block arguments get no entry, and so keep their places: a loop writes them after their last use.
static void find_last_uses(Planner *planner, const IrFunction *function) {
    IR_WALK (op, function->body) {
        for (int i = 0; i < op->result_count; i++)
            planner->last_use[op->results[i]->id] = op;
        for (int i = 0; i < op->operand_count; i++) {
            const IrValue *value = op->operands[i];
            const IrOp *user = op;
            while (value->op && user->parent != value->op->parent)
                user = user->parent->owner;
            planner->last_use[value->id] = value->op ? user : NULL;
        }
    }
}

static int combiner_lanes(const IrOp *op) {
    for (const IrOp *inner = op->blocks[0]->first; inner; inner = inner->next) {
        if (!ir_is_elementwise(inner->code) && inner->code != IR_CONSTANT &&
            inner->code != IR_YIELD)
            return 1;
        for (int i = 0; i < inner->operand_count; i++)
            if (!ir_is_inside(inner->operands[i], op))
                return 1;
    }
    return COMBINER_LANES;
}

static Routine plan_block(Planner *planner, const IrBlock *block, int lanes);

static Step plan_step(Planner *planner, const IrOp *op, int lanes) {
    Step step = {.op = op, .work = 16, .combiner_lanes = 1};
    if (op->operand_count > 0)
        step.work += ir_element_count(op->operands[0]->type);
    if (op->code == IR_DOT) // whose lanes come cheaper
        step.work *= 1 + op->results[0]->type.shape[op->results[0]->type.rank - 1] / 16;
    if (op->operand_count + op->result_count > planner->plan->most_values)
        planner->plan->most_values = op->operand_count + op->result_count;
    if (op->code == IR_LIBRARY_CALL)
        step.host = ir_library_find(op->attributes.text)->host;
    place_values(planner, op->results, op->result_count, lanes);

    size_t scratch_bytes = 0;
    if (op->code == IR_REDUCE || op->code == IR_SCAN) {
        step.combiner_lanes = combiner_lanes(op);
        scratch_bytes = sizeof(uint64_t) * (size_t)op->operand_count *
                        (size_t)ir_element_count(op->operands[0]->type);
        step.scratch = reserve(planner, scratch_bytes);
    }
    for (int i = 0; i < op->block_count; i++)
        place_values(planner, op->blocks[i]->arguments, op->blocks[i]->argument_count,
                     step.combiner_lanes);
    for (int i = 0; i < op->block_count; i++)
        step.blocks[i] = plan_block(planner, op->blocks[i], step.combiner_lanes);
    if (scratch_bytes > 0)
        vacate(planner, step.scratch, scratch_bytes);
    return step;
}

static Routine plan_block(Planner *planner, const IrBlock *block, int lanes) {
    Routine routine = {0};
    for (const IrOp *op = block->first; op; op = op->next) {
        if (op->code != IR_YIELD && (!planner->slice || slice_includes(planner->slice, op)))
            LIST_PUSH(planner->arena, &routine, plan_step(planner, op, lanes));
        release_operands(planner, op, op);
        for (int i = 0; i < op->result_count; i++)
            release_if_last(planner, op->results[i], op);
    }
    return routine;
}

Plan plan_create(Arena *arena, const IrFunction *function, const Slice *slice) {
    Plan plan = {.places = ARENA_ARRAY(arena, Place, function->value_count)};
    Planner planner = {.arena = arena, .plan = &plan, .slice = slice};
    planner.last_use = ARENA_ARRAY(arena, const IrOp *, function->value_count);
    find_last_uses(&planner, function);
    place_values(&planner, function->body->arguments, function->body->argument_count, 1);
    plan.body = plan_block(&planner, function->body, 1);
    return plan;
}
