// The shape of global memory accesses, and the layouts that coalesce them.
#include "compiler/nvidia/plan/plan.h"

enum { SECTOR_BYTES = 32 };

static int smaller(int left, int right) {
    return left < right ? left : right;
}

bool touches_memory(const IrOp *op) {
    return op->code == IR_LOAD || op->code == IR_STORE || op->code == IR_ATOMIC ||
           op->code == IR_COMPARE_AND_SWAP;
}

static uint32_t live_bits(const Plan *plan, const IrOp *op) {
    uint32_t repeated = op->code == IR_LOAD ? UINT32_MAX : 0;
    for (int i = 0; i < op->operand_count; i++)
        repeated &= constant_bits(plan, op->operands[i]);
    return index_bits(op->operands[0]->type) & ~repeated;
}

static void choose_width(const Plan *plan, const IrOp *op, MemoryShape *shape) {
    const IrValue *pointers = op->operands[0];
    int aligned = smaller(CHUNK_BYTES / shape->element_bytes,
                          axis_facts_access_width(plan->facts, pointers, NULL, shape->inner));
    int even = axis_facts_access_width(plan->facts, pointers, ir_memory_mask(op), shape->inner);
    uint32_t vector = bits_lowest(axis_bits(pointers->type, shape->inner), bits_log2(aligned));
    Rows rows;
    shape->is_ragged = even < aligned && prefix_rows(plan, op, vector, &rows);
    shape->width = shape->is_ragged ? aligned : smaller(aligned, even);
}

// A power of two that divides the distance, in elements, between neighbours along `axis`.
static int step_divisor(const Plan *plan, const IrValue *value, int axis, int depth) {
    const AxisFacts *facts = &plan->facts[value->id];
    const IrOp *op = value->op;
    if (facts->constancy[axis] == value->type.shape[axis])
        return SECTOR_BYTES;
    if (op && depth && (op->code == IR_BROADCAST || op->code == IR_CAST))
        return step_divisor(plan, op->operands[0], axis, depth - 1);
    if (op && depth && (op->code == IR_ADD || op->code == IR_POINTER_ADD))
        return smaller(step_divisor(plan, op->operands[0], axis, depth - 1),
                       step_divisor(plan, op->operands[1], axis, depth - 1));
    return value->type.pointer || facts->contiguity[axis] > 1 ? 1 : facts->divisibility[axis];
}

// With no contiguous axis, lanes go along the last one on which they might share sectors.
static int closest_axis(const Plan *plan, const IrValue *pointers, int element_bytes) {
    enum { DEEPEST = 8 };
    for (int axis = pointers->type.rank - 1; axis >= 0; axis--)
        if (step_divisor(plan, pointers, axis, DEEPEST) < SECTOR_BYTES / element_bytes)
            return axis;
    return pointers->type.rank - 1;
}

MemoryShape memory_shape(const Plan *plan, const IrOp *op) {
    const IrValue *pointers = op->operands[0];
    const AxisFacts *facts = &plan->facts[pointers->id];
    IrType data = op->code == IR_LOAD ? op->results[0]->type : op->operands[1]->type;
    MemoryShape shape = {.inner = pointers->type.rank - 1,
                         .contiguous = 1,
                         .width = 1,
                         .element_bytes = stored_bytes(data),
                         .live = live_bits(plan, op)};
    for (int axis = pointers->type.rank - 1; axis >= 0; axis--) {
        if (facts->contiguity[axis] <= shape.contiguous)
            continue;
        shape.inner = axis;
        shape.contiguous = facts->contiguity[axis];
    }
    if (shape.contiguous > 1)
        choose_width(plan, op, &shape);
    else if (pointers->type.rank > 1)
        shape.inner = closest_axis(plan, pointers, shape.element_bytes);
    shape.unhinted = pointers->type.rank ? facts->unhinted_contiguity[shape.inner] : 1;
    return shape;
}

SharedLayout memory_panels(const Plan *plan, const IrOp *op) {
    MemoryShape shape = memory_shape(plan, op);
    uint32_t inner = axis_bits(op->operands[0]->type, shape.inner) & shape.live;
    return shared_panels(inner, shape.live & ~inner, shape.element_bytes);
}

static LinearMap leading_run(const LinearMap *order, int limit, uint32_t allowed) {
    int count = 0;
    while (count < bits_log2(limit) && (order->columns[count] & allowed))
        count++;
    return linear_slice(order, 0, count);
}

LinearMap memory_vector(const Plan *plan, const IrOp *op, const Layout *layout) {
    MemoryShape shape = memory_shape(plan, op);
    LinearMap order = memory_order(op->operands[0]->type, shape.inner, shape.live);
    return leading_run(&order, shape.width, layout->registers);
}

bool loads_wide_integers(const IrOp *op) {
    return op->code == IR_LOAD && op->operands[0]->type.dtype == DTYPE_INT64;
}

// Converting pays only for a tile of some size whose accesses would leave sectors partly unused.
// A thread may read four indices as two halves of one sector, the second from the cache.
static bool is_good_enough(const IrOp *op, const MemoryShape *shape, const LinearMap *order,
                           const Layout *layout) {
    if (bits_count(layout->registers) <= 1 || order->count <= layout->threads.count)
        return true;
    LinearMap vector = leading_run(order, shape->width, layout->registers);
    LinearMap own = leading_run(order, shape->contiguous, layout->registers);
    if (loads_wide_integers(op) && shape->width == 2 && own.count == 2)
        return true;
    LinearMap run =
        leading_run(order, shape->contiguous, linear_support(&vector) | layout_lanes(layout));
    return shape->element_bytes << run.count >=
           smaller(SECTOR_BYTES, shape->contiguous * shape->element_bytes);
}

bool memory_shifts(const Plan *plan, const IrOp *op, const Layout *layout, Rows *rows) {
    TRY(shifted_rows(plan, op, rows));
    int vector = CHUNK_BYTES / memory_shape(plan, op).element_bytes;
    return !(bits_lowest(rows->run, bits_log2(vector)) & ~layout->registers);
}

// Shifting takes more arithmetic than it saves if accesses are a word wide anyway, or if a thread
// has only one chunk to spread the cost of its row over.
static int best_width(const Plan *plan, const IrOp *op, const MemoryShape *shape) {
    Rows rows;
    int thread_bytes = bits_span(shape->live) * shape->element_bytes >> plan->thread_bits;
    bool pays = shape->width * shape->element_bytes < WORD_BYTES && thread_bytes > CHUNK_BYTES;
    return pays && shifted_rows(plan, op, &rows) ? CHUNK_BYTES / shape->element_bytes
                                                 : shape->width;
}

Layout memory_layout(const Plan *plan, const IrOp *op, const Layout *data) {
    MemoryShape shape = memory_shape(plan, op);
    LinearMap order = memory_order(op->operands[0]->type, shape.inner, shape.live);
    int width = best_width(plan, op, &shape);
    if (!data)
        return layout_blocked(&order, width, plan->thread_bits);
    Layout direct = layout_restrict(data, shape.live);
    Rows rows;
    if (is_good_enough(op, &shape, &order, &direct) || memory_shifts(plan, op, &direct, &rows))
        return direct;
    int line = smaller(LINE_BYTES / shape.element_bytes, shape.contiguous);
    return layout_blocked_near(&order, width, line, &direct);
}

Layout writing_layout(const Plan *plan, const IrOp *op) {
    Layout data;
    return memory_layout(plan, op, natural_layout(plan, op->operands[1], &data) ? &data : NULL);
}
