// What the parts of the coordinator share.
//
// A *candidate* is a point of a case's space. Candidates that launch the same code on the same
// arguments share a *trial*, which is verified and timed once. Trials with the same IR and options
// share a *build*, across cases too.
#pragma once

#include "tuner/coordinator/pool.h"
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
    double flops, bytes;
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
    struct Candidate *parent; // of a variant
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

// A case while it is being tuned.
struct Contest {
    Coordinator *coordinator;
    Arena arena;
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
    int runner_case;       // -1 until it is open

    Search *search;
    SearchOptions search_options;
    double search_started;
    bool proposed_all;
    int expected; // candidates
    LIST(Candidate *) candidates;
    LIST(Candidate *) unobserved;
    const json_t *incumbent; // a config
    bool schedules_tried;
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
    json_t *run;
} Entry;

struct Coordinator {
    Arena arena;
    TuneOptions options;
    double start;
    TuneProgress progress;
    Cache cache;
    Pool pool;
    Job *jobs; // one for each worker
    Runner *runner;
    RunSite site; // `target` is NULL until the runner has started
    Hash device_key;
    LIST(Entry) entries;
    int next_entry;
    int case_total; // of all shards
    LIST(Contest *) contests;
    HashMap builds;
    HashMap earlier; // runs, by the hash of their identity
    int batches_out;
    Error failure; // the first case's that failed
};

// contest.c: a case from start to end.
Contest *contest_create(Coordinator *coordinator, int number);
void contest_begin(Contest *contest); // once the device is known
bool contest_is_over(const Contest *contest);
void contest_destroy(Contest *contest);
void contest_fail(Contest *contest, const Error *error);
void contest_note(Contest *contest, const char *format, ...) __attribute__((format(printf, 2, 3)));
double contest_clock(const Contest *contest); // since the tune started

// proposals.c: which candidates to try.
int proposals_expected(const Contest *contest);
void proposals_begin(Contest *contest);
Candidate *proposals_next(Contest *contest); // NULL if there is none for now
void proposals_observe(Contest *contest);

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
bool schedules_begin(Contest *contest);      // once all are screened; true if there is more to try
Candidate *schedules_next(Contest *contest); // a variant to build, or NULL
void schedules_advance(Contest *contest);
void schedules_conclude(Contest *contest); // after the race

// record.c and reproducer.c: what a case leaves behind.
void record_complete_run(Contest *contest);
json_t *record_standing(const RaceStanding *standing);
json_t *record_rounded(double value);             // to six digits; NULL if it is not finite
const char *reproducer_write(const Trial *trial); // its folder; NULL if it could not be written
