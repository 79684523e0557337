// One config of a spec's first case, run by the interpreter and by a device, and compared.
#pragma once

#include "compiler/bounds/bounds.h"
#include "compiler/interpreter/interpreter.h"
#include "launcher/device.h"
#include "spec/case.h"

typedef struct {
    Arena arena;
    Spec *spec;
    Case *tuned;
    Binding binding;
    // Each storage as the interpreter left it, and then each one's bounds.
    InterpreterStorage *expected;
} Differential;

// Closing is safe after a failure.
MUST_CHECK bool differential_open(Differential *differential, const char *spec_path,
                                  SpecOverrides overrides, Error *error);
void differential_close(Differential *differential);

// A fresh copy of the inputs, with room after it for as many storages of bounds.
InterpreterStorage *differential_inputs(Differential *differential);

// A launch of the whole grid on `storages`, for the interpreter.
MUST_CHECK bool differential_lower(Differential *differential, Compiler *compiler,
                                   const InterpreterStorage *storages, InterpreterLaunch *launch,
                                   Error *error);
// Fills `expected`.
MUST_CHECK bool differential_interpret(Differential *differential, Compiler *compiler,
                                       Error *error);
// Runs the kernel as it is, without bounds, on `storages`.
MUST_CHECK bool differential_interpret_plainly(Differential *differential, Compiler *compiler,
                                               const InterpreterStorage *storages, Error *error);
// The kernel as it is, or instrumented and built plainly, as a large case's reference is.
typedef struct {
    KernelImage image;
    Arguments arguments;
    InterpreterStorage *storages; // as in `expected`
} DifferentialBuild;

MUST_CHECK bool differential_build(Differential *differential, Compiler *compiler,
                                   const Target *target, bool with_bounds, DifferentialBuild *build,
                                   Error *error);
// Launches it on guarded copies of its storages, and reads them back.
MUST_CHECK bool differential_launch(Differential *differential, Device *device,
                                    const DifferentialBuild *build, Error *error);

// NULL if every element is within its bound, and any bounds in `actual` are like the expected ones;
// otherwise says what differs.
const char *differential_compare(Differential *differential, const InterpreterStorage *actual);
