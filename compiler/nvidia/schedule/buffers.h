// Shared memory: the schedule's buffers, and the allocator that places them and lowering's scratch.
#pragma once

#include "compiler/nvidia/plan/plan.h"

enum { MBARRIER_BYTES = 8 };

typedef struct {
    int begin;
    int end;
} Span;
typedef LIST(Span) Spans;

static inline bool spans_overlap(Span left, Span right) {
    return left.begin < right.end && right.begin < left.end;
}

// It lives from the step that takes it, or from the kernel's start, until a step frees it.
typedef struct {
    int index;
    const char *content;
    int bytes;
    int alignment;
    Span span; // once allocated
} SharedBuffer;
typedef LIST(SharedBuffer *) SharedBuffers;

// What is in use at one point of the consumers' steps.
typedef struct {
    const Plan *plan;
    Spans taken;
    Spans just_freed; // since the last barrier, so other threads may not be done with it
    int peak;
} SharedMemory;

Span memory_find_place(const SharedMemory *memory, int bytes, int alignment);
void memory_take(SharedMemory *memory, Span span);
void memory_free(SharedMemory *memory, Span span);
// The size up to which scratch memory costs no occupancy.
int memory_scratch_budget(const SharedMemory *memory);
