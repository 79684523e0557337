#include "tuner/search/gaussian.h"

#include <math.h>
#include <string.h>

enum { WEIGHT_IDENTITY, WEIGHT_ORDER, WEIGHT_ALIGNMENT, WEIGHTS_PER_AXIS };

// The logarithm of each weight is taken to be normal around that of these.
static const double prior_weights[WEIGHTS_PER_AXIS] = {0.08, 0.4, 0.08};
static const double prior_noise = 0.02;
static const double prior_deviation = 1.2;

typedef struct {
    int index; // in the space
    int level_count;
    double *positions; // the rank of each level, scaled to [0, 1]; all 0 without an order
    int *alignments;   // the exponent of the power of two that divides it
    bool ordered;
    float *correlations; // of each level with that of the point in hand
} Axis;

struct Gaussian {
    const SearchSpace *space;
    LIST(Axis) axes;     // those with more than one level
    double *log_weights; // WEIGHTS_PER_AXIS for each axis, then the noise
    int weight_count;
    int points[GAUSSIAN_MAX_POINTS];
    int count;
    double (*factor)[GAUSSIAN_MAX_POINTS]; // lower Cholesky factor of the correlations
    const int *pool;
    int pool_count;
    float *projections; // a row per training point: factor^-1 times its correlations with the pool
    float *variances;   // of the pool, as a share of the prior's
};

static Axis describe_axis(Arena *arena, const SearchAxis *source, int index) {
    int count = source->level_count;
    Axis axis = {.index = index,
                 .level_count = count,
                 .positions = ARENA_ARRAY(arena, double, count),
                 .alignments = ARENA_ARRAY(arena, int, count),
                 .ordered = source->values && count > 2,
                 .correlations = ARENA_ARRAY(arena, float, count)};
    for (int level = 0; axis.ordered && level < count; level++) {
        double value = source->values[level];
        int below = 0;
        for (int other = 0; other < count; other++)
            below += source->values[other] < value;
        axis.positions[level] = below / (count - 1.0);
        bool whole = value >= 1 && value < 0x1p62 && value == floor(value);
        axis.alignments[level] = whole ? __builtin_ctzll((uint64_t)value) : 0;
    }
    return axis;
}

static double prior_log_weight(const Gaussian *gaussian, int weight) {
    bool noise = weight == gaussian->weight_count - 1;
    return log(noise ? prior_noise : prior_weights[weight % WEIGHTS_PER_AXIS]);
}

Gaussian *gaussian_create(Arena *arena, const SearchSpace *space) {
    Gaussian *gaussian = ARENA_NEW(arena, Gaussian);
    gaussian->space = space;
    for (int index = 0; index < space->axis_count; index++)
        if (space->axes[index].level_count > 1)
            LIST_PUSH(arena, &gaussian->axes, describe_axis(arena, &space->axes[index], index));
    gaussian->weight_count = gaussian->axes.count * WEIGHTS_PER_AXIS + 1;
    gaussian->log_weights = ARENA_ARRAY(arena, double, gaussian->weight_count);
    for (int weight = 0; weight < gaussian->weight_count; weight++)
        gaussian->log_weights[weight] = prior_log_weight(gaussian, weight);
    size_t rows = (size_t)fmin(space->point_count, GAUSSIAN_MAX_POINTS);
    size_t pool = (size_t)fmin(space->point_count, GAUSSIAN_MAX_POOL);
    gaussian->factor = arena_allocate(arena, rows * sizeof *gaussian->factor);
    gaussian->projections = ARENA_ARRAY(arena, float, rows *pool);
    gaussian->variances = ARENA_ARRAY(arena, float, pool);
    return gaussian;
}

static const uint16_t *levels_of(const Gaussian *gaussian, int point) {
    return gaussian->space->levels + (size_t)point * (size_t)gaussian->space->axis_count;
}

// Makes `point` the point in hand.
static void focus_on(Gaussian *gaussian, int point) {
    for (int i = 0; i < gaussian->axes.count; i++) {
        Axis *axis = &gaussian->axes.items[i];
        int own = levels_of(gaussian, point)[axis->index];
        double weights[WEIGHTS_PER_AXIS];
        for (int kind = 0; kind < WEIGHTS_PER_AXIS; kind++)
            weights[kind] = exp(gaussian->log_weights[i * WEIGHTS_PER_AXIS + kind]);
        for (int level = 0; level < axis->level_count; level++) {
            double distance =
                weights[WEIGHT_IDENTITY] * (level != own) +
                weights[WEIGHT_ORDER] * fabs(axis->positions[level] - axis->positions[own]) +
                weights[WEIGHT_ALIGNMENT] * (axis->alignments[level] != axis->alignments[own]);
            axis->correlations[level] = expf((float)-distance);
        }
    }
}

static float correlation_with(const Gaussian *gaussian, int point) {
    const uint16_t *levels = levels_of(gaussian, point);
    float product = 1;
    for (int i = 0; i < gaussian->axes.count; i++)
        product *= gaussian->axes.items[i].correlations[levels[gaussian->axes.items[i].index]];
    return product;
}

static double dot(const double *left, const double *right, int count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += left[i] * right[i];
    return sum;
}

static void add_scaled(float *sums, const float *row, float scale, int count) {
#pragma omp simd
    for (int i = 0; i < count; i++)
        sums[i] += scale * row[i];
}

static void extend_factor(Gaussian *gaussian, int point) {
    int last = gaussian->count++;
    double *row = gaussian->factor[last];
    gaussian->points[last] = point;
    focus_on(gaussian, point);
    for (int i = 0; i < last; i++) {
        const double *earlier = gaussian->factor[i];
        row[i] =
            (correlation_with(gaussian, gaussian->points[i]) - dot(row, earlier, i)) / earlier[i];
    }
    double noise = exp(gaussian->log_weights[gaussian->weight_count - 1]);
    row[last] = sqrt(fmax(1 + noise - dot(row, row, last), 1e-4));
}

// What each value adds to those before it, in standard deviations. Returns their mean square,
// which is the likeliest prior variance.
static double find_surprises(const Gaussian *gaussian, const double *values, double *surprises) {
    double squares = 0;
    int known = 0;
    for (int i = 0; i < gaussian->count; i++) {
        const double *row = gaussian->factor[i];
        surprises[i] = isnan(values[i]) ? 0 : (values[i] - dot(row, surprises, i)) / row[i];
        squares += surprises[i] * surprises[i];
        known += !isnan(values[i]);
    }
    return fmax(squares / fmax(known, 1), 1e-12);
}

// Minus the logarithm of the weights' posterior, up to a constant.
static double misfit(Gaussian *gaussian, const int *points, const double *values, int count) {
    double surprises[GAUSSIAN_MAX_POINTS] = {0};
    gaussian->count = 0;
    for (int i = 0; i < count; i++)
        extend_factor(gaussian, points[i]);
    double total = count * log(find_surprises(gaussian, values, surprises)) / 2;
    for (int i = 0; i < count; i++)
        total += log(gaussian->factor[i][i]);
    for (int weight = 0; weight < gaussian->weight_count; weight++) {
        double offset = gaussian->log_weights[weight] - prior_log_weight(gaussian, weight);
        total += pow(offset / prior_deviation, 2) / 2;
    }
    return total;
}

// One sweep of coordinate descent; the fit is repeated as results come in, so it need not converge.
void gaussian_fit(Gaussian *gaussian, const int *points, const double *values, int count) {
    double least = misfit(gaussian, points, values, count);
    for (int weight = 0; weight < gaussian->weight_count; weight++) {
        int axis = weight / WEIGHTS_PER_AXIS;
        if (weight % WEIGHTS_PER_AXIS != WEIGHT_IDENTITY && !gaussian->axes.items[axis].ordered)
            continue;
        double step = 0.6;
        for (int attempt = 0; attempt < 3; attempt++) {
            gaussian->log_weights[weight] += step;
            double tried = misfit(gaussian, points, values, count);
            if (tried < least) {
                least = tried;
                continue;
            }
            gaussian->log_weights[weight] -= step;
            if (attempt > 0)
                break;
            step = -step;
        }
    }
}

void gaussian_reset(Gaussian *gaussian, const int *pool, int pool_count) {
    gaussian->count = 0;
    gaussian->pool = pool;
    gaussian->pool_count = pool_count;
    for (int i = 0; i < pool_count; i++)
        gaussian->variances[i] = 1;
}

static float *projection_row(const Gaussian *gaussian, int row) {
    return gaussian->projections + (size_t)row * (size_t)gaussian->pool_count;
}

void gaussian_add(Gaussian *gaussian, int point) {
    int last = gaussian->count;
    extend_factor(gaussian, point);
    const double *row = gaussian->factor[last];
    float *projection = projection_row(gaussian, last);
    for (int i = 0; i < gaussian->pool_count; i++)
        projection[i] = correlation_with(gaussian, gaussian->pool[i]);
    for (int i = 0; i < last; i++)
        add_scaled(projection, projection_row(gaussian, i), (float)-row[i], gaussian->pool_count);
    for (int i = 0; i < gaussian->pool_count; i++) {
        projection[i] /= (float)row[last];
        gaussian->variances[i] -= projection[i] * projection[i];
    }
}

void gaussian_predict(Gaussian *gaussian, const double *values, float *means, float *deviations) {
    double surprises[GAUSSIAN_MAX_POINTS] = {0};
    float prior = (float)find_surprises(gaussian, values, surprises);
    memset(means, 0, sizeof *means * (size_t)gaussian->pool_count);
    for (int i = 0; i < gaussian->count; i++)
        add_scaled(means, projection_row(gaussian, i), (float)surprises[i], gaussian->pool_count);
    for (int i = 0; i < gaussian->pool_count; i++)
        deviations[i] = sqrtf(prior * fmaxf(gaussian->variances[i], 1e-6F));
}
