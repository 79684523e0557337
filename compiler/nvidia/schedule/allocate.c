// Gives each buffer its place in shared memory: the first that is free when a step takes it.
//
// A buffer is freed in the block that took it, so one walk through the steps sees every pair that
// is alive at once.
#include "compiler/nvidia/schedule/schedule.h"

enum { SMALL_BUFFER_BYTES = 2048, LARGEST_SCRATCH_BYTES = 32768 };

// The end of a span that overlaps `wanted`, or 0.
static int obstacle(const Spans *spans, Span wanted) {
    for (int i = 0; i < spans->count; i++)
        if (spans_overlap(spans->items[i], wanted))
            return spans->items[i].end;
    return 0;
}

static Span first_fit(const SharedMemory *memory, int begin, int bytes, int alignment) {
    for (;;) {
        begin = (begin + alignment - 1) / alignment * alignment;
        Span span = {begin, begin + bytes};
        begin = obstacle(&memory->taken, span);
        if (!begin)
            return span;
    }
}

Span memory_find_place(const SharedMemory *memory, int bytes, int alignment) {
    Span span = first_fit(memory, 0, bytes, alignment);
    int busy = obstacle(&memory->just_freed, span);
    if (!busy || busy - span.begin > SMALL_BUFFER_BYTES || bytes > SMALL_BUFFER_BYTES)
        return span;
    // A little more memory is cheaper than a barrier.
    Span next = first_fit(memory, busy, bytes, alignment);
    return next.end <= memory->plan->shared_goal ? next : span;
}

void memory_take(SharedMemory *memory, Span span) {
    LIST_PUSH(memory->plan->arena, &memory->taken, span);
    memory->peak = span.end > memory->peak ? span.end : memory->peak;
}

void memory_free(SharedMemory *memory, Span span) {
    for (int i = 0; i < memory->taken.count; i++)
        if (memory->taken.items[i].begin == span.begin)
            memory->taken.items[i] = memory->taken.items[--memory->taken.count];
    LIST_PUSH(memory->plan->arena, &memory->just_freed, span);
}

int memory_scratch_budget(const SharedMemory *memory) {
    int bytes = 1 << 17;
    for (; bytes > SMALL_BUFFER_BYTES; bytes /= 2) {
        int end = first_fit(memory, 0, bytes, LINE_BYTES).end;
        if (end <= memory->peak ||
            (bytes <= LARGEST_SCRATCH_BYTES && end <= memory->plan->shared_goal))
            break;
    }
    return bytes;
}

static void place(SharedMemory *memory, SharedBuffer *buffer) {
    buffer->span = memory_find_place(memory, buffer->bytes, buffer->alignment);
    memory_take(memory, buffer->span);
}

static void allocate_steps(SharedMemory *memory, const Steps *steps) {
    for (int i = 0; i < steps->count; i++) {
        const Step *step = steps->items[i];
        if (step->kind == STEP_BARRIER || step->kind == STEP_WAIT_TILES ||
            step->kind == STEP_WAIT_COPIES)
            memory->just_freed.count = 0;
        for (int j = 0; j < step->buffers.count; j++) {
            if (step_frees(step))
                memory_free(memory, step->buffers.items[j]->span);
            else
                place(memory, step->buffers.items[j]);
        }
        for (int j = 0; j < COUNT_OF(step->blocks); j++)
            allocate_steps(memory, &step->blocks[j]);
    }
}

void allocate_buffers(ScheduledKernel *kernel) {
    SharedMemory memory = {.plan = kernel->plan};
    for (int i = 0; i < kernel->initial_count; i++)
        place(&memory, kernel->buffers.items[i]);
    allocate_steps(&memory, &kernel->consumers);
    kernel->shared_bytes = memory.peak;
}
