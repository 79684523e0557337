#include "tuner/search/search.h"

#include "base/random.h"
#include "tuner/search/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const kind_names[] = {
    [SEARCH_EXHAUSTIVE] = "exhaustive", [SEARCH_RANDOM] = "random", [SEARCH_MODEL] = "model"};

struct Search {
    Arena *arena;
    SearchSpace space;
    SearchOptions options;
    int *order; // of the points, for when nothing better is known
    int next_in_order;
    LIST(int) starts;
    int next_start;
    bool *proposed;
    int proposed_count;
    Model *model; // NULL unless the search is guided by it
};

bool search_kind_parse(const char *name, SearchKind *kind) {
    for (int i = 0; i < COUNT_OF(kind_names); i++) {
        if (strcmp(name, kind_names[i]) == 0) {
            *kind = (SearchKind)i;
            return true;
        }
    }
    return false;
}

const char *search_kind_name(SearchKind kind) {
    return kind_names[kind];
}

Search *search_create(Arena *arena, const SearchSpace *space, SearchOptions options) {
    Search *search = ARENA_NEW(arena, Search);
    *search = (Search){.arena = arena, .space = *space, .options = options};
    search->proposed = ARENA_ARRAY(arena, bool, space->point_count);
    search->order = ARENA_ARRAY(arena, int, space->point_count);
    for (int point = 0; point < space->point_count; point++)
        search->order[point] = point;
    Random random = {options.seed};
    if (options.kind != SEARCH_EXHAUSTIVE)
        random_shuffle(&random, search->order, space->point_count);
    if (options.kind == SEARCH_MODEL)
        search->model = model_create(arena, &search->space, random_bits(&random));
    return search;
}

// Each differing axis counts 1, and up to as much again the further apart its numbers are.
static double distance_to(const SearchSpace *space, int point, const int *levels) {
    const uint16_t *own = space->levels + (size_t)point * (size_t)space->axis_count;
    double distance = 0;
    for (int axis = 0; axis < space->axis_count; axis++) {
        if (levels[axis] < 0 || levels[axis] >= space->axes[axis].level_count ||
            levels[axis] == own[axis])
            continue;
        const double *values = space->axes[axis].values;
        double first = values ? values[own[axis]] : 0;
        double second = values ? values[levels[axis]] : 1;
        distance += 1 + (first == second ? 0 : fabs(first - second) / (fabs(first) + fabs(second)));
    }
    return distance;
}

void search_start_from(Search *search, const int *levels) {
    int nearest = -1;
    double least = INFINITY;
    for (int i = 0; i < search->space.point_count; i++) {
        double distance = distance_to(&search->space, search->order[i], levels);
        if (distance < least) {
            least = distance;
            nearest = search->order[i];
        }
    }
    if (nearest >= 0)
        LIST_PUSH(search->arena, &search->starts, nearest);
}

// There must be a point left.
static int next_point(Search *search) {
    while (search->next_start < search->starts.count) {
        int point = search->starts.items[search->next_start++];
        if (!search->proposed[point])
            return point;
    }
    int point = search->model ? model_choose(search->model, search->proposed) : -1;
    while (point < 0 || search->proposed[point])
        point = search->order[search->next_in_order++];
    return point;
}

int search_propose(Search *search, double elapsed_seconds, int *points, int capacity) {
    SearchOptions options = search->options;
    int limit = search->space.point_count;
    if (options.budget_points > 0 && options.budget_points < limit)
        limit = options.budget_points;
    // However small the budget, one batch is tried.
    if (options.budget_seconds > 0 && elapsed_seconds >= options.budget_seconds &&
        search->proposed_count > 0)
        return 0;
    int count = 0;
    for (; count < capacity && search->proposed_count < limit; count++) {
        points[count] = next_point(search);
        search->proposed[points[count]] = true;
        search->proposed_count++;
        if (search->model)
            model_expect(search->model, points[count]);
    }
    return count;
}

void search_observe(Search *search, int point, double time_us) {
    if (search->model)
        model_observe(search->model, point, time_us);
}
