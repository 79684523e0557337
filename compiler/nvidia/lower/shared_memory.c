// Allocates shared memory. A buffer lives from one point of the emitted code to another, and takes
// the first place that fits.
#include "compiler/nvidia/lower/instructions.h"

enum { SMALL_BUFFER_BYTES = 2048, LARGEST_TEMPORARY_BYTES = 32768 };

void proxy_fence(Lowering *lowering) {
    ptx_statement(lowering, "fence.proxy.async.shared::cta;");
}

// The end of a span that overlaps `wanted`, or 0.
static int obstacle(const Span *spans, int count, Span wanted) {
    for (int i = 0; i < count; i++)
        if (spans_overlap(spans[i], wanted))
            return spans[i].end;
    return 0;
}

static Span first_fit(const Lowering *lowering, int begin, int bytes, int alignment) {
    for (;;) {
        begin = (begin + alignment - 1) / alignment * alignment;
        Span span = {begin, begin + bytes};
        begin = obstacle(lowering->allocated.items, lowering->allocated.count, span);
        if (!begin)
            return span;
    }
}

Span shared_allocate(Lowering *lowering, int bytes, int alignment) {
    Span span = first_fit(lowering, 0, bytes, alignment);
    int busy = obstacle(lowering->just_freed.items, lowering->just_freed.count, span);
    // A little more memory is cheaper than a barrier.
    if (busy && busy - span.begin <= SMALL_BUFFER_BYTES && bytes <= SMALL_BUFFER_BYTES) {
        Span next = first_fit(lowering, busy, bytes, alignment);
        span = next.end <= lowering->plan->shared_goal ? next : span;
    }
    hazards_take(lowering, span);
    LIST_PUSH(lowering->arena, &lowering->allocated, span);
    lowering->shared_peak = span.end > lowering->shared_peak ? span.end : lowering->shared_peak;
    return span;
}

void shared_free(Lowering *lowering, Span span) {
    for (int i = 0; i < lowering->allocated.count; i++)
        if (lowering->allocated.items[i].begin == span.begin)
            lowering->allocated.items[i] = lowering->allocated.items[--lowering->allocated.count];
    LIST_PUSH(lowering->arena, &lowering->just_freed, span);
    hazards_free(lowering, span);
}

MlirValue shared_address(Lowering *lowering, int offset) {
    return int_add_constant(lowering, lowering->shared_base, offset);
}

int shared_budget(Lowering *lowering) {
    int bytes = 1 << 17;
    for (; bytes > SMALL_BUFFER_BYTES; bytes /= 2) {
        int end = first_fit(lowering, 0, bytes, LINE_BYTES).end;
        if (end <= lowering->shared_peak ||
            (bytes <= LARGEST_TEMPORARY_BYTES && end <= lowering->plan->shared_goal))
            break;
    }
    return bytes;
}
