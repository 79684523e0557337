// The frontend: a @triton.jit function and its arguments to tile IR, with Triton's semantics.
#pragma once

#include "compiler/host/evaluator.h"
#include "compiler/ir/ir.h"

enum {
    FRONTEND_MAX_CALL_DEPTH = 64,
    FRONTEND_MAX_NESTING = 200,       // of run-time branches and loops
    FRONTEND_MAX_STATEMENTS = 200000, // after unrolling and inlining
    FRONTEND_MAX_VALUES = 500000,
};

// Adds the builtins that are written in Triton. Call it once on each library.
void frontend_add_prelude(PyLibrary *library);

// The result lives in `arena` and refers to nothing else.
MUST_CHECK IrFunction *frontend_lower(PyLibrary *library, Arena *arena, const char *file,
                                      const char *name, Arguments arguments,
                                      const PyEnvironment *environment, Error *error);

// Whether an argument of this name, if it is no parameter, is one of Triton's options of a launch
// that bear on what the kernel does.
bool frontend_is_option(const char *name);

// What can be lowered, for tools that read a kernel without its arguments. `name` is the string of
// a PY_EXTERNAL, such as "triton.language.load". `py`'s library must have the prelude.
bool frontend_supports_function(PyEvaluator *py, const char *name);
bool frontend_supports_keyword(PyEvaluator *py, const char *name, const char *keyword);
// The function that `x.member(...)` calls on a tile or descriptor, spelt as above; NULL if none.
const char *frontend_method(PyEvaluator *py, Arena *arena, const char *member);
// Whether a statement or expression of this kind can appear in a kernel.
bool frontend_supports_node(PyNodeKind kind);
