// What can be said of a built kernel without running it.
#pragma once

#include "base/hash.h"
#include "base/image.h"
#include "spec/case.h"

// How many instructions of each kind a listing holds: {"tensor core": 4, ..., "all": 310}.
json_t *code_count_instructions(const char *ptx);

// The share of an SM's warps that the kernel's registers and shared memory leave room
// for, in percent; 0 if the architecture or the registers are unknown.
int code_occupancy_percent(const KernelImage *image, int architecture);

// Of a case's memory and inputs, and of the grid and the values that `image` would be launched with
// under `config`. Paths play no part, so two checkouts of the same files agree.
MUST_CHECK bool code_hash_launch(const Case *tuned, Arguments config, const KernelImage *image,
                                 Hash *hash, Error *error);
