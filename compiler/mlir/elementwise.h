// The portable meaning of each elementwise operation, in the `llvm` dialect.
#pragma once

#include "compiler/ir/ir.h"
#include "compiler/mlir/emitter.h"

// The type of `lanes` elements. A pointer is held as a 64-bit integer address.
MlirType elementwise_type(Emitter *emitter, IrType type, int lanes);

// Applies `op` to scalars (one lane) or vectors. Covers every elementwise opcode but IR_MATH and
// IR_LIBRARY_CALL, using nothing that only one target has; a back end tries its own faster forms
// first.
MlirValue elementwise_emit(Emitter *emitter, const IrOp *op, const MlirValue *operands, int lanes);

MlirValue elementwise_cast(Emitter *emitter, MlirValue value, DType from, DType to,
                           bool toward_zero, int lanes);
// Any number as fp32, cut short with its last bit set if that loses something, so that rounding it
// again to a narrower float equals rounding once.
MlirValue elementwise_round_to_odd(Emitter *emitter, MlirValue value, DType from, int lanes);
