// `strop doctor --test`: runs each kind of code that strop makes on this machine's GPU.
#pragma once

#include "base/arena.h"
#include "base/error.h"

// Prints a line for each test, and all the output of one that fails.
MUST_CHECK bool gpu_test_run(Arena *arena, int *failures, Error *error);
