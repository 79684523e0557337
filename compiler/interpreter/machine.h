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

typedef struct {
    const InterpreterLaunch *launch;
    Plan plan;
    Region *regions;  // by parameter
    uint64_t *values; // by parameter
    WriteMode mode;
    double deadline;
    int64_t program_count;
    bool *hits; // WRITES_ARE_COMPARED: by position among the launch's programs
    // Changed by the threads.
    int64_t next_position;
    int64_t failed_position; // INT64_MAX until one fails
    Error *error;
} Run;

typedef struct {
    Run *run;
    char *frame;
    Tile *tiles;    // by value id
    Tile *operands; // room for one operation's operands and results
    int64_t position;
    int program[3];
    int64_t work; // since the clock was last read
    Error error;
} Machine;

MUST_CHECK bool machine_run(Machine *machine, const Routine *routine);
// Counts work, and now and then looks at the deadline and for other threads' failures.
MUST_CHECK bool machine_may_continue(Machine *machine, int work);
// Loads, stores and atomics. `in` holds the operands, then the result.
MUST_CHECK bool machine_access(Machine *machine, const IrOp *op, const Tile *in);
// Reductions and scans.
MUST_CHECK bool machine_combine(Machine *machine, const Step *step);

static inline Tile machine_tile(const Machine *machine, const IrValue *value) {
    return machine->tiles[value->id];
}
