// What `check --vary` knows of a case before it runs anything: which variables are sizes, the
// kernel's blocks, and its indices.
#pragma once

#include "spec/case.h"

typedef LIST(Arguments) ArgumentsList;

typedef struct {
    Arena *arena;
    const Case *tuned;
    Compiler *compiler;
    const Target *target;

    LIST(int) variables;   // of the shape: those that decide the size of a tensor
    ArgumentsList configs; // a few that between them have every value of every tunable
    uint64_t blocks;       // a bit for each power of two that is the side of some tile
    uint64_t *largest;     // by storage: the bits of its largest integer; 0 for floats
    bool *is_index;        // by storage: its integers decide addresses
    Arguments small;       // the shape, with its sizes halved until it is quick to check
} Sizes;

// Completes `sizes` from its first four fields.
MUST_CHECK bool sizes_find(Sizes *sizes, Error *error);

static inline int64_t shape_value(Arguments shape, int variable) {
    return shape.items[variable].integer;
}

Arguments shape_with(Arena *arena, Arguments shape, int variable, int64_t value);
// The same case at another shape; NULL if the spec cannot have that one.
Case *sizes_case_at(const Sizes *sizes, Arguments shape);
int64_t case_element_count(const Case *tuned); // of all its storages

uint64_t sizes_largest_at(const Sizes *sizes, const Case *other, int storage);

// Halves the sizes other than `kept` (-1 for none), the largest first, until the case is small.
Arguments sizes_reduce(const Sizes *sizes, Arguments shape, int kept);

// The tensor of indices that may be out of range at this shape, since its values stay as they were
// while a size that they might count up to has shrunk; NULL if there is none.
const char *sizes_stale_index(const Sizes *sizes, Arguments shape);
