// One config of a case, lowered for the checks that interpret it.
#pragma once

#include "checker/reference/host_memory.h"

typedef struct {
    Arena arena;
    const Case *tuned;
    InterpreterLaunch *steps; // each of the whole grid
    int step_count;
    HostMemory memory; // from `interpreted_reset`
} InterpretedConfig;

// Closing is safe after a failure.
MUST_CHECK bool interpreted_open(InterpretedConfig *interpreted, const Case *tuned,
                                 Compiler *compiler, const Target *target, Arguments config,
                                 Error *error);
void interpreted_close(InterpretedConfig *interpreted);

// Gives the steps the case's inputs, afresh.
MUST_CHECK bool interpreted_reset(InterpretedConfig *interpreted, Error *error);
// Of the tensors that are compared.
Hash interpreted_hash_outputs(InterpretedConfig *interpreted);

// The orders in which the checks start programs.
typedef enum {
    // The first two and the last along each axis, then the rest: a check that is cut short has then
    // seen neighbours in every direction.
    PROGRAMS_CORNERS_FIRST,
    PROGRAMS_ASCENDING,
    // These two keep within groups that a GPU holds at once, since a kernel may count on earlier
    // programs having started.
    PROGRAMS_REVERSED,
    PROGRAMS_SHUFFLED,
} ProgramOrder;

int64_t launch_program_count(const InterpreterLaunch *launch);
// Lists no more than `most` programs.
ProgramList programs_in_order(Arena *arena, const InterpreterLaunch *launch, ProgramOrder order,
                              int64_t most);
ProgramList programs_at_corners(Arena *arena, const InterpreterLaunch *launch);
