// A program meets its kernels one at a time, so while it waits for a GPU's tune most cores are
// idle, and what counts is the longest chain of steps. Three things shorten it:
//
//   - Idle cores build other schedules and check sources before it is known which are needed.
//   - The last few builds are *late*: the others are raced and checked without them, and again if
//     one of them arrives. They are mostly configs that spill, on which ptxas takes seconds.
//   - If the program will ask again, it may go on with the winner so far. The late builds are then
//     *deferred*: they finish while it waits for its next kernels.
#include "base/clock.h"
#include "tuner/coordinator/coordinator.h"

#include <math.h>

enum { CORES_PER_CHECK = 4, EVALUATIONS_PER_LATE_JOB = 8 };
static const double CONTENDER_MARGIN = 1.05;
// No shorter wait is worth a second tune.
static const double LEAST_SECONDS_TO_DEFER = 0.5;
// Few launches gain by these.
static const unsigned RARE_SCHEDULES =
    1U << SCHEDULE_PAIRED | 1U << SCHEDULE_PACKED | 1U << SCHEDULE_CAPPED;

// On the CPU, work on other cores would disturb the timing.
static bool works_ahead(const CaseTuning *tuning) {
    const TuneOptions *options = &tuning->coordinator->options;
    return options->is_awaited && options->target->kind == TARGET_CUDA;
}

// ---- Sources

static int spare_checks(const CaseTuning *tuning) {
    return works_ahead(tuning) ? tuning->coordinator->builds.pool.count / CORES_PER_CHECK : 0;
}

void awaited_begin(CaseTuning *tuning) {
    if (!tuning->coordinator->options.is_awaited || tuning->points.count > 1 + spare_checks(tuning))
        return;
    for (int i = 0; i < tuning->points.count; i++)
        runner_check_source_ahead(tuning->runner, tuning->runner_case,
                                  points_config(&tuning->points, i, &tuning->arena));
}

static bool is_screened_config(const Evaluation *evaluation) {
    return evaluation_is_screened(evaluation) && !evaluation->is_alternative;
}

static bool is_contender(const Evaluation *evaluation) {
    const CaseTuning *tuning = evaluation->tuning;
    int faster = 0;
    for (int i = 0; i < tuning->evaluations.count; i++) {
        const Evaluation *other = tuning->evaluations.items[i];
        if (!is_screened_config(other))
            continue;
        TRY(evaluation->screened_us <= other->screened_us * CONTENDER_MARGIN);
        faster += other->screened_us < evaluation->screened_us;
    }
    return faster < spare_checks(tuning);
}

static void check_contenders(CaseTuning *tuning) {
    if (!case_tuning_is_settled(tuning) || tuning->timing.unraced.count || tuning->timing.batch_out)
        return;
    for (int i = 0; i < tuning->evaluations.count; i++) {
        Evaluation *evaluation = tuning->evaluations.items[i];
        if (evaluation->has_source_ahead || !is_screened_config(evaluation) ||
            !is_contender(evaluation))
            continue;
        evaluation->has_source_ahead = true;
        runner_check_source_ahead(tuning->runner, tuning->runner_case, evaluation->config);
    }
}

// ---- Schedules

// Nothing is known against it, and the longer its build takes, the longer its schedules' will.
static Evaluation *next_to_build_ahead(const CaseTuning *tuning) {
    Evaluation *found = NULL;
    for (int i = 0; i < tuning->evaluations.count; i++) {
        Evaluation *evaluation = tuning->evaluations.items[i];
        if (!evaluation->build || !(evaluation->build->image.schedules & ~RARE_SCHEDULES) ||
            evaluation->has_schedules_ahead || evaluation->screened_us > 0)
            continue;
        if (evaluation->state == EVALUATION_BUILDING)
            return evaluation;
        found = found ? found : evaluation;
    }
    return found;
}

// Half of the workers stay free for what is asked for.
static bool build_schedules_ahead(CaseTuning *tuning, Error *error) {
    BuildService *builds = &tuning->coordinator->builds;
    if (!tuning->proposed_all || tuning->schedules.waves || tuning->schedules.alternatives.count ||
        tuning->points.count > builds->pool.count || case_declares(tuning->tuned, SCHEDULE_OPTION))
        return true;
    for (Evaluation *next; (next = next_to_build_ahead(tuning));) {
        unsigned schedules = next->build->image.schedules & ~RARE_SCHEDULES;
        int busy = build_service_busy_count(builds);
        if (2 * busy >= builds->pool.count ||
            busy + __builtin_popcount(schedules) >= builds->pool.count)
            break;
        next->has_schedules_ahead = true;
        for (Schedule schedule = 0; schedules >> schedule; schedule++)
            TRY(!(schedules >> schedule & 1) ||
                build_service_submit_detached(
                    builds, tuning->tuned, tuning->number,
                    schedules_apply(&tuning->arena, next->config, schedule), error));
    }
    return true;
}

// ---- Late builds

static void find_late_builds(CaseTuning *tuning) {
    const CaseBuilds *builds = &tuning->builds;
    int count = tuning->evaluations.count;
    if (!tuning->proposed_all || builds->lowering || builds->late ||
        tuning->schedules.alternatives.count || tuning->coordinator->options.deterministic ||
        tuning->verdicts.unsettled != builds->unbuilt || 2 * builds->unbuilt > count ||
        builds->jobs > 1 + count / EVALUATIONS_PER_LATE_JOB)
        return;
    for (int i = 0; i < count; i++)
        tuning->evaluations.items[i]->is_late =
            tuning->evaluations.items[i]->state == EVALUATION_BUILDING;
    tuning->builds.late = builds->unbuilt;
}

void awaited_take_build(Evaluation *evaluation) {
    CaseTuning *tuning = evaluation->tuning;
    if (!evaluation->is_late)
        return;
    evaluation->is_late = false;
    tuning->builds.late--;
    schedules_reopen(tuning);
    if (tuning->timing.race_closed)
        timing_reopen(tuning);
}

static bool may_defer(const CaseTuning *tuning) {
    return tuning->coordinator->options.may_defer && tuning->builds.late && tuning->winner &&
           !tuning->failure && case_tuning_has_result(tuning);
}

// A second tune has to make the reference again, so waiting a little longer may be cheaper.
static void plan_deferral(CaseTuning *tuning) {
    if (!tuning->defer_at && may_defer(tuning))
        tuning->defer_at = fmax(tuning->coordinator->start + LEAST_SECONDS_TO_DEFER,
                                clock_now() + tuning->timeline.reference / 2);
}

double awaited_alarm(Coordinator *coordinator, double deadline) {
    for (int i = 0; i < coordinator->tunings.count; i++) {
        CaseTuning *tuning = coordinator->tunings.items[i];
        plan_deferral(tuning);
        if (may_defer(tuning))
            deadline = fmin(deadline, tuning->defer_at);
    }
    return deadline;
}

bool awaited_may_end(const CaseTuning *tuning) {
    return tuning->defer_at && clock_now() >= tuning->defer_at && may_defer(tuning);
}

void awaited_defer(CaseTuning *tuning) {
    for (int i = 0; i < tuning->evaluations.count; i++)
        if (tuning->evaluations.items[i]->is_late)
            verdicts_settle(tuning->evaluations.items[i],
                            (Verdict){STATUS_PRUNED, CAUSE_DEFERRED,
                                      "the program went on while it was being compiled"});
}

bool awaited_advance(CaseTuning *tuning, Error *error) {
    if (!works_ahead(tuning))
        return true;
    find_late_builds(tuning);
    check_contenders(tuning);
    return build_schedules_ahead(tuning, error);
}
