// The reference for experts.py, in double precision: a token at a time, with no routing table.
#include "strop_reference.h"

#include <math.h>
#include <stdlib.h>

// The product of a row of `weights`, whose last side is the vector's length, with the vector.
static double row_times(const StropTensor *weights, int64_t row, const double *vector) {
    double sum = 0;
    for (int64_t i = 0; i < weights->shape[2]; i++)
        sum += strop_get(weights, row * weights->shape[2] + i) * vector[i];
    return sum;
}

void moe(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x"), y = strop_tensor(call, "y");
    StropTensor w1 = strop_tensor(call, "w1"), w2 = strop_tensor(call, "w2");
    StropTensor choices = strop_tensor(call, "choices"), shares = strop_tensor(call, "shares");
    int64_t hidden = w2.shape[1], inner = w2.shape[2], top = choices.shape[1];
#pragma omp parallel for
    for (int64_t token = 0; token < x.shape[0]; token++) {
        double *input = calloc((size_t)(2 * hidden + inner), sizeof *input);
        if (!input)
            abort();
        double *output = input + hidden, *active = output + hidden;
        for (int64_t i = 0; i < hidden; i++)
            input[i] = strop_get(&x, token * hidden + i);
        for (int64_t pair = token * top; pair < (token + 1) * top; pair++) {
            int64_t expert = (int64_t)strop_get(&choices, pair);
            for (int64_t i = 0; i < inner; i++) {
                double gate = row_times(&w1, 2 * expert * inner + i, input);
                double up = row_times(&w1, (2 * expert + 1) * inner + i, input);
                active[i] = gate / (1 + exp(-gate)) * up;
            }
            for (int64_t i = 0; i < hidden; i++)
                output[i] += strop_get(&shares, pair) * row_times(&w2, expert * hidden + i, active);
        }
        for (int64_t i = 0; i < hidden; i++)
            strop_set(&y, token * hidden + i, output[i]);
        free(input);
    }
}
