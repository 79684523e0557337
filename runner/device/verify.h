// Verifying a candidate on the device, and judging one that failed by its own reference data.
#pragma once

#include "runner/device/executable.h"
#include "runner/device/reference.h"
#include "runner/protocol.h"

// Says who is to blame from now on, and how long one launch may take.
typedef struct {
    Progress *progress;
    int candidate;
    double timeout;
} Watch;

// Runs the executable under the deadline.
MUST_CHECK bool watch_run(const Watch *watch, Executable *executable, unsigned parts, Error *error);

// Launches it against each guard. The verdict is OK or WRONG; a fault is an error.
MUST_CHECK bool verify_candidate(const Reference *reference, Executable *executable,
                                 const Watch *watch, Arena *arena, Verdict *verdict, Error *error);

// Compares the outputs of a launch that was timed, which is one more chance to catch a race. Every
// launch since `verify_prepare_timing` must have been of a verified candidate.
MUST_CHECK bool verify_prepare_timing(const Reference *reference, Error *error);
MUST_CHECK bool verify_timed(const Reference *reference, Arena *arena, Verdict *verdict,
                             Error *error);

// Given what the source of a WRONG candidate computes, either completes the verdict with whose
// fault it is, changes it to DISPUTED, or finds the reference wanting and sets `adopted`.
MUST_CHECK bool diagnose_mismatch(Reference *reference, ReferenceBuffers *own, Arena *arena,
                                  Verdict *verdict, bool *adopted, Error *error);
