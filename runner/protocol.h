// The messages between the client and the runner process. Each request gets one reply.
#pragma once

#include "base/wire.h"
#include "checker/reference/task.h"
#include "runner/power.h"
#include "runner/runner.h"

typedef enum {
    REQUEST_START,
    REQUEST_PREPARE, // only opens the device, and forgets the cases in `closed`
    REQUEST_OPEN,
    REQUEST_VERIFY,
    REQUEST_TIME,
    REQUEST_COUNT
} RequestKind;

// A candidate that the runner does not hold yet.
typedef struct {
    int number;
    const char *config; // as JSON
    const char *image;  // encoded; NULL for the interpreter target
    size_t image_bytes;
    const char *own_case; // of a guest, from `case_encode`; else NULL
} EncodedCandidate;

typedef struct {
    RequestKind kind;
    RunnerOptions options; // START
    const int *closed;     // cases to forget first
    int closed_count;
    int case_id;

    // OPEN
    const char *spec;            // from `case_encode`
    bool only_to_time;           // leave out the reference
    const char **reference_data; // paths: the first choice, then those adopted since
    int reference_data_count;
    const char *external; // a path, or NULL
    Redraw redraw;
    bool computes; // see KernelUses

    // VERIFY has one launch.
    EncodedCandidate *new_candidates;
    int new_candidate_count;
    const int *launches;
    int launch_count;
    bool wants_bits;
    const char *diagnosis; // the path of the candidate's own reference data, or NULL
    Verdict mismatch;      // if its reason is set, the candidate need not be launched again
} Request;

typedef enum {
    REPLY_DONE,
    REPLY_FAILED,   // `error`, which is no candidate's fault
    REPLY_EVICTED,  // the case has to be opened again
    REPLY_VERDICT,  // `verdict` on `candidate` is final
    REPLY_MISMATCH, // `verdict` is provisional, and needs the candidate's own reference data
    REPLY_ADOPTED,  // that reference data was merged into the reference
} ReplyKind;

typedef struct {
    ReplyKind kind;
    Error error;
    bool plain_failed; // the error came from a plain build
    bool device_lost;
    DeviceProperties device; // START
    Target target;
    Power power; // OPEN, and REPLY_ADOPTED
    int candidate;
    Verdict verdict;
    OutputBits bits;
    double *times_us;
    int time_count;
    const char *timer;
    bool has_health;
    DeviceHealth health;
    double counters[COUNTER_COUNT]; // COUNT, unless `error` says why there are none
} Reply;

WireTransfer request_transfer, reply_transfer;
