// References for rows.py, in double precision.
#include "strop_reference.h"

#include <math.h>

void softmax(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x");
    StropTensor y = strop_tensor(call, "y");
    int64_t rows = strop_integer(call, "R");
    int64_t columns = strop_integer(call, "C");
#pragma omp parallel for
    for (int64_t row = 0; row < rows; row++) {
        int64_t first = row * columns;
        double peak = -INFINITY;
        double mass = 0;
        for (int64_t at = first; at < first + columns; at++)
            peak = fmax(peak, strop_get(&x, at));
        for (int64_t at = first; at < first + columns; at++)
            mass += exp(strop_get(&x, at) - peak);
        for (int64_t at = first; at < first + columns; at++)
            strop_set(&y, at, exp(strop_get(&x, at) - peak) / mass);
    }
}

void rmsnorm(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x");
    StropTensor gain = strop_tensor(call, "gain");
    StropTensor y = strop_tensor(call, "y");
    int64_t columns = strop_integer(call, "C");
    double epsilon = strop_real(call, "eps");
#pragma omp parallel for
    for (int64_t row = 0; row < x.shape[0]; row++) {
        int64_t first = row * columns;
        double squares = 0;
        for (int64_t at = first; at < first + columns; at++)
            squares += strop_get(&x, at) * strop_get(&x, at);
        double inverse = 1 / sqrt(squares / (double)columns + epsilon);
        for (int64_t at = first; at < first + columns; at++)
            strop_set(&y, at, strop_get(&x, at) * inverse * strop_get(&gain, at - first));
    }
}

void convert(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x");
    StropTensor y = strop_tensor(call, "y");
    int64_t count = strop_integer(call, "n");
#pragma omp parallel for
    for (int64_t at = 0; at < count; at++)
        strop_set(&y, at, strop_get(&x, at));
}

void transpose(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x");
    StropTensor y = strop_tensor(call, "y");
    int64_t rows = strop_integer(call, "R");
    int64_t columns = strop_integer(call, "C");
#pragma omp parallel for
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            strop_set(&y, column * rows + row, strop_get(&x, row * columns + column));
}
