// The expressions of a spec: parsed once, then evaluated over Arguments as often as needed.
//
// Besides the arguments they see Python's builtins, cdiv, next_power_of_2, tl, triton and math.
#pragma once

#include "base/arena.h"
#include "base/argument.h"
#include "base/error.h"

typedef struct {
    const char *text;
    const struct PyNode *tree;
    LIST(const char *) names; // the free ones, once each, builtins included
} PyExpression;

// Failures are ERROR_INPUT. Their messages quote the expression; the caller adds file and key.
MUST_CHECK const PyExpression *py_expression_parse(Arena *arena, const char *text, Error *error);

// Whether a free name means something even if no argument has it.
bool py_expression_is_builtin(const char *name);

// `arena` grows only when the result is a string or a tuple. Safe to call from several threads.
MUST_CHECK bool py_expression_evaluate(const PyExpression *expression, Arguments scope,
                                       Arena *arena, Argument *result, Error *error);
// Evaluates, and takes Python's truth of the result.
MUST_CHECK bool py_expression_test(const PyExpression *expression, Arguments scope, bool *truth,
                                   Error *error);
