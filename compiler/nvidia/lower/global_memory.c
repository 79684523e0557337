// Loads and stores that go straight between registers and global memory.
#include "compiler/nvidia/lower/instructions.h"

Accessor accessor_create(Lowering *lowering, const IrOp *op, const Layout *layout) {
    const IrValue *mask = ir_memory_mask(op);
    Accessor accessor = {.layout = *layout,
                         .vector = memory_vector(lowering->plan, op, layout),
                         .shape = memory_shape(lowering->plan, op)};
    accessor.pointers = tile_of(lowering, op->operands[0], layout);
    accessor.mask = mask ? tile_of(lowering, mask, layout) : NULL;
    uint32_t vector = linear_support(&accessor.vector);
    uint32_t inner = axis_bits(op->operands[0]->type, accessor.shape.inner);
    accessor.run = vector | bits_lowest(inner, bits_log2(accessor.shape.unhinted));
    accessor.bytes = accessor.shape.element_bytes << accessor.vector.count;
    accessor.repeats = layout->registers & ~vector;
    Rows rows;
    if (accessor.shape.is_ragged && prefix_rows(lowering->plan, op, vector, &rows)) {
        Layout starts = layout_restrict(layout, ~vector);
        accessor.measure = measure_create(lowering, &rows, &starts, accessor.shape.element_bytes);
    }
    return accessor;
}

// Within a contiguous run, addresses differ by constants that fit in the instruction.
MlirValue accessor_address(Lowering *lowering, const Accessor *accessor, uint32_t index) {
    uint32_t run = accessor->run;
    return int_add_constant(lowering, tile_get(lowering, accessor->pointers, index & ~run),
                            (int64_t)bits_extract(index, run) * accessor->shape.element_bytes);
}

MlirValue accessor_guard(Lowering *lowering, const Accessor *accessor, uint32_t index, bool once) {
    MlirValue mask = accessor->mask ? tile_get(lowering, accessor->mask, index) : (MlirValue){0};
    return once ? predicate_and(lowering, mask, thread_is_owner(lowering, &accessor->layout))
                : mask;
}

MlirValue accessor_wanted_bytes(Lowering *lowering, const Accessor *accessor, uint32_t index,
                                bool once) {
    MlirValue guard = accessor_guard(lowering, accessor, index, once);
    MlirValue bytes = accessor->measure.rows.end_count
                          ? measure_bytes(lowering, &accessor->measure, index)
                          : int_constant(lowering, accessor->bytes);
    return guard.ptr ? emit_select(lowering->emitter, guard, bytes, int_constant(lowering, 0))
                     : guard;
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

// ptxas delays a load to save registers only if they hold nothing before it. `guard` is "@p ".
static const char *with_others_last(Arena *arena, const char *load, const char *guard, int words) {
    Text text = {.arena = arena};
    text_format(&text, "{ .reg .b32 other<%d>; ", words);
    for (int i = 0; i < words; i++)
        text_format(&text, "mov.b32 other%d, $%d; ", i, i);
    text_append(&text, load);
    for (int i = 0; i < words; i++)
        text_format(&text, " @!%smov.b32 $%d, other%d;", guard + 1, i, i);
    text_append(&text, " }");
    return text.data;
}

void global_read(Lowering *lowering, const IrOp *op, int bytes, MlirValue address, MlirValue guard,
                 const MlirValue *others, MlirValue *words) {
    Ptx ptx = {.lowering = lowering};
    const char *outputs = others ? ptx_updates(&ptx, others, word_count(bytes))
                                 : ptx_outputs(&ptx, word_type(lowering), word_count(bytes));
    const char *condition = ptx_guard(&ptx, guard);
    const char *load =
        arena_format(lowering->arena, "%sld.global%s%s %s, [%s];", condition, qualifier(op),
                     ptx_width(bytes), outputs, ptx_input(&ptx, address));
    if (others && *condition && lowering->plan->options->saves_registers)
        load = with_others_last(lowering->arena, load, condition, word_count(bytes));
    ptx_finish(&ptx, words, "%s", load);
}

void global_write(Lowering *lowering, const IrOp *op, int bytes, MlirValue address, MlirValue guard,
                  const MlirValue *words) {
    Ptx ptx = {.lowering = lowering};
    const char *condition = ptx_guard(&ptx, guard);
    const char *target = ptx_input(&ptx, address);
    ptx_finish(&ptx, NULL, "%sst.global%s%s [%s], %s;", condition, qualifier(op), ptx_width(bytes),
               target, ptx_inputs(&ptx, words, word_count(bytes)));
}

// The index bits that do not change `value`: `offsets % 64` ignores all but six.
static uint32_t ignored_bits(const Plan *plan, const IrValue *value, int depth) {
    const IrOp *op = value->op;
    uint32_t ignored = constant_bits(plan, value), by_operands = UINT32_MAX;
    uint64_t period = 0;
    if (!op || !depth || !ir_is_elementwise(op->code))
        return ignored;
    if ((op->code == IR_REMAINDER || op->code == IR_AND) &&
        ir_constant_bits(op->operands[1], &period)) {
        period += op->code == IR_AND;
        for (int axis = 0; axis < value->type.rank; axis++)
            if ((uint64_t)plan->facts[value->id].unhinted_contiguity[axis] == period)
                return ~bits_lowest(axis_bits(value->type, axis), bits_log2((uint32_t)period));
    }
    for (int i = 0; i < op->operand_count && (by_operands & ~ignored); i++)
        by_operands &= ignored_bits(plan, op->operands[i], depth - 1);
    return ignored | by_operands;
}

// The bits along which a thread would only load the same elements again.
static uint32_t reloading_bits(const Plan *plan, const IrOp *op, const Accessor *accessor) {
    enum { DEEPEST = 6 };
    uint32_t bits = op->attributes.is_volatile || plan->options->plain ? 0 : accessor->repeats;
    for (int i = 0; i < op->operand_count && bits; i++)
        bits &= ignored_bits(plan, op->operands[i], DEEPEST);
    return bits;
}

static Tile *aligned_load(Lowering *lowering, const IrOp *op, const Layout *layout) {
    Accessor accessor = accessor_create(lowering, op, layout);
    Tile *other = accessor.mask ? tile_of(lowering, op->operands[2], layout) : NULL;
    Tile *tile = tile_create(lowering, op->results[0]->type, layout);
    // All threads must agree on a value that another program may be changing, as they branch on it.
    bool once = op->attributes.is_volatile && linear_ignored(&layout->threads);
    uint32_t reloading = reloading_bits(lowering->plan, op, &accessor);
    order_global_access(lowering, op, layout);
    FOR_EACH_SUBSET (index, accessor.repeats & ~reloading) {
        MlirValue words[MAX_WORDS], others[MAX_WORDS];
        if (other)
            words_from_tile(lowering, other, index, &accessor.vector, others);
        MlirValue guard = accessor_guard(lowering, &accessor, index, once);
        global_read(lowering, op, accessor.bytes, accessor_address(lowering, &accessor, index),
                    guard, other ? others : NULL, words);
        if (accessor.measure.rows.end_count)
            keep_first_bytes(lowering, words, word_count(accessor.bytes),
                             measure_bytes(lowering, &accessor.measure, index), others);
        words_to_tile(lowering, words, tile, index, &accessor.vector);
    }
    FOR_EACH_SUBSET (index, layout->registers)
        *tile_slot(tile, index) = *tile_slot(tile, index & ~reloading);
    return once ? tile_convert(lowering, tile, layout) : tile;
}

void global_read_element(Lowering *lowering, Tile *tile, uint32_t index) {
    const IrOp *op = tile->value->op;
    bool is_masked = ir_memory_mask(op);
    const LinearMap one = {0};
    MlirValue words[MAX_WORDS], others[MAX_WORDS];
    if (is_masked)
        words_from_tile(lowering, tile->operands[2], index, &one, others);
    MlirValue guard = is_masked ? tile_get(lowering, tile->operands[1], index) : (MlirValue){0};
    global_read(lowering, op, stored_bytes(tile->type),
                tile_get(lowering, tile->operands[0], index), guard, is_masked ? others : NULL,
                words);
    words_to_tile(lowering, words, tile, index, &one);
}

void gpu_lower_load(Lowering *lowering, const IrOp *op) {
    const IrValue *result = op->results[0];
    Layout layout = memory_layout(lowering->plan, op, &plan_of(lowering->plan, result)->layout);
    if (lowering->is_producer)
        layout = layout_uniform(lowering->plan->thread_bits);
    Rows rows;
    value_define(lowering, result,
                 memory_shifts(lowering->plan, op, &layout, &rows)
                     ? shifted_load(lowering, op, &layout, &rows)
                     : aligned_load(lowering, op, &layout));
}

void global_store(Lowering *lowering, const IrOp *op, const Accessor *accessor, Tile *tile) {
    if (accessor->measure.rows.end_count) {
        ragged_store(lowering, op, accessor, tile);
        return;
    }
    FOR_EACH_SUBSET (index, accessor->repeats) {
        MlirValue words[MAX_WORDS];
        words_from_tile(lowering, tile, index, &accessor->vector, words);
        MlirValue guard = accessor_guard(lowering, accessor, index, true);
        global_write(lowering, op, accessor->bytes, accessor_address(lowering, accessor, index),
                     guard, words);
    }
}

static void aligned_store(Lowering *lowering, const IrOp *op, Tile *tile, const Layout *layout) {
    Accessor accessor = accessor_create(lowering, op, layout);
    order_global_access(lowering, op, layout);
    global_store(lowering, op, &accessor, tile);
}

void gpu_lower_store(Lowering *lowering, const IrOp *op) {
    Layout layout = writing_layout(lowering->plan, op);
    Tile *tile = tile_of(lowering, op->operands[1], &layout);
    Rows rows;
    if (memory_shifts(lowering->plan, op, &layout, &rows))
        shifted_store(lowering, op, tile, &layout, &rows);
    else
        aligned_store(lowering, op, tile, &layout);
}
