// A case: one spec at one shape. Its memory and inputs are the same for every config.
//
// A child process rebuilds a case from `case_encode`, and is told a config with `literals_to_json`.
#pragma once

#include "base/bound.h"
#include "base/fill.h"
#include "base/hash.h"
#include "compiler/compiler.h"
#include "compiler/interpreter/storage_set.h"
#include "spec/cuda_source.h"
#include "spec/spec.h"

// One allocation. `fill` covers all of it, in memory order, as elements of `dtype`.
typedef struct {
    size_t bytes; // from the first element to the end of the last; may be 0
    DType dtype;
    int owner;         // the tensor that it was declared by
    Fill fill;         // unless `file` is set
    const char *file;  // a .npy file, of the owner's shape: see `case_read_file`
    bool in_program;   // `file` instead names a storage of base/program_memory.h
    bool repeats_file; // `file` may have any shape
    bool fill_is_default;
    int sign; // if not 0, what `case_redraw` gives the floats of `file`, if they have both signs
} CaseStorage;

typedef struct {
    const char *name; // a path for `arguments_resolve`: "x", "pair.0" or "descriptor.base"
    // Only a scratch tensor's shape may depend on the config; this is then its largest.
    Tensor tensor;
    bool scratch; // guarded, but never compared
    Tolerance tolerance;
} CaseTensor;

// Other inputs for the same case. Inputs of mean zero hide a missing mask, so floats that may have
// either sign get only one, which alternates from tensor to tensor. What might be an index stays.
typedef struct {
    int first_sign;           // -1 or 1; 0 for the spec's own inputs
    StorageSet data_integers; // those whose integers steer nothing
    StorageSet unread;        // those that the kernel does not read
    bool keeps_fp8;           // Hopper's sum of fp8 products of one sign loses nearly all its bits
    double least_tolerance;   // relative, where the spec gives one: it was meant for other inputs
} Redraw;

typedef struct CaseDetails CaseDetails;

typedef struct {
    const Spec *spec;
    int shape_index;
    Arguments shape; // the variables
    CaseStorage *storages;
    int storage_count;
    CaseTensor *tensors;
    int tensor_count;
    // For REFERENCE_CONFIG: the spec's choice, other tunables taking their values in `case_first`.
    Arguments reference_config;
    LIST(const char *) notes; // what the kernel's decorators ask for and do not get
    bool redrawn;
    CaseDetails *details;
} Case;

// The spec must outlive the case.
MUST_CHECK Case *case_create(const Spec *spec, int shape_index, Error *error);
// The same with other values of the shape's variables, which must outlive the case too.
MUST_CHECK Case *case_create_at(const Spec *spec, int shape_index, Arguments variables,
                                Error *error);
void case_destroy(Case *tuned);
// Like `fail_within`, with the spec's path and the shape.
bool case_fail_within(const Case *tuned, Error *error);

bool case_can_redraw(const Case *tuned, Redraw redraw); // whether any input would change
// A few words on why an input that could show more is kept as it is; NULL if none is.
const char *case_why_not_redrawn(const Case *tuned, Redraw redraw);
void case_redraw(Case *tuned, Redraw redraw);

// Covers the inputs, the reference and the tolerances: all that a verdict depends on besides code.
Hash case_hash(const Case *tuned);
const json_t *case_own_arguments(const Case *tuned); // the shape's `args`, or NULL
// For `spec_decode`: the spec with this case as its only shape, however many others it has.
const char *case_encode(const Case *tuned, Arena *arena);
// A spec of this case and these configs alone, with absolute paths. The caller owns it.
json_t *case_extract(const Case *tuned, const Arguments *configs, int config_count);

// The spec at other shapes, which have this case's own arguments. Files that fill tensors are
// repeated to fit, and a reference in files gives way to the default one. With a `config_count` of
// 0, the space stays whole.
MUST_CHECK Spec *case_vary(const Case *tuned, const Arguments *shapes, int shape_count,
                           const Arguments *configs, int config_count, Error *error);

// A side such as "H // GROUP" that divides exactly in this case is probably meant to. Returns a
// spec of this case alone that refuses shapes at which one does not; NULL if there is no such side.
Spec *case_demand_exact_sides(const Case *tuned);

typedef struct {
    const char *name; // as a CaseTensor's
    DType dtype;
    bool scratch;
} TensorChange;

// A spec of this case alone, with those tensors changed. It has the default reference and bounds,
// since its own were written for the tensors as they were.
MUST_CHECK Spec *case_change_tensors(const Case *tuned, const TensorChange *changes, int count,
                                     Error *error);

// Whether the spec gives this name a value: as a variable, a tunable or an argument.
bool case_declares(const Case *tuned, const char *name);

// Whether a storage is a running program's, or stands for one in an early trial.
bool case_is_programs(const Case *tuned, int storage);

// Writes a storage's `file` into `memory`, following the owner's strides.
MUST_CHECK bool case_read_file(const Case *tuned, int storage, void *memory, Error *error);

typedef struct {
    CudaSource source;
    PathList options;    // for NVRTC
    PathList parameters; // their names, in order
    PathList variables;  // of the module, each filled from the tensor of its name
} CudaKernelSource;

// A CUDA C++ kernel under one config.
typedef struct {
    const CudaKernelSource *kernel;
    const char *name;    // with the values of its template arguments
    const char *defines; // lines to put before the source
    int block[3];
    int64_t shared_bytes; // dynamic
} CudaCall;

// One launch of a config, ready to compile and launch.
typedef struct {
    // `call.arguments` holds the shape's variables, the tunables and then `args`, so that it serves
    // `parameters_bind` and references too.
    KernelCall call;
    Arguments taken; // those of the arguments that the kernel has a parameter for
    CompilerKind compiler;
    const CudaCall *cuda; // for COMPILER_NVRTC
    int num_ctas;
    BuildOptions options; // num_warps, num_stages and max_registers
    int32_t grid[3];      // a side may be 0
    bool setup;           // it is not timed
    double flops;         // of all the steps; 0 when the spec does not say
    double bytes;
} Binding;

// The launches of a config, in order: setup steps, then at least one that is timed.
typedef struct {
    Binding *items;
    int count;
    Arguments shared; // without the steps' own arguments
} Bindings;

// Besides ERROR_INPUT, fails with ERROR_PRUNED or ERROR_COMPILE for an impossible launch.
MUST_CHECK bool case_bind_steps(const Case *tuned, Arena *arena, Arguments config,
                                Bindings *bindings, Error *error);
// The same for callers that handle only one launch: it refuses a spec with `steps`.
MUST_CHECK bool case_bind(const Case *tuned, Arena *arena, Arguments config, Binding *binding,
                          Error *error);

Hash binding_hash_arguments(const Binding *binding); // of `taken`

// The points of the space that meet `where`, in the order of the space.
typedef struct {
    const Space *space;
    ValueIndex *indices; // `count` rows of `space->tunable_count`
    int count;
    double total; // before `where`
} Points;

MUST_CHECK bool case_enumerate(const Case *tuned, Arena *arena, Points *points, Error *error);
Arguments points_config(const Points *points, int point, Arena *arena);
int points_find(const Points *points, Arguments config); // -1 if it is not among them
// The index of the value that a config gives a tunable; -1 if it gives none of them.
int tunable_find_value(const Tunable *tunable, Arguments config);

// The config of `strop run` and `strop compile`: each tunable's pinned or else first value,
// whatever `where` says.
Arguments case_first(const Case *tuned, Arena *arena);
