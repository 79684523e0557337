// What the consumers do in a pipelined loop: wait for a stage, use it, release it, and take turns.
#include "compiler/nvidia/lower/instructions.h"

void pipeline_begin(Lowering *lowering, const LoopPlan *loop) {
    for (int i = 0; i < loop->load_groups.count; i++)
        lowering->load_groups[loop->load_groups.items[i]->index].held =
            variable_create(lowering, int_constant(lowering, 0));
}

void pipeline_wait(Lowering *lowering, const Step *step) {
    const PipelineStage *stage = stage_take(lowering, step->group);
    mbarrier_wait(lowering, stage->full, stage->parity);
    if (step->is_fenced)
        cp_async_fence(lowering);
}

void pipeline_read(Lowering *lowering, const Step *step) {
    const PipelinedLoad *load = step->load;
    const IrValue *value = load->op->results[0];
    uint32_t live = load->shared.inner | load->shared.outer;
    const PipelineStage *stage = &lowering->load_groups[step->group->index].stage;
    MlirValue start = stage->address;
    if (load->is_batched)
        start =
            int_add(lowering, start, batched_offset(lowering, load, stage->number, stage->parity));
    SharedTile shared = {&load->shared, int_add_constant(lowering, start, load->offset)};
    if (!load->is_vector) {
        lowering->bindings[value->id] =
            (Binding){.dead = index_bits(value->type) & ~live, .shared = shared};
        return;
    }
    Layout layout = layout_restrict(&plan_of(lowering->plan, value)->layout, live);
    Tile *tile = shared_reader(lowering, shared, value->type, &layout);
    tile_hold(lowering, tile);
    if (has_other(load->op)) {
        Tile *mask = tile_of(lowering, ir_memory_mask(load->op), &layout);
        Tile *other = tile_of(lowering, load->op->operands[2], &layout);
        FOR_EACH_SUBSET (index, layout.registers)
            *tile_slot(tile, index) =
                emit_select(lowering->emitter, tile_get(lowering, mask, index),
                            *tile_slot(tile, index), tile_get(lowering, other, index));
    }
    value_define(lowering, value, tile);
}

void pipeline_hold(Lowering *lowering, const Step *step) {
    const LoadGroupState *state = &lowering->load_groups[step->group->index];
    variable_set(lowering, state->held, state->stage.empty);
}

void pipeline_release(Lowering *lowering, const Step *step) {
    const LoadGroupState *state = &lowering->load_groups[step->group->index];
    stage_release(lowering,
                  step->is_late ? variable_get(lowering, state->held) : state->stage.empty);
}

static MlirValue own_warpgroup(const Lowering *lowering) {
    return int_op_constant(lowering, "llvm.lshr", lowering->warp_thread, WARPGROUP_BITS);
}

// Whether any thread of this warpgroup holds a true element, in a form that ptxas knows is uniform.
static MlirValue any_in_warpgroup(Lowering *lowering, const IrValue *mask) {
    Tile *tile = lowering->bindings[mask->id].home;
    MlirValue own = tile_get(lowering, tile, 0), any;
    FOR_EACH_SUBSET (index, tile->layout.registers)
        own = emit_binary(lowering->emitter, "llvm.or", own, tile_get(lowering, tile, index));
    Ptx ptx = {.lowering = lowering};
    ptx_outputs(&ptx, emit_dtype(lowering->emitter, DTYPE_BOOL), 1);
    ptx_input(&ptx, int_add_constant(lowering, own_warpgroup(lowering), BARRIER_WARPGROUPS));
    ptx_finish(&ptx, &any, "bar.red.or.pred $0, $1, %d, %s; vote.sync.any.pred $0, $0, -1;",
               1 << WARPGROUP_BITS, ptx_input(&ptx, own));
    return any;
}

MlirValue pipeline_skip(Lowering *lowering, const LoopPlan *loop) {
    Emitter *emitter = lowering->emitter;
    const IrOp *op = loop->op;
    MlirValue first = scalar_of(lowering, op->operands[0]), index;
    MlirValue limit = scalar_of(lowering, op->operands[1]);
    MlirValue is_needed = any_in_warpgroup(lowering, loop->stored_rows);
    MlirValue first_skipped = emit_select(emitter, is_needed, limit, first);
    EmitLoop *skipping = emit_loop_begin(emitter, &first_skipped, 1, &index);
    value_define_scalar(lowering, op->blocks[0]->arguments[0], index);
    emit_loop_test(emitter, skipping, loop_continues(lowering, op));
    ptx_statement(lowering, ".pragma \"nounroll\";");
    for (int i = 0; i < loop->load_groups.count; i++) {
        const PipelineStage *stage = stage_take(lowering, loop->load_groups.items[i]);
        mbarrier_wait(lowering, stage->full, stage->parity);
        stage_release(lowering, stage->empty);
    }
    MlirValue next = int_add(lowering, index, scalar_of(lowering, op->operands[2]));
    emit_loop_end(emitter, skipping, &next);
    return emit_select(emitter, is_needed, first, limit);
}

// Turns. Each warpgroup waits at a named barrier of its own, at which the other arrives. There is
// one turn for the whole kernel: the first warpgroup is given it at the start, and takes it at the
// end.

static void turn_barrier(Lowering *lowering, const char *verb, MlirValue warpgroup) {
    Ptx ptx = {.lowering = lowering};
    ptx_finish(&ptx, NULL, "bar.%s %s, %d;", verb,
               ptx_input(&ptx, int_add_constant(lowering, warpgroup, BARRIER_TURNS)),
               2 << WARPGROUP_BITS);
}

void turn_take(Lowering *lowering) {
    turn_barrier(lowering, "sync", own_warpgroup(lowering));
    lowering->has_turn = true;
}

void turn_pass(Lowering *lowering) {
    if (lowering->has_turn)
        turn_barrier(lowering, "arrive",
                     int_op_constant(lowering, "llvm.xor", own_warpgroup(lowering), 1));
    lowering->has_turn = false;
}

static void first_barrier_in(Lowering *lowering, int warpgroup, const char *verb) {
    if (!lowering->plan->takes_turns || lowering->failed)
        return;
    EmitBranch *branch =
        emit_if(lowering->emitter,
                int_compare_constant(lowering, LLVMIntEQ, own_warpgroup(lowering), warpgroup));
    turn_barrier(lowering, verb, int_constant(lowering, 0));
    emit_end_if(lowering->emitter, branch, NULL, 0, NULL);
}

void turns_begin(Lowering *lowering) {
    first_barrier_in(lowering, 1, "arrive");
}

void turns_end(Lowering *lowering) {
    first_barrier_in(lowering, 0, "sync");
}
