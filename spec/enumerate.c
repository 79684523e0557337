// Finds the points of a space that meet `where`, without visiting the whole product.
//
// Tunables are set one at a time, and a condition is tested as soon as all that it reads are set,
// so one refusal removes a whole subtree. The order is not the spec's: the condition that is
// cheapest to complete goes first, wherever its tunables stand, and the points are sorted at the
// end. A condition over few values remembers its answers, so most tests are a table look-up.
#include "spec/details.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_REMEMBERED = 1 << 20, MAX_WORK = 400000000, WORK_PER_EVALUATION = 40 };

typedef enum { ANSWER_UNKNOWN, ANSWER_YES, ANSWER_NO, ANSWER_ERROR } Answer;

typedef struct {
    const Template *test;
    int depth;        // how many tunables are set when it is tested
    uint8_t *answers; // by the values of the tunables that it reads, or NULL
} Condition;

typedef struct {
    const Case *tuned;
    const Space *space;
    Arena *arena;
    Error *error;
    Condition *conditions;
    int condition_count;
    int order[MAX_TUNABLES];
    ValueIndex point[MAX_TUNABLES];
    Argument *scope;
    int64_t work;
    ValueIndex *rows; // on the heap while they grow
    int row_count, row_capacity;
} Walk;

static double count_points(const Space *space, TunableSet tunables) {
    double count = 1;
    for (int i = 0; i < space->tunable_count; i++)
        if (tunables >> i & 1)
            count *= space->tunables[i].value_count;
    return count;
}

static Answer evaluate(Walk *walk, const Template *test) {
    const CaseDetails *details = walk->tuned->details;
    for (TunableSet rest = test->reads; rest; rest &= rest - 1) {
        int i = __builtin_ctzll(rest), at = details->first_tunable + i;
        walk->scope[at] = walk->point[i] == VALUE_ABSENT
                              ? details->scope.items[at]
                              : walk->space->tunables[i].values[walk->point[i]];
    }
    walk->work += WORK_PER_EVALUATION;
    Arena arena = {0};
    Reader reader = {.arena = &arena, .error = walk->error};
    Arguments scope = {walk->scope, details->scope.count};
    bool truth = false;
    bool ok = scope_update(&reader, details, walk->scope, test->reads) &&
              (py_expression_test(test->expression, scope, &truth, walk->error) ||
               fail_within(walk->error, "%s", test->key));
    arena_release(&arena);
    if (!ok)
        return ANSWER_ERROR;
    return truth ? ANSWER_YES : ANSWER_NO;
}

static Answer ask(Walk *walk, const Condition *condition) {
    if (!condition->answers)
        return evaluate(walk, condition->test);
    int at = 0;
    for (TunableSet rest = condition->test->reads; rest; rest &= rest - 1) {
        int i = __builtin_ctzll(rest);
        at = at * walk->space->tunables[i].value_count + walk->point[i];
    }
    if (condition->answers[at] == ANSWER_UNKNOWN)
        condition->answers[at] = (uint8_t)evaluate(walk, condition->test);
    return (Answer)condition->answers[at];
}

// A condition that raises, such as "K % BK == 0", matters only if no other excludes the point.
static bool passes(Walk *walk, int depth, const Template **raised) {
    for (int i = 0; i < walk->condition_count; i++) {
        const Condition *condition = &walk->conditions[i];
        Answer answer = condition->depth == depth ? ask(walk, condition) : ANSWER_YES;
        if (answer == ANSWER_NO)
            return false;
        if (answer == ANSWER_ERROR && !*raised)
            *raised = condition->test;
    }
    return true;
}

static bool keep(Walk *walk, const Template *raised) {
    size_t width = (size_t)walk->space->tunable_count;
    if (raised) {
        evaluate(walk, raised);
        Points point = {.space = walk->space, .indices = walk->point};
        return fail_within(walk->error, "with %s",
                           literals_format(walk->arena, points_config(&point, 0, walk->arena)));
    }
    if (walk->row_count == MAX_POINTS)
        return fail(walk->error, ERROR_INPUT,
                    "space: expected at most %d configs that meet `where`, found more; add "
                    "conditions or remove values",
                    MAX_POINTS);
    if (walk->row_count == walk->row_capacity) {
        walk->row_capacity = 2 * walk->row_capacity + 64;
        ValueIndex *rows =
            realloc(walk->rows, ((size_t)walk->row_capacity * width + 1) * sizeof(ValueIndex));
        if (!rows)
            return fail(walk->error, ERROR_SYSTEM, "space: out of memory");
        walk->rows = rows;
    }
    memcpy(walk->rows + (size_t)walk->row_count++ * width, walk->point, width * sizeof(ValueIndex));
    return true;
}

static bool descend(Walk *walk, int depth, const Template *raised) {
    if (++walk->work > MAX_WORK)
        return fail(walk->error, ERROR_INPUT,
                    "where: the conditions exclude too little until most tunables are set; "
                    "split them into conditions over fewer tunables");
    if (!passes(walk, depth, &raised))
        return true;
    if (depth == walk->space->tunable_count)
        return keep(walk, raised);
    int tunable = walk->order[depth];
    for (int value = 0; value < walk->space->tunables[tunable].value_count; value++) {
        walk->point[tunable] = (ValueIndex)value;
        TRY(descend(walk, depth + 1, raised));
    }
    return true;
}

static void plan(Walk *walk) {
    const Space *space = walk->space;
    TunableSet set = 0;
    for (int depth = 0; depth < space->tunable_count;) {
        TunableSet next = ~set;
        for (int i = 0; i < walk->condition_count; i++) {
            TunableSet missing = walk->conditions[i].test->reads & ~set;
            if (missing && count_points(space, missing) < count_points(space, next))
                next = missing;
        }
        for (int tunable = 0; tunable < space->tunable_count; tunable++) {
            if (!(next >> tunable & 1))
                continue;
            walk->order[depth++] = tunable;
            for (int i = 0; i < walk->condition_count; i++)
                if (walk->conditions[i].test->reads >> tunable & 1)
                    walk->conditions[i].depth = depth;
        }
        set |= next;
    }
    for (int i = 0; i < walk->condition_count; i++) {
        double count = count_points(space, walk->conditions[i].test->reads);
        if (count <= MAX_REMEMBERED)
            walk->conditions[i].answers = ARENA_ARRAY(walk->arena, uint8_t, count);
    }
}

static int compare_rows(const void *left, const void *right, void *width) {
    const ValueIndex *first = left, *second = right;
    for (int i = 0; i < *(int *)width; i++)
        if (first[i] != second[i])
            return first[i] - second[i];
    return 0;
}

static bool walk_product(Walk *walk) {
    int width = walk->space->tunable_count;
    plan(walk);
    TRY(descend(walk, 0, NULL));
    if (walk->row_count > 1)
        qsort_r(walk->rows, (size_t)walk->row_count, (size_t)width * sizeof(ValueIndex),
                compare_rows, &width);
    return true;
}

static bool walk_list(Walk *walk) {
    size_t width = (size_t)walk->space->tunable_count;
    for (int i = 0; i < walk->space->listed_count; i++) {
        const Template *raised = NULL;
        memcpy(walk->point, walk->space->listed + (size_t)i * width, width * sizeof(ValueIndex));
        TRY(!passes(walk, 0, &raised) || keep(walk, raised));
    }
    return true;
}

bool points_enumerate(const Case *tuned, Arena *arena, Points *points, Error *error) {
    const CaseDetails *details = tuned->details;
    const Space *space = &tuned->spec->space;
    const Template *where = &details->where;
    bool single = where->kind == TEMPLATE_EXPRESSION;
    Arena passing = {0};
    Walk walk = {.tuned = tuned, .space = space, .arena = &passing, .error = error};
    walk.scope =
        arena_copy(&passing, details->scope.items, (size_t)details->scope.count * sizeof(Argument));
    walk.condition_count = single ? 1 : where->item_count;
    walk.conditions = ARENA_ARRAY(&passing, Condition, walk.condition_count);
    for (int i = 0; i < walk.condition_count; i++)
        walk.conditions[i].test = single ? where : &where->items[i];
    bool ok = space->listed ? walk_list(&walk) : walk_product(&walk);
    *points = (Points){.space = space,
                       .total = space->listed ? space->listed_count
                                              : count_points(space, ~(TunableSet)0)};
    if (ok && walk.rows) {
        points->count = walk.row_count;
        points->indices =
            arena_copy(arena, walk.rows,
                       (size_t)walk.row_count * (size_t)space->tunable_count * sizeof(ValueIndex));
    }
    free(walk.rows);
    arena_release(&passing);
    return ok;
}

bool case_enumerate(const Case *tuned, Arena *arena, Points *points, Error *error) {
    return points_enumerate(tuned, arena, points, error) || case_fail_within(tuned, error);
}
