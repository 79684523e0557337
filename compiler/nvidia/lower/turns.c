// Two warpgroups take turns at the tensor cores.
//
// Each has a named barrier: it waits at its own, and the other only arrives there. The first
// warpgroup is handed a turn when the kernel begins, and takes the one left over when it ends.
// Doing so for each loop would let the second arrive twice in a row, which opens a barrier by
// itself.
#include "compiler/nvidia/lower/instructions.h"

static void meet(Lowering *lowering, const char *verb, int other, MlirValue guard) {
    MlirValue warpgroup =
        with_constant(lowering, "llvm.lshr", lowering->warp_thread, WARPGROUP_BITS);
    MlirValue number = plus_constant(
        lowering, with_constant(lowering, "llvm.xor", warpgroup, other), BARRIER_TURNS);
    Ptx ptx = {.lowering = lowering};
    const char *condition = ptx_guard(&ptx, guard);
    ptx_finish(&ptx, NULL, "%sbar.%s %s, %d;", condition, verb, ptx_input(&ptx, number),
               2 << WARPGROUP_BITS);
}

void turns_begin(Lowering *lowering) {
    meet(lowering, "arrive", 1,
         compare_with(lowering, LLVMIntUGE, lowering->warp_thread, 1 << WARPGROUP_BITS));
}

void turn_take(Lowering *lowering) {
    meet(lowering, "sync", 0, (MlirValue){0});
    lowering->has_turn = true;
}

void turn_pass(Lowering *lowering) {
    if (lowering->has_turn)
        meet(lowering, "arrive", 1, (MlirValue){0});
    lowering->has_turn = false;
}

void turns_end(Lowering *lowering) {
    meet(lowering, "sync", 0,
         compare_with(lowering, LLVMIntULT, lowering->warp_thread, 1 << WARPGROUP_BITS));
}
