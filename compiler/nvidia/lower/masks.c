// Skips a mask that masks nothing.
//
// Attention selects -inf for the scores past the diagonal in every iteration, though few tiles
// reach it, and that is a quarter of its arithmetic. A thread needs only its last column to know
// whether `column < limit` holds for all of them, so a warp can branch around the comparisons and
// selects.
#include "compiler/nvidia/lower/instructions.h"

enum { FEWEST_ELEMENTS = 32, MOST_TESTS = 8 };

// An element of one term of the condition that speaks for several.
typedef struct {
    const IrValue *term;
    Layout layout;
    uint32_t index;
} Test;

typedef struct {
    const Plan *plan;
    Test tests[MOST_TESTS];
    int count;
} Tests;

static uint32_t counting_bits(const Plan *plan, const IrValue *value) {
    uint32_t bits = 0;
    for (int axis = 0; axis < value->type.rank; axis++)
        bits |= bits_lowest(axis_bits(value->type, axis),
                            bits_log2(plan->facts[value->id].unhinted_contiguity[axis]));
    return bits;
}

static bool find_tests(Tests *tests, const IrValue *term, const Layout *layout) {
    const Plan *plan = tests->plan;
    const IrOp *op = term->op;
    uint32_t tested = layout->registers & ~constant_bits(plan, term), last = 0;
    bool is_lazy = term->type.rank > 0 && plan_of(plan, term)->lazy;
    if (tested && is_lazy && op->code == IR_AND)
        return find_tests(tests, op->operands[0], layout) &&
               find_tests(tests, op->operands[1], layout);
    if (tested && is_lazy && is_view(op->code) && op->code != IR_JOIN && op->code != IR_SPLIT) {
        Layout operand = view_operand_layout(op, layout);
        return find_tests(tests, op->operands[0], &operand);
    }
    Bound bound;
    if (is_lazy && op->code == IR_COMPARE && bound_of(op, &bound)) {
        last = layout->registers & counting_bits(plan, bound.low) & constant_bits(plan, bound.high);
        tested &= ~last & ~(constant_bits(plan, bound.low) & counting_bits(plan, bound.high));
    }
    TRY(tests->count + bits_span(tested) <= MOST_TESTS);
    FOR_EACH_SUBSET (index, tested)
        tests->tests[tests->count++] = (Test){term, *layout, index | last};
    return true;
}

static bool is_lazy_select(const Plan *plan, const IrValue *value) {
    return plan_of(plan, value)->lazy && value->op->code == IR_SELECT;
}

// The condition of `where(condition, scores, constant)` or `scores + where(condition, ...)`, if the
// scores are many and come from a dot in a loop.
static const IrValue *find_mask(const Plan *plan, const IrOp *op, const IrValue **scores) {
    const ValuePlan *result = plan_of(plan, op->results[0]);
    const IrOp *loop = op->parent->owner;
    if (plan->options->plain || result->lazy || result->deferred || result->shared || !loop ||
        loop->code != IR_FOR || bits_span(result->layout.registers) < FEWEST_ELEMENTS)
        return NULL;
    int side = op->code == IR_SELECT || is_lazy_select(plan, op->operands[0]);
    const IrOp *select = op->code == IR_SELECT ? op : op->operands[!side]->op;
    uint64_t bits = 0;
    *scores = op->operands[side];
    bool is_mask = (select == op || is_lazy_select(plan, op->operands[!side])) &&
                   ir_constant_bits(select->operands[2], &bits) &&
                   plan_of(plan, select->operands[0])->lazy && !plan_of(plan, *scores)->lazy &&
                   !plan_of(plan, *scores)->deferred && comes_from_dot(*scores, 0);
    return is_mask ? select->operands[0] : NULL;
}

static MlirValue any_lane_fails(Lowering *lowering, const Tests *tests) {
    MlirValue all = {0}, fails;
    for (int i = 0; i < tests->count; i++) {
        const Test *test = &tests->tests[i];
        all = predicate_and(
            lowering, all,
            tile_get(lowering, tile_of(lowering, test->term, &test->layout), test->index));
    }
    Ptx ptx = {.lowering = lowering};
    ptx_outputs(&ptx, emit_dtype(lowering->emitter, DTYPE_BOOL), 1);
    ptx_finish(&ptx, &fails, "vote.sync.any.pred $0, !%s, -1;", ptx_input(&ptx, all));
    return fails;
}

// Holds until the scope closes.
static void assume_true(Lowering *lowering, const IrValue *mask, const Layout *layout) {
    Tile *tile = tile_create(lowering, mask->type, layout);
    FOR_EACH_SUBSET (index, layout->registers)
        *tile_slot(tile, index) = emit_constant(lowering->emitter, DTYPE_BOOL, 1, 1);
    tile->next = lowering->bindings[mask->id].copies;
    lowering->bindings[mask->id].copies = tile;
}

static const MlirValue *lower_arm(Lowering *lowering, const IrOp *op, const IrValue *true_mask) {
    scope_open(lowering);
    if (true_mask)
        assume_true(lowering, true_mask, &plan_of(lowering->plan, op->results[0])->layout);
    gpu_lower_computed(lowering, op);
    scope_close(lowering);
    return lowering->bindings[op->results[0]->id].home->elements;
}

void gpu_lower_maskable(Lowering *lowering, const IrOp *op) {
    const Layout *layout = &plan_of(lowering->plan, op->results[0])->layout;
    const IrValue *scores = NULL, *mask = find_mask(lowering->plan, op, &scores);
    Tests tests = {.plan = lowering->plan};
    if (!mask || !find_tests(&tests, mask, layout)) {
        gpu_lower_computed(lowering, op);
        return;
    }
    // Warps branch apart, so changes of layout, with their barriers, and waits for a dot go first.
    for (int i = 0; i < op->operand_count; i++)
        tile_of(lowering, op->operands[i], layout);
    tile_get(lowering, tile_of(lowering, scores, layout), 0);
    lowering_note(lowering, "skipped where the mask is all true");
    int count = bits_span(layout->registers);
    EmitBranch *branch = emit_if(lowering->emitter, any_lane_fails(lowering, &tests));
    emit_else(lowering->emitter, branch, lower_arm(lowering, op, NULL), count);
    Tile *result = tile_create(lowering, op->results[0]->type, layout);
    emit_end_if(lowering->emitter, branch, lower_arm(lowering, op, mask), count, result->elements);
    value_define(lowering, op->results[0], result);
}
