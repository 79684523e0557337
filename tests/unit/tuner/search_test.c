#include "tests/unit/unit.h"
#include "tuner/search/search.h"

#include <math.h>
#include <stdlib.h>

enum { AXES = 4, MAX_BATCH = 16 };

// Four axes of `side` levels, valued 1 up, without the points whose first two levels are both 0.
static SearchSpace grid_space(Arena *arena, int side) {
    double *values = ARENA_ARRAY(arena, double, side);
    for (int level = 0; level < side; level++)
        values[level] = level + 1;
    SearchAxis *axes = ARENA_ARRAY(arena, SearchAxis, AXES);
    for (int axis = 0; axis < AXES; axis++)
        axes[axis] = (SearchAxis){side, axis == 3 ? NULL : values};
    int total = side * side * side * side;
    uint16_t *levels = ARENA_ARRAY(arena, uint16_t, total *AXES);
    int count = 0;
    for (int index = side * side; index < total; index++, count++)
        for (int axis = AXES - 1, rest = index; axis >= 0; axis--, rest /= side)
            levels[count * AXES + axis] = (uint16_t)(rest % side);
    return (SearchSpace){axes, AXES, levels, count};
}

// A bowl whose bottom, at (4, 2, 6, 1), takes 10 us, beside a region where everything fails.
static double time_of(const SearchSpace *space, int point) {
    const uint16_t *at = space->levels + (size_t)point * AXES;
    if (at[0] + at[2] > 11)
        return INFINITY;
    return 10 + pow(at[0] - 4, 2) + 2 * abs(at[1] - 2) + pow(at[2] - 6, 2) / 2 + 3 * (at[3] != 1);
}

typedef struct {
    int tried;
    double best_us;
    int last;
} Tally;

static Tally run_search(Arena *arena, const SearchSpace *space, SearchOptions options, int batch) {
    Search *search = search_create(arena, space, options);
    bool *seen = ARENA_ARRAY(arena, bool, space->point_count);
    Tally tally = {.best_us = INFINITY};
    int points[MAX_BATCH];
    for (int count; (count = search_propose(search, tally.tried, points, batch)) > 0;) {
        for (int i = count - 1; i >= 0; i--) {
            assert_false(seen[points[i]]);
            seen[points[i]] = true;
            search_observe(search, points[i], time_of(space, points[i]));
            tally.best_us = fmin(tally.best_us, time_of(space, points[i]));
        }
        tally.tried += count;
        tally.last = points[count - 1];
    }
    return tally;
}

TEST(search_of_every_kind_visits_each_point_once) {
    SearchSpace space = grid_space(arena, 5);
    for (SearchKind kind = SEARCH_EXHAUSTIVE; kind <= SEARCH_MODEL; kind++) {
        Tally tally = run_search(arena, &space, (SearchOptions){.kind = kind}, 7);
        assert_int_equal(tally.tried, space.point_count);
    }
}

TEST(search_keeps_to_its_budget) {
    SearchSpace space = grid_space(arena, 4);
    assert_int_equal(run_search(arena, &space, (SearchOptions){.budget_points = 10}, 4).tried, 10);
    assert_int_equal(run_search(arena, &space, (SearchOptions){.budget_seconds = 9}, 4).tried, 12);
}

TEST(search_follows_its_seed) {
    SearchSpace space = grid_space(arena, 6);
    SearchOptions options = {.kind = SEARCH_MODEL, .seed = 3, .budget_points = 20};
    int last = run_search(arena, &space, options, 4).last;
    assert_int_equal(run_search(arena, &space, options, 4).last, last);
    options.seed = 4;
    assert_int_not_equal(run_search(arena, &space, options, 4).last, last);
}

TEST(model_search_finds_in_batches_what_random_search_misses) {
    SearchSpace space = grid_space(arena, 10); // more than one pool of the model
    int found[2] = {0};
    for (uint64_t seed = 0; seed < 4; seed++) {
        for (int guided = 0; guided < 2; guided++) {
            SearchOptions options = {guided ? SEARCH_MODEL : SEARCH_RANDOM, seed, 112, 0};
            found[guided] += run_search(arena, &space, options, 8).best_us == 10;
        }
    }
    assert_int_equal(found[0], 0);
    assert_int_equal(found[1], 4);
}

TEST(search_starts_from_the_nearest_valid_point) {
    SearchSpace space = grid_space(arena, 5);
    Search *search = search_create(arena, &space, (SearchOptions){.kind = SEARCH_MODEL});
    search_start_from(search, (int[]){3, 1, 4, 2});
    search_start_from(search, (int[]){3, 1, 4, 2});
    search_start_from(search, (int[]){0, 0, 2, -1});
    int points[2];
    assert_int_equal(search_propose(search, 0, points, 2), 2);
    assert_memory_equal(space.levels + (size_t)points[0] * AXES, ((uint16_t[]){3, 1, 4, 2}), 8);
    const uint16_t *nearest = space.levels + (size_t)points[1] * AXES;
    assert_true(nearest[0] + nearest[1] == 1 && nearest[2] == 2);
}
