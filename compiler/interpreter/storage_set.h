// A set of a launch's storages.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Storages that are this far apart share a bit, so a set may hold more than it should, but never
// less.
enum { STORAGE_SET_BITS = 64 };

typedef uint64_t StorageSet;

static inline StorageSet storage_set_of(int storage) {
    return (StorageSet)1 << (storage % STORAGE_SET_BITS);
}

static inline bool storage_set_has(StorageSet set, int storage) {
    return set & storage_set_of(storage);
}
