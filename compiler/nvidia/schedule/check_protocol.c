// Checks the protocol of the steps, without running them.
//
// Each role takes one stage of a group in every iteration and gives it up in that iteration. If
// all also do so within the same loops and branches, and meet at the same points, none can wait for
// something that another never does.
#include "compiler/nvidia/schedule/schedule.h"

#include <string.h>

typedef struct {
    const IrOp *around;     // the loop or branch that holds the step
    const LoadGroup *group; // NULL for a meeting,
    const IrOp *after;      // which follows this
} Exchange;

typedef struct {
    const Plan *plan;
    Error *error;
    int *open;      // by load group: 1 if its stage is taken
    int *unmatched; // likewise: its loads that have been made and not read
    int direction;  // 1 for a role that makes them, -1 for the one that reads them
    LIST(Exchange) exchanges;
} Checker;

static bool broken(const Checker *checker, const char *why) {
    return fail(checker->error, ERROR_INTERNAL, "the schedule is broken: %s", why);
}

static bool check_stage_step(Checker *checker, const Step *step, const IrOp *around) {
    const LoadGroup *group = step->group;
    int *open = &checker->open[group->index];
    if (step->kind == STEP_ACQUIRE || step->kind == STEP_WAIT) {
        LIST_PUSH(checker->plan->arena, &checker->exchanges, ((Exchange){around, group, NULL}));
        return !(*open)++ || broken(checker, "a stage is taken twice");
    }
    if (step->kind == STEP_COMMIT || step->kind == STEP_RELEASE || step->kind == STEP_HOLD)
        return (*open)-- || broken(checker, "a stage is given up but was not taken");
    // A load with guards has two steps, of which one runs.
    if (step->kind != STEP_COPY || !step->load->by_tma)
        checker->unmatched[group->index] += checker->direction;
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
            LIST_PUSH(checker->plan->arena, &checker->exchanges,
                      ((Exchange){around, NULL, step->op}));
        if (step->group && step->group->has_producer && !step->is_late)
            TRY(check_stage_step(checker, step, around));
        for (int j = 0; j < COUNT_OF(step->blocks); j++)
            TRY(check_steps(checker, &step->blocks[j], step->op));
    }
    for (int i = 0; i < steps->count; i++) {
        const LoadGroup *group = steps->items[i]->group;
        if (group && checker->open[group->index])
            return broken(checker, "a stage is left unfinished");
    }
    return !turns || broken(checker, "a turn is never passed on");
}

static bool takes_part(const Checker *role, Exchange exchange) {
    for (int i = 0; i < role->exchanges.count; i++)
        if (!memcmp(&role->exchanges.items[i], &exchange, sizeof exchange))
            return true;
    return false;
}

static bool check_exchanges(const Checker *consumers, const Checker *producers, int count) {
    static const char lonely[] = "one role waits where the other never comes";
    for (int i = 0; i < count; i++)
        for (int j = 0; j < producers[i].exchanges.count; j++)
            TRY(takes_part(consumers, producers[i].exchanges.items[j]) ||
                broken(consumers, lonely));
    for (int i = 0; i < consumers->exchanges.count; i++) {
        Exchange exchange = consumers->exchanges.items[i];
        int partners = 0;
        for (int j = 0; j < count; j++)
            partners += takes_part(&producers[j], exchange);
        TRY(partners >= (exchange.group ? 1 : count) || broken(consumers, lonely));
    }
    return true;
}

bool schedule_check_protocol(const ScheduledKernel *kernel, Error *error) {
    const Plan *plan = kernel->plan;
    Checker consumers = {.plan = plan,
                         .error = error,
                         .open = ARENA_ARRAY(plan->arena, int, plan->load_group_count),
                         .unmatched = ARENA_ARRAY(plan->arena, int, plan->load_group_count),
                         .direction = -1};
    Checker *producers = ARENA_ARRAY(plan->arena, Checker, plan->roles.count);
    for (int i = 0; i < plan->roles.count; i++) {
        producers[i] = consumers;
        producers[i].direction = 1;
        TRY(check_steps(&producers[i], &kernel->producers[i], NULL));
    }
    TRY(check_steps(&consumers, &kernel->consumers, NULL) &&
        check_exchanges(&consumers, producers, plan->roles.count));
    for (int i = 0; i < plan->load_group_count; i++)
        TRY(!consumers.unmatched[i] || broken(&consumers, "a stage is left unfinished"));
    return true;
}
