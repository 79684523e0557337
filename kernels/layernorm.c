// References for layernorm.py, in double precision.
#include "strop_reference.h"

#include <math.h>

void layernorm(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x"), y = strop_tensor(call, "y");
    StropTensor gain = strop_tensor(call, "gain"), bias = strop_tensor(call, "bias");
    StropTensor means = strop_tensor(call, "means"), inverses = strop_tensor(call, "inverses");
    int64_t columns = x.shape[1];
    double epsilon = strop_real(call, "eps");
#pragma omp parallel for
    for (int64_t row = 0; row < x.shape[0]; row++) {
        int64_t first = row * columns;
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < columns; i++)
            sum += strop_get(&x, first + i);
        double mean = sum / (double)columns;
        for (int64_t i = 0; i < columns; i++)
            squares += pow(strop_get(&x, first + i) - mean, 2);
        double inverse = 1 / sqrt(squares / (double)columns + epsilon);
        for (int64_t i = 0; i < columns; i++)
            strop_set(&y, first + i,
                      (strop_get(&x, first + i) - mean) * inverse * strop_get(&gain, i) +
                          strop_get(&bias, i));
        strop_set(&means, row, mean);
        strop_set(&inverses, row, inverse);
    }
}

typedef struct {
    StropTensor x, means, inverses;
} Forward;

static double normalised(const Forward *forward, int64_t row, int64_t column) {
    double value = strop_get(&forward->x, row * forward->x.shape[1] + column);
    return (value - strop_get(&forward->means, row)) * strop_get(&forward->inverses, row);
}

void layernorm_backward(const StropCall *call) {
    Forward forward = {strop_tensor(call, "x"), strop_tensor(call, "means"),
                       strop_tensor(call, "inverses")};
    StropTensor gain = strop_tensor(call, "gain"), dy = strop_tensor(call, "dy");
    StropTensor dx = strop_tensor(call, "dx"), dgain = strop_tensor(call, "dgain");
    StropTensor dbias = strop_tensor(call, "dbias");
    int64_t rows = dy.shape[0], columns = dy.shape[1];
#pragma omp parallel for
    for (int64_t row = 0; row < rows; row++) {
        double level = 0, tilt = 0;
        for (int64_t i = 0; i < columns; i++) {
            double share =
                strop_get(&dy, row * columns + i) * strop_get(&gain, i) / (double)columns;
            level += share;
            tilt += share * normalised(&forward, row, i);
        }
        for (int64_t i = 0; i < columns; i++) {
            double own = strop_get(&dy, row * columns + i) * strop_get(&gain, i);
            strop_set(&dx, row * columns + i,
                      (own - level - tilt * normalised(&forward, row, i)) *
                          strop_get(&forward.inverses, row));
        }
    }
#pragma omp parallel for
    for (int64_t i = 0; i < columns; i++) {
        double by_gain = 0, by_bias = 0;
        for (int64_t row = 0; row < rows; row++) {
            by_gain += strop_get(&dy, row * columns + i) * normalised(&forward, row, i);
            by_bias += strop_get(&dy, row * columns + i);
        }
        strop_set(&dgain, i, by_gain);
        strop_set(&dbias, i, by_bias);
    }
}
