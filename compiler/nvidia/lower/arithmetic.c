// Elementwise operations for which the GPU has something better than the portable form.
#include "compiler/mlir/elementwise.h"
#include "compiler/nvidia/lower/instructions.h"

#include <math.h>
#include <mlir-c/BuiltinTypes.h>

static bool is_half(IrType type) {
    return !type.pointer && (type.dtype == DTYPE_FP16 || type.dtype == DTYPE_BF16);
}

static MlirValue call(const Lowering *lowering, const IrOp *op, const char *name,
                      const MlirValue *operands) {
    MlirType type = elementwise_type(lowering->emitter, op->results[0]->type, 1);
    return emit_call(lowering->emitter, name, type, operands, op->operand_count);
}

static MlirValue lower_math(const Lowering *lowering, const IrOp *op, MlirValue x) {
    Emitter *emitter = lowering->emitter;
    IrMath math = op->attributes.math;
    bool single = op->results[0]->type.dtype == DTYPE_FP32;
    bool fast = single && !op->attributes.precise;
    if (fast && math == IR_MATH_EXP)
        x = emit_binary(emitter, "llvm.fmul", x, emit_float(emitter, DTYPE_FP32, 1, M_LOG2E));
    if (fast && (math == IR_MATH_EXP || math == IR_MATH_EXP2))
        return emit_intrinsic(emitter, "llvm.nvvm.ex2.approx.ftz", &x, 1);
    if (fast && math == IR_MATH_SQRT)
        return call(lowering, op, "llvm.nvvm.sqrt.approx.f", &x);
    if (fast && math == IR_MATH_RSQRT)
        return call(lowering, op, "llvm.nvvm.rsqrt.approx.f", &x);
    const char *name = ir_math_name(math);
    if (math == IR_MATH_SQRT || math == IR_MATH_FLOOR || math == IR_MATH_CEIL)
        return emit_intrinsic(emitter, arena_format(lowering->arena, "llvm.%s", name), &x, 1);
    return call(lowering, op, arena_format(lowering->arena, "__nv_%s%s", name, single ? "f" : ""),
                &x);
}

// The operation that made `value`, if it has this name; else a null one.
static MlirOperation made_by(MlirValue value, const char *name) {
    MlirOperation op =
        mlirValueIsAOpResult(value) ? mlirOpResultGetOwner(value) : (MlirOperation){0};
    bool matches = op.ptr && mlirStringRefEqual(mlirIdentifierStr(mlirOperationGetName(op)),
                                                mlirStringRefCreateFromCString(name));
    return matches ? op : (MlirOperation){0};
}

// The word that a narrow element was unpacked from, and its place there; null if it was not.
static MlirValue unpacked_from(const Lowering *lowering, MlirValue element, int bytes,
                               int64_t *position) {
    MlirOperation op = made_by(element, "llvm.extractelement");
    MlirValue vector = op.ptr ? mlirOperationGetOperand(op, 0) : (MlirValue){0};
    if (!op.ptr || emit_lane_count(mlirValueGetType(vector)) * bytes != WORD_BYTES ||
        !emit_is_integer(mlirOperationGetOperand(op, 1), position))
        return (MlirValue){0};
    MlirOperation cast = made_by(vector, "llvm.bitcast");
    return emit_convert(lowering->emitter, "llvm.bitcast",
                        cast.ptr ? mlirOperationGetOperand(cast, 0) : vector, word_type(lowering));
}

// A word with the integer in it, at the bit `offset`. Finding it in place saves extracting it.
static MlirValue word_holding(const Lowering *lowering, MlirValue integer, int bytes, int *offset) {
    int64_t position = 0;
    MlirValue word = unpacked_from(lowering, integer, bytes, &position);
    *offset = word.ptr ? 8 * bytes * (int)position : 0;
    return word.ptr ? word
                    : emit_convert(lowering->emitter, "llvm.zext", integer, word_type(lowering));
}

// Null where the portable form is as good.
static MlirValue lower_cast(const Lowering *lowering, const IrOp *op, MlirValue x) {
    Emitter *emitter = lowering->emitter;
    DType from = op->operands[0]->type.dtype, to = op->results[0]->type.dtype;
    int64_t position = 0;
    MlirValue word = from == DTYPE_BF16 && to == DTYPE_FP32
                         ? unpacked_from(lowering, x, 2, &position)
                         : (MlirValue){0};
    if (word.ptr)
        return emit_convert(emitter, "llvm.bitcast",
                            position ? int_op_constant(lowering, "llvm.and", word, -0x10000)
                                     : int_op_constant(lowering, "llvm.shl", word, 16),
                            emit_dtype(emitter, to));
    if (from != DTYPE_FP32 || dtype_is_float(to) || to == DTYPE_BOOL || to == DTYPE_UINT32 ||
        dtype_bits(to) > 32)
        return (MlirValue){0};
    // The instruction saturates by itself, and turns NaN into 0.
    return emit_convert(emitter, "llvm.trunc",
                        emit_call(emitter, "llvm.nvvm.f2i.rz", word_type(lowering), &x, 1),
                        emit_dtype(emitter, to));
}

// What div.full does, spelled out, so that all but two products are shared by the elements with one
// divisor. A divisor whose reciprocal is no normal number is first scaled, along with the dividend.
static MlirValue divide_by_repeated(const Lowering *lowering, const IrValue *divisor, MlirValue a,
                                    MlirValue b) {
    Emitter *emitter = lowering->emitter;
    while (divisor->op && is_view(divisor->op->code) && divisor->op->code != IR_JOIN)
        divisor = divisor->op->operands[0];
    DType source = divisor->op && divisor->op->code == IR_CAST
                       ? divisor->op->operands[0]->type.dtype
                       : DTYPE_FP32;
    if (dtype_is_float(source) && source != DTYPE_FP16) {
        MlirValue size = emit_intrinsic(emitter, "llvm.fabs", &b, 1);
        MlirValue scale = emit_float(emitter, DTYPE_FP32, 1, 1);
        for (int large = 0; large < 2; large++) {
            MlirValue limit = emit_float(emitter, DTYPE_FP32, 1, large ? 0x1p126 : 0x1p-126);
            scale = emit_select(
                emitter,
                emit_compare_floats(emitter, large ? LLVMRealOGT : LLVMRealOLT, size, limit),
                emit_float(emitter, DTYPE_FP32, 1, large ? 0.25 : 0x1p24), scale);
        }
        a = emit_binary(emitter, "llvm.fmul", a, scale);
        b = emit_binary(emitter, "llvm.fmul", b, scale);
    }
    return emit_binary(
        emitter, "llvm.fmul", a,
        emit_call(emitter, "llvm.nvvm.rcp.approx.ftz.f", mlirValueGetType(b), &b, 1));
}

static MlirValue lower_division(const Lowering *lowering, const IrOp *op,
                                const MlirValue *operands) {
    const IrValue *divisor = op->operands[1];
    uint64_t bits = 0;
    if (divisor->type.rank && constant_bits(lowering->plan, divisor) &&
        !ir_constant_bits(divisor, &bits) && !lowering->plan->options->plain)
        return divide_by_repeated(lowering, divisor, operands[0], operands[1]);
    return call(lowering, op, "llvm.nvvm.div.full", operands);
}

static bool is_same_in_all_programs(const IrValue *value, int depth) {
    const IrOp *op = value->op;
    if (!op)
        return !value->block->owner;
    TRY(depth > 0 && (ir_is_elementwise(op->code) || is_view(op->code) || op->code == IR_CONSTANT ||
                      op->code == IR_NUM_PROGRAMS));
    for (int i = 0; i < op->operand_count; i++)
        TRY(is_same_in_all_programs(op->operands[i], depth - 1));
    return true;
}

// The programs of a persistent block are a loop too. The producer's next loads wait for what it
// computes between two of them.
static bool has_invariant_divisor(const Lowering *lowering, const IrOp *op) {
    enum { DEEPEST_DIVISOR = 8 };
    uint64_t bits = 0;
    TRY((op->code == IR_DIVIDE || op->code == IR_REMAINDER) &&
        op->results[0]->type.dtype == DTYPE_INT32 && !ir_constant_bits(op->operands[1], &bits));
    const IrOp *loop = op->parent->owner;
    while (loop && !is_loop(loop))
        loop = loop->parent->owner;
    return (loop && !ir_is_inside(op->operands[1], loop)) ||
           (lowering->is_producer && lowering->plan->is_persistent &&
            is_same_in_all_programs(op->operands[1], DEEPEST_DIVISOR));
}

static MlirValue negate_if(const Lowering *lowering, MlirValue sign, MlirValue value) {
    return int_subtract(lowering, emit_binary(lowering->emitter, "llvm.xor", value, sign), sign);
}

static MlirValue divide_by_invariant(const Lowering *lowering, const IrOp *op,
                                     const MlirValue *operands) {
    MlirValue signs[2], sizes[2];
    for (int i = 0; i < 2; i++) {
        signs[i] = int_op_constant(lowering, "llvm.ashr", operands[i], 31);
        sizes[i] = negate_if(lowering, signs[i], operands[i]);
    }
    Division division = int_divide_by_invariant(lowering, sizes[0], sizes[1]);
    if (op->code == IR_REMAINDER)
        return negate_if(lowering, signs[0], division.remainder);
    return negate_if(lowering, emit_binary(lowering->emitter, "llvm.xor", signs[0], signs[1]),
                     division.quotient);
}

// ptxas makes one IMAD.WIDE of a pointer plus a 32-bit offset. Beside a wgmma, each of those holds
// up its scheduler's tensor core for several cycles, and additions of words do not.
static bool adds_by_words(const Lowering *lowering, const IrOp *op) {
    return op->results[0]->type.rank && op->operands[1]->type.dtype == DTYPE_INT32 &&
           lowering->plan->has_wgmma && lowering->is_producer && lowering->role->thread_bits;
}

static MlirValue add_by_words(Lowering *lowering, const IrOp *op, const MlirValue *operands) {
    int shift = bits_log2(dtype_bytes(op->results[0]->type.dtype));
    MlirValue words[] = {
        int_op_constant(lowering, "llvm.shl", operands[1], shift),
        int_op_constant(lowering, "llvm.ashr", operands[1], shift ? 32 - shift : 31)};
    MlirValue bytes =
        emit_convert(lowering->emitter, "llvm.bitcast", emit_pack(lowering->emitter, words, 2),
                     mlirValueGetType(operands[0]));
    return int_add(lowering, operands[0], bytes);
}

// Whether the other word of this product is computed nearby, as in each round of Philox.
static bool has_other_word(const IrOp *op) {
    enum { FARTHEST = 8 };
    TRY((op->code == IR_MULTIPLY || op->code == IR_MULTIPLY_HIGH) &&
        op->results[0]->type.dtype == DTYPE_UINT32);
    IrOpcode wanted = op->code == IR_MULTIPLY ? IR_MULTIPLY_HIGH : IR_MULTIPLY;
    const IrOp *other = op;
    for (int i = 0; i < FARTHEST && other->previous; i++)
        other = other->previous;
    for (int i = 0; i <= 2 * FARTHEST && other; i++, other = other->next)
        if (other->code == wanted && other->operands[0] == op->operands[0] &&
            other->operands[1] == op->operands[1])
            return true;
    return false;
}

// One instruction gives both words, once LLVM has merged the two copies of it. The high word is
// shifted out for the reason that `nvidia_shift_out_high_words` gives.
static MlirValue word_of_product(Lowering *lowering, const IrOp *op, const MlirValue *operands) {
    Ptx ptx = {.lowering = lowering, .is_pure = true};
    MlirValue words[2];
    ptx_outputs(&ptx, word_type(lowering), 2);
    const char *left = ptx_input(&ptx, operands[0]), *right = ptx_input(&ptx, operands[1]);
    ptx_finish(&ptx, words,
               "{ .reg .b64 both; mul.wide.u32 both, %s, %s; cvt.u32.u64 $0, both; "
               "shr.u64 both, both, 32; cvt.u32.u64 $1, both; }",
               left, right);
    return words[op->code == IR_MULTIPLY_HIGH];
}

MlirValue gpu_lower_scalar_op(Lowering *lowering, const IrOp *op, const MlirValue *operands) {
    if (has_other_word(op) && !lowering->plan->options->plain)
        return word_of_product(lowering, op, operands);
    if (op->code == IR_POINTER_ADD && adds_by_words(lowering, op))
        return add_by_words(lowering, op, operands);
    if (op->code == IR_MATH)
        return lower_math(lowering, op, operands[0]);
    if (op->code == IR_LIBRARY_CALL)
        return call(lowering, op, op->attributes.text, operands);
    DType dtype = op->results[0]->type.dtype;
    if (op->code == IR_DIVIDE && dtype == DTYPE_FP32 && !op->attributes.precise)
        return lower_division(lowering, op, operands);
    if (has_invariant_divisor(lowering, op) && !lowering->plan->options->plain)
        return divide_by_invariant(lowering, op, operands);
    MlirValue cast = op->code == IR_CAST ? lower_cast(lowering, op, operands[0]) : (MlirValue){0};
    if (cast.ptr)
        return cast;
    // LLVM's own remainder is not exact for large quotients.
    if (op->code == IR_REMAINDER && (dtype == DTYPE_FP32 || dtype == DTYPE_FP64))
        return call(lowering, op, dtype == DTYPE_FP32 ? "__nv_fmodf" : "__nv_fmod", operands);
    return elementwise_emit(lowering->emitter, op, operands, 1);
}

// The two elements that are computed together.
typedef struct {
    Lowering *lowering;
    uint32_t indices[2];
} Pair;

static MlirValue both_of(const Pair *pair, Tile *tile) {
    MlirValue lanes[2];
    for (int i = 0; i < 2; i++)
        lanes[i] = tile_get(pair->lowering, tile, pair->indices[i]);
    return emit_pack(pair->lowering->emitter, lanes, 2);
}

static MlirValue permute_bytes(const Lowering *lowering, MlirValue low, MlirValue high,
                               int selector) {
    MlirValue operands[] = {low, high, int_constant(lowering, selector)};
    return emit_call(lowering->emitter, "llvm.nvvm.prmt", word_type(lowering), operands, 3);
}

// In a float whose last mantissa bit is worth one, the low bits are an integer. So ORing a small
// integer into 1024.0 (fp16) or 128.0 (bf16) and subtracting that bias again converts it exactly,
// two at a time.
static double bias_of(DType dtype) {
    return 1 << dtype_mantissa_bits(dtype);
}

static MlirValue add_bias(Lowering *lowering, MlirValue fields, DType dtype, uint32_t mask,
                          uint64_t bias) {
    Emitter *emitter = lowering->emitter;
    // As one instruction: ptxas would not fuse two that each have a constant.
    Ptx ptx = {.lowering = lowering, .is_pure = true};
    MlirValue biased;
    ptx_outputs(&ptx, word_type(lowering), 1);
    ptx_finish(&ptx, &biased, "lop3.b32 $0, %s, 0x%x, 0x%x, 0x6a;", ptx_input(&ptx, fields),
               mask * 0x10001U, (uint32_t)bias * 0x10001U);
    return emit_convert(emitter, "llvm.bitcast", biased,
                        emit_vector_type(emitter, emit_dtype(emitter, dtype), 2));
}

static MlirValue halves_from_bytes(const Pair *pair, Tile *source, DType dtype) {
    Lowering *lowering = pair->lowering;
    int offsets[2];
    MlirValue words[2];
    for (int i = 0; i < 2; i++)
        words[i] =
            word_holding(lowering, tile_get(lowering, source, pair->indices[i]), 1, &offsets[i]);
    MlirValue fields =
        permute_bytes(lowering, words[0], words[1], offsets[0] / 8 | (4 + offsets[1] / 8) << 8);
    bool is_signed = dtype_is_signed(source->type.dtype);
    Emitter *emitter = lowering->emitter;
    if (dtype == DTYPE_FP16) {
        uint64_t bias = dtype_from_double(dtype, bias_of(dtype) + (is_signed ? 128 : 0));
        return emit_binary(emitter, "llvm.fsub", add_bias(lowering, fields, dtype, 0xff, bias),
                           emit_constant(emitter, dtype, 2, bias));
    }
    // bf16 has room for seven bits. The eighth is worth 128, and lands in the exponent of 128.0.
    MlirType halves = emit_vector_type(emitter, emit_dtype(emitter, dtype), 2);
    MlirValue parts[2];
    for (int i = 0; i < 2; i++) {
        MlirValue bits = int_op_constant(lowering, "llvm.and", fields, i ? 0x00800080 : 0x007f007f);
        parts[i] = emit_convert(emitter, "llvm.bitcast",
                                int_op_constant(lowering, "llvm.or", bits, 0x43004300), halves);
    }
    return emit_binary(emitter, "llvm.fsub", parts[0], parts[1]);
}

static bool is_computed_by(const Tile *tile, IrOpcode code) {
    return tile->value && tile->operands[0] && tile->value->op->code == code;
}

// The word and the bit at which the low `width` bits of an integer are found, before constant
// shifts and extensions have moved them.
static MlirValue find_field(Lowering *lowering, MlirValue integer, int width, int *offset) {
    static const char *const moves[] = {"llvm.lshr", "llvm.ashr", "llvm.zext", "llvm.sext"};
    int first = 0;
    for (int i = 0; i < COUNT_OF(moves); i++) {
        MlirOperation op = made_by(integer, moves[i]);
        int64_t amount = 0;
        if (!op.ptr || (i < 2 && !emit_is_integer(mlirOperationGetOperand(op, 1), &amount)))
            continue;
        MlirValue source = mlirOperationGetOperand(op, 0);
        int bits = (int)mlirIntegerTypeGetWidth(mlirValueGetType(source));
        if (bits < 8 || amount < 0 || first + amount + width > bits)
            break;
        integer = source;
        first += (int)amount;
    }
    int bytes = (int)mlirIntegerTypeGetWidth(mlirValueGetType(integer)) / 8;
    MlirValue word = word_holding(lowering, integer, bytes, offset);
    *offset += first;
    return word;
}

// A word whose two halves start with the low `width` bits of two elements. One shift of a word
// serves the fields of all its bytes.
static MlirValue low_halves(const Pair *pair, Tile *source, int width) {
    Lowering *lowering = pair->lowering;
    MlirValue words[2];
    int offsets[2], selector = 0;
    for (int i = 0; i < 2; i++)
        words[i] =
            find_field(lowering, tile_get(lowering, source, pair->indices[i]), width, &offsets[i]);
    if (words[0].ptr == words[1].ptr && offsets[1] == offsets[0] + 16)
        return int_op_constant(lowering, "llvm.lshr", words[0], offsets[0]);
    for (int i = 0; i < 2; i++) {
        int first = offsets[i] / 8, second = first < 3 ? first + 1 : first;
        words[i] = int_op_constant(lowering, "llvm.lshr", words[i], offsets[i] % 8);
        selector |= ((4 * i + first) | (4 * i + second) << 4) << 8 * i;
    }
    return permute_bytes(lowering, words[0], words[1], selector);
}

// A signed field has its sign bit flipped, which the instruction that adds the bias does for free.
static const Tile *before_flip(const Tile *source, uint32_t *flipped) {
    uint64_t bits = 0;
    if (!is_computed_by(source, IR_XOR) || !ir_constant_bits(source->value->op->operands[1], &bits))
        return source;
    *flipped = (uint32_t)bits;
    return source->operands[0];
}

// The mask of an integer that is masked to fewer bits than the mantissa has; else 0.
static uint32_t field_mask(const Tile *source, DType dtype) {
    uint32_t flipped = 0;
    source = before_flip(source, &flipped);
    DType from = source->type.dtype;
    uint64_t mask = 0;
    TRY(from != DTYPE_BOOL && dtype_bits(from) <= 32 && is_computed_by(source, IR_AND));
    TRY(ir_constant_bits(source->value->op->operands[1], &mask));
    TRY((double)mask < bias_of(dtype) && mask < 1ULL << (dtype_bits(from) - 1));
    return flipped & ~mask ? 0 : (uint32_t)mask;
}

static MlirValue biased_fields(const Pair *pair, Tile *source, DType dtype) {
    uint32_t mask = field_mask(source, dtype), flipped = 0;
    Tile *words = before_flip(source, &flipped)->operands[0];
    return add_bias(pair->lowering, low_halves(pair, words, 32 - __builtin_clz(mask)), dtype, mask,
                    dtype_from_double(dtype, bias_of(dtype)) | flipped);
}

static MlirValue halves_from_integers(const Pair *pair, Tile *source, DType dtype) {
    Emitter *emitter = pair->lowering->emitter;
    DType from = source->type.dtype;
    if (field_mask(source, dtype))
        return emit_binary(emitter, "llvm.fsub", biased_fields(pair, source, dtype),
                           emit_float(emitter, dtype, 2, bias_of(dtype)));
    if (from == DTYPE_INT8 || (from == DTYPE_UINT8 && dtype == DTYPE_FP16))
        return halves_from_bytes(pair, source, dtype);
    return (MlirValue){0};
}

// Whether every element is a whole number that the bias can be added to exactly.
static bool is_zero_point(const IrValue *value) {
    DType dtype = value->type.dtype;
    uint64_t bits = 0;
    if (ir_constant_bits(value, &bits)) {
        double number = dtype_to_double(dtype, bits);
        return number == floor(number) && fabs(number) <= bias_of(dtype);
    }
    while (value->op && (value->op->code == IR_BROADCAST || value->op->code == IR_RESHAPE))
        value = value->op->operands[0];
    const IrOp *masked =
        value->op && value->op->code == IR_CAST ? value->op->operands[0]->op : NULL;
    return masked && masked->code == IR_AND && ir_constant_bits(masked->operands[1], &bits) &&
           (double)bits < bias_of(dtype) && bits < 128;
}

// A field less its zero point takes one subtraction: that of the bias goes with the zero point,
// which many fields share.
static MlirValue centred_fields(const Pair *pair, Tile *tile) {
    Emitter *emitter = pair->lowering->emitter;
    DType dtype = tile->type.dtype;
    Tile *cast = tile->operands[0];
    if (tile->value->op->code != IR_SUBTRACT || !is_computed_by(cast, IR_CAST) ||
        !field_mask(cast->operands[0], dtype) || !is_zero_point(tile->value->op->operands[1]))
        return (MlirValue){0};
    MlirValue zero = emit_binary(emitter, "llvm.fadd", both_of(pair, tile->operands[1]),
                                 emit_float(emitter, dtype, 2, bias_of(dtype)));
    return emit_binary(emitter, "llvm.fsub", biased_fields(pair, cast->operands[0], dtype), zero);
}

static MlirValue combine_halves(const Pair *pair, Tile *tile) {
    const IrOp *op = tile->value->op;
    MlirValue centred = centred_fields(pair, tile), operands[3];
    for (int i = 0; !centred.ptr && i < op->operand_count; i++)
        operands[i] = both_of(pair, tile->operands[i]);
    return centred.ptr ? centred : elementwise_emit(pair->lowering->emitter, op, operands, 2);
}

static const char *fp8_name(DType dtype) {
    if (dtype == DTYPE_FP8E4M3)
        return "e4m3x2";
    return dtype == DTYPE_FP8E5M2 ? "e5m2x2" : NULL;
}

static MlirValue cast_fp8(const Pair *pair, Tile *source, DType to) {
    const Lowering *lowering = pair->lowering;
    Emitter *emitter = lowering->emitter;
    DType from = source->type.dtype;
    MlirType packed = emit_integer_type(emitter, 16);
    MlirValue values = both_of(pair, source);
    if (fp8_name(from)) {
        MlirValue bits = emit_convert(emitter, "llvm.bitcast", values, packed);
        const char *name =
            arena_format(lowering->arena, "llvm.nvvm.%s.to.f16x2.rn", fp8_name(from));
        MlirType halves = emit_vector_type(emitter, emit_dtype(emitter, DTYPE_FP16), 2);
        return elementwise_cast(emitter, emit_call(emitter, name, halves, &bits, 1), DTYPE_FP16, to,
                                false, 2);
    }
    values = elementwise_cast(emitter, values, from, DTYPE_FP32, false, 2);
    MlirValue high_first[] = {emit_lane(emitter, values, 1), emit_lane(emitter, values, 0)};
    const char *name = arena_format(lowering->arena, "llvm.nvvm.ff.to.%s.rn", fp8_name(to));
    return emit_convert(emitter, "llvm.bitcast", emit_call(emitter, name, packed, high_first, 2),
                        emit_vector_type(emitter, emit_dtype(emitter, to), 2));
}

static MlirValue cast_pair(const Pair *pair, Tile *tile) {
    Emitter *emitter = pair->lowering->emitter;
    Tile *source = tile->operands[0];
    DType from = source->type.dtype;
    DType to = tile->type.dtype;
    if (tile->value->op->attributes.toward_zero)
        return (MlirValue){0};
    if (target_has(pair->lowering->plan->target, FEATURE_FP8) &&
        (fp8_name(from) || (fp8_name(to) && dtype_is_float(from) && from != DTYPE_FP64)))
        return cast_fp8(pair, source, to);
    if (is_half(tile->type) && from == DTYPE_FP32) {
        MlirValue high_first[2];
        for (int i = 0; i < 2; i++)
            high_first[1 - i] = tile_get(pair->lowering, source, pair->indices[i]);
        return emit_call(emitter,
                         to == DTYPE_FP16 ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn",
                         elementwise_type(emitter, tile->type, 2), high_first, 2);
    }
    return is_half(tile->type) && !dtype_is_float(from) ? halves_from_integers(pair, source, to)
                                                        : (MlirValue){0};
}

bool gpu_lower_pair(Lowering *lowering, Tile *tile, uint32_t first, uint32_t second) {
    const IrOp *op = tile->value->op;
    Pair pair = {lowering, {first, second}};
    MlirValue result = {0};
    if (op->code == IR_CAST) {
        result = cast_pair(&pair, tile);
    } else if (is_half(tile->type) && (op->code == IR_ADD || op->code == IR_SUBTRACT ||
                                       op->code == IR_MULTIPLY || op->code == IR_FMA)) {
        result = combine_halves(&pair, tile);
    }
    for (int i = 0; result.ptr && i < 2; i++)
        *tile_slot(tile, pair.indices[i]) = emit_lane(lowering->emitter, result, i);
    return result.ptr != NULL;
}
