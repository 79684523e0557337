// The elements of each value, by layout.
#include "compiler/mlir/elementwise.h"
#include "compiler/nvidia/lower/instructions.h"

static Binding *binding_of(const Lowering *lowering, const IrValue *value) {
    return &lowering->bindings[value->id];
}

Binding *bindings_copy(const Lowering *lowering) {
    return arena_copy(lowering->arena, lowering->bindings,
                      sizeof(Binding) * (size_t)lowering->plan->function->value_count);
}

Tile *tile_create(Lowering *lowering, IrType type, const Layout *layout) {
    Tile *tile = ARENA_NEW(lowering->arena, Tile);
    tile->layout = *layout;
    tile->type = type;
    tile->scope = lowering->scope;
    tile->elements = ARENA_ARRAY(lowering->arena, MlirValue, bits_span(layout->registers));
    return tile;
}

MlirValue *tile_slot(const Tile *tile, uint32_t index) {
    return &tile->elements[bits_extract(index, tile->layout.registers)];
}

MlirValue scalar_of(const Lowering *lowering, const IrValue *value) {
    return binding_of(lowering, value)->scalar;
}

static MlirValue index_element(Lowering *lowering, const Tile *tile, uint32_t index) {
    MlirValue value = int_add_constant(lowering, thread_offset(lowering, &tile->layout, &tile->map),
                                       linear_apply(&tile->map, index));
    return elementwise_cast(lowering->emitter, value, DTYPE_INT32, tile->type.dtype, false, 1);
}

static MlirValue view_element(Lowering *lowering, const Tile *tile, uint32_t index) {
    IrOpcode code = tile->value->op->code;
    uint32_t source = linear_apply(&tile->map, index);
    if (code == IR_SPLIT)
        source |= (uint32_t)tile->value->index;
    uint32_t chooser = code == IR_JOIN ? linear_find(&tile->layout.threads, 1) : 0;
    if (!chooser)
        return tile_get(lowering, tile->operands[code == IR_JOIN ? index & 1 : 0], source);
    MlirValue first = tile_get(lowering, tile->operands[0], source);
    MlirValue second = tile_get(lowering, tile->operands[1], source);
    MlirValue bit = int_op_constant(lowering, "llvm.and", lowering->thread, chooser);
    return emit_select(lowering->emitter, int_compare_constant(lowering, LLVMIntEQ, bit, 0), first,
                       second);
}

static void compute_element(Lowering *lowering, Tile *tile, uint32_t index) {
    const IrOp *op = tile->value->op;
    uint32_t pair = tile->layout.pair & tile->layout.registers;
    if (is_view(op->code)) {
        *tile_slot(tile, index) = view_element(lowering, tile, index);
    } else if (op->code == IR_LOAD) {
        global_read_element(lowering, tile, index);
    } else if (!pair || !gpu_lower_pair(lowering, tile, index & ~pair, index | pair)) {
        MlirValue operands[COUNT_OF(tile->operands)];
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = tile_get(lowering, tile->operands[i], index);
        *tile_slot(tile, index) = gpu_lower_scalar_op(lowering, op, operands);
    }
}

MlirValue tile_get(Lowering *lowering, Tile *tile, uint32_t index) {
    if (tile->in_flight)
        lowering_refuse(lowering, tile->in_flight, ERROR_INTERNAL,
                        "the schedule reads this dot's result before waiting for it");
    index &= tile->layout.registers;
    MlirValue *slot = tile_slot(tile, index);
    if (slot->ptr)
        return *slot;
    if (tile->source == TILE_INDEX)
        *slot = index_element(lowering, tile, index);
    else if (tile->source == TILE_SHARED)
        shared_read_element(lowering, tile, index);
    else
        compute_element(lowering, tile, index);
    return *slot;
}

void tile_hold(Lowering *lowering, Tile *tile) {
    FOR_EACH_SUBSET (index, tile->layout.registers)
        tile_get(lowering, tile, index);
    tile->source = TILE_HELD;
}

// The index bits that `value` consists of: all of a range, or the low bits of an aligned run that
// a mask has cut out. Knowing them makes the shift amounts of packed fields constants.
static uint32_t own_index_bits(const Lowering *lowering, const IrValue *value) {
    const IrOp *op = value->op;
    uint64_t mask = 0;
    if (op->code == IR_RANGE)
        return index_bits(value->type);
    if (op->code != IR_AND || !ir_constant_bits(op->operands[1], &mask) || (mask & (mask + 1)))
        return 0;
    const AxisFacts *facts = &lowering->plan->facts[op->operands[0]->id];
    for (int axis = 0; axis < value->type.rank; axis++)
        if ((uint64_t)facts->unhinted_contiguity[axis] > mask &&
            (uint64_t)facts->divisibility[axis] > mask)
            return bits_lowest(axis_bits(value->type, axis), bits_count((uint32_t)mask));
    return 0;
}

static Tile *computed_tile(Lowering *lowering, const IrValue *value, const Layout *layout) {
    const IrOp *op = value->op;
    Tile *tile = tile_create(lowering, value->type, layout);
    uint32_t own_bits = own_index_bits(lowering, value);
    tile->value = value;
    if (own_bits || op->code == IR_RANGE) {
        LinearMap bits = linear_from_bits(own_bits);
        tile->source = TILE_INDEX;
        tile->map = linear_transpose(&bits);
        return tile;
    }
    tile->source = TILE_COMPUTED;
    Layout operands = *layout;
    if (is_view(op->code)) {
        tile->map = view_map(op);
        operands = view_operand_layout(op, layout);
    }
    for (int i = 0; i < op->operand_count; i++)
        tile->operands[i] = tile_of(lowering, op->operands[i], &operands);
    return tile;
}

// A tile that still has elements to compute is reused only in its own scope: computed in an inner
// one, they would not dominate later uses.
static Tile *find_copy(const Lowering *lowering, const Binding *binding, const Layout *layout) {
    for (Tile *copy = binding->copies; copy; copy = copy->next) {
        bool usable =
            copy->source == TILE_HELD ? copy->scope->open : copy->scope == lowering->scope;
        if (usable && layout_provides(&copy->layout, layout))
            return copy;
    }
    return NULL;
}

Tile *tile_of(Lowering *lowering, const IrValue *value, const Layout *layout) {
    Binding *binding = binding_of(lowering, value);
    if (value->type.rank == 0) {
        Layout uniform = layout_uniform(layout->threads.count);
        Tile *tile = tile_create(lowering, value->type, &uniform);
        tile->elements[0] = binding->scalar;
        return tile;
    }
    Layout wanted = layout_restrict(layout, ~binding->dead);
    if (value->op && value->op->code == IR_COMPARE && plan_of(lowering->plan, value)->lazy)
        wanted.registers &= ~constant_bits(lowering->plan, value); // one test for each vector
    if (lowering->is_producer && value->op->code == IR_LOAD)
        wanted = layout_restrict(&wanted, memory_shape(lowering->plan, value->op).live);
    if (binding->home && layout_provides(&binding->home->layout, &wanted))
        return binding->home;
    Tile *tile = find_copy(lowering, binding, &wanted);
    if (tile)
        return tile;
    if (plan_of(lowering->plan, value)->lazy || lowering->is_producer)
        tile = computed_tile(lowering, value, &wanted);
    else if (binding->shared.layout)
        tile = shared_reader(lowering, binding->shared, value->type, &wanted);
    else
        tile = tile_convert(lowering, binding->home, &wanted);
    tile->next = binding->copies;
    binding->copies = tile;
    return tile;
}

MlirValue origin_of(Lowering *lowering, const IrValue *value) {
    Layout uniform = layout_uniform(lowering->plan->thread_bits);
    return tile_get(lowering, tile_of(lowering, value, &uniform), 0);
}

Layout layout_of(const Lowering *lowering, const IrValue *value) {
    Layout layout;
    if (natural_layout(lowering->plan, value, &layout))
        return layout;
    LinearMap order = linear_from_bits(index_bits(value->type));
    return layout_blocked(&order, 4, lowering->plan->thread_bits);
}

void value_define_scalar(Lowering *lowering, const IrValue *value, MlirValue scalar) {
    binding_of(lowering, value)->scalar = scalar;
}

void value_define(Lowering *lowering, const IrValue *value, Tile *tile) {
    const ValuePlan *planned = plan_of(lowering->plan, value);
    uint32_t dead = index_bits(value->type) & ~layout_bits(&tile->layout);
    Layout layout = layout_restrict(&planned->layout, ~dead);
    if (!layout_provides(&tile->layout, &layout))
        tile = tile_convert(lowering, tile, &layout);
    Binding *binding = binding_of(lowering, value);
    *binding = (Binding){.home = tile, .dead = dead};
    if (value->type.rank == 0)
        binding->scalar = tile_get(lowering, tile, 0);
}

void gpu_lower_computed(Lowering *lowering, const IrOp *op) {
    if (op->results[0]->type.rank == 0 && ir_is_elementwise(op->code)) {
        MlirValue operands[4];
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = scalar_of(lowering, op->operands[i]);
        value_define_scalar(lowering, op->results[0], gpu_lower_scalar_op(lowering, op, operands));
        return;
    }
    for (int i = 0; i < op->result_count; i++) {
        const ValuePlan *planned = plan_of(lowering->plan, op->results[i]);
        if (planned->lazy)
            continue;
        Tile *tile = computed_tile(lowering, op->results[i], &planned->layout);
        if (!planned->deferred)
            tile_hold(lowering, tile);
        value_define(lowering, op->results[i], tile);
    }
}
