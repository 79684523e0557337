// The runner, as the coordinator sees it: a queue of requests, and a stream of events.
//
// Behind it, one child process holds the device and others make references. No call waits for
// them. Poll `runner_descriptor` for reading, and call `runner_next` until it returns false, both
// when the descriptor is ready and after making requests. A child that dies or passes a deadline
// costs the one candidate that it was running; it is replaced, and its cases are opened again.
//
// Without a reference in the spec, a verdict depends on the other configs. When a candidate shows
// that the reference left elements unwritten, or that valid configs disagree, RUNNER_REVISED voids
// the case's verdicts so far. So a case is final only once every candidate has been answered since
// the last revision.
#pragma once

#include "launcher/device.h"
#include "results/status.h"
#include "spec/case.h"

typedef struct Runner Runner;

typedef struct {
    bool target_given; // otherwise cuda if there is a GPU, else cpu
    TargetKind target;
    int device_index;
    int architecture; // if not 0: build PTX for this older architecture, for the driver to compile
    double timeout;   // seconds for one launch; 0 for the default, 10
    bool warm_cache;
    bool graph; // a sample is many launches in a CUDA graph, on rotating copies of the tensors
    int jobs;   // references made at once; 0 for one per core
} RunnerOptions;

// How long the launches of a graph are to take together, where they are brief enough.
enum { GRAPH_SAMPLE_US = 1000 };

typedef enum {
    RUNNER_STARTED, // once, first: `device` and `target`, valid as long as the runner
    RUNNER_FAILED,  // the runner is unusable: `error`
    // `reference`. It comes before the case's first verdict, and again after each revision.
    RUNNER_CASE_READY,
    RUNNER_CASE_FAILED, // `error`; the case is closed, and its requests are dropped
    // One for each `runner_verify`. One also comes unasked, instead of RUNNER_TIMED, when a
    // candidate fails while it is timed: `abandons_batch` is then set.
    RUNNER_VERDICT,
    RUNNER_THOROUGH_VERDICT, // one for each `runner_verify_thoroughly`, with `notes`
    RUNNER_TIMED,            // `times_us`, one for each launch of the batch; NAN for a lost sample
    // Every OK, WRONG and DISPUTED of the case so far is void, in a journal too: verify them again.
    // Requests that are still unanswered stay queued, batches included, and times stay valid.
    RUNNER_REVISED,
} RunnerEventKind;

typedef struct {
    const char *kind; // "interpreter", "device", "c", "python", "files", or "none": no config runs
    bool has_config;  // whose results or bounds are used
    Arguments config;
    // The largest error that passes, as a share of the output's typical magnitude; 0 if exact.
    double resolution;
    const char *note; // for the user, a line each: what makes the check weaker than usual; or NULL
} ReferenceSummary;

typedef struct {
    bool known;
    Hash hash;           // of the outputs after a launch on the spec's inputs
    char why_varies[96]; // empty if every launch gives the same
} OutputBits;

// What it points to is valid until the next call of `runner_next`, unless said otherwise.
typedef struct {
    RunnerEventKind kind;
    int case_id;
    const DeviceProperties *device;
    const Target *target;
    const Error *error;
    ReferenceSummary reference;

    int candidate;
    Status status;
    const char *cause;    // a few words to group by; NULL for STATUS_OK
    const char *reason;   // the details; NULL for STATUS_OK
    const char *mismatch; // for STATUS_WRONG, `reason` without what interpreting the config showed
    bool abandons_batch;
    OutputBits bits;
    const char *notes; // for the user, each ending in a newline; or NULL

    const double *times_us;
    int time_count;
    const char *timer;          // as `device_timer` names it, or "interpreter"
    const DeviceHealth *health; // as the batch ended; NULL when unknown
    const double *counters;     // COUNTER_COUNT of them
} RunnerEvent;

MUST_CHECK Runner *runner_start(const RunnerOptions *options, Error *error);
void runner_stop(Runner *runner); // kills the children; accepts NULL
int runner_descriptor(const Runner *runner);
bool runner_next(Runner *runner, RunnerEvent *event);
// Asks a runner process of its own, and waits, so that the caller never loads the driver.
bool runner_finds_gpu(void);

enum { MAX_REFERENCE_CONFIGS = 1000 };

// Starts on a case's reference and returns the case's id. Open cases as early as you can, even
// before RUNNER_STARTED: references are made in parallel, and device memory is held only while it
// is to spare. `configs` are those that the reference may be chosen from, in order of preference
// (no more than that count): when resuming, put the last RUNNER_CASE_READY's config first. They are
// copied; the case must live until it is closed.
int runner_open(Runner *runner, const Case *tuned, const Arguments *configs, int config_count);
// Drops the case's unanswered requests.
void runner_close(Runner *runner, int case_id);

// `candidate` is any number of the caller's from 0 up. The config and the image are copied. The
// image is NULL for the interpreter target. It may be called before RUNNER_CASE_READY.
void runner_verify(Runner *runner, int case_id, int candidate, Arguments config,
                   const KernelImage *image);
// Makes a candidate that an earlier run verified available to `runner_time`. No event follows.
void runner_admit(Runner *runner, int case_id, int candidate, Arguments config,
                  const KernelImage *image);

// Call it right after one of those two, for a candidate that belongs to another case, such as a
// later version of the spec. It then has its own grid and arguments, on this case's tensors: see
// runner/guest.h. A mismatch is not diagnosed. It may be timed only if the two have the same
// inputs.
void runner_make_guest(Runner *runner, int case_id, int candidate, const Case *own);

typedef struct {
    bool exhaustive; // no winner waits for it, so it may take longer
    // The case that the image was built from, if it is not the one that it runs in. Its source is
    // then held to that of the reference, whatever kind the spec names.
    const Case *source;
    const Arguments *source_config; // the config without its schedule, if it has one
} ThoroughOptions;

// The thorough check of a candidate that has been verified or admitted: its image runs on a second
// distribution of inputs, and its source goes through checker/thorough/. STATUS_DISPUTED means that
// it and the default reference disagree, so that no config of the case can be trusted.
void runner_verify_thoroughly(Runner *runner, int case_id, int candidate, ThoroughOptions options);
// Starts now on the part of that check which needs no image.
void runner_check_source_ahead(Runner *runner, int case_id, Arguments config);

// Takes one sample for each entry, in this order. A case has one batch out at a time. On the CPU it
// waits until no reference is being made; keeping the compilers quiet is the caller's part.
void runner_time(Runner *runner, int case_id, const int *candidates, int count);
// A batch that reads hardware counters instead: its RUNNER_TIMED has `counters`, or else `error`.
void runner_count(Runner *runner, int case_id, int candidate);

// From here on, each verdict of STATUS_OK in the case comes with `bits`.
void runner_want_bits(Runner *runner, int case_id);

// Puts the case's requests before those of others. Meant for a case near its end: each answer
// there leads to another request, and waiting in the queue each time would idle the compilers.
void runner_hurry(Runner *runner, int case_id);

// Ends the process that holds the device, so that the next batch is timed in a fresh one. Cases and
// candidates are kept. Call it when no request is unanswered.
void runner_refresh(Runner *runner);

// For a runner that is idle between tunes: has it open the device, free the memory of closed cases
// and start reference processes, now rather than with the next request. No event follows.
void runner_prepare(Runner *runner);
bool runner_is_idle(const Runner *runner);

// The body of the hidden command `strop _runner`.
MUST_CHECK bool runner_serve(const char *progress_path, Error *error);
