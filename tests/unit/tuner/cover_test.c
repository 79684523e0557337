#include "base/random.h"
#include "tests/unit/unit.h"
#include "tuner/search/cover.h"

#include <math.h>

static float worst_of(const CoverTable *table, const int *chosen, int count) {
    float worst = 0;
    for (int row = 0; row < table->case_count; row++) {
        float least = INFINITY;
        for (int i = 0; i < count; i++)
            least = fminf(least, table->slowdowns[row * table->config_count + chosen[i]]);
        worst = fmaxf(worst, least);
    }
    return worst;
}

TEST(cover_is_the_best_of_all_small_choices) {
    enum { CASES = 7, CONFIGS = 9, LIMIT = 3 };
    Random random = {1};
    for (int round = 0; round < 200; round++) {
        float slowdowns[CASES * CONFIGS];
        for (int i = 0; i < COUNT_OF(slowdowns); i++)
            slowdowns[i] = random_below(&random, 4) ? 1 + (float)random_uniform(&random) : INFINITY;
        CoverTable table = {slowdowns, CASES, CONFIGS};
        float best = INFINITY;
        for (int i = 0; i < CONFIGS * CONFIGS * CONFIGS; i++)
            best = fminf(
                best,
                worst_of(&table, (int[]){i % CONFIGS, i / CONFIGS % CONFIGS, i / CONFIGS / CONFIGS},
                         LIMIT));
        int chosen[LIMIT], count = cover_choose(&table, LIMIT, chosen);
        assert_true(worst_of(&table, chosen, count) == best);
    }
}

// Config 0 is the best compromise, and so the first that a greedy choice takes.
TEST(cover_drops_a_compromise_that_is_no_longer_needed) {
    enum { CASES = 6, CONFIGS = 500 };
    float *slowdowns = ARENA_ARRAY(arena, float, CASES *CONFIGS);
    for (int row = 0; row < CASES; row++)
        for (int config = 0; config < CONFIGS; config++)
            slowdowns[row * CONFIGS + config] = config == 70 * (row + 1) ? 1 : config ? 3 : 1.5F;
    CoverTable table = {slowdowns, CASES, CONFIGS};
    int chosen[CONFIGS];
    assert_int_equal(cover_choose(&table, 1, chosen), 1);
    assert_int_equal(chosen[0], 0);
    for (int limit = CASES; limit <= CASES + 2; limit++) {
        assert_int_equal(cover_choose(&table, limit, chosen), CASES);
        assert_true(worst_of(&table, chosen, CASES) == 1);
    }
    assert_int_equal(cover_choose(&(CoverTable){0}, 2, chosen), 0);
}
