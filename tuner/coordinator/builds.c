// Hands jobs to the workers, and turns their answers into trials.
#include "tuner/coordinator/coordinator.h"

#include <string.h>

// Images stay in memory until their case ends, so compiling runs only this far ahead of the device.
enum { MAX_BACKLOG_BYTES = 48 << 20 };
enum { FED_CANDIDATES = 16, SHARING_CASES = 3 };

// Whether too few built candidates wait for a GPU to keep it busy.
static bool device_is_hungry(const Coordinator *coordinator) {
    int waiting = 0;
    for (int i = 0; i < coordinator->contests.count; i++) {
        const Contest *contest = coordinator->contests.items[i];
        waiting += contest->standard.summary ? contest->unsettled - contest->building : 0;
    }
    return coordinator->site.target->kind == TARGET_CUDA &&
           waiting < coordinator->lanes.count * FED_CANDIDATES;
}

// Earlier cases first: the device then works on one while the next compiles.
static bool find_proposal(Coordinator *coordinator, int most_jobs, Job *job) {
    size_t backlog = 0;
    int lanes = coordinator->lanes.count ? coordinator->lanes.count : 1;
    for (int i = 0;
         i < coordinator->contests.count && (i < 2 * lanes || backlog < MAX_BACKLOG_BYTES); i++) {
        Contest *contest = coordinator->contests.items[i];
        backlog += contest->image_bytes;
        bool open = !contest->failure && contest->jobs < most_jobs;
        *job = (Job){.contest = contest, .candidate = open ? proposals_next(contest) : NULL};
        if (job->candidate)
            return true;
    }
    return false;
}

static bool find_job(Coordinator *coordinator, Job *job) {
    // First what a case is waiting for.
    for (int i = 0; i < coordinator->contests.count; i++) {
        Contest *contest = coordinator->contests.items[i];
        if (contest->standard.wants_anchor && !contest->failure) {
            contest->standard.wants_anchor = false;
            *job = (Job){.contest = contest, .edition = contest->standard.edition};
            return true;
        }
        *job = (Job){.contest = contest,
                     .candidate = contest->failure ? NULL : proposals_urgent(contest)};
        if (job->candidate)
            return true;
    }
    // A case that is slow to compile cannot feed the device, so it then shares the workers; unless
    // that would cost it candidates, as under a deadline.
    bool shares = !coordinator->options.search.budget_seconds && device_is_hungry(coordinator);
    int workers = coordinator->pool.count;
    int share = (workers + SHARING_CASES - 1) / SHARING_CASES;
    return (shares && find_proposal(coordinator, share, job)) ||
           find_proposal(coordinator, workers, job);
}

bool builds_dispatch(Coordinator *coordinator, Error *error) {
    Pool *pool = &coordinator->pool;
    for (int i = 0; i < pool->count; i++) {
        Job *job = &coordinator->jobs[i];
        if (pool->workers[i].state != WORKER_IDLE)
            continue;
        if (!find_job(coordinator, job))
            break;
        Contest *contest = job->contest;
        contest->jobs++;
        TRY(pool_lower(pool, &pool->workers[i], contest->number, contest->tuned,
                       job->candidate ? job->candidate->config : contest->standard.config, error));
    }
    return true;
}

// The first line without its place in the source and its numbers, so that like failures group.
static const char *summarise(Arena *arena, const char *message) {
    enum { MAX_CAUSE_BYTES = 100 };
    const char *end = message + strcspn(message, "\n");
    const char *place = strstr(message, ".py:");
    place = place ? place : strstr(message, "): "); // as NVRTC writes it
    const char *after = place ? strstr(place, ": ") : NULL;
    Text cause = {.arena = arena};
    for (const char *at = after && after < end ? after + 2 : message; at < end;) {
        bool starts_word = !cause.length || strchr(" ([", cause.data[cause.length - 1]);
        size_t digits = starts_word ? strspn(at, "0123456789") : 0;
        if (cause.length >= MAX_CAUSE_BYTES && *at == ' ')
            break;
        text_append_bytes(&cause, digits ? "N" : at, 1);
        at += digits ? digits : 1;
    }
    return text_string(&cause);
}

static void reject(Trial *trial, const Error *error) {
    Contest *contest = trial->contest;
    Ruling ruling = {"crash", "the compiler failed", error->message};
    if (error->kind == ERROR_PRUNED || error->kind == ERROR_COMPILE)
        ruling = (Ruling){error->kind == ERROR_PRUNED ? "pruned" : "compile_error",
                          summarise(&contest->arena, error->message), error->message};
    else if (error->kind == ERROR_TIMEOUT)
        ruling = (Ruling){"timeout", "compiling too slow", error->message};
    else if (error->kind == ERROR_INPUT || error->kind == ERROR_MISSING)
        contest_fail(contest, error);
    verdicts_settle(trial, ruling);
}

static void hand_over(Trial *trial) {
    trial->contest->building--;
    trial->contest->image_bytes += trial->build->image.binary_bytes;
    trial->contest->timeline.compiled = contest_clock(trial->contest);
    if (trial->build->failure)
        reject(trial, trial->build->failure);
    else if (trial->is_variant)
        trial->state = TRIAL_UNCOMPARED;
    else
        verdicts_seek(trial);
}

static void finish_build(Build *build, const Error *failure) {
    build->state = BUILD_DONE;
    build->failure = failure ? arena_copy(&build->arena, failure, sizeof *failure) : NULL;
    for (Trial *trial = build->waiting; trial; trial = trial->next_waiting)
        hand_over(trial);
    build->waiting = NULL;
}

void builds_release(Build *build) {
    if (--build->users)
        return;
    arena_release(&build->arena);
    *build = (Build){.key = build->key};
}

static Build *use_build(Coordinator *coordinator, Hash key) {
    Build *build = hash_map_find(&coordinator->builds, key);
    if (!build) {
        build = ARENA_NEW(&coordinator->arena, Build);
        build->key = key;
        hash_map_put(&coordinator->arena, &coordinator->builds, key, build);
    }
    build->users++;
    return build;
}

static bool load_build(Coordinator *coordinator, Build *build) {
    CachedBuild cached = {0};
    if (coordinator->site.target->kind != TARGET_INTERPRETER) {
        TRY(!coordinator->options.check_ir &&
            cache_load_build(&coordinator->cache, &build->arena, build->key, &cached));
        coordinator->progress.loaded++;
    }
    Error failure;
    if (cached.pruned)
        fail(&failure, ERROR_PRUNED, "%s", cached.pruned);
    build->image = cached.image;
    finish_build(build, cached.pruned ? &failure : NULL);
    return true;
}

static Trial *add_trial(Contest *contest, Arguments config) {
    Trial *trial = ARENA_NEW(&contest->arena, Trial);
    *trial = (Trial){.contest = contest, .id = contest->trials.count, .config = config};
    LIST_PUSH(&contest->arena, &contest->trials, trial);
    contest->unsettled++;
    return trial;
}

// Returns the build if the worker should go on to make it.
static Build *enter_trial(Contest *contest, Trial *trial, Hash build_key, const Text *ir) {
    Coordinator *coordinator = contest->coordinator;
    Build *build = trial->build = use_build(coordinator, build_key);
    hash_map_put(&contest->arena, &contest->trials_by_key, trial->key, trial);
    contest->building++;
    if (build->state == BUILD_DONE) {
        hand_over(trial);
        return NULL;
    }
    trial->next_waiting = build->waiting;
    build->waiting = trial;
    if (build->state == BUILD_RUNNING)
        return NULL;
    build->state = BUILD_RUNNING;
    build->ir = ir->length ? arena_string(&build->arena, ir->data) : NULL;
    return load_build(coordinator, build) ? NULL : build;
}

static void take_lowering(Job *job, const WorkerAnswer *answer, const Text *ir) {
    Contest *contest = job->contest;
    Candidate *candidate = job->candidate;
    Hash build_key = hash_combine(contest->coordinator->site.toolchain.hash, answer->build);
    Hash key = hash_combine(build_key, answer->launch);
    contest->coordinator->progress.lowering += answer->seconds;
    if (!candidate) {
        if (job->edition == contest->standard.edition)
            verdicts_take_anchor(contest, answer->error.kind ? NULL : &key);
        return;
    }
    if (contest->kind == CONTEST_AUDIT && !audit_take_lowering(contest, candidate, answer))
        return;
    candidate->trial = answer->error.kind ? NULL : hash_map_find(&contest->trials_by_key, key);
    if (candidate->trial) {
        contest->coordinator->progress.candidates_done++;
    } else if (answer->error.kind) {
        candidate->trial = add_trial(contest, candidate->config);
        reject(candidate->trial, &answer->error);
    } else {
        Trial *trial = candidate->trial = add_trial(contest, candidate->config);
        trial->key = key;
        trial->is_variant = candidate->parent != NULL;
        trial->flops = answer->flops;
        trial->bytes = answer->bytes;
        trial->programs = answer->programs;
        job->build = enter_trial(contest, trial, build_key, ir);
    }
    json_t *config = literals_to_json(candidate->config);
    candidate->trial->incumbent |= json_equal(config, contest->incumbent);
    json_decref(config);
}

static void take_build(Coordinator *coordinator, Build *build, WorkerAnswer *answer,
                       const Text *encoded) {
    TuneProgress *progress = &coordinator->progress;
    progress->compiled++;
    progress->building += answer->seconds;
    progress->parts.passes += answer->times.passes;
    progress->parts.mlir += answer->times.mlir;
    progress->parts.llvm += answer->times.llvm;
    progress->parts.assembler += answer->times.assembler;
    Error *error = &answer->error;
    bool built = !error->kind &&
                 image_decode(&build->arena, encoded->data, encoded->length, &build->image, error);
    // Other failures are tried again next time: a crash may be the machine's fault, and an error's
    // line number is not part of the key.
    if (built || error->kind == ERROR_PRUNED)
        cache_store_build(&coordinator->cache, build->key,
                          &(CachedBuild){built ? NULL : error->message, build->image});
    finish_build(build, built ? NULL : error);
}

void builds_collect(Coordinator *coordinator, const struct pollfd *descriptors) {
    Pool *pool = &coordinator->pool;
    for (int i = 0; i < pool->count; i++) {
        Arena arena = {0};
        WorkerAnswer answer;
        Text payload = {0};
        Job *job = &coordinator->jobs[i];
        if (pool_collect(pool, descriptors, i, &arena, &answer, &payload)) {
            Build *build = job->build;
            job->build = NULL;
            if (answer.peak_bytes > coordinator->progress.worker_peak_bytes)
                coordinator->progress.worker_peak_bytes = answer.peak_bytes;
            if (build)
                take_build(coordinator, build, &answer, &payload);
            else
                take_lowering(job, &answer, &payload);
            if (job->build)
                pool_build(pool, &pool->workers[i]);
            else
                job->contest->jobs--;
        }
        arena_release(&arena);
    }
}
