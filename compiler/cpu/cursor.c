// Positions as strings of bits, and the loops that run through them.
#include "compiler/cpu/lowering.h"

#include <string.h>

static int log2_of(int power) {
    return __builtin_ctz((unsigned)power);
}

uint32_t cpu_axis_bits(IrType type, int axis) {
    if (!type.rank)
        return 0;
    uint32_t bits = (uint32_t)type.shape[axis] - 1;
    for (int later = axis + 1; later < type.rank; later++)
        bits <<= log2_of(type.shape[later]);
    return bits;
}

uint32_t cpu_lowest_bits(uint32_t bits, int lanes) {
    uint32_t rest = bits;
    for (; lanes > 1; lanes /= 2)
        rest &= rest - 1;
    return bits ^ rest;
}

Cursor cpu_cursor(IrType type, uint32_t lane_bits, uint32_t inner_bits) {
    Cursor cursor = {.bit_count = log2_of(ir_element_count(type))};
    uint8_t used[FROM_CONSTANT] = {0};
    for (int i = 0; i < cursor.bit_count; i++) {
        BitSource source = lane_bits >> i & 1    ? FROM_LANE
                           : inner_bits >> i & 1 ? FROM_INNER
                                                 : FROM_OUTER;
        cursor.bits[i] = (PositionBit){source, used[source]++};
    }
    cursor.lanes = 1 << used[FROM_LANE];
    cursor.counter_bits[FROM_INNER] = used[FROM_INNER];
    cursor.counter_bits[FROM_OUTER] = used[FROM_OUTER];
    return cursor;
}

Cursor cpu_first_lane(Cursor cursor) {
    cursor.lanes = 1;
    for (int i = 0; i < cursor.bit_count; i++)
        if (cursor.bits[i].source == FROM_LANE)
            cursor.bits[i] = (PositionBit){FROM_CONSTANT, 0};
    return cursor;
}

Cursor cpu_without_bits(Cursor cursor, uint32_t bits) {
    int kept = 0;
    for (int i = 0; i < cursor.bit_count; i++)
        if (!(bits >> i & 1))
            cursor.bits[kept++] = cursor.bits[i];
    cursor.bit_count = kept;
    return cursor;
}

static Cursor through_permute(const IrOp *op, const Cursor *cursor) {
    Cursor source = *cursor;
    IrType type = op->results[0]->type;
    for (int axis = 0; axis < type.rank; axis++) {
        uint32_t here = cpu_axis_bits(type, axis);
        uint32_t there = cpu_axis_bits(op->operands[0]->type, op->attributes.order[axis]);
        for (; here; here &= here - 1, there &= there - 1)
            source.bits[__builtin_ctz(there)] = cursor->bits[__builtin_ctz(here)];
    }
    return source;
}

Cursor cpu_through_view(const IrOp *op, int result, Cursor cursor) {
    IrType from = op->operands[0]->type;
    IrType to = op->results[0]->type;
    uint32_t stretched = 0;
    switch (op->code) {
    case IR_SPLAT:
    case IR_BROADCAST:
        for (int axis = 0; axis < to.rank; axis++)
            if (from.shape[axis] != to.shape[axis])
                stretched |= cpu_axis_bits(to, axis);
        return cpu_without_bits(cursor, stretched);
    case IR_PERMUTE:
        return through_permute(op, &cursor);
    case IR_JOIN:
        return cpu_without_bits(cursor, 1);
    case IR_SPLIT:
        memmove(cursor.bits + 1, cursor.bits, (size_t)cursor.bit_count++ * sizeof(PositionBit));
        cursor.bits[0] = (PositionBit){FROM_CONSTANT, (uint8_t)result};
        return cursor;
    default:
        return cursor;
    }
}

MlirValue cpu_int64(Lowering *lowering, int64_t value) {
    return emit_constant(lowering->emitter, DTYPE_INT64, 1, (uint64_t)value);
}

// `length` bits of a counter, starting with `first`, moved up to bit `place`.
static MlirValue counter_field(Lowering *lowering, const Cursor *cursor, PositionBit first,
                               int length, int place) {
    Emitter *emitter = lowering->emitter;
    MlirValue field = emit_binary(emitter, "llvm.lshr", cursor->counters[first.source],
                                  cpu_int64(lowering, first.index));
    if (first.index + length < cursor->counter_bits[first.source])
        field = emit_binary(emitter, "llvm.and", field, cpu_int64(lowering, (1 << length) - 1));
    return emit_binary(emitter, "llvm.shl", field, cpu_int64(lowering, place));
}

MlirValue cpu_position(Lowering *lowering, const Cursor *cursor) {
    MlirValue position = cpu_int64(lowering, 0);
    // From the top down, so that what the inner loop leaves alone is added up first.
    for (int end = cursor->bit_count, place = 0; end > 0; end = place) {
        place = end - 1;
        const PositionBit *bits = cursor->bits;
        if (bits[place].source == FROM_LANE)
            continue;
        bool counted = bits[place].source != FROM_CONSTANT;
        while (counted && place > 0 && bits[place - 1].source == bits[place].source &&
               bits[place - 1].index + 1 == bits[place].index)
            place--;
        MlirValue field = counted ? counter_field(lowering, cursor, bits[place], end - place, place)
                                  : cpu_int64(lowering, (int64_t)bits[place].index << place);
        position = emit_binary(lowering->emitter, "llvm.add", position, field);
    }
    return position;
}

int cpu_lane_offset(const Cursor *cursor, int lane) {
    int offset = 0;
    for (int i = 0; i < cursor->bit_count; i++)
        if (cursor->bits[i].source == FROM_LANE)
            offset |= (lane >> cursor->bits[i].index & 1) << i;
    return offset;
}

// The test is at the bottom, in the first half of the emitter's loop, so LLVM need not rotate it.
// It is for inequality, because an ordered one has LLVM search all earlier code for guards.
CountedLoop cpu_loop_begin(Lowering *lowering, int64_t first, int64_t limit, int64_t step,
                           const MlirValue *initial, int count) {
    CountedLoop loop = {.values = ARENA_ARRAY(lowering->arena, MlirValue, count + 1),
                        .count = count,
                        .limit = limit,
                        .step = step};
    loop.values[0] = cpu_int64(lowering, first);
    for (int i = 0; i < count; i++)
        loop.values[1 + i] = initial[i];
    if (first + step < limit)
        loop.loop = emit_loop_begin(lowering->emitter, loop.values, count + 1, loop.values);
    return loop;
}

void cpu_loop_end(Lowering *lowering, const CountedLoop *loop, const MlirValue *next) {
    if (!loop->loop)
        return;
    Emitter *emitter = lowering->emitter;
    MlirValue *values = ARENA_ARRAY(lowering->arena, MlirValue, loop->count + 1);
    values[0] = emit_binary(emitter, "llvm.add", loop->values[0], cpu_int64(lowering, loop->step));
    for (int i = 0; i < loop->count; i++)
        values[1 + i] = next[i];
    emit_loop_test(
        emitter, loop->loop,
        emit_compare_integers(emitter, LLVMIntNE, values[0], cpu_int64(lowering, loop->limit)));
    emit_loop_end(emitter, loop->loop, values);
}

CountedLoop cpu_counter_begin(Lowering *lowering, Cursor *cursor, BitSource counter) {
    CountedLoop loop = cpu_loop_begin(lowering, 0, 1 << cursor->counter_bits[counter], 1, NULL, 0);
    cursor->counters[counter] = loop.values[0];
    return loop;
}

Sweep cpu_sweep_begin(Lowering *lowering, IrType type, uint32_t lane_bits, int axis) {
    Sweep sweep = {.cursor = cpu_cursor(type, lane_bits, cpu_axis_bits(type, axis))};
    sweep.loops[FROM_OUTER] = cpu_counter_begin(lowering, &sweep.cursor, FROM_OUTER);
    sweep.loops[FROM_INNER] = cpu_counter_begin(lowering, &sweep.cursor, FROM_INNER);
    return sweep;
}

void cpu_sweep_end(Lowering *lowering, const Sweep *sweep) {
    cpu_loop_end(lowering, &sweep->loops[FROM_INNER], NULL);
    cpu_loop_end(lowering, &sweep->loops[FROM_OUTER], NULL);
}
