// Hands jobs to the workers, and turns their answers into evaluations.
#include "tuner/coordinator/coordinator.h"

#include <string.h>

// Images stay in memory until their case ends, so compiling runs only this far ahead of the device.
enum { MAX_BACKLOG_BYTES = 48 << 20 };
enum { FED_CANDIDATES = 16, SHARING_CASES = 3 };

// Whether too few built candidates wait for a GPU to keep it busy.
static bool device_is_hungry(const Coordinator *coordinator) {
    int waiting = 0;
    for (int i = 0; i < coordinator->tunings.count; i++) {
        const CaseTuning *tuning = coordinator->tunings.items[i];
        waiting += tuning->verdicts.reference.summary
                       ? tuning->verdicts.unsettled - tuning->builds.unbuilt
                       : 0;
    }
    return coordinator->site.target->kind == TARGET_CUDA &&
           waiting < coordinator->devices.count * FED_CANDIDATES;
}

// Earlier cases first: the device then works on one while the next compiles.
static bool find_proposal(Coordinator *coordinator, int most_jobs, WorkerJob *job) {
    size_t backlog = 0;
    int devices = coordinator->devices.count ? coordinator->devices.count : 1;
    for (int i = 0;
         i < coordinator->tunings.count && (i < 2 * devices || backlog < MAX_BACKLOG_BYTES); i++) {
        CaseTuning *tuning = coordinator->tunings.items[i];
        backlog += tuning->builds.image_bytes;
        bool open = !tuning->failure && tuning->builds.jobs < most_jobs;
        *job = (WorkerJob){.tuning = tuning, .candidate = open ? proposals_next(tuning) : NULL};
        if (job->candidate)
            return true;
    }
    return false;
}

static bool find_job(Coordinator *coordinator, WorkerJob *job) {
    // First what a case is waiting for.
    for (int i = 0; i < coordinator->tunings.count; i++) {
        CaseTuning *tuning = coordinator->tunings.items[i];
        if (tuning->verdicts.reference.wants_key && !tuning->failure) {
            tuning->verdicts.reference.wants_key = false;
            *job = (WorkerJob){.tuning = tuning, .revision = tuning->verdicts.reference.revision};
            return true;
        }
        *job = (WorkerJob){.tuning = tuning,
                           .candidate = tuning->failure ? NULL : proposals_urgent(tuning)};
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
        WorkerJob *job = &coordinator->jobs[i];
        if (pool->workers[i].state != WORKER_IDLE)
            continue;
        if (!find_job(coordinator, job))
            break;
        CaseTuning *tuning = job->tuning;
        tuning->builds.jobs++;
        TRY(pool_lower(pool, &pool->workers[i], tuning->number, tuning->tuned,
                       job->candidate ? job->candidate->config : tuning->verdicts.reference.config,
                       error));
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

static void reject(Evaluation *evaluation, const Error *error) {
    CaseTuning *tuning = evaluation->tuning;
    Verdict verdict = {STATUS_CRASH, "the compiler failed", error->message};
    if (error->kind == ERROR_PRUNED || error->kind == ERROR_COMPILE)
        verdict = (Verdict){error->kind == ERROR_PRUNED ? STATUS_PRUNED : STATUS_COMPILE_ERROR,
                            summarise(&tuning->arena, error->message), error->message};
    else if (error->kind == ERROR_TIMEOUT)
        verdict = (Verdict){STATUS_TIMEOUT, "compiling too slow", error->message};
    else if (error->kind == ERROR_INPUT || error->kind == ERROR_MISSING)
        case_tuning_fail(tuning, error);
    verdicts_settle(evaluation, verdict);
}

static void hand_over(Evaluation *evaluation) {
    evaluation->tuning->builds.unbuilt--;
    evaluation->tuning->builds.image_bytes += evaluation->build->image.binary_bytes;
    evaluation->tuning->timeline.compiled = case_tuning_clock(evaluation->tuning);
    if (evaluation->build->failure)
        reject(evaluation, evaluation->build->failure);
    else if (evaluation->is_alternative)
        evaluation->state = EVALUATION_UNCOMPARED;
    else
        verdicts_seek(evaluation);
}

static void finish_build(Build *build, const Error *failure) {
    build->state = BUILD_DONE;
    build->failure = failure ? arena_copy(&build->arena, failure, sizeof *failure) : NULL;
    for (Evaluation *evaluation = build->waiting; evaluation; evaluation = evaluation->next_waiting)
        hand_over(evaluation);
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

static Evaluation *add_evaluation(CaseTuning *tuning, Arguments config) {
    Evaluation *evaluation = ARENA_NEW(&tuning->arena, Evaluation);
    *evaluation = (Evaluation){.tuning = tuning, .id = tuning->evaluations.count, .config = config};
    LIST_PUSH(&tuning->arena, &tuning->evaluations, evaluation);
    tuning->verdicts.unsettled++;
    return evaluation;
}

// Returns the build if the worker should go on to make it.
static Build *enter_evaluation(CaseTuning *tuning, Evaluation *evaluation, Hash build_key,
                               const Text *ir) {
    Coordinator *coordinator = tuning->coordinator;
    Build *build = evaluation->build = use_build(coordinator, build_key);
    hash_map_put(&tuning->arena, &tuning->evaluations_by_key, evaluation->key, evaluation);
    tuning->builds.unbuilt++;
    if (build->state == BUILD_DONE) {
        hand_over(evaluation);
        return NULL;
    }
    evaluation->next_waiting = build->waiting;
    build->waiting = evaluation;
    if (build->state == BUILD_RUNNING)
        return NULL;
    build->state = BUILD_RUNNING;
    build->ir = ir->length ? arena_string(&build->arena, ir->data) : NULL;
    return load_build(coordinator, build) ? NULL : build;
}

static void take_lowering(WorkerJob *job, const WorkerAnswer *answer, const Text *ir) {
    CaseTuning *tuning = job->tuning;
    Candidate *candidate = job->candidate;
    Hash build_key = hash_combine(tuning->coordinator->site.toolchain.hash, answer->build);
    Hash key = hash_combine(build_key, answer->launch);
    tuning->coordinator->progress.lowering += answer->seconds;
    if (!candidate) {
        if (job->revision == tuning->verdicts.reference.revision)
            verdicts_take_reference_key(tuning, answer->error.kind ? NULL : &key);
        return;
    }
    if (tuning->kind == TUNING_AUDIT && !audit_take_lowering(tuning, candidate, answer))
        return;
    candidate->evaluation =
        answer->error.kind ? NULL : hash_map_find(&tuning->evaluations_by_key, key);
    if (candidate->evaluation) {
        tuning->coordinator->progress.candidates_done++;
    } else if (answer->error.kind) {
        candidate->evaluation = add_evaluation(tuning, candidate->config);
        reject(candidate->evaluation, &answer->error);
    } else {
        Evaluation *evaluation = candidate->evaluation = add_evaluation(tuning, candidate->config);
        evaluation->key = key;
        evaluation->is_alternative = candidate->parent != NULL;
        evaluation->flops = answer->flops;
        evaluation->bytes = answer->bytes;
        evaluation->programs = answer->programs;
        job->build = enter_evaluation(tuning, evaluation, build_key, ir);
    }
    json_t *config = literals_to_json(candidate->config);
    candidate->evaluation->incumbent |= json_equal(config, tuning->incumbent);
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
        WorkerJob *job = &coordinator->jobs[i];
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
                job->tuning->builds.jobs--;
        }
        arena_release(&arena);
    }
}
