// What the two blocks of a cluster need to know of each other. plan/pairs.c has the idea.
//
// Programs 2n and 2n + 1 run side by side. The last of an odd number has no partner: it shares
// nothing, and its warps arrive twice at their own barriers.
#include "compiler/nvidia/lower/instructions.h"

static MlirValue pair_rank(const Lowering *lowering) {
    return with_constant(lowering, "llvm.and", special_register(lowering, "ctaid.x"), 1);
}

void pair_barrier(Lowering *lowering) {
    ptx_statement(lowering, "barrier.cluster.arrive;");
    ptx_statement(lowering, "barrier.cluster.wait;");
}

void pair_begin_program(Lowering *lowering, MlirValue number, MlirValue total) {
    Emitter *emitter = lowering->emitter;
    MlirValue other = with_constant(lowering, "llvm.xor", number, 1);
    lowering->has_partner = emit_compare_integers(emitter, LLVMIntULT, other, total);
    if (!lowering->is_producer)
        return;
    Lowering partner = *lowering;
    partner.bindings = bindings_copy(lowering);
    select_program(&partner, emit_select(emitter, lowering->has_partner, other, number));
    scope_open(&partner);
    for (const IrOp *op = lowering->plan->function->body->first; op; op = op->next) {
        bool wanted = false;
        for (int i = 0; !op->block_count && i < op->result_count; i++)
            wanted |= plan_of(lowering->plan, op->results[i])->for_partner;
        if (wanted)
            gpu_lower_op(&partner, op);
    }
    lowering->failed |= partner.failed;
    lowering->partner = arena_copy(lowering->arena, &partner, sizeof partner);
}

static MlirValue keys_agree(Lowering *lowering, const RingLoad *load) {
    MlirValue shares = lowering->has_partner;
    for (int i = 0; i < load->keys.count; i++)
        shares = both(lowering, shares,
                      emit_compare_integers(lowering->emitter, LLVMIntEQ,
                                            scalar_of(lowering, load->keys.items[i]),
                                            scalar_of(lowering->partner, load->keys.items[i])));
    return shares;
}

// The two producers take turns at the boxes that they share.
Sharing pair_sharing(Lowering *lowering, const RingLoad *load, MlirValue slot) {
    Emitter *emitter = lowering->emitter;
    MlirValue shares = keys_agree(lowering, load), rank = pair_rank(lowering);
    MlirValue blocks =
        emit_select(emitter, shares, word(lowering, 3), plus_constant(lowering, rank, 1));
    MlirValue turn = with_constant(lowering, "llvm.and", plus(lowering, slot, rank), 1);
    MlirValue skipped = emit_select(emitter, shares, turn, word(lowering, -1));
    return (Sharing){emit_convert(emitter, "llvm.trunc", blocks, emit_integer_type(emitter, 16)),
                     skipped};
}

MlirValue pair_fetches(Lowering *lowering, const Sharing *sharing, MlirValue number) {
    if (!sharing->blocks.ptr)
        return sharing->blocks;
    return emit_compare_integers(lowering->emitter, LLVMIntNE, sharing->skipped,
                                 with_constant(lowering, "llvm.and", number, 1));
}

MlirValue pair_barrier_of_lane(Lowering *lowering, MlirValue mbarrier, MlirValue lane) {
    MlirValue flip = emit_select(lowering->emitter, lowering->has_partner,
                                 with_constant(lowering, "llvm.and", lane, 1), word(lowering, 0));
    MlirValue rank = emit_binary(lowering->emitter, "llvm.xor", pair_rank(lowering), flip);
    MlirValue address;
    Ptx ptx = {.lowering = lowering, .is_pure = true};
    ptx_outputs(&ptx, word_type(lowering), 1);
    ptx_inputs(&ptx, (MlirValue[]){mbarrier, rank}, 2);
    ptx_finish(&ptx, &address, "mapa.shared::cluster.u32 $0, $1, $2;");
    return address;
}
