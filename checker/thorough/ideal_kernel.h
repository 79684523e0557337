// One config of a case in ideal arithmetic, and the memory that it is interpreted on.
#pragma once

#include "checker/reference/host_memory.h"
#include "compiler/bounds/ideal.h"

typedef struct {
    IrFunction *function;
    Arguments arguments;
    Argument *seed; // of its perturbation, or NULL
} IdealForm;

typedef struct {
    const Binding *binding;
    const IrFunction *original;
    IdealForm exact, perturbed;
} IdealStep;

typedef struct {
    IdealStep *steps;
    int step_count;
    bool has_atomics;
    bool follows_order; // what an atomic returns is written, or decides where
} IdealKernel;

MUST_CHECK bool ideal_kernel_open(IdealKernel *kernel, Arena *arena, Compiler *compiler,
                                  const Case *tuned, const Target *target, Arguments config,
                                  Error *error);
int64_t ideal_kernel_programs(const IdealKernel *kernel, int step);

typedef struct {
    HostMemory host;
    IdealPlan plan;
    Mapping *marks; // per storage that may be written: a flag for each byte that has been
} IdealMemory;

// Also rewrites the kernels to suit it. Closing is safe after a failure.
MUST_CHECK bool ideal_memory_open(IdealMemory *memory, const Case *tuned,
                                  IdealKernel *const *kernels, int kernel_count, Error *error);
void ideal_memory_close(IdealMemory *memory);
// Undoes all writes. Without `keep_marks`, it forgets where they were too.
MUST_CHECK bool ideal_memory_reset(IdealMemory *memory, bool keep_marks, Error *error);
DType ideal_memory_dtype(const IdealMemory *memory, int storage);

// A `seed` other than 0 perturbs it.
InterpreterLaunch ideal_kernel_launch(const IdealKernel *kernel, int step, IdealMemory *memory,
                                      int seed);

// Interprets all of a config, and saves each tensor that it may write as FOLDER/NAME.npy.
MUST_CHECK bool ideal_run_once(const Case *tuned, Arguments config, double timeout,
                               const char *folder, Error *error);
