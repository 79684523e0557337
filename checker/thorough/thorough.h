// The part of the thorough check that needs no device: checks of one config's source.
#pragma once

#include "base/child.h"
#include "checker/reference/task.h"

typedef struct {
    Arena *arena; // outlives the reply
    const Case *tuned;
    const Task *task;
    Compiler *compiler;
    Arguments config;
    Verdict verdict; // a check that finds a fault sets it
    Text notes;      // for the user, each ending in a newline
} SourceCheck;

// Completes `done` with a verdict and notes. A check that cannot be made leaves a note.
MUST_CHECK bool thorough_check_source(Arena *arena, const Case *tuned, const Task *task,
                                      Progress *progress, TaskReply *done);
