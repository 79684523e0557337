// The state of the runner's client, shared by its parts: client.c takes requests and hands out
// events, requests.c drives the runner process, tasks.c the reference processes, and thorough.c
// joins both for the thorough check.
//
// The client keeps all that is needed to start over: images, and reference data in shared files.
// The runner process is only a cache of them, so losing it costs the time to load them again.
#pragma once

#include "base/child.h"
#include "runner/protocol.h"

// How often a child may die with no candidate or config at fault, before its work is given up.
enum { MAX_DEATHS = 3 };

typedef struct {
    EncodedCandidate encoded;
    int loaded_in; // the case's `open_count` when the runner was last sent it
} ClientCandidate;

typedef enum { DIAGNOSIS_NONE, DIAGNOSIS_WAITING, DIAGNOSIS_READY } DiagnosisState;

// A candidate to verify. After a mismatch it is diagnosed: a reference process interprets its own
// config, and the runner compares that reference data with the case's.
typedef struct Verification {
    int64_t sequence;
    int candidate;
    int deaths; // of the runner, with no candidate at fault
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
    bool excluded;      // from being the reference
    const Error *fault; // what the interpreter caught it doing
} ClientConfig;

// The part of the thorough check that needs no image, and so is shared by a config's schedules.
typedef struct SourceTask {
    const char *spec, *config, *reference_config; // encoded; the last may be NULL
    bool exhaustive;
    bool answered;
    Verdict verdict;
    const char *notes;
    struct SourceTask *next;
} SourceTask;

typedef struct ThoroughCheck {
    int candidate;
    SourceTask wanted;
    const SourceTask *source; // NULL until the check has started
    bool awaits_device;
    Verdict device_verdict;
    Text notes;
    struct ThoroughCheck *next;
} ThoroughCheck;

// A case's second distribution is a case of its own, whose events only thorough.c sees.
typedef struct {
    bool tried;
    int case_id;             // -1 if there is none
    int revision;            // of the first case's reference, when it was opened
    const char *failure;     // why it cannot be used, or NULL
    const char *why_partial; // why it keeps some inputs as they are, or NULL
} SecondInputs;

typedef struct {
    Arena arena;
    int id;
    const Case *tuned;
    const char *spec; // encoded
    ClientConfig *configs;
    int config_count;
    const char *folder; // of an external reference, while it runs

    int pending_tasks;               // that must end before the runner can open it
    LIST(SharedFile) reference_data; // the first choice, then those adopted
    SharedFile external;
    Hash external_outputs;
    int chosen;               // the config of the first choice
    int plain_failures;       // plain builds that went wrong on the device
    ReferenceSummary summary; // without its config
    const char *reference_config;
    TaskReply task_reply; // that came with the latest reference data
    Power power;
    bool announced; // with RUNNER_CASE_READY
    bool wants_bits;
    bool hurries;        // see `runner_hurry`
    int revision;        // counts the times that the reference was extended
    const char *dispute; // how two valid configs disagree, or NULL

    bool open;          // in the runner, unless it has been evicted
    bool has_reference; // the runner has loaded its reference, which timing does not need
    int open_count;
    int deaths;
    LIST(ClientCandidate) candidates; // by number
    Verification *first, *last;       // the queue
    Verification *spare;              // a free list
    Batch batch;

    ThoroughCheck *thorough_checks;
    SourceTask *source_tasks;
    SecondInputs second;
    Redraw redraw; // not zeroed if it is another case's second distribution
    const char
        *borrowed_plain; // the path of that case's plain build, which goes before its own data
} ClientCase;

// A task, and once it has started, the process that does it.
typedef struct ReferenceProcess {
    ClientCase *owner;
    TaskKind kind;
    Verification *diagnosis; // or NULL, for the case's own reference data
    SourceTask *thorough;    // for TASK_THOROUGH
    Error last_failure;
    int deaths;
    Child child;
    struct ReferenceProcess *next;
} ReferenceProcess;

typedef enum {
    RUNNER_IDLE,
    RUNNER_STARTING,
    RUNNER_PREPARING,
    RUNNER_OPENING,
    RUNNER_VERIFYING,
    RUNNER_TIMING
} Activity;

struct Runner {
    Arena arena;
    RunnerOptions options;
    int events, ticker; // an epoll set, and a timer in it that wakes the caller to check deadlines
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
    LIST(int) closed; // since the last request, which will tell the runner

    ReferenceProcess *tasks; // oldest first, running or not
    Child spares[3];         // reference processes that have started ahead of their tasks

    Arena event_arena;
    LIST(RunnerEvent) queue;
    int delivered;
};

// These queue an event, with copies of the verdict's strings and of the error.
void client_emit_verdict(Runner *runner, const ClientCase *owner, int candidate, Verdict verdict,
                         bool abandons_batch);
RunnerEvent *client_emit(Runner *runner, RunnerEventKind kind, int case_id);
void client_fail(Runner *runner, const Error *error);
void client_fail_case(Runner *runner, ClientCase *owner, const Error *error); // closes it

// Lets the child's replies wake `runner_descriptor`, or else stops it.
MUST_CHECK bool client_watch_child(Runner *runner, Child *child, Error *error);

// Emits the verdict, and takes the verification off the queue.
void client_end_verification(Runner *runner, ClientCase *owner, Verification *verification,
                             Verdict verdict);
// Ends a verification whose config could not be interpreted for its diagnosis.
void client_end_diagnosis(Runner *runner, ClientCase *owner, Verification *verification,
                          const Error *why);
// Updates the case's summary for reference data that `config` gave.
void client_summarise(ClientCase *owner, const char *config, const TaskReply *task_reply);

// What makes the case's check weaker than usual, a line each; NULL if nothing does.
const char *client_describe_weaknesses(Arena *arena, const ClientCase *owner);

// A case without tasks, which shares `tuned`.
ClientCase *client_add_case(Runner *runner, const Case *tuned, int config_count);
void client_start_tasks(Runner *runner, ClientCase *owner);
void client_queue_verification(Runner *runner, ClientCase *owner, int candidate);

// The case's task that is like `wanted`, which is started if there is none.
const SourceTask *thorough_seek_source(Runner *runner, ClientCase *owner, SourceTask wanted);
// True if it took an event or made a request, so that the other parts have more to do.
bool thorough_advance(Runner *runner);
void thorough_take_source(ClientCase *owner, SourceTask *source, Verdict verdict,
                          const char *notes);

void requests_start(Runner *runner);
void requests_advance(Runner *runner);

void tasks_add(Runner *runner, ClientCase *owner, TaskKind kind, Verification *diagnosis);
void tasks_add_thorough(Runner *runner, ClientCase *owner, SourceTask *source);
void tasks_start_spares(Runner *runner);
void tasks_cancel(Runner *runner, const ClientCase *owner);
void tasks_advance(Runner *runner);
// Makes the case's first reference data again, after its plain build went wrong.
void tasks_replace_plain(Runner *runner, ClientCase *owner, const Error *why);
