#include "tuner/search/cover.h"

#include "base/arena.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

// Looks at the table that trying every choice may take.
static const double EXHAUSTIVE_LOOKS = 2e7;

typedef struct {
    int unserved;
    float worst;
    double logarithms;
} Cost;

static bool is_cheaper(Cost cost, Cost other) {
    if (cost.unserved != other.unserved)
        return cost.unserved < other.unserved;
    return cost.worst != other.worst ? cost.worst < other.worst
                                     : cost.logarithms < other.logarithms;
}

static Cost cost_of(const CoverTable *table, const int *chosen, int count) {
    Cost cost = {0};
    for (int i = 0; i < table->case_count; i++) {
        const float *row = table->slowdowns + (size_t)i * (size_t)table->config_count;
        float least = INFINITY;
        for (int j = 0; j < count; j++)
            least = fminf(least, row[chosen[j]]);
        if (isinf(least))
            cost.unserved++;
        else
            cost = (Cost){cost.unserved, fmaxf(cost.worst, least), cost.logarithms + logf(least)};
    }
    return cost;
}

// Puts at `place` the config that makes the choice cheapest. False if none is cheaper than `*cost`.
static bool improve(const CoverTable *table, int *chosen, int count, int place, Cost *cost) {
    int best = chosen[place];
    bool improved = false;
    for (chosen[place] = 0; chosen[place] < table->config_count; chosen[place]++) {
        Cost tried = cost_of(table, chosen, count);
        if (is_cheaper(tried, *cost)) {
            *cost = tried;
            best = chosen[place];
            improved = true;
        }
    }
    chosen[place] = best;
    return improved;
}

static int choose_greedily(const CoverTable *table, int limit, int *chosen, Cost *cost) {
    int count = 0;
    *cost = cost_of(table, chosen, 0);
    for (; count < limit; count++) {
        chosen[count] = 0;
        if (!improve(table, chosen, count + 1, count, cost))
            break;
    }
    for (bool improved = true; improved;) {
        improved = false;
        for (int place = 0; place < count; place++)
            improved |= improve(table, chosen, count, place, cost);
    }
    return count;
}

static bool can_try_all(const CoverTable *table, int count) {
    double looks = (double)table->case_count * count;
    for (int i = 0; i < count; i++)
        looks = looks * (table->config_count - i) / (i + 1);
    return looks <= EXHAUSTIVE_LOOKS;
}

// Steps to the next choice in ascending order; false after the last.
static bool next_choice(int *choice, int count, int config_count) {
    int place = count - 1;
    while (place >= 0 && choice[place] == config_count - count + place)
        place--;
    if (place < 0)
        return false;
    for (int value = choice[place] + 1; place < count; place++)
        choice[place] = value++;
    return true;
}

static void try_all(const CoverTable *table, int *chosen, int count, Cost *cost) {
    Arena arena = {0};
    int *choice = ARENA_ARRAY(&arena, int, count);
    for (int i = 0; i < count; i++)
        choice[i] = i;
    do {
        Cost tried = cost_of(table, choice, count);
        if (is_cheaper(tried, *cost)) {
            *cost = tried;
            memcpy(chosen, choice, (size_t)count * sizeof *choice);
        }
    } while (next_choice(choice, count, table->config_count));
    arena_release(&arena);
}

// A config that was a good first choice may have lost all its cases to later ones.
static int drop_needless(const CoverTable *table, int *chosen, int count, Cost cost) {
    for (int place = count - 1; place >= 0; place--) {
        int dropped = chosen[place];
        chosen[place] = chosen[count - 1];
        if (is_cheaper(cost, cost_of(table, chosen, count - 1)))
            chosen[place] = dropped;
        else
            count--;
    }
    return count;
}

int cover_choose(const CoverTable *table, int limit, int *chosen) {
    Cost cost;
    int count = choose_greedily(table, limit < table->config_count ? limit : table->config_count,
                                chosen, &cost);
    if (count == limit && can_try_all(table, count))
        try_all(table, chosen, count, &cost);
    return drop_needless(table, chosen, count, cost);
}
