// Conversions between dtypes. Every float narrower than fp32 is reached from fp32, rounded to odd
// if the source is wider, so that nothing is rounded twice.
#include "compiler/mlir/elementwise.h"

// The emitter, and how many lanes each value has.
typedef struct {
    Emitter *emitter;
    int count;
} Lanes;

static MlirType type_of(Lanes lanes, DType dtype) {
    return emit_vector_type(lanes.emitter, emit_dtype(lanes.emitter, dtype), lanes.count);
}

static MlirValue convert(Lanes lanes, const char *name, MlirValue value, DType to) {
    return emit_convert(lanes.emitter, name, value, type_of(lanes, to));
}

static MlirValue like(Lanes lanes, MlirValue value, int64_t constant) {
    return emit_integer(lanes.emitter, mlirValueGetType(value), constant);
}

static MlirValue with(Lanes lanes, const char *name, MlirValue value, int64_t constant) {
    return emit_binary(lanes.emitter, name, value, like(lanes, value, constant));
}

static MlirValue test(Lanes lanes, LLVMIntPredicate predicate, MlirValue value, int64_t constant) {
    return emit_compare_integers(lanes.emitter, predicate, value, like(lanes, value, constant));
}

static MlirValue magnitude(Lanes lanes, MlirValue value) {
    return emit_intrinsic(lanes.emitter, "llvm.fabs", &value, 1);
}

static MlirValue from_fp8(Lanes lanes, MlirValue value, DType from) {
    Emitter *emitter = lanes.emitter;
    MlirValue high = with(lanes, "llvm.shl", convert(lanes, "llvm.zext", value, DTYPE_INT16), 8);
    if (from == DTYPE_FP8E5M2)
        return convert(lanes, "llvm.bitcast", high, DTYPE_FP16);
    // Moved into fp16's fields, the number is 2^8 too small, subnormal or not.
    MlirValue bits = with(lanes, "llvm.and", with(lanes, "llvm.ashr", high, 1), 0xbfff);
    MlirValue is_nan = test(lanes, LLVMIntEQ, with(lanes, "llvm.and", high, 0x7f00), 0x7f00);
    bits = emit_select(emitter, is_nan, like(lanes, bits, 0x7e00), bits);
    return emit_binary(emitter, "llvm.fmul", convert(lanes, "llvm.bitcast", bits, DTYPE_FP16),
                       emit_float(emitter, DTYPE_FP16, lanes.count, 256));
}

static MlirValue to_fp8(Lanes lanes, MlirValue value, DType to) {
    Emitter *emitter = lanes.emitter;
    int dropped = 23 - dtype_mantissa_bits(to);
    int64_t rebias = 127 - (to == DTYPE_FP8E4M3 ? 7 : 15);
    int64_t largest = (int64_t)dtype_from_double(DTYPE_FP32, to == DTYPE_FP8E4M3 ? 448 : 57344);
    MlirValue bits = convert(lanes, "llvm.bitcast", value, DTYPE_INT32);
    MlirValue size = with(lanes, "llvm.and", bits, INT32_MAX);
    MlirValue clamped =
        emit_intrinsic(emitter, "llvm.smin", (MlirValue[]){size, like(lanes, size, largest)}, 2);

    MlirValue odd = with(lanes, "llvm.and", with(lanes, "llvm.lshr", clamped, dropped), 1);
    MlirValue normal = with(lanes, "llvm.add", emit_binary(emitter, "llvm.add", clamped, odd),
                            (1 << (dropped - 1)) - 1 - (rebias << 23));
    normal = with(lanes, "llvm.lshr", normal, dropped);

    // Adding a number whose last place is the smallest subnormal lets the hardware round.
    int64_t rounder = (rebias + 1 + dropped) << 23;
    MlirValue sum =
        emit_binary(emitter, "llvm.fadd", convert(lanes, "llvm.bitcast", clamped, DTYPE_FP32),
                    emit_constant(emitter, DTYPE_FP32, lanes.count, (uint64_t)rounder));
    MlirValue subnormal =
        with(lanes, "llvm.sub", convert(lanes, "llvm.bitcast", sum, DTYPE_INT32), rounder);

    MlirValue result = emit_select(emitter, test(lanes, LLVMIntSLT, clamped, (rebias + 1) << 23),
                                   subnormal, normal);
    MlirValue sign = with(lanes, "llvm.and", with(lanes, "llvm.lshr", bits, 24), 0x80);
    result = emit_select(emitter, test(lanes, LLVMIntSGT, size, 0x7f800000),
                         like(lanes, result, 0x7f), emit_binary(emitter, "llvm.or", result, sign));
    return convert(lanes, "llvm.trunc", result, to);
}

// Turns `nearest`, the rounding of `exact`, into its truncation.
static MlirValue step_toward_zero(Lanes lanes, MlirValue nearest, DType narrow, MlirValue exact,
                                  DType wide) {
    Emitter *emitter = lanes.emitter;
    MlirValue back = elementwise_cast(emitter, nearest, narrow, wide, false, lanes.count);
    MlirValue overshot =
        emit_compare_floats(emitter, LLVMRealOGT, magnitude(lanes, back), magnitude(lanes, exact));
    MlirType integers =
        emit_vector_type(emitter, emit_integer_type(emitter, dtype_bits(narrow)), lanes.count);
    MlirValue bits =
        emit_binary(emitter, "llvm.sub", emit_convert(emitter, "llvm.bitcast", nearest, integers),
                    emit_convert(emitter, "llvm.zext", overshot, integers));
    return convert(lanes, "llvm.bitcast", bits, narrow);
}

static MlirValue integer_to_float(Lanes lanes, MlirValue value, DType from, DType to) {
    return convert(lanes, dtype_is_signed(from) ? "llvm.sitofp" : "llvm.uitofp", value, to);
}

// Where a 64-bit integer does not fit in fp64, gathers its 11 lowest bits into the next one.
static MlirValue integer_to_odd_fp64(Lanes lanes, MlirValue value, DType from) {
    if (dtype_bits(from) == 64) {
        Emitter *emitter = lanes.emitter;
        int64_t exact_limit = INT64_C(1) << 53;
        MlirValue fits = dtype_is_signed(from)
                             ? test(lanes, LLVMIntULT, with(lanes, "llvm.add", value, exact_limit),
                                    2 * exact_limit)
                             : test(lanes, LLVMIntULT, value, exact_limit);
        MlirValue sticky = with(lanes, "llvm.add", with(lanes, "llvm.and", value, 0x7ff), 0x7ff);
        MlirValue odd =
            with(lanes, "llvm.and", emit_binary(emitter, "llvm.or", value, sticky), ~0x7ff);
        value = emit_select(emitter, fits, value, odd);
    }
    return integer_to_float(lanes, value, from, DTYPE_FP64);
}

MlirValue elementwise_round_to_odd(Emitter *emitter, MlirValue value, DType from, int count) {
    Lanes lanes = {emitter, count};
    if (from == DTYPE_FP32 || dtype_bits(from) < 32)
        return elementwise_cast(emitter, value, from, DTYPE_FP32, false, count);
    if (from != DTYPE_FP64)
        value = integer_to_odd_fp64(lanes, value, from);
    MlirValue cut = elementwise_cast(emitter, value, DTYPE_FP64, DTYPE_FP32, true, count);
    MlirValue inexact = emit_compare_floats(emitter, LLVMRealONE, value,
                                            convert(lanes, "llvm.fpext", cut, DTYPE_FP64));
    MlirValue bits =
        emit_binary(emitter, "llvm.or", convert(lanes, "llvm.bitcast", cut, DTYPE_INT32),
                    convert(lanes, "llvm.zext", inexact, DTYPE_INT32));
    return convert(lanes, "llvm.bitcast", bits, DTYPE_FP32);
}

static MlirValue truncate_to_bf16(Lanes lanes, MlirValue value) {
    MlirValue high =
        with(lanes, "llvm.lshr", convert(lanes, "llvm.bitcast", value, DTYPE_INT32), 16);
    MlirValue is_nan = emit_compare_floats(lanes.emitter, LLVMRealUNO, value, value);
    high = emit_select(lanes.emitter, is_nan, like(lanes, high, 0x7fff), high);
    return convert(lanes, "llvm.bitcast", convert(lanes, "llvm.trunc", high, DTYPE_INT16),
                   DTYPE_BF16);
}

static MlirValue to_narrow_float(Lanes lanes, MlirValue value, DType from, DType to,
                                 bool toward_zero) {
    // An integer that fp32 rounds is past the range of all of these but bf16.
    MlirValue single = dtype_is_float(from) || to == DTYPE_BF16
                           ? elementwise_round_to_odd(lanes.emitter, value, from, lanes.count)
                           : integer_to_float(lanes, value, from, DTYPE_FP32);
    if (to == DTYPE_BF16 && toward_zero)
        return truncate_to_bf16(lanes, single);
    MlirValue nearest = dtype_bits(to) == 8 ? to_fp8(lanes, single, to)
                                            : convert(lanes, "llvm.fptrunc", single, to);
    return toward_zero ? step_toward_zero(lanes, nearest, to, single, DTYPE_FP32) : nearest;
}

static MlirValue float_to_integer(Lanes lanes, MlirValue value, DType from, DType to) {
    Emitter *emitter = lanes.emitter;
    if (dtype_bits(from) < 32)
        value = convert(lanes, "llvm.fpext", value, DTYPE_FP32);
    DType wide = dtype_bits(to) < 32 ? DTYPE_INT32 : to;
    const char *name = arena_format(emitter_arena(emitter), "llvm.fpto%ci.sat.%s.%s",
                                    dtype_is_signed(wide) ? 's' : 'u',
                                    emit_type_suffix(emitter, type_of(lanes, wide)),
                                    emit_type_suffix(emitter, mlirValueGetType(value)));
    return convert(lanes, "llvm.trunc", emit_call(emitter, name, type_of(lanes, wide), &value, 1),
                   to);
}

static MlirValue to_integer(Lanes lanes, MlirValue value, DType from, DType to) {
    if (to == DTYPE_BOOL && dtype_is_float(from))
        return emit_compare_floats(lanes.emitter, LLVMRealUNE, value,
                                   emit_constant(lanes.emitter, from, lanes.count, 0));
    if (to == DTYPE_BOOL)
        return test(lanes, LLVMIntNE, value, 0);
    if (dtype_is_float(from))
        return float_to_integer(lanes, value, from, to);
    if (dtype_bits(to) < dtype_bits(from))
        return convert(lanes, "llvm.trunc", value, to);
    return convert(lanes, dtype_is_signed(from) ? "llvm.sext" : "llvm.zext", value, to);
}

MlirValue elementwise_cast(Emitter *emitter, MlirValue value, DType from, DType to,
                           bool toward_zero, int count) {
    Lanes lanes = {emitter, count};
    if (from == to)
        return value;
    if (from == DTYPE_FP8E4M3 || from == DTYPE_FP8E5M2)
        return elementwise_cast(emitter, from_fp8(lanes, value, from), DTYPE_FP16, to, toward_zero,
                                count);
    if (!dtype_is_float(to))
        return to_integer(lanes, value, from, to);
    toward_zero = toward_zero && dtype_is_float(from);
    if (dtype_bits(to) < 32)
        return to_narrow_float(lanes, value, from, to, toward_zero);
    if (!dtype_is_float(from))
        return integer_to_float(lanes, value, from, to);
    if (from != DTYPE_FP64)
        return convert(lanes, "llvm.fpext", value, to);
    MlirValue nearest = convert(lanes, "llvm.fptrunc", value, to);
    return toward_zero ? step_toward_zero(lanes, nearest, to, value, from) : nearest;
}
