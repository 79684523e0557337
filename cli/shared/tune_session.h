// What `tune`, `check` and `compile --all` share: their flags, and a tune with its output.
#pragma once

#include "cli/shared/command.h"
#include "cli/shared/specs.h"
#include "tuner/tune.h"

typedef struct TuneSession {
    SpecOverrides overrides;
    TuneOptions options;
    int target;
    const char *architecture;
    const char *shard;
    const char *devices;
    const char *out;     // NULL writes no results
    const char *out_dir; // of winners files, or NULL
    bool replace;        // a run with --config counts as a whole tune
    bool profile;
    // If set, takes the place of `session_tune` once the specs are loaded.
    int (*body)(Invocation *invocation, struct TuneSession *session, Specs specs);
} TuneSession;

#define SESSION_COMPILER_FLAGS(session)                                                \
    FLAG_SHAPE(&(session)->overrides), FLAG_CONFIG(&(session)->overrides),             \
        FLAG_COMPILER(&(session)->overrides), FLAGS_BUILD(&(session)->options.builds), \
        {"shard", "I/N", "do only part I, from 0, of N parts of the cases",            \
         .text = &(session)->shard},                                                   \
    {                                                                                  \
        "profile", NULL, "show where the time went", .on = &(session)->profile         \
    }

#define SESSION_RUNNER_FLAGS(session)                                                  \
    FLAG_TARGET(&(session)->target), FLAG_TIMEOUT(&(session)->options.runner.timeout), \
        FLAG_SEED(&(session)->overrides),                                              \
        {"devices", "0,1|all", "spread the cases over these GPUs, of one model",       \
         .text = &(session)->devices},                                                 \
        {"arch", "sm_80", "build PTX for an older architecture than the GPU's",        \
         .text = &(session)->architecture},                                            \
    {                                                                                  \
        "fresh", NULL, "verify and time again what the journal already holds",         \
            .on = &(session)->options.fresh                                            \
    }

// Turns the flags into `options`.
MUST_CHECK bool session_settle(Arena *arena, TuneSession *session, Error *error);

// Those of --out, then those of --out-dir. Fails now if either could not be written.
MUST_CHECK bool session_read_earlier_runs(const TuneSession *session, RunStore *store, Runs *runs,
                                          Error *error);

// Tunes the specs that the operands name, a folder standing for those in it. `passes` says whether
// a run leaves the exit status at 0.
int session_run(Invocation *invocation, TuneSession *session, bool (*passes)(const Run *run));

// Tunes, prints and saves. Returns an exit status.
int session_tune(Invocation *invocation, TuneSession *session, Specs specs,
                 bool (*passes)(const Run *run));
// Says that a signal has stopped a tune, and returns the exit status.
int session_stopped(const TuneSession *session);

// Whether every candidate is `ok` or `pruned`.
bool session_all_sound(const Run *run);
