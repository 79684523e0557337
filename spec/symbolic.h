// A spec's values as functions of the shape, for one config.
//
// Whatever a Formula can express becomes terms: integer arithmetic, comparisons, and the sides and
// strides of tensors. Anything else, such as `D ** -0.5`, keeps its value at the tuned shape and
// *pins* the variables that it read: a winner that uses it runs only where they are unchanged. So
// every spec can be exported, and the unusual ones only lose reach.
#pragma once

#include "base/formula.h"
#include "spec/case.h"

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
    const char *name;
    const Argument *tuned; // its value at the tuned shape
    Symbolic value;
} SymbolicArgument;

typedef struct {
    LIST(SymbolicArgument) arguments; // in the order of the kernel's signature
    Symbolic grid;
    Symbolic where;
    VariableSet compiled_in; // what a CUDA kernel's block, shared memory, macros and templates read
} SymbolicLaunch;

// The launch of a spec without steps. `variables` names the integers among the shape's that may
// change, at most MAX_VARIABLES. The terms are added to `formula`.
SymbolicLaunch symbolic_launch(Arena *arena, Formula *formula, const Case *tuned,
                               const Binding *binding, const char *const *variables,
                               int variable_count);
