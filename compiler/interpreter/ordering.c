#include "compiler/interpreter/ordering.h"

uint32_t ordering_join(Ordering *ordering, uint32_t first, uint32_t second) {
    if (!ordering->segments.count)
        LIST_PUSH(ordering->arena, &ordering->segments, (Segment){0});
    LIST_PUSH(ordering->arena, &ordering->segments, (Segment){.parents = {first, second}});
    return (uint32_t)ordering->segments.count - 1;
}

static void reach(Ordering *ordering, uint32_t segment) {
    if (!segment || ordering->segments.items[segment].reached == ordering->search)
        return;
    ordering->segments.items[segment].reached = ordering->search;
    ordering->visits++;
    heap_push(ordering->arena, &ordering->frontier, -(double)segment, segment);
}

bool ordering_holds(Ordering *ordering, uint32_t earlier, uint32_t later) {
    if (!earlier || earlier > later)
        return false;
    const Segment *segments = ordering->segments.items;
    // What came before a program's earlier segment still comes before its present one.
    uint32_t own = later;
    while (own > ordering->root)
        own = segments[own].parents[0];
    if (!own || own != ordering->root) {
        ordering->search++;
        ordering->frontier.count = 0;
    }
    ordering->root = later;
    reach(ordering, later);
    while (segments[earlier].reached != ordering->search && ordering->frontier.count &&
           ordering->frontier.items[0].item > earlier) {
        const Segment *newest = &segments[heap_pop(&ordering->frontier).item];
        reach(ordering, newest->parents[0]);
        reach(ordering, newest->parents[1]);
    }
    return segments[earlier].reached == ordering->search;
}
