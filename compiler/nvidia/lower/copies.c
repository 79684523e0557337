// Fills rings with cp.async, several iterations ahead of the loop.
//
// The copier walks the loop on its own: it has its own index and its own copies of the carried
// scalars that addresses depend on, and emits the body's address computations again for them.
#include "compiler/mlir/elementwise.h"
#include "compiler/nvidia/lower/instructions.h"

struct Copier {
    const LoopPlan *loop;
    const Span *rings;
    MlirValue slot;       // a variable
    MlirValue *variables; // the index, then each of `ahead_carried`
};

static IrValue *copied_argument(const LoopPlan *loop, int i) {
    return loop->op->blocks[0]->arguments[i ? 1 + loop->ahead_carried.items[i - 1] : 0];
}

static void copy_tile(Lowering *lowering, const RingLoad *load, MlirValue slot_address) {
    MemoryShape shape = memory_shape(lowering->plan, load->op);
    // Small tiles keep whole vectors, and leave some threads idle.
    LinearMap order = memory_order(load->op->operands[0]->type, shape.inner, shape.live);
    int thread_bits = lowering->plan->thread_bits;
    while (order.count < bits_log2(shape.width) + thread_bits)
        linear_push(&order, 0);
    Layout layout = layout_blocked(&order, shape.width, thread_bits);
    Accessor accessor = accessor_create(lowering, load->op, &layout);
    int bytes = accessor.bytes;
    SharedTile shared = {&load->shared, plus_constant(lowering, slot_address, load->offset)};
    FOR_EACH_SUBSET (index, accessor.repeats) {
        MlirValue size = accessor_wanted_bytes(lowering, &accessor, index, false);
        Ptx ptx = {.lowering = lowering};
        const char *guard = ptx_guard(&ptx, is_owner(lowering, &layout));
        const char *target = shared_operand(&ptx, shared, &layout.threads, index);
        const char *source = ptx_input(&ptx, accessor_address(lowering, &accessor, index));
        ptx_finish(&ptx, NULL, "%scp.async.%s.shared.global %s, [%s], %d%s%s;", guard,
                   bytes == CHUNK_BYTES ? "cg" : "ca", target, source, bytes, size.ptr ? ", " : "",
                   size.ptr ? ptx_input(&ptx, size) : "");
    }
}

static void copy_iteration(Lowering *lowering, const Copier *copier, MlirValue slot) {
    const LoopPlan *loop = copier->loop;
    for (int i = 0; i < loop->ahead.count; i++)
        gpu_lower_op(lowering, loop->ahead.items[i]);
    for (int i = 0; i < loop->channels.count; i++) {
        const Channel *channel = loop->channels.items[i];
        MlirValue address =
            plus(lowering, shared_address(lowering, copier->rings[i].begin),
                 with_constant(lowering, "llvm.mul", slot, channel->ring->slot_bytes));
        for (int j = 0; j < channel->loads.count; j++)
            copy_tile(lowering, channel->loads.items[j], address);
    }
    for (int i = 0; i <= loop->ahead_carried.count; i++) {
        MlirValue next =
            i ? scalar_of(lowering,
                          loop->op->blocks[0]->last->operands[loop->ahead_carried.items[i - 1]])
              : plus(lowering, scalar_of(lowering, copied_argument(loop, 0)),
                     scalar_of(lowering, loop->op->operands[2]));
        emit_store(lowering->emitter, next, copier->variables[i], 8);
    }
}

// Past the end of the loop a group is still committed, empty, so that counting them stays simple.
void copier_issue(Lowering *lowering, Copier *copier) {
    Emitter *emitter = lowering->emitter;
    const LoopPlan *loop = copier->loop;
    Binding *outer = lowering->bindings;
    Settled settled = lowering->settled;
    lowering->bindings = bindings_copy(lowering);
    for (int i = 0; i <= loop->ahead_carried.count; i++) {
        const IrValue *argument = copied_argument(loop, i);
        define_scalar(lowering, argument,
                      emit_load(emitter, elementwise_type(emitter, argument->type, 1),
                                copier->variables[i], 8));
    }
    MlirValue slot = variable_get(lowering, copier->slot);
    variable_set(lowering, copier->slot,
                 next_slot(lowering, slot, loop->channels.items[0]->ring->slots));
    EmitBranch *branch = emit_if(emitter, loop_continues(lowering, loop->op));
    scope_open(lowering);
    copy_iteration(lowering, copier, slot);
    scope_close(lowering);
    emit_end_if(emitter, branch, NULL, 0, NULL);
    ptx_statement(lowering, "cp.async.commit_group;");
    lowering->bindings = outer;
    lowering->settled = settled;
}

Copier *copier_begin(Lowering *lowering, const LoopPlan *loop, const Span *rings) {
    Emitter *emitter = lowering->emitter;
    Copier *copier = ARENA_NEW(lowering->arena, Copier);
    *copier = (Copier){loop, rings, variable_create(lowering, word(lowering, 0)),
                       ARENA_ARRAY(lowering->arena, MlirValue, 1 + loop->ahead_carried.count)};
    for (int i = 0; i <= loop->ahead_carried.count; i++) {
        const IrValue *initial = loop->op->operands[i ? 3 + loop->ahead_carried.items[i - 1] : 0];
        copier->variables[i] = emit_stack_bytes(emitter, 8, 8);
        emit_store(emitter, scalar_of(lowering, initial), copier->variables[i], 8);
    }
    if (lowering->accesses.count > lowering->settled.accesses)
        barrier(lowering);
    EmitLoop *prologue = emit_loop_begin(emitter, NULL, 0, NULL);
    hazards_enter_loop(lowering, NULL);
    emit_loop_test(emitter, prologue,
                   compare_with(lowering, LLVMIntULT, variable_get(lowering, copier->slot),
                                loop->channels.items[0]->ring->slots - 1));
    copier_issue(lowering, copier);
    emit_loop_end(emitter, prologue, NULL);
    return copier;
}
