// What reductions and scans share: several tiles that are combined element by element.
#pragma once

#include "compiler/nvidia/lower/instructions.h"

// The operands or results of one operation, all in one layout.
typedef struct {
    Lowering *lowering;
    const IrOp *op;
    Layout layout;
    Tile **tiles;
} Group;

Group group_create(const Group *like, const Layout *layout);
Group group_of_operands(Lowering *lowering, const IrOp *op, const Layout *layout);
Group group_convert(const Group *group, const Layout *layout);
// result[at] = left[left_at] combined with right[right_at]
void group_combine(const Group *result, uint32_t at, const Group *left, uint32_t left_at,
                   const Group *right, uint32_t right_at);
Group group_across_lanes(const Group *group, uint32_t lanes);
Group group_choose(MlirValue condition, const Group *if_true, const Group *if_false);
MlirValue thread_has(const Lowering *lowering, uint32_t bit);
// Combines left[index | left_bit] with right[index | right_bit], for each index without `bit`.
Group group_combine_halves(const Group *left, uint32_t left_bit, const Group *right,
                           uint32_t right_bit, uint32_t bit);
// The elements that have `bit` set, or those that do not.
Group group_half(const Group *group, uint32_t bit, bool is_set);
