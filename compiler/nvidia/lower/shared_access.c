// Moves tiles between registers and shared memory.
#include "compiler/nvidia/lower/instructions.h"

// Only the offset bits that both the thread and the index set, through the swizzle, need an XOR.
// The rest is an immediate, so few address registers serve a whole tile.
const char *shared_operand(Ptx *ptx, SharedTile shared, const LinearMap *threads, uint32_t index) {
    Lowering *lowering = ptx->lowering;
    LinearMap offsets = linear_compose(&shared.layout->offsets, threads);
    uint32_t offset = linear_apply(&shared.layout->offsets, index);
    uint32_t mixed = offset & linear_support(&offsets);
    MlirValue own = int_op_constant(lowering, "llvm.xor",
                                    int_apply_map(lowering, &offsets, lowering->thread), mixed);
    return arena_format(lowering->arena, "[%s + %u]",
                        ptx_input(ptx, int_add(lowering, own, shared.address)), offset ^ mixed);
}

static const char *instruction(const Lowering *lowering, const char *verb,
                               const SharedLayout *shared, const SharedAccess *access) {
    int bytes = shared->element_bytes << access->elements.count;
    if (access->kind == ACCESS_VECTOR)
        return arena_format(lowering->arena, "%s.shared%s", verb, ptx_width(bytes));
    return arena_format(lowering->arena, "%smatrix.sync.aligned.m8n8.x%d%s.shared.b16", verb,
                        bytes / 4, access->kind == ACCESS_TRANSPOSED ? ".trans" : "");
}

static bool has_stmatrix(const Lowering *lowering) {
    return target_has(lowering->plan->target, FEATURE_STMATRIX);
}

// `round` is part of the tile's index, but not of the address.
static void write_with(Lowering *lowering, SharedTile shared, const SharedAccess *access,
                       Tile *tile, MlirValue guard, uint32_t round) {
    const char *name = instruction(lowering, "st", shared.layout, access);
    FOR_EACH_SUBSET (index, access->repeats) {
        MlirValue words[MAX_WORDS];
        int count = words_from_tile(lowering, tile, round | index, &access->elements, words);
        Ptx ptx = {.lowering = lowering};
        const char *condition = ptx_guard(&ptx, guard);
        const char *address = shared_operand(&ptx, shared, &access->threads, index);
        ptx_finish(&ptx, NULL, "%s%s %s, %s;", condition, name, address,
                   ptx_inputs(&ptx, words, count));
    }
}

static void read_with(Lowering *lowering, SharedTile shared, const SharedAccess *access, Tile *tile,
                      uint32_t round, uint32_t index) {
    MlirValue words[MAX_WORDS];
    Ptx ptx = {.lowering = lowering};
    int count = word_count(shared.layout->element_bytes << access->elements.count);
    const char *outputs = ptx_outputs(&ptx, word_type(lowering), count);
    ptx_finish(&ptx, words, "%s %s, %s;", instruction(lowering, "ld", shared.layout, access),
               outputs, shared_operand(&ptx, shared, &access->threads, index));
    words_to_tile(lowering, words, tile, round | index, &access->elements);
}

void shared_write(Lowering *lowering, SharedTile shared, Tile *tile, const Layout *layout,
                  uint32_t index) {
    SharedAccess access = shared_access(shared.layout, layout,
                                        shared_can_store_matrices(layout, has_stmatrix(lowering)));
    write_with(lowering, shared, &access, tile, thread_is_owner(lowering, layout), index);
}

Tile *shared_reader(Lowering *lowering, SharedTile shared, IrType type, const Layout *layout) {
    Tile *tile = tile_create(lowering, type, layout);
    tile->source = TILE_SHARED;
    tile->shared = shared;
    tile->access = shared_access(shared.layout, layout, true);
    return tile;
}

void shared_read_element(Lowering *lowering, Tile *tile, uint32_t index) {
    read_with(lowering, tile->shared, &tile->access, tile, 0, index & tile->access.repeats);
}

void shared_read_words(Lowering *lowering, int bytes, MlirValue address, uint32_t offset,
                       MlirValue *words) {
    Ptx ptx = {.lowering = lowering};
    const char *outputs = ptx_outputs(&ptx, word_type(lowering), word_count(bytes));
    ptx_finish(&ptx, words, "ld.shared%s %s, [%s + %u];", ptx_width(bytes), outputs,
               ptx_input(&ptx, address), offset);
}

Tile *tile_convert(Lowering *lowering, Tile *tile, const Layout *to) {
    Conversion plan =
        conversion_plan(&tile->layout, to, stored_bytes(tile->type),
                        memory_scratch_budget(&lowering->shared), has_stmatrix(lowering));
    void (*synchronise)(Lowering *) =
        layout_same_warps(&tile->layout, to) ? warp_barrier : consumer_barrier;
    lowering_note(lowering,
                  arena_format(lowering->arena, NOTE_CONVERSION " through %d shared bytes",
                               plan.shared.bytes));
    Span span = scratch_take(lowering, plan.shared.bytes, CHUNK_BYTES);
    SharedTile shared = {&plan.shared, shared_address(lowering, span.begin)};
    Tile *converted = tile_create(lowering, tile->type, to);
    FOR_EACH_SUBSET (round, plan.rounds) {
        if (round)
            synchronise(lowering);
        write_with(lowering, shared, &plan.write, tile, thread_is_owner(lowering, &tile->layout),
                   round);
        synchronise(lowering);
        FOR_EACH_SUBSET (index, plan.read.repeats)
            read_with(lowering, shared, &plan.read, converted, round, index);
    }
    shared_free(lowering, span);
    return converted;
}

SharedTile shared_stage(Lowering *lowering, const IrValue *value, const SharedLayout *layout,
                        Span *span) {
    Layout held = layout_of(lowering, value);
    Tile *tile = tile_of(lowering, value, &held);
    *span = scratch_take(lowering, layout->bytes, shared_alignment(layout));
    SharedTile shared = {layout, shared_address(lowering, span->begin)};
    shared_write(lowering, shared, tile, &held, 0);
    consumer_barrier(lowering);
    return shared;
}
