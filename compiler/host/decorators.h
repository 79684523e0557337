// What @triton.autotune and @triton.heuristics say about a kernel.
//
// A launch is described by Arguments that may hold more than the kernel's parameters. Results are
// allocated in the arena that is passed. Failures are ERROR_INPUT.
#pragma once

#include "compiler/host/signature.h"

typedef struct {
    const char *name;
    bool sees_config; // it lies inside the autotuner, so it runs after a config is chosen
} PyHeuristic;

// Keeps the kernel's modules between calls. One thread uses it at a time.
typedef struct {
    PySignature signature;
    bool has_autotune;
    LIST(PyHeuristic) heuristics; // in the order in which they run
    PyStrings zeroed;             // reset_to_zero
    PyStrings notes;              // sentences that name what cannot be honoured
    struct PyDecoratedState *state;
} PyDecorated;

// `environment` must outlive the result.
MUST_CHECK PyDecorated *py_decorated_open(const char *path, const char *name,
                                          const PyEnvironment *environment, Error *error);
void py_decorated_close(PyDecorated *decorated);

// Whether a file that was read for the decorators holds this word.
bool py_decorated_mentions(const PyDecorated *decorated, const char *word);
// As `py_library_warnings`, for those files.
void py_decorated_warnings(const PyDecorated *decorated, Arena *arena, PyStrings *warnings);

typedef struct {
    LIST(Arguments) configs;
    Arguments fills;  // tensors that a pre_hook sets to a constant, with that constant
    bool sets_blocks; // a pre_hook sets the block shape of a descriptor
    PyStrings notes;  // sentences that name what cannot be honoured
} PyPlan;

// The autotuner's configs as they are written.
MUST_CHECK bool py_decorated_configs(PyDecorated *decorated, Arena *arena, PyPlan *plan,
                                     Error *error);
// The configs for one launch, after prune_configs_by if `prunes`, and what their hooks do. A rule
// or hook that cannot be evaluated is left out, with a note.
MUST_CHECK bool py_decorated_plan(PyDecorated *decorated, Arena *arena, Arguments launch,
                                  bool prunes, PyPlan *plan, Error *error);

// For these two, `launch` includes the config.
MUST_CHECK bool py_decorated_heuristic(PyDecorated *decorated, Arena *arena, int index,
                                       Arguments launch, Argument *value, Error *error);
// Descriptors by name, each with the tuple that the config's pre_hook makes its block shape.
MUST_CHECK bool py_decorated_blocks(PyDecorated *decorated, Arena *arena, Arguments launch,
                                    Arguments *blocks, Error *error);
