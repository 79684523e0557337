// Tries the compiler's other schedules on a case's best configs.
//
// Which schedule is fastest is hard to predict, and making it a tunable would multiply the space.
// So once every candidate has been screened, the best few are built again under other schedules.
// Those *alternatives* that give new code are verified and raced like any evaluation, and a
// candidate ends up with the config and the time of its fastest.
//
// The best configs have large tiles and are the slowest to compile. So a schedule whose worth
// depends more on the shape than on the config is first tried on the leader alone.
#include "tuner/coordinator/coordinator.h"

#include <math.h>
#include <string.h>

enum { MOST_FINALISTS = 7 };
// How much slower than the best each finalist may be. Two samples do not rank close configs.
static const double FINALIST_MARGINS[MOST_FINALISTS] = {1.5, 1.1, 1.1, 1.1, 1.06, 1.06, 1.06};
// The leader's time under a schedule, over its own, past which no other finalist tries it. What
// persistence gains varies most between configs.
static const double PROMISING_RATIOS[] = {
    [SCHEDULE_COPIES] = 0.99, [SCHEDULE_PRODUCER] = 1, [SCHEDULE_PERSISTENT] = 1.01};

// An SM's time for each program, under which several to a block may be faster.
static const double BRIEF_PROGRAM_US = 0.6;

static const double LONG_US = 200;

// In shorter launches, multicast has at best tied with `persistent`.
static const double MULTICAST_US = 500;

// Whether its tiles leave an SM no other block to hide `copies` behind. Two blocks of one warpgroup
// always fit, once they have no producer.
static bool fills_its_sm(const Candidate *candidate) {
    enum { MANY_REGISTERS = 160, TWO_WARPGROUPS = 256 };
    const KernelImage *image = &candidate->evaluation->build->image;
    return image->registers >= MANY_REGISTERS && image->threads > TWO_WARPGROUPS;
}

static bool may_be_finalist(const CaseTuning *tuning, const Candidate *candidate) {
    const Evaluation *evaluation = candidate->evaluation;
    TRY(evaluation_is_screened(evaluation) && evaluation->build->image.schedules);
    for (int i = 0; i < tuning->schedules.finalists.count; i++)
        TRY(tuning->schedules.finalists.items[i]->evaluation != evaluation);
    return true;
}

static const Candidate *find_alternative(const CaseTuning *tuning, const Candidate *parent,
                                         Schedule schedule) {
    for (int i = 0; i < tuning->schedules.alternatives.count; i++) {
        const Candidate *alternative = tuning->schedules.alternatives.items[i];
        if (alternative->parent->evaluation == parent->evaluation &&
            alternative->schedule == schedule)
            return alternative;
    }
    return NULL;
}

static bool differs_under(const Candidate *candidate, Schedule schedule) {
    return candidate->evaluation->build->image.schedules >> schedule & 1;
}

Arguments schedules_apply(Arena *arena, Arguments config, Schedule schedule) {
    Argument *items = ARENA_ARRAY(arena, Argument, config.count + 1);
    memcpy(items, config.items, (size_t)config.count * sizeof *items);
    items[config.count] = (Argument){
        .name = SCHEDULE_OPTION, .kind = ARGUMENT_STRING, .string = schedule_name(schedule)};
    return (Arguments){items, config.count + 1};
}

static void add_alternative(CaseTuning *tuning, Candidate *parent, Schedule schedule) {
    if (!differs_under(parent, schedule) || find_alternative(tuning, parent, schedule))
        return;
    Arena *arena = &tuning->arena;
    Candidate alternative = {.point = parent->point,
                             .config = schedules_apply(arena, parent->config, schedule),
                             .parent = parent,
                             .schedule = schedule};
    LIST_PUSH(arena, &tuning->schedules.alternatives,
              arena_copy(arena, &alternative, sizeof alternative));
}

static bool runs_at_once(const CaseTuning *tuning, const Candidate *candidate) {
    return candidate->evaluation->programs <= tuning->coordinator->site.device->processors;
}

// Persistent blocks gain nothing if every program has an SM to itself.
static void offer(CaseTuning *tuning, Candidate *parent, Schedule schedule) {
    if (schedule < SCHEDULE_PERSISTENT || !runs_at_once(tuning, parent))
        add_alternative(tuning, parent, schedule);
}

// Packing helps a program that is over about as soon as its block has started.
static bool is_brief(const CaseTuning *tuning, const Candidate *candidate) {
    const Evaluation *evaluation = candidate->evaluation;
    return evaluation->screened_us * tuning->coordinator->site.device->processors <
           BRIEF_PROGRAM_US * (double)evaluation->programs;
}

// An incumbent that won under another schedule is no point of the space, so it must be added here.
static void add_incumbent(CaseTuning *tuning) {
    Arguments config;
    Error ignored;
    Schedule schedule;
    if (!schedule_parse(json_get_string(tuning->incumbent, SCHEDULE_OPTION), &schedule))
        return;
    json_t *plain = json_copy((json_t *)tuning->incumbent);
    bool scheduled = json_object_del(plain, SCHEDULE_OPTION) == 0 &&
                     literals_from_json(&tuning->arena, plain, &config, &ignored);
    json_decref(plain);
    for (int i = 0; scheduled && i < tuning->candidates.count; i++) {
        Candidate *candidate = tuning->candidates.items[i];
        if (literals_equal(candidate->config, config) && evaluation_is_ok(candidate->evaluation))
            add_alternative(tuning, candidate, schedule);
    }
}

// Every choice rests only on journalled times, so a repeat makes the same ones.
static bool goes_before(const Candidate *candidate, const Candidate *other) {
    double time = candidate->evaluation->screened_us, other_time = other->evaluation->screened_us;
    return time < other_time || (time == other_time && candidate->point < other->point);
}

static void choose_finalists(CaseTuning *tuning) {
    double best = INFINITY;
    for (int i = 0; i < tuning->evaluations.count; i++)
        if (evaluation_is_screened(tuning->evaluations.items[i]))
            best = fmin(best, tuning->evaluations.items[i]->screened_us);
    for (int place = 0; place < MOST_FINALISTS; place++) {
        Candidate *next = NULL;
        for (int i = 0; i < tuning->candidates.count; i++) {
            Candidate *candidate = tuning->candidates.items[i];
            if (may_be_finalist(tuning, candidate) && (!next || goes_before(candidate, next)))
                next = candidate;
        }
        if (!next || next->evaluation->screened_us > best * FINALIST_MARGINS[place])
            return;
        LIST_PUSH(&tuning->arena, &tuning->schedules.finalists, next);
    }
}

// Usually only the leader tries a schedule first. But it predicts the others poorly where a
// producer warp's own costs decide: its registers, in a kernel that has no producer by default, and
// its start-up, on a grid that runs at once.
static void add_first_wave(CaseTuning *tuning) {
    choose_finalists(tuning);
    for (int i = 0; i < tuning->schedules.finalists.count; i++) {
        Candidate *finalist = tuning->schedules.finalists.items[i];
        if (i == 0)
            offer(tuning, finalist, SCHEDULE_PERSISTENT);
        if ((i == 0 && !fills_its_sm(finalist)) || runs_at_once(tuning, finalist))
            offer(tuning, finalist, SCHEDULE_COPIES);
        if (i == 0 || !differs_under(finalist, SCHEDULE_COPIES))
            offer(tuning, finalist, SCHEDULE_PRODUCER);
        if (i == 0 && is_brief(tuning, finalist))
            add_alternative(tuning, finalist, SCHEDULE_PACKED);
        if (i == 0)
            add_alternative(tuning, finalist, SCHEDULE_PREFETCHED);
        if (i == 0 && !runs_at_once(tuning, finalist))
            add_alternative(tuning, finalist, SCHEDULE_CAPPED);
        if (i < 2)
            add_alternative(tuning, finalist, SCHEDULE_HOISTED);
    }
}

// The leader's time under `schedule` over its own; NAN if it has none yet.
static double leader_ratio(const CaseTuning *tuning, Schedule schedule) {
    const Candidate *leader = tuning->schedules.finalists.items[0];
    const Candidate *alternative = find_alternative(tuning, leader, schedule);
    return alternative && alternative->evaluation && alternative->evaluation->screened_us > 0
               ? alternative->evaluation->screened_us / leader->evaluation->screened_us
               : NAN;
}

static void offer_to_others(CaseTuning *tuning, Schedule schedule) {
    double ratio = leader_ratio(tuning, schedule);
    for (int i = 1; i < tuning->schedules.finalists.count; i++)
        if (isnan(ratio) || ratio <= PROMISING_RATIOS[schedule])
            offer(tuning, tuning->schedules.finalists.items[i], schedule);
}

static void spread_rewrite(CaseTuning *tuning, Schedule schedule) {
    for (int i = 1; i < tuning->schedules.finalists.count; i++)
        if (leader_ratio(tuning, schedule) < 0.98)
            add_alternative(tuning, tuning->schedules.finalists.items[i], schedule);
}

static void add_second_wave(CaseTuning *tuning) {
    if (tuning->schedules.finalists.count) {
        offer_to_others(tuning, SCHEDULE_PERSISTENT);
        offer_to_others(tuning, SCHEDULE_PRODUCER);
        Candidate *leader = tuning->schedules.finalists.items[0];
        if (!fills_its_sm(leader) || find_alternative(tuning, leader, SCHEDULE_COPIES))
            offer_to_others(tuning, SCHEDULE_COPIES);
        spread_rewrite(tuning, SCHEDULE_PREFETCHED);
        spread_rewrite(tuning, SCHEDULE_HOISTED);
        spread_rewrite(tuning, SCHEDULE_CAPPED);
        if (leader_ratio(tuning, SCHEDULE_PERSISTENT) < 1 &&
            leader->evaluation->screened_us >= MULTICAST_US)
            offer(tuning, leader, SCHEDULE_PAIRED);
    }
    add_incumbent(tuning);
}

// A program that waits has cores to spare, so every finalist tries the likely schedules at once. A
// second round of builds could then gain only a little, which counts only in a long kernel.
static void merge_waves(CaseTuning *tuning) {
    add_second_wave(tuning);
    const ScheduleState *state = &tuning->schedules;
    bool is_long =
        state->finalists.count && state->finalists.items[0]->evaluation->screened_us > LONG_US;
    tuning->schedules.waves += !is_long;
}

static void (*const WAVES[])(CaseTuning *) = {add_first_wave, add_second_wave};

bool schedules_begin(CaseTuning *tuning) {
    TRY(!case_declares(tuning->tuned, SCHEDULE_OPTION));
    int before = tuning->schedules.alternatives.count;
    while (tuning->schedules.started == tuning->schedules.alternatives.count &&
           tuning->schedules.waves < COUNT_OF(WAVES)) {
        WAVES[tuning->schedules.waves++](tuning);
        if (tuning->schedules.waves == 1 && tuning->coordinator->options.is_awaited)
            merge_waves(tuning);
    }
    tuning->coordinator->progress.candidates += tuning->schedules.alternatives.count - before;
    return tuning->schedules.started < tuning->schedules.alternatives.count;
}

// What the next wave would add if it began now.
static ScheduleState guess_wave(CaseTuning *tuning, Arena *arena) {
    CaseTuning guess = *tuning;
    guess.arena = *arena;
    guess.schedules = (ScheduleState){0};
    const ScheduleState *state = &tuning->schedules;
    for (int i = 0; i < state->finalists.count; i++)
        LIST_PUSH(&guess.arena, &guess.schedules.finalists, state->finalists.items[i]);
    for (int i = 0; i < state->alternatives.count; i++)
        LIST_PUSH(&guess.arena, &guess.schedules.alternatives, state->alternatives.items[i]);
    WAVES[state->waves](&guess);
    *arena = guess.arena;
    return guess.schedules;
}

// A quarter of the workers stay free for what is asked for.
static bool has_spare_worker(const BuildService *builds) {
    return build_service_busy_count(builds) + builds->pool.count / 4 + 1 < builds->pool.count;
}

// Near its end a tune has cores to spare, and waits for each wave's builds in turn. A guess only
// fills the cache, so it changes no choice. A repeated tune, which times nothing, makes none.
bool schedules_build_ahead(CaseTuning *tuning, Error *error) {
    BuildService *builds = &tuning->coordinator->builds;
    if (tuning->kind != TUNING_SEARCH || !tuning->proposed_all || !tuning->timing.conditions ||
        tuning->schedules.waves == COUNT_OF(WAVES) || !has_spare_worker(builds) ||
        case_declares(tuning->tuned, SCHEDULE_OPTION))
        return true;
    Arena arena = {0};
    ScheduleState guess = guess_wave(tuning, &arena);
    bool ok = true;
    for (int i = tuning->schedules.alternatives.count;
         ok && i < guess.alternatives.count && has_spare_worker(builds); i++) {
        const Candidate *alternative = guess.alternatives.items[i];
        unsigned *guessed = &alternative->parent->evaluation->guessed_schedules;
        ok = *guessed >> alternative->schedule & 1 ||
             build_service_submit_detached(builds, tuning->tuned, tuning->number,
                                           alternative->config, error);
        *guessed |= 1U << alternative->schedule;
    }
    arena_release(&arena);
    return ok;
}

void schedules_reopen(CaseTuning *tuning) {
    tuning->schedules.finalists.count = tuning->schedules.waves = 0;
}

Candidate *schedules_next(CaseTuning *tuning) {
    bool any = tuning->schedules.started < tuning->schedules.alternatives.count;
    return any ? tuning->schedules.alternatives.items[tuning->schedules.started++] : NULL;
}

static bool same_code(const Evaluation *evaluation, const Evaluation *other) {
    TRY(other->build && !other->build->failure);
    Arena arena = {0};
    Text first = {.arena = &arena}, second = {.arena = &arena};
    image_encode(&evaluation->build->image, &first);
    image_encode(&other->build->image, &second);
    bool same = first.length == second.length && memcmp(first.data, second.data, first.length) == 0;
    arena_release(&arena);
    return same;
}

// Waits for all the builds, so that which of two equal ones is kept never depends on their timing.
void schedules_advance(CaseTuning *tuning) {
    if (tuning->schedules.started < tuning->schedules.alternatives.count ||
        tuning->builds.lowering || tuning->builds.unbuilt > tuning->builds.late)
        return;
    for (int i = 0; i < tuning->schedules.alternatives.count; i++) {
        const Candidate *alternative = tuning->schedules.alternatives.items[i];
        if (alternative->evaluation->state != EVALUATION_UNCOMPARED)
            continue;
        bool known = same_code(alternative->evaluation, alternative->parent->evaluation);
        for (int j = 0; j < i && !known; j++)
            known = tuning->schedules.alternatives.items[j]->parent == alternative->parent &&
                    same_code(alternative->evaluation,
                              tuning->schedules.alternatives.items[j]->evaluation);
        if (known)
            verdicts_settle(alternative->evaluation, (Verdict){.status = STATUS_PRUNED});
        else
            verdicts_seek(alternative->evaluation);
    }
}

static bool improves_on(const CaseTuning *tuning, const Evaluation *evaluation,
                        const Evaluation *current) {
    TRY(evaluation->has_standing && current != tuning->winner);
    return evaluation == tuning->winner ||
           (current->has_standing && evaluation->standing.time_us < current->standing.time_us);
}

void schedules_conclude(CaseTuning *tuning) {
    for (int i = 0; i < tuning->schedules.alternatives.count; i++) {
        const Candidate *alternative = tuning->schedules.alternatives.items[i];
        const Evaluation *evaluation = alternative->evaluation;
        if (improves_on(tuning, evaluation, alternative->parent->evaluation)) {
            alternative->parent->config = alternative->config;
            alternative->parent->evaluation = alternative->evaluation;
        }
        if (!evaluation_is_ok(evaluation) && evaluation->verdict.status != STATUS_PRUNED)
            case_tuning_note(tuning, "%s was tried, and rejected as %s: %s%s%s",
                             literals_format(&tuning->arena, alternative->config),
                             status_name(evaluation->verdict.status), evaluation->verdict.cause,
                             evaluation->reproducer ? "; see " : "",
                             evaluation->reproducer ? evaluation->reproducer : "");
    }
}
