// Which program a block runs, given its place in the order. plan/program_order.c has the idea.
#include "compiler/nvidia/lower/instructions.h"

// Programs that differ only along the sorted axis tend to read the same data, as a head's do. So
// only a band of such rows of the grid is sorted together: enough to fill the SMs, and a few at
// least.
enum { PROGRAMS_IN_BAND = 192, FEWEST_ROWS_IN_BAND = 4 };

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
        MlirValue band = int_min_max(lowering, "llvm.umax",
                                     emit_binary(lowering->emitter, "llvm.udiv",
                                                 int_constant(lowering, PROGRAMS_IN_BAND), length),
                                     int_constant(lowering, FEWEST_ROWS_IN_BAND));
        MlirValue place = take_digit(lowering, &number, multiply(lowering, length, band));
        MlirValue first_row = multiply(lowering, number, band);
        MlirValue together =
            int_min_max(lowering, "llvm.umin", int_subtract(lowering, rows, first_row), band);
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
        int_compare_constant(lowering, LLVMIntULT, total, INT32_MAX / FEWEST_ROWS_IN_BAND);
    EmitBranch *branch = emit_if(lowering->emitter, fits);
    select_program(lowering, number);
    emit_else(lowering->emitter, branch, lowering->program, 3);
    emit_end_if(lowering->emitter, branch, own, 3, lowering->program);
}
