// Loads, stores and atomics.
//
// A vector of adjacent addresses whose mask is all on is one instruction. Any other goes to the
// runtime, which visits the active lanes only; that keeps the rare path out of the generated code.
// Where adjacency cannot be proved, it is tested as the kernel runs.
#include "compiler/cpu/lowering.h"

// One vector of an access.
typedef struct {
    Sweep sweep;
    const IrValue *pointers;
    IrType data;
    bool adjacent;   // proved
    MlirValue mask;  // a scalar if it is known to be the same in all lanes
    MlirValue first; // the pointer of lane 0
    MlirValue whole; // a bool: one instruction will do
} Access;

// The axis with the longest runs of adjacent addresses; failing that, the last that has room.
static int choose_axis(const Lowering *lowering, const IrValue *pointers) {
    const int *contiguity = lowering->likely[pointers->id].contiguity;
    int best = 0;
    for (int axis = 1; axis < pointers->type.rank; axis++)
        if (pointers->type.shape[axis] > 1 && contiguity[axis] >= contiguity[best])
            best = axis;
    return best;
}

static MlirValue to_pointer(Lowering *lowering, MlirValue address) {
    return emit_convert(lowering->emitter, "llvm.inttoptr", address,
                        emit_pointer_type(lowering->emitter, 0));
}

static MlirValue lanes_as_bits(Lowering *lowering, MlirValue bools) {
    return emit_convert(lowering->emitter, "llvm.bitcast", bools,
                        emit_integer_type(lowering->emitter, cpu_lanes_of(bools)));
}

static MlirValue all_hold(Lowering *lowering, MlirValue bools) {
    if (cpu_lanes_of(bools) == 1)
        return bools;
    MlirValue bits = lanes_as_bits(lowering, bools);
    return emit_compare_integers(lowering->emitter, LLVMIntEQ, bits,
                                 emit_integer(lowering->emitter, mlirValueGetType(bits), -1));
}

static MlirValue read_lanes(Lowering *lowering, const IrValue *value, const Cursor *cursor) {
    return cpu_spread(lowering, cpu_read(lowering, value, cursor), cursor->lanes);
}

static MlirValue test_adjacency(Lowering *lowering, const Access *access, MlirValue first) {
    Emitter *emitter = lowering->emitter;
    const Cursor *cursor = &access->sweep.cursor;
    MlirValue steps[MAX_LANES];
    for (int lane = 0; lane < cursor->lanes; lane++)
        steps[lane] = cpu_int64(lowering, (int64_t)lane * cpu_element_bytes(access->data));
    MlirValue expected =
        emit_binary(emitter, "llvm.add", cpu_spread(lowering, first, cursor->lanes),
                    emit_pack(emitter, steps, cursor->lanes));
    return all_hold(lowering,
                    emit_compare_integers(emitter, LLVMIntEQ, expected,
                                          read_lanes(lowering, access->pointers, cursor)));
}

static Access begin_access(Lowering *lowering, const IrValue *pointers, const IrValue *mask,
                           int most_lanes) {
    enum { SHORTEST_USEFUL_RUN = 4 };
    IrType type = pointers->type;
    int axis = choose_axis(lowering, pointers);
    int run = lowering->likely[pointers->id].contiguity[axis];
    if (run >= SHORTEST_USEFUL_RUN && run < most_lanes)
        most_lanes = run;
    uint32_t lane_bits = cpu_lowest_bits(cpu_axis_bits(type, axis), most_lanes);
    Access access = {.sweep = cpu_sweep_begin(lowering, type, lane_bits, axis),
                     .pointers = pointers,
                     .data = ir_with_dtype(type, type.dtype),
                     .mask = emit_constant(lowering->emitter, DTYPE_BOOL, 1, 1)};
    const Cursor *cursor = &access.sweep.cursor;
    Cursor first_lane = cpu_first_lane(*cursor);
    if (mask) {
        bool uniform = lowering->proven[mask->id].constancy[axis] >= cursor->lanes;
        access.mask = cpu_read(lowering, mask, uniform ? &first_lane : cursor);
    }
    MlirValue address = cpu_read(lowering, pointers, &first_lane);
    access.first = to_pointer(lowering, address);
    access.adjacent = lowering->proven[pointers->id].unhinted_contiguity[axis] >= cursor->lanes;
    access.whole = all_hold(lowering, access.mask);
    if (!access.adjacent)
        access.whole = emit_binary(lowering->emitter, "llvm.and", access.whole,
                                   test_adjacency(lowering, &access, address));
    return access;
}

// Has the runtime move the active lanes between memory and `spilled_values`, which starts out as
// `values`. Returns false if it is known that there are none.
static bool move_lanes(Lowering *lowering, const Access *access, const char *function,
                       MlirValue values) {
    Emitter *emitter = lowering->emitter;
    const Cursor *cursor = &access->sweep.cursor;
    if (access->adjacent && cpu_lanes_of(access->mask) == 1)
        return false;
    emit_store(emitter, values, lowering->spilled_values, 8);
    emit_store(emitter, read_lanes(lowering, access->pointers, cursor), lowering->spilled_addresses,
               8);
    MlirValue active = lanes_as_bits(lowering, cpu_spread(lowering, access->mask, cursor->lanes));
    MlirValue arguments[] = {
        lowering->spilled_values, lowering->spilled_addresses,
        emit_convert(emitter, "llvm.zext", active, emit_dtype(emitter, DTYPE_UINT32)),
        emit_int32(emitter, cpu_element_bytes(access->data))};
    emit_call(emitter, function, emit_void_type(emitter), arguments, COUNT_OF(arguments));
    return true;
}

// Keeps LLVM from moving accesses across, at no cost in instructions.
static void order_accesses(Lowering *lowering) {
    Assembly nothing = {.text = "", .constraints = "~{memory}", .has_effects = true};
    emit_assembly(lowering->emitter, &nothing, NULL);
}

void cpu_lower_load(Lowering *lowering, const IrOp *op) {
    Emitter *emitter = lowering->emitter;
    bool masked = op->operand_count > 1;
    if (op->attributes.is_volatile)
        order_accesses(lowering);
    Access access =
        begin_access(lowering, op->operands[0], masked ? op->operands[1] : NULL, lowering->lanes);
    const Cursor *cursor = &access.sweep.cursor;
    MlirType type = cpu_memory_type(lowering, access.data, cursor->lanes);
    EmitBranch *branch = emit_if(emitter, access.whole);
    MlirValue values = emit_load(emitter, type, access.first, 1);
    emit_else(emitter, branch, &values, 1);
    values =
        masked ? cpu_to_memory(lowering, access.data, read_lanes(lowering, op->operands[2], cursor))
               : emit_poison(emitter, type);
    if (move_lanes(lowering, &access, "strop_gather", values))
        values = emit_load(emitter, type, lowering->spilled_values, 8);
    emit_end_if(emitter, branch, &values, 1, &values);
    cpu_write(lowering, op->results[0], cursor, cpu_from_memory(lowering, access.data, values));
    cpu_sweep_end(lowering, &access.sweep);
}

void cpu_lower_store(Lowering *lowering, const IrOp *op) {
    Emitter *emitter = lowering->emitter;
    Access access = begin_access(lowering, op->operands[0],
                                 op->operand_count > 2 ? op->operands[2] : NULL, lowering->lanes);
    MlirValue values = cpu_to_memory(lowering, access.data,
                                     read_lanes(lowering, op->operands[1], &access.sweep.cursor));
    EmitBranch *branch = emit_if(emitter, access.whole);
    emit_store(emitter, values, access.first, 1);
    emit_else(emitter, branch, NULL, 0);
    move_lanes(lowering, &access, "strop_scatter", values);
    emit_end_if(emitter, branch, NULL, 0, NULL);
    cpu_sweep_end(lowering, &access.sweep);
}

// Atomics. On x86 each one is a full barrier, so all are emitted with the strongest order.

enum { SEQUENTIALLY_CONSISTENT = 7 }; // in MLIR's AtomicOrdering

static MlirValue as_integer(Lowering *lowering, IrType type, MlirValue value) {
    return emit_convert(lowering->emitter, "llvm.bitcast", cpu_to_memory(lowering, type, value),
                        emit_integer_type(lowering->emitter, 8 * cpu_element_bytes(type)));
}

static MlirValue from_integer(Lowering *lowering, IrType type, MlirValue bits) {
    return cpu_from_memory(
        lowering, type,
        emit_convert(lowering->emitter, "llvm.bitcast", bits, cpu_memory_type(lowering, type, 1)));
}

// Returns the struct of the old bits and whether they were replaced.
static MlirValue compare_and_swap(Lowering *lowering, MlirValue pointer, MlirValue expected,
                                  MlirValue wanted) {
    Emitter *emitter = lowering->emitter;
    MlirType fields[] = {mlirValueGetType(expected), emit_dtype(emitter, DTYPE_BOOL)};
    MlirType type = emit_struct_type(emitter, fields, 2);
    MlirNamedAttribute orders[] = {
        emit_integer_attribute(emitter, "success_ordering", SEQUENTIALLY_CONSISTENT),
        emit_integer_attribute(emitter, "failure_ordering", SEQUENTIALLY_CONSISTENT)};
    MlirValue operands[] = {pointer, expected, wanted};
    return mlirOperationGetResult(
        emit_operation(emitter, "llvm.cmpxchg", operands, 3, &type, 1, orders, 2), 0);
}

// A compare-and-swap loop, where x86 has no single instruction. Returns the old bits.
static MlirValue update_by_retrying(Lowering *lowering, const IrOp *op, MlirValue pointer,
                                    MlirValue operand) {
    static const IrOpcode codes[] = {
        [IR_ATOMIC_ADD] = IR_ADD,         [IR_ATOMIC_MINIMUM] = IR_MINIMUM,
        [IR_ATOMIC_MAXIMUM] = IR_MAXIMUM, [IR_ATOMIC_AND] = IR_AND,
        [IR_ATOMIC_OR] = IR_OR,           [IR_ATOMIC_XOR] = IR_XOR};
    Emitter *emitter = lowering->emitter;
    IrType type = op->results[0]->type;
    IrOp combine = {.code = codes[op->attributes.atomic],
                    .operands = (IrValue *[]){op->results[0], op->results[0]},
                    .operand_count = 2,
                    .results = op->results,
                    .result_count = 1};
    int bytes = cpu_element_bytes(type);
    MlirValue old = emit_load(emitter, emit_integer_type(emitter, 8 * bytes), pointer, bytes);
    EmitLoop *loop = emit_loop_begin(emitter, &old, 1, &old);
    MlirValue operands[] = {from_integer(lowering, type, old), operand};
    MlirValue wanted = as_integer(lowering, type, cpu_elementwise(lowering, &combine, operands));
    MlirValue outcome = compare_and_swap(lowering, pointer, old, wanted);
    MlirValue seen = emit_field(emitter, outcome, 0);
    emit_loop_test(emitter, loop,
                   emit_binary(emitter, "llvm.xor", emit_field(emitter, outcome, 1),
                               emit_constant(emitter, DTYPE_BOOL, 1, 1)));
    emit_loop_end(emitter, loop, &seen);
    return seen;
}

// Returns the old bits.
static MlirValue update(Lowering *lowering, const IrOp *op, const Access *access) {
    Emitter *emitter = lowering->emitter;
    const Cursor *cursor = &access->sweep.cursor;
    MlirValue operand = cpu_read(lowering, op->operands[1], cursor);
    MlirValue bits = as_integer(lowering, access->data, operand);
    if (op->code == IR_COMPARE_AND_SWAP) {
        MlirValue wanted =
            as_integer(lowering, access->data, cpu_read(lowering, op->operands[2], cursor));
        return emit_field(emitter, compare_and_swap(lowering, access->first, bits, wanted), 0);
    }
    DType dtype = access->data.dtype;
    bool adds_integers =
        op->attributes.atomic == IR_ATOMIC_ADD && !dtype_is_float(dtype) && dtype != DTYPE_BOOL;
    if (!adds_integers && op->attributes.atomic != IR_ATOMIC_EXCHANGE)
        return update_by_retrying(lowering, op, access->first, operand);
    enum { EXCHANGE, ADD }; // in MLIR's AtomicBinOp
    MlirNamedAttribute attributes[] = {
        emit_integer_attribute(emitter, "bin_op", adds_integers ? ADD : EXCHANGE),
        emit_integer_attribute(emitter, "ordering", SEQUENTIALLY_CONSISTENT)};
    MlirType type = mlirValueGetType(bits);
    MlirValue operands[] = {access->first, bits};
    return mlirOperationGetResult(
        emit_operation(emitter, "llvm.atomicrmw", operands, 2, &type, 1, attributes, 2), 0);
}

void cpu_lower_atomic(Lowering *lowering, const IrOp *op) {
    Emitter *emitter = lowering->emitter;
    bool masked = op->code == IR_ATOMIC && op->operand_count > 2;
    Access access = begin_access(lowering, op->operands[0], masked ? op->operands[2] : NULL, 1);
    EmitBranch *branch = emit_if(emitter, access.mask);
    MlirValue old = update(lowering, op, &access);
    emit_else(emitter, branch, &old, 1);
    old = emit_integer(emitter, mlirValueGetType(old), 0);
    emit_end_if(emitter, branch, &old, 1, &old);
    cpu_write(lowering, op->results[0], &access.sweep.cursor,
              from_integer(lowering, access.data, old));
    cpu_sweep_end(lowering, &access.sweep);
}
