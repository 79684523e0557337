// The state of the runner's client, shared by its three parts: client.c takes requests and hands
// out events, orders.c drives the runner process, and tasks.c the reference processes.
//
// The client keeps all that is needed to start over: images, and reference data in shared files.
// The runner process is only a cache of them, so losing it costs the time to load them again.
#pragma once

#include "base/child.h"
#include "runner/protocol.h"

// Deaths of a child that nobody can be blamed for, before the work at hand is given up.
enum { MAX_DEATHS = 3 };

typedef struct {
    EncodedCandidate encoded_candidate;
    int loaded_in; // the case's `opening` when the runner was given it
} ClientCandidate;

typedef enum { DIAGNOSIS_NONE, DIAGNOSIS_WAITING, DIAGNOSIS_READY } DiagnosisState;

// A candidate to verify. One that mismatches appeals: its own source is interpreted, and it comes
// back with that reference data.
typedef struct Verification {
    int64_t sequence;
    int candidate;
    int deaths; // of the runner, with nobody to blame
    DiagnosisState diagnosis;
    SharedFile reference_data;
    TaskReply task_reply; // that came with the reference data
    Verdict mismatch;
    int mismatch_revision;
    struct Verification *next;
} Verification;

typedef struct {
    int64_t sequence; // 0 when there is none
    int *launches;    // from malloc
    int count;
    bool counters; // instead of times
    int deaths;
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

    int awaited;                     // pieces of reference data, before it can be opened
    LIST(SharedFile) reference_data; // the first choice, then those adopted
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
    int deaths;
    LIST(ClientCandidate) candidates; // by number
    Verification *first, *last, *spare;
    Batch batch;
} ClientCase;

// Work for a reference process.
typedef struct ReferenceProcess {
    ClientCase *owner;
    TaskKind kind;
    Verification *diagnosis; // or NULL, for the case's own reference data
    Error last_failure;
    int deaths;
    Child child;
    struct ReferenceProcess *next;
} ReferenceProcess;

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
    Verification *active_verification;
    LIST(int) closed; // cases that the runner has yet to hear of

    ReferenceProcess *jobs; // in order, running or not

    Arena event_arena;
    LIST(RunnerEvent) queue;
    int delivered;
};

// These copy what the event points to, where that is not the runner's own.
void client_emit_verdict(Runner *runner, const ClientCase *owner, int candidate, Verdict verdict,
                         bool abandons_batch);
RunnerEvent *client_emit(Runner *runner, RunnerEventKind kind, int case_id);
void client_fail(Runner *runner, const Error *error);
void client_fail_case(Runner *runner, ClientCase *owner, const Error *error); // closes it

// Starts one of this program's hidden commands, whose replies then wake `runner_descriptor`.
MUST_CHECK bool client_start_child(Runner *runner, Child *child, const char *command,
                                   const char *const *environment, Error *error);

// Gives the request its verdict, and ends it.
void client_answer(Runner *runner, ClientCase *owner, Verification *verification, Verdict verdict);
// Ends a diagnosis that brought no reference data.
void client_end_diagnosis(Runner *runner, ClientCase *owner, Verification *verification,
                          const Error *why);
// Takes the config and the figures of the reference data that the reply came with.
void client_summarise(ClientCase *owner, const char *config, const TaskReply *task_reply);

void requests_start(Runner *runner);
void requests_advance(Runner *runner);

void tasks_add(Runner *runner, ClientCase *owner, TaskKind kind, Verification *diagnosis);
void tasks_cancel(Runner *runner, const ClientCase *owner);
void tasks_advance(Runner *runner);
// Makes the case's first reference data again, after its plain build went wrong.
void tasks_replace_plain(Runner *runner, ClientCase *owner, const Error *why);
