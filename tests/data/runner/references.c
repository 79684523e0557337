#include "strop_reference.h"

#include <signal.h>

void scale(const StropCall *call);
void misnamed(const StropCall *call);
void crashes(const StropCall *call);

void scale(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x"), y = strop_tensor(call, "y");
    double factor = strop_real(call, "factor");
    int64_t count = strop_integer(call, "n");
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++)
        strop_set(&y, i, factor * strop_get(&x, i));
}

void misnamed(const StropCall *call) {
    strop_tensor(call, "z");
}

void crashes(const StropCall *call) {
    (void)call;
    raise(SIGSEGV);
}
