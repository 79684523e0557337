// Each expected value allows an interval. Giving each actual value, from the least up, to the open
// interval that ends first matches as many as can be matched.
#include "checker/order/groups.h"

#include "base/heap.h"
#include "base/random.h"
#include "checker/reference/data.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    uint32_t group;
    double low, high;
    uint64_t bits; // which tell apart what a double cannot
    size_t index;
} Entry;

static int compare_entries(const void *left, const void *right) {
    const Entry *first = left, *second = right;
    if (first->group != second->group)
        return first->group < second->group ? -1 : 1;
    if (first->low != second->low)
        return first->low < second->low ? -1 : 1;
    return (first->bits > second->bits) - (first->bits < second->bits);
}

static double allowance(const GroupedOutput *output, size_t index, double expected) {
    double bound = output->bounds ? fabsf(output->bounds[index]) : 0;
    bound += output->tolerance.absolute + output->tolerance.relative * fabs(expected);
    return isfinite(expected) && !isnan(bound) ? bound : 0;
}

bool groups_element_agrees(const GroupedOutput *output, const void *actual, size_t index) {
    uint64_t found_bits = element_get(actual, output->dtype, index);
    uint64_t expected_bits = element_get(output->expected, output->dtype, index);
    double found = dtype_to_double(output->dtype, found_bits);
    double expected = dtype_to_double(output->dtype, expected_bits);
    double allowed = allowance(output, index, expected);
    return found_bits == expected_bits || (isnan(found) && isnan(expected)) ||
           ((allowed > 0 || dtype_is_float(output->dtype)) && fabs(found - expected) <= allowed);
}

static Entry *list_entries(Arena *arena, const GroupedOutput *output, const void *values,
                           size_t count) {
    Entry *entries = ARENA_ARRAY(arena, Entry, count), *next = entries;
    for (size_t i = 0; i < output->count; i++) {
        if (output->groups[i] == GROUP_FIXED || output->groups[i] == GROUP_UNJUDGED)
            continue;
        uint64_t bits = element_get(values, output->dtype, i);
        double value = dtype_to_double(output->dtype, bits);
        double allowed = values == output->expected ? allowance(output, i, value) : 0;
        value = isnan(value) ? INFINITY : value; // and after it, by its bits
        *next++ = (Entry){output->groups[i], value - allowed, value + allowed, bits, i};
    }
    if (count)
        qsort(entries, count, sizeof *entries, compare_entries);
    return entries;
}

typedef struct {
    Arena *arena;
    const GroupedOutput *output;
    void *actual;
    Heap open;
    LIST(size_t) vacant;
    LIST(uint64_t) unmatched;
} Matcher;

static void place(const Matcher *matcher, size_t index, uint64_t bits) {
    element_set(matcher->actual, matcher->output->dtype, index, bits);
}

// Exact values that are equal as doubles open one at a time, and so are matched in the order of
// their bits.
static bool opens(const Heap *open, const Entry *expected, double value) {
    bool waits = expected->high == value && expected->low == value && open->count &&
                 open->items[0].key == value;
    return expected->low <= value && !waits;
}

static void match_group(Matcher *matcher, const Entry *expected, const Entry *found, size_t count) {
    Heap *open = &matcher->open;
    matcher->vacant.count = matcher->unmatched.count = 0;
    size_t next = 0;
    for (size_t i = 0; i < count; i++) {
        for (; next < count && opens(open, &expected[next], found[i].low); next++)
            heap_push(matcher->arena, open, expected[next].high, (uint32_t)next);
        while (open->count && open->items[0].key < found[i].low)
            LIST_PUSH(matcher->arena, &matcher->vacant, expected[heap_pop(open).item].index);
        if (open->count)
            place(matcher, expected[heap_pop(open).item].index, found[i].bits);
        else
            LIST_PUSH(matcher->arena, &matcher->unmatched, found[i].bits);
    }
    while (open->count)
        LIST_PUSH(matcher->arena, &matcher->vacant, expected[heap_pop(open).item].index);
    for (int i = 0; i < matcher->unmatched.count; i++)
        place(matcher,
              i < matcher->vacant.count ? matcher->vacant.items[i] : expected[next++].index,
              matcher->unmatched.items[i]);
}

// Whether each group holds the very same bits, which needs no sorting to tell.
static bool is_permutation(const GroupedOutput *output, const void *actual) {
    uint64_t balance = 0;
    for (size_t i = 0; i < output->count; i++) {
        if (output->groups[i] == GROUP_FIXED)
            continue;
        uint64_t salt = random_bits(&(Random){output->groups[i]});
        balance += random_bits(&(Random){salt ^ element_get(actual, output->dtype, i)}) -
                   random_bits(&(Random){salt ^ element_get(output->expected, output->dtype, i)});
    }
    return balance == 0;
}

void groups_align(const GroupedOutput *output, void *actual) {
    Arena arena = {0};
    Matcher matcher = {.arena = &arena, .output = output, .actual = actual};
    size_t count = 0;
    for (size_t i = 0; i < output->count; i++) {
        if (output->groups[i] == GROUP_UNJUDGED)
            place(&matcher, i, element_get(output->expected, output->dtype, i));
        else
            count += output->groups[i] != GROUP_FIXED;
    }
    if (is_permutation(output, actual)) {
        for (size_t i = 0; i < output->count; i++)
            if (output->groups[i] != GROUP_FIXED)
                place(&matcher, i, element_get(output->expected, output->dtype, i));
        return;
    }
    const Entry *expected = list_entries(&arena, output, output->expected, count);
    const Entry *found = list_entries(&arena, output, actual, count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && found[end].group == found[first].group)
            end++;
        match_group(&matcher, expected + first, found + first, end - first);
    }
    arena_release(&arena);
}
