// References for products.py, in double precision.
#include "strop_reference.h"

void scaled_mm(const StropCall *call) {
    StropTensor a = strop_tensor(call, "a"), a_scale = strop_tensor(call, "a_scale");
    StropTensor b = strop_tensor(call, "b"), b_scale = strop_tensor(call, "b_scale");
    StropTensor c = strop_tensor(call, "c");
    int64_t columns = c.shape[1], depth = a.shape[1];
#pragma omp parallel for
    for (int64_t at = 0; at < c.shape[0] * columns; at++) {
        int64_t row = at / columns, column = at % columns;
        double sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += strop_get(&a, row * depth + k) * strop_get(&b, column * depth + k);
        strop_set(&c, at, sum * strop_get(&a_scale, row) * strop_get(&b_scale, column));
    }
}

static void multiply(const StropCall *call, int64_t batches) {
    StropTensor a = strop_tensor(call, "a"), b = strop_tensor(call, "b");
    StropTensor c = strop_tensor(call, "c");
    int64_t rows = strop_integer(call, "M"), columns = strop_integer(call, "N");
    int64_t depth = strop_integer(call, "K");
#pragma omp parallel for
    for (int64_t at = 0; at < batches * rows * columns; at++) {
        int64_t row = at / columns, column = at % columns, batch = row / rows;
        double sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += strop_get(&a, row * depth + k) *
                   strop_get(&b, (batch * depth + k) * columns + column);
        strop_set(&c, at, sum);
    }
}

void batched_mm(const StropCall *call) {
    multiply(call, strop_integer(call, "B"));
}

void split_k(const StropCall *call) {
    multiply(call, 1);
}
