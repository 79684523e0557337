#include "checker/vary/shapes.h"

#include <stdlib.h>

enum {
    USUAL_BLOCKS = 16 | 128, // where the kernel shows none
    LEAST_REACH = 256,       // a size may grow past a block of this side, or of its listed value
    ALIGNMENT = 16,          // compilers make other code for multiples of this
    LARGEST_UNIT = 1024,
    MAX_ELEMENTS = 1 << 22,
};

typedef struct {
    Arguments shape;
    int64_t elements;
    int position;
} Choice;

typedef struct {
    const Sizes *sizes;
    Spec *exact; // see `case_demand_exact_sides`
    int64_t most_elements;
    LIST(Choice) choices;
} Chooser;

static bool divides_exactly(const Chooser *chooser, Arguments shape) {
    Error ignored;
    Case *exact = chooser->exact ? case_create_at(chooser->exact, 0, shape, &ignored) : NULL;
    bool divides = exact || !chooser->exact;
    case_destroy(exact);
    return divides;
}

// False if the spec does not allow the shape.
static bool offer(Chooser *chooser, Arguments shape) {
    for (int i = 0; i < chooser->choices.count; i++)
        if (literals_equal(chooser->choices.items[i].shape, shape))
            return true;
    TRY(divides_exactly(chooser, shape));
    Case *other = sizes_case_at(chooser->sizes, shape);
    Arena scratch = {0};
    Points points;
    Error ignored;
    bool allowed = other && case_enumerate(other, &scratch, &points, &ignored) && points.count;
    if (allowed && case_element_count(other) <= chooser->most_elements)
        LIST_PUSH(chooser->sizes->arena, &chooser->choices,
                  (Choice){shape, case_element_count(other), chooser->choices.count});
    arena_release(&scratch);
    case_destroy(other);
    return allowed;
}

static int by_size(const void *left, const void *right) {
    const Choice *first = left, *second = right;
    int order = (first->elements > second->elements) - (first->elements < second->elements);
    return order ? order : first->position - second->position;
}

// Ends the chooser.
static ArgumentsList smallest_first(Chooser *chooser) {
    spec_destroy(chooser->exact);
    ArgumentsList shapes = {0};
    if (chooser->choices.count)
        qsort(chooser->choices.items, (size_t)chooser->choices.count, sizeof(Choice), by_size);
    for (int i = 0; i < chooser->choices.count; i++)
        LIST_PUSH(chooser->sizes->arena, &shapes, chooser->choices.items[i].shape);
    return shapes;
}

static int64_t prime_above(int64_t value) {
    for (int64_t next = value + 1;; next++) {
        int64_t divisor = 2;
        while (divisor * divisor <= next && next % divisor)
            divisor++;
        if (divisor * divisor > next)
            return next;
    }
}

static int64_t power_of_two_within(int64_t value) {
    return (int64_t)1 << (63 - __builtin_clzll((uint64_t)value));
}

static int64_t largest_block(const Sizes *sizes, int variable) {
    int64_t listed = shape_value(sizes->tuned->shape, variable);
    int64_t reach = power_of_two_within(listed > LEAST_REACH ? listed : LEAST_REACH);
    int64_t blocks = (int64_t)sizes->blocks & (2 * reach - 1);
    return power_of_two_within(blocks ? blocks : USUAL_BLOCKS);
}

// Rounds the value up to ever larger divisors of the listed one, until the spec allows it.
static void offer_from(Chooser *chooser, int variable, int64_t value) {
    const Sizes *sizes = chooser->sizes;
    int64_t listed = shape_value(sizes->tuned->shape, variable), tried = 0;
    for (int64_t unit = 1; unit <= LARGEST_UNIT; unit++) {
        int64_t rounded = (value + unit - 1) / unit * unit;
        if (listed % unit || rounded == tried)
            continue;
        tried = rounded;
        Arguments shape = shape_with(sizes->arena, sizes->small, variable, rounded);
        if (rounded == listed || offer(chooser, sizes_reduce(sizes, shape, variable)))
            return;
    }
}

static void vary_one(Chooser *chooser, int variable) {
    const Sizes *sizes = chooser->sizes;
    int64_t block = largest_block(sizes, variable),
            listed = shape_value(sizes->tuned->shape, variable);
    // The last two suit a kernel that needs aligned rows, or a power of two.
    int64_t values[] = {1,
                        7,
                        block + 1,
                        power_of_two_within((int64_t)sizes->blocks | block) + 1,
                        prime_above(2 * block + block / 2),
                        (block + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT + ALIGNMENT,
                        listed > 1 ? power_of_two_within(shape_value(sizes->small, variable)) / 2
                                   : 2};
    for (int i = 0; i < COUNT_OF(values); i++)
        if (values[i] > 0)
            offer_from(chooser, variable, values[i]);
}

ArgumentsList shapes_to_try(const Sizes *sizes) {
    Chooser chooser = {sizes, case_demand_exact_sides(sizes->tuned), .most_elements = MAX_ELEMENTS};
    if (case_element_count(sizes->tuned) > MAX_ELEMENTS)
        chooser.most_elements = case_element_count(sizes->tuned);
    Arguments tiny = sizes->small, ragged = sizes->small;
    int64_t prime = 2;
    for (int i = 0; i < sizes->variables.count; i++) {
        int variable = sizes->variables.items[i];
        vary_one(&chooser, variable);
        prime = prime_above(prime);
        tiny = shape_with(sizes->arena, tiny, variable, prime);
        int64_t side = prime_above(shape_value(sizes->small, variable));
        for (int other = 0; other < i; other++)
            if (shape_value(ragged, sizes->variables.items[other]) == side)
                side = prime_above(side + side / 4);
        ragged = shape_with(sizes->arena, ragged, variable, side);
    }
    if (sizes->variables.count) {
        offer(&chooser, tiny);
        offer(&chooser, ragged);
    }
    return smallest_first(&chooser);
}

ArgumentsList shapes_below(const Sizes *sizes, Arguments failing) {
    Chooser chooser = {sizes, case_demand_exact_sides(sizes->tuned), .most_elements = INT64_MAX};
    for (int i = 0; i < sizes->variables.count; i++) {
        int variable = sizes->variables.items[i];
        int64_t now = shape_value(failing, variable), block = power_of_two_within(now);
        int64_t values[] = {1, 2, 3, block / 8 + 1, block / 2, block / 2 + 1, block, block + 1};
        for (int j = 0; j < COUNT_OF(values); j++)
            if (values[j] > 0 && values[j] < now)
                offer(&chooser, shape_with(sizes->arena, failing, variable, values[j]));
    }
    return smallest_first(&chooser);
}
