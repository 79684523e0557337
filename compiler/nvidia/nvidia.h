// The NVIDIA back end: optimised tile IR to a cubin or PTX.
#pragma once

#include "compiler/ir/ir.h"
#include "compiler/mlir/emitter.h"
#include "compiler/target.h"

// Fills all of the image but its parameters. A kernel that cannot fit is ERROR_PRUNED.
MUST_CHECK bool nvidia_build(EmitContext *context, IrFunction *function, const Target *target,
                             const BuildOptions *options, KernelImage *image, Error *error);
