// Runs the PTX that strop emits, so that the NVIDIA back end is tested where there is no GPU.
//
// It is as unkind as the hardware may be. Each warp runs until it must wait, so a missing barrier
// shows. An asynchronous copy spoils its target at once and lands only when it is waited for, and
// a wgmma checks at its wait that its operands are still there. It knows nothing of speed.
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef struct Module Module;

enum { EMULATED_RANK = 5 };

// What the stand-in driver puts in a tensor map's 128 bytes.
typedef struct {
    uint64_t address;
    uint64_t extents[EMULATED_RANK];
    uint64_t strides[EMULATED_RANK]; // in bytes; the first is the size of an element
    uint32_t box[EMULATED_RANK];
    uint32_t swizzle_bytes;
    int data_type;
    enum { MAP_ENCODED, MAP_REPLACED, MAP_RELEASED } state; // a kernel may have edited it
} EmulatedMap;

typedef struct {
    unsigned grid[3];
    unsigned threads;
    unsigned shared_bytes;
    void *const *parameters;
    unsigned block[3]; // their product is `threads`
} EmulatedLaunch;

// Never fails: what it does not understand is an error only when it is executed.
Module *module_parse(const char *ptx);
void module_destroy(Module *module);
// NULL if the module has no such variable.
void *module_find_variable(const Module *module, const char *name, size_t *bytes);
// Global addresses are the host's. A failed assertion is ERROR_FAULT, and all else ERROR_INTERNAL.
MUST_CHECK bool module_run(const Module *module, const EmulatedLaunch *launch, Error *error);
