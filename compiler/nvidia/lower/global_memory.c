// Loads and stores that go straight between registers and global memory.
#include "compiler/nvidia/lower/instructions.h"

Accessor accessor_create(Lowering *lowering, const IrOp *op, const Layout *layout) {
    const IrValue *mask = ir_memory_mask(op);
    Accessor accessor = {.layout = *layout,
                         .vector = memory_vector(lowering->plan, op, layout),
                         .shape = memory_shape(lowering->plan, op)};
    accessor.pointers = tile_of(lowering, op->operands[0], layout);
    accessor.mask = mask ? tile_of(lowering, mask, layout) : NULL;
    accessor.repeats = layout->registers & ~linear_support(&accessor.vector);
    return accessor;
}

// Within a contiguous run, addresses differ by constants that fit in the instruction.
MlirValue accessor_address(Lowering *lowering, const Accessor *accessor, uint32_t index) {
    const MemoryShape *shape = &accessor->shape;
    uint32_t run = bits_lowest(axis_bits(accessor->pointers->type, shape->inner),
                               bits_log2(shape->contiguous));
    return plus_constant(lowering, tile_get(lowering, accessor->pointers, index & ~run),
                         (int64_t)bits_extract(index, run) * shape->element_bytes);
}

MlirValue accessor_guard(Lowering *lowering, const Accessor *accessor, uint32_t index, bool once) {
    MlirValue mask = accessor->mask ? tile_get(lowering, accessor->mask, index) : (MlirValue){0};
    return once ? both(lowering, mask, is_owner(lowering, &accessor->layout)) : mask;
}

// PTX allows only one of these on an instruction.
static const char *qualifier(const IrOp *op) {
    static const char *const caches[] = {[IR_CACHE_CA] = ".ca", [IR_CACHE_CG] = ".cg",
                                         [IR_CACHE_CS] = ".cs", [IR_CACHE_CV] = ".cv",
                                         [IR_CACHE_WB] = ".wb", [IR_CACHE_WT] = ".wt"};
    static const char *const evictions[] = {[IR_EVICT_NORMAL] = "",
                                            [IR_EVICT_FIRST] = ".L1::evict_first",
                                            [IR_EVICT_LAST] = ".L1::evict_last"};
    if (op->attributes.is_volatile)
        return ".volatile";
    return op->attributes.cache ? caches[op->attributes.cache] : evictions[op->attributes.eviction];
}

static const char *instruction(const Lowering *lowering, const char *verb, const IrOp *op,
                               const Accessor *accessor) {
    int bytes = accessor->shape.element_bytes << accessor->vector.count;
    return arena_format(lowering->arena, "%s.global%s%s", verb, qualifier(op), ptx_width(bytes));
}

void gpu_lower_load(Lowering *lowering, const IrOp *op) {
    const IrValue *result = op->results[0];
    Layout layout = memory_layout(lowering->plan, op, &plan_of(lowering->plan, result)->layout);
    if (lowering->is_producer)
        layout = layout_uniform(lowering->plan->thread_bits);
    Accessor accessor = accessor_create(lowering, op, &layout);
    Tile *other = accessor.mask ? tile_of(lowering, op->operands[2], &layout) : NULL;
    Tile *tile = tile_create(lowering, result->type, &layout);
    const char *name = instruction(lowering, "ld", op, &accessor);
    // All threads must agree on a value that another program may be changing, as they branch on it.
    bool once = op->attributes.is_volatile && linear_ignored(&layout.threads);
    order_global_access(lowering, op, &layout);
    FOR_EACH_SUBSET (index, accessor.repeats) {
        MlirValue words[MAX_WORDS];
        Ptx ptx = {.lowering = lowering};
        const char *outputs =
            other ? ptx_updates(&ptx, words,
                                words_from_tile(lowering, other, index, &accessor.vector, words))
                  : ptx_outputs(&ptx, word_type(lowering),
                                word_count(accessor.shape.element_bytes << accessor.vector.count));
        const char *guard = ptx_guard(&ptx, accessor_guard(lowering, &accessor, index, once));
        ptx_finish(&ptx, words, "%s%s %s, [%s];", guard, name, outputs,
                   ptx_input(&ptx, accessor_address(lowering, &accessor, index)));
        words_to_tile(lowering, words, tile, index, &accessor.vector);
    }
    define(lowering, result, once ? tile_convert(lowering, tile, &layout) : tile);
}

void gpu_lower_store(Lowering *lowering, const IrOp *op) {
    if (lowering->plan->box_store && lowering->plan->box_store->op == op) {
        box_store(lowering, lowering->plan->box_store);
        return;
    }
    Layout layout = writing_layout(lowering->plan, op);
    Tile *tile = tile_of(lowering, op->operands[1], &layout);
    Accessor accessor = accessor_create(lowering, op, &layout);
    const char *name = instruction(lowering, "st", op, &accessor);
    order_global_access(lowering, op, &layout);
    FOR_EACH_SUBSET (index, accessor.repeats) {
        MlirValue words[MAX_WORDS];
        int count = words_from_tile(lowering, tile, index, &accessor.vector, words);
        Ptx ptx = {.lowering = lowering};
        const char *guard = ptx_guard(&ptx, accessor_guard(lowering, &accessor, index, true));
        const char *address = ptx_input(&ptx, accessor_address(lowering, &accessor, index));
        ptx_finish(&ptx, NULL, "%s%s [%s], %s;", guard, name, address,
                   ptx_inputs(&ptx, words, count));
    }
}
