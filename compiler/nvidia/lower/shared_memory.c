// Allocates shared memory, and places the barriers that keep its users apart.
//
// A buffer lives from one point of the emitted code to another. Freeing it means only that this
// thread is done, so the memory is handed out again either after a barrier that came anyway, or
// with a new one. Global memory gets the same treatment: a program's statements take effect in
// order, even when different threads carry them out.
#include "compiler/nvidia/lower/instructions.h"

#include <limits.h>

enum { SMALL_BUFFER_BYTES = 2048, LARGEST_TEMPORARY_BYTES = 32768 };

void consumer_barrier(Lowering *lowering) {
    int threads = 1 << lowering->plan->thread_bits;
    turn_pass(lowering); // or the other warpgroup would never come
    lowering_note(lowering, "barrier");
    if (threads == WARP_THREADS)
        warp_barrier(lowering);
    else if (lowering->plan->has_producer)
        ptx_statement(lowering, arena_format(lowering->arena, "bar.sync %d, %d;", BARRIER_CONSUMERS,
                                             threads));
    else
        ptx_statement(lowering, "bar.sync 0;");
    lowering->last_barrier = (LastBarrier){lowering->freed.count, lowering->accesses.count};
}

void warp_barrier(Lowering *lowering) {
    ptx_statement(lowering, "bar.warp.sync -1;");
}

// The end of a span that overlaps `wanted`, or 0.
static int obstacle(const Span *spans, int count, Span wanted) {
    for (int i = 0; i < count; i++)
        if (spans[i].begin < wanted.end && wanted.begin < spans[i].end)
            return spans[i].end;
    return 0;
}

static int recently_freed(const Lowering *lowering, Span wanted) {
    int recent = lowering->freed.count - lowering->last_barrier.freed;
    return recent ? obstacle(lowering->freed.items + lowering->last_barrier.freed, recent, wanted)
                  : 0;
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

void shared_free_after_wgmma(Lowering *lowering, Span span) {
    if (lowering->wgmma_groups.count)
        LIST_PUSH(lowering->arena, &lowering->read_by_wgmma, span);
    else
        shared_free(lowering, span);
}

void shared_free_retired(Lowering *lowering) {
    while (lowering->read_by_wgmma.count)
        shared_free(lowering, lowering->read_by_wgmma.items[--lowering->read_by_wgmma.count]);
}

// Waiting is cheaper than more memory, which could cost occupancy.
static void reclaim(Lowering *lowering) {
    if (lowering->read_by_wgmma.count)
        wgmma_wait_groups(lowering, 0);
}

Span shared_allocate(Lowering *lowering, int bytes, int alignment) {
    reclaim(lowering);
    Span span = first_fit(lowering, 0, bytes, alignment);
    int busy = recently_freed(lowering, span);
    // A little more memory is cheaper than a barrier.
    if (busy && busy - span.begin <= SMALL_BUFFER_BYTES && bytes <= SMALL_BUFFER_BYTES) {
        Span next = first_fit(lowering, busy, bytes, alignment);
        span = next.end <= lowering->plan->shared_goal ? next : span;
    }
    if (recently_freed(lowering, span))
        consumer_barrier(lowering);
    LIST_PUSH(lowering->arena, &lowering->allocated, span);
    lowering->shared_peak = span.end > lowering->shared_peak ? span.end : lowering->shared_peak;
    return span;
}

void shared_free(Lowering *lowering, Span span) {
    for (int i = 0; i < lowering->allocated.count; i++)
        if (lowering->allocated.items[i].begin == span.begin)
            lowering->allocated.items[i] = lowering->allocated.items[--lowering->allocated.count];
    LIST_PUSH(lowering->arena, &lowering->freed, span);
}

MlirValue shared_address(Lowering *lowering, int offset) {
    return int_add_constant(lowering, lowering->shared_base, offset);
}

int shared_budget(Lowering *lowering) {
    reclaim(lowering);
    int bytes = 1 << 17;
    for (; bytes > SMALL_BUFFER_BYTES; bytes /= 2) {
        int end = first_fit(lowering, 0, bytes, LINE_BYTES).end;
        if (end <= lowering->shared_peak ||
            (bytes <= LARGEST_TEMPORARY_BYTES && end <= lowering->plan->shared_goal))
            break;
    }
    return bytes;
}

static bool must_follow(const Plan *plan, const GlobalAccess *later, const GlobalAccess *earlier) {
    IrOpcode first = earlier->op->code;
    IrOpcode second = later->op->code;
    if (!(plan_of(plan, later->op->operands[0])->roots &
          plan_of(plan, earlier->op->operands[0])->roots) ||
        (first == IR_LOAD && second == IR_LOAD) || later->op == earlier->op)
        return false;
    // One thread's own accesses are in order. But where several threads hold an element, all of
    // them load it, and only the first stores it.
    bool same_thread = later->pointers && later->pointers == earlier->pointers &&
                       linear_equal(&later->layout.threads, &earlier->layout.threads);
    bool only_owners = first != IR_LOAD && second != IR_LOAD;
    return !(same_thread && (only_owners || !linear_ignored(&later->layout.threads)));
}

void order_global_access(Lowering *lowering, const IrOp *op, const Layout *layout) {
    GlobalAccess access =
        layout ? (GlobalAccess){op, op->operands[0], *layout} : (GlobalAccess){.op = op};
    if (!(plan_of(lowering->plan, op->operands[0])->roots & lowering->plan->written_roots))
        return;
    for (int i = lowering->last_barrier.accesses; i < lowering->accesses.count; i++)
        if (must_follow(lowering->plan, &access, &lowering->accesses.items[i]))
            consumer_barrier(lowering);
    LIST_PUSH(lowering->arena, &lowering->accesses, access);
}

void hazards_enter_loop(Lowering *lowering, const IrOp *loop) {
    LIST_PUSH(lowering->arena, &lowering->freed, ((Span){0, INT_MAX}));
    for (int i = 0; loop && i < loop->block_count; i++)
        IR_WALK (op, loop->blocks[i])
            if (touches_memory(op))
                LIST_PUSH(lowering->arena, &lowering->accesses, ((GlobalAccess){.op = op}));
}
