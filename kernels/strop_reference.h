// What a reference written in C sees of a case.
//
//     #include "strop_reference.h"
//
//     void scale(const StropCall *call) {
//         StropTensor x = strop_tensor(call, "x"), y = strop_tensor(call, "y");
//         double factor = strop_real(call, "factor");
//     #pragma omp parallel for
//         for (int64_t i = 0; i < x.shape[0]; i++)
//             strop_set(&y, i * y.strides[0], factor * strop_get(&x, i * x.strides[0]));
//     }
//
// strop builds the file with `$CC -O2 -fopenmp` and supplies this header. Tensors arrive holding
// their inputs, and what they hold on return is the truth. Names are those of `args` and of the
// shape's variables. Asking for one that does not exist ends the reference with a message.
#pragma once

#include <stdint.h>

typedef struct {
    void *data;        // the first element
    const char *dtype; // as specs spell it: "fp16", "int32", ...
    int rank;
    int64_t shape[8];
    int64_t strides[8]; // in elements
    double (*get)(const void *data, int64_t offset, int type);
    void (*set)(void *data, int64_t offset, int type, double value);
    int type;
} StropTensor;

typedef struct StropCall {
    StropTensor (*tensor)(const struct StropCall *call, const char *name);
    int64_t (*integer)(const struct StropCall *call, const char *name);
    double (*real)(const struct StropCall *call, const char *name);
} StropCall;

static inline StropTensor strop_tensor(const StropCall *call, const char *name) {
    return call->tensor(call, name);
}

// Also takes a bool.
static inline int64_t strop_integer(const StropCall *call, const char *name) {
    return call->integer(call, name);
}

// Also takes an integer.
static inline double strop_real(const StropCall *call, const char *name) {
    return call->real(call, name);
}

// The element `offset` elements from the first, whatever its dtype. Use `data` itself for speed,
// and for integers past 2^53.
static inline double strop_get(const StropTensor *tensor, int64_t offset) {
    return tensor->get(tensor->data, offset, tensor->type);
}

// Rounds to the tensor's dtype.
static inline void strop_set(const StropTensor *tensor, int64_t offset, double value) {
    tensor->set(tensor->data, offset, tensor->type, value);
}
