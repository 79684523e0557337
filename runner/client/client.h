// The state of the runner's client, shared by its three parts: client.c takes requests and hands
// out events, orders.c drives the runner process, and tasks.c the reference processes.
//
// The client keeps all that is needed to start over: images, and evidence in shared files. The
// runner process is only a cache of them, so losing it costs the time to load them again.
#pragma once

#include "base/child.h"
#include "runner/protocol.h"

// Deaths of a child that nobody can be blamed for, before the work at hand is given up.
enum { MAX_LOSSES = 3 };

typedef struct {
    Entrant entrant;
    int loaded_in; // the case's `opening` when the runner was given it
} ClientCandidate;

typedef enum { APPEAL_NONE, APPEAL_WAITING, APPEAL_READY } AppealState;

// A candidate to verify. One that mismatches appeals: its own source is interpreted, and it comes
// back with that evidence.
typedef struct Request {
    int64_t sequence;
    int candidate;
    int losses; // of the runner, with nobody to blame
    AppealState appeal;
    SharedFile evidence;
    Remark remark; // that came with the evidence
    Finding mismatch;
    int mismatch_revision;
    struct Request *next;
} Request;

typedef struct {
    int64_t sequence; // 0 when there is none
    int *launches;    // from malloc
    int count;
    bool counters; // instead of times
    int losses;
} Batch;

typedef struct {
    const char *config; // as JSON
    bool out;           // it is not to be the reference
    const char *fault;  // what the interpreter caught it doing
} ClientConfig;

typedef struct {
    Arena arena;
    int id;
    const Case *tuned;
    const char *spec; // encoded
    ClientConfig *configs;
    int config_count;
    const char *folder; // of an external reference, while it runs

    int awaited;               // pieces of evidence, before it can be opened
    LIST(SharedFile) evidence; // the first choice, then those adopted
    SharedFile external;
    int chosen; // the config of the first choice
    int plain_failures;
    ReferenceSummary summary; // without its config
    const char *reference_config;
    bool announced;
    bool hurries;
    int revision;
    const char *dispute;

    bool open;          // in the runner, unless it has been evicted
    bool has_reference; // there too; timing needs none
    int opening;        // counts the times that it was opened
    int losses;
    LIST(ClientCandidate) candidates; // by number
    Request *first, *last, *spare;
    Batch batch;
} ClientCase;

// Work for a reference process.
typedef struct Job {
    ClientCase *owner;
    TaskKind kind;
    Request *appeal; // or NULL, for the case's own evidence
    Error last_failure;
    int losses;
    Child child;
    struct Job *next;
} Job;

typedef enum {
    RUNNER_IDLE,
    RUNNER_STARTING,
    RUNNER_OPENING,
    RUNNER_VERIFYING,
    RUNNER_TIMING
} Activity;

struct Runner {
    Arena arena;
    RunnerOptions options;
    int events, ticker; // an epoll set, and the timer in it that has deadlines checked
    bool ticking;
    bool started, failed;
    int failed_starts;
    DeviceProperties device;
    Target target;
    int64_t sequence;
    LIST(ClientCase *) cases; // by id; NULL once closed
    LIST(ClientCase *) live;  // those not closed, in any order

    Child child;
    Activity activity;
    int active_case;
    Request *active_request;
    LIST(int) closed; // cases that the runner has yet to hear of

    Job *jobs; // in order, running or not

    Arena event_arena;
    LIST(RunnerEvent) queue;
    int delivered;
};

// These copy what the event points to, where that is not the runner's own.
void client_emit_verdict(Runner *runner, const ClientCase *owner, int candidate, Finding finding,
                         bool abandons_batch);
RunnerEvent *client_emit(Runner *runner, RunnerEventKind kind, int case_id);
void client_fail(Runner *runner, const Error *error);
void client_fail_case(Runner *runner, ClientCase *owner, const Error *error); // closes it

// Gives the request its verdict, and ends it.
void client_answer(Runner *runner, ClientCase *owner, Request *request, Finding finding);
// Ends an appeal that brought no evidence.
void client_dismiss_appeal(Runner *runner, ClientCase *owner, Request *request, const Error *why);
// Takes the config and the figures of the evidence that the remark came with.
void client_summarise(ClientCase *owner, const char *config, const Remark *remark);

void orders_start(Runner *runner);
void orders_advance(Runner *runner);

void tasks_add(Runner *runner, ClientCase *owner, TaskKind kind, Request *appeal);
void tasks_cancel(Runner *runner, const ClientCase *owner);
void tasks_advance(Runner *runner);
// Makes the case's first evidence again, after its plain build went wrong.
void tasks_replace_plain(Runner *runner, ClientCase *owner, const Error *why);
