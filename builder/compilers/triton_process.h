// A Python process that runs strop_triton/server.py, and lasts across requests.
#pragma once

#include "base/child.h"
#include "base/json.h"
#include "base/python.h"

// Returns its greeting, which says what is installed; Triton itself is not imported yet. The caller
// owns both results.
MUST_CHECK json_t *triton_process_start(Child *triton, PythonSetup python, Error *error);
// An answer that reports an error is a failure. So is the process's death, which also stops it.
MUST_CHECK json_t *triton_process_ask(Child *triton, const json_t *request, Arena *arena,
                                      Text *product, Error *error);
