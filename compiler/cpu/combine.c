// Operations whose elements depend on several of a tile's: reductions, scans, gathers, histograms.
#include "compiler/cpu/lowering.h"

// A combiner of plain arithmetic works on vectors as it does on scalars.
static int combiner_lanes(const Lowering *lowering, const IrBlock *combiner) {
    for (const IrOp *op = combiner->first; op != combiner->last; op = op->next)
        if (op->code != IR_CONSTANT && (!ir_is_elementwise(op->code) || op->results[0]->type.rank))
            return 1;
    return lowering->lanes;
}

static MlirValue *new_values(Lowering *lowering, const IrOp *op) {
    return ARENA_ARRAY(lowering->arena, MlirValue, op->operand_count);
}

static MlirValue *read_operands(Lowering *lowering, const IrOp *op, const Cursor *cursor) {
    MlirValue *values = new_values(lowering, op);
    for (int i = 0; i < op->operand_count; i++)
        values[i] =
            cpu_spread(lowering, cpu_read(lowering, op->operands[i], cursor), cursor->lanes);
    return values;
}

static void write_results(Lowering *lowering, const IrOp *op, const Cursor *cursor,
                          const MlirValue *values) {
    for (int i = 0; i < op->result_count; i++)
        cpu_write(lowering, op->results[i], cursor, values[i]);
}

static MlirValue *combine(Lowering *lowering, const IrOp *op, const MlirValue *left,
                          const MlirValue *right) {
    const IrBlock *combiner = op->blocks[0];
    int count = op->operand_count;
    for (int i = 0; i < count; i++) {
        lowering->values[combiner->arguments[i]->id] = left[i];
        lowering->values[combiner->arguments[count + i]->id] = right[i];
    }
    // The block may be emitted any number of times, but `lowering->now` counts its operations once.
    int now = lowering->now;
    cpu_lower_block(lowering, combiner);
    lowering->now = now;
    MlirValue *results = new_values(lowering, op);
    for (int i = 0; i < count; i++)
        results[i] = cpu_spread(lowering, lowering->values[combiner->last->operands[i]->id],
                                cpu_lanes_of(left[i]));
    return results;
}

// Combines along the inner counter, and for a scan writes each step's total. Returns the last.
static MlirValue *accumulate(Lowering *lowering, const IrOp *op, Cursor cursor) {
    int64_t length = INT64_C(1) << cursor.counter_bits[FROM_INNER];
    MlirValue flip = cpu_int64(lowering, op->attributes.reverse ? length - 1 : 0);
    cursor.counters[FROM_INNER] = flip;
    MlirValue *totals = read_operands(lowering, op, &cursor);
    if (op->code == IR_SCAN)
        write_results(lowering, op, &cursor, totals);
    if (length == 1)
        return totals;
    CountedLoop loop = cpu_loop_begin(lowering, 1, length, 1, totals, op->operand_count);
    cursor.counters[FROM_INNER] = emit_binary(lowering->emitter, "llvm.xor", loop.values[0], flip);
    totals = combine(lowering, op, loop.values + 1, read_operands(lowering, op, &cursor));
    if (op->code == IR_SCAN)
        write_results(lowering, op, &cursor, totals);
    cpu_loop_end(lowering, &loop, totals);
    return totals;
}

// Combines the lanes that differ only in `bit`, which leaves half as many.
static MlirValue *fold_lanes(Lowering *lowering, const IrOp *op, const MlirValue *values, int bit) {
    int lanes = cpu_lanes_of(values[0]) / 2;
    MlirValue *halves[2];
    for (int half = 0; half < 2; half++) {
        int picks[MAX_LANES];
        for (int lane = 0; lane < lanes; lane++)
            picks[lane] = (lane >> bit << 1 | half) << bit | (lane & ((1 << bit) - 1));
        halves[half] = new_values(lowering, op);
        for (int i = 0; i < op->operand_count; i++)
            halves[half][i] = emit_shuffle(lowering->emitter, values[i], values[i], picks, lanes);
    }
    return combine(lowering, op, halves[0], halves[1]);
}

void cpu_lower_reduce(Lowering *lowering, const IrOp *op) {
    IrType type = op->operands[0]->type;
    uint32_t reduced = cpu_axis_bits(type, op->attributes.axis);
    uint32_t lane_bits = cpu_lowest_bits((uint32_t)ir_element_count(type) - 1,
                                         combiner_lanes(lowering, op->blocks[0]));
    Cursor cursor = cpu_cursor(type, lane_bits, reduced);
    CountedLoop loop = cpu_counter_begin(lowering, &cursor, FROM_OUTER);
    MlirValue *totals = accumulate(lowering, op, cursor);
    for (int bit = cursor.bit_count - 1; bit >= 0; bit--)
        if ((reduced & lane_bits) >> bit & 1)
            totals = fold_lanes(lowering, op, totals, bit);

    // The lanes that are left are the lowest bits of the result's position.
    Cursor result = cpu_without_bits(cursor, reduced);
    result.lanes = cpu_lanes_of(totals[0]);
    for (int bit = 0; 1 << bit < result.lanes; bit++)
        result.bits[bit].index = (uint8_t)bit;
    write_results(lowering, op, &result, totals);
    cpu_loop_end(lowering, &loop, NULL);
}

void cpu_lower_scan(Lowering *lowering, const IrOp *op) {
    IrType type = op->operands[0]->type;
    uint32_t after = 0;
    for (int axis = op->attributes.axis + 1; axis < type.rank; axis++)
        after |= cpu_axis_bits(type, axis);
    Cursor cursor =
        cpu_cursor(type, cpu_lowest_bits(after, combiner_lanes(lowering, op->blocks[0])),
                   cpu_axis_bits(type, op->attributes.axis));
    CountedLoop loop = cpu_counter_begin(lowering, &cursor, FROM_OUTER);
    accumulate(lowering, op, cursor);
    cpu_loop_end(lowering, &loop, NULL);
}

// The source is read with the index in place of the inner counter.
void cpu_lower_gather(Lowering *lowering, const IrOp *op) {
    IrType source_type = op->operands[0]->type;
    int axis = op->attributes.axis;
    Sweep sweep = cpu_sweep_begin(lowering, op->results[0]->type, 0, axis);
    MlirValue index = cpu_cast(lowering, cpu_read(lowering, op->operands[1], &sweep.cursor),
                               DTYPE_INT32, DTYPE_INT64, false);
    Cursor source = cpu_cursor(source_type, 0, cpu_axis_bits(source_type, axis));
    source.counters[FROM_OUTER] = sweep.cursor.counters[FROM_OUTER];
    source.counters[FROM_INNER] = emit_binary(lowering->emitter, "llvm.and", index,
                                              cpu_int64(lowering, source_type.shape[axis] - 1));
    cpu_write(lowering, op->results[0], &sweep.cursor,
              cpu_read(lowering, op->operands[0], &source));
    cpu_sweep_end(lowering, &sweep);
}

void cpu_lower_histogram(Lowering *lowering, const IrOp *op) {
    Emitter *emitter = lowering->emitter;
    const IrValue *counts = op->results[0];
    Sweep sweep = cpu_sweep_in_order(lowering, counts->type);
    cpu_write(lowering, counts, &sweep.cursor, emit_int32(emitter, 0));
    cpu_sweep_end(lowering, &sweep);

    sweep = cpu_sweep_begin(lowering, op->operands[0]->type, 0, 0);
    MlirValue value = cpu_read(lowering, op->operands[0], &sweep.cursor);
    MlirValue counted = emit_compare_integers(emitter, LLVMIntULT, value,
                                              emit_int32(emitter, counts->type.shape[0]));
    if (op->operand_count > 1)
        counted = emit_binary(emitter, "llvm.and", counted,
                              cpu_read(lowering, op->operands[1], &sweep.cursor));
    EmitBranch *branch = emit_if(emitter, counted);
    Cursor bin = cpu_cursor(counts->type, 0, 0);
    bin.counters[FROM_OUTER] = cpu_cast(lowering, value, DTYPE_INT32, DTYPE_INT64, false);
    cpu_write(
        lowering, counts, &bin,
        emit_binary(emitter, "llvm.add", cpu_read(lowering, counts, &bin), emit_int32(emitter, 1)));
    emit_end_if(emitter, branch, NULL, 0, NULL);
    cpu_sweep_end(lowering, &sweep);
}
