// A priority queue of numbers.
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef struct {
    double key;
    uint32_t item;
} HeapEntry;

// Zeroed means empty. `items[0]` has the least key.
typedef LIST(HeapEntry) Heap;

void heap_push(Arena *arena, Heap *heap, double key, uint32_t item);
HeapEntry heap_pop(Heap *heap); // of one that is not empty
