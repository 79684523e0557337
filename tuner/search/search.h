// Which points of a space to try, and in what order. It consumes only numbers.
//
// Proposals and observations may interleave freely, so that parallel compilers stay busy: a point
// that is proposed but not yet observed is pending, and is never proposed twice.
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum { SEARCH_EXHAUSTIVE, SEARCH_RANDOM, SEARCH_MODEL } SearchKind;

// One tunable, whose values are numbered from 0: its levels.
typedef struct {
    int level_count;
    const double *values; // of each level; NULL if they are not all numbers
} SearchAxis;

// The valid points only. It must outlive the search.
typedef struct {
    const SearchAxis *axes;
    int axis_count;
    const uint16_t *levels; // point p has levels[p * axis_count + axis]
    int point_count;
} SearchSpace;

typedef struct {
    SearchKind kind;
    uint64_t seed;
    int budget_points;     // 0 for no limit
    double budget_seconds; // 0 for no limit
} SearchOptions;

typedef struct Search Search;

bool search_kind_parse(const char *name, SearchKind *kind);
const char *search_kind_name(SearchKind kind);

Search *search_create(Arena *arena, const SearchSpace *space, SearchOptions options);

// Has the valid point nearest to `levels` tried early: the winner of a nearby shape or of another
// device. A level of -1 matches any. Earlier calls come first.
void search_start_from(Search *search, const int *levels);

// Fills `points` with up to `capacity` new points, and returns how many: 0 once the space or the
// budget is used up, and never before. Ask only for as many as can start now, since later
// proposals are better informed. `elapsed_seconds` is what this search has taken so far.
int search_propose(Search *search, double elapsed_seconds, int *points, int capacity);

// The time of a proposed point; INFINITY if it was pruned, wrong or failed in any other way.
void search_observe(Search *search, int point, double time_us);
