// Which program a block runs, given its place in the order. plan/program_order.c has the idea.
#include "compiler/nvidia/lower/instructions.h"

// Programs that differ only along the sorted axis tend to read the same data, as a head's do. So
// this many such rows of the grid are sorted together, and the next ones after them.
enum { ROWS_SORTED_TOGETHER = 16 };

static MlirValue multiply(const Lowering *lowering, MlirValue left, MlirValue right) {
    return emit_binary(lowering->emitter, "llvm.mul", left, right);
}

// Returns the remainder, and leaves the quotient in `number`.
static MlirValue take_digit(const Lowering *lowering, MlirValue *number, MlirValue base) {
    MlirValue digit = emit_binary(lowering->emitter, "llvm.urem", *number, base);
    *number = emit_binary(lowering->emitter, "llvm.udiv", *number, base);
    return digit;
}

void select_program(Lowering *lowering, MlirValue number) {
    ProgramOrder order = lowering->plan->order;
    const MlirValue *grid = lowering->grid;
    if (order.is_sorted) {
        MlirValue length = grid[order.axis];
        MlirValue rows = multiply(lowering, grid[(order.axis + 1) % 3], grid[(order.axis + 2) % 3]);
        MlirValue place = take_digit(
            lowering, &number, int_op_constant(lowering, "llvm.mul", length, ROWS_SORTED_TOGETHER));
        MlirValue first_row = int_op_constant(lowering, "llvm.mul", number, ROWS_SORTED_TOGETHER);
        MlirValue together =
            int_min_max(lowering, "llvm.umin", int_subtract(lowering, rows, first_row),
                        int_constant(lowering, ROWS_SORTED_TOGETHER));
        number = int_add(lowering, first_row, take_digit(lowering, &place, together));
        lowering->program[order.axis] =
            order.backwards ? int_subtract(lowering, int_add_constant(lowering, length, -1), place)
                            : place;
    }
    for (int axis = 0; axis < 3; axis++)
        if (!order.is_sorted || axis != order.axis)
            lowering->program[axis] = take_digit(lowering, &number, grid[axis]);
}

// Blocks start in the order of their numbers. A grid too large for this arithmetic keeps that
// order.
void select_sorted_program(Lowering *lowering) {
    const MlirValue *grid = lowering->grid;
    MlirValue own[3], number = int_constant(lowering, 0);
    MlirValue total = int_widen(lowering, int_constant(lowering, 1));
    for (int axis = 2; axis >= 0; axis--) {
        own[axis] = lowering->program[axis];
        number = int_add(lowering, multiply(lowering, number, grid[axis]), own[axis]);
        total = multiply(lowering, total, int_widen(lowering, grid[axis]));
    }
    MlirValue fits =
        int_compare_constant(lowering, LLVMIntULT, total, INT32_MAX / ROWS_SORTED_TOGETHER);
    EmitBranch *branch = emit_if(lowering->emitter, fits);
    select_program(lowering, number);
    emit_else(lowering->emitter, branch, lowering->program, 3);
    emit_end_if(lowering->emitter, branch, own, 3, lowering->program);
}

// Every other round of a persistent kernel is dealt backwards, or the first block would always get
// the longest program.
MlirValue deal_evenly(const Lowering *lowering, MlirValue number, MlirValue total) {
    MlirValue blocks = special_register(lowering, "nctaid.x"), round = number;
    MlirValue block = take_digit(lowering, &round, blocks);
    MlirValue last = int_add_constant(
        lowering, int_add(lowering, multiply(lowering, round, blocks), blocks), -1);
    MlirValue is_backwards =
        predicate_and(lowering,
                      int_compare_constant(lowering, LLVMIntNE,
                                           int_op_constant(lowering, "llvm.and", round, 1), 0),
                      emit_compare_integers(lowering->emitter, LLVMIntULT, last, total));
    return emit_select(lowering->emitter, is_backwards, int_subtract(lowering, last, block),
                       number);
}
