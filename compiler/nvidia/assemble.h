// From an LLVM module to PTX, and from PTX to a cubin.
#pragma once

#include "base/image.h"
#include "compiler/ir/ir.h"
#include "compiler/mlir/emitter.h"
#include "compiler/target.h"

// Links what the module needs of libdevice, and optimises it. `function` is its source.
MUST_CHECK bool nvidia_optimise(const IrFunction *function, Machine *machine, LLVMModuleRef module,
                                const Target *target, Error *error);

// If the kernel has inline PTX, which may use any instruction, raises the text's version to the
// newest that the target's assembler takes.
void nvidia_allow_inline_ptx(const IrFunction *function, const Target *target, Text *ptx);

// LLVM takes a register's high word with `mov.b64 {_, high}`, which ptxas 12.8 to 13.4 can mistake
// for its low word: in a loop, they turn high(x * a) * b into x * high(a * b). Shifts are safe.
void nvidia_shift_out_high_words(Text *ptx);

// Fills the image's binary, registers and spills.
MUST_CHECK bool nvidia_assemble(Arena *arena, const Text *ptx, const Target *target,
                                const BuildOptions *options, KernelImage *image, Error *error);
