// Walks the operations in order, and lowers control flow.
#include "compiler/cpu/lowering.h"

#include <string.h>

// Values that a loop or branch yields. Scalars are its SSA results; a tile stays in one place.

// The scalars among `values`, in order.
static MlirValue *scalars_of(Lowering *lowering, IrValue *const *values, int count, int *found) {
    MlirValue *scalars = ARENA_ARRAY(lowering->arena, MlirValue, count + 1);
    *found = 0;
    for (int i = 0; i < count; i++)
        if (!values[i]->type.rank)
            scalars[(*found)++] = lowering->values[values[i]->id];
    return scalars;
}

static void receive(Lowering *lowering, const IrOp *op, IrValue *const *receivers,
                    const MlirValue *scalars) {
    for (int i = 0; i < op->result_count; i++)
        lowering->values[receivers[i]->id] =
            receivers[i]->type.rank ? lowering->values[op->results[i]->id] : *scalars++;
}

// Whether computing `value` reads `tile`; with `elsewhere`, at other positions than its own.
static bool reads(const Lowering *lowering, const IrValue *value, MlirValue tile, bool elsewhere) {
    if (!lowering->plans[value->id].fused)
        return !elsewhere && mlirValueEqual(lowering->values[value->id], tile);
    const IrOp *op = value->op;
    bool in_place = ir_is_elementwise(op->code) || op->code == IR_RESHAPE;
    for (int i = 0; i < op->operand_count; i++)
        if (reads(lowering, op->operands[i], tile, elsewhere && in_place))
            return true;
    return false;
}

static void copy_tile(Lowering *lowering, MlirValue to, MlirValue from, IrType type) {
    Sweep sweep = cpu_sweep_in_order(lowering, type);
    cpu_write_tile(lowering, to, type, &sweep.cursor,
                   cpu_read_tile(lowering, from, type, &sweep.cursor));
    cpu_sweep_end(lowering, &sweep);
}

// Writes the tiles among `sources` to the slots of `op`, as if all at once.
static void fill_slots(Lowering *lowering, const IrOp *op, IrValue *const *sources) {
    MlirValue *held_back = ARENA_ARRAY(lowering->arena, MlirValue, op->result_count);
    for (int i = 0; i < op->result_count; i++) {
        MlirValue slot = lowering->values[op->results[i]->id];
        if (!sources[i]->type.rank || mlirValueEqual(lowering->values[sources[i]->id], slot))
            continue;
        bool still_read = reads(lowering, sources[i], slot, true);
        for (int later = i + 1; later < op->result_count; later++)
            still_read = still_read || reads(lowering, sources[later], slot, false);
        if (still_read)
            slot = held_back[i] = cpu_temporary(lowering, sources[i]->type);
        cpu_fill(lowering, slot, sources[i]->type.dtype, sources[i]);
    }
    for (int i = 0; i < op->result_count; i++)
        if (held_back[i].ptr)
            copy_tile(lowering, lowering->values[op->results[i]->id], held_back[i],
                      sources[i]->type);
}

// Lowers a block that yields the slots of its owner, and returns the scalars among them.
static MlirValue *lower_yielding(Lowering *lowering, const IrBlock *block, int *count) {
    cpu_lower_block(lowering, block);
    fill_slots(lowering, block->owner, block->last->operands);
    lowering->now++;
    return scalars_of(lowering, block->last->operands, block->last->operand_count, count);
}

static void lower_for(Lowering *lowering, const IrOp *op) {
    Emitter *emitter = lowering->emitter;
    const IrBlock *body = op->blocks[0];
    bool is_signed = dtype_is_signed(op->operands[0]->type.dtype);
    MlirValue limit = lowering->values[op->operands[1]->id];
    MlirValue step = lowering->values[op->operands[2]->id];
    int count = 0;
    fill_slots(lowering, op, op->operands + 3);
    MlirValue *carried = scalars_of(lowering, op->operands + 3, op->result_count, &count);
    carried[count] = lowering->values[op->operands[0]->id];
    EmitLoop *loop = emit_loop_begin(emitter, carried, count + 1, carried);
    MlirValue index = lowering->values[body->arguments[0]->id] = carried[count];
    emit_loop_test(
        emitter, loop,
        emit_compare_integers(emitter, is_signed ? LLVMIntSLT : LLVMIntULT, index, limit));
    receive(lowering, op, body->arguments + 1, carried);
    MlirValue *next = lower_yielding(lowering, body, &count);
    // Saturating ends a loop whose limit is within a step of the largest integer.
    next[count] = emit_intrinsic(emitter, is_signed ? "llvm.sadd.sat" : "llvm.uadd.sat",
                                 (MlirValue[]){index, step}, 2);
    emit_loop_end(emitter, loop, next);
    receive(lowering, op, op->results, carried);
}

static void lower_while(Lowering *lowering, const IrOp *op) {
    Emitter *emitter = lowering->emitter;
    const IrBlock *test = op->blocks[0];
    int count = 0;
    fill_slots(lowering, op, op->operands);
    MlirValue *carried = scalars_of(lowering, op->operands, op->operand_count, &count);
    EmitLoop *loop = emit_loop_begin(emitter, carried, count, carried);
    receive(lowering, op, test->arguments, carried);
    cpu_lower_block(lowering, test);
    lowering->now++;
    emit_loop_test(emitter, loop, lowering->values[test->last->operands[0]->id]);
    receive(lowering, op, op->blocks[1]->arguments, carried);
    emit_loop_end(emitter, loop, lower_yielding(lowering, op->blocks[1], &count));
    receive(lowering, op, op->results, carried);
}

static void lower_if(Lowering *lowering, const IrOp *op) {
    Emitter *emitter = lowering->emitter;
    int count = 0;
    EmitBranch *branch = emit_if(emitter, lowering->values[op->operands[0]->id]);
    MlirValue *yielded = lower_yielding(lowering, op->blocks[0], &count);
    emit_else(emitter, branch, yielded, count);
    yielded = lower_yielding(lowering, op->blocks[1], &count);
    emit_end_if(emitter, branch, yielded, count, yielded);
    receive(lowering, op, op->results, yielded);
}

// Debugging

static void call_runtime(Lowering *lowering, const char *name, const MlirValue *arguments,
                         int count) {
    emit_call(lowering->emitter, name, emit_void_type(lowering->emitter), arguments, count);
}

static void begin_line(Lowering *lowering, const char *text) {
    const char *name = arena_format(lowering->arena, "text.%d", lowering->text_count++);
    MlirValue arguments[] = {lowering->program,
                             emit_global(lowering->emitter, name, 0, 1, text, strlen(text) + 1)};
    call_runtime(lowering, "strop_begin_line", arguments, 2);
}

static void lower_print(Lowering *lowering, const IrOp *op) {
    begin_line(lowering, op->attributes.text);
    for (int i = 0; i < op->operand_count; i++) {
        IrType type = op->operands[i]->type;
        Sweep sweep = cpu_sweep_begin(lowering, type, 0, type.rank - 1);
        MlirValue element = cpu_read(lowering, op->operands[i], &sweep.cursor);
        MlirValue arguments[] = {emit_int32(lowering->emitter, type.dtype),
                                 cpu_to_bits(lowering, element, type)};
        if (type.pointer)
            call_runtime(lowering, "strop_print_address", arguments + 1, 1);
        else
            call_runtime(lowering, "strop_print_number", arguments, 2);
        cpu_sweep_end(lowering, &sweep);
    }
    call_runtime(lowering, "strop_end_line", NULL, 0);
}

static void lower_assert(Lowering *lowering, const IrOp *op) {
    Emitter *emitter = lowering->emitter;
    IrType type = op->operands[0]->type;
    Sweep sweep = cpu_sweep_begin(lowering, type, 0, type.rank - 1);
    MlirValue fails =
        emit_binary(emitter, "llvm.xor", cpu_read(lowering, op->operands[0], &sweep.cursor),
                    emit_constant(emitter, DTYPE_BOOL, 1, 1));
    EmitBranch *branch = emit_if(emitter, fails);
    begin_line(lowering,
               arena_format(lowering->arena, "assertion failed: %s", op->attributes.text));
    call_runtime(lowering, "strop_end_line", NULL, 0);
    emit_end_if(emitter, branch, NULL, 0, NULL);
    MlirValue status = emit_int32(emitter, 1);
    emit_return_if(emitter, fails, &status);
    cpu_sweep_end(lowering, &sweep);
}

// The rest

static void lower_constant(Lowering *lowering, const IrOp *op) {
    const IrValue *result = op->results[0];
    lowering->values[result->id] =
        emit_constant(lowering->emitter, cpu_register_dtype(result->type), 1, op->attributes.bits);
}

static void lower_grid_query(Lowering *lowering, const IrOp *op) {
    const IrValue *result = op->results[0];
    MlirValue address = cpu_element_address(
        lowering, op->code == IR_PROGRAM_ID ? lowering->program : lowering->grid, result->type,
        cpu_int64(lowering, op->attributes.axis));
    lowering->values[result->id] =
        emit_load(lowering->emitter, cpu_memory_type(lowering, result->type, 1), address, 4);
}

// Views, ranges and elementwise operations, where they are not fused.
static void lower_computed(Lowering *lowering, const IrOp *op) {
    for (int i = 0; i < op->result_count; i++) {
        const IrValue *result = op->results[i];
        if (lowering->plans[result->id].fused)
            continue;
        Sweep sweep = cpu_sweep_in_order(lowering, result->type);
        cpu_write(lowering, result, &sweep.cursor, cpu_compute(lowering, result, &sweep.cursor));
        cpu_sweep_end(lowering, &sweep);
    }
}

// IR_BARRIER, which one thread has no need of, has no results and so becomes nothing.
static void (*const lowerings[IR_OPCODE_COUNT])(Lowering *, const IrOp *) = {
    [IR_CONSTANT] = lower_constant,
    [IR_PROGRAM_ID] = lower_grid_query,
    [IR_NUM_PROGRAMS] = lower_grid_query,
    [IR_GATHER] = cpu_lower_gather,
    [IR_HISTOGRAM] = cpu_lower_histogram,
    [IR_LOAD] = cpu_lower_load,
    [IR_STORE] = cpu_lower_store,
    [IR_ATOMIC] = cpu_lower_atomic,
    [IR_COMPARE_AND_SWAP] = cpu_lower_atomic,
    [IR_DOT] = cpu_lower_dot,
    [IR_REDUCE] = cpu_lower_reduce,
    [IR_SCAN] = cpu_lower_scan,
    [IR_FOR] = lower_for,
    [IR_WHILE] = lower_while,
    [IR_IF] = lower_if,
    [IR_ASSERT] = lower_assert,
    [IR_PRINT] = lower_print,
};

void cpu_lower_block(Lowering *lowering, const IrBlock *block) {
    for (const IrOp *op = block->first; op && op->code != IR_YIELD; op = op->next) {
        for (int i = 0; op->code != IR_DOT && i < op->result_count; i++)
            if (!lowering->plans[op->results[i]->id].fused)
                cpu_allocate(lowering, op->results[i]);
        (lowerings[op->code] ? lowerings[op->code] : lower_computed)(lowering, op);
        if (op->code == IR_REDUCE || op->code == IR_SCAN) {
            IR_WALK (inner, op->blocks[0]) {
                lowering->now++;
            }
        }
        lowering->now++;
    }
}
