// The way to build a config: in a worker process with a deadline and a memory cap, and once only.
//
//     submit -> a worker lowers it -> shared with a job of the same IR, or
//                                     read from the cache, or
//                                     compiled by that worker -> shared with one of the same PTX,
//                                                                or assembled; then cached
//
// A caller with a poll loop of its own submits jobs and is called back. Any other caller hands a
// list to `build_service_run`, and waits.
#pragma once

#include "base/hash_map.h"
#include "builder/cache.h"
#include "builder/pool.h"
#include "results/status.h"

// Zero selects each default.
typedef struct {
    int jobs;       // workers
    double timeout; // of lowering one config, and again of building it
    int megabytes;  // of one worker
    bool unlimited; // neither limit applies
    bool check_ir;  // after every pass, so nothing is read from the cache
    bool claims;    // other processes make the same builds, so each is claimed: see builder/cache.h
} BuildSettings;

// Times are in seconds, summed over the workers.
typedef struct {
    int compiled, loaded; // images made, and taken from the cache
    int workers;
    double lowering, building;
    BuildTimes parts; // of `building`
    size_t worker_peak_bytes;
} BuildTotals;

typedef struct BuildJob BuildJob;

typedef enum { BUILD_ABSENT, BUILD_RUNNING, BUILD_DONE } BuildState;

// What all the jobs with the same IR and options share, whichever cases they are of.
typedef struct Build {
    Hash key;
    BuildState state;
    int users; // its memory is released with the last one
    Arena arena;
    const char *ir;    // NULL for a compiler other than strop's own
    KernelImage image; // or, for PRODUCT_LISTING, `listing`; has `schedules` before it is done
    const char *listing;
    Error *failure; // NULL on success
    BuildJob *waiting;
    struct Build *next_equal; // in the list of those that wait for one to assemble their PTX
} Build;

// The callbacks must not submit jobs.
typedef struct {
    // Returns whether to go on and build; the service does not after a failed lowering.
    bool (*lowered)(BuildJob *job, const WorkerAnswer *answer);
    // Only for a job that went on. Its `build` is done, and is the caller's to release.
    void (*built)(BuildJob *job);
    // The job's worker is free. That is before `built` if another job is making its build.
    // May be NULL.
    void (*left_worker)(BuildJob *job);
} BuildCallbacks;

// The caller keeps it in place until its last callback.
struct BuildJob {
    const Case *tuned;
    int case_number; // a worker is sent the case only when this changes
    Arguments config;
    BuildProduct product;
    const BuildCallbacks *callbacks;
    void *context;
    // Set by the service.
    Build *build; // from `lowered` on; NULL if lowering failed, or the job did not go on
    BuildJob *next_waiting;
    bool shares_binary; // its worker was told not to assemble
};

typedef struct {
    Arena *arena;
    Cache cache;
    Pool pool;
    BuildJob **jobs; // what each worker is busy with
    Hash toolchain;
    HashMap builds_by_key;
    HashMap builds_by_ptx; // those that assemble it
    LIST(Build *) builds;
    int cases_numbered; // by `build_service_run`
    BuildTotals totals;
} BuildService;

// Starts no worker yet. The arena must outlive the service.
MUST_CHECK bool build_service_open(BuildService *service, Arena *arena, BuildSettings settings,
                                   Error *error);
// Starts workers for that many jobs, as can be done before the target is known.
void build_service_prepare(BuildService *service, int jobs);
// Before the first job, and again only while any are detached. The target must outlive its jobs.
void build_service_set_target(BuildService *service, const Target *target,
                              const Toolchain *toolchain);
// Ends the workers, releases every build and trims the cache. Returns a warning for the user, in
// the arena, if the cache could not be written; else NULL. Safe on a zeroed service.
const char *build_service_close(BuildService *service);

// A service that one user hands to the next, with its workers and the builds that they are busy
// with. Zeroed means none.
typedef struct {
    Arena arena;
    BuildService service;
} KeptService;

// Instead of opening and closing. Only the first settings count, and no job may still be attached.
MUST_CHECK bool build_service_borrow(BuildService *service, KeptService *kept,
                                     BuildSettings settings, Error *error);
void build_service_return(BuildService *service, KeptService *kept);
void kept_service_close(KeptService *kept);

int build_service_busy_count(const BuildService *service);
bool build_service_has_room(const BuildService *service);
// Only if there is room. Fails only if no worker can be started.
MUST_CHECK bool build_service_submit(BuildService *service, BuildJob *job, Error *error);
// The same for a detached job, which only fills the cache, unless a later job wants its build.
MUST_CHECK bool build_service_submit_detached(BuildService *service, const Case *tuned,
                                              int case_number, Arguments config, Error *error);
// The jobs of this case go on detached, and make no more callbacks.
void build_service_detach(BuildService *service, int case_number);

int build_service_descriptor_count(const BuildService *service);
// Fills what to poll, and returns the earliest deadline, or 0.
double build_service_watch(const BuildService *service, struct pollfd *descriptors);
// After the poll: makes the callbacks.
void build_service_collect(BuildService *service, const struct pollfd *descriptors);

void build_release(Build *build);

// The verdict on a candidate that could not be built. Its reason points into `error`.
Verdict build_failure_verdict(const Error *error);

typedef struct {
    const Case *tuned;
    Arguments config;
    BuildProduct product;
    // One of these is set, and lasts until the service is closed.
    const Build *build;
    const Error *failure;
} BuildRequest;

// Builds them all in parallel, and waits. A request's own failure is none of the call's. Not for a
// service that is also given jobs.
MUST_CHECK bool build_service_run(BuildService *service, BuildRequest *requests, int count,
                                  Error *error);
