// Connects a case to its search strategy.
#include "spec/default_config.h"
#include "tuner/coordinator/coordinator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_EXHAUSTIVE_POINTS = 1000 };
// A smaller budget cannot spare a candidate for the default config.
enum { FEWEST_WITH_DEFAULT = 10 };
// Two model searches keep a device and the compilers busy. More would swap their tensors in and
// out, and start before nearby cases have winners to start from.
enum { MODELS_PER_DEVICE = 2 };

static SearchOptions choose_search(const CaseTuning *tuning) {
    const TuneOptions *tune = &tuning->coordinator->options;
    SearchOptions options = tune->search;
    options.seed = tuning->tuned->spec->overrides.seed;
    bool budgeted = options.budget_points || options.budget_seconds > 0;
    bool large = tuning->points.count > MAX_EXHAUSTIVE_POINTS;
    bool covered = options.budget_points >= tuning->points.count;
    if (!tune->search_given)
        options.kind = tune->depth == TUNE_TIME && (budgeted ? !covered : large)
                           ? SEARCH_MODEL
                           : SEARCH_EXHAUSTIVE;
    if (!budgeted && large && options.kind != SEARCH_EXHAUSTIVE)
        options.budget_points = MAX_EXHAUSTIVE_POINTS;
    return options;
}

int proposals_expected(const CaseTuning *tuning) {
    if (tuning->kind == TUNING_SHORTLIST)
        return (int)json_array_size(tuning->coordinator->queue.items[tuning->number].shortlist);
    int budget = choose_search(tuning).budget_points;
    return budget && budget < tuning->points.count ? budget : tuning->points.count;
}

// In a list of configs, leaving a tunable out is one more level of it.
static const SearchSpace *describe_space(CaseTuning *tuning) {
    Arena *arena = &tuning->arena;
    const Points *points = &tuning->points;
    const Space *space = points->space;
    SearchAxis *axes = ARENA_ARRAY(arena, SearchAxis, space->tunable_count);
    for (int i = 0; i < space->tunable_count; i++) {
        const Tunable *tunable = &space->tunables[i];
        double *values = ARENA_ARRAY(arena, double, tunable->value_count);
        axes[i] = (SearchAxis){tunable->value_count, values};
        for (int j = 0; j < tunable->value_count; j++) {
            const Argument *value = &tunable->values[j];
            values[j] = value->kind == ARGUMENT_FLOAT ? value->real : (double)value->integer;
            if (value->kind != ARGUMENT_FLOAT && value->kind != ARGUMENT_INTEGER)
                axes[i].values = NULL;
        }
    }
    size_t count = (size_t)points->count * (size_t)space->tunable_count;
    ValueIndex *levels = points->indices;
    if (space->listed && count)
        levels = arena_copy(arena, levels, count * sizeof *levels);
    for (size_t at = 0; space->listed && at < count; at++) {
        size_t axis = at % (size_t)space->tunable_count;
        if (levels[at] == VALUE_ABSENT) {
            levels[at] = (ValueIndex)space->tunables[axis].value_count;
            axes[axis] = (SearchAxis){levels[at] + 1, NULL};
        }
    }
    SearchSpace described = {axes, space->tunable_count, levels, points->count};
    return arena_copy(arena, &described, sizeof described);
}

static void start_from(CaseTuning *tuning, const json_t *config) {
    const Space *space = tuning->points.space;
    Arguments values;
    Error ignored;
    if (!literals_from_json(&tuning->arena, config, &values, &ignored))
        return;
    int *levels = ARENA_ARRAY(&tuning->arena, int, space->tunable_count);
    for (int i = 0; i < space->tunable_count; i++)
        levels[i] = tunable_find_value(&space->tunables[i], values);
    search_start_from(tuning->proposals.search, levels);
}

static Hash visit_key(CaseTuning *tuning, Arguments config) {
    return hash_string(hash_string((Hash){0}, "visit"), literals_format(&tuning->arena, config));
}

// A model's proposals depend on the order in which answers came, so a search that resumes first
// repeats the proposals in its journal.
static void retrace(CaseTuning *tuning) {
    const json_t *records = tuning->journal.records;
    for (size_t i = 0; i < json_array_size(records); i++)
        if (strcmp(json_get_string(json_array_get(records, i), "kind"), "visit") == 0)
            start_from(tuning, json_object_get(json_array_get(records, i), "config"));
}

static bool is_partial(const CaseTuning *tuning) {
    return tuning->proposals.expected < tuning->points.count ||
           tuning->proposals.options.budget_seconds > 0;
}

// Its time is what the winner's gain is told against.
static void start_from_default(CaseTuning *tuning) {
    int point = points_find_default(tuning->tuned, &tuning->points);
    if (point < 0)
        return;
    json_t *config = literals_to_json(points_config(&tuning->points, point, &tuning->arena));
    start_from(tuning, config);
    json_decref(config);
}

// The search's clock starts with its first proposal, since cases wait their turn for workers.
static void start_search(CaseTuning *tuning) {
    tuning->proposals.started = case_tuning_clock(tuning);
    tuning->proposals.search =
        search_create(&tuning->arena, describe_space(tuning), tuning->proposals.options);
    if (tuning->proposals.options.kind == SEARCH_MODEL) {
        retrace(tuning);
        neighbours_suggest(tuning, start_from);
    } else if (tuning->incumbent && is_partial(tuning)) {
        start_from(tuning, tuning->incumbent); // or a budget could cost the recorded winner
    }
    if (is_partial(tuning) && tuning->proposals.expected >= FEWEST_WITH_DEFAULT)
        start_from_default(tuning);
}

void proposals_begin(CaseTuning *tuning) {
    tuning->proposals.options = choose_search(tuning);
    tuning->proposed_all = tuning->points.count == 0;
}

// A model needs the times of its earlier proposals, and a time budget would be overrun by a long
// queue of them.
static bool waits_for_answers(const CaseTuning *tuning) {
    const SearchOptions *options = &tuning->proposals.options;
    return (options->kind == SEARCH_MODEL || options->budget_seconds > 0) &&
           tuning->coordinator->options.depth == TUNE_TIME;
}

static bool must_wait_to_start(const CaseTuning *tuning) {
    const Coordinator *coordinator = tuning->coordinator;
    int running = 0;
    for (int i = 0; i < coordinator->tunings.count; i++) {
        const CaseTuning *other = coordinator->tunings.items[i];
        running += other->runner == tuning->runner && other->proposals.search &&
                   !other->proposed_all && !other->failure &&
                   other->proposals.options.kind == SEARCH_MODEL;
    }
    return tuning->proposals.options.kind == SEARCH_MODEL && running >= MODELS_PER_DEVICE;
}

Candidate *proposals_urgent(CaseTuning *tuning) {
    if (tuning->kind == TUNING_SEARCH)
        return schedules_next(tuning);
    return tuning->kind == TUNING_AUDIT ? audit_next(tuning) : shortlists_next(tuning);
}

static Candidate *add_candidate(CaseTuning *tuning, int point) {
    Candidate *candidate = ARENA_NEW(&tuning->arena, Candidate);
    *candidate = (Candidate){.point = point,
                             .config = points_config(&tuning->points, point, &tuning->arena)};
    LIST_PUSH(&tuning->arena, &tuning->candidates, candidate);
    return candidate;
}

Candidate *proposals_next(CaseTuning *tuning) {
    Coordinator *coordinator = tuning->coordinator;
    if (tuning->kind == TUNING_SEARCH && deterministic_is_undecided(tuning)) {
        int point = deterministic_next_point(tuning);
        return point >= 0 ? add_candidate(tuning, point) : NULL;
    }
    if (tuning->kind != TUNING_SEARCH || (!tuning->proposals.search && must_wait_to_start(tuning)))
        return NULL;
    if (tuning->proposed_all ||
        tuning->proposals.unobserved.count >= 2 * coordinator->builds.pool.count + 2)
        return NULL;
    if (!tuning->proposals.search)
        start_search(tuning);
    int point = 0;
    double elapsed =
        tuning->candidates.count ? case_tuning_clock(tuning) - tuning->proposals.started : 0;
    if (!search_propose(tuning->proposals.search, elapsed, &point, 1)) {
        tuning->proposed_all = true;
        coordinator->progress.candidates += tuning->candidates.count - tuning->proposals.expected;
        return NULL;
    }
    Candidate *known = deterministic_find_proposed(tuning, point);
    Candidate *candidate = known ? known : add_candidate(tuning, point);
    if (waits_for_answers(tuning))
        LIST_PUSH(&tuning->arena, &tuning->proposals.unobserved, candidate);
    if (tuning->proposals.options.kind == SEARCH_MODEL &&
        !journal_find(&tuning->journal, visit_key(tuning, candidate->config)))
        journal_append(&tuning->journal, "visit", visit_key(tuning, candidate->config),
                       json_pack("{s:o}", "config", literals_to_json(candidate->config)));
    return known ? proposals_next(tuning) : candidate;
}

void proposals_observe(CaseTuning *tuning) {
    bool quiet = !tuning->timing.batch_out && !tuning->timing.unraced.count;
    int kept = 0;
    for (int i = 0; i < tuning->proposals.unobserved.count; i++) {
        Candidate *candidate = tuning->proposals.unobserved.items[i];
        const Evaluation *evaluation = candidate->evaluation;
        bool settled = evaluation && evaluation->state == EVALUATION_SETTLED;
        if (settled && evaluation_is_screened(evaluation))
            search_observe(tuning->proposals.search, candidate->point, evaluation->screened_us);
        else if (settled && (!evaluation_is_ok(evaluation) || quiet))
            search_observe(tuning->proposals.search, candidate->point, INFINITY);
        else
            tuning->proposals.unobserved.items[kept++] = candidate;
    }
    tuning->proposals.unobserved.count = kept;
}
