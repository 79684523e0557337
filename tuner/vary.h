// Verifies a case's configs at other shapes, and shrinks those at which some fail.
#pragma once

#include "checker/vary/sizes.h"
#include "tuner/tune.h"

typedef struct {
    Arguments found_at; // the smallest of the shapes tried
    int shapes;         // how many of them fail in this way
    Run *run;           // at the smallest shape that was found to
    const RunCandidate *candidate;
} VariedFailure;

typedef struct {
    int checked, failed;          // shapes
    int skipped;                  // shapes that the kernel or the spec does not allow
    const char *first_skipped;    // the shape, and why
    LIST(VariedFailure) failures; // one for each status
    bool stopped;
} Varied;

// Fails only if nothing can run. The runs are in the options' store, and the rest in the arena of
// `sizes`.
MUST_CHECK bool vary(const Sizes *sizes, const TuneOptions *options, Varied *varied, Error *error);
