// What the parts of the coordinator share.
//
// A *candidate* is a point of a case's space. Candidates that launch the same code on the same
// arguments share an *evaluation*, which is verified and timed once. Evaluations with the same IR
// and options share a *build*, across cases too.
#pragma once

#include "tuner/journal.h"
#include "tuner/run_site.h"
#include "tuner/search/race.h"
#include "tuner/tune.h"

typedef struct Coordinator Coordinator;
typedef struct CaseTuning CaseTuning;
typedef struct Evaluation Evaluation;

typedef enum {
    EVALUATION_BUILDING,
    EVALUATION_UNCOMPARED, // an alternative schedule, which may give the same code as another
    EVALUATION_HELD,       // until we know whether the journal's reference still holds
    EVALUATION_VERIFYING,
    EVALUATION_SETTLED,
} EvaluationState;

typedef enum { THOROUGH_NOT_ASKED, THOROUGH_ASKED, THOROUGH_PASSED } ThoroughProgress;

struct Evaluation {
    CaseTuning *tuning;
    int id;
    Hash key;
    Arguments config; // of its first candidate
    Build *build;     // NULL if it could not be lowered
    double flops, bytes, programs;
    EvaluationState state;
    Verdict verdict;
    OutputBits bits; // under --deterministic
    bool ran;        // the verdict is the runner's, now or in the journal
    bool admitted;   // the runner has its image
    ThoroughProgress thorough;
    const char *thorough_notes; // each ending in a newline; or NULL
    bool is_alternative;
    bool is_late;               // the case goes on while it is being built
    bool has_schedules_ahead;   // their builds were started before any was asked for
    unsigned guessed_schedules; // likewise, a bit for each
    bool has_source_ahead;      // likewise, the check of its source
    bool incumbent;
    double screened_us; // 0 until it is timed
    bool has_standing;
    RaceStanding standing;
    const char *reproducer;
};

typedef struct Candidate {
    int point;
    Arguments config;
    Evaluation *evaluation;   // NULL until it is lowered
    struct Candidate *parent; // of an alternative: the finalist that it builds under `schedule`
    Schedule schedule;
} Candidate;

typedef LIST(Evaluation *) Evaluations;

// A verdict holds only against one reference, so it is journalled under the reference's `key`: the
// key that the reference's config has as an evaluation. Finding it takes lowering that config.
typedef struct {
    json_t *summary; // as in results; NULL until there is one
    bool has_config;
    Arguments config;
    bool has_key;
    Hash key;
    bool wants_key;
    int revision;    // counts references, so that the key of a replaced one is ignored
    bool recallable; // it came from the journal, and nothing has replaced it
} ReferenceState;

// A case passes through one tuning, or with some options through up to three in this order.
typedef enum {
    TUNING_AUDIT,     // finds its fingerprint, and whether its earlier run still holds
    TUNING_SEARCH,    // finds its winner
    TUNING_SHORTLIST, // times the configs that might serve all the cases of its spec
} CaseTuningKind;

typedef struct {
    LIST(Arguments) configs; // to lower
    int started;
    Hash sum;          // of what they gave
    Candidate *winner; // the earlier one, if the fingerprints agree
} Audit;

typedef struct {
    Search *search; // NULL until the first proposal
    SearchOptions options;
    double started;
    int expected;                 // how many candidates it will propose
    LIST(Candidate *) unobserved; // proposed, and the search has not been told their times
} ProposalState;

typedef struct {
    int jobs;           // that workers are busy with
    int lowering;       // of those, the ones that have no evaluation yet
    int unbuilt;        // evaluations that wait for their build
    int late;           // of those, the ones that nothing else waits for
    size_t image_bytes; // of the others
} CaseBuilds;

typedef struct {
    int unsettled; // evaluations without a verdict
    ReferenceState reference;
    bool revised; // a candidate has changed or disputed the reference
    Evaluations unjournalled;
    Error *runner_failure; // matters only if a candidate needs the runner
} VerdictState;

typedef struct {
    int unanswered;
    bool any_failed;
    Verdict dispute; // if set, it replaces every verdict of ok
} ThoroughState;

typedef struct {
    Race *race;
    Evaluations unraced; // verified, and not yet in the race
    RaceBatch batch;
    bool batch_out;   // the runner is timing `batch`
    bool batch_stale; // the race has restarted since
    bool race_closed; // no more evaluations will join it
    bool decided;
    json_t *conditions; // the date, the timer and the device's health
} TimingState;

typedef struct {
    LIST(Candidate *) finalists;    // the fastest candidates, the leader first
    LIST(Candidate *) alternatives; // finalists under other schedules
    int started;                    // alternatives handed to workers
    int waves;                      // of alternatives added so far
} ScheduleState;

typedef struct {
    bool decided;           // which bits a winner must give
    const Candidate *first; // that gives them; NULL if no config repeats its own
    int awaited;            // otherwise, the first point without a verdict
} DeterministicState;

// A case while it is being tuned.
struct CaseTuning {
    Coordinator *coordinator;
    Arena arena;
    CaseTuningKind kind;
    int number; // in the coordinator's queue
    Case *tuned;
    Hash key;
    Points points;
    Run *run; // its header; NULL until the device is known
    json_t *notes;
    TuneTimeline timeline;
    Journal journal;
    Error *failure;  // it is given up, once its jobs have ended
    Runner *runner;  // the one that all its candidates go to; NULL if nothing runs
    int runner_case; // -1 until it is open

    const Run *earlier; // its earlier run, or NULL

    LIST(Candidate *) candidates;
    bool proposed_all;
    const json_t *incumbent; // a config
    Evaluations evaluations;
    HashMap evaluations_by_key;
    Evaluation *winner;

    // Each belongs to the file of its name.
    Audit audit;
    ProposalState proposals;
    CaseBuilds builds;
    VerdictState verdicts;
    ThoroughState thorough;
    TimingState timing;
    ScheduleState schedules;
    DeterministicState deterministic;
    double defer_at; // awaited.c: when, by `clock_now`, late builds are given up; 0 until known
    int shortlisted; // configs that shortlists.c has taken from the case's shortlist
};

typedef struct {
    const Spec *spec;
    int shape_index;
    const char *name; // the spec's, made unique
    const char *commit;
    Runner *runner; // chosen once, for all its tunings
    Hash fingerprint;
    Hash bits; // under --deterministic, those that a winner must give
    Run *run;
    json_t *shortlist;  // configs
    Run *shortlist_run; // how they did
} QueuedCase;

typedef struct {
    Runner *runner;
    int index;                      // of its GPU
    const DeviceProperties *device; // NULL until it has started, like `target`
    const Target *target;
} DeviceRunner;

struct Coordinator {
    Arena arena;
    TuneOptions options;
    double start;
    TuneProgress progress;
    BuildService builds;
    LIST(DeviceRunner) devices;
    bool wants_triton; // the tune is given up, to begin again with Triton as a second compiler
    RunSite site;      // `target` is NULL until every runner has started
    Hash device_key;
    LIST(QueuedCase) queue;
    CaseTuningKind first_kind; // of the cases still to start
    int next_case;
    int case_total; // of all shards
    LIST(CaseTuning *) tunings;
    RunIndex earlier_by_identity, earlier_by_spec;
    int batches_out;
    int feeding_jobs; // that were started out of turn, for an idle GPU
    Error failure;    // of the first case that failed
};

// queue.c: the cases of the specs, and their earlier runs.
MUST_CHECK bool queue_list(Coordinator *coordinator, Spec *const *specs, int count, Error *error);
void queue_find_commits(Coordinator *coordinator);

// devices.c: a runner for each device.
MUST_CHECK bool devices_start(Coordinator *coordinator, Error *error);
// Delivers the runners' events, and sets `*moved` if there was one.
MUST_CHECK bool devices_collect(Coordinator *coordinator, bool *moved, Error *error);
bool devices_are_ready(const Coordinator *coordinator);
int devices_room(const Coordinator *coordinator);       // how many tunings may run at once
Runner *devices_choose(const Coordinator *coordinator); // the least busy; NULL if there is none
const DeviceRunner *devices_find(const CaseTuning *tuning);

// case_tuning.c: a case from start to end.
CaseTuning *case_tuning_create(Coordinator *coordinator, int number, CaseTuningKind kind);
void case_tuning_begin(CaseTuning *tuning); // once the device is known
// Every candidate has a verdict, but for those whose builds are late.
bool case_tuning_is_settled(const CaseTuning *tuning);
bool case_tuning_has_result(const CaseTuning *tuning); // among those candidates
bool case_tuning_is_over(const CaseTuning *tuning);
void case_tuning_destroy(CaseTuning *tuning);
void case_tuning_fail(CaseTuning *tuning, const Error *error);
void case_tuning_note(CaseTuning *tuning, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
// A note for each line that is not one already. Accepts NULL.
void case_tuning_note_lines(CaseTuning *tuning, const char *lines);
double case_tuning_clock(const CaseTuning *tuning); // since the tune started

// proposals.c: which candidates to try.
int proposals_expected(const CaseTuning *tuning);
void proposals_begin(CaseTuning *tuning);
Candidate *proposals_next(CaseTuning *tuning);   // NULL if there is none for now
Candidate *proposals_urgent(CaseTuning *tuning); // the same, but one that goes before other cases'
void proposals_observe(CaseTuning *tuning);

// neighbours.c: the winners of the nearest cases, for a search to start from.
void neighbours_suggest(CaseTuning *tuning,
                        void (*suggest)(CaseTuning *tuning, const json_t *config));

// audit.c: whether an earlier run still holds.
void audit_begin(CaseTuning *tuning);
Candidate *audit_next(CaseTuning *tuning);
// True if the candidate is to be built.
bool audit_take_lowering(CaseTuning *tuning, const Candidate *candidate,
                         const WorkerAnswer *answer);
Run *audit_conclude(const CaseTuning *tuning); // the run to keep, or NULL

// shortlists.c: a few configs for all the cases of a spec.
void shortlists_plan(Coordinator *coordinator); // once every case is tuned
Candidate *shortlists_next(CaseTuning *tuning);
void shortlists_conclude(Coordinator *coordinator);

// builds.c: from a candidate to an evaluation with an image.
MUST_CHECK bool builds_dispatch(Coordinator *coordinator, Error *error);

// verdicts.c: from an image to a verdict.
bool evaluation_is_ok(const Evaluation *evaluation);
bool evaluation_is_screened(const Evaluation *evaluation); // it is ok, and has a first time
void verdicts_begin(CaseTuning *tuning);
void verdicts_open(CaseTuning *tuning);      // has the runner start on the case's reference
void verdicts_admit(Evaluation *evaluation); // makes it available for timing
void verdicts_seek(Evaluation *evaluation);  // from the journal, else from the runner
void verdicts_settle(Evaluation *evaluation, Verdict verdict);
// `key` is NULL if the reference's config could not be lowered.
void verdicts_take_reference_key(CaseTuning *tuning, const Hash *key);
void verdicts_take_event(CaseTuning *tuning, const RunnerEvent *event);

// thorough.c: the thorough check, of a winner or else of every evaluation.
bool thorough_advance_case(CaseTuning *tuning); // true if a verdict changed, or was asked for
bool thorough_is_done(const CaseTuning *tuning);
void thorough_take_verdict(CaseTuning *tuning, const RunnerEvent *event);
void thorough_record_notes(CaseTuning *tuning);

// deterministic.c: which evaluations may win under --deterministic.
bool deterministic_advance(CaseTuning *tuning); // true if anything changed
bool deterministic_is_undecided(const CaseTuning *tuning);
int deterministic_next_point(CaseTuning *tuning); // to propose while it is undecided, or -1
Candidate *deterministic_find_proposed(const CaseTuning *tuning, int point);
bool deterministic_may_win(const Evaluation *evaluation);
void deterministic_record_notes(CaseTuning *tuning);

// timing.c: from verified evaluations to a winner.
void timing_restart(CaseTuning *tuning);
void timing_reopen(CaseTuning *tuning); // restarts, with all that are ok
// Starts a batch only if `may_launch`.
void timing_advance(CaseTuning *tuning, bool may_launch);
void timing_take_batch(CaseTuning *tuning, const RunnerEvent *event); // NULL if it was abandoned

// schedules.c: the best configs again, under the compiler's other schedules.
#define SCHEDULE_OPTION "strop_schedule"
bool schedules_begin(CaseTuning *tuning); // once all are screened; true if there is more to try
Candidate *schedules_next(CaseTuning *tuning); // an alternative to build, or NULL
MUST_CHECK bool schedules_build_ahead(CaseTuning *tuning, Error *error); // if workers are idle
void schedules_advance(CaseTuning *tuning);
void schedules_reopen(CaseTuning *tuning); // there may be other finalists
Arguments schedules_apply(Arena *arena, Arguments config, Schedule schedule);
void schedules_conclude(CaseTuning *tuning); // after the race

// awaited.c: what is done early, or put off, while a program waits.
void awaited_begin(CaseTuning *tuning); // once the runner has the case
MUST_CHECK bool awaited_advance(CaseTuning *tuning, Error *error);
void awaited_take_build(Evaluation *evaluation);
double awaited_alarm(Coordinator *coordinator, double deadline); // the earlier of the two
bool awaited_may_end(const CaseTuning *tuning);                  // for all its late builds
void awaited_defer(CaseTuning *tuning);                          // them, as it ends

// record.c and reproducer.c: what a case leaves behind.
void record_complete_run(CaseTuning *tuning);
void record_place(const CaseTuning *tuning, Run *run); // adds its shard, GPU and fingerprint
void record_winner_code(CaseTuning *tuning);
RunTime record_time(const RaceStanding *standing);
// Returns its folder; NULL if that could not be written.
const char *reproducer_write(const Evaluation *evaluation);
