// Verifying a candidate on the device, and diagnosing a mismatch.
#pragma once

#include "runner/device/executable.h"
#include "runner/device/reference.h"
#include "runner/protocol.h"

// The candidate that a crash or a hang would be put down to, and how long one launch may take.
typedef struct {
    Progress *progress;
    int candidate;
    double timeout;
} Watch;

// Runs the executable under the deadline.
MUST_CHECK bool watch_run(const Watch *watch, Executable *executable, unsigned parts, Error *error);

// Launches it twice, with the guard page after each tensor and then before it. The verdict is OK or
// WRONG; a fault is an error.
MUST_CHECK bool verify_candidate(const Reference *reference, Executable *executable,
                                 const Watch *watch, Arena *arena, Verdict *verdict, Error *error);

// The same, within the bounds of the candidate's own config, which `own` holds.
MUST_CHECK bool verify_within_own_bounds(const Reference *reference, const ReferenceBuffers *own,
                                         Executable *executable, const Watch *watch, Arena *arena,
                                         Verdict *verdict, Error *error);

// Compares the outputs of a launch that was timed, which is one more chance to catch a race. Every
// launch since `verify_prepare_timing` must have been of a verified candidate.
MUST_CHECK bool verify_prepare_timing(const Reference *reference, Error *error);
MUST_CHECK bool verify_timed(const Reference *reference, Arena *arena, Verdict *verdict,
                             Error *error);

// `own` is what a WRONG candidate's config computes in the interpreter. Either adds the likely
// cause to the verdict, changes it to DISPUTED, or merges `own` into an incomplete reference and
// sets `adopted`.
MUST_CHECK bool diagnose_mismatch(Reference *reference, ReferenceBuffers *own, Arena *arena,
                                  Verdict *verdict, bool *adopted, Error *error);
