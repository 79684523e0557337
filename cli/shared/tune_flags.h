// What `tune` and `submit` share: the flags that say how to tune.
#pragma once

#include "cli/shared/timing_flags.h"
#include "cli/shared/tune_session.h"

typedef struct {
    TuneSession session;
    TimingFlags timing;
    int search;
    const char *budget;
} TuneFlags;

TuneFlags tune_flags_defaults(void);

#define TUNE_FLAGS(tuning)                                                                   \
    {"out", "FILE", "add the results to this file (default: strop-results.json)",            \
     .text = &(tuning)->session.out},                                                        \
        {"out-dir", "FOLDER",                                                                \
         "keep a winners file per GPU model here, and redo only what changed",               \
         .text = &(tuning)->session.out_dir},                                                \
        {"max-variants", "N", "let at most N configs win among the shapes of a spec",        \
         .count = &(tuning)->session.options.max_variants},                                  \
        SESSION_RUNNER_FLAGS(&(tuning)->session), FLAGS_TIMING(&(tuning)->timing),           \
        {"replace", NULL, "let the winner under --config replace a recorded one",            \
         .on = &(tuning)->session.replace},                                                  \
        {"search", NULL, "default: exhaustive up to 1,000 configs, else model",              \
         .choice = &(tuning)->search, .choices = "exhaustive|random|model"},                 \
        {"budget", "N|TIME", "for each case: candidates (200) or time (30s, 5m, 1h)",        \
         .text = &(tuning)->budget},                                                         \
        {"deterministic", NULL, "let only configs win that give the same bits on every run", \
         .on = &(tuning)->session.options.deterministic},                                    \
        {"rounds", "N", "time every candidate N times instead of racing them",               \
         .count = &(tuning)->session.options.rounds},                                        \
        SESSION_COMPILER_FLAGS(&(tuning)->session)

// Checks the flags and completes the session. Returns an exit status.
int tune_flags_settle(const Invocation *invocation, TuneFlags *tuning);
