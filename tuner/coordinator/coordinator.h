// What the parts of the coordinator share.
//
// A *candidate* is a point of a case's space. Candidates that launch the same code on the same
// arguments share a *trial*, which is verified and timed once. Trials with the same IR and options
// share a *build*, across cases too.
#pragma once

#include "builder/pool.h"
#include "tuner/journal.h"
#include "tuner/run_header.h"
#include "tuner/search/race.h"
#include "tuner/tune.h"

typedef struct Coordinator Coordinator;
typedef struct Contest Contest;
typedef struct Trial Trial;

// `status` is as in results. The others are NULL when it is "ok".
typedef struct {
    const char *status, *cause, *reason;
} Ruling;

typedef enum { BUILD_ABSENT, BUILD_RUNNING, BUILD_DONE } BuildState;

typedef struct {
    Hash key;
    BuildState state;
    int users; // its memory is released with the last one
    Arena arena;
    const char *ir;
    KernelImage image;
    Error *failure; // NULL if there is an image
    Trial *waiting;
} Build;

typedef enum {
    TRIAL_BUILDING,
    TRIAL_UNCOMPARED, // a variant, whose code may be that of another schedule
    TRIAL_HELD,       // until we know whether the journal's reference still holds
    TRIAL_VERIFYING,
    TRIAL_SETTLED,
} TrialState;

struct Trial {
    Contest *contest;
    int id;
    Hash key;
    Arguments config; // of its first candidate
    Build *build;     // NULL if it could not be lowered
    Trial *next_waiting;
    double flops, bytes, programs;
    TrialState state;
    Ruling ruling;
    bool ran;      // the ruling is the runner's, now or in the journal
    bool admitted; // the runner has its image
    bool is_variant;
    bool incumbent;
    double screened_us; // 0 until it is timed
    bool has_standing;
    RaceStanding standing;
    const char *reproducer;
};

typedef struct Candidate {
    int point;
    Arguments config;
    Trial *trial;             // NULL until it is lowered
    struct Candidate *parent; // of a variant, like `schedule`
    Schedule schedule;
} Candidate;

typedef LIST(Trial *) Trials;

// A verdict holds only against one reference, so it is journalled under the reference's `tag`: the
// key that the reference's config has as a trial. Finding that out takes a job, the *anchor*.
typedef struct {
    json_t *summary; // as in results; NULL until there is one
    bool has_config;
    Arguments config;
    bool tagged;
    Hash tag;
    bool wants_anchor;
    int edition;     // tells a stale anchor from the current one
    bool recallable; // it came from the journal, and nothing has replaced it
} Standard;

// A case passes through one contest, or with some options through up to three in this order.
typedef enum {
    CONTEST_AUDIT,     // finds its fingerprint, and whether its earlier run still holds
    CONTEST_TUNE,      // finds its winner
    CONTEST_SHORTLIST, // times the configs that might serve all the cases of its spec
} ContestKind;

typedef struct {
    LIST(Arguments) configs; // to lower
    int started;
    Hash sum;          // of what they gave
    Candidate *winner; // the earlier one, if the fingerprints agree
} Audit;

// A case while it is being tuned.
struct Contest {
    Coordinator *coordinator;
    Arena arena;
    ContestKind kind;
    int number;
    Case *tuned;
    Hash key;
    Points points;
    json_t *run; // its header; NULL until the device is known
    json_t *notes;
    TuneTimeline timeline;
    Journal journal;
    Error *failure;        // it is given up, once its jobs have ended
    Error *runner_failure; // matters only if a candidate needs the runner
    Runner *runner;        // the one that all its candidates go to; NULL if nothing runs
    int runner_case;       // -1 until it is open

    Audit audit;
    int shortlisted;       // configs taken from its entry's shortlist
    const json_t *earlier; // its earlier run, or NULL

    Search *search;
    SearchOptions search_options;
    double search_started;
    bool proposed_all;
    int expected; // candidates
    LIST(Candidate *) candidates;
    LIST(Candidate *) unobserved;
    const json_t *incumbent;     // a config
    LIST(Candidate *) finalists; // for other schedules, the leader first
    int schedule_waves;
    LIST(Candidate *) variants;
    int variants_started;

    int jobs, building, unsettled; // with workers; trials without a build; trials without a ruling
    Trials trials;
    size_t image_bytes; // of its trials
    HashMap trials_by_key;
    Standard standard;
    bool revised; // a candidate has changed or disputed the reference
    Trials unjournalled;

    Race *race;
    Trials newcomers; // verified, and not yet in the race
    RaceBatch batch;
    bool batch_out, batch_stale, race_closed, decided;
    json_t *conditions; // of the timing: its date, its timer and the device's health
    Trial *winner;
};

// What a worker is busy with. Without a candidate, it is an anchor.
typedef struct {
    Contest *contest;
    Candidate *candidate;
    int edition;
    Build *build;
} Job;

typedef struct {
    const Spec *spec;
    int shape_index;
    const char *name; // the spec's, made unique
    const char *commit;
    Runner *runner; // once it has one, all its contests do
    Hash fingerprint;
    json_t *run;
    json_t *shortlist, *shortlist_run; // configs, and how they did
} Entry;

typedef struct {
    Runner *runner;
    int index;                      // of its GPU
    const DeviceProperties *device; // NULL until it has started, like `target`
    const Target *target;
} Lane;

struct Coordinator {
    Arena arena;
    TuneOptions options;
    double start;
    TuneProgress progress;
    Cache cache;
    Pool pool;
    Job *jobs; // one for each worker
    LIST(Lane) lanes;
    RunSite site; // `target` is NULL until every runner has started
    Hash device_key;
    LIST(Entry) entries;
    ContestKind first_kind; // of the entries still to start
    int next_entry;
    int case_total; // of all shards
    LIST(Contest *) contests;
    HashMap builds;
    HashMap earlier; // runs, by the hash of their identity
    json_t *earlier_by_spec;
    int batches_out;
    Error failure; // the first case's that failed
};

// entries.c: the cases of the specs, and their earlier runs.
MUST_CHECK bool entries_list(Coordinator *coordinator, Spec *const *specs, int count, Error *error);
void entries_find_commits(Coordinator *coordinator);
const json_t *entries_find_earlier(const Coordinator *coordinator, const json_t *run);

// lanes.c: a runner for each device.
MUST_CHECK bool lanes_start(Coordinator *coordinator, Error *error);
// Delivers the runners' events, and sets `*moved` if there was one.
MUST_CHECK bool lanes_hear(Coordinator *coordinator, bool *moved, Error *error);
bool lanes_are_ready(const Coordinator *coordinator);
int lanes_room(const Coordinator *coordinator);       // for contests, at once
Runner *lanes_choose(const Coordinator *coordinator); // the least busy; NULL if there is none
const Lane *lanes_find(const Contest *contest);

// contest.c: a case from start to end.
Contest *contest_create(Coordinator *coordinator, int number, ContestKind kind);
void contest_begin(Contest *contest); // once the device is known
bool contest_is_over(const Contest *contest);
void contest_destroy(Contest *contest);
void contest_fail(Contest *contest, const Error *error);
void contest_note(Contest *contest, const char *format, ...) __attribute__((format(printf, 2, 3)));
double contest_clock(const Contest *contest); // since the tune started

// proposals.c: which candidates to try.
int proposals_expected(const Contest *contest);
void proposals_begin(Contest *contest);
Candidate *proposals_next(Contest *contest);   // NULL if there is none for now
Candidate *proposals_urgent(Contest *contest); // the same, but one that goes before other cases'
void proposals_observe(Contest *contest);

// neighbours.c: has a search start from the winners of the nearest cases.
void neighbours_suggest(Contest *contest, void (*suggest)(Contest *contest, const json_t *config));

// audit.c: whether an earlier run still holds.
void audit_begin(Contest *contest);
Candidate *audit_next(Contest *contest);
// True if the candidate is to be built.
bool audit_take_lowering(Contest *contest, const Candidate *candidate, const WorkerAnswer *answer);
json_t *audit_conclude(const Contest *contest); // the run to keep, or NULL; the caller owns it

// shortlists.c: a few configs for all the cases of a spec.
void shortlists_plan(Coordinator *coordinator); // once every case is tuned
Candidate *shortlists_next(Contest *contest);
void shortlists_conclude(Coordinator *coordinator);

// builds.c: from a candidate to a trial with an image.
MUST_CHECK bool builds_dispatch(Coordinator *coordinator, Error *error);
void builds_collect(Coordinator *coordinator, const struct pollfd *descriptors);
void builds_release(Build *build);

// verdicts.c: from an image to a ruling.
bool trial_is_ok(const Trial *trial);
void verdicts_begin(Contest *contest);
void verdicts_open(Contest *contest);
void verdicts_admit(Trial *trial); // makes it available for timing
void verdicts_seek(Trial *trial);
void verdicts_settle(Trial *trial, Ruling ruling);
void verdicts_take_anchor(Contest *contest, const Hash *tag); // NULL if it could not be lowered
void verdicts_take_event(Contest *contest, const RunnerEvent *event);

// timing.c: from verified trials to a winner.
void timing_restart(Contest *contest);
// Starts a batch only if `may_launch`.
void timing_advance(Contest *contest, bool may_launch);
void timing_take_batch(Contest *contest, const RunnerEvent *event); // NULL if it was abandoned

// schedules.c: the best configs again, under the compiler's other schedules.
#define SCHEDULE_OPTION "strop_schedule"
bool schedules_begin(Contest *contest);      // once all are screened; true if there is more to try
Candidate *schedules_next(Contest *contest); // a variant to build, or NULL
void schedules_advance(Contest *contest);
void schedules_conclude(Contest *contest); // after the race

// record.c and reproducer.c: what a case leaves behind.
void record_complete_run(Contest *contest);
void record_place(const Contest *contest, json_t *run); // in this command: its shard, and so on
json_t *record_standing(const RaceStanding *standing);
json_t *record_rounded(double value);             // to six digits; NULL if it is not finite
const char *reproducer_write(const Trial *trial); // its folder; NULL if it could not be written
