#include "base/heap.h"

void heap_push(Arena *arena, Heap *heap, double key, uint32_t item) {
    LIST_PUSH(arena, heap, (HeapEntry){0});
    int at = heap->count - 1;
    for (; at > 0 && heap->items[(at - 1) / 2].key > key; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = (HeapEntry){key, item};
}

HeapEntry heap_pop(Heap *heap) {
    HeapEntry least = heap->items[0], moved = heap->items[--heap->count];
    int at = 0;
    for (int child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        child += child + 1 < heap->count && heap->items[child + 1].key < heap->items[child].key;
        if (heap->items[child].key >= moved.key)
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = moved;
    return least;
}
