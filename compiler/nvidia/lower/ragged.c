// Vectors that a mask cuts short: how many of their bytes it keeps, and what to do about the rest.
#include "compiler/nvidia/lower/instructions.h"

RowMeasure measure_create(Lowering *lowering, const Rows *rows, const Layout *starts,
                          int element_bytes) {
    RowMeasure measure = {.rows = *rows, .element_bytes = element_bytes};
    for (int i = 0; i < rows->end_count; i++) {
        Layout in_term = layout_map(starts, &rows->ends[i].map);
        measure.lows[i] = tile_of(lowering, rows->ends[i].bound.low, &in_term);
        measure.highs[i] = tile_of(lowering, rows->ends[i].bound.high, &in_term);
    }
    return measure;
}

// How many elements one bound lets through. The difference may not fit a signed number.
static MlirValue length_within(Lowering *lowering, const RowMeasure *measure, int end,
                               uint32_t start) {
    Emitter *emitter = lowering->emitter;
    bool inclusive = measure->rows.ends[end].bound.inclusive;
    uint32_t index = linear_apply(&measure->rows.ends[end].map, start);
    MlirValue low = tile_get(lowering, measure->lows[end], index);
    MlirValue high = tile_get(lowering, measure->highs[end], index);
    MlirValue most =
        emit_integer(emitter, mlirValueGetType(low), bits_span(measure->rows.run) - inclusive);
    MlirValue length = int_narrow(
        lowering, int_min_max(lowering, "llvm.umin", int_subtract(lowering, high, low), most));
    return emit_select(emitter, emit_compare_integers(emitter, LLVMIntSLE, low, high),
                       int_add_constant(lowering, length, inclusive), int_constant(lowering, 0));
}

MlirValue measure_bytes(Lowering *lowering, const RowMeasure *measure, uint32_t start) {
    MlirValue length = int_constant(lowering, bits_span(measure->rows.run));
    for (int i = 0; i < measure->rows.end_count; i++) {
        MlirValue within = length_within(lowering, measure, i, start);
        length = i ? int_min_max(lowering, "llvm.umin", length, within) : within;
    }
    return int_op_constant(lowering, "llvm.mul", length, measure->element_bytes);
}

void keep_first_bytes(Lowering *lowering, MlirValue *words, int count, MlirValue bytes,
                      const MlirValue *others) {
    Emitter *emitter = lowering->emitter;
    MlirValue bits = int_op_constant(lowering, "llvm.mul", bytes, 8);
    for (int i = 0; i < count; i++) {
        MlirValue dropped;
        // Unlike LLVM's, this shift is defined for any distance.
        Ptx ptx = {.lowering = lowering, .is_pure = true};
        ptx_outputs(&ptx, word_type(lowering), 1);
        ptx_finish(&ptx, &dropped, "max.s32 $0, %s, 0; shl.b32 $0, 0xffffffff, $0;",
                   ptx_input(&ptx, int_add_constant(lowering, bits, -32L * i)));
        MlirValue changes = emit_binary(emitter, "llvm.xor", words[i], others[i]);
        words[i] = emit_binary(emitter, "llvm.xor", words[i],
                               emit_binary(emitter, "llvm.and", changes, dropped));
    }
}

typedef struct {
    MlirValue address;
    MlirValue bytes; // 0 if the vector is whole
    MlirValue words[MAX_WORDS];
} Remainder;

// Each bit of the length is one piece. The larger ones go first, which keeps all of them aligned.
static void write_remainder(Lowering *lowering, const IrOp *op, const Accessor *accessor,
                            Remainder rest) {
    for (int piece = accessor->bytes / 2; piece >= accessor->shape.element_bytes; piece /= 2) {
        MlirValue exists = int_compare_constant(
            lowering, LLVMIntNE, int_op_constant(lowering, "llvm.and", rest.bytes, piece), 0);
        MlirValue done = int_op_constant(lowering, "llvm.and", rest.bytes, -2L * piece);
        global_write(lowering, op, piece,
                     int_add(lowering, rest.address, int_widen(lowering, done)), exists,
                     rest.words);
        for (int i = 0; i < word_count(piece); i++) {
            MlirValue next = piece >= WORD_BYTES ? rest.words[i + piece / WORD_BYTES]
                                                 : int_op_constant(lowering, "llvm.lshr",
                                                                   rest.words[i], 8L * piece);
            rest.words[i] = emit_select(lowering->emitter, exists, next, rest.words[i]);
        }
    }
}

// Few threads have a remainder, so the others branch around all of them at once.
void ragged_store(Lowering *lowering, const IrOp *op, const Accessor *accessor, Tile *tile) {
    LIST(Remainder) remainders = {0};
    MlirValue any = int_constant(lowering, 0);
    FOR_EACH_SUBSET (index, accessor->repeats) {
        MlirValue bytes = accessor_wanted_bytes(lowering, accessor, index, true);
        Remainder rest = {.address = accessor_address(lowering, accessor, index),
                          .bytes =
                              int_op_constant(lowering, "llvm.and", bytes, accessor->bytes - 1)};
        words_from_tile(lowering, tile, index, &accessor->vector, rest.words);
        global_write(lowering, op, accessor->bytes, rest.address,
                     int_compare_constant(lowering, LLVMIntEQ, bytes, accessor->bytes), rest.words);
        any = emit_binary(lowering->emitter, "llvm.or", any, rest.bytes);
        LIST_PUSH(lowering->arena, &remainders, rest);
    }
    EmitBranch *branch =
        emit_if(lowering->emitter, int_compare_constant(lowering, LLVMIntNE, any, 0));
    for (int i = 0; i < remainders.count; i++)
        write_remainder(lowering, op, accessor, remainders.items[i]);
    emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
}
