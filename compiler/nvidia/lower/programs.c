// Which program a block runs, given its place in the order. plan/program_order.c has the idea.
#include "compiler/nvidia/lower/instructions.h"

// Programs that differ only along the sorted axis tend to read the same data, as a head's do. So
// only a band of such rows of the grid is sorted together: enough to fill the SMs, and a few at
// least. The last band has more, so that its short programs keep the SMs busy until its longest
// ones end.
enum { PROGRAMS_IN_BAND = 192, PROGRAMS_IN_LAST_BAND = 512, FEWEST_ROWS_IN_BAND = 4 };

static MlirValue multiply(const Lowering *lowering, MlirValue left, MlirValue right) {
    return emit_binary(lowering->emitter, "llvm.mul", left, right);
}

// Returns the remainder, and leaves the quotient in `number`.
static MlirValue take_digit(const Lowering *lowering, MlirValue *number, MlirValue base) {
    if (lowering->is_producer && lowering->plan->is_persistent) {
        Division division = int_divide_by_invariant(lowering, *number, base);
        *number = division.quotient;
        return division.remainder;
    }
    MlirValue digit = emit_binary(lowering->emitter, "llvm.urem", *number, base);
    *number = emit_binary(lowering->emitter, "llvm.udiv", *number, base);
    return digit;
}

static MlirValue round_down(const Lowering *lowering, MlirValue value, MlirValue step) {
    return int_subtract(lowering, value, emit_binary(lowering->emitter, "llvm.urem", value, step));
}

static MlirValue rows_holding(const Lowering *lowering, int programs, MlirValue length) {
    return int_min_max(
        lowering, "llvm.umax",
        emit_binary(lowering->emitter, "llvm.udiv", int_constant(lowering, programs), length),
        int_constant(lowering, FEWEST_ROWS_IN_BAND));
}

// Binds the id along the sorted axis, and returns the number of the program's row.
static MlirValue select_in_band(Lowering *lowering, MlirValue number) {
    Emitter *emitter = lowering->emitter;
    ProgramOrder order = lowering->plan->order;
    const MlirValue *grid = lowering->grid;
    MlirValue length = grid[order.axis];
    MlirValue rows = multiply(lowering, grid[(order.axis + 1) % 3], grid[(order.axis + 2) % 3]);
    MlirValue band = rows_holding(lowering, PROGRAMS_IN_BAND, length);
    MlirValue last = int_min_max(lowering, "llvm.umin", rows,
                                 rows_holding(lowering, PROGRAMS_IN_LAST_BAND, length));
    MlirValue before_last = round_down(lowering, int_subtract(lowering, rows, last), band);
    MlirValue first_row =
        int_min_max(lowering, "llvm.umin", before_last,
                    round_down(lowering, emit_binary(emitter, "llvm.udiv", number, length), band));
    MlirValue together =
        emit_select(emitter, emit_compare_integers(emitter, LLVMIntEQ, first_row, before_last),
                    int_subtract(lowering, rows, before_last), band);
    MlirValue place = int_subtract(lowering, number, multiply(lowering, first_row, length));
    MlirValue row = int_add(lowering, first_row, take_digit(lowering, &place, together));
    lowering->program[order.axis] =
        order.backwards ? int_subtract(lowering, int_add_constant(lowering, length, -1), place)
                        : place;
    return row;
}

void select_program(Lowering *lowering, MlirValue number) {
    ProgramOrder order = lowering->plan->order;
    const MlirValue *grid = lowering->grid;
    if (order.is_sorted)
        number = select_in_band(lowering, number);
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
