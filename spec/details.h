// What the files of spec/ share among themselves.
#pragma once

#include "compiler/host/decorators.h"
#include "compiler/host/expression.h"
#include "compiler/host/signature.h"
#include "spec/case.h"
#include "spec/reader.h"

#define CUDA_STEP_KEYS "block, shared_bytes, defines, options, parameters, variables"

enum {
    MAX_SPEC_BYTES = 16 << 20,
    MAX_TUNABLES = 64,
    MAX_TUNABLE_VALUES = 4096,
    MAX_SHAPES = 100000,
    MAX_POINTS = 2000000,
};

typedef struct {
    const char *key; // "shapes[2]" or "--shape"
    Arguments variables;
    const json_t *args; // overrides, or NULL
} Shape;

typedef struct {
    const char *key; // "steps[1]", or "" for a spec of one kernel
    const json_t *json;
    const char *file, *function;
    PyDecorated *decorated;       // of a CUDA kernel, only the signature
    const CudaKernelSource *cuda; // NULL for a Triton kernel
    bool setup;
} Step;

struct SpecDetails {
    Arena arena;
    json_t *root;
    const char *folder;
    LIST(Step) steps;
    PySignature signature;
    PyDecorated *decorated;
    PyPlan written;          // the autotuner's configs, if they are the space
    json_t *decorated_space; // the same, or NULL
    Arguments pins;
    LIST(Shape) shapes;
    const char *warning; // about the encoding of its file, or NULL
    TritonRelease named_triton;
    bool one_of_several; // its file has other shapes too
};

// A shallow copy of the spec's JSON, with this case as its only shape. The caller owns it.
json_t *case_own_root(const Case *tuned);

MUST_CHECK bool steps_read(const Reader *reader, Spec *spec);
MUST_CHECK bool compilers_read_release(const Reader *reader, Spec *spec);
void compilers_take_installed_release(Spec *spec);
PyEnvironment spec_environment(const Spec *spec);
MUST_CHECK bool compilers_read(const Reader *reader, Spec *spec);
MUST_CHECK bool compilers_add(const Reader *reader, const char *key, const char *name,
                              unsigned *compilers);
MUST_CHECK bool origins_read(const Reader *reader, const json_t *origins); // which may be NULL
MUST_CHECK bool shapes_read(const Reader *reader, Spec *spec);
MUST_CHECK bool space_read(const Reader *reader, const json_t *value, Spec *spec);
const char *space_names(const Space *space, Arena *arena);
// num_warps and its kind, with their defaults.
Arguments space_launch_options(void);

// Bit i is set if a value depends on tunable i.
typedef uint64_t TunableSet;

typedef enum {
    TEMPLATE_LITERAL,
    TEMPLATE_EXPRESSION,
    TEMPLATE_TUPLE,
    TEMPLATE_TENSOR,
    TEMPLATE_DESCRIPTOR, // `items` holds the tensor, then the block
    TEMPLATE_HEURISTIC,
} TemplateKind;

// A value of the spec, waiting for a config.
typedef struct Template {
    TemplateKind kind;
    const char *key;
    TunableSet reads;
    Argument literal;
    const PyExpression *expression;
    struct Template *items;
    int item_count;
    struct TensorTemplate *tensor;
    PyDecorated *decorated;
    int heuristic;
} Template;

// An absent part is None.
typedef struct TensorTemplate {
    const char *key;
    const char *name;
    Template dtype, shape, strides, view_of, view_offset;
    const json_t *fill;
    bool scratch;
    TunableSet reads;
    int storage; // -1 for a view
} TensorTemplate;

// A name that expressions can use: a launch option, a shape variable, a tunable or an argument.
typedef struct {
    TunableSet reads;
    bool used;
    Template value; // of an argument
} Slot;

typedef struct {
    const char *name;
    Template value;
} StepArgument;

typedef LIST(StepArgument) StepArguments;

typedef struct {
    Template grid;
    StepArguments arguments;
    // Of a CUDA kernel.
    Template block, shared_bytes;
    StepArguments defines, template_arguments;
} StepTemplate;

struct CaseDetails {
    Arena arena;
    // Side by side. `scope` holds each value that no tunable changes.
    LIST(Argument) scope;
    LIST(Slot) slots;
    int first_tunable, first_argument;
    LIST(TensorTemplate *) tensors;
    int storage_count;
    json_t *merged; // keeps the entries of `args` that the shape changed
    PyPlan plan;    // with no configs unless the space is the autotuner's
    StepTemplate *steps;
    Template where, flops, bytes;
};

// The names of `args` and of a shape's `overrides`, each after those that it reads.
PathList arguments_order(Arena *arena, const json_t *args, const json_t *overrides,
                         Arguments known);

MUST_CHECK bool steps_read_templates(const Reader *reader, Case *tuned);
MUST_CHECK bool steps_check_parameters(const Reader *reader, const Case *tuned);
// A scope from `scope_bind`, followed by the step's own arguments.
MUST_CHECK bool steps_bind(const Reader *reader, const StepTemplate *step, Arguments shared,
                           Arguments *scope);

bool cuda_names_kernel(const json_t *step);
MUST_CHECK bool cuda_refuse_keys(const Reader *reader, const char *key, const json_t *object);
MUST_CHECK bool cuda_read_kernel(const Reader *reader, Step *step);
MUST_CHECK bool cuda_read_templates(const Reader *reader, Case *tuned, const Step *step,
                                    StepTemplate *template);
MUST_CHECK bool cuda_bind(const Reader *reader, const Step *step, const StepTemplate *template,
                          Arguments scope, Binding *binding);

// Strings become expressions, which may use the names that `details->scope` has so far. With a
// `name`, objects become tensors and descriptors.
MUST_CHECK bool template_read(const Reader *reader, CaseDetails *details, const char *key,
                              const char *name, const json_t *value, Template *template);
MUST_CHECK bool template_evaluate(const Reader *reader, const Template *template, Arguments scope,
                                  Argument *value);
// Also takes a whole float.
MUST_CHECK bool value_to_integer(const Reader *reader, const char *key, const Argument *value,
                                 int64_t *integer);
MUST_CHECK bool value_to_number(const Reader *reader, const char *key, const Argument *value,
                                double *number);
// One or several whole numbers from `least` up; returns how many, or -1.
int value_to_integers(const Reader *reader, const char *key, const Argument *value, int64_t least,
                      int64_t *integers, int capacity);

MUST_CHECK bool tensor_read(const Reader *reader, CaseDetails *details, const char *name,
                            const json_t *value, Template *template);
MUST_CHECK bool tensor_evaluate(const Reader *reader, const TensorTemplate *template,
                                Arguments scope, Argument *value);
// The bytes of its storage that a tensor reaches: from `*start` to just before `*end`.
void tensor_reach(const Tensor *tensor, int64_t *start, int64_t *end);
MUST_CHECK bool fill_read(const Reader *reader, CaseDetails *details, const TensorTemplate *tensor,
                          uint64_t seed, CaseStorage *storage);

// `case_enumerate`, without the spec's path in its errors.
MUST_CHECK bool points_enumerate(const Case *tuned, Arena *arena, Points *points, Error *error);
// A copy of the case's scope, with a config's values and all that follows from them.
MUST_CHECK bool scope_bind(const Reader *reader, const Case *tuned, Arguments config,
                           Arguments *scope);
// Evaluates the arguments that read some of the `known` tunables and no others.
MUST_CHECK bool scope_update(const Reader *reader, const CaseDetails *details, Argument *scope,
                             TunableSet known);

// Reads `space`, or else takes the configs of @triton.autotune.
MUST_CHECK bool decorated_read_space(const Reader *reader, Spec *spec);
// Adds the names that @triton.heuristics computes and the spec does not give.
MUST_CHECK bool decorated_declare_heuristics(const Reader *reader, Case *tuned);
// Runs the pruning rules and hooks. If the space changes, the names must be declared again.
MUST_CHECK bool decorated_plan(const Reader *reader, Case *tuned, bool *space_changed);
// Notes the entries of `globals` that can have no effect.
void decorated_check_globals(Case *tuned);
bool decorated_keeps(const Case *tuned, Arguments config);
// Applies reset_to_zero, and the fills of hooks.
MUST_CHECK bool decorated_fill(const Reader *reader, Case *tuned);
// Changes the descriptors in a scope from `scope_bind`.
MUST_CHECK bool decorated_set_blocks(const Reader *reader, const Case *tuned, Arguments scope);

// redraw.c: gives the contents of a storage's file its `sign`.
void redraw_file(const CaseStorage *storage, void *memory);
