// A *guest* is a candidate of one case that runs on the tensors of another, its *host*, to be held
// against the host's reference. So a comparison asks whether new code computes what the old did.
#pragma once

#include "spec/case.h"

enum { DIFFERS_IN_DTYPE = 1, DIFFERS_IN_LAYOUT = 2, DIFFERS_IN_SHAPE = 4 };

// What one of the guest's storages has to do with the host's.
typedef struct {
    int partner;          // the host's storage for the same tensor, or -1
    unsigned differences; // from it. With any, the guest needs a storage of its own.
} GuestStorage;

typedef struct {
    GuestStorage *storages;
    bool same_inputs; // it needs none of its own, and all are filled alike
    bool same_order;  // both have the same storages, under the same numbers
} GuestMap;

// Tensors are paired by name, and those that are left over by their order if they look alike.
GuestMap guest_map(Arena *arena, const Case *guest, const Case *host);
// The host's storage that the guest is given instead of its own; -1 if there is none.
int guest_place(const GuestMap *map, int storage);
