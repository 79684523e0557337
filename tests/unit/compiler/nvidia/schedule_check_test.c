// The check of the scheduled IR refuses each way in which two roles could wait for each other,
// or two users could meet in one buffer.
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
    return schedule_check_protocol(&kernel, error);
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

// A digit takes that buffer, and `a` or `b` frees buffer 0 or 1. `d` is a wgmma that reads buffer
// 0, and `w` waits for it. A loop's body stands in brackets.
static Steps buffer_steps_of(const char **letters, const ScheduledKernel *kernel, const IrOp *dot) {
    Steps steps = {0};
    while (**letters) {
        char letter = *(*letters)++;
        if (letter == ']')
            break;
        Step *step = schedule_add(kernel->plan, &steps, (Step){.kind = STEP_WAIT_WGMMA});
        if (letter == 'd') {
            *step = (Step){
                .kind = STEP_COMPUTE, .op = dot, .operand_buffers = {kernel->buffers.items[0]}};
        } else if (letter == '[') {
            *step = (Step){.kind = STEP_FENCE, .blocks = {buffer_steps_of(letters, kernel, dot)}};
        } else if (letter != 'w') {
            step->kind = letter >= 'a' ? STEP_FREE : STEP_STORE_TILE;
            LIST_PUSH(test_arena(), &step->buffers,
                      kernel->buffers.items[letter - (letter >= 'a' ? 'a' : '0')]);
        }
    }
    return steps;
}

// The buffers get their places from the steps `allocated`, and then serve the steps `used`.
static bool check_buffers(const char *allocated, const char *used, Error *error) {
    IrValue value = {0}, *result = &value;
    IrOp dot = {.code = IR_DOT, .results = &result};
    Plan plan = {.arena = test_arena(),
                 .function = &(IrFunction){.value_count = 1},
                 .values = &(ValuePlan){.dot = &(DotPlan){.kind = DOT_WGMMA}}};
    SharedBuffer buffers[] = {{0, "tile", 4096, 1024, {0}}, {1, "tile", 4096, 1024, {0}}};
    ScheduledKernel kernel = {.plan = &plan};
    for (int i = 0; i < COUNT_OF(buffers); i++)
        LIST_PUSH(plan.arena, &kernel.buffers, &buffers[i]);
    kernel.consumers = buffer_steps_of(&allocated, &kernel, &dot);
    allocate_buffers(&kernel);
    kernel.consumers = buffer_steps_of(&used, &kernel, &dot);
    return schedule_check_buffers(&kernel, error);
}

TEST(a_schedule_that_misuses_a_buffer_is_refused) {
    assert_ok(check_buffers("0[1db]wa", "0[1db]wa", error));
    assert_ok(check_buffers("0a1b", "0dwa1b", error));
    assert_fails(check_buffers("0a1b", "01ab", error), ERROR_INTERNAL, "buffer1 overlaps");
    assert_fails(check_buffers("0a", "0adw", error), ERROR_INTERNAL, "used but not alive");
    assert_fails(check_buffers("0a", "0daw", error), ERROR_INTERNAL, "while a wgmma reads it");
    assert_fails(check_buffers("0a", "0[a]", error), ERROR_INTERNAL, "not freed in the block");
    assert_fails(check_buffers("0a", "1b", error), ERROR_INTERNAL, "does not fit");
}
