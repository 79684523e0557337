// How a program runs on one core.
//
// A scalar is an SSA value. A tile is either *stored*, row-major in the thread's scratch memory, or
// *fused*: never held, but computed a vector at a time inside the loop of whatever reads it. Loads,
// dots, reductions and carried tiles are stored; views and most elementwise results are fused. So
// code size follows the number of operations and not the size of the tiles.
//
// Every side is a power of two, which makes an element's row-major position a string of bits. A
// loop says where each bit comes from (a lane of the vector, or one of two counters), and a view
// merely edits that string: a broadcast drops bits, a permutation reorders them, a reshape does
// nothing. Reading a stored tile with the lanes in the lowest bits is one vector load.
#pragma once

#include "compiler/ir/ir.h"
#include "compiler/mlir/emitter.h"
#include "compiler/passes/axis_facts.h"

enum { MAX_LANES = 16, MAX_POSITION_BITS = 31, SCRATCH_ALIGNMENT = 64 };

// What is decided about each value before any code is made.
typedef struct {
    bool fused;
    int uses;
    int last_use; // how many operations, nested ones included, end before its last reader does
} ValuePlan;

typedef struct {
    size_t offset;
    size_t bytes;
    int last_use;
} Allocation;

typedef struct {
    Arena *arena;
    Emitter *emitter;
    int lanes;     // 32-bit elements in a vector register
    int registers; // vector registers
    // By value id.
    const ValuePlan *plans;
    const AxisFacts *proven;
    const AxisFacts *likely;
    MlirValue *values; // a scalar, or the address of a stored tile

    MlirValue program;
    MlirValue grid;
    MlirValue scratch;
    MlirValue spilled_addresses; // stack room for one vector each
    MlirValue spilled_values;
    LIST(Allocation) allocations;
    size_t scratch_bytes;
    int now; // operations finished so far
    int text_count;
} Lowering;

// widen_sums.c

void cpu_widen_sums(IrFunction *function);

// plan.c

ValuePlan *cpu_plan(Arena *arena, const IrFunction *function);
// Scratch memory for a tile, free again once the current operation ends.
MlirValue cpu_temporary(Lowering *lowering, IrType type);
// Gives a tile its place in scratch memory; does nothing for a scalar.
void cpu_allocate(Lowering *lowering, const IrValue *value);

// cursor.c

typedef enum { FROM_INNER, FROM_OUTER, FROM_LANE, FROM_CONSTANT } BitSource;

typedef struct {
    uint8_t source; // a BitSource
    uint8_t index;  // which of the source's bits, or the constant
} PositionBit;

// The elements of a tile that one vector covers, at one point of a loop nest.
typedef struct {
    int lanes;
    MlirValue counters[2]; // int64, by BitSource
    int counter_bits[2];
    int bit_count;
    PositionBit bits[MAX_POSITION_BITS]; // lowest first
} Cursor;

typedef struct {
    EmitLoop *loop;    // NULL if the body runs just once
    MlirValue *values; // the index, then the carried values
    int count;
    int64_t limit;
    int64_t step;
} CountedLoop;

typedef struct {
    Cursor cursor;
    CountedLoop loops[2];
} Sweep;

// The position bits that belong to `axis`.
uint32_t cpu_axis_bits(IrType type, int axis);
// The lowest of `bits`, enough to number up to `lanes` lanes.
uint32_t cpu_lowest_bits(uint32_t bits, int lanes);
// Bits in neither set come from the outer counter. The caller sets the counters.
Cursor cpu_cursor(IrType type, uint32_t lane_bits, uint32_t inner_bits);
Cursor cpu_first_lane(Cursor cursor);
Cursor cpu_without_bits(Cursor cursor, uint32_t bits);
// Where a view reads its operand; for IR_SPLIT, on behalf of result `result`.
Cursor cpu_through_view(const IrOp *op, int result, Cursor cursor);
// The position of lane 0, as an int64, and how far from it a lane is.
MlirValue cpu_position(Lowering *lowering, const Cursor *cursor);
int cpu_lane_offset(const Cursor *cursor, int lane);

MlirValue cpu_int64(Lowering *lowering, int64_t value);
// `limit` is one or more whole steps from `first`. What the last iteration computed stays usable.
CountedLoop cpu_loop_begin(Lowering *lowering, int64_t first, int64_t limit, int64_t step,
                           const MlirValue *initial, int count);
void cpu_loop_end(Lowering *lowering, const CountedLoop *loop, const MlirValue *next);
// A loop that sets one of the cursor's counters.
CountedLoop cpu_counter_begin(Lowering *lowering, Cursor *cursor, BitSource counter);
// Loops over every element of a tile, with the inner loop along `axis`.
Sweep cpu_sweep_begin(Lowering *lowering, IrType type, uint32_t lane_bits, int axis);
void cpu_sweep_end(Lowering *lowering, const Sweep *sweep);

// tiles.c. A value that is the same in every lane may come as a scalar.

// In registers, pointers are int64 and 16-bit floats are int16. In memory, bools are bytes too.
DType cpu_register_dtype(IrType type);
MlirType cpu_memory_type(Lowering *lowering, IrType type, int lanes);
int cpu_element_bytes(IrType type);
MlirValue cpu_to_memory(Lowering *lowering, IrType type, MlirValue value);
MlirValue cpu_from_memory(Lowering *lowering, IrType type, MlirValue value);
int cpu_lanes_of(MlirValue value);
MlirValue cpu_spread(Lowering *lowering, MlirValue value, int lanes);
// `factor` times each lane's offset.
MlirValue cpu_lane_offsets(Lowering *lowering, const Cursor *cursor, DType dtype, int factor);
MlirValue cpu_element_address(Lowering *lowering, MlirValue tile, IrType type, MlirValue position);

MlirValue cpu_read_tile(Lowering *lowering, MlirValue tile, IrType type, const Cursor *cursor);
void cpu_write_tile(Lowering *lowering, MlirValue tile, IrType type, const Cursor *cursor,
                    MlirValue elements);
// These two take scalars too.
MlirValue cpu_read(Lowering *lowering, const IrValue *value, const Cursor *cursor);
void cpu_write(Lowering *lowering, const IrValue *value, const Cursor *cursor, MlirValue elements);
// Computes a result of a view, a range or an elementwise operation from its operands.
MlirValue cpu_compute(Lowering *lowering, const IrValue *value, const Cursor *cursor);
Sweep cpu_sweep_in_order(Lowering *lowering, IrType type);
// Writes all of `value`, converted to `dtype`, to `tile`.
void cpu_fill(Lowering *lowering, MlirValue tile, DType dtype, const IrValue *value);

// arithmetic.c and math.c. Operands have equally many lanes.

MlirValue cpu_elementwise(Lowering *lowering, const IrOp *op, MlirValue *operands);
MlirValue cpu_cast(Lowering *lowering, MlirValue value, DType from, DType to, bool toward_zero);
MlirValue cpu_to_bits(Lowering *lowering, MlirValue scalar, IrType type); // as an int64
MlirValue cpu_math(Lowering *lowering, const IrOp *op, MlirValue operand);

// An operation each, whose results have their places already.

void cpu_lower_load(Lowering *lowering, const IrOp *op);
void cpu_lower_store(Lowering *lowering, const IrOp *op);
void cpu_lower_atomic(Lowering *lowering, const IrOp *op);
void cpu_lower_reduce(Lowering *lowering, const IrOp *op);
void cpu_lower_scan(Lowering *lowering, const IrOp *op);
void cpu_lower_gather(Lowering *lowering, const IrOp *op);
void cpu_lower_histogram(Lowering *lowering, const IrOp *op);
// Places its own result.
void cpu_lower_dot(Lowering *lowering, const IrOp *op);

// statements.c: everything but the terminator.
void cpu_lower_block(Lowering *lowering, const IrBlock *block);
