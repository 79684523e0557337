// Runs strop's search over a measured space, for bench/search/replay.py.
//
//     search-replay KIND BATCH BUDGET_SECONDS FIRST_SEED SEED_COUNT < space.json
//
// The input is {"axes": [[value, ...], ...], "points": [[time or null, seconds, level, ...], ...]}.
// Prints a line for each seed: the points tried, in order.
#include "tuner/search/search.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLUMN_TIME, COLUMN_SECONDS, COLUMN_LEVELS };

static SearchSpace read_space(Arena *arena, const json_t *axes, const json_t *points) {
    size_t width = json_array_size(axes);
    SearchAxis *described = ARENA_ARRAY(arena, SearchAxis, width);
    for (size_t axis = 0; axis < width; axis++) {
        const json_t *source = json_array_get(axes, axis);
        double *values = ARENA_ARRAY(arena, double, json_array_size(source));
        for (size_t level = 0; level < json_array_size(source); level++)
            values[level] = json_number_value(json_array_get(source, level));
        described[axis] = (SearchAxis){(int)json_array_size(source), values};
    }
    size_t cells = json_array_size(points) * width;
    uint16_t *levels = ARENA_ARRAY(arena, uint16_t, cells);
    for (size_t cell = 0; cell < cells; cell++)
        levels[cell] = (uint16_t)json_integer_value(
            json_array_get(json_array_get(points, cell / width), COLUMN_LEVELS + cell % width));
    return (SearchSpace){described, (int)width, levels, (int)json_array_size(points)};
}

static void replay(const SearchSpace *space, const json_t *points, SearchOptions options,
                   int batch) {
    Arena arena = {0};
    Search *search = search_create(&arena, space, options);
    int *proposed = ARENA_ARRAY(&arena, int, batch);
    double elapsed = 0;
    for (int count; (count = search_propose(search, elapsed, proposed, batch)) > 0;) {
        for (int i = 0; i < count; i++) {
            const json_t *row = json_array_get(points, (size_t)proposed[i]);
            const json_t *time = json_array_get(row, COLUMN_TIME);
            search_observe(search, proposed[i],
                           json_is_number(time) ? json_number_value(time) : INFINITY);
            elapsed += json_number_value(json_array_get(row, COLUMN_SECONDS));
            printf("%d ", proposed[i]);
        }
    }
    printf("\n");
    arena_release(&arena);
}

int main(int argument_count, char **arguments) {
    SearchOptions options = {0};
    json_t *input = NULL;
    if (argument_count != 6 || !search_kind_parse(arguments[1], &options.kind) ||
        (input = json_loadf(stdin, 0, NULL)) == NULL) {
        fprintf(stderr, "run this through bench/search/replay.py\n");
        return 2;
    }
    Arena arena = {0};
    const json_t *points = json_object_get(input, "points");
    SearchSpace space = read_space(&arena, json_object_get(input, "axes"), points);
    options.budget_seconds = strtod(arguments[3], NULL);
    options.seed = strtoull(arguments[4], NULL, 10);
    for (long left = strtol(arguments[5], NULL, 10); left > 0; left--, options.seed++)
        replay(&space, points, options, (int)strtol(arguments[2], NULL, 10));
    arena_release(&arena);
    json_decref(input);
    return 0;
}
