// Reference data in device memory: what a config computes, and a bound for each element it writes.
#pragma once

#include "base/child.h"
#include "checker/reference/data.h"
#include "launcher/written.h"
#include "runner/device/workspace.h"

// Zeroed for a storage that the config leaves alone, or that is scratch.
typedef struct {
    DType dtype;
    size_t count;
    size_t written_count;
    int whole_tensors; // of the kernel's tensors in it, how many have every element written
    bool inexact;
    DeviceBuffer *values;
    DeviceBuffer *bounds; // fp32; BOUND_UNWRITTEN for an element that is left alone
    Mapping groups;       // on the host; empty unless the order of its elements depends on atomics
    Mapping records;      // likewise, unless some of them stay together
    OrderTraits order;
} ReferenceBuffer;

DeviceOutput reference_buffer_output(const ReferenceBuffer *buffer);

typedef struct {
    Arena arena;
    Workspace *workspace;
    bool exists;
    bool is_union;         // of several configs, none of which writes all its elements
    const char *config;    // as `--config` takes it
    const char *unbounded; // if set, why there are no bounds to compare floats by
    const char *gap;       // if set, an element between those of its tensors that the config writes
    ReferenceBuffer *storages;
    bool *sometimes_written; // per storage: of the configs adopted, only some write it
} ReferenceBuffers;

// Reads the reference data at `path`, unless that is NULL. A plain build is run, as
// RUNNING_PLAIN_BUILD, and checked against its sample; if it fails, `progress` still says so.
// Closing is safe after a failure.
MUST_CHECK bool reference_buffers_open(ReferenceBuffers *buffers, Workspace *workspace,
                                       const char *path, Progress *progress, Error *error);
void reference_buffers_close(ReferenceBuffers *buffers);

// Sets all but the buffers and the counts of what is written. False if the storage is not compared.
bool reference_buffers_describe(ReferenceBuffers *buffers, int index,
                                const ReferenceDataStorage *from);

// How the elements that two configs write in one storage differ.
typedef struct {
    size_t only_left, only_right;
} Coverage;

MUST_CHECK bool reference_buffers_compare_coverage(const ReferenceBuffers *left,
                                                   const ReferenceBuffers *right, int storage,
                                                   Coverage *coverage, Error *error);

// Makes `buffers` the union of both, leaving `other` with what is not needed. Unless `keep_own`,
// `other`'s values are used where both write, and decides which storages are written at all.
MUST_CHECK bool reference_buffers_adopt(ReferenceBuffers *buffers, ReferenceBuffers *other,
                                        bool keep_own, Error *error);

MUST_CHECK bool reference_buffers_bound_at(const ReferenceBuffers *buffers, int storage,
                                           size_t index, float *bound, Error *error);
