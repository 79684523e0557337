// The coordinator: specs in, runs out, in the form of the results file.
//
//     propose -> lower -> build -> verify -> screen -> race the finalists
//                `-- workers --'   `------------- runner ---------------'
//
// It neither compiles nor launches anything itself. It is one loop that waits for its children and
// moves several cases forward at once, so that the cores and the device are never idle together.
#pragma once

#include "builder/service.h"
#include "results/run.h"
#include "runner/runner.h"
#include "tuner/search/search.h"

// Of a candidate that is pruned because its build was deferred.
#define CAUSE_DEFERRED "still compiling"

typedef enum { TUNE_TIME, TUNE_VERIFY, TUNE_COMPILE } TuneDepth;

// Totals so far. Times are in seconds.
typedef struct {
    int cases, cases_done;
    int candidates, candidates_done; // the first is an estimate until every case has started
    int unchanged;                   // cases whose earlier run was kept
    int verified, recalled;          // verdicts given, and taken from a journal
    int screened;                    // candidates timed for the first time
    int samples;
    double start_up, elapsed;
    double kernels; // the sum of the samples
    BuildTotals builds;
} TuneProgress;

// When each stage of a case ended, in seconds from the start; 0 if it was not needed.
typedef struct {
    double started, reference, compiled, verified, finished;
} TuneTimeline;

// Any of them may be NULL.
typedef struct {
    void *context;
    void (*started)(void *context, const Target *target, const char *device_name);
    void (*progressed)(void *context, const TuneProgress *progress);
    // Once for each case. `error` is set, and `run` is NULL, if it could not be tuned at all.
    void (*finished)(void *context, Run *run, const TuneTimeline *timeline, const Error *error);
    // Before `finished`, for each candidate that is ok.
    void (*passed)(void *context, Arguments config, const KernelImage *image);
    // Before `finished`, if the reference could miss an error: a line for each way.
    void (*doubted)(void *context, const char *weaknesses);
    void (*warned)(void *context, const char *warning);
} TuneObserver;

// Children that the caller keeps from one tune to the next.
typedef struct {
    Runner *runner; // it has started, and has no case open
    const DeviceProperties *device;
    const Target *target;
    KeptService builds;
} TuneChildren;

// Zero selects each default.
typedef struct {
    TuneDepth depth;
    RunnerOptions runner;
    const int *devices; // GPUs of one model, a runner for each; NULL for that of `runner`
    int device_count;
    bool all_devices;
    const Target *target; // for TUNE_COMPILE, which starts no runner, and for `is_awaited`
    BuildSettings builds;
    bool search_given;
    SearchOptions search; // per case; the seed is the spec's
    int rounds;           // times every candidate this often instead of racing them
    bool fresh;           // ignores the journals
    bool deterministic;   // only configs with the same bits on every run may win
    int shard, shard_count;
    RunStore *store;   // takes the new runs; it has no default
    Runs earlier_runs; // their winners are the incumbents, and guide searches
    // Gives each run a fingerprint, and keeps an earlier run that still holds instead of tuning.
    bool keeps_unchanged;
    int max_variants;    // the most configs that may win among the cases of one spec
    int stop_descriptor; // if not 0, the tune ends early once this is readable
    // A program waits, so no check is exhaustive, and idle cores work ahead: see awaited.c.
    bool is_awaited;
    // It will ask again, so it may get a winner while the slowest builds go on in `children`.
    bool may_defer;
    TuneChildren *children; // NULL starts and ends its own
    TuneObserver observer;
} TuneOptions;

typedef struct {
    Runs runs; // of the finished cases, in the order of the specs
    TuneProgress progress;
    bool stopped;
} TuneOutcome;

// Fails if any case could not be tuned at all; a case without a winner is no failure. `outcome` is
// filled either way.
MUST_CHECK bool tune(Spec *const *specs, int spec_count, const TuneOptions *options,
                     TuneOutcome *outcome, Error *error);
