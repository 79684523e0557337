// Conversions between dtypes. Every float narrower than fp32 is reached from fp32, rounded to odd
// if the source is wider, so that nothing is rounded twice.
#include "compiler/mlir/elementwise.h"

// The emitter, and how many lanes each value has.
typedef struct {
    Emitter *emitter;
    int lanes;
} Batch;

static MlirType type_of(Batch batch, DType dtype) {
    return emit_vector_type(batch.emitter, emit_dtype(batch.emitter, dtype), batch.lanes);
}

static MlirValue convert(Batch batch, const char *name, MlirValue value, DType to) {
    return emit_convert(batch.emitter, name, value, type_of(batch, to));
}

static MlirValue like(Batch batch, MlirValue value, int64_t constant) {
    return emit_integer(batch.emitter, mlirValueGetType(value), constant);
}

static MlirValue with(Batch batch, const char *name, MlirValue value, int64_t constant) {
    return emit_binary(batch.emitter, name, value, like(batch, value, constant));
}

static MlirValue test(Batch batch, LLVMIntPredicate predicate, MlirValue value, int64_t constant) {
    return emit_compare_integers(batch.emitter, predicate, value, like(batch, value, constant));
}

static MlirValue magnitude(Batch batch, MlirValue value) {
    return emit_intrinsic(batch.emitter, "llvm.fabs", &value, 1);
}

static MlirValue from_fp8(Batch batch, MlirValue value, DType from) {
    Emitter *emitter = batch.emitter;
    MlirValue high = with(batch, "llvm.shl", convert(batch, "llvm.zext", value, DTYPE_INT16), 8);
    if (from == DTYPE_FP8E5M2)
        return convert(batch, "llvm.bitcast", high, DTYPE_FP16);
    // Moved into fp16's fields, the number is 2^8 too small, subnormal or not.
    MlirValue bits = with(batch, "llvm.and", with(batch, "llvm.ashr", high, 1), 0xbfff);
    MlirValue is_nan = test(batch, LLVMIntEQ, with(batch, "llvm.and", high, 0x7f00), 0x7f00);
    bits = emit_select(emitter, is_nan, like(batch, bits, 0x7e00), bits);
    return emit_binary(emitter, "llvm.fmul", convert(batch, "llvm.bitcast", bits, DTYPE_FP16),
                       emit_float(emitter, DTYPE_FP16, batch.lanes, 256));
}

static MlirValue to_fp8(Batch batch, MlirValue value, DType to) {
    Emitter *emitter = batch.emitter;
    int dropped = 23 - dtype_mantissa_bits(to);
    int64_t rebias = 127 - (to == DTYPE_FP8E4M3 ? 7 : 15);
    int64_t largest = (int64_t)dtype_from_double(DTYPE_FP32, to == DTYPE_FP8E4M3 ? 448 : 57344);
    MlirValue bits = convert(batch, "llvm.bitcast", value, DTYPE_INT32);
    MlirValue size = with(batch, "llvm.and", bits, INT32_MAX);
    MlirValue clamped =
        emit_intrinsic(emitter, "llvm.smin", (MlirValue[]){size, like(batch, size, largest)}, 2);

    MlirValue odd = with(batch, "llvm.and", with(batch, "llvm.lshr", clamped, dropped), 1);
    MlirValue normal = with(batch, "llvm.add", emit_binary(emitter, "llvm.add", clamped, odd),
                            (1 << (dropped - 1)) - 1 - (rebias << 23));
    normal = with(batch, "llvm.lshr", normal, dropped);

    // Adding a number whose last place is the smallest subnormal lets the hardware round.
    int64_t rounder = (rebias + 1 + dropped) << 23;
    MlirValue sum =
        emit_binary(emitter, "llvm.fadd", convert(batch, "llvm.bitcast", clamped, DTYPE_FP32),
                    emit_constant(emitter, DTYPE_FP32, batch.lanes, (uint64_t)rounder));
    MlirValue subnormal =
        with(batch, "llvm.sub", convert(batch, "llvm.bitcast", sum, DTYPE_INT32), rounder);

    MlirValue result = emit_select(emitter, test(batch, LLVMIntSLT, clamped, (rebias + 1) << 23),
                                   subnormal, normal);
    MlirValue sign = with(batch, "llvm.and", with(batch, "llvm.lshr", bits, 24), 0x80);
    result = emit_select(emitter, test(batch, LLVMIntSGT, size, 0x7f800000),
                         like(batch, result, 0x7f), emit_binary(emitter, "llvm.or", result, sign));
    return convert(batch, "llvm.trunc", result, to);
}

// Turns `nearest`, the rounding of `exact`, into its truncation.
static MlirValue step_toward_zero(Batch batch, MlirValue nearest, DType narrow, MlirValue exact,
                                  DType wide) {
    Emitter *emitter = batch.emitter;
    MlirValue back = elementwise_cast(emitter, nearest, narrow, wide, false, batch.lanes);
    MlirValue overshot =
        emit_compare_floats(emitter, LLVMRealOGT, magnitude(batch, back), magnitude(batch, exact));
    MlirType integers =
        emit_vector_type(emitter, emit_integer_type(emitter, dtype_bits(narrow)), batch.lanes);
    MlirValue bits =
        emit_binary(emitter, "llvm.sub", emit_convert(emitter, "llvm.bitcast", nearest, integers),
                    emit_convert(emitter, "llvm.zext", overshot, integers));
    return convert(batch, "llvm.bitcast", bits, narrow);
}

static MlirValue integer_to_float(Batch batch, MlirValue value, DType from, DType to) {
    return convert(batch, dtype_is_signed(from) ? "llvm.sitofp" : "llvm.uitofp", value, to);
}

// Where a 64-bit integer does not fit in fp64, gathers its 11 lowest bits into the next one.
static MlirValue integer_to_odd_fp64(Batch batch, MlirValue value, DType from) {
    if (dtype_bits(from) == 64) {
        Emitter *emitter = batch.emitter;
        int64_t exact_limit = INT64_C(1) << 53;
        MlirValue fits = dtype_is_signed(from)
                             ? test(batch, LLVMIntULT, with(batch, "llvm.add", value, exact_limit),
                                    2 * exact_limit)
                             : test(batch, LLVMIntULT, value, exact_limit);
        MlirValue sticky = with(batch, "llvm.add", with(batch, "llvm.and", value, 0x7ff), 0x7ff);
        MlirValue odd =
            with(batch, "llvm.and", emit_binary(emitter, "llvm.or", value, sticky), ~0x7ff);
        value = emit_select(emitter, fits, value, odd);
    }
    return integer_to_float(batch, value, from, DTYPE_FP64);
}

MlirValue elementwise_round_to_odd(Emitter *emitter, MlirValue value, DType from, int lanes) {
    Batch batch = {emitter, lanes};
    if (from == DTYPE_FP32 || dtype_bits(from) < 32)
        return elementwise_cast(emitter, value, from, DTYPE_FP32, false, lanes);
    if (from != DTYPE_FP64)
        value = integer_to_odd_fp64(batch, value, from);
    MlirValue cut = elementwise_cast(emitter, value, DTYPE_FP64, DTYPE_FP32, true, lanes);
    MlirValue inexact = emit_compare_floats(emitter, LLVMRealONE, value,
                                            convert(batch, "llvm.fpext", cut, DTYPE_FP64));
    MlirValue bits =
        emit_binary(emitter, "llvm.or", convert(batch, "llvm.bitcast", cut, DTYPE_INT32),
                    convert(batch, "llvm.zext", inexact, DTYPE_INT32));
    return convert(batch, "llvm.bitcast", bits, DTYPE_FP32);
}

static MlirValue truncate_to_bf16(Batch batch, MlirValue value) {
    MlirValue high =
        with(batch, "llvm.lshr", convert(batch, "llvm.bitcast", value, DTYPE_INT32), 16);
    MlirValue is_nan = emit_compare_floats(batch.emitter, LLVMRealUNO, value, value);
    high = emit_select(batch.emitter, is_nan, like(batch, high, 0x7fff), high);
    return convert(batch, "llvm.bitcast", convert(batch, "llvm.trunc", high, DTYPE_INT16),
                   DTYPE_BF16);
}

static MlirValue to_narrow_float(Batch batch, MlirValue value, DType from, DType to,
                                 bool toward_zero) {
    // An integer that fp32 rounds is past the range of all of these but bf16.
    MlirValue single = dtype_is_float(from) || to == DTYPE_BF16
                           ? elementwise_round_to_odd(batch.emitter, value, from, batch.lanes)
                           : integer_to_float(batch, value, from, DTYPE_FP32);
    if (to == DTYPE_BF16 && toward_zero)
        return truncate_to_bf16(batch, single);
    MlirValue nearest = dtype_bits(to) == 8 ? to_fp8(batch, single, to)
                                            : convert(batch, "llvm.fptrunc", single, to);
    return toward_zero ? step_toward_zero(batch, nearest, to, single, DTYPE_FP32) : nearest;
}

static MlirValue float_to_integer(Batch batch, MlirValue value, DType from, DType to) {
    Emitter *emitter = batch.emitter;
    if (dtype_bits(from) < 32)
        value = convert(batch, "llvm.fpext", value, DTYPE_FP32);
    DType wide = dtype_bits(to) < 32 ? DTYPE_INT32 : to;
    const char *name = arena_format(emitter_arena(emitter), "llvm.fpto%ci.sat.%s.%s",
                                    dtype_is_signed(wide) ? 's' : 'u',
                                    emit_type_suffix(emitter, type_of(batch, wide)),
                                    emit_type_suffix(emitter, mlirValueGetType(value)));
    return convert(batch, "llvm.trunc", emit_call(emitter, name, type_of(batch, wide), &value, 1),
                   to);
}

static MlirValue to_integer(Batch batch, MlirValue value, DType from, DType to) {
    if (to == DTYPE_BOOL && dtype_is_float(from))
        return emit_compare_floats(batch.emitter, LLVMRealUNE, value,
                                   emit_constant(batch.emitter, from, batch.lanes, 0));
    if (to == DTYPE_BOOL)
        return test(batch, LLVMIntNE, value, 0);
    if (dtype_is_float(from))
        return float_to_integer(batch, value, from, to);
    if (dtype_bits(to) < dtype_bits(from))
        return convert(batch, "llvm.trunc", value, to);
    return convert(batch, dtype_is_signed(from) ? "llvm.sext" : "llvm.zext", value, to);
}

MlirValue elementwise_cast(Emitter *emitter, MlirValue value, DType from, DType to,
                           bool toward_zero, int lanes) {
    Batch batch = {emitter, lanes};
    if (from == to)
        return value;
    if (dtype_is_fp8(from))
        return elementwise_cast(emitter, from_fp8(batch, value, from), DTYPE_FP16, to, toward_zero,
                                lanes);
    if (!dtype_is_float(to))
        return to_integer(batch, value, from, to);
    toward_zero = toward_zero && dtype_is_float(from);
    if (dtype_bits(to) < 32)
        return to_narrow_float(batch, value, from, to, toward_zero);
    if (!dtype_is_float(from))
        return integer_to_float(batch, value, from, to);
    if (from != DTYPE_FP64)
        return convert(batch, "llvm.fpext", value, to);
    MlirValue nearest = convert(batch, "llvm.fptrunc", value, to);
    return toward_zero ? step_toward_zero(batch, nearest, to, value, from) : nearest;
}
