// A spec's values as functions of the shape, for one config.
//
// Whatever a Formula can express becomes terms: integer arithmetic, comparisons, and the sides and
// strides of tensors. Anything else, such as `D ** -0.5`, keeps its value at the tuned shape and
// *pins* the variables that it read: a winner that uses it runs only where they are unchanged. So
// every spec can be exported, and the unusual ones only lose reach.
#pragma once

#include "base/formula.h"
#include "spec/details.h"

typedef uint64_t VariableSet;
enum { MAX_VARIABLES = 64 };

typedef enum { SYMBOLIC_OTHER, SYMBOLIC_INTEGER, SYMBOLIC_TUPLE, SYMBOLIC_TENSOR } SymbolicKind;

typedef struct Symbolic {
    SymbolicKind kind;
    VariableSet reads; // all that it depends on
    VariableSet pins;  // must be unchanged for it to be right; its items have their own
    int term;          // INTEGER
    // TUPLE: its items. TENSOR: a tuple of sides, then one of strides. A descriptor is a tuple of
    // its tensor and its block.
    struct Symbolic *items;
    int item_count;
} Symbolic;

typedef struct {
    Arena *arena;
    Formula *formula;
    Arguments scope;  // the values at the tuned shape
    Symbolic *values; // side by side with them
} SymbolicScope;

// `scope` is a Binding's arguments, and `variables` names the integers among the shape's.
SymbolicScope symbolic_scope(Arena *arena, Formula *formula, const Case *tuned, Arguments scope,
                             const char *const *variables, int variable_count);
Symbolic symbolic_evaluate(const SymbolicScope *scope, const Template *template);
