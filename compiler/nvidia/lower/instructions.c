#include "compiler/nvidia/lower/instructions.h"

#include "compiler/mlir/elementwise.h"

#include <mlir-c/BuiltinTypes.h>
#include <stdarg.h>
#include <stdio.h>

static const char *operand_list(const Ptx *ptx, int first, int count) {
    Text text = {.arena = ptx->lowering->arena};
    for (int i = 0; i < count; i++)
        text_format(&text, "%s$%d", i ? ", " : "{", first + i);
    text_append(&text, "}");
    return text.data;
}

const char *ptx_outputs(Ptx *ptx, MlirType type, int count) {
    for (int i = 0; i < count; i++)
        LIST_PUSH(ptx->lowering->arena, &ptx->outputs, type);
    return operand_list(ptx, ptx->outputs.count - count, count);
}

const char *ptx_updates(Ptx *ptx, const MlirValue *values, int count) {
    for (int i = 0; i < count; i++) {
        LIST_PUSH(ptx->lowering->arena, &ptx->outputs, mlirValueGetType(values[i]));
        LIST_PUSH(ptx->lowering->arena, &ptx->tied, values[i]);
    }
    return operand_list(ptx, ptx->outputs.count - count, count);
}

const char *ptx_inputs(Ptx *ptx, const MlirValue *values, int count) {
    for (int i = 0; i < count; i++)
        LIST_PUSH(ptx->lowering->arena, &ptx->inputs, values[i]);
    return operand_list(ptx, ptx->outputs.count + ptx->inputs.count - count, count);
}

const char *ptx_input(Ptx *ptx, MlirValue value) {
    LIST_PUSH(ptx->lowering->arena, &ptx->inputs, value);
    return arena_format(ptx->lowering->arena, "$%d", ptx->outputs.count + ptx->inputs.count - 1);
}

const char *ptx_guard(Ptx *ptx, MlirValue condition) {
    int64_t constant = 0;
    if (!condition.ptr || (emit_is_integer(condition, &constant) && constant))
        return "";
    return arena_format(ptx->lowering->arena, "@%s ", ptx_input(ptx, condition));
}

static char constraint_of(MlirType type) {
    if (mlirTypeIsAF32(type))
        return 'f';
    if (mlirTypeIsAF64(type))
        return 'd';
    switch (mlirIntegerTypeGetWidth(type)) {
    case 1:
        return 'b';
    case 16:
        return 'h';
    case 64:
        return 'l';
    default:
        return 'r';
    }
}

static const char *constraints_of(const Ptx *ptx) {
    Text text = {.arena = ptx->lowering->arena};
    for (int i = 0; i < ptx->outputs.count; i++)
        text_format(&text, ",=%c", constraint_of(ptx->outputs.items[i]));
    for (int i = 0; i < ptx->inputs.count; i++)
        text_format(&text, ",%c", constraint_of(mlirValueGetType(ptx->inputs.items[i])));
    for (int i = 0; i < ptx->tied.count; i++)
        text_format(&text, ",%d", i);
    return text.length ? text.data + 1 : "";
}

void ptx_finish(Ptx *ptx, MlirValue *results, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_allocate(ptx->lowering->arena, bytes);
    va_start(arguments, format);
    vsnprintf(text, bytes, format, arguments);
    va_end(arguments);

    const char *constraints = constraints_of(ptx);
    for (int i = 0; i < ptx->tied.count; i++)
        LIST_PUSH(ptx->lowering->arena, &ptx->inputs, ptx->tied.items[i]);
    Assembly assembly = {.text = text,
                         .constraints = constraints,
                         .operands = ptx->inputs.items,
                         .operand_count = ptx->inputs.count,
                         .result_types = ptx->outputs.items,
                         .result_count = ptx->outputs.count,
                         .has_effects = !ptx->is_pure};
    emit_assembly(ptx->lowering->emitter, &assembly, results);
}

MlirOperation ptx_statement(Lowering *lowering, const char *text) {
    Assembly assembly = {.text = text,
                         .constraints = constraints_of(&(Ptx){.lowering = lowering}),
                         .has_effects = true};
    return emit_assembly(lowering->emitter, &assembly, NULL);
}

const char *ptx_width(int bytes) {
    static const char *const suffixes[] = {".u8", ".u16", ".b32", ".v2.b32", ".v4.b32"};
    return suffixes[bits_log2(bytes)];
}

MlirType word_type(const Lowering *lowering) {
    return emit_integer_type(lowering->emitter, 32);
}

int word_count(int bytes) {
    return (bytes + 3) / 4;
}

static MlirType stored_type(const Lowering *lowering, IrType type) {
    bool is_bool = type.dtype == DTYPE_BOOL && !type.pointer;
    return is_bool ? emit_integer_type(lowering->emitter, 8)
                   : elementwise_type(lowering->emitter, type, 1);
}

static int pack_words(const Lowering *lowering, IrType type, const MlirValue *elements, int count,
                      MlirValue *words) {
    Emitter *emitter = lowering->emitter;
    int bytes = stored_bytes(type);
    int group = bytes >= 4 ? 1 : (count < 4 / bytes ? count : 4 / bytes);
    int total = 0;
    for (int first = 0; first < count; first += group) {
        MlirValue lanes[4];
        for (int i = 0; i < group; i++)
            lanes[i] = emit_convert(emitter, "llvm.zext", elements[first + i],
                                    stored_type(lowering, type));
        MlirType bits = bytes == 8 ? emit_vector_type(emitter, word_type(lowering), 2)
                                   : emit_integer_type(emitter, 8 * bytes * group);
        MlirValue packed =
            emit_convert(emitter, "llvm.bitcast", emit_pack(emitter, lanes, group), bits);
        for (int half = 0; bytes == 8 && half < 2; half++)
            words[total++] = emit_lane(emitter, packed, half);
        if (bytes < 8)
            words[total++] = emit_convert(emitter, "llvm.zext", packed, word_type(lowering));
    }
    return total;
}

static void unpack_words(const Lowering *lowering, IrType type, const MlirValue *words, int count,
                         MlirValue *elements) {
    Emitter *emitter = lowering->emitter;
    int bytes = stored_bytes(type);
    int group = bytes >= 4 ? 1 : 4 / bytes;
    MlirType vector = emit_vector_type(emitter, stored_type(lowering, type), group);
    for (int i = 0; i < count; i++) {
        MlirValue bits = bytes == 8 ? emit_pack(emitter, words + 2L * i, 2) : words[i / group];
        elements[i] =
            emit_lane(emitter, emit_convert(emitter, "llvm.bitcast", bits, vector), i % group);
        if (type.dtype == DTYPE_BOOL && !type.pointer)
            elements[i] = int_compare_constant(lowering, LLVMIntNE, elements[i], 0);
    }
}

int words_from_tile(Lowering *lowering, Tile *tile, uint32_t index, const LinearMap *elements,
                    MlirValue *words) {
    MlirValue values[CHUNK_BYTES];
    for (uint32_t i = 0; i < 1U << elements->count; i++)
        values[i] = tile_get(lowering, tile, index | linear_apply(elements, i));
    return pack_words(lowering, tile->type, values, 1 << elements->count, words);
}

void words_to_tile(Lowering *lowering, const MlirValue *words, Tile *tile, uint32_t index,
                   const LinearMap *elements) {
    MlirValue values[CHUNK_BYTES];
    unpack_words(lowering, tile->type, words, 1 << elements->count, values);
    for (uint32_t i = 0; i < 1U << elements->count; i++)
        *tile_slot(tile, index | linear_apply(elements, i)) = values[i];
}

MlirValue int_constant(const Lowering *lowering, int64_t value) {
    return emit_int32(lowering->emitter, value);
}

MlirValue int_add(const Lowering *lowering, MlirValue left, MlirValue right) {
    return emit_binary(lowering->emitter, "llvm.add", left, right);
}

MlirValue int_subtract(const Lowering *lowering, MlirValue left, MlirValue right) {
    return emit_binary(lowering->emitter, "llvm.sub", left, right);
}

MlirValue int_widen(const Lowering *lowering, MlirValue value) {
    return emit_convert(lowering->emitter, "llvm.sext", value,
                        emit_integer_type(lowering->emitter, 64));
}

MlirValue int_narrow(const Lowering *lowering, MlirValue value) {
    return emit_convert(lowering->emitter, "llvm.trunc", value, word_type(lowering));
}

MlirValue int_min_max(const Lowering *lowering, const char *name, MlirValue left, MlirValue right) {
    return emit_intrinsic(lowering->emitter, name, (MlirValue[]){left, right}, 2);
}

MlirValue int_op_constant(const Lowering *lowering, const char *name, MlirValue value,
                          int64_t constant) {
    MlirValue other = emit_integer(lowering->emitter, mlirValueGetType(value), constant);
    return emit_binary(lowering->emitter, name, value, other);
}

MlirValue int_add_constant(const Lowering *lowering, MlirValue value, int64_t constant) {
    return int_op_constant(lowering, "llvm.add", value, constant);
}

MlirValue int_compare_constant(const Lowering *lowering, LLVMIntPredicate predicate,
                               MlirValue value, int64_t constant) {
    MlirValue other = emit_integer(lowering->emitter, mlirValueGetType(value), constant);
    return emit_compare_integers(lowering->emitter, predicate, value, other);
}

// Multiplies by a reciprocal, which LLVM moves out of the loop and ptxas would not. Rounded down to
// 32 bits, it gives a quotient that is at most one too small.
Division int_divide_by_invariant(const Lowering *lowering, MlirValue dividend, MlirValue divisor) {
    Emitter *emitter = lowering->emitter;
    MlirValue reciprocal =
        emit_binary(emitter, "llvm.udiv", int_constant(lowering, -1),
                    int_min_max(lowering, "llvm.umax", divisor, int_constant(lowering, 1)));
    MlirType wide = emit_integer_type(emitter, 64);
    MlirValue product =
        emit_binary(emitter, "llvm.mul", emit_convert(emitter, "llvm.zext", dividend, wide),
                    emit_convert(emitter, "llvm.zext", reciprocal, wide));
    MlirValue quotient = int_narrow(lowering, int_op_constant(lowering, "llvm.lshr", product, 32));
    MlirValue rest =
        int_subtract(lowering, dividend, emit_binary(emitter, "llvm.mul", quotient, divisor));
    MlirValue is_short = emit_compare_integers(emitter, LLVMIntUGE, rest, divisor);
    return (Division){
        emit_select(emitter, is_short, int_add_constant(lowering, quotient, 1), quotient),
        emit_select(emitter, is_short, int_subtract(lowering, rest, divisor), rest)};
}

MlirValue predicate_and(const Lowering *lowering, MlirValue left, MlirValue right) {
    if (!left.ptr || !right.ptr)
        return left.ptr ? left : right;
    return emit_binary(lowering->emitter, "llvm.and", left, right);
}

// All the bits that move by the same distance take one mask and one shift.
MlirValue int_apply_map(const Lowering *lowering, const LinearMap *map, MlirValue input) {
    MlirValue result = int_constant(lowering, 0);
    uint32_t reached = 0;
    for (int distance = 1 - map->count; distance < 32; distance++) {
        uint32_t sources = 0;
        for (int i = 0; i < map->count; i++)
            if (i + distance >= 0 && i + distance < 32)
                sources |= (map->columns[i] >> (i + distance) & 1) << i;
        if (!sources)
            continue;
        MlirValue part = int_op_constant(lowering, "llvm.and", input, sources);
        part = distance < 0 ? int_op_constant(lowering, "llvm.lshr", part, -distance)
                            : int_op_constant(lowering, "llvm.shl", part, distance);
        uint32_t targets = distance < 0 ? sources >> -distance : sources << distance;
        result = emit_binary(lowering->emitter, reached & targets ? "llvm.xor" : "llvm.or", result,
                             part);
        reached |= targets;
    }
    return result;
}

MlirValue thread_offset(const Lowering *lowering, const Layout *layout, const LinearMap *map) {
    LinearMap threads = linear_compose(map, &layout->threads);
    return int_apply_map(lowering, &threads, lowering->thread);
}

MlirValue thread_is_owner(const Lowering *lowering, const Layout *layout) {
    uint32_t copies = linear_ignored(&layout->threads);
    if (!copies)
        return (MlirValue){0};
    return int_compare_constant(lowering, LLVMIntEQ,
                                int_op_constant(lowering, "llvm.and", lowering->thread, copies), 0);
}

MlirValue shuffle_across(Lowering *lowering, IrType type, MlirValue element, uint32_t lanes) {
    MlirValue words[2];
    int count = pack_words(lowering, type, &element, 1, words);
    for (int i = 0; i < count; i++) {
        MlirValue operands[] = {int_constant(lowering, -1), words[i], int_constant(lowering, lanes),
                                int_constant(lowering, WARP_THREADS - 1)};
        words[i] = emit_call(lowering->emitter, "llvm.nvvm.shfl.sync.bfly.i32", word_type(lowering),
                             operands, 4);
    }
    unpack_words(lowering, type, words, 1, &element);
    return element;
}

MlirValue special_register(const Lowering *lowering, const char *name) {
    const char *intrinsic = arena_format(lowering->arena, "llvm.nvvm.read.ptx.sreg.%s", name);
    return emit_call(lowering->emitter, intrinsic, word_type(lowering), NULL, 0);
}

MlirValue variable_create(const Lowering *lowering, MlirValue initial) {
    MlirValue variable = emit_stack_bytes(lowering->emitter, 4, 4);
    variable_set(lowering, variable, initial);
    return variable;
}

MlirValue variable_get(const Lowering *lowering, MlirValue variable) {
    return emit_load(lowering->emitter, word_type(lowering), variable, 4);
}

void variable_set(const Lowering *lowering, MlirValue variable, MlirValue value) {
    emit_store(lowering->emitter, value, variable, 4);
}

MlirValue pipeline_next_stage(const Lowering *lowering, MlirValue stage, int count) {
    MlirValue next = int_add_constant(lowering, stage, 1);
    return emit_select(lowering->emitter, int_compare_constant(lowering, LLVMIntEQ, next, count),
                       int_constant(lowering, 0), next);
}

MlirValue elect_lane(Lowering *lowering) {
    MlirValue elected;
    Ptx ptx = {.lowering = lowering};
    ptx_outputs(&ptx, emit_dtype(lowering->emitter, DTYPE_BOOL), 1);
    ptx_finish(&ptx, &elected, "elect.sync _|$0, -1;");
    return elected;
}

// ptxas schedules one basic block at a time, and cannot tell that this branch is never taken.
void scheduling_fence(Lowering *lowering) {
    Ptx ptx = {.lowering = lowering};
    ptx_input(&ptx, lowering->warp_thread);
    ptx_finish(&ptx, NULL,
               "{ .reg .pred never; again: setp.eq.u32 never, $0, 0x10000; @never nanosleep.u32 0; "
               "@never bra.uni again; }");
}
