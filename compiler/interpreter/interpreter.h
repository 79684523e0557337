// Runs tile IR on the host, a tile at a time, with programs spread over OpenMP threads.
//
// It is the reference for the back ends, so it shares no code with them or with the optimiser.
// Every access is checked against the extent of the tensor that its pointer came from. Each
// operation rounds once, to nearest; math is exact to the last place or so, and tf32 is full fp32.
#pragma once

#include "compiler/ir/ir.h"

enum { WRITTEN_BY_STORE = 1, WRITTEN_BY_ATOMIC = 2 };

typedef struct {
    size_t begin, end;
} ByteRange;

typedef struct {
    void *data;
    size_t bytes;
    // Optional, `bytes` long: WRITTEN_ flags are set here for each byte that is written.
    uint8_t *written;
    // Optional, for data that is made on demand: called from any thread with the ranges of an
    // access, before any of them is read or written.
    void (*touch)(void *context, const ByteRange *ranges, int count);
    void *context;
} InterpreterStorage;

// Program (x, y, z) has the number x + grid[0] * (y + grid[1] * z).
typedef struct {
    const int64_t *items;
    int64_t count;
} ProgramList;

typedef struct {
    const IrFunction *function;
    Arguments arguments;                // by name, as for `parameters_bind`
    const InterpreterStorage *storages; // indexed by Tensor.storage
    int grid[3];                        // unused axes are 1
    const ProgramList *programs;        // NULL runs the whole grid
    double timeout;                     // in seconds; 0 for none
    int threads;                        // 0 for OpenMP's default
    // If not 0, the programs take turns, and end with ERROR_TIMEOUT after about so many operations
    // on lanes. Unlike a timeout, this stops at the same place on every machine.
    int64_t work_limit;
    bool reverses_lanes; // an atomic's lanes then take effect from the last to the first
    Text *printed;       // receives device_print's lines; NULL drops them
} InterpreterLaunch;

// ERROR_INPUT, naming the other kinds of reference, if the function holds something that only a
// GPU can run, such as inline PTX. Every function below starts with this check.
MUST_CHECK bool interpreter_accepts(const IrFunction *function, Error *error);

// The cause of an ERROR_TIMEOUT that no longer wait would cure.
#define CAUSE_DEADLOCK "programs wait for ever"

// ERROR_FAULT names the source line, the tensor and the index, or the failed assertion;
// ERROR_TIMEOUT comes from inside an endless loop too. Programs start in the order given.
MUST_CHECK bool interpreter_run(const InterpreterLaunch *launch, Error *error);

// Whether the result of an atomic decides where a value goes, or what goes to a place, as when a
// counter hands out slots. The programs of such a kernel take turns, so that every run is the same.
bool interpreter_takes_slots(const IrFunction *function);

// Whether a program may wait for another to get somewhere, as at a flag or a barrier, and unlike at
// a lock. Such programs take turns too, and a part of their grid cannot run by itself.
bool interpreter_programs_wait(const IrFunction *function);

// Sampling. These two run only what addresses and masks of writes depend on, which for a matrix
// product leaves out the whole loop, and change no data. To check a sample of a large launch, mark
// the writes of a few programs, find all writers of those elements, and run them.

// Sets the `written` flags as `interpreter_run` would. Where the writes depend on what the launch
// itself writes, such as the result of an atomic, it really runs the programs, on a copy.
MUST_CHECK bool interpreter_mark_writes(const InterpreterLaunch *launch, Error *error);

// Lists, in ascending order, the launch's programs that write a byte whose `written` flags are not
// zero. It lists them all if the writes depend on what the launch itself writes.
MUST_CHECK bool interpreter_find_writers(Arena *arena, const InterpreterLaunch *launch,
                                         ProgramList *writers, Error *error);
