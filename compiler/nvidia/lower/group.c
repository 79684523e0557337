#include "compiler/nvidia/lower/group.h"

Group group_create(const Group *like, const Layout *layout) {
    Lowering *lowering = like->lowering;
    Group group = {lowering, like->op, *layout,
                   ARENA_ARRAY(lowering->arena, Tile *, like->op->operand_count)};
    for (int i = 0; i < like->op->operand_count; i++)
        group.tiles[i] = tile_create(lowering, like->op->operands[i]->type, layout);
    return group;
}

Group group_of_operands(Lowering *lowering, const IrOp *op, const Layout *layout) {
    Group group = {lowering, op, *layout, ARENA_ARRAY(lowering->arena, Tile *, op->operand_count)};
    for (int i = 0; i < op->operand_count; i++)
        group.tiles[i] = tile_of(lowering, op->operands[i], layout);
    return group;
}

Group group_convert(const Group *group, const Layout *layout) {
    Group result = group_create(group, layout);
    for (int i = 0; i < group->op->operand_count; i++)
        result.tiles[i] = tile_convert(group->lowering, group->tiles[i], layout);
    return result;
}

void group_combine(const Group *result, uint32_t at, const Group *left, uint32_t left_at,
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

Group group_across_lanes(const Group *group, uint32_t lanes) {
    Group result = group_create(group, &group->layout);
    for (int i = 0; i < group->op->operand_count; i++)
        FOR_EACH_SUBSET (index, group->layout.registers)
            *tile_slot(result.tiles[i], index) =
                shuffle_across(group->lowering, group->tiles[i]->type,
                               tile_get(group->lowering, group->tiles[i], index), lanes);
    return result;
}

Group group_choose(MlirValue condition, const Group *if_true, const Group *if_false) {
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

MlirValue thread_has(const Lowering *lowering, uint32_t bit) {
    return int_compare_constant(lowering, LLVMIntNE,
                                int_op_constant(lowering, "llvm.and", lowering->thread, bit), 0);
}

Group group_combine_halves(const Group *left, uint32_t left_bit, const Group *right,
                           uint32_t right_bit, uint32_t bit) {
    Layout layout = layout_restrict(&left->layout, ~bit);
    Group result = group_create(left, &layout);
    FOR_EACH_SUBSET (index, layout.registers)
        group_combine(&result, index, left, index | left_bit, right, index | right_bit);
    return result;
}

Group group_half(const Group *group, uint32_t bit, bool is_set) {
    Layout layout = layout_restrict(&group->layout, ~bit);
    Group half = group_create(group, &layout);
    for (int i = 0; i < group->op->operand_count; i++)
        FOR_EACH_SUBSET (index, layout.registers)
            *tile_slot(half.tiles[i], index) =
                tile_get(group->lowering, group->tiles[i], is_set ? index | bit : index);
    return half;
}
