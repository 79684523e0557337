// Operations whose shared memory addresses depend on data.
#include "compiler/nvidia/lower/instructions.h"

void gpu_lower_gather(Lowering *lowering, const IrOp *op) {
    IrType source = op->operands[0]->type;
    const IrValue *result = op->results[0];
    const Layout *layout = &plan_of(lowering->plan, result)->layout;
    int bytes = stored_bytes(source);
    uint32_t axis = axis_bits(source, op->attributes.axis);
    // From the result's index to the offset of its row's start in the source.
    LinearMap row = without_axis(result->type, op->attributes.axis);
    LinearMap starts = linear_from_bits((index_bits(source) & ~axis) * (uint32_t)bytes);
    LinearMap offsets = linear_compose(&starts, &row);

    Tile *indices = tile_of(lowering, op->operands[1], layout);
    Tile *tile = tile_create(lowering, result->type, layout);
    SharedLayout plain = shared_plain(index_bits(source), bytes);
    Span span;
    SharedTile shared = shared_stage(lowering, op->operands[0], &plain, &span);
    MlirValue base = int_add(lowering, shared.address, thread_offset(lowering, layout, &offsets));
    FOR_EACH_SUBSET (index, layout->registers) {
        MlirValue position = int_op_constant(
            lowering, "llvm.and", tile_get(lowering, indices, index), bits_span(axis) - 1);
        MlirValue offset =
            int_op_constant(lowering, "llvm.mul", position, (int64_t)bits_lowest(axis, 1) * bytes);
        MlirValue words[2];
        shared_read_words(lowering, bytes, int_add(lowering, base, offset),
                          linear_apply(&offsets, index), words);
        words_to_tile(lowering, words, tile, index, &(LinearMap){0});
    }
    shared_free(lowering, span);
    value_define(lowering, result, tile);
}

void gpu_lower_histogram(Lowering *lowering, const IrOp *op) {
    const IrValue *result = op->results[0];
    const Layout *bins = &plan_of(lowering->plan, result)->layout;
    Layout layout = layout_of(lowering, op->operands[0]);
    Tile *values = tile_of(lowering, op->operands[0], &layout);
    Tile *mask = op->operand_count > 1 ? tile_of(lowering, op->operands[1], &layout) : NULL;
    SharedLayout plain = shared_plain(index_bits(result->type), 4);
    Span span = scratch_take(lowering, plain.bytes, CHUNK_BYTES);
    SharedTile shared = {&plain, shared_address(lowering, span.begin)};
    Tile *counts = tile_create(lowering, result->type, bins);
    FOR_EACH_SUBSET (index, bins->registers)
        *tile_slot(counts, index) = int_constant(lowering, 0);
    shared_write(lowering, shared, counts, bins, 0);
    consumer_barrier(lowering);
    FOR_EACH_SUBSET (index, layout.registers) {
        MlirValue value = tile_get(lowering, values, index);
        MlirValue counted =
            predicate_and(lowering, thread_is_owner(lowering, &layout),
                          int_compare_constant(lowering, LLVMIntULT, value, result->type.shape[0]));
        counted =
            mask ? predicate_and(lowering, counted, tile_get(lowering, mask, index)) : counted;
        Ptx ptx = {.lowering = lowering};
        const char *guard = ptx_guard(&ptx, counted);
        ptx_finish(&ptx, NULL, "%sred.shared.add.u32 [%s], 1;", guard,
                   ptx_input(&ptx, int_add(lowering, shared.address,
                                           int_op_constant(lowering, "llvm.shl", value, 2))));
    }
    consumer_barrier(lowering);
    Tile *reader = shared_reader(lowering, shared, result->type, bins);
    FOR_EACH_SUBSET (index, bins->registers)
        *tile_slot(counts, index) = tile_get(lowering, reader, index);
    shared_free(lowering, span);
    value_define(lowering, result, counts);
}
