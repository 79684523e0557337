// `tl.atomic_add` acquires and releases by default, which costs a barrier and a fence. A program
// can only notice that by reading what another has released. So in a kernel that reads nothing in
// that way, the sums of tiles of floats, which are no flags for other kernels either, are relaxed.
#include "compiler/nvidia/rewrite/rewrite.h"

void rewrite_relax_sums(IrFunction *function) {
    IR_WALK (op, function->body) {
        if (op->attributes.is_volatile || op->code == IR_COMPARE_AND_SWAP || op->code == IR_WHILE)
            return;
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i]->op && op->operands[i]->op->code == IR_ATOMIC)
                return;
    }
    IR_WALK (op, function->body) {
        if (op->code != IR_ATOMIC || op->attributes.atomic != IR_ATOMIC_ADD)
            continue;
        IrType type = op->operands[1]->type;
        if (type.rank && dtype_is_float(type.dtype) && op->attributes.scope != IR_SCOPE_SYSTEM)
            op->attributes.memory_order = IR_RELAXED;
    }
}
