// The frontend's inner workings.
//
// A kernel is lowered by running it: statements are executed once, in order, over compile-time
// Python values. A run-time value is one more kind of Python value, a "tensor" that holds an
// IrValue, and an operation on it appends IR instead of computing. Calls are inlined by the same
// walk, and a branch on a constant never looks at its other arm. Compile-time values are always
// held bare, never wrapped as tl.constexpr: a Python number is a constant, a tensor is not. A named
// tuple that holds tensors is a plain tuple whose `inner` lists the fields.
//
// Failure is sticky. The first one fills the Error and sets `failed`; after it every function here
// accepts NULL operands and gives NULL, so that a chain of steps needs one check at its end.
#pragma once

#include "compiler/frontend/frontend.h"

typedef LIST(IrValue *) IrValues;

typedef struct {
    const char *name;
    PyValue *value;
} Binding;

typedef LIST(Binding) Locals;

// How control leaves a run of statements: by falling off its end, by returning, or either way.
typedef struct {
    bool falls;
    Locals locals;     // if it falls
    PyValue *result;   // NULL if it never returns
    IrValue *returned; // if it may do either: which it did
} Exit;

// An IF with one arm that returned, while the rest of the function is lowered into the other.
typedef struct {
    IrOp *op;
    int returning_arm;
    PyValue *result;
} OpenBranch;

typedef struct Frame {
    PyFunction *function;
    struct Frame *caller;
    const PyNode *call; // in the caller
    int depth;
    bool is_prelude;
    Locals locals;
    PyValue *result;          // set by `return`: the statements after it are skipped
    int loop_depth;           // of run-time loops
    Locals declared_constant; // by `name: tl.constexpr`, and not yet assigned
    LIST(OpenBranch) open_branches;
} Frame;

// A file's text, copied for the IR's locations.
typedef struct {
    const PySource *source;
    const char *path;
    LIST(const char *) lines;
} SourceCopy;

typedef struct {
    PyEvaluator *py;
    Arena *arena; // freed when lowering ends; the IR has its own
    IrBuilder builder;
    Frame *frame;
    const PyNode *node; // what is being lowered; within the prelude, the user's call
    LIST(SourceCopy) sources;
    int statement_count;
    int recursion;
    int warps;
    bool debug; // assertions are checked
    bool checks_overflow;
    bool failed;
    Error *error;
    Error python_error;
} Lowering;

// lowering.c: failures, locations and names

// All return NULL. The first two are for ERROR_COMPILE. A message that names sizes or shapes, which
// differ between configs, needs a cause; without one, the message is the cause.
void *lower_fail(Lowering *self, const char *format, ...) __attribute__((format(printf, 2, 3)));
void *lower_fail_because(Lowering *self, const char *cause, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void *lower_fail_as(Lowering *self, ErrorKind kind, const char *cause, const char *message);
// Takes the evaluator's answer: unwraps it, or records its failure.
PyValue *lower_evaluated(Lowering *self, PyValue *value);
// Makes `node` the place of new operations and failures. Returns what `lower_leave` restores.
const PyNode *lower_enter(Lowering *self, const PyNode *node);
void lower_leave(Lowering *self, const PyNode *outer);
// Adds an IF, FOR or WHILE with its empty blocks.
IrOp *lower_structure(Lowering *self, IrOpcode code, IrValue *const *operands, int count);
IrOp *lower_yield(Lowering *self, IrBlock *block, IrValue *const *values, int count);

PyValue *locals_find(const Locals *locals, const char *name);
void locals_set(Arena *arena, Locals *locals, const char *name, PyValue *value);
void locals_remove(Locals *locals, const char *name);
Locals locals_copy(Arena *arena, const Locals *locals);

// options.c

bool lower_read_options(Lowering *self, PyFunction *kernel, Arguments arguments);
const char *lower_environment(Lowering *self, const char *name); // NULL if it is not set
bool lower_release_has(const Lowering *self, TritonChange change);
// The same, for code whose result depends on the answer: with no release named, the user is told.
bool lower_meets_change(Lowering *self, TritonChange change);

// values.c: run-time values among Python's

PyValue *value_of(Lowering *self, IrValue *tensor);
PyValue *value_of_all(Lowering *self, IrValue *const *tensors, int count); // a tuple
IrValue *value_tensor(const PyValue *value);                               // NULL if it is none
bool value_is_number(const PyValue *value);
bool value_is_sequence(const PyValue *value);
bool value_is_run_time(const PyValue *value); // is or holds a tensor
const char *value_describe(Lowering *self, PyValue *value);
const char *type_describe(Lowering *self, IrType type);
// The type that a number has by itself.
bool value_literal_dtype(Lowering *self, PyValue *number, DType *dtype);
IrValue *lower_number(Lowering *self, PyValue *number, DType dtype);
// A tensor's value, or a number as a scalar of its own type.
IrValue *lower_tensor(Lowering *self, PyValue *value);
// Turns numbers into tensors, in tuples too, as assignment and `return` do. Returns `value` itself
// if it holds none.
PyValue *lower_decay(Lowering *self, PyValue *value);

// Control flow carries a value as the list of its tensors, and rebuilds it around new ones.
void value_flatten(Lowering *self, const PyValue *value, IrValues *tensors);
PyValue *value_rebuild(Lowering *self, PyValue *like, IrValue *const **tensors);
// Whether two values differ at most in the contents of their tensors.
bool value_same_structure(Lowering *self, PyValue *left, PyValue *right);

// operands.c: compile-time operands of builtins. An absent one is NULL.

bool lower_flag(Lowering *self, PyValue *value, bool absent);
int lower_integer(Lowering *self, PyValue *value, const char *what);
int lower_axis(Lowering *self, PyValue *value, int rank); // negative ones count from the end
const char *lower_string(Lowering *self, PyValue *value, const char *what);
// The index of a string among `choices`, which may have NULL holes; 0 if absent or empty.
int lower_choice(Lowering *self, PyValue *value, const char *what, const char *const *choices,
                 int count);
PyValues lower_items(Lowering *self, PyValue *value); // of a tuple, or else the value alone
bool lower_element_type(Lowering *self, PyValue *value, IrType *type);
bool lower_shape(Lowering *self, PyValue *value, IrType *type); // keeps the element type

// shapes.c

bool lower_check_shape(Lowering *self, IrType type);
IrValue *lower_reshape(Lowering *self, IrValue *value, IrType like);
IrValue *lower_insert_axis(Lowering *self, IrValue *value, int axis);
IrValue *lower_permute(Lowering *self, IrValue *value, const int *order);
IrValue *lower_broadcast_to(Lowering *self, IrValue *value, IrType like);
// Brings all to one shape, in place. NULL entries are skipped.
bool lower_broadcast(Lowering *self, IrValue **values, int count);
// `value` must have one element.
IrValue *lower_scalar(Lowering *self, IrValue *value, const char *what);

// operators.c

DType promote_integers(DType left, DType right);
IrValue *lower_cast(Lowering *self, IrValue *value, DType dtype);
IrValue *lower_convert(Lowering *self, IrValue *value, IrType element); // pointers too
// Brings two operands to one type and shape. Python numbers are weak.
bool lower_promote(Lowering *self, PyValue *left, PyValue *right, bool divides, IrValue *both[2]);
// For comparisons, `minimum` and their kin, where that depends on the release. `gives_value` is
// false if the result is a bool.
bool lower_numbers_are_weak(Lowering *self, PyValue *const *operands, int count, bool gives_value);
// An elementwise operation on operands of one type and shape.
IrValue *lower_arithmetic(Lowering *self, IrOpcode code, IrValue *left, IrValue *right);
IrValue *lower_compare(Lowering *self, IrPredicate predicate, IrValue *left, IrValue *right);
IrValue *lower_pointer_add(Lowering *self, IrValue *pointer, IrValue *offset);
// Python's operators, on constants or tensors. `lower_tensor_binary` never folds.
PyValue *lower_binary(Lowering *self, PyOperator op, PyValue *left, PyValue *right);
IrValue *lower_tensor_binary(Lowering *self, PyOperator op, PyValue *left, PyValue *right);
// Under `debug`, asserts that the sum, difference or product of narrow integers did not wrap.
void lower_check_overflow(Lowering *self, IrValue *result);
// Negation is too common to be noted wherever it stands, so it is where a zero's sign shows.
void lower_reads_sign(Lowering *self, const IrValue *value);
PyValue *lower_unary(Lowering *self, PyOperator op, PyValue *operand);

// members.c: attributes

extern const PyForeignType tensor_class;
extern const PyForeignType constant_type_class; // `inner` is the constant
extern const PyForeignType tile_type_class;     // `foreign` is an IrType
extern const PyForeignType block_pointer_class; // `items` are the WINDOW_ fields
extern const PyForeignType descriptor_class;    // likewise

// A float8e4b15 tile, which the IR has no type for. `items` holds its bits, and it can only be
// cast.
extern const PyForeignType fp8e4b15_class;

// Block pointers and descriptors are both windows on a strided tensor.
enum {
    WINDOW_BASE,
    WINDOW_SHAPE,
    WINDOW_STRIDES,
    WINDOW_BLOCK,
    WINDOW_POSITION, // a block pointer's offsets, or a descriptor's padding
    WINDOW_FIELDS,
};

bool value_is(const PyValue *value, const PyForeignType *type);
PyValue *lower_attribute(Lowering *self, PyValue *value, const char *name);

// aggregates.c: instances of the classes under @triton.aggregate

extern const PyForeignType aggregate_class; // `foreign` is its class, and `items` are its fields
bool value_is_aggregate_class(const PyValue *value);
PyValue *lower_aggregate(Lowering *self, PyValue *class, PyCall call);
PyValue *lower_aggregate_member(Lowering *self, PyValue *aggregate, const char *name);
// NULL, and no failure, unless an operand is an aggregate with a method for the operator. `right`
// is NULL for a unary one.
PyValue *lower_overloaded(Lowering *self, PyOperator op, PyValue *left, PyValue *right);

// expressions.c, calls.c

PyValue *lower_expression(Lowering *self, const PyNode *node);
bool expression_is_supported(PyNodeKind kind);
IrValue *lower_condition(Lowering *self, PyValue *value);                    // a bool scalar
PyValue *lower_stored(Lowering *self, const PyNode *target, PyValue *value); // as assignment has it
PyValue *lower_call(Lowering *self, PyValue *callee, PyCall call);
// Lowers a function's body in place, given a value for each parameter.
PyValue *lower_inline(Lowering *self, PyFunction *function, PyValue *const *arguments);

// statements.c, branches.c, loops.c

bool lower_statements(Lowering *self, PyNodes body);
bool lower_assign(Lowering *self, const PyNode *target, PyValue *value);
// Lowers statements and closes the branches that their early returns opened.
bool lower_region(Lowering *self, PyNodes body, bool ends_function, Exit *exit);
bool lower_if(Lowering *self, const PyNode *node);
PyValue *lower_conditional(Lowering *self, const PyNode *node);
bool lower_for(Lowering *self, const PyNode *node);
bool lower_while(Lowering *self, const PyNode *node);

// tidy.c: removes the carried values and branches that only the way of lowering called for.
void lower_tidy(IrFunction *function);
