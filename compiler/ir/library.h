// The functions of NVIDIA's libdevice that IR_LIBRARY_CALL can name, each with a version for the
// host.
#pragma once

#include "base/dtype.h"

enum { IR_LIBRARY_MAX_OPERANDS = 4 };

// Takes and returns bits, zero-extended. Operands past the function's own are ignored.
typedef uint64_t IrHostFunction(uint64_t a, uint64_t b, uint64_t c, uint64_t d);

typedef struct {
    const char *name;   // in Triton, such as "tanh"; shared by the overloads
    const char *symbol; // such as "__nv_tanhf"
    DType result;
    DType operands[IR_LIBRARY_MAX_OPERANDS]; // DTYPE_COUNT past the last
    IrHostFunction *host;
} IrLibraryFunction;

const IrLibraryFunction *ir_library_functions(int *count);
// NULL if there is none.
const IrLibraryFunction *ir_library_find(const char *symbol);
int ir_library_operand_count(const IrLibraryFunction *function);
