// Triton's functions that are written in C. The rest are in prelude.py.
#pragma once

#include "compiler/frontend/lowering.h"

#define TRITON_PREFIX "triton.language."
#define LIBDEVICE_PREFIX "extra.libdevice."
#define FP8E4B15_NAME TRITON_PREFIX "float8e4b15"
#define DESCRIPTOR_PREFIX "tensor_descriptor."

enum { BUILTIN_MAX_PARAMETERS = 12 };

typedef struct {
    const char *name;
    int variant;
    PyValue *at[BUILTIN_MAX_PARAMETERS]; // by parameter; NULL if optional and absent or None
} Invocation;

typedef struct {
    const char *name; // what follows TRITON_PREFIX; NULL ends a table
    // Names with spaces between. "name?" is optional, and "*name" gathers the other positional
    // arguments in a tuple.
    const char *parameters;
    PyValue *(*lower)(Lowering *self, const Invocation *call);
    int variant; // tells apart the builtins that share `lower`
} Builtin;

extern const Builtin dot_builtins[];
extern const Builtin elementwise_builtins[];
extern const Builtin memory_builtins[];
extern const Builtin program_builtins[];
extern const Builtin range_builtins[];
extern const Builtin reduction_builtins[];
extern const Builtin shape_builtins[];
extern const Builtin window_builtins[];

// `name` lacks TRITON_PREFIX here.
bool builtin_exists(PyEvaluator *py, const char *name);
PyValue *lower_builtin(Lowering *self, const char *name, PyCall call);
PyValue *lower_library_call(Lowering *self, const char *name, PyCall call);
int library_parameter(const char *keyword);                 // its position, or -1
PyValue *lower_map(Lowering *self, const Invocation *call); // tl.map_elementwise
PyValue *lower_replace(Lowering *self, PyCall call);        // tl.aggregate_replace
PyModule *prelude_module(PyEvaluator *py);

// The operands of a load, store or atomic. `mask` and `values` may be NULL.
typedef struct {
    IrValue *pointers;
    IrValue *mask;
    IrValue *values; // for a load, those of masked lanes
    bool is_block;
} Access;

IrValue *lower_load(Lowering *self, Access access);
IrOp *lower_store(Lowering *self, Access access);
IrValue *lower_atomic(Lowering *self, Access access, IrAtomic atomic);
// The block that a block pointer stands on, masked along the axes in `boundary_check`.
Access block_pointer_access(Lowering *self, PyValue *pointer, PyValue *boundary_check);
IrValue *lower_padding(Lowering *self, PyValue *option, DType dtype);
