// What a tuner needs to know of a kernel without compiling it.
#pragma once

#include "compiler/host/evaluator.h"

typedef struct {
    const PyParameter *parameters;
    const Argument *defaults; // by parameter; None where there is none, or no Argument can hold it
    int count;
} PySignature;

// The result lives in `arena`. `environment` may be NULL. Failures are ERROR_INPUT.
MUST_CHECK bool py_kernel_signature(PyLibrary *library, Arena *arena, const char *path,
                                    const char *name, const PyEnvironment *environment,
                                    PySignature *signature, Error *error);

typedef struct {
    const char *name; // "outer.name" inside a class or function
    const PyNode *node;
    PyValue *value;      // NULL if it cannot be resolved
    const char *problem; // then why, starting with "file:line:column: "
} PyKernel;

typedef LIST(PyKernel) PyKernels;

// Every function that a file defines under @triton.jit, or under what looks meant as that, in any
// branch and at any depth.
PyKernels py_list_kernels(PyEvaluator *py, PyModule *module);
// Whether a nested kernel takes this name from the function around it, which only `globals` or a
// running program can give a value.
bool py_is_enclosing_variable(const PyFunction *function, const char *name);
