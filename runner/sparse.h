// Verifies a launch that touches little of vast tensors, such as a few tokens written into a cache,
// without copying the rest.
//
// The interpreter runs the whole grid, and so finds the parts that are touched. Only those get
// device memory, at their own offsets in an otherwise unmapped range, so that any other access
// faults. Nothing is timed, and there is no thorough check.
#pragma once

#include "base/child.h"
#include "results/status.h"
#include "spec/case.h"

typedef struct {
    Target target;
    const char *spec;   // from `case_encode`
    const char *config; // as JSON
    Text image;         // encoded
} SparseRequest;

typedef struct {
    Error error; // why the launch cannot be verified in this way; then there is no verdict
    Verdict verdict;
    double resolution;
} SparseReply;

WireTransfer sparse_request_transfer, sparse_reply_transfer;

// The body of the hidden command `strop _sparse`, which answers one request.
MUST_CHECK bool sparse_serve(bool on_gpu, Error *error);
