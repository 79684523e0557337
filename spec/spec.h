// A spec: which kernel to tune, at which shapes, with which arguments, over which space.
//
// Loading checks everything that does not depend on a shape; spec/case.h does the rest.
// Every failure is ERROR_INPUT, and names the file, the key and what was expected.
#pragma once

#include "base/arena.h"
#include "base/argument.h"
#include "base/error.h"
#include "base/file.h"
#include "base/python.h"

#include <jansson.h>

typedef enum { COMPILER_STROP, COMPILER_TRITON, COMPILER_NVRTC, COMPILER_COUNT } CompilerKind;

const char *compiler_kind_name(CompilerKind kind);
bool compiler_kind_parse(const char *name, CompilerKind *kind);

// With two compilers, the choice between them is one more tunable. Any config may name its own.
#define COMPILER_TUNABLE "strop_compiler"

// What the command line changes in a spec. Zeroed means nothing.
typedef struct {
    const char *shape;    // "M=1,N=2": replaces `shapes`
    const char *config;   // "BM=64,num_warps=4": pins those tunables
    const char *compiler; // "strop,triton": replaces `compiler`
    uint64_t seed;        // of the random fills
    PythonSetup python;
} SpecOverrides;

typedef enum {
    REFERENCE_DEFAULT, // the interpreter's result, for a config of strop's choosing
    REFERENCE_CONFIG,
    REFERENCE_C,
    REFERENCE_PYTHON,
    REFERENCE_FILES,
} ReferenceKind;

typedef struct {
    ReferenceKind kind;
    const char *file; // C, PYTHON
    const char *function;
    Arguments config; // CONFIG: the tunables that the spec names; see `Case.reference_config`
    Arguments files;  // FILES: a tensor's name, with the path in `string`
} SpecReference;

typedef struct {
    const char *name;
    const Argument *values; // each bears the tunable's name
    int value_count;
} Tunable;

// A point of a space holds one index into `values` per tunable.
typedef uint16_t ValueIndex;
enum { VALUE_ABSENT = UINT16_MAX }; // a listed config does not set this tunable

typedef struct {
    Tunable *tunables;
    int tunable_count;
    // For a list of whole configs, their points one after another; NULL for a product.
    ValueIndex *listed;
    int listed_count;
} Space;

int space_find(const Space *space, const char *name); // -1 if there is none

typedef struct SpecDetails SpecDetails;

// Paths are absolute, except `path`.
typedef struct {
    const char *path; // as the user gave it
    const char *name; // the file's name without its extension
    bool has_steps;
    const char *kernel_file; // with steps, of the first that is timed
    const char *kernel_function;
    Arguments globals;     // override the kernel's module-level names
    int triton;            // the TritonRelease whose meanings its kernels have
    CompilerKind compiler; // of a config that names none
    unsigned compilers;    // a bit for each that some config uses
    SpecReference reference;
    Space space;
    Arguments default_config; // the tunables that `default` names
    int64_t launches;         // of each listed shape in a program; 0 if the spec does not say
    double gpu_time_us;       // of all that the program runs; likewise
    bool is_captured;
    bool is_early; // its tensors stand for those of a running program's launch to come
    int shape_count;
    SpecOverrides overrides;
    SpecDetails *details;
} Spec;

MUST_CHECK Spec *spec_load(const char *path, SpecOverrides overrides, Error *error);
void spec_destroy(Spec *spec);
// What the user should be told of the encodings of the spec and its kernels, each with a file and
// line.
PathList spec_warnings(const Spec *spec, Arena *arena);
// Puts the spec's path before the message. Returns false.
bool spec_fail_within(const Spec *spec, Error *error);
Hash spec_hash_sources(const Spec *spec); // of its kernels' files
bool spec_uses(const Spec *spec, CompilerKind kind);
// Neither the spec nor the command names one.
bool spec_leaves_compiler_open(const Spec *spec);
bool spec_needs_gpu(const Spec *spec);
Arguments spec_shape(const Spec *spec, int index);
// The same variables in the order of the file's first shape, whatever --shape says; others last.
Arguments spec_order_shape(const Spec *spec, Arena *arena, Arguments shape);

CompilerKind config_compiler(const Spec *spec, Arguments config);
// The same config, naming that compiler unless it names one already.
Arguments config_for_compiler(Arena *arena, Arguments config, CompilerKind kind);

// One line of text from which another process rebuilds the same spec, even if the file has changed
// since.
const char *spec_encode(const Spec *spec, Arena *arena);
MUST_CHECK Spec *spec_decode(const char *text, Error *error);

// Configs and shapes are lists of named literals: None, bools, numbers, strings, dtypes and tuples.

// "BM=64,num_warps=4", as `--config` and `--shape` take it.
const char *literals_format(Arena *arena, Arguments literals);
MUST_CHECK bool literals_parse(Arena *arena, const char *text, Arguments *literals, Error *error);
// {"BM": 64, "num_warps": 4}, as specs and results hold it. The caller owns the result.
json_t *literals_to_json(Arguments literals);
MUST_CHECK bool literals_from_json(Arena *arena, const json_t *object, Arguments *literals,
                                   Error *error);
// The same as text, for another process.
const char *config_encode(Arena *arena, Arguments config);
MUST_CHECK bool config_decode(Arena *arena, const char *text, Arguments *config, Error *error);

const char *literal_format(Arena *arena, const Argument *literal);
json_t *literal_to_json(const Argument *literal);
bool literal_equal(const Argument *left, const Argument *right);
// The same names with the same values, in any order.
bool literals_equal(Arguments left, Arguments right);
