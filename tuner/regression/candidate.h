// One config of one case, on its way through a benchmark.
#pragma once

#include "base/hash.h"
#include "builder/service.h"
#include "runner/runner.h"

typedef struct BenchCandidate {
    const Case *tuned;
    Arguments config;
    CompilerKind compiler;

    Status status; // STATUS_OK until something fails
    const char *reason;

    bool built;
    KernelImage image;
    json_t *facts;    // registers, occupancy, instructions, ..., as results list them
    Hash launch;      // of the memory, the inputs, the grid and the values passed
    Hash fingerprint; // of that and the binary

    // Where the runner holds it: in its own case, or in one that it shares with another candidate.
    int case_id;
    int number;
    ReferenceSummary reference;
    bool output_compared;      // with the base's
    const char *output_reason; // why it was not, or NULL
} BenchCandidate;

// Builds them in parallel. A config that cannot be built gets its status; only a fault of the
// machine is a failure. Each one's `facts` is the caller's to release, either way.
MUST_CHECK bool candidates_build(BenchCandidate *const *candidates, int count, Arena *arena,
                                 BuildService *service, Error *error);

bool candidate_is_sound(const BenchCandidate *candidate); // false for NULL
bool candidates_identical(const BenchCandidate *left, const BenchCandidate *right);
