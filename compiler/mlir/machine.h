// LLVM's optimiser and code generator for one processor, for either back end.
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <llvm-c/Error.h>
#include <llvm-c/TargetMachine.h>

typedef struct {
    const char *triple;    // "nvptx64-nvidia-cuda", or the host's
    const char *processor; // "sm_90a", "znver3"
    const char *features;  // "+ptx80", "+avx2,+fma"
    LLVMCodeGenOptLevel level;
} MachineTarget;

typedef struct Machine Machine;

// `emit_context_machine` keeps machines across candidates.
MUST_CHECK Machine *machine_create(const MachineTarget *target, Error *error);
void machine_destroy(Machine *machine);
bool machine_serves(const Machine *machine, const MachineTarget *target);

// Gives the module this machine's triple and data layout, then runs `passes`, a pipeline as `opt`
// spells it, which may be empty.
MUST_CHECK bool machine_optimise(Machine *machine, LLVMModuleRef module, const char *passes,
                                 Error *error);
// Appends LLVMAssemblyFile or LLVMObjectFile to `out`. What LLVM diagnoses, such as a bad
// constraint of inline assembly, is ERROR_COMPILE.
MUST_CHECK bool machine_emit(Machine *machine, LLVMModuleRef module, LLVMCodeGenFileType kind,
                             Text *out, Error *error);

void machine_print_module(LLVMModuleRef module, Text *out);
// Turns `result` into an Error and consumes it. Returns true if it was no error.
MUST_CHECK bool machine_succeeded(LLVMErrorRef result, ErrorKind kind, const char *doing,
                                  Error *error);
