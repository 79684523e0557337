// Times a candidate as it is deployed: many launches back to back in a CUDA graph.
//
// Each launch has a copy of the tensors to itself. So, as in a model's layers, it finds none of its
// inputs in the cache, and an in-place kernel never sees its own output. The last launch has the
// workspace's own tensors, where its result can be checked.
#pragma once

#include "runner/device/verify.h"

// Zeroed means not yet open.
typedef struct {
    Arena arena;
    Workspace *workspace;
    int copy_count;        // besides the workspace's own
    DeviceBuffer **copies; // per storage: all its copies, one after another
    int *dirty_count;      // per storage: how many copies, from the first, may have changed
    size_t bytes;
} Rotation;

// Closing is safe after a failure to open.
MUST_CHECK bool rotation_open(Rotation *rotation, Workspace *workspace, Error *error);
void rotation_close(Rotation *rotation);

// The workspace's own tensors must be set up. `*time_us` is the mean of the launches; on entry it
// is an estimate of that, which decides how many there are, or 0.
MUST_CHECK bool rotation_sample(Rotation *rotation, const Watch *watch, Executable *executable,
                                double *time_us, Error *error);
