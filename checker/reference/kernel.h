// A reference kernel: one config of a case, lowered so that it can give reference data.
#pragma once

#include "base/hash.h"
#include "checker/reference/data.h"
#include "checker/reference/host_memory.h"
#include "checker/reference/task.h"
#include "compiler/interpreter/origins.h"

// What the reference kernels of a case share. One of them uses the memory at a time.
typedef struct {
    const Case *tuned;
    const Target *target;
    Compiler *compiler;
    HostMemory memory;
    bool *stale;         // per storage: a reference kernel may have written it
    bool is_for_program; // that is running, and waits
    bool is_large;       // however quick its programs are
} ReferenceContext;

typedef struct {
    const Binding *binding;
    IrFunction *function;
    IrFunction *instrumented; // also computes error bounds; used if `has_bounds` is set
    Arguments arguments;      // of `instrumented`, with the tensors of bounds
} ReferenceKernelStep;

typedef struct {
    Arena arena;
    LIST(Arena) side_arenas; // of other threads
    ReferenceContext *context;
    const char *config; // as JSON
    ReferenceKernelStep *steps;
    int step_count;
    Hash arithmetic;  // equal for configs that round alike
    int largest_tile; // in elements
    bool runs_whole;  // it has several steps, or programs that wait for each other
    int64_t program_count;

    // From `reference_kernel_prepare`.
    bool has_bounds;
    const char *unbounded; // otherwise, why not
    bool has_atomics;
    bool interpretable;
    bool may_miss; // see `perturb_may_miss`
    StorageSet reread;
    KernelUses uses;
    ReferenceDataStorage *storages; // without elements
    size_t *bounds_bytes;

    // From `reference_kernel_probe`.
    double total_seconds; // to interpret the whole grid on one core, estimated
    double looseness;     // the first program's bounds, as a share of its values
    bool seems_coarse;    // they are worth measuring
} ReferenceKernel;

// Closing is safe after a failure.
MUST_CHECK bool reference_kernel_open(ReferenceKernel *kernel, ReferenceContext *context,
                                      const char *config, Error *error);
void reference_kernel_close(ReferenceKernel *kernel);

// Adds the computation of bounds. If the interpreter cannot run the function, that is an error only
// if `must_interpret`.
MUST_CHECK bool reference_kernel_prepare(ReferenceKernel *kernel, bool must_interpret,
                                         Error *error);
// Interprets the first program. A later step needs all that the earlier ones write, so several
// steps are interpreted whole, for a short time.
MUST_CHECK bool reference_kernel_probe(ReferenceKernel *kernel, double timeout, Error *error);

// The reference data points into the reference kernel and its context's memory.
MUST_CHECK bool reference_kernel_interpret(ReferenceKernel *kernel, double timeout,
                                           ReferenceData *reference_data, Error *error);
// REFERENCE_DATA_PLAIN takes both: the build, and then a few interpreted programs to check it by.
// Only a single step can be sampled, since a later one needs all that the earlier ones write.
MUST_CHECK bool reference_kernel_build(ReferenceKernel *kernel, ReferenceData *reference_data,
                                       Error *error);
MUST_CHECK bool reference_kernel_sample(ReferenceKernel *kernel, double timeout,
                                        ReferenceData *reference_data, Error *error);

// Whether any of the bounds in the reference data, whole or a sample, are worth measuring.
bool reference_kernel_is_coarse(const ReferenceKernel *kernel, const ReferenceData *reference_data);
// Tightens the bounds that `reference_kernel_interpret` gave, where they are coarse.
MUST_CHECK bool reference_kernel_measure(ReferenceKernel *kernel, double timeout,
                                         ReferenceData *reference_data, Error *error);
// Adds the builds by which the device does the same for a plain build's.
MUST_CHECK bool reference_kernel_build_perturbed(ReferenceKernel *kernel,
                                                 ReferenceData *reference_data, Error *error);

// All three at once. `*built` is false if it was the plain build that failed.
MUST_CHECK bool reference_kernel_make_plain(ReferenceKernel *kernel, double timeout,
                                            ReferenceData *reference_data, bool *built,
                                            Error *error);

// For measure.c and at_once.c.
ReferenceData reference_kernel_data(ReferenceKernel *kernel, ReferenceDataKind kind);
MUST_CHECK bool reference_kernel_reset_memory(const ReferenceKernel *kernel, Error *error);
MUST_CHECK bool reference_kernel_build_step(ReferenceKernel *kernel, int step,
                                            const IrFunction *function, Arguments arguments,
                                            PlainStep *plain, Error *error);
