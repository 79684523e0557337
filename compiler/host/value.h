// The values of compile-time Python. They live in their evaluator's arena.
#pragma once

#include "base/argument.h"
#include "compiler/host/ast.h"

typedef struct PyEvaluator PyEvaluator;
typedef struct PyModule PyModule;
typedef struct PyScope PyScope;
typedef struct PyValue PyValue;
typedef LIST(PyValue *) PyValues;

// Keyword arguments come last, and `names[i]` is NULL for a positional one. `names` itself may be
// NULL.
typedef struct {
    PyValue **values;
    const char **names;
    int count;
} PyCall;

typedef PyValue *PyNative(PyEvaluator *py, PyValue *self, PyCall call);

typedef enum {
    PY_NONE,
    PY_BOOL,      // integer
    PY_INTEGER,   // integer; leaving 128 bits is an error
    PY_FLOAT,     // real
    PY_STRING,    // string
    PY_TUPLE,     // items
    PY_LIST,      // items
    PY_SET,       // items, in the order of insertion
    PY_DICT,      // keys, items
    PY_RANGE,     // items: start, stop and step
    PY_SLICE,     // items: start, stop and step, each perhaps None
    PY_DTYPE,     // dtype, pointer_depth
    PY_CONSTEXPR, // inner: tl.constexpr(inner)
    PY_FUNCTION,  // function, items: the autotuners and heuristics applied to it by a call
    PY_MODULE,    // module
    // string: a name of Triton's that only a kernel can use, spelt one way however it was reached:
    //   triton.language.load                   (also for .core, .math, .standard and .random)
    //   triton.language.extra.libdevice.tanh   (also for .extra.cuda.libdevice)
    //   triton.language.extra.cuda.gdc_wait
    //   triton.language.PropagateNan.ALL, triton.language.float8e4b15
    // Exactly the names that Triton has exist. The evaluator can call tl.constexpr and
    // tl.pointer_type.
    PY_EXTERNAL,
    PY_NATIVE,   // string ("min", "range", "float"), native, inner? (what a method is bound to)
    PY_METHOD,   // items: a callable and its first argument
    PY_CLASS,    // string, scope, items: its bases
    PY_INSTANCE, // inner: its class, scope
    PY_FOREIGN,  // foreign_type, foreign
    // string: what it came from. The result of host code, which is never run. Attributes, calls
    // and operators pass it on; needing its value is an error that no `except` catches.
    PY_UNKNOWN,
} PyKind;

// Lets a caller put objects of its own, such as tensors, in tuples and calls. Any hook may be NULL.
// A hook fails by returning `py_raise(...)`.
typedef struct {
    const char *name;
    PyValue *(*attribute)(PyEvaluator *py, PyValue *self, const char *name);
    PyNative *call;
    bool (*equal)(const PyValue *left, const PyValue *right); // both of this type
} PyForeignType;

typedef struct {
    const PyNode *node; // NODE_FUNCTION or NODE_LAMBDA
    PyModule *module;
    PyScope *closure;   // NULL at the top of a module
    PyValue **defaults; // by parameter; read them through py_parameter_default
    int position;       // where in its module it was defined
    bool is_jit;        // under @triton.jit, whatever else wraps it
    PyValue *options;   // a dict of triton.jit's keywords, if it was applied by a call
} PyFunction;

struct PyValue {
    PyKind kind;
    DType dtype;
    int pointer_depth; // 0 for the dtype itself, 1 for a pointer to it
    union {
        PyInteger integer;
        double real;
        PyFunction *function;
        PyModule *module;
        PyNative *native;
        PyScope *scope;
        PyValues keys;
        struct {
            const PyForeignType *foreign_type;
            void *foreign;
        };
    };
    const char *string;
    PyValue *inner;
    PyValues items;
};

PyValue *py_none(PyEvaluator *py);
PyValue *py_bool(PyEvaluator *py, bool value);
PyValue *py_integer(PyEvaluator *py, PyInteger value);
PyValue *py_float(PyEvaluator *py, double value);
PyValue *py_string(PyEvaluator *py, const char *text); // keeps the pointer
// A tuple, list, slice or range. Copies the array.
PyValue *py_sequence(PyEvaluator *py, PyKind kind, PyValue *const *items, int count);
PyValue *py_dtype(PyEvaluator *py, DType dtype, int pointer_depth);
PyValue *py_constexpr(PyEvaluator *py, PyValue *inner); // never wraps twice
PyValue *py_external(PyEvaluator *py, const char *name);
PyValue *py_native(PyEvaluator *py, const char *name, PyNative *native, PyValue *self);
PyValue *py_foreign(PyEvaluator *py, const PyForeignType *type, void *foreign);

// What a constexpr holds; any other value is itself.
PyValue *py_unwrap(PyValue *value);

const char *py_type_name(const PyValue *value);
const char *py_str(PyEvaluator *py, PyValue *value);
const char *py_repr(PyEvaluator *py, PyValue *value);

// A tensor becomes an object with PyTorch's ways of asking for its shape, strides and dtype.
PyValue *py_from_argument(PyEvaluator *py, const Argument *argument);
// Lists become tuples. Strings and items are copied into `arena`, and `name` is left NULL.
MUST_CHECK bool py_to_argument(PyEvaluator *py, Arena *arena, PyValue *value, Argument *argument);
