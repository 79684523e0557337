// The syntax tree of Python 3.8 to 3.13.
//
// Every node has the same fields, so that a walk which looks for one thing (the names that a loop
// assigns, say) needs no case per kind. The comments below say which fields a kind uses; `?` marks
// one that may be NULL. Trees are immutable and at most PY_MAX_DEPTH deep, so recursion is safe.
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/hash.h"

enum { PY_MAX_SOURCE_BYTES = 16 << 20, PY_MAX_DEPTH = 1000 };

typedef __int128 PyInteger;

// name, spelling
#define PY_OPERATORS(X)    \
    X(ADD, "+")            \
    X(SUBTRACT, "-")       \
    X(MULTIPLY, "*")       \
    X(DIVIDE, "/")         \
    X(FLOOR_DIVIDE, "//")  \
    X(MODULO, "%")         \
    X(POWER, "**")         \
    X(MATRIX_PRODUCT, "@") \
    X(SHIFT_LEFT, "<<")    \
    X(SHIFT_RIGHT, ">>")   \
    X(BIT_AND, "&")        \
    X(BIT_OR, "|")         \
    X(BIT_XOR, "^")        \
    X(EQUAL, "==")         \
    X(NOT_EQUAL, "!=")     \
    X(LESS, "<")           \
    X(LESS_EQUAL, "<=")    \
    X(GREATER, ">")        \
    X(GREATER_EQUAL, ">=") \
    X(IS, "is")            \
    X(IS_NOT, "is not")    \
    X(IN, "in")            \
    X(NOT_IN, "not in")    \
    X(AND, "and")          \
    X(OR, "or")            \
    X(NOT, "not")          \
    X(NEGATE, "-")         \
    X(PLUS, "+")           \
    X(INVERT, "~")

typedef enum {
#define X(name, spelling) PY_OP_##name,
    PY_OPERATORS(X)
#undef X
} PyOperator;

// name, what messages call it
#define PY_NODE_KINDS(X)                                                                           \
    X(NONE, "None")                                                                                \
    X(BOOL, "a bool")                /* integer */                                                 \
    X(INTEGER, "an integer")         /* integer */                                                 \
    X(FLOAT, "a float")              /* real */                                                    \
    X(STRING, "a string")            /* name: the decoded text, in UTF-8 */                        \
    X(OTHER_LITERAL, "this literal") /* bytes, imaginary, or an integer past 127 bits */           \
    X(ELLIPSIS, "...")                                                                             \
    X(FORMAT_STRING, "an f-string")    /* items: STRING and FORMATTED */                           \
    X(FORMATTED, "an f-string field")  /* value, right? (the format), integer ('r', ...) */        \
    X(NAME, "a name")                  /* name */                                                  \
    X(ATTRIBUTE, "an attribute")       /* value.name */                                            \
    X(SUBSCRIPT, "a subscript")        /* value[right]; several indices are one TUPLE */           \
    X(SLICE, "a slice")                /* left? : right? : value? */                               \
    X(CALL, "a call")                  /* value(items): expressions, STARRED and KEYWORD */        \
    X(KEYWORD, "a keyword argument")   /* name=value, or **value with no name */                   \
    X(STARRED, "a starred expression") /* *value */                                                \
    X(UNARY, "an operator")            /* op value */                                              \
    X(BINARY, "an operator")           /* left op right; arithmetic and single comparisons */      \
    X(COMPARISON_CHAIN, "a chained comparison")   /* items: BINARY, neighbours sharing a node */   \
    X(BOOLEAN, "and/or")                          /* op, items: two or more operands */            \
    X(CONDITIONAL, "a conditional")               /* left if test else right */                    \
    X(TUPLE, "a tuple")                           /* items */                                      \
    X(LIST, "a list")                             /* items */                                      \
    X(SET, "a set")                               /* items */                                      \
    X(DICT, "a dict")                             /* items: PAIR */                                \
    X(PAIR, "a dict entry")                       /* left: right, or **right with no left */       \
    X(LIST_COMPREHENSION, "a list comprehension") /* value, items: GENERATOR_CLAUSE */             \
    X(SET_COMPREHENSION, "a set comprehension")   /* likewise */                                   \
    X(DICT_COMPREHENSION, "a dict comprehension") /* likewise, value being a PAIR */               \
    X(GENERATOR, "a generator expression")        /* likewise */                                   \
    X(GENERATOR_CLAUSE, "a for clause")           /* for target in value, items: its conditions */ \
    X(LAMBDA, "lambda")                           /* items: PARAMETER, value */                    \
    X(NAMED, "an assignment expression")          /* target := value */                            \
    X(AWAIT, "await")                             /* value */                                      \
    X(YIELD, "yield")                             /* value?; integer is 1 for `yield from` */      \
    X(MODULE, "a module")                         /* body */                                       \
    X(EXPRESSION, "an expression")                /* value */                                      \
    X(ASSIGN, "an assignment")                    /* items (the targets) = value */                \
    X(AUGMENTED_ASSIGN, "an assignment")          /* target op= value */                           \
    X(ANNOTATED_ASSIGN, "an assignment")          /* target: annotation = value? */                \
    X(RETURN, "return")                           /* value? */                                     \
    X(PASS, "pass")                                                                                \
    X(BREAK, "break")                                                                              \
    X(CONTINUE, "continue")                                                                        \
    X(IF, "if")                  /* test, body, otherwise */                                       \
    X(WHILE, "while")            /* test, body, otherwise */                                       \
    X(FOR, "for")                /* target in value, body, otherwise */                            \
    X(ASSERT, "assert")          /* test, value? */                                                \
    X(RAISE, "raise")            /* value? from right? */                                          \
    X(DELETE, "del")             /* items */                                                       \
    X(GLOBAL, "global")          /* items: NAME */                                                 \
    X(NONLOCAL, "nonlocal")      /* items: NAME */                                                 \
    X(IMPORT, "import")          /* items: ALIAS */                                                \
    X(IMPORT_FROM, "import")     /* name (may be ""), integer dots, items: ALIAS */                \
    X(ALIAS, "an imported name") /* name (dotted, or "*") as target? */                            \
    X(FUNCTION, "def")           /* name, items: PARAMETER, annotation?, body, extra */            \
    X(PARAMETER, "a parameter")  /* name: annotation? = value?, integer: its kind */               \
    X(CLASS, "class")            /* name, items: as in CALL, body, extra */                        \
    X(TRY, "try")                /* body, items: HANDLER, otherwise, extra (finally) */            \
    X(HANDLER, "except")         /* value? as name?, body */                                       \
    X(WITH, "with")              /* items: WITH_ITEM, body */                                      \
    X(WITH_ITEM, "with")         /* value as target? */                                            \
    X(MATCH, "match")            /* value, items: CASE */                                          \
    X(CASE, "case")              /* value (shaped as an expression), test?, body */                \
    X(TYPE_ALIAS, "type")        /* name = value */

typedef enum {
#define X(name, description) NODE_##name,
    PY_NODE_KINDS(X)
#undef X
} PyNodeKind;

typedef enum {
    PY_PARAMETER_PLAIN,
    PY_PARAMETER_POSITIONAL_ONLY,
    PY_PARAMETER_KEYWORD_ONLY,
    PY_PARAMETER_STAR,
    PY_PARAMETER_DOUBLE_STAR,
} PyParameterKind;

typedef struct PyNode PyNode;
typedef LIST(const PyNode *) PyNodes;

typedef struct {
    const char *path;
    const char *text; // UTF-8, with no byte order mark and "\n" ending every line
    size_t length;
    const char *warning; // about its encoding, or NULL
    bool is_expression;  // of a spec, and not a file
} PySource;

struct PyNode {
    PyNodeKind kind;
    PyOperator op;
    int line;   // from 1
    int column; // from 1, in bytes
    const PySource *source;
    const char *name;
    union {
        PyInteger integer; // of a FUNCTION: whether it yields
        double real;
    };
    const PyNode *left, *right, *value, *target, *test, *annotation;
    PyNodes items, body, otherwise;
    PyNodes extra; // decorators, outermost first, or a `finally` block
    int depth;     // of the tree under this node
};

// Everything, a copy of the text included, is allocated in the arena. Bad syntax is ERROR_INPUT.
MUST_CHECK const PyNode *py_parse_module(Arena *arena, const char *path, const char *text,
                                         size_t length, Error *error);
MUST_CHECK const PyNode *py_parse_expression(Arena *arena, const char *path, const char *text,
                                             size_t length, Error *error);

const char *py_operator_spelling(PyOperator op);
const char *py_node_description(PyNodeKind kind);
bool py_operator_is_comparison(PyOperator op);

// Calls `visit` on each child, until it returns false. Returns whether it never did.
bool py_visit_children(const PyNode *node, bool (*visit)(const PyNode *child, void *context),
                       void *context);

// The text of a line, from 1, without its end.
const char *py_source_line(const PySource *source, int line, int *length);

// Sets the error's location, and turns its message into "file:line:column: message", then the
// source line and a caret. Returns false.
bool py_locate_error(Error *error, const PySource *source, int line, int column);
