// A case's tensors on a device, each between guards, with a copy of its initial contents.
#pragma once

#include "builder/loaded.h"
#include "spec/case.h"

typedef struct {
    Arena arena;
    Device *device;
    const Case *tuned;
    DeviceBuffer **live; // per storage: what kernels are given
    DeviceBuffer **initial;
    bool *dirty;      // `live` may differ from `initial`
    bool *stationary; // it fills its pages, so changing the guard did not move it
    Guard guard;
    LoadedImages images; // of its executables
} Workspace;

// Closing is safe after a failure to open.
MUST_CHECK bool workspace_open(Workspace *workspace, Device *device, const Case *tuned,
                               Error *error);
void workspace_close(Workspace *workspace);

// Moves every storage against that guard. Those that move become dirty.
MUST_CHECK bool workspace_place(Workspace *workspace, Guard guard, Error *error);
// Both leave clean storages alone.
MUST_CHECK bool workspace_restore(Workspace *workspace, int storage, Error *error);
MUST_CHECK bool workspace_restore_all(Workspace *workspace, Error *error);
// ERROR_FAULT, naming the tensor, if a kernel wrote beside one. The device stays usable.
MUST_CHECK bool workspace_check_canaries(Workspace *workspace, Error *error);

MUST_CHECK void *buffer_download(Device *device, Arena *arena, const DeviceBuffer *buffer,
                                 Error *error);
// Allocates `*buffer` if it is NULL.
MUST_CHECK bool buffer_upload(Device *device, DeviceBuffer **buffer, const void *data, size_t bytes,
                              Error *error);
MUST_CHECK DeviceBuffer *buffer_clone(Device *device, const DeviceBuffer *buffer, Error *error);
// Repeats an element of `dtype`.
MUST_CHECK bool buffer_set(Device *device, const DeviceBuffer *buffer, DType dtype, uint64_t bits,
                           Error *error);
