// The state of a running launch, and of each of its threads.
#pragma once

#include "compiler/interpreter/interpreter.h"
#include "compiler/interpreter/plan.h"

// A pointer remembers its tensor: the top 16 bits hold the parameter's number plus one, and the
// rest is POINTER_BIAS plus the offset in the storage. So it survives a trip through an integer.
enum { POINTER_TAG_SHIFT = 48 };
#define POINTER_BIAS ((uint64_t)1 << (POINTER_TAG_SHIFT - 1))

// What one pointer parameter may reach.
typedef struct {
    const char *name;
    const Tensor *tensor; // NULL for a scalar parameter
    InterpreterStorage storage;
    uint64_t origin; // the pointer to byte 0 of the storage
    uint64_t low;    // the pointer to the tensor's lowest byte
    uint64_t bytes;  // from there to the end of its highest element
} Region;

typedef enum {
    WRITES_HAPPEN,
    WRITES_ARE_MARKED,   // only in `written`
    WRITES_ARE_COMPARED, // with `written`
} WriteMode;

typedef struct Machine Machine;
typedef struct Turns Turns;

// Up to ACCESS_LANES lanes of a load, store or atomic that has just been performed.
enum { ACCESS_LANES = 256 };
typedef struct {
    const IrOp *op;
    int first, count;
    const uint64_t *pointers; // from lane `first`, like the other two
    const uint32_t *mask;
    const bool *changed; // whether the lane's element holds other bits now; NULL if unknown
} AccessedLanes;

// An analysis that follows a run. Its programs take turns, so it needs no locks.
typedef struct {
    void *state;
    bool has_labels; // see labels.h
    // Any of these may be NULL.
    bool (*accessed)(Machine *machine, const AccessedLanes *lanes);
    // Runs a step in the machine's place; it may call `machine_step`.
    bool (*step)(Machine *machine, const Step *step);
} Observer;

typedef struct {
    const InterpreterLaunch *launch;
    Origins origins;
    Plan plan;
    Region *regions;  // by parameter
    uint64_t *values; // by parameter
    WriteMode mode;
    double deadline;
    int64_t program_count;
    bool *hits; // WRITES_ARE_COMPARED: by position among the launch's programs
    Observer observer;
    Turns *turns; // NULL unless the programs take turns
    // Changed by the threads.
    int64_t work;       // counted only in turns
    int64_t finished;   // programs; likewise
    int64_t idle_trips; // of `while` loops, since a program last ended or changed memory; likewise
    int64_t next_position;
    int64_t failed_position; // INT64_MAX until one fails
    Error *error;
} Run;

struct Machine {
    Run *run;
    char *frame;
    Tile *tiles;    // by value id
    Tile *operands; // room for one operation's operands and results
    int64_t position;
    int program[3];
    int64_t work; // since the clock was last read
    // For the observer; each program starts with zeros.
    uint32_t segment, seen;
    Error error;
};

// interpreter.c
MUST_CHECK bool run_prepare(Arena *arena, const InterpreterLaunch *launch, Run *run, Error *error);
// `slice` is NULL for the whole kernel.
MUST_CHECK bool run_execute(Arena *arena, Run *run, const Slice *slice, WriteMode mode);
// Gives the run its own copies of the storages that it writes.
void run_copy_written(Arena *arena, Run *run);
// Runs programs, `batch` at a time, until none is left.
void run_thread(Run *run, int64_t batch);

// turns.c: one program runs at a time, and gives way only when it waits for another.
void turns_run(Arena *arena, Run *run);
MUST_CHECK bool turns_end_program(Machine *machine);
// Ends a trip of a `while` loop.
MUST_CHECK bool turns_offer(Machine *machine, const IrOp *loop);

// The parameter that a pointer came from; NULL if there is none.
static inline const Region *region_of(const Run *run, uint64_t pointer) {
    uint64_t parameter = (pointer >> POINTER_TAG_SHIFT) - 1;
    if (parameter >= (uint64_t)run->launch->function->body->argument_count)
        return NULL;
    return run->regions[parameter].tensor ? &run->regions[parameter] : NULL;
}

MUST_CHECK bool machine_run(Machine *machine, const Routine *routine);
MUST_CHECK bool machine_step(Machine *machine, const Step *step);
// Hands what a loop's `body` yields to `arguments`.
void machine_carry(const Machine *machine, const IrBlock *body, IrValue *const *arguments);
void machine_copy(const Machine *machine, IrValue *const *to, IrValue *const *from, int count);
// Counts work, and now and then looks at the deadline and for other threads' failures.
MUST_CHECK bool machine_may_continue(Machine *machine, int work);
// Loads, stores and atomics. `in` holds the operands, then the result.
MUST_CHECK bool machine_access(Machine *machine, const IrOp *op, const Tile *in);
// Reductions and scans.
MUST_CHECK bool machine_combine(Machine *machine, const Step *step);

static inline Tile machine_tile(const Machine *machine, const IrValue *value) {
    return machine->tiles[value->id];
}

// With labels, the frame is twice as large, and the second half has one for each lane of the first.
static inline Tile machine_labels(const Machine *machine, const IrValue *value) {
    Tile tile = machine_tile(machine, value);
    return (Tile){(char *)tile.data + machine->run->plan.frame_bytes, tile.count, LANE_U32,
                  DTYPE_UINT32};
}
