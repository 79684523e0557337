// What the files of the evaluator share.
#pragma once

#include "base/text.h"
#include "compiler/host/evaluator.h"

#include <limits.h>
#include <string.h>

// TRY, for functions that return a pointer.
#define NEED(call)       \
    do {                 \
        if (!(call))     \
            return NULL; \
    } while (0)

typedef struct {
    const char *name;
    PyValue *value; // NULL once deleted
} PyBinding;

struct PyScope {
    PyScope *parent;
    LIST(PyBinding) bindings;
    bool is_class; // hidden from the functions defined in it
    PyValue *class;
    const PyNode *of_function; // that is not run, but holds a kernel
};

// A file's top level, cut into units that can run apart. See module.c.
typedef enum { BRANCH_BODY, BRANCH_OTHERWISE, BRANCH_FINALLY, BRANCH_FIRST_HANDLER } PyBranch;

typedef struct {
    const PyNode *statement;
    const PyNode *alias; // of an import, each of whose names is a unit
    int parent;          // the `if` or `try` around it, or -1
    int branch;          // a PyBranch of the parent
    int end;             // one past its last descendant
} PyUnit;

typedef struct {
    const char *name; // "*" for a star import
    int unit;
    bool binds; // or else it changes the value in place
} PyMention;

typedef struct {
    const PyNode *tree;
    Hash hash;
    LIST(PyUnit) units;
    LIST(PyMention) mentions; // sorted by name, then by unit
} PyFile;

typedef struct {
    enum { UNIT_WAITING, UNIT_RUNNING, UNIT_DONE } progress;
    int branch;    // that an `if` or a `try` took
    int raised_at; // the unit at which the body of a `try` stopped
    PyScope scope;
} PyUnitState;

enum { MODULE_END = INT_MAX };

struct PyModule {
    const char *name;
    const char *folder; // NULL for a module that no file holds
    bool is_package;
    bool is_stand_in;
    const PyFile *file; // NULL for a package without __init__.py
    PyUnitState *states;
    int position;     // the unit being run, or MODULE_END
    int presumed;     // a unit that counts as reached, whatever the `if`s around it say; or -1
    PyScope assigned; // by `global`, or from another module
    PyValue value;
};

typedef enum {
    FAILURE_EXCEPTION,
    FAILURE_UNKNOWN, // the result depends on code that is never run
    FAILURE_FATAL,   // a limit was passed, or a file is broken
} PyFailure;

struct PyEvaluator {
    PyLibrary *library;
    Arena *arena;
    PyEnvironment environment;
    Error *error;
    LIST(PyModule *) modules;
    Hash sources;
    int64_t steps;
    int depth; // of recursion in C
    int call_depth;
    int probes; // the `try` blocks and `hasattr` calls that are waiting to catch a missing name
    PyFailure failure;
    const char *exception;
    PyValue *raised;        // by a `raise` statement
    const PyValue *unknown; // whose value was needed
    bool is_located;
};

typedef enum { FLOW_FAILED, FLOW_NEXT, FLOW_BREAK, FLOW_CONTINUE, FLOW_RETURN } PyFlow;

typedef struct {
    PyModule *module;
    PyScope *scope;
    int position;           // module-level names are read as they stand before this unit
    const PyNode *function; // that is being run; NULL at the top of a module
    PyValue *result;
    PyValue *yielded;     // a list, since generators run to their end at once
    PyNodes declarations; // `global` and `nonlocal`
} PyFrame;

static inline bool py_is(const char *left, const char *right) {
    return *left == *right && !strcmp(left, right);
}

// evaluator.c
PyValue *py_give_up(PyEvaluator *py, PyFailure failure, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
PyValue *py_needs_unknown(PyEvaluator *py, const PyValue *unknown);
bool py_exception_matches(const PyEvaluator *py, const PyValue *handler_type);
MUST_CHECK bool py_spend(PyEvaluator *py, PyInteger steps);
MUST_CHECK bool py_enter(PyEvaluator *py); // on success, undo with `py->depth--`
PyValue *py_scope_find(const PyScope *scope, const char *name);
void py_scope_set(PyEvaluator *py, PyScope *scope, const char *name, PyValue *value);

// value.c
PyValue *py_new(PyEvaluator *py, PyKind kind);
PyValue *py_unknown(PyEvaluator *py, const char *origin);
PyValue *py_pair(PyEvaluator *py, PyKind kind, PyValue *first, PyValue *second);
void py_append(PyEvaluator *py, PyValue *container, PyValue *item);
bool py_is_integer(const PyValue *value);
bool py_is_number(const PyValue *value);
double py_real(const PyValue *number);
MUST_CHECK bool py_expect_integer(PyEvaluator *py, PyValue *value, PyInteger *integer);
const char *py_expect_string(PyEvaluator *py, PyValue *value);

// operators.c, containers.c, format.c
MUST_CHECK bool py_compare(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right,
                           bool *result);
// Sets `index` to -1 if the item is missing.
MUST_CHECK bool py_find_item(PyEvaluator *py, PyValues items, PyValue *item, int *index);
MUST_CHECK bool py_contains(PyEvaluator *py, PyValue *container, PyValue *item, bool *result);
MUST_CHECK bool py_set_add(PyEvaluator *py, PyValue *set, PyValue *item);
MUST_CHECK bool py_set_item(PyEvaluator *py, PyValue *container, PyValue *index, PyValue *item);
MUST_CHECK bool py_delete_item(PyEvaluator *py, PyValue *container, PyValue *index);
PyValue *py_combine_containers(PyEvaluator *py, PyOperator op, PyValue *left, PyValue *right);

// attribute.c
// What `super()` gives in a method of `class`, whose first argument is `subject`.
PyValue *py_super(PyEvaluator *py, PyValue *class, PyValue *subject);
// Calls a special method of an instance, if it has one.
bool py_has_method(const PyValue *value, const char *name);
PyValue *py_call_method(PyEvaluator *py, PyValue *value, const char *name, PyValue *argument);
// The method or property that builtins.py gives to a type written in C.
PyValue *py_builtin_member(PyEvaluator *py, PyValue *value, const char *type, const char *name);

// evaluate.c, execute.c, function.c
PyValue *py_evaluate(PyEvaluator *py, PyFrame *frame, const PyNode *node);
MUST_CHECK bool py_evaluate_truth(PyEvaluator *py, PyFrame *frame, const PyNode *node, bool *truth);
MUST_CHECK bool py_evaluate_arguments(PyEvaluator *py, PyFrame *frame, PyNodes nodes, PyCall *call);
PyValue *py_look_up(PyEvaluator *py, const PyFrame *frame, const char *name);
MUST_CHECK bool py_assign(PyEvaluator *py, PyFrame *frame, const PyNode *target, PyValue *value);
PyFlow py_execute(PyEvaluator *py, PyFrame *frame, const PyNode *statement);
PyFlow py_execute_block(PyEvaluator *py, PyFrame *frame, PyNodes block);
// The handler that catches the last failure, or -1 with the failure kept.
int py_choose_handler(PyEvaluator *py, PyFrame *frame, const PyNode *try_statement);
PyValue *py_define_function(PyEvaluator *py, PyFrame *frame, const PyNode *node);
PyValue *py_define_class(PyEvaluator *py, PyFrame *frame, const PyNode *node);
PyFrame py_definition_frame(const PyFunction *function);
const PyNode *py_jit_decorator(PyEvaluator *py, const PyFunction *function); // or NULL
PyValue *py_call_with(PyEvaluator *py, PyValue *callee, PyValue *argument);
PyValue *py_call_keyword(PyCall call, const char *name); // NULL is no failure
int py_positional_count(PyCall call);

// shims.c
bool py_imports_triton(const PyNode *statement, const PyNode *alias);
bool py_falls_back_on_triton(const PyNode *attempt); // only the `try`'s first handler imports it
// What a name stands for if its value cannot be worked out. NULL is no failure.
PyValue *py_presumed_value(PyEvaluator *py, const char *name);
// What a function gives on an NVIDIA machine, if its name tells; likewise.
PyValue *py_presumed_result(PyEvaluator *py, const PyNode *function);
// The truth of the test of an `if` or a conditional expression.
MUST_CHECK bool py_decide_branch(PyEvaluator *py, PyFrame *frame, const PyNode *branch,
                                 bool *truth);

// library.c, module.c, import.c
const PyFile *py_library_file(PyLibrary *library, const char *path, Error *error);
// Sets `file` to NULL if there is no such module.
MUST_CHECK bool py_library_module(PyLibrary *library, const char *name, const PyFile **file,
                                  Error *error);
typedef enum {
    STAND_IN_BUILTINS,
    STAND_IN_TRITON,
    STAND_IN_PACKAGES,
    STAND_IN_TUNING,
    STAND_IN_COUNT
} PyStandIn;
const PyFile *py_stand_in_file(PyStandIn which);
void py_index_file(Arena *arena, PyFile *file);
bool py_file_binds(const PyFile *file, const char *name);
PyModule *py_stand_in(PyEvaluator *py, PyStandIn which);
// Sets `value` to NULL if the name is not bound before `position`.
MUST_CHECK bool py_module_find(PyEvaluator *py, PyModule *module, const char *name, int position,
                               PyValue **value);
PyValue *py_module_attribute(PyEvaluator *py, PyModule *module, const char *name);
PyValue *py_import_value(PyEvaluator *py, const PyModule *importer, const char *name, int dots);
const char *py_alias_name(Arena *arena, const PyNode *statement, const PyNode *alias);
// A private jit function of the installed Triton's standard library; `value` is NULL without one.
bool py_find_standard_helper(PyEvaluator *py, const char *name, PyValue **value);
PyValue *py_import_alias(PyEvaluator *py, const PyModule *importer, const PyNode *statement,
                         const PyNode *alias);

// builtins.c, externals.c
PyValue *py_builtin(PyEvaluator *py, const char *name);
bool py_is_builtin(const char *name);
PyValue *py_external_attribute(PyEvaluator *py, const char *owner, const char *name);
PyValue *py_call_external(PyEvaluator *py, const char *name, PyCall call);
#define PY_FP8E4B15_POINTER "triton.language.float8e4b15_pointer"
const char *py_dtype_name(DType dtype); // as Triton prints it
PyValue *py_dtype_attribute(PyEvaluator *py, PyValue *dtype, const char *name);
