// Reductions and scans, one bit of the axis at a time.
//
// A bit that lies in registers costs only arithmetic, and one that lies in lanes a shuffle. A bit
// that lies in warps is first moved to one of those, through shared memory.
#include "compiler/nvidia/lower/instructions.h"

// The operands or results of one operation, all in one layout.
typedef struct {
    Lowering *lowering;
    const IrOp *op;
    Layout layout;
    Tile **tiles;
} Group;

static Group group_create(const Group *like, const Layout *layout) {
    Lowering *lowering = like->lowering;
    Group group = {lowering, like->op, *layout,
                   ARENA_ARRAY(lowering->arena, Tile *, like->op->operand_count)};
    for (int i = 0; i < like->op->operand_count; i++)
        group.tiles[i] = tile_create(lowering, like->op->operands[i]->type, layout);
    return group;
}

static Group operands_of(Lowering *lowering, const IrOp *op, const Layout *layout) {
    Group group = {lowering, op, *layout, ARENA_ARRAY(lowering->arena, Tile *, op->operand_count)};
    for (int i = 0; i < op->operand_count; i++)
        group.tiles[i] = tile_of(lowering, op->operands[i], layout);
    return group;
}

static Group converted(const Group *group, const Layout *layout) {
    Group result = group_create(group, layout);
    for (int i = 0; i < group->op->operand_count; i++)
        result.tiles[i] = tile_convert(group->lowering, group->tiles[i], layout);
    return result;
}

// result[at] = left[left_at] combined with right[right_at]
static void combine(const Group *result, uint32_t at, const Group *left, uint32_t left_at,
                    const Group *right, uint32_t right_at) {
    Lowering *lowering = result->lowering;
    const IrBlock *block = result->op->blocks[0];
    int count = result->op->operand_count;
    for (int i = 0; i < count; i++) {
        value_define_scalar(lowering, block->arguments[i],
                            tile_get(lowering, left->tiles[i], left_at));
        value_define_scalar(lowering, block->arguments[count + i],
                            tile_get(lowering, right->tiles[i], right_at));
    }
    gpu_lower_block(lowering, block);
    for (int i = 0; i < count; i++)
        *tile_slot(result->tiles[i], at) = scalar_of(lowering, block->last->operands[i]);
}

static Group across_lanes(const Group *group, uint32_t lanes) {
    Group result = group_create(group, &group->layout);
    for (int i = 0; i < group->op->operand_count; i++)
        FOR_EACH_SUBSET (index, group->layout.registers)
            *tile_slot(result.tiles[i], index) =
                shuffle_across(group->lowering, group->tiles[i]->type,
                               tile_get(group->lowering, group->tiles[i], index), lanes);
    return result;
}

static Group chosen(MlirValue condition, const Group *if_true, const Group *if_false) {
    Lowering *lowering = if_true->lowering;
    Group result = group_create(if_true, &if_true->layout);
    for (int i = 0; i < result.op->operand_count; i++) {
        FOR_EACH_SUBSET (index, result.layout.registers) {
            MlirValue first = tile_get(lowering, if_true->tiles[i], index);
            MlirValue second = tile_get(lowering, if_false->tiles[i], index);
            *tile_slot(result.tiles[i], index) =
                emit_select(lowering->emitter, condition, first, second);
        }
    }
    return result;
}

static MlirValue thread_has(const Lowering *lowering, uint32_t bit) {
    return int_compare_constant(lowering, LLVMIntNE,
                                int_op_constant(lowering, "llvm.and", lowering->thread, bit), 0);
}

// Combines left[index | left_bit] with right[index | right_bit], for each index without `bit`.
static Group combine_halves(const Group *left, uint32_t left_bit, const Group *right,
                            uint32_t right_bit, uint32_t bit) {
    Layout layout = layout_restrict(&left->layout, ~bit);
    Group result = group_create(left, &layout);
    FOR_EACH_SUBSET (index, layout.registers)
        combine(&result, index, left, index | left_bit, right, index | right_bit);
    return result;
}

// Lanes that hold copies must end with the same bits. A single commutative operation gives them
// that; any other block gets its arguments in the same order in both lanes.
static Group reduce_lanes(const Group *group, uint32_t bit, uint32_t lanes) {
    const IrBlock *block = group->op->blocks[0];
    Group other = across_lanes(group, lanes);
    if (block->first->next == block->last &&
        (ir_opcode_traits(block->first->code) & IR_TRAIT_COMMUTES))
        return combine_halves(group, 0, &other, 0, bit);
    MlirValue is_high = thread_has(group->lowering, lanes);
    Group low = chosen(is_high, &other, group);
    Group high = chosen(is_high, group, &other);
    return combine_halves(&low, 0, &high, 0, bit);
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
                    combine(&totals, index, step == bits_lowest(chained, 1) ? &group : &totals,
                            index, &group, index | step);
        group = totals;
    }
    FOR_EACH_BIT (bit, bits & ~chained)
        group = combine_halves(&group, 0, &group, bit, bit);
    return group;
}

static Group reduce_within_warps(Group group, uint32_t axis) {
    group = reduce_registers(group, axis & group.layout.registers);
    FOR_EACH_BIT (bit, axis & layout_lanes(&group.layout))
        group = reduce_lanes(&group, bit, linear_find(&group.layout.threads, bit));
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

static Layout operand_layout(const Lowering *lowering, const IrOp *op) {
    Layout layout;
    for (int i = 0; i < op->operand_count; i++)
        if (natural_layout(lowering->plan, op->operands[i], &layout))
            return layout;
    return layout_of(lowering, op->operands[0]);
}

void gpu_lower_reduce(Lowering *lowering, const IrOp *op) {
    IrType type = op->operands[0]->type;
    uint32_t axis = axis_bits(type, op->attributes.axis);
    Layout layout = operand_layout(lowering, op);
    Group group = reduce_within_warps(operands_of(lowering, op, &layout), axis);
    if (axis & layout_warps(&layout)) {
        Layout gathering = gathering_warps(&group.layout, axis & layout_warps(&layout));
        group = reduce_within_warps(converted(&group, &gathering), axis);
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

// After the low bits of the axis, `prefixes` are scanned within the blocks that those bits span and
// `totals` has each block's total. The next bit joins two blocks.
typedef struct {
    Group prefixes;
    Group totals;
} Scan;

// Of the elements that differ in `bits`, those that `owners` gives each thread.
static Group own_part(Group group, uint32_t bits, const Layout *owners) {
    FOR_EACH_BIT (bit, bits) {
        Layout layout = layout_restrict(&group.layout, ~bit);
        Group halves[2] = {group_create(&group, &layout), group_create(&group, &layout)};
        for (int i = 0; i < group.op->operand_count; i++)
            FOR_EACH_SUBSET (index, group.layout.registers)
                *tile_slot(halves[!!(index & bit)].tiles[i], index & ~bit) =
                    tile_get(group.lowering, group.tiles[i], index);
        group = chosen(thread_has(group.lowering, linear_find(&owners->threads, bit)), &halves[1],
                       &halves[0]);
    }
    return group;
}

// One trip through shared memory serves `bit` and the next few that lie in warps.
static void gather_totals(Scan *scan, uint32_t bit) {
    const IrOp *op = scan->totals.op;
    const Layout *held = &scan->totals.layout;
    uint32_t left = axis_bits(op->operands[0]->type, op->attributes.axis) & -bit;
    uint32_t run = bits_before(left, ~layout_warps(held));
    int most = bits_span(held->registers) > 4 ? 1 : 3; // each doubles what a thread reads
    Layout layout = layout_with_registers(held, bits_lowest(run, most));
    scan->totals = converted(&scan->totals, &layout);
}

static void scan_bit(Scan *scan, uint32_t bit) {
    Lowering *lowering = scan->totals.lowering;
    const Layout *layout = &scan->prefixes.layout;
    bool reverse = scan->totals.op->attributes.reverse;
    uint32_t thread = linear_find(&layout->threads, bit);
    MlirValue is_high = thread ? thread_has(lowering, thread) : (MlirValue){0};
    if (bit & layout_warps(&scan->totals.layout))
        gather_totals(scan, bit);
    Group halves[2] = {scan->totals, scan->totals};
    if (thread && thread < WARP_THREADS) {
        Group other = across_lanes(&scan->totals, thread);
        halves[0] = chosen(is_high, &other, &scan->totals);
        halves[1] = chosen(is_high, &scan->totals, &other);
    }
    uint32_t early = reverse ? bit : 0;
    Group before = own_part(halves[reverse],
                            scan->totals.layout.registers & layout_warps(layout) & ~bit, layout);
    Group extended = group_create(&scan->prefixes, layout);
    FOR_EACH_SUBSET (index, extended.layout.registers) {
        if (thread || (index & bit) != early)
            combine(&extended, index, &before, (index & ~bit) | early, &scan->prefixes, index);
        for (int i = 0; !thread && (index & bit) == early && i < extended.op->operand_count; i++)
            *tile_slot(extended.tiles[i], index) =
                tile_get(lowering, scan->prefixes.tiles[i], index);
    }
    if (thread)
        extended = reverse ? chosen(is_high, &scan->prefixes, &extended)
                           : chosen(is_high, &extended, &scan->prefixes);
    scan->prefixes = extended;
    scan->totals = combine_halves(&halves[reverse], early, &halves[!reverse], early ^ bit, bit);
}

void gpu_lower_scan(Lowering *lowering, const IrOp *op) {
    const Layout *layout = &plan_of(lowering->plan, op->results[0])->layout;
    Group operands = operands_of(lowering, op, layout);
    // A copy holds exactly this layout's elements, whatever the operands were made from.
    Group copy = chosen(emit_constant(lowering->emitter, DTYPE_BOOL, 1, 1), &operands, &operands);
    Scan scan = {copy, copy};
    FOR_EACH_BIT (bit, axis_bits(op->operands[0]->type, op->attributes.axis))
        scan_bit(&scan, bit);
    for (int i = 0; i < op->result_count; i++)
        value_define(lowering, op->results[i], scan.prefixes.tiles[i]);
}
