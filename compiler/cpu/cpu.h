// The CPU back end: optimised tile IR to an object for this processor, and loading such an object.
#pragma once

#include "compiler/ir/ir.h"
#include "compiler/mlir/emitter.h"
#include "compiler/target.h"

// Fills all of the image but its parameters. `num_warps` and `num_stages` change nothing here.
MUST_CHECK bool cpu_build(EmitContext *context, IrFunction *function, const Target *target,
                          const BuildOptions *options, KernelImage *image, Error *error);

// The same for a processor that need not be this one.
MUST_CHECK bool cpu_build_for(EmitContext *context, IrFunction *function,
                              const MachineTarget *processor, const BuildOptions *options,
                              KernelImage *image, Error *error);

// The processor and the features that objects are built for; part of any cache key.
const char *cpu_identity(Arena *arena);

// A host object linked into this process.
typedef struct CpuModule CpuModule;

// `entry` may be called from any thread until the module is unloaded.
MUST_CHECK CpuModule *cpu_load(const KernelImage *image, HostEntry *entry, Error *error);
void cpu_unload(CpuModule *module); // accepts NULL
