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

void bucketise(const StropCall *call) {
    StropTensor x = strop_tensor(call, "x"), edges = strop_tensor(call, "edges");
    StropTensor y = strop_tensor(call, "y");
    for (int64_t i = 0; i < x.shape[0]; i++) {
        int below = 0;
        for (int64_t edge = 1; edge < edges.shape[0]; edge++)
            below += strop_get(&edges, edge) <= strop_get(&x, i);
        strop_set(&y, i, below);
    }
}
