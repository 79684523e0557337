#include "strop_reference.h"

void twice(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x"), y = strop_tensor(call, "y");
    for (int64_t i = 0; i < x.shape[0]; i++)
        strop_set(&y, i, 2 * strop_get(&x, i));
}

void scalars(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x"), y = strop_tensor(call, "y");
    StropTensor offsets = strop_tensor(call, "offsets");
    for (int64_t i = 0; i < x.shape[0]; i++)
        strop_set(&y, i, -(1.5 * strop_get(&x, i) + 5 + 200 + strop_get(&offsets, i % 8) + 0.25));
}
