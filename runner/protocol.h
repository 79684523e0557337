// The messages between the runner's client and its children.
#pragma once

#include "base/wire.h"
#include "checker/reference/task.h"
#include "runner/runner.h"

// ---- To the runner. Each order gets one report.

typedef enum { ORDER_START, ORDER_OPEN, ORDER_VERIFY, ORDER_TIME, ORDER_COUNT } OrderKind;

// A candidate that the runner does not hold yet.
typedef struct {
    int number;
    const char *config; // as JSON
    const char *image;  // encoded; NULL for the interpreter target
    size_t image_bytes;
} Entrant;

typedef struct {
    Verdict verdict;
    const char *cause;
    const char *reason;
} Finding;

typedef struct {
    OrderKind kind;
    RunnerOptions options; // START
    const int *closed;     // cases to forget first
    int closed_count;
    int case_id;

    // OPEN
    const char *spec;      // from `case_encode`
    bool only_to_time;     // leave out the reference
    const char **evidence; // paths: the first choice, then those adopted since
    int evidence_count;
    const char *external; // a path, or NULL

    // VERIFY has one launch.
    Entrant *entrants;
    int entrant_count;
    const int *launches;
    int launch_count;
    const char *appeal; // the path of the candidate's own evidence, or NULL
    Finding mismatch;   // if its reason is set, the candidate need not be launched again
} Order;

typedef enum {
    REPORT_DONE,
    REPORT_FAILED,   // `error`, which is no candidate's fault
    REPORT_EVICTED,  // the case has to be opened again
    REPORT_FINDING,  // `finding` on `candidate` is final
    REPORT_MISMATCH, // `finding` is provisional, and needs the candidate's own evidence
    REPORT_ADOPTED,  // that evidence has joined the reference
} ReportKind;

typedef struct {
    ReportKind kind;
    Error error;
    bool plain_failed; // the error came from a plain build
    bool device_lost;
    DeviceProperties device; // START
    Target target;
    int candidate;
    Finding finding;
    double *times_us;
    int time_count;
    const char *timer;
    bool has_health;
    DeviceHealth health;
    double counters[COUNTER_COUNT]; // COUNT, unless `error` says why there are none
} Report;

void order_transfer(Wire *wire, Order *order);
void report_transfer(Wire *wire, Report *report);
