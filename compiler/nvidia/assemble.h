// From an LLVM module to PTX, and from PTX to a cubin.
#pragma once

#include "base/image.h"
#include "compiler/mlir/emitter.h"
#include "compiler/target.h"

typedef struct {
    int number;       // 90
    const char *name; // "sm_90a"
    int ptx_version;  // the lowest that has every instruction that we use: 81 for 8.1
    int shared_limit; // bytes per program
} Architecture;

// The newest known architecture that `number` can run; NULL if there is none.
const Architecture *architecture_find(int number);

// Links what the module needs of libdevice, and optimises it.
MUST_CHECK bool nvidia_optimise(Arena *arena, Machine *machine, LLVMModuleRef module,
                                const Target *target, Error *error);

// Fills the image's binary, registers and spills. `log`, if not NULL, gets what ptxas said.
MUST_CHECK bool nvidia_assemble(Arena *arena, const Text *ptx, const Target *target,
                                KernelImage *image, Text *log, Error *error);
