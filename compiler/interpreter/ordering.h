// Which accesses of different programs are ordered: the "happens before" of the memory model.
//
// A program's run is cut into *segments* wherever it acquires or releases. A segment has up to two
// parents, which happen before it. Segments are numbered as they are made, from 1, so parents have
// lower numbers; 0 stands for none. Vector clocks would cost the square of the grid when all the
// programs count on one counter. Here that costs a search, made only when two accesses conflict.
#pragma once

#include "base/heap.h"

#include <stdbool.h>

typedef struct {
    uint32_t parents[2];
    uint32_t reached; // by the search of this number
} Segment;

// Start with `Ordering ordering = {.arena = arena}`.
typedef struct {
    Arena *arena;
    LIST(Segment) segments;
    // The search, newest first, which goes on from one question to the next.
    uint32_t search, root;
    Heap frontier;
    int64_t visits;
} Ordering;

// A new segment after both.
uint32_t ordering_join(Ordering *ordering, uint32_t first, uint32_t second);
// Whether `earlier` is `later` or an ancestor of it.
bool ordering_holds(Ordering *ordering, uint32_t earlier, uint32_t later);
