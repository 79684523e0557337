// The scheduled IR: what each role of warps does, step by step.
//
// A step is either an operation of the tile IR, whose values now have layouts, or a part of the
// protocol by which data moves through pipeline stages:
//
//     producer                        consumers
//       for {                           for {
//         acquire group0                  wait group0
//         tma_load b                      read a
//         copy a                          read b
//         commit group0                   dot
//       }                                 wait_wgmma 0
//                                         release group0
//                                       }
//
// build.c places the steps and says which buffers of shared memory they take and free,
// wgmma_waits.c makes the dots asynchronous, and allocate.c gives each buffer its place. Lowering
// translates the steps in order.
//
// Whether a step changes a layout shows only once its lazy operands are asked for, element by
// element. So lowering finds that scratch memory itself, in the gaps between the live buffers, and
// gives it back within the step. lower/barriers.c then keeps the users of one piece of memory
// apart. Both leave notes on the steps.
#pragma once

#include "compiler/nvidia/schedule/buffers.h"

#define STEP_KINDS(X)                                                                              \
    /* `op`. A loop or a branch has steps of its own in `blocks`. */                               \
    X(COMPUTE, "compute")                                                                          \
    /* Both roles wait for each other, after `op`, which may have waited for other programs. */    \
    X(MEET, "meet")                                                                                \
    /* The producer waits until the next stage of `group` is empty, fills it with each `load`,     \
       and says so. */                                                                             \
    X(ACQUIRE, "acquire")                                                                          \
    X(TMA_LOAD, "tma_load")                                                                        \
    X(COPY, "copy")                                                                                \
    X(COMMIT, "commit")                                                                            \
    /* The consumers wait until it is full, and give it back once its last reader has finished. */ \
    X(WAIT, "wait")                                                                                \
    X(RELEASE, "release")                                                                          \
    /* Or they keep it for a wgmma that stays in flight, and a late release gives it back. */      \
    X(HOLD, "hold")                                                                                \
    /* The threads' own reads of shared memory finish, so that TMA cannot overtake them. */        \
    X(FENCE, "fence")                                                                              \
    /* The result of `load` is its place in the stage, or for a vector is read from there. */      \
    X(READ, "read")                                                                                \
    /* Without a producer, the consumers copy the first stages of `loop` to `buffers`, wait for    \
       one and refill one in each iteration, and at the end wait for the rest and free them. */    \
    X(FILL, "fill")                                                                                \
    X(WAIT_COPIES, "wait_copies")                                                                  \
    X(REFILL, "refill")                                                                            \
    X(DRAIN, "drain")                                                                              \
    /* The consumers copy `load` to a buffer of its own, and wait for all such before using one.   \
     */                                                                                            \
    X(COPY_TILE, "copy_tile")                                                                      \
    X(WAIT_TILES, "wait_tiles")                                                                    \
    /* They store `value` to a buffer for wgmma to read, and after a barrier it may. */            \
    X(STORE_TILE, "store_tile")                                                                    \
    X(BARRIER, "barrier")                                                                          \
    /* A wgmma's COMPUTE only issues it, or half of it. This issues the rest of `op`. */           \
    X(SECOND_HALF, "second_half")                                                                  \
    /* All but the newest `kept` groups of wgmma finish, which have written `results`. */          \
    X(WAIT_WGMMA, "wait_wgmma")                                                                    \
    /* One warpgroup at a time is between these two. */                                            \
    X(TAKE_TURN, "take_turn")                                                                      \
    X(PASS_TURN, "pass_turn")                                                                      \
    /* The store `op`, through the epilogue's buffer. */                                           \
    X(TMA_STORE, "tma_store")                                                                      \
    /* All those so far are written, and every thread may read them. */                            \
    X(WAIT_STORES, "wait_stores")                                                                  \
    /* `buffers` may be used for something else. */                                                \
    X(FREE, "free")

typedef enum {
#define X(name, spelling) STEP_##name,
    STEP_KINDS(X)
#undef X
} StepKind;

// How the note of a layout conversion starts.
#define NOTE_CONVERSION "changes layout"

typedef LIST(struct Step *) Steps;

typedef struct Step {
    StepKind kind;
    const IrOp *op;
    Steps blocks[2];
    const LoopPlan *loop; // also of a pipelined loop's COMPUTE, among the consumers
    const LoadGroup *group;
    const PipelinedLoad *load;
    const IrValue *value;
    const DotOperand *operand; // `value` as the dot `op` reads it, from a copy made just for that
    SharedBuffers buffers;     // that it takes or frees
    const SharedBuffer *operand_buffers[2]; // that a wgmma reads: left and right, or NULL
    bool is_fenced; // between accesses of the generic and the asynchronous proxy
    bool is_late;   // a RELEASE of the stage that the previous iteration held
    bool continues; // a wgmma that adds to the newest group's result while that is in flight
    bool is_halved;
    int kept;
    LIST(const IrValue *) results;
    bool stays_last; // a WAIT_WGMMA that ptxas must not move above the arithmetic before it
    LIST(const char *) notes; // what lowering added
} Step;

static inline bool step_frees(const Step *step) {
    return step->kind == STEP_FREE || step->kind == STEP_DRAIN;
}

typedef struct {
    const Plan *plan;
    Steps *producers; // for each of the plan's roles
    Steps consumers;
    SharedBuffers buffers;
    int initial_count;        // the first so many are shared by the roles, and live from the start
    SharedBuffer **stages;    // by load group
    SharedBuffer **mbarriers; // by the index of a producer's StageBuffer: full ones, then empty
    SharedBuffer **copies;    // by value id: where its copy for wgmma lies, or NULL
    // Each of these is NULL unless needed.
    SharedBuffer *epilogue;           // for the TMA stores
    SharedBuffer *epilogue_mbarriers; // two for each warpgroup, with a storer
    SharedBuffer *meeting_mbarrier;
    int shared_bytes; // without scratch
} ScheduledKernel;

ScheduledKernel schedule_build(const Plan *plan);
Step *schedule_add(const Plan *plan, Steps *steps, Step step);
void place_wgmma_waits(const Plan *plan, Steps *consumers);
void add_role_buffers(ScheduledKernel *kernel); // those that the roles share
// Finds the stages of each of its groups, and returns the buffers that it takes for itself.
SharedBuffers add_loop_buffers(ScheduledKernel *kernel, const LoopPlan *loop);
SharedBuffer *add_tile_buffer(ScheduledKernel *kernel, const SharedLayout *layout);
SharedBuffer *add_mbarrier_buffer(ScheduledKernel *kernel, int count);
void allocate_buffers(ScheduledKernel *kernel);
// The step of a loop or a branch within the block of a reduction or a scan.
Step *schedule_plain_step(const Plan *plan, const IrOp *op);
// These check that the roles keep to one protocol, and that each buffer is its own for as long as
// it is used. A failure is ERROR_INTERNAL.
MUST_CHECK bool schedule_check_protocol(const ScheduledKernel *kernel, Error *error);
MUST_CHECK bool schedule_check_buffers(const ScheduledKernel *kernel, Error *error);
void schedule_print(const ScheduledKernel *kernel, Text *out);
// For each access, dot and loop, by file and line: how it was compiled, and why not better.
// `earlier` holds the reasons for which more ambitious plans were given up.
void schedule_explain(const ScheduledKernel *kernel, const Remarks *earlier, Text *out);
// What takes up `bytes` of shared memory, at one time or another: "stages 98304, tile 16384".
const char *schedule_describe_memory(const ScheduledKernel *kernel, int bytes);

// Whether the wgmma `dot` reads a stage of `group` from shared memory.
bool dot_reads_group(const Plan *plan, const IrOp *dot, const LoadGroup *group);
const char *dot_instruction(const Plan *plan, const IrOp *dot);
bool stays_in_flight(const Plan *plan, const IrOp *dot); // into the next iteration
// The arguments that an access may reach: "a", "k|v", or "*t" for the addresses in t.
const char *tensor_name(const Plan *plan, const IrOp *access);
