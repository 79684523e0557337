// Connects a case to its search strategy.
#include "tuner/coordinator/coordinator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_EXHAUSTIVE_POINTS = 1000 };
// Two keep a device and the compilers busy. More would swap their tensors in and out, and start
// before their neighbours have anything to teach them.
enum { MODELS_PER_DEVICE = 2 };

static SearchOptions choose_search(const Contest *contest) {
    const TuneOptions *tune = &contest->coordinator->options;
    SearchOptions options = tune->search;
    options.seed = contest->tuned->spec->overrides.seed;
    bool budgeted = options.budget_points || options.budget_seconds > 0;
    bool large = contest->points.count > MAX_EXHAUSTIVE_POINTS;
    bool covered = options.budget_points >= contest->points.count;
    if (!tune->search_given)
        options.kind = tune->depth == TUNE_TIME && (budgeted ? !covered : large)
                           ? SEARCH_MODEL
                           : SEARCH_EXHAUSTIVE;
    if (!budgeted && large && options.kind != SEARCH_EXHAUSTIVE)
        options.budget_points = MAX_EXHAUSTIVE_POINTS;
    return options;
}

int proposals_expected(const Contest *contest) {
    if (contest->kind == CONTEST_SHORTLIST)
        return (int)json_array_size(contest->coordinator->entries.items[contest->number].shortlist);
    int budget = choose_search(contest).budget_points;
    return budget && budget < contest->points.count ? budget : contest->points.count;
}

// In a list of configs, leaving a tunable out is one more level of it.
static const SearchSpace *describe_space(Contest *contest) {
    Arena *arena = &contest->arena;
    const Points *points = &contest->points;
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

static void start_from(Contest *contest, const json_t *config) {
    const Space *space = contest->points.space;
    Arguments values;
    Error ignored;
    if (!literals_from_json(&contest->arena, config, &values, &ignored))
        return;
    int *levels = ARENA_ARRAY(&contest->arena, int, space->tunable_count);
    for (int i = 0; i < space->tunable_count; i++)
        levels[i] = tunable_find_value(&space->tunables[i], values);
    search_start_from(contest->search, levels);
}

static Hash visit_key(Contest *contest, Arguments config) {
    return hash_string(hash_string((Hash){0}, "visit"), literals_format(&contest->arena, config));
}

// A model's proposals depend on the order in which answers came, so a search that resumes is first
// led back along its journalled way.
static void retrace(Contest *contest) {
    const json_t *records = contest->journal.records;
    for (size_t i = 0; i < json_array_size(records); i++)
        if (strcmp(json_get_string(json_array_get(records, i), "kind"), "visit") == 0)
            start_from(contest, json_object_get(json_array_get(records, i), "config"));
}

// The search's clock starts with its first proposal, since cases wait their turn for workers.
static void start_search(Contest *contest) {
    contest->search_started = contest_clock(contest);
    contest->search =
        search_create(&contest->arena, describe_space(contest), contest->search_options);
    if (contest->search_options.kind == SEARCH_MODEL) {
        retrace(contest);
        neighbours_suggest(contest, start_from);
    }
}

void proposals_begin(Contest *contest) {
    contest->search_options = choose_search(contest);
    contest->proposed_all = contest->points.count == 0;
}

// An uninformed proposal is a wasted one, and a deadline means little behind a long queue.
static bool waits_for_answers(const Contest *contest) {
    const SearchOptions *options = &contest->search_options;
    return (options->kind == SEARCH_MODEL || options->budget_seconds > 0) &&
           contest->coordinator->options.depth == TUNE_TIME;
}

static bool must_wait_to_start(const Contest *contest) {
    const Coordinator *coordinator = contest->coordinator;
    int running = 0;
    for (int i = 0; i < coordinator->contests.count; i++) {
        const Contest *other = coordinator->contests.items[i];
        running += other->runner == contest->runner && other->search && !other->proposed_all &&
                   !other->failure && other->search_options.kind == SEARCH_MODEL;
    }
    return contest->search_options.kind == SEARCH_MODEL && running >= MODELS_PER_DEVICE;
}

Candidate *proposals_urgent(Contest *contest) {
    if (contest->kind == CONTEST_TUNE)
        return schedules_next(contest);
    return contest->kind == CONTEST_AUDIT ? audit_next(contest) : shortlists_next(contest);
}

Candidate *proposals_next(Contest *contest) {
    Coordinator *coordinator = contest->coordinator;
    if (contest->kind != CONTEST_TUNE || (!contest->search && must_wait_to_start(contest)))
        return NULL;
    if (contest->proposed_all || contest->unobserved.count >= 2 * coordinator->pool.count + 2)
        return NULL;
    if (!contest->search)
        start_search(contest);
    int point = 0;
    double elapsed =
        contest->candidates.count ? contest_clock(contest) - contest->search_started : 0;
    if (!search_propose(contest->search, elapsed, &point, 1)) {
        contest->proposed_all = true;
        coordinator->progress.candidates += contest->candidates.count - contest->expected;
        return NULL;
    }
    Candidate *candidate = ARENA_NEW(&contest->arena, Candidate);
    *candidate = (Candidate){.point = point,
                             .config = points_config(&contest->points, point, &contest->arena)};
    LIST_PUSH(&contest->arena, &contest->candidates, candidate);
    if (waits_for_answers(contest))
        LIST_PUSH(&contest->arena, &contest->unobserved, candidate);
    if (contest->search_options.kind == SEARCH_MODEL &&
        !journal_find(&contest->journal, visit_key(contest, candidate->config)))
        journal_append(&contest->journal, "visit", visit_key(contest, candidate->config),
                       json_pack("{s:o}", "config", literals_to_json(candidate->config)));
    return candidate;
}

void proposals_observe(Contest *contest) {
    bool quiet = !contest->batch_out && !contest->newcomers.count;
    int kept = 0;
    for (int i = 0; i < contest->unobserved.count; i++) {
        Candidate *candidate = contest->unobserved.items[i];
        const Trial *trial = candidate->trial;
        bool settled = trial && trial->state == TRIAL_SETTLED;
        if (settled && trial_is_ok(trial) && trial->screened_us > 0)
            search_observe(contest->search, candidate->point, trial->screened_us);
        else if (settled && (!trial_is_ok(trial) || quiet))
            search_observe(contest->search, candidate->point, INFINITY);
        else
            contest->unobserved.items[kept++] = candidate;
    }
    contest->unobserved.count = kept;
}
