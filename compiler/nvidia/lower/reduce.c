// Reductions, one bit of the axis at a time.
//
// A bit that lies in registers costs only arithmetic, and one that lies in lanes a shuffle. A bit
// that lies in warps is first moved to one of those, through shared memory.
#include "compiler/nvidia/lower/group.h"

// Two lanes share the work: each finishes half of the results that both have parts of.
static Group reduce_and_scatter(const Group *group, uint32_t lanes) {
    uint32_t split = bits_highest(group->layout.registers, 1);
    MlirValue is_high = thread_has(group->lowering, lanes);
    Group low = group_half(group, split, false), high = group_half(group, split, true);
    Group kept = group_choose(is_high, &high, &low), sent = group_choose(is_high, &low, &high);
    Group received = group_across_lanes(&sent, lanes);
    kept.layout.threads.columns[bits_log2(lanes)] = split;
    return group_combine_halves(&kept, 0, &received, 0, 0);
}

// Lanes that hold copies must end with the same bits. A single commutative operation gives them
// that; any other block gets its arguments in the same order in both lanes.
static Group reduce_lanes(const Group *group, uint32_t bit, uint32_t lanes) {
    const IrBlock *block = group->op->blocks[0];
    Group other = group_across_lanes(group, lanes);
    if (block->first->next == block->last &&
        (ir_opcode_traits(block->first->code) & IR_TRAIT_COMMUTES))
        return group_combine_halves(group, 0, &other, 0, bit);
    MlirValue is_high = thread_has(group->lowering, lanes);
    Group low = group_choose(is_high, &other, group);
    Group high = group_choose(is_high, group, &other);
    return group_combine_halves(&low, 0, &high, 0, bit);
}

// A few running totals hide the latency of each step, and unlike a tree they keep few values alive.
static Group reduce_registers(Group group, uint32_t bits) {
    uint32_t chained = bits & ~bits_lowest(bits, bits == group.layout.registers ? 2 : 1);
    if (chained) {
        Layout layout = layout_restrict(&group.layout, ~chained);
        Group totals = group_create(&group, &layout);
        FOR_EACH_SUBSET (step, chained)
            FOR_EACH_SUBSET (index, layout.registers)
                if (step)
                    group_combine(&totals, index,
                                  step == bits_lowest(chained, 1) ? &group : &totals, index, &group,
                                  index | step);
        group = totals;
    }
    FOR_EACH_BIT (bit, bits & ~chained)
        group = group_combine_halves(&group, 0, &group, bit, bit);
    return group;
}

// Results may end up in any lane if they are to change layout anyway.
static Group reduce_within_warps(Group group, uint32_t axis, bool may_scatter) {
    group = reduce_registers(group, axis & group.layout.registers);
    FOR_EACH_BIT (bit, axis & layout_lanes(&group.layout)) {
        uint32_t lanes = linear_find(&group.layout.threads, bit);
        group = may_scatter && group.layout.registers ? reduce_and_scatter(&group, lanes)
                                                      : reduce_lanes(&group, bit, lanes);
    }
    return group;
}

// A thread with one partial result reads all of a few warps' at once; otherwise idle lanes help.
static Layout gathering_warps(const Layout *partial, uint32_t bits) {
    Layout layout = layout_with_registers(partial, bits);
    uint32_t idle = linear_ignored(&partial->threads) & bits_below(LANE_BITS);
    FOR_EACH_BIT (bit, bits & ~bits_lowest(bits, partial->registers ? 1 : 3)) {
        if (!idle)
            break;
        layout.threads.columns[bits_log2(idle)] = bit;
        layout.registers ^= bit;
        idle &= idle - 1;
    }
    return layout;
}

// Each warp finishes its own share of the results, and idle lanes help.
static Layout dividing_results(uint32_t results, uint32_t bits, int thread_bits) {
    Layout layout = layout_uniform(thread_bits);
    for (int i = thread_bits - 1; i >= 0; i--) {
        uint32_t *from = results || i >= LANE_BITS ? &results : &bits;
        layout.threads.columns[i] = bits_highest(*from, 1);
        *from ^= layout.threads.columns[i];
    }
    layout.registers = results | bits;
    return layout;
}

// The operations that a thread spends on reducing `bits`.
static int work_in(const IrOp *op, const Layout *layout, uint32_t bits) {
    int operations = -1; // the yield is none
    IR_WALK (step, op->blocks[0])
        operations++;
    int shuffled = bits_count(bits & layout_lanes(layout));
    return bits_span(layout->registers & ~bits) *
           ((bits_span(layout->registers & bits) - 1 + shuffled) * operations +
            shuffled * op->operand_count);
}

// Every warp can finish all the results that it will need. If those are many, it is quicker to
// divide them among the warps, and to pass them through shared memory once more.
static Layout layout_across_warps(const IrOp *op, const Layout *operands, uint32_t axis,
                                  bool may_divide) {
    enum { WORK_OF_A_CONVERSION = 16 };
    uint32_t bits = axis & layout_warps(operands);
    Layout partial = layout_restrict(operands, ~axis | bits);
    Layout gathering = gathering_warps(&partial, bits);
    Layout divided = dividing_results(layout_bits(operands) & ~axis, bits, operands->threads.count);
    int saved = work_in(op, &gathering, bits) - work_in(op, &divided, bits);
    return may_divide && saved > WORK_OF_A_CONVERSION * op->operand_count ? divided : gathering;
}

static Layout operand_layout(const Lowering *lowering, const IrOp *op) {
    Layout layout;
    for (int i = 0; i < op->operand_count; i++)
        if (natural_layout(lowering->plan, op->operands[i], &layout))
            return layout;
    return layout_of(lowering, op->operands[0]);
}

static bool is_in_loop(const IrOp *op) {
    const IrOp *owner = op->parent->owner;
    return owner && (is_loop(owner) || is_in_loop(owner));
}

void gpu_lower_reduce(Lowering *lowering, const IrOp *op) {
    IrType type = op->operands[0]->type;
    uint32_t axis = axis_bits(type, op->attributes.axis);
    Layout layout = operand_layout(lowering, op);
    bool spans_warps = axis & layout_warps(&layout);
    // Sharing work saves instructions but makes their chain longer, which a loop would wait for.
    bool shares = spans_warps && !is_in_loop(op) && !lowering->plan->options->plain;
    Group group = reduce_within_warps(group_of_operands(lowering, op, &layout), axis, shares);
    if (spans_warps) {
        Layout across = layout_across_warps(op, &layout, axis, shares);
        group = reduce_within_warps(group_convert(&group, &across), axis, false);
    }
    LinearMap map = without_axis(type, op->attributes.axis);
    layout = layout_map(&group.layout, &map);
    for (int i = 0; i < op->result_count; i++) {
        Tile *result = tile_create(lowering, op->results[i]->type, &layout);
        FOR_EACH_SUBSET (index, group.layout.registers)
            *tile_slot(result, linear_apply(&map, index)) =
                tile_get(lowering, group.tiles[i], index);
        value_define(lowering, op->results[i], result);
    }
}
