// References for tokens.py, in double precision.
#include "strop_reference.h"

#include <math.h>

void cross_entropy(const StropCall *call) {
    StropTensor logits = strop_tensor(call, "logits"), labels = strop_tensor(call, "labels");
    StropTensor losses = strop_tensor(call, "losses"), slopes = strop_tensor(call, "slopes");
    int64_t words = logits.shape[1];
#pragma omp parallel for
    for (int64_t row = 0; row < logits.shape[0]; row++) {
        int64_t first = row * words, label = (int64_t)strop_get(&labels, row);
        double peak = -INFINITY, mass = 0;
        for (int64_t i = 0; i < words; i++)
            peak = fmax(peak, strop_get(&logits, first + i));
        for (int64_t i = 0; i < words; i++)
            mass += exp(strop_get(&logits, first + i) - peak);
        for (int64_t i = 0; i < words; i++) {
            double chance = exp(strop_get(&logits, first + i) - peak) / mass;
            strop_set(&slopes, first + i, label < 0 ? 0 : chance - (i == label));
        }
        strop_set(&losses, row,
                  label < 0 ? 0 : log(mass) + peak - strop_get(&logits, first + label));
    }
}

void rotary(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x"), positions = strop_tensor(call, "positions");
    StropTensor cosines = strop_tensor(call, "cosines"), sines = strop_tensor(call, "sines");
    int64_t heads = x.shape[1], half = x.shape[2] / 2;
#pragma omp parallel for
    for (int64_t head = 0; head < x.shape[0] * heads; head++) {
        int64_t angles = (int64_t)strop_get(&positions, head / heads) * half;
        for (int64_t d = 0; d < half; d++) {
            int64_t at = head * 2 * half + d;
            double real = strop_get(&x, at), imaginary = strop_get(&x, at + half);
            double cosine = strop_get(&cosines, angles + d), sine = strop_get(&sines, angles + d);
            strop_set(&x, at, real * cosine - imaginary * sine);
            strop_set(&x, at + half, real * sine + imaginary * cosine);
        }
    }
}

void swiglu(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x"), y = strop_tensor(call, "y");
    int64_t columns = y.shape[1];
#pragma omp parallel for
    for (int64_t at = 0; at < y.shape[0] * columns; at++) {
        int64_t from = at + at / columns * columns;
        double gate = strop_get(&x, from);
        strop_set(&y, at, gate / (1 + exp(-gate)) * strop_get(&x, from + columns));
    }
}
