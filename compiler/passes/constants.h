// Evaluates operations at compile time.
#pragma once

#include "compiler/ir/ir.h"

// The bits of an elementwise operation's result, if its operands are constants and the answer is
// the same on every target.
bool constants_evaluate(const IrOp *op, uint64_t *result);
