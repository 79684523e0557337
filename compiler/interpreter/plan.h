// What the interpreter prepares once per launch: the operations to run, and a place for each value
// in a thread's frame. Values whose lives do not overlap share a place, so the frame stays in the
// cache.
#pragma once

#include "compiler/interpreter/lanes.h"
#include "compiler/interpreter/slice.h"

// A combiner made of elementwise operations runs on this many pairs at once.
enum { COMBINER_LANES = 512 };

typedef struct Step Step;
typedef LIST(Step) Routine;

struct Step {
    const IrOp *op;
    Routine blocks[2];
    int work;             // roughly how many lanes it touches
    int combiner_lanes;   // REDUCE, SCAN: COMBINER_LANES or 1
    size_t scratch;       // REDUCE, SCAN: the place of 8 bytes for each lane of each operand
    IrHostFunction *host; // LIBRARY_CALL
};

typedef struct {
    size_t offset;
    int count; // 0 if the value is never computed
    Lane lane;
    DType dtype;
} Place;

typedef struct {
    Routine body;
    Place *places; // by value id
    size_t frame_bytes;
    int most_values; // operands and results of any one operation
} Plan;

// `slice` is NULL for everything.
Plan plan_create(Arena *arena, const IrFunction *function, const Slice *slice);
