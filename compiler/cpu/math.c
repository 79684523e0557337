// Math functions. fp32 exponentials and logarithms are computed a vector at a time, to within about
// 2 ulp; what the processor has no instruction for otherwise goes to libm lane by lane.
#include "compiler/cpu/lowering.h"

#include <math.h>

// Vectors of fp32, and of their bits.
typedef struct {
    Emitter *emitter;
    int lanes;
} Vectors;

static MlirValue real(Vectors v, double value) {
    return emit_float(v.emitter, DTYPE_FP32, v.lanes, value);
}

static MlirValue binary(Vectors v, const char *name, MlirValue left, MlirValue right) {
    return emit_binary(v.emitter, name, left, right);
}

static MlirValue with_bits(Vectors v, const char *name, MlirValue bits, uint32_t constant) {
    return binary(v, name, bits, emit_constant(v.emitter, DTYPE_INT32, v.lanes, constant));
}

static MlirValue convert(Vectors v, const char *name, MlirValue value, DType dtype) {
    return emit_convert(v.emitter, name, value,
                        emit_vector_type(v.emitter, emit_dtype(v.emitter, dtype), v.lanes));
}

static MlirValue test(Vectors v, LLVMRealPredicate predicate, MlirValue value, double constant) {
    return emit_compare_floats(v.emitter, predicate, value, real(v, constant));
}

static MlirValue multiply_add(Vectors v, MlirValue a, MlirValue b, MlirValue c) {
    return binary(v, "llvm.fadd", binary(v, "llvm.fmul", a, b), c);
}

// The coefficients start with the highest power's.
static MlirValue polynomial(Vectors v, MlirValue x, const double *coefficients, int count) {
    MlirValue sum = real(v, coefficients[0]);
    for (int i = 1; i < count; i++)
        sum = multiply_add(v, sum, x, real(v, coefficients[i]));
    return sum;
}

static MlirValue times_power_of_two(Vectors v, MlirValue value, MlirValue exponent) {
    MlirValue bits = with_bits(v, "llvm.shl", with_bits(v, "llvm.add", exponent, 127), 23);
    return binary(v, "llvm.fmul", value, convert(v, "llvm.bitcast", bits, DTYPE_FP32));
}

// 2^n e^r, with n a whole number and |r| at most ln(2) / 2.
static MlirValue exponential(Vectors v, MlirValue x, bool base_two) {
    static const double taylor[] = {1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1, 1};
    // So few bits that its product with n is exact.
    const double ln2_head = 0x1.62ep-1;
    // Adding this leaves a number's nearest integer in the low bits.
    const double rounder = 0x1.8p23;
    double unit = base_two ? 1 : M_LN2;
    // Masked-off -inf is common, and really underflowing is slow on some processors.
    MlirValue vanishes = test(v, LLVMRealOLT, x, -151 * unit);
    x = emit_select(v.emitter, vanishes, real(v, 0), x);
    x = emit_select(v.emitter, test(v, LLVMRealOGT, x, 129 * unit), real(v, 129 * unit), x);

    MlirValue shifted = multiply_add(v, x, real(v, 1 / unit), real(v, rounder));
    MlirValue n = binary(v, "llvm.fsub", shifted, real(v, rounder));
    MlirValue r = base_two ? binary(v, "llvm.fmul", binary(v, "llvm.fsub", x, n), real(v, M_LN2))
                           : multiply_add(v, n, real(v, ln2_head - M_LN2),
                                          multiply_add(v, n, real(v, -ln2_head), x));

    // In two steps, because 2^n itself may be out of range.
    MlirValue exponent = with_bits(v, "llvm.sub", convert(v, "llvm.bitcast", shifted, DTYPE_INT32),
                                   (uint32_t)dtype_from_double(DTYPE_FP32, rounder));
    MlirValue half = with_bits(v, "llvm.ashr", exponent, 1);
    MlirValue result = times_power_of_two(v, polynomial(v, r, taylor, COUNT_OF(taylor)), half);
    result = times_power_of_two(v, result, binary(v, "llvm.sub", exponent, half));
    return emit_select(v.emitter, vanishes, real(v, 0), result);
}

// ln(1 + f) is 2 atanh(s) for s = f / (2 + f), and 2s is f - sf, so the leading term is exact.
static MlirValue log_near_one(Vectors v, MlirValue f) {
    static const double series[] = {2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 0};
    MlirValue s = binary(v, "llvm.fdiv", f, binary(v, "llvm.fadd", f, real(v, 2)));
    MlirValue tail = polynomial(v, binary(v, "llvm.fmul", s, s), series, COUNT_OF(series));
    return multiply_add(v, s, binary(v, "llvm.fsub", tail, f), f);
}

// x is 2^n m, with m between sqrt(1/2) and sqrt(2).
static MlirValue logarithm(Vectors v, MlirValue x, bool base_two) {
    Emitter *emitter = v.emitter;
    uint32_t lowest_m = (uint32_t)dtype_from_double(DTYPE_FP32, M_SQRT1_2);
    MlirValue subnormal = test(v, LLVMRealOLT, x, 0x1p-126);
    MlirValue normal =
        emit_select(emitter, subnormal, binary(v, "llvm.fmul", x, real(v, 0x1p24)), x);
    MlirValue bits =
        with_bits(v, "llvm.sub", convert(v, "llvm.bitcast", normal, DTYPE_INT32), lowest_m);
    MlirValue n = binary(v, "llvm.fsub",
                         convert(v, "llvm.sitofp", with_bits(v, "llvm.ashr", bits, 23), DTYPE_FP32),
                         emit_select(emitter, subnormal, real(v, 24), real(v, 0)));
    MlirValue m = convert(
        v, "llvm.bitcast",
        with_bits(v, "llvm.add", with_bits(v, "llvm.and", bits, 0x7fffff), lowest_m), DTYPE_FP32);
    MlirValue log_m = log_near_one(v, binary(v, "llvm.fsub", m, real(v, 1)));
    MlirValue result = base_two ? multiply_add(v, log_m, real(v, M_LOG2E), n)
                                : multiply_add(v, n, real(v, M_LN2), log_m);
    result = emit_select(emitter, test(v, LLVMRealOEQ, x, INFINITY), x, result);
    result = emit_select(emitter, test(v, LLVMRealOEQ, x, 0), real(v, -INFINITY), result);
    return emit_select(emitter, test(v, LLVMRealULT, x, 0), real(v, NAN), result);
}

static MlirValue call_libm(Vectors v, const char *name, MlirValue operand) {
    MlirValue results[MAX_LANES];
    for (int lane = 0; lane < v.lanes; lane++) {
        MlirValue x = emit_lane(v.emitter, operand, lane);
        results[lane] = emit_call(v.emitter, name, mlirValueGetType(x), &x, 1);
    }
    return emit_pack(v.emitter, results, v.lanes);
}

MlirValue cpu_math(Lowering *lowering, const IrOp *op, MlirValue operand) {
    Vectors v = {lowering->emitter, cpu_lanes_of(operand)};
    DType dtype = op->results[0]->type.dtype;
    IrMath math = op->attributes.math;
    const char *name = ir_math_name(math);
    if (math == IR_MATH_SQRT || math == IR_MATH_FLOOR || math == IR_MATH_CEIL)
        return emit_intrinsic(v.emitter, arena_format(lowering->arena, "llvm.%s", name), &operand,
                              1);
    if (math == IR_MATH_RSQRT)
        return binary(v, "llvm.fdiv", emit_float(v.emitter, dtype, v.lanes, 1),
                      emit_intrinsic(v.emitter, "llvm.sqrt", &operand, 1));
    if (dtype == DTYPE_FP64)
        return call_libm(v, name, operand);
    if (!op->attributes.precise && (math == IR_MATH_EXP || math == IR_MATH_EXP2))
        return exponential(v, operand, math == IR_MATH_EXP2);
    if (!op->attributes.precise && (math == IR_MATH_LOG || math == IR_MATH_LOG2))
        return logarithm(v, operand, math == IR_MATH_LOG2);
    return call_libm(v, arena_format(lowering->arena, "%sf", name), operand);
}
