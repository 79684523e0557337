// Scans, one bit of the axis at a time, from the lowest. As in a reduction, a bit that lies in
// lanes takes a shuffle, and one that lies in warps a trip through shared memory.
#include "compiler/nvidia/lower/group.h"

// After the low bits of the axis, `prefixes` are scanned within the blocks that those bits span and
// `totals` has each block's total. The next bit joins two blocks.
typedef struct {
    Group prefixes;
    Group totals;
    bool is_exclusive; // a prefix leaves out its own element, and a block's first means nothing
    uint32_t joined;   // the bits so far
} Scan;

// Of the elements that differ in `bits`, those that `owners` gives each thread.
static Group own_part(Group group, uint32_t bits, const Layout *owners) {
    FOR_EACH_BIT (bit, bits) {
        Group low = group_half(&group, bit, false), high = group_half(&group, bit, true);
        group = group_choose(thread_has(group.lowering, linear_find(&owners->threads, bit)), &high,
                             &low);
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
    scan->totals = group_convert(&scan->totals, &layout);
}

// result[at] = left[left_at] combined with right[at]. One of the two is an exclusive prefix, and
// where that is a block's first, the result is the other alone.
static void combine_unless_first(const Scan *scan, const Group *result, uint32_t at,
                                 const Group *left, uint32_t left_at, const Group *right) {
    Lowering *lowering = result->lowering;
    const Layout *layout = &scan->prefixes.layout;
    bool reverse = result->op->attributes.reverse;
    uint32_t threads = 0;
    FOR_EACH_BIT (bit, scan->joined)
        threads |= linear_find(&layout->threads, bit);
    bool may_be_first = !((reverse ? ~at : at) & scan->joined & layout->registers);
    if (threads || !may_be_first)
        group_combine(result, at, left, left_at, right, at);
    if (!may_be_first)
        return;
    MlirValue is_first = int_compare_constant(
        lowering, LLVMIntEQ, int_op_constant(lowering, "llvm.and", lowering->thread, threads),
        reverse ? threads : 0);
    for (int i = 0; i < result->op->operand_count; i++) {
        MlirValue *slot = tile_slot(result->tiles[i], at);
        MlirValue alone = left == &scan->prefixes ? tile_get(lowering, right->tiles[i], at)
                                                  : tile_get(lowering, left->tiles[i], left_at);
        *slot = threads ? emit_select(lowering->emitter, is_first, alone, *slot) : alone;
    }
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
        Group other = group_across_lanes(&scan->totals, thread);
        halves[0] = group_choose(is_high, &other, &scan->totals);
        halves[1] = group_choose(is_high, &scan->totals, &other);
    }
    uint32_t early = reverse ? bit : 0;
    Group before = own_part(halves[reverse],
                            scan->totals.layout.registers & layout_warps(layout) & ~bit, layout);
    Group extended = group_create(&scan->prefixes, layout);
    FOR_EACH_SUBSET (index, extended.layout.registers) {
        bool stays = !thread && (index & bit) == early;
        uint32_t earlier = (index & ~bit) | early;
        if (!stays && scan->is_exclusive)
            combine_unless_first(scan, &extended, index, &before, earlier, &scan->prefixes);
        else if (!stays)
            group_combine(&extended, index, &before, earlier, &scan->prefixes, index);
        for (int i = 0; stays && i < extended.op->operand_count; i++)
            *tile_slot(extended.tiles[i], index) =
                tile_get(lowering, scan->prefixes.tiles[i], index);
    }
    if (thread)
        extended = reverse ? group_choose(is_high, &scan->prefixes, &extended)
                           : group_choose(is_high, &extended, &scan->prefixes);
    scan->prefixes = extended;
    scan->totals =
        group_combine_halves(&halves[reverse], early, &halves[!reverse], early ^ bit, bit);
    scan->joined |= bit;
}

// Scans only the blocks' totals along `bits`, so that each element is updated once, not per bit.
static void scan_blocks(Scan *scan, uint32_t bits) {
    Scan blocks = {scan->totals, scan->totals, .is_exclusive = true};
    FOR_EACH_BIT (bit, bits)
        scan_bit(&blocks, bit);
    Group whole = group_create(&scan->prefixes, &scan->prefixes.layout);
    FOR_EACH_SUBSET (index, whole.layout.registers)
        combine_unless_first(&blocks, &whole, index, &blocks.prefixes, index, &scan->prefixes);
    scan->prefixes = whole;
}

void gpu_lower_scan(Lowering *lowering, const IrOp *op) {
    const Layout *layout = &plan_of(lowering->plan, op->results[0])->layout;
    Group operands = group_of_operands(lowering, op, layout);
    // A copy holds exactly this layout's elements, whatever the operands were made from.
    Group copy =
        group_choose(emit_constant(lowering->emitter, DTYPE_BOOL, 1, 1), &operands, &operands);
    Scan scan = {.prefixes = copy, .totals = copy};
    uint32_t axis = axis_bits(op->operands[0]->type, op->attributes.axis);
    uint32_t block = bits_before(axis, ~layout->registers), rest = axis & ~block;
    bool by_blocks =
        bits_count(block) >= 2 && bits_count(rest) >= 3 && !lowering->plan->options->plain;
    FOR_EACH_BIT (bit, by_blocks ? block : axis)
        scan_bit(&scan, bit);
    if (by_blocks)
        scan_blocks(&scan, rest);
    for (int i = 0; i < op->result_count; i++)
        value_define(lowering, op->results[i], scan.prefixes.tiles[i]);
}
