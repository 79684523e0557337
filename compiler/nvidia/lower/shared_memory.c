// Follows which shared memory is taken: by the schedule's buffers, and in the gaps between them by
// the scratch memory of one step.
#include "compiler/nvidia/lower/instructions.h"

void proxy_fence(Lowering *lowering) {
    ptx_statement(lowering, "fence.proxy.async.shared::cta;");
}

static void take(Lowering *lowering, Span span) {
    hazards_take(lowering, span);
    memory_take(&lowering->shared, span);
}

MlirValue buffer_take(Lowering *lowering, const SharedBuffer *buffer) {
    take(lowering, buffer->span);
    return shared_address(lowering, buffer->span.begin);
}

void buffers_free(Lowering *lowering, const Step *step) {
    for (int i = 0; i < step->buffers.count; i++)
        shared_free(lowering, step->buffers.items[i]->span);
}

Span scratch_take(Lowering *lowering, int bytes, int alignment) {
    Span span = memory_find_place(&lowering->shared, bytes, alignment);
    lowering_note(lowering,
                  arena_format(lowering->arena, "scratch [%d, %d)", span.begin, span.end));
    take(lowering, span);
    return span;
}

void shared_free(Lowering *lowering, Span span) {
    memory_free(&lowering->shared, span);
    hazards_free(lowering, span);
}

MlirValue shared_address(const Lowering *lowering, int offset) {
    return int_add_constant(lowering, lowering->shared_base, offset);
}
