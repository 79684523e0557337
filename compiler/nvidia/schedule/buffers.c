// The buffers that a schedule needs, and their sizes.
#include "compiler/nvidia/schedule/schedule.h"

static SharedBuffer *add_buffer(ScheduledKernel *kernel, const char *content, int bytes,
                                int alignment) {
    Arena *arena = kernel->plan->arena;
    SharedBuffer *buffer = ARENA_NEW(arena, SharedBuffer);
    *buffer = (SharedBuffer){
        .index = kernel->buffers.count, .content = content, .bytes = bytes, .alignment = alignment};
    LIST_PUSH(arena, &kernel->buffers, buffer);
    return buffer;
}

static SharedBuffer *add_stages(ScheduledKernel *kernel, const StageBuffer *stages) {
    return add_buffer(kernel, "stages", stages->stages * stages->stage_bytes, STAGE_ALIGNMENT);
}

SharedBuffer *add_mbarrier_buffer(ScheduledKernel *kernel, int count) {
    return add_buffer(kernel, "mbarriers", count * MBARRIER_BYTES, MBARRIER_BYTES);
}

SharedBuffer *add_tile_buffer(ScheduledKernel *kernel, const SharedLayout *layout) {
    return add_buffer(kernel, "tile", layout->bytes, shared_alignment(layout));
}

// The producer's stages come first, so they keep their indices, and
// mbarriers last, so that nothing needs padding.
void add_role_buffers(ScheduledKernel *kernel) {
    const Plan *plan = kernel->plan;
    for (int i = 0; i < plan->stage_buffers.count; i++)
        add_stages(kernel, plan->stage_buffers.items[i]);
    if (plan->tma_stores.count)
        kernel->epilogue = add_buffer(kernel, "TMA stores",
                                      plan->tma_store_bytes << (plan->thread_bits - WARPGROUP_BITS),
                                      STAGE_ALIGNMENT);
    for (int i = 0; i < plan->stage_buffers.count; i++)
        kernel->mbarriers[i] =
            add_mbarrier_buffer(kernel, 2 * plan->stage_buffers.items[i]->stages);
    if (plan->has_storer)
        kernel->epilogue_mbarriers =
            add_mbarrier_buffer(kernel, 2 << (plan->thread_bits - WARPGROUP_BITS));
}

SharedBuffers add_loop_buffers(ScheduledKernel *kernel, const LoopPlan *loop) {
    SharedBuffers own = {0};
    for (int i = 0; i < loop->load_groups.count; i++) {
        const LoadGroup *group = loop->load_groups.items[i];
        kernel->stages[group->index] = loop->has_producer
                                           ? kernel->buffers.items[group->buffer->index]
                                           : add_stages(kernel, group->buffer);
        if (!loop->has_producer)
            LIST_PUSH(kernel->plan->arena, &own, kernel->stages[group->index]);
    }
    return own;
}
