// Checks the lives and places of the buffers, by following the consumers' steps.
//
// No two live buffers overlap, and a step uses only live ones. A block leaves alive just what it
// found, so every iteration and either arm of a branch do. And no buffer is freed, or stage
// released, while a wgmma that reads it is in flight.
#include "compiler/nvidia/schedule/schedule.h"

#include <string.h>

typedef struct {
    const ScheduledKernel *kernel;
    Error *error;
    bool *alive;                  // by buffer
    const Step **visitors;        // by value id: the last step whose operands led to it
    LIST(const Step *) in_flight; // for each group of wgmma, from the oldest, its dot
    const Step *last_wgmma;
} Checker;

static bool broken(const Checker *checker, const SharedBuffer *buffer, const char *why) {
    return fail(checker->error, ERROR_INTERNAL, "the schedule is broken: buffer%d %s",
                buffer->index, why);
}

static bool check_use(const Checker *checker, const SharedBuffer *buffer) {
    return !buffer || checker->alive[buffer->index] ||
           broken(checker, buffer, "is used but not alive");
}

static bool check_take(const Checker *checker, const SharedBuffer *buffer) {
    const SharedBuffers *all = &checker->kernel->buffers;
    Span span = buffer->span;
    if (span.begin % buffer->alignment || span.end - span.begin < buffer->bytes ||
        span.end > checker->kernel->shared_bytes)
        return broken(checker, buffer, "does not fit its place");
    for (int i = 0; i < all->count; i++)
        if (checker->alive[i] && spans_overlap(all->items[i]->span, span))
            return broken(checker, buffer, "overlaps one that is alive");
    checker->alive[buffer->index] = true;
    return true;
}

static bool check_free(const Checker *checker, const SharedBuffer *buffer) {
    TRY(check_use(checker, buffer));
    for (int i = 0; i < checker->in_flight.count; i++) {
        const Step *dot = checker->in_flight.items[i];
        if (dot->operand_buffers[0] == buffer || dot->operand_buffers[1] == buffer)
            return broken(checker, buffer, "is freed while a wgmma reads it");
    }
    checker->alive[buffer->index] = false;
    return true;
}

static bool check_release(const Checker *checker, const LoadGroup *group) {
    for (int i = 0; i < checker->in_flight.count; i++)
        if (dot_reads_group(checker->kernel->plan, checker->in_flight.items[i]->op, group))
            return broken(checker, checker->kernel->stages[group->index],
                          "has a stage released while a wgmma reads it");
    return true;
}

// A lazy value reads its operands where it is used.
static bool check_value(const Checker *checker, const Step *step, const IrValue *value) {
    const ValuePlan *planned = plan_of(checker->kernel->plan, value);
    if (checker->visitors[value->id] == step)
        return true;
    checker->visitors[value->id] = step;
    for (int i = 0; (planned->lazy || planned->deferred) && i < value->op->operand_count; i++)
        TRY(check_value(checker, step, value->op->operands[i]));
    return check_use(checker, checker->kernel->copies[value->id]);
}

static bool check_uses(const Checker *checker, const Step *step) {
    for (int i = 0; step->kind == STEP_COMPUTE && i < step->op->operand_count; i++)
        TRY(check_value(checker, step, step->op->operands[i]));
    if (step->group)
        TRY(check_use(checker, checker->kernel->stages[step->group->index]));
    return check_use(checker, step->operand_buffers[0]) &&
           check_use(checker, step->operand_buffers[1]);
}

static void follow_wgmma(Checker *checker, const Step *step) {
    const Plan *plan = checker->kernel->plan;
    if (step->kind == STEP_COMPUTE && plan_is_wgmma(plan, step->op))
        checker->last_wgmma = step;
    if (step == checker->last_wgmma || step->kind == STEP_SECOND_HALF)
        LIST_PUSH(plan->arena, &checker->in_flight, checker->last_wgmma);
    int finished = step->kind == STEP_WAIT_WGMMA ? checker->in_flight.count - step->kept : 0;
    if (finished <= 0)
        return;
    checker->in_flight.count = step->kept;
    memmove(checker->in_flight.items, checker->in_flight.items + finished,
            sizeof(Step *) * (size_t)step->kept);
}

static bool check_steps(Checker *checker, const Steps *steps);

static bool check_block(Checker *checker, const Steps *steps) {
    const SharedBuffers *all = &checker->kernel->buffers;
    const bool *before =
        arena_copy(checker->kernel->plan->arena, checker->alive, sizeof(bool) * (size_t)all->count);
    TRY(check_steps(checker, steps));
    for (int i = 0; i < all->count; i++)
        if (checker->alive[i] != before[i])
            return broken(checker, all->items[i], "is not freed in the block that takes it");
    return true;
}

static bool check_steps(Checker *checker, const Steps *steps) {
    for (int i = 0; i < steps->count; i++) {
        const Step *step = steps->items[i];
        TRY(check_uses(checker, step));
        for (int j = 0; j < step->buffers.count; j++)
            TRY((step_frees(step) ? check_free : check_take)(checker, step->buffers.items[j]));
        if (step->kind == STEP_RELEASE && !step->is_late)
            TRY(check_release(checker, step->group));
        follow_wgmma(checker, step);
        for (int j = 0; j < COUNT_OF(step->blocks) && step->blocks[j].count; j++)
            TRY(check_block(checker, &step->blocks[j]));
    }
    return true;
}

bool schedule_check_buffers(const ScheduledKernel *kernel, Error *error) {
    const Plan *plan = kernel->plan;
    Checker checker = {.kernel = kernel,
                       .error = error,
                       .alive = ARENA_ARRAY(plan->arena, bool, kernel->buffers.count),
                       .visitors =
                           ARENA_ARRAY(plan->arena, const Step *, plan->function->value_count)};
    for (int i = 0; i < kernel->initial_count; i++)
        TRY(check_take(&checker, kernel->buffers.items[i]));
    return check_steps(&checker, &kernel->consumers);
}
