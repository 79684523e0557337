// Finds two programs that touch one element, one of them changing it, with nothing to order them.
//
// | These                                                  | are                                  |
// |--------------------------------------------------------|--------------------------------------|
// | two atomics, or two stores of the same bits            | no race                              |
// | an atomic that releases, then one that acquires on the | ordered, and so is all that precedes |
// | same element and whose result is used                  | the first and follows the second     |
// | a store to a flag, then a `while` loop that polls it   | ordered likewise                     |
// | with an atomic or a volatile load                      |                                      |
#pragma once

#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/origins.h"

typedef struct {
    const IrOp *op;
    int program[3];
} RacingAccess;

typedef struct {
    bool found;
    RacingAccess earlier, later;
    int storage;
    size_t byte;
    bool reads_stale;        // see below
    bool synchronises;       // the kernel has locks, flags or counters
    const IrOp *weak_atomic; // one on a flag or a counter that does not both acquire and release
    bool shares_sums;        // atomics add floats to one element, in no fixed order
    uint64_t sources;        // a checksum of which programs stored the floats that were loaded
    StorageSet written;
    int64_t programs;  // that ran to their end
    bool is_cut_short; // by the launch's limit of work or its timeout
} RaceReport;

// Runs only what addresses depend on, changes no data, and ignores values and ordering: what it
// finds may be a race, and where it finds nothing there is none. It also sets `found`, with no
// accesses, if addresses depend on what the launch writes, and `reads_stale` instead if they depend
// on the storages in `stale`.
MUST_CHECK bool interpreter_suspect_race(const InterpreterLaunch *launch, StorageSet stale,
                                         RaceReport *report, Error *error);

// Runs the launch as `interpreter_run` does, up to the first race.
MUST_CHECK bool interpreter_find_race(const InterpreterLaunch *launch, RaceReport *report,
                                      Error *error);

// For a kernel without synchronisation, in which a load races with a store: whether that matters.
// It clears `found` if all its races are such, and no lane that they load reaches memory or decides
// anything. Otherwise the report names a race that matters. The launch starts from fresh inputs.
MUST_CHECK bool interpreter_confirm_race(const InterpreterLaunch *launch, RaceReport *report,
                                         Error *error);
