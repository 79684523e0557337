// Checks the protocol of the steps, without running them.
//
// Each role takes one stage of a group in every iteration and gives it up in that iteration. If
// both also do so within the same loops and branches, and meet at the same points, neither can wait
// for something that the other never does.
#include "compiler/nvidia/schedule/schedule.h"

#include <string.h>

typedef struct {
    const IrOp *around; // the loop or branch that holds the step
    const void *what;   // a load group, or the operation that a meeting follows
} Exchange;

typedef struct {
    const Plan *plan;
    Error *error;
    int *open;   // by load group: 1 if its stage is taken
    int *loaded; // likewise: how many of its loads this role has made or read since
    LIST(Exchange) exchanges;
} Checker;

static bool broken(const Checker *checker, const char *why) {
    return fail(checker->error, ERROR_INTERNAL, "the schedule is broken: %s", why);
}

static bool check_stage_step(Checker *checker, const Step *step, const IrOp *around) {
    const LoadGroup *group = step->group;
    int *open = &checker->open[group->index];
    if (step->kind == STEP_ACQUIRE || step->kind == STEP_WAIT) {
        LIST_PUSH(checker->plan->arena, &checker->exchanges, ((Exchange){around, group}));
        checker->loaded[group->index] = 0;
        return !(*open)++ || broken(checker, "a stage is taken twice");
    }
    if (step->kind == STEP_COMMIT || step->kind == STEP_RELEASE)
        return (*open)-- || broken(checker, "a stage is given up but was not taken");
    // A load with guards has two steps, of which one runs.
    checker->loaded[group->index] += step->kind != STEP_COPY || !step->load->by_tma;
    // The commit announces TMA's bytes, which may follow it.
    return *open || step->kind == STEP_TMA_LOAD || broken(checker, "a stage is used but not taken");
}

static bool check_steps(Checker *checker, const Steps *steps, const IrOp *around) {
    int turns = 0;
    for (int i = 0; i < steps->count; i++) {
        const Step *step = steps->items[i];
        turns += (step->kind == STEP_TAKE_TURN) - (step->kind == STEP_PASS_TURN);
        if (turns < 0 || turns > 1 || (turns && (step->blocks[0].count || step->kind == STEP_MEET)))
            return broken(checker, "a turn is not passed on in time");
        if (step->kind == STEP_MEET)
            LIST_PUSH(checker->plan->arena, &checker->exchanges, ((Exchange){around, step->op}));
        if (step->group && step->group->has_producer)
            TRY(check_stage_step(checker, step, around));
        for (int j = 0; j < COUNT_OF(step->blocks); j++)
            TRY(check_steps(checker, &step->blocks[j], step->op));
    }
    for (int i = 0; i < steps->count; i++) {
        const LoadGroup *group = steps->items[i]->group;
        if (group && group->has_producer &&
            (checker->open[group->index] || checker->loaded[group->index] != group->loads.count))
            return broken(checker, "a stage is left unfinished");
    }
    return !turns || broken(checker, "a turn is never passed on");
}

static bool check_role(const Plan *plan, const Steps *steps, Checker *checker, Error *error) {
    *checker = (Checker){.plan = plan,
                         .error = error,
                         .open = ARENA_ARRAY(plan->arena, int, plan->load_group_count),
                         .loaded = ARENA_ARRAY(plan->arena, int, plan->load_group_count)};
    return check_steps(checker, steps, NULL);
}

bool schedule_check(const ScheduledKernel *kernel, Error *error) {
    Checker producer, consumers;
    TRY(check_role(kernel->plan, &kernel->producer, &producer, error) &&
        check_role(kernel->plan, &kernel->consumers, &consumers, error));
    int matched = 0;
    for (int i = 0; i < producer.exchanges.count; i++)
        for (int j = 0; j < consumers.exchanges.count; j++)
            matched += !memcmp(&producer.exchanges.items[i], &consumers.exchanges.items[j],
                               sizeof(Exchange));
    return (matched == producer.exchanges.count && matched == consumers.exchanges.count) ||
           broken(&producer, "one role waits where the other never comes");
}
