// Tries the compiler's other schedules on a case's best configs.
//
// Which schedule is fastest is hard to predict, and making it a tunable would multiply the space.
// So once every candidate has been screened, the best few are built again under other schedules.
// Those *variants* that give new code are verified and raced like any trial, and a candidate ends
// up with the config and the time of its fastest.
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
    [SCHEDULE_COPIES] = 0.99, [SCHEDULE_PRODUCER] = 1, [SCHEDULE_PERSISTENT] = 1.03};

static bool may_vary(const Contest *contest, const Candidate *candidate) {
    const Trial *trial = candidate->trial;
    TRY(trial_is_ok(trial) && trial->screened_us > 0 && trial->build->image.schedules);
    for (int i = 0; i < contest->finalists.count; i++)
        TRY(contest->finalists.items[i]->trial != trial);
    return true;
}

static const Candidate *find_variant(const Contest *contest, const Candidate *parent,
                                     Schedule schedule) {
    for (int i = 0; i < contest->variants.count; i++) {
        const Candidate *variant = contest->variants.items[i];
        if (variant->parent->trial == parent->trial && variant->schedule == schedule)
            return variant;
    }
    return NULL;
}

static bool differs_under(const Candidate *candidate, Schedule schedule) {
    return candidate->trial->build->image.schedules >> schedule & 1;
}

static void add_variant(Contest *contest, Candidate *parent, Schedule schedule) {
    if (!differs_under(parent, schedule) || find_variant(contest, parent, schedule))
        return;
    Arena *arena = &contest->arena;
    int count = parent->config.count;
    Argument *items = ARENA_ARRAY(arena, Argument, count + 1);
    memcpy(items, parent->config.items, (size_t)count * sizeof *items);
    items[count] = (Argument){
        .name = SCHEDULE_OPTION, .kind = ARGUMENT_STRING, .string = schedule_name(schedule)};
    Candidate variant = {.point = parent->point,
                         .config = {items, count + 1},
                         .parent = parent,
                         .schedule = schedule};
    LIST_PUSH(arena, &contest->variants, arena_copy(arena, &variant, sizeof variant));
    contest->coordinator->progress.candidates++;
}

static bool runs_at_once(const Contest *contest, const Candidate *candidate) {
    return candidate->trial->programs <= contest->coordinator->site.device->processors;
}

// A block has nothing to persist for, if every program has a processor to itself.
static void offer(Contest *contest, Candidate *parent, Schedule schedule) {
    if (schedule < SCHEDULE_PERSISTENT || !runs_at_once(contest, parent))
        add_variant(contest, parent, schedule);
}

// An incumbent that won by its schedule must be in the race to keep its title.
static void add_incumbent(Contest *contest) {
    Arguments config;
    Error ignored;
    Schedule schedule;
    if (!schedule_parse(json_get_string(contest->incumbent, SCHEDULE_OPTION), &schedule))
        return;
    json_t *plain = json_copy((json_t *)contest->incumbent);
    bool scheduled = json_object_del(plain, SCHEDULE_OPTION) == 0 &&
                     literals_from_json(&contest->arena, plain, &config, &ignored);
    json_decref(plain);
    for (int i = 0; scheduled && i < contest->candidates.count; i++) {
        Candidate *candidate = contest->candidates.items[i];
        if (literals_equal(candidate->config, config) && trial_is_ok(candidate->trial))
            add_variant(contest, candidate, schedule);
    }
}

// Every choice rests only on journalled times, so a repeat makes the same ones.
static bool goes_before(const Candidate *candidate, const Candidate *other) {
    double time = candidate->trial->screened_us, other_time = other->trial->screened_us;
    return time < other_time || (time == other_time && candidate->point < other->point);
}

static void choose_finalists(Contest *contest) {
    double best = INFINITY;
    for (int i = 0; i < contest->trials.count; i++)
        if (trial_is_ok(contest->trials.items[i]) && contest->trials.items[i]->screened_us > 0)
            best = fmin(best, contest->trials.items[i]->screened_us);
    for (int place = 0; place < MOST_FINALISTS; place++) {
        Candidate *next = NULL;
        for (int i = 0; i < contest->candidates.count; i++) {
            Candidate *candidate = contest->candidates.items[i];
            if (may_vary(contest, candidate) && (!next || goes_before(candidate, next)))
                next = candidate;
        }
        if (!next || next->trial->screened_us > best * FINALIST_MARGINS[place])
            return;
        LIST_PUSH(&contest->arena, &contest->finalists, next);
    }
}

// The leader says little about the others where a producer's own costs decide: its registers, in a
// kernel that has none by default, and its start, on a grid that runs at once.
static void add_first_wave(Contest *contest) {
    choose_finalists(contest);
    for (int i = 0; i < contest->finalists.count; i++) {
        Candidate *finalist = contest->finalists.items[i];
        if (i == 0)
            offer(contest, finalist, SCHEDULE_PERSISTENT);
        if (i == 0 || runs_at_once(contest, finalist))
            offer(contest, finalist, SCHEDULE_COPIES);
        if (i == 0 || !differs_under(finalist, SCHEDULE_COPIES))
            offer(contest, finalist, SCHEDULE_PRODUCER);
    }
}

// The leader's time under `schedule` over its own; NAN if it has none.
static double leader_ratio(const Contest *contest, Schedule schedule) {
    const Candidate *leader = contest->finalists.items[0];
    const Candidate *variant = find_variant(contest, leader, schedule);
    return variant && variant->trial->screened_us > 0
               ? variant->trial->screened_us / leader->trial->screened_us
               : NAN;
}

static void spread(Contest *contest, Schedule schedule) {
    double ratio = leader_ratio(contest, schedule);
    for (int i = 1; i < contest->finalists.count; i++)
        if (isnan(ratio) || ratio <= PROMISING_RATIOS[schedule])
            offer(contest, contest->finalists.items[i], schedule);
}

static void add_second_wave(Contest *contest) {
    if (contest->finalists.count) {
        spread(contest, SCHEDULE_PERSISTENT);
        spread(contest, SCHEDULE_PRODUCER);
        spread(contest, SCHEDULE_COPIES);
        if (leader_ratio(contest, SCHEDULE_PERSISTENT) < 1)
            offer(contest, contest->finalists.items[0], SCHEDULE_PAIRED);
    }
    add_incumbent(contest);
}

bool schedules_begin(Contest *contest) {
    static void (*const waves[])(Contest *) = {add_first_wave, add_second_wave};
    TRY(!case_declares(contest->tuned, SCHEDULE_OPTION));
    while (contest->variants_started == contest->variants.count &&
           contest->schedule_waves < COUNT_OF(waves))
        waves[contest->schedule_waves++](contest);
    return contest->variants_started < contest->variants.count;
}

Candidate *schedules_next(Contest *contest) {
    bool any = contest->variants_started < contest->variants.count;
    return any ? contest->variants.items[contest->variants_started++] : NULL;
}

static bool same_code(const Trial *trial, const Trial *other) {
    TRY(other->build && !other->build->failure);
    Arena arena = {0};
    Text first = {.arena = &arena}, second = {.arena = &arena};
    image_encode(&trial->build->image, &first);
    image_encode(&other->build->image, &second);
    bool same = first.length == second.length && memcmp(first.data, second.data, first.length) == 0;
    arena_release(&arena);
    return same;
}

// Waits for all the builds, so that which of two equal ones is kept never depends on their timing.
void schedules_advance(Contest *contest) {
    if (contest->variants_started < contest->variants.count || contest->jobs || contest->building)
        return;
    for (int i = 0; i < contest->variants.count; i++) {
        const Candidate *variant = contest->variants.items[i];
        if (variant->trial->state != TRIAL_UNCOMPARED)
            continue;
        bool known = same_code(variant->trial, variant->parent->trial);
        for (int j = 0; j < i && !known; j++)
            known = contest->variants.items[j]->parent == variant->parent &&
                    same_code(variant->trial, contest->variants.items[j]->trial);
        if (known)
            verdicts_settle(variant->trial, (Ruling){.status = "pruned"});
        else
            verdicts_seek(variant->trial);
    }
}

static bool improves_on(const Contest *contest, const Trial *trial, const Trial *current) {
    TRY(trial->has_standing && current != contest->winner);
    return trial == contest->winner ||
           (current->has_standing && trial->standing.time_us < current->standing.time_us);
}

void schedules_conclude(Contest *contest) {
    for (int i = 0; i < contest->variants.count; i++) {
        const Candidate *variant = contest->variants.items[i];
        const Trial *trial = variant->trial;
        if (improves_on(contest, trial, variant->parent->trial)) {
            variant->parent->config = variant->config;
            variant->parent->trial = variant->trial;
        }
        if (!trial_is_ok(trial) && strcmp(trial->ruling.status, "pruned") != 0)
            contest_note(contest, "%s was tried, and rejected as %s: %s%s%s",
                         literals_format(&contest->arena, variant->config), trial->ruling.status,
                         trial->ruling.cause, trial->reproducer ? "; see " : "",
                         trial->reproducer ? trial->reproducer : "");
    }
}
