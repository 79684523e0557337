// Tries the compiler's other schedules on a case's best configs.
//
// Which schedule is fastest is hard to predict, and making it a tunable would triple the space. So
// once every candidate has been screened, the best few are built again under each schedule. Those
// *variants* that give new code are verified and raced like any trial, and a candidate ends up with
// the config and the time of its fastest.
#include "tuner/coordinator/coordinator.h"

#include <math.h>
#include <string.h>

enum { FINALISTS = 4, CLOSE_FINALISTS = 7 };
// No schedule makes up for a config that is slower than the best by more than this.
static const double FINALIST_MARGIN = 1.5;
// Two samples do not rank configs that are this close, so more of them are taken.
static const double CLOSE_MARGIN = 1.06;

static bool may_vary(const Contest *contest, const Candidate *candidate) {
    const Trial *trial = candidate->trial;
    TRY(trial_is_ok(trial) && trial->screened_us > 0 && trial->build->image.schedules);
    for (int i = 0; i < contest->variants.count; i++)
        TRY(contest->variants.items[i]->parent->trial != trial);
    return true;
}

static void add_variants(Contest *contest, Candidate *parent) {
    Arena *arena = &contest->arena;
    int count = parent->config.count;
    for (Schedule schedule = SCHEDULE_COPIES; schedule <= SCHEDULE_PAIRED; schedule++) {
        if (!(parent->trial->build->image.schedules >> schedule & 1))
            continue;
        Argument *items = ARENA_ARRAY(arena, Argument, count + 1);
        memcpy(items, parent->config.items, (size_t)count * sizeof *items);
        items[count] = (Argument){
            .name = SCHEDULE_OPTION, .kind = ARGUMENT_STRING, .string = schedule_name(schedule)};
        Candidate variant = {
            .point = parent->point, .config = {items, count + 1}, .parent = parent};
        LIST_PUSH(arena, &contest->variants, arena_copy(arena, &variant, sizeof variant));
        contest->coordinator->progress.candidates++;
    }
}

// An incumbent that won by its schedule must be in the race to keep its title.
static void add_incumbent(Contest *contest) {
    Arguments config;
    Error ignored;
    json_t *plain = json_copy((json_t *)contest->incumbent);
    bool scheduled = json_object_del(plain, SCHEDULE_OPTION) == 0 &&
                     literals_from_json(&contest->arena, plain, &config, &ignored);
    json_decref(plain);
    for (int i = 0; scheduled && i < contest->candidates.count; i++) {
        Candidate *candidate = contest->candidates.items[i];
        if (literals_equal(candidate->config, config) && may_vary(contest, candidate))
            add_variants(contest, candidate);
    }
}

// The choice rests only on journalled times, so a repeat makes the same one.
static bool goes_before(const Candidate *candidate, const Candidate *other) {
    double time = candidate->trial->screened_us, other_time = other->trial->screened_us;
    return time < other_time || (time == other_time && candidate->point < other->point);
}

static void choose_finalists(Contest *contest) {
    double best = INFINITY;
    for (int i = 0; i < contest->trials.count; i++)
        if (trial_is_ok(contest->trials.items[i]) && contest->trials.items[i]->screened_us > 0)
            best = fmin(best, contest->trials.items[i]->screened_us);
    for (int chosen = 0; chosen < CLOSE_FINALISTS; chosen++) {
        Candidate *next = NULL;
        for (int i = 0; i < contest->candidates.count; i++) {
            Candidate *candidate = contest->candidates.items[i];
            if (may_vary(contest, candidate) && (!next || goes_before(candidate, next)))
                next = candidate;
        }
        if (next && next->trial->screened_us <=
                        best * (chosen < FINALISTS ? FINALIST_MARGIN : CLOSE_MARGIN))
            add_variants(contest, next);
    }
    add_incumbent(contest);
}

bool schedules_begin(Contest *contest) {
    if (!contest->schedules_tried && !case_declares(contest->tuned, SCHEDULE_OPTION))
        choose_finalists(contest);
    contest->schedules_tried = true;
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
