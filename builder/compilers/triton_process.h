// A Python process that runs strop_triton/server.py, and lasts across requests.
#pragma once

#include "base/json.h"
#include "base/process.h"

typedef struct {
    Process process;
    int log; // holds what it has written since the last request
} TritonProcess;

// Returns its greeting, which says what is installed; Triton itself is not imported yet. The caller
// owns both results.
MUST_CHECK json_t *triton_process_start(TritonProcess *triton, Error *error);
// An answer that reports an error is a failure. So is the process's death, which also stops it.
MUST_CHECK json_t *triton_process_ask(TritonProcess *triton, const json_t *request, Arena *arena,
                                      Text *product, Error *error);
void triton_process_stop(TritonProcess *triton); // harmless if it is not running
