// What a tuner needs to know of a kernel without compiling it.
#pragma once

#include "compiler/python/evaluator.h"

typedef struct {
    const PyParameter *parameters;
    const Argument *defaults; // by parameter; None where there is none, or no Argument can hold it
    int count;
} PySignature;

// The result lives in `arena`. `environment` may be NULL. Failures are ERROR_INPUT.
MUST_CHECK bool py_kernel_signature(Arena *arena, const char *path, const char *name,
                                    const PyEnvironment *environment, PySignature *signature,
                                    Error *error);
