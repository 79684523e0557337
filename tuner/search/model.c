// Bayesian optimisation with expected improvement.
//
// What is modelled is speed, as a share of the best so far, and not time: a candidate that is 30
// times too slow then weighs no more than one that is 10 times too slow, and one that failed simply
// has no speed. The cost of a proposal is bounded whatever the size of the space or the length of
// the search, by training on the best and some other observations, and by choosing from a pool made
// of the neighbours of the best and a random sample, both renewed from time to time.
#include "tuner/search/model.h"

#include "base/random.h"
#include "tuner/search/gaussian.h"

#include <math.h>
#include <stdlib.h>

enum {
    RANDOM_PROPOSALS = 12,
    MAX_FITTED = 160, // observations that the weights are fitted to
    MAX_TRAINED = GAUSSIAN_MAX_POINTS - 96,
    POOL_CENTRES = 6,
};

typedef struct {
    int point;
    double time_us; // NAN while pending
} Observation;

struct Model {
    Arena *arena;
    const SearchSpace *space;
    Random random;
    Gaussian *gaussian;
    LIST(Observation) observations;
    int observed;
    double best_us;
    int renew_at;                     // the number of observations
    int trained[GAUSSIAN_MAX_POINTS]; // indices of observations
    int trained_count;
    int pool[GAUSSIAN_MAX_POOL];
    int pool_count;
    float means[GAUSSIAN_MAX_POOL];
    float deviations[GAUSSIAN_MAX_POOL];
};

Model *model_create(Arena *arena, const SearchSpace *space, uint64_t seed) {
    Model *model = ARENA_NEW(arena, Model);
    model->arena = arena;
    model->space = space;
    model->random = (Random){seed};
    model->gaussian = gaussian_create(arena, space);
    model->best_us = INFINITY;
    return model;
}

static void train_on(Model *model, int observation) {
    gaussian_add(model->gaussian, model->observations.items[observation].point);
    model->trained[model->trained_count++] = observation;
}

void model_expect(Model *model, int point) {
    LIST_PUSH(model->arena, &model->observations, (Observation){point, NAN});
    if (model->pool_count > 0 && model->trained_count < GAUSSIAN_MAX_POINTS)
        train_on(model, model->observations.count - 1);
}

void model_observe(Model *model, int point, double time_us) {
    for (int i = model->observations.count - 1; i >= 0; i--) {
        Observation *observation = &model->observations.items[i];
        if (observation->point != point)
            continue;
        model->observed += isnan(observation->time_us) != 0;
        observation->time_us = time_us > 0 ? time_us : INFINITY;
        // A new best needs its neighbours in the pool.
        if (observation->time_us < 0.98 * model->best_us &&
            model->space->point_count > GAUSSIAN_MAX_POOL)
            model->renew_at = (int)fmin(model->renew_at, model->observed + 4);
        model->best_us = fmin(model->best_us, observation->time_us);
        return;
    }
}

// Fills in the observations' speeds less their mean, and returns that of the best.
static double centred_speeds(const Model *model, const int *observations, int count,
                             double *values) {
    double sum = 0;
    int known = 0;
    for (int i = 0; i < count; i++) {
        values[i] = model->best_us / model->observations.items[observations[i]].time_us;
        if (!isnan(values[i])) {
            sum += values[i];
            known++;
        }
    }
    double mean = sum / fmax(known, 1);
    for (int i = 0; i < count; i++)
        values[i] -= mean;
    return 1 - mean;
}

static int compare_observations(const void *left, const void *right, void *observations) {
    int first = *(const int *)left;
    int second = *(const int *)right;
    double first_us = ((const Observation *)observations)[first].time_us;
    double second_us = ((const Observation *)observations)[second].time_us;
    return first_us == second_us ? first - second : (first_us > second_us) - (first_us < second_us);
}

// The finished observations: the fastest in order, then the others shuffled, so that any long
// enough prefix is a good training set.
static int *rank_observations(Model *model, Arena *scratch) {
    int *ranked = ARENA_ARRAY(scratch, int, model->observed);
    int count = 0;
    for (int i = 0; i < model->observations.count; i++)
        if (!isnan(model->observations.items[i].time_us))
            ranked[count++] = i;
    qsort_r(ranked, (size_t)count, sizeof *ranked, compare_observations, model->observations.items);
    int kept = (int)fmin(count, MAX_FITTED / 4.0);
    random_shuffle(&model->random, ranked + kept, count - kept);
    return ranked;
}

// On how many axes a point differs from the nearest of the best observations.
static int steps_from_best(const Model *model, const int *ranked, int point) {
    size_t axes = (size_t)model->space->axis_count;
    const uint16_t *own = model->space->levels + (size_t)point * axes;
    int least = (int)axes;
    for (int i = 0; i < POOL_CENTRES && i < model->observed; i++) {
        size_t centre = (size_t)model->observations.items[ranked[i]].point;
        int steps = 0;
        for (size_t axis = 0; axis < axes; axis++)
            steps += own[axis] != model->space->levels[centre * axes + axis];
        least = steps < least ? steps : least;
    }
    return least;
}

static void fill_pool(Model *model, const int *ranked, const bool *proposed, Arena *scratch) {
    enum { NEAR = 1, FAR = 3 };
    int *open = ARENA_ARRAY(scratch, int, model->space->point_count);
    int count = 0;
    for (int point = 0; point < model->space->point_count; point++)
        if (!proposed[point])
            open[count++] = point;
    random_shuffle(&model->random, open, count);
    int *steps = ARENA_ARRAY(scratch, int, count);
    for (int i = 0; i < count; i++)
        steps[i] = steps_from_best(model, ranked, open[i]);
    model->pool_count = 0;
    for (int reach = NEAR; reach <= FAR; reach++) {
        int room = reach == FAR ? GAUSSIAN_MAX_POOL : GAUSSIAN_MAX_POOL / 2;
        for (int i = 0; i < count && model->pool_count < room; i++) {
            if (open[i] >= 0 && (reach == FAR || steps[i] <= reach)) {
                model->pool[model->pool_count++] = open[i];
                open[i] = -1;
            }
        }
    }
}

static void fit_weights(Model *model, const int *ranked) {
    int points[MAX_FITTED];
    double values[MAX_FITTED];
    int count = (int)fmin(model->observed, MAX_FITTED);
    for (int i = 0; i < count; i++)
        points[i] = model->observations.items[ranked[i]].point;
    centred_speeds(model, ranked, count, values);
    gaussian_fit(model->gaussian, points, values, count);
}

static void renew(Model *model, const bool *proposed) {
    Arena scratch = {0};
    int *ranked = rank_observations(model, &scratch);
    fit_weights(model, ranked);
    fill_pool(model, ranked, proposed, &scratch);
    gaussian_reset(model->gaussian, model->pool, model->pool_count);
    model->trained_count = 0;
    for (int i = 0; i < model->observed && i < MAX_TRAINED; i++)
        train_on(model, ranked[i]);
    int room = (MAX_TRAINED + GAUSSIAN_MAX_POINTS) / 2;
    for (int i = 0; i < model->observations.count && model->trained_count < room; i++)
        if (isnan(model->observations.items[i].time_us))
            train_on(model, i);
    model->renew_at = model->observed + 4 + model->observed / 5;
    arena_release(&scratch);
}

static float expected_improvement(float gain, float deviation) {
    float score = gain / deviation;
    float density = expf(-score * score / 2) / sqrtf(2 * (float)M_PI);
    return gain * erfcf(-score * (float)M_SQRT1_2) / 2 + deviation * density;
}

int model_choose(Model *model, const bool *proposed) {
    if (model->observed < RANDOM_PROPOSALS || isinf(model->best_us))
        return -1;
    if (model->observed >= model->renew_at || model->trained_count == GAUSSIAN_MAX_POINTS)
        renew(model, proposed);
    double values[GAUSSIAN_MAX_POINTS];
    float best = (float)centred_speeds(model, model->trained, model->trained_count, values);
    gaussian_predict(model->gaussian, values, model->means, model->deviations);
    int chosen = -1;
    float most = -1;
    for (int i = 0; i < model->pool_count; i++) {
        if (proposed[model->pool[i]])
            continue;
        float improvement = expected_improvement(model->means[i] - best, model->deviations[i]);
        if (improvement > most) {
            most = improvement;
            chosen = model->pool[i];
        }
    }
    return chosen;
}
