// One config of one case, on its way through a benchmark.
#pragma once

#include "base/hash.h"
#include "builder/builder.h"
#include "runner/runner.h"

typedef struct Subject {
    const Case *tuned;
    Arguments config;
    CompilerKind compiler;

    const char *status; // as in results: "ok" until something fails
    const char *reason;

    bool built;
    KernelImage image;
    json_t *facts;    // registers, occupancy, instructions, ...: members of its entry in results
    Hash launch;      // of the memory, the inputs, the grid and the values passed
    Hash fingerprint; // of that and the binary

    // Where the runner holds it: in its own case, or in one that it shares with another subject.
    int case_id;
    int candidate;
    ReferenceSummary reference;
} Subject;

// A config that cannot be built gets its status; only a fault of the machine is a failure.
// `facts` is the caller's to release.
MUST_CHECK bool subject_build(Subject *subject, Arena *arena, Builder *builder,
                              const Target *target, Error *error);

bool subject_is_sound(const Subject *subject); // false for NULL
bool subjects_identical(const Subject *left, const Subject *right);

// Whether `guest` would be launched in the host's case exactly as in its own.
bool subject_fits_in(const Subject *guest, const Subject *host);
