// Finds 32-bit arithmetic that wraps on the way to an address, without any tensor's memory.
#pragma once

#include "compiler/interpreter/interpreter.h"

typedef struct {
    // By storage: the bits that every load from it gives. The largest index is the worst case.
    const uint64_t *loaded;
    // Operations that wrap on purpose, as a hash does.
    const IrLocation *excused;
    int excused_count;
} OverflowProbe;

typedef struct {
    const IrOp *arithmetic; // NULL if nothing wraps
    const IrOp *user;       // the access, or the loop or branch around one
    const Tensor *tensor;   // NULL for a loop or a branch
} Overflow;

// Runs what the addresses of the launch's programs depend on, and only the first and last trips of
// each loop. A wrapped lane counts unless a mask that did not wrap turns it off. The launch's
// storages need only their sizes.
MUST_CHECK bool interpreter_find_overflow(const InterpreterLaunch *launch,
                                          const OverflowProbe *probe, Overflow *overflow,
                                          Error *error);
