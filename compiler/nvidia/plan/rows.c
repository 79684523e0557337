// Recognises masks that keep a prefix of each row, so that one number describes a row's mask.
//
// An aligned access can then be wide although its mask may end within a vector. And a row that
// starts anywhere can move in aligned chunks, which are shifted into place by an amount known at
// run time.
#include "compiler/nvidia/plan/plan.h"

// Wider elements fill their sectors well enough without being shifted.
enum { WIDEST_ELEMENT_BYTES = 4 };

// `steps` holds the index bits of `value` that a walk along the row sets, fastest first.
static bool is_constant(const Plan *plan, const IrValue *value, const LinearMap *steps) {
    return !(linear_support(steps) & ~constant_bits(plan, value));
}

static bool counts_up(const Plan *plan, const IrValue *value, const LinearMap *steps) {
    for (int axis = 0; axis < value->type.rank; axis++) {
        LinearMap bits = linear_from_bits(bits_lowest(axis_bits(value->type, axis), steps->count));
        if (plan->facts[value->id].unhinted_contiguity[axis] >= 1 << steps->count &&
            linear_equal(&bits, steps))
            return true;
    }
    return false;
}

// `map` takes the index of the whole mask to that of `term`.
static bool keeps_prefix(const Plan *plan, IrValue *term, const LinearMap *map, Rows *rows) {
    LinearMap along_row = linear_from_bits(rows->run);
    LinearMap steps = linear_compose(map, &along_row);
    if (is_constant(plan, term, &steps))
        return true;
    const IrOp *op = term->op;
    TRY(plan_of(plan, term)->lazy && op->code != IR_JOIN && op->code != IR_SPLIT);
    if (is_view(op->code)) {
        LinearMap view = view_map(op);
        LinearMap composed = linear_compose(&view, map);
        return keeps_prefix(plan, op->operands[0], &composed, rows);
    }
    if (op->code == IR_AND)
        return keeps_prefix(plan, op->operands[0], map, rows) &&
               keeps_prefix(plan, op->operands[1], map, rows);
    RowEnd end = {.map = *map};
    TRY(op->code == IR_COMPARE && bound_of(op, &end.bound));
    TRY(counts_up(plan, end.bound.low, &steps) && is_constant(plan, end.bound.high, &steps));
    TRY(rows->end_count < COUNT_OF(rows->ends));
    rows->ends[rows->end_count++] = end;
    return true;
}

bool prefix_rows(const Plan *plan, const IrOp *op, uint32_t run, Rows *rows) {
    *rows = (Rows){.run = run};
    TRY(op->code == IR_LOAD || op->code == IR_STORE);
    TRY(!op->attributes.is_volatile && !plan->options->plain);
    IrValue *mask = ir_memory_mask(op);
    LinearMap identity = linear_from_bits(index_bits(op->operands[0]->type));
    return !mask || keeps_prefix(plan, mask, &identity, rows);
}

// A chunk that is not fetched holds `other`, which must look the same after a shift.
static bool fills_evenly(const Plan *plan, const IrOp *op, uint32_t run) {
    return op->code != IR_LOAD || !ir_memory_mask(op) ||
           !(run & ~constant_bits(plan, op->operands[2]));
}

bool shifted_rows(const Plan *plan, const IrOp *op, Rows *rows) {
    const PipelinedLoad *load =
        op->code == IR_LOAD ? plan_of(plan, op->results[0])->pipelined_load : NULL;
    TRY(!load || load->is_shifted);
    MemoryShape shape = memory_shape(plan, op);
    int vector = CHUNK_BYTES / shape.element_bytes;
    TRY(shape.width < vector && shape.element_bytes <= WIDEST_ELEMENT_BYTES);
    // A store writes the ends of a row an element at a time, so the row must outweigh them.
    int shortest = vector * (op->code == IR_STORE ? vector : 2);
    uint32_t axis = axis_bits(op->operands[0]->type, shape.inner);
    for (int length = shape.unhinted; length >= shortest; length /= 2) {
        uint32_t run = bits_lowest(axis, bits_log2(length));
        if (prefix_rows(plan, op, run, rows) && fills_evenly(plan, op, run))
            return true;
    }
    return false;
}
