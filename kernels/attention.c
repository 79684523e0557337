// The reference for attention.py, in double precision and with a plain softmax.
#include "strop_reference.h"

#include <math.h>
#include <stdlib.h>

static double *allocate(int64_t count) {
    double *values = calloc((size_t)count + 1, sizeof *values);
    if (!values)
        abort();
    return values;
}

static double *widen(const StropTensor *tensor, int64_t first, int64_t count) {
    double *values = allocate(count);
    for (int64_t i = 0; i < count; i++)
        values[i] = strop_get(tensor, first + i);
    return values;
}

// One query against the first `count` keys. Returns `width` values.
static double *attend(const double *query, const double *keys, const double *values, int64_t count,
                      int64_t width, double scale) {
    double *scores = allocate(count);
    double *out = allocate(width);
    double peak = -INFINITY;
    double mass = 0;
    for (int64_t key = 0; key < count; key++) {
        for (int64_t d = 0; d < width; d++)
            scores[key] += query[d] * keys[key * width + d] * scale;
        peak = fmax(peak, scores[key]);
    }
    for (int64_t key = 0; key < count; key++)
        mass += exp(scores[key] - peak);
    for (int64_t key = 0; key < count; key++) {
        double weight = exp(scores[key] - peak) / mass;
        for (int64_t d = 0; d < width; d++)
            out[d] += weight * values[key * width + d];
    }
    free(scores);
    return out;
}

void attention(const StropCall *call) {
    StropTensor q = strop_tensor(call, "q");
    StropTensor k = strop_tensor(call, "k");
    StropTensor v = strop_tensor(call, "v");
    StropTensor o = strop_tensor(call, "o");
    int64_t length = strop_integer(call, "L");
    int64_t width = strop_integer(call, "D");
    double scale = strop_real(call, "scale");
    for (int64_t head = 0; head < q.shape[0]; head++) {
        int64_t first = head * length * width;
        double *queries = widen(&q, first, length * width);
        double *keys = widen(&k, first, length * width);
        double *values = widen(&v, first, length * width);
#pragma omp parallel for schedule(dynamic)
        for (int64_t row = 0; row < length; row++) {
            double *out = attend(queries + row * width, keys, values, row + 1, width, scale);
            for (int64_t d = 0; d < width; d++)
                strop_set(&o, first + row * width + d, out[d]);
            free(out);
        }
        free(queries);
        free(keys);
        free(values);
    }
}
