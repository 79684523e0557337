// Chooses what the build service does next, and turns its answers into evaluations.
#include "tuner/coordinator/coordinator.h"

#include <math.h>

// Images stay in memory until their case ends, so compiling runs only this far ahead of the device.
enum { MAX_BACKLOG_BYTES = 48 << 20 };
enum { FED_CANDIDATES = 16, WORKERS_PER_FEEDER = 3 };

// Without a candidate, it lowers the reference's config to find the reference's key.
typedef struct {
    BuildJob build_job;
    CaseTuning *tuning;
    Candidate *candidate;
    int revision; // of the reference
    bool feeds;   // it was started out of turn, for an idle GPU
} Job;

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

// How many of the first cases may compile.
static int open_count(const Coordinator *coordinator) {
    size_t backlog = 0;
    int devices = coordinator->devices.count ? coordinator->devices.count : 1, count = 0;
    while (count < coordinator->tunings.count &&
           (count < 2 * devices || backlog < MAX_BACKLOG_BYTES))
        backlog += coordinator->tunings.items[count++]->builds.image_bytes;
    return count;
}

// Earlier cases first: the device then works on one while the next compiles.
static bool find_proposal(Coordinator *coordinator, Job *job) {
    *job = (Job){0};
    for (int i = 0, count = open_count(coordinator); i < count && !job->candidate; i++) {
        CaseTuning *tuning = coordinator->tunings.items[i];
        *job =
            (Job){.tuning = tuning, .candidate = tuning->failure ? NULL : proposals_next(tuning)};
    }
    return job->candidate;
}

// The device's work grows with the tensors, and a compiler's with the code. One build is worth
// making just to find out.
static double device_work_per_build(const CaseTuning *tuning) {
    if (!tuning->builds.image_bytes)
        return tuning->builds.jobs ? 0 : INFINITY;
    double bytes = 0;
    for (int i = 0; i < tuning->tuned->storage_count; i++)
        bytes += (double)tuning->tuned->storages[i].bytes;
    return bytes * (tuning->evaluations.count - tuning->builds.unbuilt) /
           (double)tuning->builds.image_bytes;
}

// A case that is slow to compile cannot keep the device busy, so some workers then go to the one
// that best can; unless that would cost it candidates, as under a deadline.
static bool find_feeding_job(Coordinator *coordinator, Job *job) {
    TRY(coordinator->feeding_jobs < coordinator->builds.pool.count / WORKERS_PER_FEEDER &&
        !coordinator->options.search.budget_seconds && device_is_hungry(coordinator));
    CaseTuning *best = NULL;
    for (int i = 0, count = open_count(coordinator); i < count; i++) {
        CaseTuning *tuning = coordinator->tunings.items[i];
        if (!tuning->failure && !tuning->proposed_all &&
            (!best || device_work_per_build(tuning) > device_work_per_build(best)))
            best = tuning;
    }
    TRY(best);
    *job = (Job){.tuning = best, .candidate = proposals_next(best), .feeds = true};
    return job->candidate || (best->proposed_all && find_feeding_job(coordinator, job));
}

static bool find_job(Coordinator *coordinator, Job *job) {
    // First what a case is waiting for.
    for (int i = 0; i < coordinator->tunings.count; i++) {
        CaseTuning *tuning = coordinator->tunings.items[i];
        if (tuning->verdicts.reference.wants_key && !tuning->failure) {
            tuning->verdicts.reference.wants_key = false;
            *job = (Job){.tuning = tuning, .revision = tuning->verdicts.reference.revision};
            return true;
        }
        *job =
            (Job){.tuning = tuning, .candidate = tuning->failure ? NULL : proposals_urgent(tuning)};
        if (job->candidate)
            return true;
    }
    return find_feeding_job(coordinator, job) || find_proposal(coordinator, job);
}

static void reject(Evaluation *evaluation, const Error *error) {
    CaseTuning *tuning = evaluation->tuning;
    if (error->kind == ERROR_INPUT || error->kind == ERROR_MISSING)
        case_tuning_fail(tuning, error);
    verdicts_settle(evaluation, build_failure_verdict(error));
}

static Evaluation *add_evaluation(CaseTuning *tuning, Arguments config) {
    Evaluation *evaluation = ARENA_NEW(&tuning->arena, Evaluation);
    *evaluation = (Evaluation){.tuning = tuning, .id = tuning->evaluations.count, .config = config};
    LIST_PUSH(&tuning->arena, &tuning->evaluations, evaluation);
    tuning->verdicts.unsettled++;
    return evaluation;
}

// True if the candidate is the first of its evaluation, which then needs the build.
static bool take_lowering(BuildJob *build_job, const WorkerAnswer *answer) {
    const Job *job = build_job->context;
    CaseTuning *tuning = job->tuning;
    Candidate *candidate = job->candidate;
    Build *build = build_job->build;
    tuning->builds.lowering--;
    Hash key = build ? hash_combine(build->key, answer->launch) : (Hash){0};
    if (!candidate) {
        if (job->revision == tuning->verdicts.reference.revision)
            verdicts_take_reference_key(tuning, build ? &key : NULL);
        return false;
    }
    if (tuning->kind == TUNING_AUDIT && !audit_take_lowering(tuning, candidate, answer))
        return false;
    if (answer->note[0])
        case_tuning_note(tuning, "%s", answer->note);
    Evaluation *known = build ? hash_map_find(&tuning->evaluations_by_key, key) : NULL;
    Evaluation *evaluation = known ? known : add_evaluation(tuning, candidate->config);
    candidate->evaluation = evaluation;
    if (known) {
        tuning->coordinator->progress.candidates_done++;
    } else if (!build) {
        reject(evaluation, &answer->error);
    } else {
        evaluation->key = key;
        evaluation->build = build;
        evaluation->is_alternative = candidate->parent != NULL;
        evaluation->flops = answer->flops;
        evaluation->bytes = answer->bytes;
        evaluation->programs = answer->programs;
        hash_map_put(&tuning->arena, &tuning->evaluations_by_key, key, evaluation);
        tuning->builds.unbuilt++;
    }
    json_t *config = literals_to_json(candidate->config);
    evaluation->incumbent |= json_equal(config, tuning->incumbent);
    json_decref(config);
    return !known;
}

static void take_build(BuildJob *build_job) {
    const Job *job = build_job->context;
    CaseTuning *tuning = job->tuning;
    Evaluation *evaluation = job->candidate->evaluation;
    tuning->builds.unbuilt--;
    tuning->builds.image_bytes += evaluation->build->image.binary_bytes;
    tuning->timeline.compiled = case_tuning_clock(tuning);
    awaited_take_build(evaluation);
    if (evaluation->build->failure)
        reject(evaluation, evaluation->build->failure);
    else if (evaluation->is_alternative)
        evaluation->state = EVALUATION_UNCOMPARED;
    else
        verdicts_seek(evaluation);
}

static void end_job(BuildJob *build_job) {
    const Job *job = build_job->context;
    job->tuning->builds.jobs--;
    job->tuning->coordinator->feeding_jobs -= job->feeds;
}

bool builds_dispatch(Coordinator *coordinator, Error *error) {
    static const BuildCallbacks callbacks = {take_lowering, take_build, end_job};
    Job found;
    while (build_service_has_room(&coordinator->builds) && find_job(coordinator, &found)) {
        CaseTuning *tuning = found.tuning;
        Job *job = arena_copy(&tuning->arena, &found, sizeof found);
        job->build_job = (BuildJob){.tuned = tuning->tuned,
                                    .case_number = tuning->number,
                                    .config = job->candidate ? job->candidate->config
                                                             : tuning->verdicts.reference.config,
                                    .callbacks = &callbacks,
                                    .context = job};
        tuning->builds.jobs++;
        coordinator->feeding_jobs += job->feeds;
        tuning->builds.lowering++;
        TRY(build_service_submit(&coordinator->builds, &job->build_job, error));
    }
    return true;
}
