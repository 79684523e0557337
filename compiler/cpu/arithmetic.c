// Elementwise operations. 16-bit floats travel as integers and are computed in fp32, since LLVM
// would otherwise take their vectors apart and call a library for each element.
#include "compiler/cpu/lowering.h"

#include "compiler/ir/library.h"
#include "compiler/mlir/elementwise.h"

static bool is_half(IrType type) {
    return !type.pointer && (type.dtype == DTYPE_FP16 || type.dtype == DTYPE_BF16);
}

static MlirValue convert(Lowering *lowering, const char *name, MlirValue value, DType dtype) {
    Emitter *emitter = lowering->emitter;
    return emit_convert(emitter, name, value,
                        emit_vector_type(emitter, emit_dtype(emitter, dtype), cpu_lanes_of(value)));
}

static MlirValue with(Lowering *lowering, const char *name, MlirValue value, int64_t constant) {
    return emit_binary(lowering->emitter, name, value,
                       emit_integer(lowering->emitter, mlirValueGetType(value), constant));
}

static MlirValue round_to_bf16(Lowering *lowering, MlirValue value) {
    Emitter *emitter = lowering->emitter;
    MlirValue bits = convert(lowering, "llvm.bitcast", value, DTYPE_INT32);
    MlirValue odd = with(lowering, "llvm.and", with(lowering, "llvm.lshr", bits, 16), 1);
    MlirValue rounded =
        with(lowering, "llvm.add", emit_binary(emitter, "llvm.add", bits, odd), 0x7fff);
    rounded = emit_select(emitter, emit_compare_floats(emitter, LLVMRealUNO, value, value),
                          emit_integer(emitter, mlirValueGetType(bits), INT32_MAX), rounded);
    return convert(lowering, "llvm.trunc", with(lowering, "llvm.lshr", rounded, 16), DTYPE_INT16);
}

MlirValue cpu_cast(Lowering *lowering, MlirValue value, DType from, DType to, bool toward_zero) {
    Emitter *emitter = lowering->emitter;
    int lanes = cpu_lanes_of(value);
    if (from == to)
        return value;
    if (from == DTYPE_BF16) {
        value = with(lowering, "llvm.shl", convert(lowering, "llvm.zext", value, DTYPE_INT32), 16);
        from = DTYPE_FP32;
    }
    value = convert(lowering, "llvm.bitcast", value, from);
    if (from == DTYPE_FP16) {
        value = convert(lowering, "llvm.fpext", value, DTYPE_FP32);
        from = DTYPE_FP32;
    }
    if (to == DTYPE_BF16 && !(toward_zero && dtype_is_float(from)))
        return round_to_bf16(lowering, elementwise_round_to_odd(emitter, value, from, lanes));
    return convert(lowering, "llvm.bitcast",
                   elementwise_cast(emitter, value, from, to, toward_zero, lanes),
                   cpu_register_dtype(ir_scalar_type(to)));
}

static MlirValue in_single_precision(Lowering *lowering, const IrOp *op, MlirValue *operands) {
    DType half = op->operands[0]->type.dtype;
    IrValue single = {.type = ir_scalar_type(DTYPE_FP32)};
    IrValue *singles[] = {&single, &single, &single};
    IrOp wide = *op;
    wide.operands = singles;
    if (op->code != IR_COMPARE)
        wide.results = singles;
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = cpu_cast(lowering, operands[i], half, DTYPE_FP32, false);
    MlirValue result =
        elementwise_emit(lowering->emitter, &wide, operands, cpu_lanes_of(operands[0]));
    return op->code == IR_COMPARE ? result : cpu_cast(lowering, result, DTYPE_FP32, half, false);
}

static MlirType integer_like(Lowering *lowering, IrType type) {
    return emit_integer_type(lowering->emitter, dtype_bits(cpu_register_dtype(type)));
}

MlirValue cpu_to_bits(Lowering *lowering, MlirValue scalar, IrType type) {
    return convert(
        lowering, "llvm.zext",
        emit_convert(lowering->emitter, "llvm.bitcast", scalar, integer_like(lowering, type)),
        DTYPE_INT64);
}

// The loader binds the symbol to its IrHostFunction.
static MlirValue call_library(Lowering *lowering, const IrOp *op, const MlirValue *operands) {
    Emitter *emitter = lowering->emitter;
    IrType type = op->results[0]->type;
    int lanes = op->operand_count ? cpu_lanes_of(operands[0]) : 1;
    MlirValue results[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
        MlirValue bits[IR_LIBRARY_MAX_OPERANDS];
        for (int i = 0; i < IR_LIBRARY_MAX_OPERANDS; i++)
            bits[i] = i < op->operand_count
                          ? cpu_to_bits(lowering, emit_lane(emitter, operands[i], lane),
                                        op->operands[i]->type)
                          : cpu_int64(lowering, 0);
        MlirValue result = emit_call(emitter, op->attributes.text, emit_dtype(emitter, DTYPE_INT64),
                                     bits, IR_LIBRARY_MAX_OPERANDS);
        results[lane] = emit_convert(emitter, "llvm.trunc", result, integer_like(lowering, type));
    }
    return convert(lowering, "llvm.bitcast", emit_pack(emitter, results, lanes),
                   cpu_register_dtype(type));
}

MlirValue cpu_elementwise(Lowering *lowering, const IrOp *op, MlirValue *operands) {
    IrType type = op->results[0]->type;
    switch (op->code) {
    case IR_CAST:
        return cpu_cast(lowering, operands[0], op->operands[0]->type.dtype, type.dtype,
                        op->attributes.toward_zero);
    case IR_BITCAST:
        return convert(lowering, "llvm.bitcast", operands[0], cpu_register_dtype(type));
    case IR_MATH:
        return cpu_math(lowering, op, operands[0]);
    case IR_LIBRARY_CALL:
        return call_library(lowering, op, operands);
    default:
        if (is_half(op->operands[0]->type) && op->code != IR_HINT)
            return in_single_precision(lowering, op, operands);
        return elementwise_emit(lowering->emitter, op, operands, cpu_lanes_of(operands[0]));
    }
}
