// TMA multicast between the two blocks of a cluster. plan/multicast.c has the idea.
//
// Programs 2n and 2n + 1 run side by side. The last of an odd number has no peer: it multicasts
// nothing, and its warps arrive twice at their own mbarriers.
#include "compiler/nvidia/lower/instructions.h"

static MlirValue cluster_rank(const Lowering *lowering) {
    return int_op_constant(lowering, "llvm.and", special_register(lowering, "ctaid.x"), 1);
}

void cluster_barrier(Lowering *lowering) {
    ptx_statement(lowering, "barrier.cluster.arrive;");
    ptx_statement(lowering, "barrier.cluster.wait;");
}

void cluster_begin_program(Lowering *lowering, MlirValue number, MlirValue total) {
    Emitter *emitter = lowering->emitter;
    MlirValue other = int_op_constant(lowering, "llvm.xor", number, 1);
    lowering->has_peer = emit_compare_integers(emitter, LLVMIntULT, other, total);
    if (!lowering->is_producer)
        return;
    Lowering peer = *lowering;
    peer.bindings = bindings_copy(lowering);
    select_program(&peer, emit_select(emitter, lowering->has_peer, other, number));
    scope_open(&peer);
    for (const IrOp *op = lowering->plan->function->body->first; op; op = op->next) {
        bool wanted = false;
        for (int i = 0; !op->block_count && i < op->result_count; i++)
            wanted |= plan_of(lowering->plan, op->results[i])->for_peer;
        if (wanted)
            gpu_lower_op(&peer, op);
    }
    lowering->failed |= peer.failed;
    lowering->peer = arena_copy(lowering->arena, &peer, sizeof peer);
}

static MlirValue keys_agree(Lowering *lowering, const PipelinedLoad *load) {
    MlirValue shares = lowering->has_peer;
    for (int i = 0; i < load->keys.count; i++)
        shares =
            predicate_and(lowering, shares,
                          emit_compare_integers(lowering->emitter, LLVMIntEQ,
                                                scalar_of(lowering, load->keys.items[i]),
                                                scalar_of(lowering->peer, load->keys.items[i])));
    return shares;
}

// The two producers take turns to issue the multicast loads.
Multicast multicast_of(Lowering *lowering, const PipelinedLoad *load, MlirValue stage) {
    Emitter *emitter = lowering->emitter;
    MlirValue shares = keys_agree(lowering, load), rank = cluster_rank(lowering);
    MlirValue blocks = emit_select(emitter, shares, int_constant(lowering, 3),
                                   int_add_constant(lowering, rank, 1));
    MlirValue turn = int_op_constant(lowering, "llvm.and", int_add(lowering, stage, rank), 1);
    MlirValue skipped = emit_select(emitter, shares, turn, int_constant(lowering, -1));
    return (Multicast){emit_convert(emitter, "llvm.trunc", blocks, emit_integer_type(emitter, 16)),
                       skipped};
}

MlirValue multicast_issues(Lowering *lowering, const Multicast *multicast, MlirValue number) {
    if (!multicast->blocks.ptr)
        return multicast->blocks;
    return emit_compare_integers(lowering->emitter, LLVMIntNE, multicast->skipped,
                                 int_op_constant(lowering, "llvm.and", number, 1));
}

MlirValue cluster_mbarrier_of_lane(Lowering *lowering, MlirValue mbarrier, MlirValue lane) {
    MlirValue flip =
        emit_select(lowering->emitter, lowering->has_peer,
                    int_op_constant(lowering, "llvm.and", lane, 1), int_constant(lowering, 0));
    MlirValue rank = emit_binary(lowering->emitter, "llvm.xor", cluster_rank(lowering), flip);
    MlirValue address;
    Ptx ptx = {.lowering = lowering, .is_pure = true};
    ptx_outputs(&ptx, word_type(lowering), 1);
    ptx_inputs(&ptx, (MlirValue[]){mbarrier, rank}, 2);
    ptx_finish(&ptx, &address, "mapa.shared::cluster.u32 $0, $1, $2;");
    return address;
}
