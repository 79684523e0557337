// Integer formulas over the variables of a shape: what is left of a spec's expressions once a
// config is chosen. They let a winner be launched at another shape without any Python.
//
// A Formula is a list of terms, each over earlier ones, so one pass evaluates all of them.
#pragma once

#include "base/stream.h"

enum { MAX_FORMULA_TERMS = 1024 };

// name, the C that computes it from a, b and c. Division rounds down, as in Python. The numbers are
// stored in bundles: only append.
#define FORMULA_OPERATIONS(X)                                                         \
    X(ADD, (ok &= !__builtin_add_overflow(a, b, &c), c))                              \
    X(SUBTRACT, (ok &= !__builtin_sub_overflow(a, b, &c), c))                         \
    X(MULTIPLY, (ok &= !__builtin_mul_overflow(a, b, &c), c))                         \
    X(DIVIDE, (ok &= b > 0) ? a / b - (a % b < 0) : 0)                                \
    X(MODULO, (ok &= b > 0) ? a % b + (a % b < 0 ? b : 0) : 0)                        \
    X(LESS, a < b)                                                                    \
    X(EQUAL, a == b)                                                                  \
    X(SELECT, a ? b : c)                                                              \
    X(NEXT_POWER_OF_2, (ok &= a >= 1 && a <= 1LL << 62) && a > 1                      \
                           ? 2LL << (63 - __builtin_clzll((unsigned long long)a - 1)) \
                           : 1)

typedef enum {
    TERM_CONSTANT,
    TERM_VARIABLE,
#define X(name, code) TERM_##name,
    FORMULA_OPERATIONS(X)
#undef X
        TERM_KIND_COUNT
} TermKind;

typedef struct {
    TermKind kind;
    int operands[3]; // earlier terms; 0 where unused
    int64_t value;   // of a constant; or which variable
} Term;

// Term 0 is always the constant 0.
typedef LIST(Term) Formula;

// Each returns the index of the term, reusing an equal one.
int formula_constant(Arena *arena, Formula *formula, int64_t value);
int formula_variable(Arena *arena, Formula *formula, int variable);
int formula_apply(Arena *arena, Formula *formula, TermKind kind, int a, int b, int c);

// Fills one value for each term. False if any overflows, or divides by less than 1.
bool formula_evaluate(const Formula *formula, const int64_t *variables, int64_t *values);

void formula_transfer(Stream *stream, Formula *formula, int variable_count);
