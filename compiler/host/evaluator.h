// Evaluates the Python around and inside kernels: constants, imports and decorators.
//
// A module is never run from top to bottom. Asking for one of its names runs only the statements
// which decide that name, so host code and `import torch` cost nothing. The one thing that touches
// the outside world is finding and reading the source of an imported module.
//
// Every function here that returns a pointer or a bool fails with NULL or false, after filling the
// Error that the evaluator was made with.
#pragma once

#include "base/python.h"
#include "compiler/host/releases.h"
#include "compiler/host/value.h"

enum { PY_MAX_STEPS = 20000000, PY_MAX_CALL_DEPTH = 100 };

// Parsed files, kept for as long as their process compiles. One thread uses it at a time.
typedef struct PyLibrary PyLibrary;

PyLibrary *py_library_create(void);
void py_library_destroy(PyLibrary *library);

// Makes `text` importable as `name`. Both must outlive the library. It is parsed on first use.
void py_library_add_module(PyLibrary *library, const char *name, const char *text);

typedef LIST(const char *) PyStrings;

bool py_is_listed(const char *words, const char *word); // in a list separated by spaces

// Appends what is doubtful about the encodings of the files that have been read.
void py_library_warnings(const PyLibrary *library, Arena *arena, PyStrings *warnings);

// What a module sees when it asks about its surroundings. All zero is a fine default.
typedef struct {
    Arguments globals; // replace module-level names: "NAME" in any module, or "package.module.NAME"
    int architecture;  // the compute capability, such as 90; 0 stands for an H100
    TritonRelease triton;
    PythonSetup python;
} PyEnvironment;

// An evaluator and its values live in `arena`. `environment` may be NULL. Failures of evaluation
// are ERROR_COMPILE; a file that cannot be read or parsed is ERROR_INPUT.
PyEvaluator *py_evaluator_create(PyLibrary *library, Arena *arena, const PyEnvironment *environment,
                                 Error *error);

TritonRelease py_triton_release(const PyEvaluator *py);
// What `globals` gives as "os.environ.NAME", or NULL.
const char *py_environment_variable(PyEvaluator *py, const char *name);

// Covers the text of every file that this evaluator has reached.
Hash py_sources_hash(const PyEvaluator *py);

// Whether one of those files holds this word.
bool py_sources_mention(const PyEvaluator *py, const char *word);

// Whether a class in one of those files has a field or method of this name.
bool py_classes_have(const PyEvaluator *py, const char *name);

// Failing. `type` names a Python exception, such as "AttributeError". Both return NULL.
PyValue *py_raise(PyEvaluator *py, const char *type, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// Operations on values know no place in the source. This gives the last failure one, unless it
// arose in Python code and so has one already.
PyValue *py_locate(PyEvaluator *py, const PyNode *node);
// Whether the last failure was an exception of this type. It may then simply be ignored.
bool py_raised(const PyEvaluator *py, const char *type);

// Modules and names.
PyModule *py_load_file(PyEvaluator *py, const char *path);
PyModule *py_import(PyEvaluator *py, const char *name);
// A module-level name or a builtin; NameError if there is none.
PyValue *py_global(PyEvaluator *py, PyModule *module, const char *name);
// A name that is free in a function: its closure's, its module's, or a builtin.
PyValue *py_free_name(PyEvaluator *py, const PyFunction *function, const char *name);
// An expression of a function, whose names are all free in it.
PyValue *py_free_expression(PyEvaluator *py, const PyFunction *function, const PyNode *node);
// The @triton.jit function called `name` in a file, or ERROR_INPUT. "outer.name" and plain "name"
// also find one that is defined in a class or in another function.
PyValue *py_find_kernel(PyEvaluator *py, const char *path, const char *name);
// A kernel exists only where the module-level conditions around it held. From now on its module is
// read as if they did.
void py_presume_defined(const PyFunction *function);

// Whether the type points to pointers or to float8e4b15, which no DType describes.
bool py_is_pointer_to_other_type(const PyValue *type);

// Functions.
typedef struct {
    const char *name;
    bool is_constexpr;
    bool has_default;
    bool has_dtype; // annotated with `dtype`, or with a pointer to it
    bool is_pointer;
    DType dtype;
    PyValue *cast; // a pointer type that no tensor has: `dtype` then holds its elements' bits
    bool do_not_specialize;
    bool do_not_specialize_on_alignment;
} PyParameter;

// One for each of `function->node->items`.
const PyParameter *py_parameters(PyEvaluator *py, PyFunction *function);
// Sets `value` to what the function's @triton.jit was given by that keyword, or to NULL.
MUST_CHECK bool py_jit_option(PyEvaluator *py, const PyFunction *function, const char *name,
                              PyValue **value);
PyValue *py_parameter_default(PyEvaluator *py, PyFunction *function, int index);
// Matches a call to the parameters, defaults included: one value for each.
PyValue **py_bind_call(PyEvaluator *py, PyFunction *function, PyCall call);
// Whether an annotation, in or on `function`, says tl.constexpr. Never fails.
bool py_is_constexpr_annotation(PyEvaluator *py, const PyFunction *function, const PyNode *node);

// Python's own operations. Arithmetic on a constexpr gives a constexpr.
PyValue *py_literal(PyEvaluator *py, const PyNode *node); // NODE_NONE to NODE_ELLIPSIS
PyValue *py_unary(PyEvaluator *py, PyOperator op, PyValue *operand);
// Comparisons too, but not `and` and `or`.
PyValue *py_binary(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right);
PyValue *py_attribute(PyEvaluator *py, PyValue *value, const char *name);
MUST_CHECK bool py_set_attribute(PyEvaluator *py, PyValue *object, const char *name,
                                 PyValue *value);
PyValue *py_class_member(const PyValue *class, const char *name); // NULL is no failure
PyValue *py_instance(PyEvaluator *py, PyValue *class);            // with no attributes yet
PyValue *py_subscript(PyEvaluator *py, PyValue *value, PyValue *index);
// Runs any function as plain Python, which is right for @triton.constexpr_function.
PyValue *py_call(PyEvaluator *py, PyValue *callee, PyCall call);
MUST_CHECK bool py_truth(PyEvaluator *py, PyValue *value, bool *truth);
// The items that a `for` would visit.
MUST_CHECK bool py_iterate(PyEvaluator *py, PyValue *value, PyValues *items);
// The text of an f-string's field. `conversion` is 0, 'r', 's' or 'a'; `format` may be "".
const char *py_format(PyEvaluator *py, PyValue *value, int conversion, const char *format);
