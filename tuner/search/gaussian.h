// Gaussian-process regression over the points of a space.
//
// Two points are correlated by exp(-sum of weight * difference), with three differences on each
// axis: whether the levels differ at all, how far apart they are in order, and whether different
// powers of two divide them, which is what makes a block of 64 unlike one of 48 or 80. The weights
// are fitted, so a tunable that does not matter is ignored and one without order is not given any.
//
// Predictions are kept for a fixed pool of points. Adding a training point appends one row to the
// Cholesky factor and to the pool's projections, which is linear in both sizes.
#pragma once

#include "tuner/search/search.h"

enum { GAUSSIAN_MAX_POINTS = 384, GAUSSIAN_MAX_POOL = 4608 };

typedef struct Gaussian Gaussian;

Gaussian *gaussian_create(Arena *arena, const SearchSpace *space);

// Improves the weights, starting from the present ones. Values are centred on 0. It leaves the
// process in need of `gaussian_reset`.
void gaussian_fit(Gaussian *gaussian, const int *points, const double *values, int count);

// Forgets the training points and sets the pool, which must stay valid.
void gaussian_reset(Gaussian *gaussian, const int *pool, int pool_count);
// At most GAUSSIAN_MAX_POINTS times after a reset.
void gaussian_add(Gaussian *gaussian, int point);

// `values` has one entry per added point. A NAN stands for a result still to come: it makes its
// surroundings less uncertain and moves no mean. Fills one entry per point of the pool.
void gaussian_predict(Gaussian *gaussian, const double *values, float *means, float *deviations);
