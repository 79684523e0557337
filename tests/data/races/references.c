#include "strop_reference.h"

#include <math.h>

// From the last element to the first, which no config does.
void compact(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x"), y = strop_tensor(call, "y");
    StropTensor count = strop_tensor(call, "count");
    int64_t kept = 0;
    for (int64_t i = x.shape[0] - 1; i >= 0; i--)
        if (strop_get(&x, i) > 0)
            strop_set(&y, kept++, exp(strop_get(&x, i)));
    strop_set(&count, 0, (double)kept);
}
