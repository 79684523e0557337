// Parts of the IR's text, for a back end that prints operations among steps of its own.
#pragma once

#include "compiler/ir/ir.h"

typedef struct {
    Text *out;
    int *numbers; // by value id; 0 until defined, then the printed number plus one
    int count;
} IrPrinter;

// A value keeps the number that it was first defined with. One that was left out is `%_`.
void ir_print_use(IrPrinter *printer, const IrValue *value);
void ir_print_definitions(IrPrinter *printer, IrValue *const *values, int count);
// Its results, name, operands and attributes, without its blocks.
void ir_print_head(IrPrinter *printer, const IrOp *op);
// Up to the brace that opens the body.
void ir_print_signature(IrPrinter *printer, const IrFunction *function);
