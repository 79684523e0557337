#include "compiler/mlir/elementwise.h"

MlirType elementwise_type(Emitter *emitter, IrType type, int lanes) {
    return emit_vector_type(emitter, emit_dtype(emitter, type.pointer ? DTYPE_INT64 : type.dtype),
                            lanes);
}

static MlirValue equals(Emitter *emitter, MlirValue value, int64_t constant) {
    return emit_compare_integers(emitter, LLVMIntEQ, value,
                                 emit_integer(emitter, mlirValueGetType(value), constant));
}

// Divides by 1 in place of the divisors that trap; for the lowest integer over -1 that is also the
// wrapped answer.
static MlirValue divide_integers(Emitter *emitter, const IrOp *op, const MlirValue *operands,
                                 DType dtype) {
    static const char *const names[2][2] = {{"llvm.udiv", "llvm.sdiv"}, {"llvm.urem", "llvm.srem"}};
    MlirValue divisor = operands[1];
    uint64_t bits = 0;
    if (!ir_constant_bits(op->operands[1], &bits) || bits == 0 ||
        dtype_to_integer(dtype, bits) == -1) {
        MlirValue traps = equals(emitter, divisor, 0);
        if (dtype_is_signed(dtype)) {
            int64_t lowest = (int64_t)(UINT64_MAX << (dtype_bits(dtype) - 1));
            MlirValue overflows = emit_binary(emitter, "llvm.and", equals(emitter, divisor, -1),
                                              equals(emitter, operands[0], lowest));
            traps = emit_binary(emitter, "llvm.or", traps, overflows);
        }
        divisor = emit_select(emitter, traps, emit_integer(emitter, mlirValueGetType(divisor), 1),
                              divisor);
    }
    return emit_binary(emitter, names[op->code == IR_REMAINDER][dtype_is_signed(dtype)],
                       operands[0], divisor);
}

static MlirValue multiply_high(Emitter *emitter, const MlirValue *operands, DType dtype,
                               int lanes) {
    int bits = dtype_bits(dtype);
    MlirType wide = emit_vector_type(emitter, emit_integer_type(emitter, 2 * bits), lanes);
    MlirValue product =
        emit_binary(emitter, "llvm.mul", emit_convert(emitter, "llvm.zext", operands[0], wide),
                    emit_convert(emitter, "llvm.zext", operands[1], wide));
    MlirValue high = emit_binary(emitter, "llvm.lshr", product, emit_integer(emitter, wide, bits));
    return emit_convert(emitter, "llvm.trunc", high, mlirValueGetType(operands[0]));
}

static MlirValue shift(Emitter *emitter, IrOpcode code, const MlirValue *operands, DType dtype) {
    MlirType type = mlirValueGetType(operands[0]);
    MlirValue most = emit_integer(emitter, type, dtype_bits(dtype) - 1);
    MlirValue in_range = emit_compare_integers(emitter, LLVMIntULE, operands[1], most);
    if (code == IR_SHIFT_RIGHT && dtype_is_signed(dtype))
        return emit_binary(emitter, "llvm.ashr", operands[0],
                           emit_select(emitter, in_range, operands[1], most));
    MlirValue shifted = emit_binary(emitter, code == IR_SHIFT_LEFT ? "llvm.shl" : "llvm.lshr",
                                    operands[0], operands[1]);
    return emit_select(emitter, in_range, shifted, emit_integer(emitter, type, 0));
}

static MlirValue integer_arithmetic(Emitter *emitter, const IrOp *op, const MlirValue *operands,
                                    int lanes) {
    static const char *const names[IR_OPCODE_COUNT] = {
        [IR_ADD] = "llvm.add", [IR_SUBTRACT] = "llvm.sub", [IR_MULTIPLY] = "llvm.mul",
        [IR_AND] = "llvm.and", [IR_OR] = "llvm.or",        [IR_XOR] = "llvm.xor"};
    DType dtype = op->results[0]->type.dtype;
    bool is_signed = dtype_is_signed(dtype);
    switch (op->code) {
    case IR_DIVIDE:
    case IR_REMAINDER:
        return divide_integers(emitter, op, operands, dtype);
    case IR_MULTIPLY_HIGH:
        return multiply_high(emitter, operands, dtype, lanes);
    case IR_FMA:
        return emit_binary(emitter, "llvm.add",
                           emit_binary(emitter, "llvm.mul", operands[0], operands[1]), operands[2]);
    case IR_ABS:
        if (!is_signed)
            return operands[0];
        return emit_intrinsic(emitter, "llvm.abs",
                              (MlirValue[]){operands[0], emit_constant(emitter, DTYPE_BOOL, 1, 0)},
                              2);
    case IR_MINIMUM:
        return emit_intrinsic(emitter, is_signed ? "llvm.smin" : "llvm.umin", operands, 2);
    case IR_MAXIMUM:
        return emit_intrinsic(emitter, is_signed ? "llvm.smax" : "llvm.umax", operands, 2);
    case IR_SHIFT_LEFT:
    case IR_SHIFT_RIGHT:
        return shift(emitter, op->code, operands, dtype);
    default:
        return emit_binary(emitter, names[op->code], operands[0], operands[1]);
    }
}

// No processor divides 16-bit floats; fp32 has enough bits to round the same way.
static MlirValue divide_floats(Emitter *emitter, const IrOp *op, const MlirValue *operands,
                               int lanes) {
    DType dtype = op->results[0]->type.dtype;
    DType wide = dtype == DTYPE_FP64 ? DTYPE_FP64 : DTYPE_FP32;
    MlirValue left = elementwise_cast(emitter, operands[0], dtype, wide, false, lanes);
    MlirValue right = elementwise_cast(emitter, operands[1], dtype, wide, false, lanes);
    MlirValue result =
        emit_binary(emitter, op->code == IR_DIVIDE ? "llvm.fdiv" : "llvm.frem", left, right);
    return elementwise_cast(emitter, result, wide, dtype, false, lanes);
}

static MlirValue float_arithmetic(Emitter *emitter, const IrOp *op, const MlirValue *operands,
                                  int lanes) {
    bool propagate = op->attributes.propagate_nan;
    switch (op->code) {
    case IR_ADD:
        return emit_binary(emitter, "llvm.fadd", operands[0], operands[1]);
    case IR_SUBTRACT:
        return emit_binary(emitter, "llvm.fsub", operands[0], operands[1]);
    case IR_MULTIPLY:
        return emit_binary(emitter, "llvm.fmul", operands[0], operands[1]);
    case IR_FMA:
        return emit_intrinsic(emitter, "llvm.fma", operands, 3);
    case IR_ABS:
        return emit_intrinsic(emitter, "llvm.fabs", operands, 1);
    case IR_MINIMUM:
        return emit_intrinsic(emitter, propagate ? "llvm.minimum" : "llvm.minnum", operands, 2);
    case IR_MAXIMUM:
        return emit_intrinsic(emitter, propagate ? "llvm.maximum" : "llvm.maxnum", operands, 2);
    default:
        return divide_floats(emitter, op, operands, lanes);
    }
}

static MlirValue compare(Emitter *emitter, const IrOp *op, const MlirValue *operands, int lanes) {
    static const struct {
        LLVMRealPredicate floats;
        LLVMIntPredicate integers[2]; // unsigned, signed
    } predicates[] = {[IR_EQUAL] = {LLVMRealOEQ, {LLVMIntEQ, LLVMIntEQ}},
                      [IR_NOT_EQUAL] = {LLVMRealUNE, {LLVMIntNE, LLVMIntNE}},
                      [IR_LESS] = {LLVMRealOLT, {LLVMIntULT, LLVMIntSLT}},
                      [IR_LESS_EQUAL] = {LLVMRealOLE, {LLVMIntULE, LLVMIntSLE}},
                      [IR_GREATER] = {LLVMRealOGT, {LLVMIntUGT, LLVMIntSGT}},
                      [IR_GREATER_EQUAL] = {LLVMRealOGE, {LLVMIntUGE, LLVMIntSGE}}};
    IrType type = op->operands[0]->type;
    DType dtype = type.pointer ? DTYPE_UINT64 : type.dtype;
    IrPredicate predicate = op->attributes.predicate;
    if (!dtype_is_float(dtype))
        return emit_compare_integers(emitter,
                                     predicates[predicate].integers[dtype_is_signed(dtype)],
                                     operands[0], operands[1]);
    DType wide = dtype_bits(dtype) == 8 ? DTYPE_FP16 : dtype;
    MlirValue left = elementwise_cast(emitter, operands[0], dtype, wide, false, lanes);
    MlirValue right = elementwise_cast(emitter, operands[1], dtype, wide, false, lanes);
    return emit_compare_floats(emitter, predicates[predicate].floats, left, right);
}

static MlirValue add_to_pointer(Emitter *emitter, const IrOp *op, const MlirValue *operands,
                                int lanes) {
    MlirValue elements = elementwise_cast(emitter, operands[1], op->operands[1]->type.dtype,
                                          DTYPE_INT64, false, lanes);
    int element_shift = __builtin_ctz((unsigned)dtype_bytes(op->results[0]->type.dtype));
    MlirValue bytes = emit_binary(emitter, "llvm.shl", elements,
                                  emit_integer(emitter, mlirValueGetType(elements), element_shift));
    return emit_binary(emitter, "llvm.add", operands[0], bytes);
}

MlirValue elementwise_emit(Emitter *emitter, const IrOp *op, const MlirValue *operands, int lanes) {
    IrType type = op->results[0]->type;
    switch (op->code) {
    case IR_HINT:
        return operands[0];
    case IR_COMPARE:
        return compare(emitter, op, operands, lanes);
    case IR_SELECT:
        return emit_select(emitter, operands[0], operands[1], operands[2]);
    case IR_CAST:
        return elementwise_cast(emitter, operands[0], op->operands[0]->type.dtype, type.dtype,
                                op->attributes.toward_zero, lanes);
    case IR_BITCAST:
        return emit_convert(emitter, "llvm.bitcast", operands[0],
                            elementwise_type(emitter, type, lanes));
    case IR_POINTER_ADD:
        return add_to_pointer(emitter, op, operands, lanes);
    default:
        return dtype_is_float(type.dtype) ? float_arithmetic(emitter, op, operands, lanes)
                                          : integer_arithmetic(emitter, op, operands, lanes);
    }
}
