// Reads and writes tiles a vector at a time, computing the fused ones on the way.
#include "compiler/cpu/lowering.h"

#include "compiler/ir/library.h"

DType cpu_register_dtype(IrType type) {
    if (type.pointer)
        return DTYPE_INT64;
    return dtype_bits(type.dtype) == 16 ? DTYPE_INT16 : type.dtype;
}

int cpu_element_bytes(IrType type) {
    return dtype_bytes(cpu_register_dtype(type));
}

MlirType cpu_memory_type(Lowering *lowering, IrType type, int lanes) {
    DType dtype = cpu_register_dtype(type);
    MlirType element = emit_dtype(lowering->emitter, dtype == DTYPE_BOOL ? DTYPE_UINT8 : dtype);
    return emit_vector_type(lowering->emitter, element, lanes);
}

MlirValue cpu_to_memory(Lowering *lowering, IrType type, MlirValue value) {
    if (cpu_register_dtype(type) != DTYPE_BOOL)
        return value;
    return cpu_cast(lowering, value, DTYPE_BOOL, DTYPE_UINT8, false);
}

MlirValue cpu_from_memory(Lowering *lowering, IrType type, MlirValue value) {
    if (cpu_register_dtype(type) != DTYPE_BOOL)
        return value;
    return cpu_cast(lowering, value, DTYPE_UINT8, DTYPE_BOOL, false);
}

int cpu_lanes_of(MlirValue value) {
    return emit_lane_count(mlirValueGetType(value));
}

MlirValue cpu_spread(Lowering *lowering, MlirValue value, int lanes) {
    return cpu_lanes_of(value) == lanes ? value : emit_splat(lowering->emitter, value, lanes);
}

MlirValue cpu_lane_offsets(Lowering *lowering, const Cursor *cursor, DType dtype, int factor) {
    MlirValue offsets[MAX_LANES];
    for (int lane = 0; lane < cursor->lanes; lane++)
        offsets[lane] = emit_constant(lowering->emitter, dtype, 1,
                                      (uint64_t)cpu_lane_offset(cursor, lane) * (uint64_t)factor);
    return emit_pack(lowering->emitter, offsets, cursor->lanes);
}

MlirValue cpu_element_address(Lowering *lowering, MlirValue tile, IrType type, MlirValue position) {
    MlirValue bytes = emit_binary(lowering->emitter, "llvm.mul", position,
                                  cpu_int64(lowering, cpu_element_bytes(type)));
    return emit_offset(lowering->emitter, tile, bytes);
}

// From the first lane's element to the last one's, inclusive.
static int lane_span(const Cursor *cursor) {
    return cpu_lane_offset(cursor, cursor->lanes - 1) + 1;
}

static bool lanes_are_adjacent(const Cursor *cursor) {
    for (int lane = 1; lane < cursor->lanes; lane *= 2)
        if (cpu_lane_offset(cursor, lane) != lane)
            return false;
    return true;
}

static MlirValue lane_address(Lowering *lowering, MlirValue first, IrType type,
                              const Cursor *cursor, int lane) {
    return cpu_element_address(lowering, first, type,
                               cpu_int64(lowering, cpu_lane_offset(cursor, lane)));
}

static MlirValue load_lanes(Lowering *lowering, MlirValue first, IrType type,
                            const Cursor *cursor) {
    Emitter *emitter = lowering->emitter;
    int bytes = cpu_element_bytes(type);
    int span = lane_span(cursor);
    if (span == 1 || lanes_are_adjacent(cursor))
        return emit_load(emitter, cpu_memory_type(lowering, type, span), first, bytes);
    if (span <= 2 * cursor->lanes) {
        int picks[MAX_LANES];
        for (int lane = 0; lane < cursor->lanes; lane++)
            picks[lane] = cpu_lane_offset(cursor, lane);
        int width = 2 << (31 - __builtin_clz((unsigned)span - 1));
        MlirValue window = emit_load(emitter, cpu_memory_type(lowering, type, width), first, bytes);
        return emit_shuffle(emitter, window, window, picks, cursor->lanes);
    }
    MlirValue lanes[MAX_LANES];
    for (int lane = 0; lane < cursor->lanes; lane++)
        lanes[lane] = emit_load(emitter, cpu_memory_type(lowering, type, 1),
                                lane_address(lowering, first, type, cursor, lane), bytes);
    return emit_pack(emitter, lanes, cursor->lanes);
}

MlirValue cpu_read_tile(Lowering *lowering, MlirValue tile, IrType type, const Cursor *cursor) {
    MlirValue first = cpu_element_address(lowering, tile, type, cpu_position(lowering, cursor));
    return cpu_from_memory(lowering, type, load_lanes(lowering, first, type, cursor));
}

void cpu_write_tile(Lowering *lowering, MlirValue tile, IrType type, const Cursor *cursor,
                    MlirValue elements) {
    Emitter *emitter = lowering->emitter;
    MlirValue first = cpu_element_address(lowering, tile, type, cpu_position(lowering, cursor));
    elements = cpu_spread(lowering, cpu_to_memory(lowering, type, elements), cursor->lanes);
    if (lanes_are_adjacent(cursor)) {
        emit_store(emitter, elements, first, cpu_element_bytes(type));
        return;
    }
    for (int lane = 0; lane < cursor->lanes; lane++)
        emit_store(emitter, emit_lane(emitter, elements, lane),
                   lane_address(lowering, first, type, cursor, lane), cpu_element_bytes(type));
}

MlirValue cpu_read(Lowering *lowering, const IrValue *value, const Cursor *cursor) {
    if (!value->type.rank)
        return lowering->values[value->id];
    if (lowering->plans[value->id].fused)
        return cpu_compute(lowering, value, cursor);
    return cpu_read_tile(lowering, lowering->values[value->id], value->type, cursor);
}

void cpu_write(Lowering *lowering, const IrValue *value, const Cursor *cursor, MlirValue elements) {
    if (value->type.rank)
        cpu_write_tile(lowering, lowering->values[value->id], value->type, cursor, elements);
    else
        lowering->values[value->id] = elements;
}

static MlirValue compute_range(Lowering *lowering, const Cursor *cursor) {
    MlirValue first =
        cpu_cast(lowering, cpu_position(lowering, cursor), DTYPE_INT64, DTYPE_INT32, false);
    if (lane_span(cursor) == 1)
        return first;
    return emit_binary(lowering->emitter, "llvm.add", cpu_spread(lowering, first, cursor->lanes),
                       cpu_lane_offsets(lowering, cursor, DTYPE_INT32, 1));
}

// Brings the values to the lane count of the widest.
static void equalise_lanes(Lowering *lowering, MlirValue *values, int count) {
    int lanes = 1;
    for (int i = 0; i < count; i++)
        if (cpu_lanes_of(values[i]) > lanes)
            lanes = cpu_lanes_of(values[i]);
    for (int i = 0; i < count; i++)
        values[i] = cpu_spread(lowering, values[i], lanes);
}

static MlirValue compute_join(Lowering *lowering, const IrOp *op, const Cursor *cursor) {
    Cursor source = cpu_through_view(op, 0, *cursor);
    Cursor last_bit = cpu_without_bits(*cursor, ~1U);
    MlirValue is_second =
        cpu_cast(lowering, compute_range(lowering, &last_bit), DTYPE_INT32, DTYPE_BOOL, false);
    MlirValue values[3] = {is_second};
    for (int i = 0; i < 2; i++)
        values[1 + i] = cpu_read(lowering, op->operands[i], &source);
    equalise_lanes(lowering, values, 3);
    return emit_select(lowering->emitter, values[0], values[2], values[1]);
}

MlirValue cpu_compute(Lowering *lowering, const IrValue *value, const Cursor *cursor) {
    const IrOp *op = value->op;
    if (op->code == IR_RANGE)
        return compute_range(lowering, cursor);
    if (op->code == IR_JOIN)
        return compute_join(lowering, op, cursor);
    if (!ir_is_elementwise(op->code)) {
        Cursor source = cpu_through_view(op, value->index, *cursor);
        return cpu_read(lowering, op->operands[0], &source);
    }
    MlirValue operands[IR_LIBRARY_MAX_OPERANDS] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = cpu_read(lowering, op->operands[i], cursor);
    equalise_lanes(lowering, operands, op->operand_count);
    return cpu_elementwise(lowering, op, operands);
}

Sweep cpu_sweep_in_order(Lowering *lowering, IrType type) {
    uint32_t lane_bits = cpu_lowest_bits((uint32_t)ir_element_count(type) - 1, lowering->lanes);
    return cpu_sweep_begin(lowering, type, lane_bits, type.rank - 1);
}

void cpu_fill(Lowering *lowering, MlirValue tile, DType dtype, const IrValue *value) {
    IrType type = value->type;
    type.dtype = dtype;
    Sweep sweep = cpu_sweep_in_order(lowering, type);
    MlirValue elements = cpu_read(lowering, value, &sweep.cursor);
    cpu_write_tile(lowering, tile, type, &sweep.cursor,
                   cpu_cast(lowering, elements, value->type.dtype, dtype, false));
    cpu_sweep_end(lowering, &sweep);
}
