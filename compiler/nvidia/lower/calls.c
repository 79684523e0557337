// Inline assembly from the source, assertions and printing.
#include "compiler/mlir/elementwise.h"
#include "compiler/nvidia/lower/instructions.h"

#include <string.h>

// Elements narrower than a register travel together, as one integer.
static int elements_per_operand(IrType type, int pack) {
    int fit = stored_bytes(type) < 4 && type.dtype != DTYPE_BOOL ? 4 / stored_bytes(type) : 1;
    return fit < pack ? fit : pack;
}

static MlirType operand_type(const Lowering *lowering, IrType type, int lanes) {
    return lanes > 1 ? emit_integer_type(lowering->emitter, 8 * stored_bytes(type) * lanes)
                     : elementwise_type(lowering->emitter, type, 1);
}

typedef struct {
    Lowering *lowering;
    const IrOp *op;
    int pack;
    Tile **inputs;
    Tile **outputs;
} Inline;

// A thread with fewer elements than `pack` repeats them.
static void lower_pack(const Inline *call, uint32_t first, const LinearMap *members) {
    Lowering *lowering = call->lowering;
    Emitter *emitter = lowering->emitter;
    const IrOp *op = call->op;
    LIST(MlirValue) operands = {0};
    LIST(MlirType) types = {0};
    for (int i = 0; i < op->operand_count; i++) {
        IrType type = op->operands[i]->type;
        int lanes = elements_per_operand(type, call->pack);
        for (int at = 0; at < call->pack; at += lanes) {
            MlirValue elements[4];
            for (int lane = 0; lane < lanes; lane++)
                elements[lane] = tile_get(lowering, call->inputs[i],
                                          first | linear_apply(members, (uint32_t)(at + lane)));
            LIST_PUSH(lowering->arena, &operands,
                      emit_convert(emitter, "llvm.bitcast", emit_pack(emitter, elements, lanes),
                                   operand_type(lowering, type, lanes)));
        }
    }
    for (int i = 0; i < op->result_count; i++) {
        int lanes = elements_per_operand(op->results[i]->type, call->pack);
        for (int at = 0; at < call->pack; at += lanes)
            LIST_PUSH(lowering->arena, &types, operand_type(lowering, op->results[i]->type, lanes));
    }
    MlirValue *results = ARENA_ARRAY(lowering->arena, MlirValue, types.count);
    emit_assembly(emitter,
                  &(Assembly){op->attributes.text, op->attributes.constraints, operands.items,
                              operands.count, types.items, types.count, op->attributes.is_volatile},
                  results);
    for (int i = 0; i < op->result_count; i++) {
        IrType type = op->results[i]->type;
        int lanes = elements_per_operand(type, call->pack);
        for (int at = 0; at < call->pack; at += lanes) {
            MlirValue vector = emit_convert(emitter, "llvm.bitcast", *results++,
                                            elementwise_type(emitter, type, lanes));
            for (int lane = 0; lane < lanes; lane++)
                *tile_slot(call->outputs[i], first | linear_apply(members, (uint32_t)(at + lane))) =
                    emit_lane(emitter, vector, lane);
        }
    }
}

void gpu_lower_assembly(Lowering *lowering, const IrOp *op) {
    Layout layout = op->result_count ? plan_of(lowering->plan, op->results[0])->layout
                                     : layout_uniform(lowering->plan->thread_bits);
    Inline call = {lowering, op, op->attributes.pack > 1 ? op->attributes.pack : 1,
                   ARENA_ARRAY(lowering->arena, Tile *, op->operand_count),
                   ARENA_ARRAY(lowering->arena, Tile *, op->result_count)};
    if (call.pack & (call.pack - 1)) {
        lowering_refuse(lowering, op, ERROR_COMPILE,
                        "inline assembly needs a pack that is a power of two");
        return;
    }
    for (int i = 0; i < op->operand_count; i++)
        call.inputs[i] = tile_of(lowering, op->operands[i], &layout);
    for (int i = 0; i < op->result_count; i++)
        call.outputs[i] = tile_create(lowering, op->results[i]->type, &layout);
    uint32_t packed = bits_lowest(layout.registers, bits_log2(call.pack));
    LinearMap members = linear_from_bits(packed);
    FOR_EACH_SUBSET (first, layout.registers & ~packed)
        lower_pack(&call, first, &members);
    for (int i = 0; i < op->result_count; i++)
        value_define(lowering, op->results[i], call.outputs[i]);
}

static MlirValue string_constant(Lowering *lowering, const char *text) {
    Emitter *emitter = lowering->emitter;
    const char *name = arena_format(lowering->arena, "text_%d", lowering->string_count++);
    MlirValue global = emit_global(emitter, name, 1, 1, text, strlen(text) + 1);
    return emit_convert(emitter, "llvm.addrspacecast", global, emit_pointer_type(emitter, 0));
}

void gpu_lower_assert(Lowering *lowering, const IrOp *op) {
    Emitter *emitter = lowering->emitter;
    Layout layout = layout_of(lowering, op->operands[0]);
    Tile *conditions = tile_of(lowering, op->operands[0], &layout);
    MlirValue holds = {0};
    FOR_EACH_SUBSET (index, layout.registers)
        holds = predicate_and(lowering, holds, tile_get(lowering, conditions, index));
    MlirValue broken = int_op_constant(lowering, "llvm.xor", holds, 1);
    EmitBranch *branch =
        emit_if(emitter, predicate_and(lowering, broken, thread_is_owner(lowering, &layout)));
    MlirValue operands[] = {
        string_constant(lowering, op->attributes.text ? op->attributes.text : ""),
        string_constant(lowering, op->location.file ? op->location.file : ""),
        int_constant(lowering, op->location.line),
        string_constant(lowering, lowering->plan->function->name),
        emit_constant(emitter, DTYPE_INT64, 1, 1)};
    emit_call(emitter, "__assertfail", emit_void_type(emitter), operands, COUNT_OF(operands));
    emit_end_if(emitter, branch, NULL, 0, NULL);
}

static const char *print_format(const Lowering *lowering, const IrOp *op, const IrValue *value) {
    Text format = {.arena = lowering->arena};
    text_append(&format,
                value && value->type.rank ? "pid (%d, %d, %d) idx (%d) " : "pid (%d, %d, %d) ");
    for (const char *letter = op->attributes.text; letter && *letter; letter++)
        text_append_bytes(&format, *letter == '%' ? "%%" : letter, *letter == '%' ? 2 : 1);
    if (value && value->type.pointer)
        text_append(&format, "0x%llx");
    else if (value && dtype_is_float(value->type.dtype))
        text_append(&format, "%f");
    else if (value)
        text_append(&format, dtype_is_signed(value->type.dtype) ? "%lld" : "%llu");
    text_append(&format, "\n");
    return format.data;
}

static MlirValue widened(const Lowering *lowering, IrType type, MlirValue element) {
    DType wide = dtype_is_float(type.dtype) ? DTYPE_FP64 : DTYPE_INT64;
    return type.pointer ? element
                        : elementwise_cast(lowering->emitter, element, type.dtype, wide, false, 1);
}

// One line for each element of `value`, or a single one if that is NULL.
static void print_value(Lowering *lowering, const IrOp *op, const IrValue *value) {
    Emitter *emitter = lowering->emitter;
    Layout layout =
        value ? layout_of(lowering, value) : layout_uniform(lowering->plan->thread_bits);
    Tile *tile = value ? tile_of(lowering, value, &layout) : NULL;
    MlirValue operands[] = {string_constant(lowering, print_format(lowering, op, value)),
                            emit_stack_bytes(emitter, 24, 8)};
    MlirValue owner = predicate_and(lowering, emit_constant(emitter, DTYPE_BOOL, 1, 1),
                                    thread_is_owner(lowering, &layout));
    FOR_EACH_SUBSET (index, layout.registers) {
        MlirValue fields[] = {
            lowering->program[0], lowering->program[1], lowering->program[2],
            int_add_constant(lowering, int_apply_map(lowering, &layout.threads, lowering->thread),
                             index),
            tile ? widened(lowering, value->type, tile_get(lowering, tile, index))
                 : int_constant(lowering, 0)};
        EmitBranch *branch = emit_if(emitter, owner);
        for (int i = 0; i < COUNT_OF(fields); i++)
            emit_store(emitter, fields[i],
                       emit_offset(emitter, operands[1], int_constant(lowering, 4L * i)),
                       i == 4 ? 8 : 4);
        emit_call(emitter, "vprintf", word_type(lowering), operands, 2);
        emit_end_if(emitter, branch, NULL, 0, NULL);
    }
}

void gpu_lower_print(Lowering *lowering, const IrOp *op) {
    if (!op->operand_count)
        print_value(lowering, op, NULL);
    for (int i = 0; i < op->operand_count; i++)
        print_value(lowering, op, op->operands[i]);
}
