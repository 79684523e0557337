// References that the spec names: a C function, a Python function or .npy files.
#pragma once

#include "checker/reference/host_memory.h"
#include "checker/reference/task.h"

// Saves the reference data at the task's output, and completes `done`.
MUST_CHECK bool reference_data_from_external(const Case *tuned, const Task *task, TaskReply *done,
                                             Error *error);

// One call of an external reference. It finds the inputs in `memory`, and leaves its outputs there.
typedef struct {
    Arena *arena;
    const Case *tuned;
    const Task *task;
    Arguments arguments;
    HostMemory memory;
    bool *is_output; // per storage: the reference said that it is an output
} ExternalCall;

MUST_CHECK bool external_call_c(ExternalCall *call, Error *error);
MUST_CHECK bool external_call_python(ExternalCall *call, Error *error);

// Reads the output `name` from a .npy file.
MUST_CHECK bool external_read_output(ExternalCall *call, const char *name, const char *path,
                                     Error *error);
// Runs a program to its end; if it fails, the error quotes its standard error.
MUST_CHECK bool external_run(ExternalCall *call, const char *const *arguments, Error *error);
