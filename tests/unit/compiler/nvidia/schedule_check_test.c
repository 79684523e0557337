// The check of the scheduled IR refuses each way in which two roles could wait for each other.
#include "compiler/nvidia/schedule/schedule.h"
#include "tests/unit/unit.h"

// One letter for each step, on one group of one load.
static Steps steps_of(const char *letters, const LoadGroup *group) {
    static const char known[] = "acCwrR<>m";
    static const StepKind kinds[] = {STEP_ACQUIRE,   STEP_COPY,      STEP_COMMIT,
                                     STEP_WAIT,      STEP_READ,      STEP_RELEASE,
                                     STEP_TAKE_TURN, STEP_PASS_TURN, STEP_MEET};
    Steps steps = {0};
    for (; *letters; letters++) {
        Step step = {.kind = kinds[strchr(known, *letters) - known],
                     .group = strchr("<>m", *letters) ? NULL : group,
                     .load = group->loads.items[0]};
        LIST_PUSH(test_arena(), &steps, (Step *)arena_copy(test_arena(), &step, sizeof step));
    }
    return steps;
}

static bool check(const char *producer, const char *consumers, Error *error) {
    Plan plan = {.arena = test_arena(), .load_group_count = 1};
    PipelinedLoad load = {0};
    LoadGroup group = {.has_producer = true};
    LIST_PUSH(plan.arena, &group.loads, &load);
    LIST_PUSH(plan.arena, &plan.roles, (ProducerRole){0});
    Steps steps = steps_of(producer, &group);
    ScheduledKernel kernel = {
        .plan = &plan, .producers = &steps, .consumers = steps_of(consumers, &group)};
    return schedule_check(&kernel, error);
}

TEST(a_schedule_whose_roles_disagree_is_refused) {
    assert_ok(check("macC", "mwr<>R", error));
    assert_fails(check("acC", "wr", error), ERROR_INTERNAL, "left unfinished");
    assert_fails(check("aC", "wrR", error), ERROR_INTERNAL, "left unfinished");
    assert_fails(check("acC", "rwR", error), ERROR_INTERNAL, "used but not taken");
    assert_fails(check("acC", "wwrR", error), ERROR_INTERNAL, "taken twice");
    assert_fails(check("", "wrR", error), ERROR_INTERNAL, "the other never comes");
    assert_fails(check("acC", "mwrR", error), ERROR_INTERNAL, "the other never comes");
    assert_fails(check("acC", "w<rR", error), ERROR_INTERNAL, "never passed on");
    assert_fails(check("macC", "<m>wrR", error), ERROR_INTERNAL, "not passed on in time");
}
