// A witness: one config of a case, lowered so that it can give evidence.
#pragma once

#include "base/hash.h"
#include "checker/reference/data.h"
#include "checker/reference/host_memory.h"

// What the witnesses of a case share. One of them uses the memory at a time.
typedef struct {
    const Case *tuned;
    const Target *target;
    Compiler *compiler;
    HostMemory memory;
    bool *stale; // per storage: a witness may have written it
} Stand;

typedef struct {
    const Binding *binding;
    IrFunction *function;
    IrFunction *instrumented; // used only if the witness is
    Arguments arguments;      // of `instrumented`, with the tensors of bounds
} WitnessStep;

typedef struct {
    Arena arena;
    Stand *stand;
    const char *config; // as JSON
    WitnessStep *steps;
    int step_count;
    Hash arithmetic;  // equal for configs that round alike
    int largest_tile; // in elements
    int64_t program_count;

    // From `witness_prepare`.
    bool instrumented; // unless `unbounded`
    const char *unbounded;
    bool has_atomics;
    bool interpretable;
    EvidenceStorage *storages; // without elements
    size_t *bounds_bytes;

    // From `witness_probe`.
    double total_seconds; // to interpret the whole grid on one core, estimated
    double looseness;     // the first program's bounds, as a share of its values
} Witness;

// Closing is safe after a failure.
MUST_CHECK bool witness_open(Witness *witness, Stand *stand, const char *config, Error *error);
void witness_close(Witness *witness);

// Adds the computation of bounds. If the interpreter cannot run the function, that is an error only
// if `must_interpret`.
MUST_CHECK bool witness_prepare(Witness *witness, bool must_interpret, Error *error);
// Interprets the first program. A later step needs all that the earlier ones write, so several
// steps are interpreted whole, for a short time.
MUST_CHECK bool witness_probe(Witness *witness, double timeout, Error *error);

// The evidence points into the witness and the stand's memory.
MUST_CHECK bool witness_interpret(Witness *witness, double timeout, Evidence *evidence,
                                  Error *error);
// The two halves of EVIDENCE_PLAIN. Several steps give no sample, for the same reason.
MUST_CHECK bool witness_build(Witness *witness, Evidence *evidence, Error *error);
MUST_CHECK bool witness_sample(Witness *witness, double timeout, Evidence *evidence, Error *error);
