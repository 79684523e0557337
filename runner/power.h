// How much a comparison with the reference could show.
#pragma once

#include "compiler/interpreter/storage_set.h"

// The cause of the verdict on a candidate that passes a comparison without power.
#define CAUSE_VOID "the inputs prove nothing"

typedef struct {
    double resolution;         // see ReferenceSummary
    int coarsest;              // the storage that has it
    StorageSet partly_written; // those of which no tensor is written whole
    double undefined;          // the largest share of an output that is NaN or infinite
    char void_because[512];    // if not empty, why passing proves nothing
    char weakness[512];        // if not empty, what the user should be warned of
} Power;
