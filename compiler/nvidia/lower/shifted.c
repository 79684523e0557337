// Loads and stores of rows that start anywhere, made of aligned chunks and a shift.
//
//     memory    |..ab|cdef|ghij|kl..|      chunks, here of four elements
//     threads      abcd efgh ijkl
//
// A load fetches the two chunks that its elements lie in, but never one with no wanted element, so
// it cannot leave the tensor's pages. A store may not touch a byte outside its mask: threads pass
// their elements on through shared memory, write the whole chunks (cdef, ghij), and then write the
// ends of the row (ab, kl) one element each.
#include "compiler/nvidia/lower/instructions.h"

typedef struct {
    const IrOp *op;
    Layout layout;
    int element_bytes;
    LinearMap vector;
    uint32_t repeats;
    uint32_t run;
    LinearMap along_row; // from an index to bytes past the start of its row
    // These hold the first element of each row.
    Tile *pointers;
    Tile *mask;
    RowMeasure measure;
} Shifter;

static Shifter shifter_create(Lowering *lowering, const IrOp *op, const Layout *layout,
                              const Rows *rows) {
    uint32_t run = rows->run;
    int element_bytes = memory_shape(lowering->plan, op).element_bytes;
    uint32_t vector = bits_lowest(run, bits_log2(CHUNK_BYTES / element_bytes));
    Layout starts = layout_restrict(layout, ~run);
    const IrValue *mask = ir_memory_mask(op);
    Shifter shifter = {.op = op,
                       .layout = *layout,
                       .element_bytes = element_bytes,
                       .vector = linear_from_bits(vector),
                       .repeats = layout->registers & ~vector,
                       .run = run,
                       .along_row = shared_plain(run, element_bytes).offsets};
    shifter.pointers = tile_of(lowering, op->operands[0], &starts);
    shifter.mask = mask ? tile_of(lowering, mask, &starts) : NULL;
    shifter.measure = measure_create(lowering, rows, &starts, element_bytes);
    return shifter;
}

typedef struct {
    MlirValue address;
    MlirValue bounded; // the bytes within the mask's bounds, which rows often share
    MlirValue bytes;   // the same, or zero if the rest of the mask drops the row
} Row;

static Row row_at(Lowering *lowering, const Shifter *shifter, uint32_t index) {
    uint32_t start = index & ~shifter->run;
    Row row = {.address = tile_get(lowering, shifter->pointers, start),
               .bounded = measure_bytes(lowering, &shifter->measure, start)};
    row.bytes = shifter->mask
                    ? emit_select(lowering->emitter, tile_get(lowering, shifter->mask, start),
                                  row.bounded, int_constant(lowering, 0))
                    : row.bounded;
    return row;
}

static MlirValue within_chunk(const Lowering *lowering, MlirValue bytes) {
    return int_op_constant(lowering, "llvm.and", int_narrow(lowering, bytes), CHUNK_BYTES - 1);
}

// Moves two chunks down by `shift` bytes, which leaves the result in the first.
static void shift_down(Lowering *lowering, MlirValue words[2 * MAX_WORDS], MlirValue shift) {
    Emitter *emitter = lowering->emitter;
    for (int step = 2; step; step /= 2) {
        MlirValue moves = int_compare_constant(
            lowering, LLVMIntNE, int_op_constant(lowering, "llvm.and", shift, 4L * step), 0);
        for (int i = 0; i < MAX_WORDS + step; i++)
            words[i] = emit_select(emitter, moves, words[i + step], words[i]);
    }
    MlirValue bits = int_op_constant(lowering, "llvm.shl", shift, 3);
    for (int i = 0; i < MAX_WORDS; i++)
        words[i] =
            emit_intrinsic(emitter, "llvm.fshr", (MlirValue[]){words[i + 1], words[i], bits}, 3);
}

// Loads

typedef struct {
    MlirValue words[2 * MAX_WORDS];
    MlirValue others[MAX_WORDS];
    MlirValue shift;
    MlirValue bounded; // bytes, from the thread's first
} TmaLoad;

static TmaLoad fetch_chunks(Lowering *lowering, const Shifter *shifter, Tile *other,
                            uint32_t index) {
    Row row = row_at(lowering, shifter, index);
    MlirValue own = thread_offset(lowering, &shifter->layout, &shifter->along_row);
    int64_t offset = linear_apply(&shifter->along_row, index);
    TmaLoad fetch = {
        .shift = within_chunk(lowering, row.address),
        .bounded = int_add_constant(lowering, int_subtract(lowering, row.bounded, own), -offset)};
    for (int i = 0; i < MAX_WORDS; i++)
        fetch.others[i] = int_constant(lowering, 0);
    if (other)
        words_from_tile(lowering, other, index, &shifter->vector, fetch.others);
    MlirValue left = int_subtract(lowering, row.bytes, own);
    MlirValue wanted[] = {
        shifter->mask ? int_compare_constant(lowering, LLVMIntSGT, left, offset) : (MlirValue){0},
        predicate_and(lowering, int_compare_constant(lowering, LLVMIntNE, fetch.shift, 0),
                      int_compare_constant(lowering, LLVMIntSGT,
                                           int_add(lowering, left, fetch.shift),
                                           offset + CHUNK_BYTES))};
    MlirValue first =
        int_add(lowering, int_op_constant(lowering, "llvm.and", row.address, -CHUNK_BYTES),
                int_widen(lowering, own));
    for (long i = 0; i < COUNT_OF(wanted); i++)
        global_read(lowering, shifter->op, CHUNK_BYTES,
                    int_add_constant(lowering, first, offset + i * CHUNK_BYTES), wanted[i],
                    fetch.others, fetch.words + i * MAX_WORDS);
    return fetch;
}

Tile *shifted_load(Lowering *lowering, const IrOp *op, const Layout *layout, const Rows *rows) {
    Shifter shifter = shifter_create(lowering, op, layout, rows);
    Tile *other = shifter.mask ? tile_of(lowering, op->operands[2], layout) : NULL;
    Tile *tile = tile_create(lowering, op->results[0]->type, layout);
    TmaLoad *fetches = ARENA_ARRAY(lowering->arena, TmaLoad, bits_span(shifter.repeats));
    order_global_access(lowering, op, layout);
    FOR_EACH_SUBSET (index, shifter.repeats)
        fetches[bits_extract(index, shifter.repeats)] =
            fetch_chunks(lowering, &shifter, other, index);
    FOR_EACH_SUBSET (index, shifter.repeats) {
        TmaLoad *fetch = &fetches[bits_extract(index, shifter.repeats)];
        shift_down(lowering, fetch->words, fetch->shift);
        if (rows->end_count)
            keep_first_bytes(lowering, fetch->words, MAX_WORDS, fetch->bounded, fetch->others);
        words_to_tile(lowering, fetch->words, tile, index, &shifter.vector);
    }
    return tile;
}

// Stores

// The bytes of the row that come before its first whole chunk.
static MlirValue head_of(const Lowering *lowering, const Row *row) {
    return within_chunk(lowering, int_subtract(lowering, int_constant(lowering, 0),
                                               int_narrow(lowering, row->address)));
}

// A thread writes the chunk that starts among its elements. `staged` is where those lie.
static void write_chunk(Lowering *lowering, const Shifter *shifter, Tile *tile, uint32_t index,
                        MlirValue staged) {
    Row row = row_at(lowering, shifter, index);
    MlirValue head = head_of(lowering, &row);
    MlirValue words[2 * MAX_WORDS];
    words_from_tile(lowering, tile, index, &shifter->vector, words);
    shared_read_words(lowering, CHUNK_BYTES, int_add_constant(lowering, staged, CHUNK_BYTES), 0,
                      words + MAX_WORDS);
    shift_down(lowering, words, head);
    MlirValue own =
        int_add(lowering, thread_offset(lowering, &shifter->layout, &shifter->along_row), head);
    int64_t offset = linear_apply(&shifter->along_row, index);
    MlirValue is_whole = int_compare_constant(
        lowering, LLVMIntSGE, int_subtract(lowering, row.bytes, own), offset + CHUNK_BYTES);
    global_write(lowering, shifter->op, CHUNK_BYTES,
                 int_add_constant(lowering,
                                  int_add(lowering, row.address, int_widen(lowering, own)), offset),
                 predicate_and(lowering, is_whole, thread_is_owner(lowering, &shifter->layout)),
                 words);
}

// Counts through a chunk's worth of the head and then of the tail, and writes the element that is
// `turn` bytes along, if the row has it. `staged` is where the row lies.
static void write_end(Lowering *lowering, const Shifter *shifter, const Row *row, MlirValue turn,
                      MlirValue staged) {
    Emitter *emitter = lowering->emitter;
    MlirValue head = int_min_max(lowering, "llvm.smin", head_of(lowering, row), row->bytes);
    MlirValue tail = int_subtract(lowering, row->bytes,
                                  within_chunk(lowering, int_subtract(lowering, row->bytes, head)));
    MlirValue in_head = int_compare_constant(lowering, LLVMIntSLT, turn, CHUNK_BYTES);
    MlirValue offset =
        emit_select(emitter, in_head, turn,
                    int_add(lowering, tail, int_add_constant(lowering, turn, -CHUNK_BYTES)));
    MlirValue exists = emit_compare_integers(emitter, LLVMIntSLT, offset,
                                             emit_select(emitter, in_head, head, row->bytes));
    MlirValue element;
    shared_read_words(
        lowering, shifter->element_bytes,
        int_add(lowering, staged, emit_select(emitter, exists, offset, int_constant(lowering, 0))),
        0, &element);
    global_write(lowering, shifter->op, shifter->element_bytes,
                 int_add(lowering, row->address, int_widen(lowering, offset)),
                 predicate_and(lowering, exists, thread_is_owner(lowering, &shifter->layout)),
                 &element);
}

// The thread that holds the row's nth chunk writes the nth element of its ends, and further ones if
// there are fewer chunks than such elements.
static void write_ends(Lowering *lowering, const Shifter *shifter, uint32_t index,
                       MlirValue staged) {
    int vector_bits = shifter->vector.count;
    int stride = bits_span(shifter->run) * shifter->element_bytes >> vector_bits;
    MlirValue own = thread_offset(lowering, &shifter->layout, &shifter->along_row);
    int offset = (int)linear_apply(&shifter->along_row, index);
    Row row = row_at(lowering, shifter, index);
    MlirValue row_staged = int_add_constant(lowering, int_subtract(lowering, staged, own), -offset);
    MlirValue own_turn = int_op_constant(lowering, "llvm.lshr", own, vector_bits);
    for (int turn = offset >> vector_bits; turn < 2 * CHUNK_BYTES; turn += stride)
        write_end(lowering, shifter, &row, int_add_constant(lowering, own_turn, turn), row_staged);
}

// The register bits along which to split a tile too large to stage at once. Splitting a row gives
// it more ends, so whole rows go first.
static uint32_t choose_rounds(Lowering *lowering, const Layout *layout, uint32_t run,
                              int element_bytes) {
    uint32_t spare = layout->registers & ~bits_lowest(run, bits_log2(CHUNK_BYTES / element_bytes));
    uint32_t rounds = 0;
    while (spare && bits_span(layout_bits(layout) & ~rounds) * element_bytes + CHUNK_BYTES >
                        memory_scratch_budget(&lowering->shared)) {
        rounds |= bits_highest(spare & ~run ? spare & ~run : spare, 1);
        spare &= ~rounds;
    }
    return rounds;
}

void shifted_store(Lowering *lowering, const IrOp *op, Tile *tile, const Layout *layout,
                   const Rows *rows) {
    MemoryShape shape = memory_shape(lowering->plan, op);
    uint32_t rounds = choose_rounds(lowering, layout, rows->run, shape.element_bytes);
    Rows pieces = *rows;
    pieces.run = bits_before(rows->run, rounds);
    Shifter shifter = shifter_create(lowering, op, layout, &pieces);
    Layout in_round = layout_restrict(layout, ~rounds);
    LinearMap order = memory_order(op->operands[0]->type, shape.inner, layout_bits(&in_round));
    SharedLayout in_order = shared_in_order(&order, shape.element_bytes);
    // The last thread reads one chunk too many, and drops it.
    Span span = scratch_take(lowering, in_order.bytes + CHUNK_BYTES, CHUNK_BYTES);
    SharedTile shared = {&in_order, shared_address(lowering, span.begin)};
    MlirValue own =
        int_add(lowering, shared.address, thread_offset(lowering, layout, &in_order.offsets));
    void (*synchronise)(Lowering *) =
        layout_warps(layout) & shifter.run ? consumer_barrier : warp_barrier;
    FOR_EACH_SUBSET (round, rounds) {
        if (round)
            synchronise(lowering);
        shared_write(lowering, shared, tile, &in_round, round);
        synchronise(lowering);
        order_global_access(lowering, op, NULL);
        FOR_EACH_SUBSET (index, shifter.repeats & ~rounds) {
            MlirValue staged =
                int_add_constant(lowering, own, linear_apply(&in_order.offsets, index));
            write_chunk(lowering, &shifter, tile, round | index, staged);
            write_ends(lowering, &shifter, round | index, staged);
        }
    }
    shared_free(lowering, span);
}
