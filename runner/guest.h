// A *guest* is a candidate of one case that runs on the tensors of another, its *host*, to be held
// against the host's reference. So a comparison asks whether new code computes what the old did.
#pragma once

#include "spec/case.h"

typedef struct {
    int *places;         // for each of the guest's storages: the host's, or -1 if it needs its own
    bool same_inputs;    // it needs none, and all are filled alike
    bool same_order;     // both have the same storages, under the same numbers
    const char *problem; // why it cannot be a guest, or NULL
} GuestMap;

// Tensors are paired by name, and those that are left over by their order if they look alike.
GuestMap guest_map(Arena *arena, const Case *guest, const Case *host);
