// What the consumers do in a pipelined loop: wait for a stage, use it, release it, and take turns.
#include "compiler/nvidia/lower/instructions.h"

void pipeline_begin(Lowering *lowering, const LoopPlan *loop) {
    for (int i = 0; i < loop->load_groups.count; i++)
        lowering->load_groups[loop->load_groups.items[i]->index].held =
            variable_create(lowering, int_constant(lowering, 0));
}

void pipeline_resume_wgmma(Lowering *lowering, const LoopPlan *loop, Tile *result) {
    WgmmaGroup wgmma_group = {.result = result, .dot = loop->in_flight_dot};
    for (int i = 0; i < loop->load_groups.count; i++) {
        const LoadGroup *group = loop->load_groups.items[i];
        if (is_released_late(lowering->plan, loop, group))
            LIST_PUSH(
                lowering->arena, &wgmma_group.releases,
                ((StageRelease){group,
                                variable_get(lowering, lowering->load_groups[group->index].held)}));
    }
    result->in_flight = true;
    LIST_PUSH(lowering->arena, &lowering->wgmma_groups, wgmma_group);
}

void pipeline_wait(Lowering *lowering, const Step *step) {
    const PipelineStage *stage = stage_take(lowering, step->group);
    mbarrier_wait(lowering, stage->full, stage->parity);
    if (step->is_fenced)
        ptx_statement(lowering, "fence.proxy.async.shared::cta;");
}

void pipeline_read(Lowering *lowering, const Step *step) {
    const PipelinedLoad *load = step->load;
    const IrValue *value = load->op->results[0];
    uint32_t live = load->shared.inner | load->shared.outer;
    SharedTile shared = {&load->shared,
                         int_add_constant(lowering,
                                          lowering->load_groups[step->group->index].stage.address,
                                          load->offset)};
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

static WgmmaGroup *newest_reader(Lowering *lowering, const LoadGroup *group) {
    for (int i = lowering->wgmma_groups.count - 1; i >= 0; i--)
        if (dot_reads_group(lowering->plan, lowering->wgmma_groups.items[i].dot, group))
            return &lowering->wgmma_groups.items[i];
    return NULL;
}

void pipeline_release(Lowering *lowering, const Step *step) {
    const LoadGroupState *state = &lowering->load_groups[step->group->index];
    if (step->is_fenced)
        ptx_statement(lowering, "fence.proxy.async.shared::cta;");
    WgmmaGroup *reader = newest_reader(lowering, step->group);
    if (step->is_late)
        variable_set(lowering, state->held, state->stage.empty);
    else if (reader)
        LIST_PUSH(lowering->arena, &reader->releases,
                  ((StageRelease){step->group, state->stage.empty}));
    else
        stage_release(lowering, state->stage.empty);
}

// Turns. Each warpgroup waits at a named barrier of its own, at which the other arrives. There is
// one turn for the whole kernel: the first warpgroup is given it at the start, and takes it at the
// end.

static MlirValue own_warpgroup(const Lowering *lowering) {
    return int_op_constant(lowering, "llvm.lshr", lowering->warp_thread, WARPGROUP_BITS);
}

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
