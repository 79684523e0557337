// Places the barriers that keep the users of one piece of memory apart.
//
// A thread that frees a buffer is done with it, but others may not be. And a program's accesses to
// global memory take effect in order, even when different threads carry them out. So lowering
// records each such event, within the loops and branches around it, and emits a tentative barrier
// wherever one could be needed. One analysis then follows the events that no barrier has yet
// covered along every path, back edges included, and keeps a barrier only where one of them meets a
// later event that it conflicts with.
#include "compiler/nvidia/lower/instructions.h"

#include <string.h>

typedef enum { EVENT_BARRIER, EVENT_TAKE, EVENT_FREE, EVENT_ACCESS, EVENT_LOOP, EVENT_BRANCH } Kind;

typedef LIST(struct Event *) Events;

typedef struct Event {
    Kind kind;
    int index;
    Span span;
    const IrOp *op;          // an access, or a loop of the source
    const IrValue *pointers; // NULL if any thread may touch any element
    LinearMap threads;
    Events parts[2]; // a branch's arms, or a loop's parts before and after its test
    int part;        // the one being recorded
    struct Event *parent;
    Step *step;
    MlirOperation barrier; // just before it, and tentative
    bool keeps_barrier;
} Event;

typedef struct Hazards {
    const Plan *plan;
    Events all;
    Event *region; // being recorded
} Hazards;

static const char WARP_BARRIER[] = "bar.warp.sync -1;";

// Here a loaded address may reach anything: unlike prefetching, a barrier too many costs little.
static uint64_t reach(uint64_t roots) {
    return roots >> LOADED_ROOTS_SHIFT ? UINT64_MAX : roots;
}

// Recording

static Event *record(const Lowering *lowering, Event event) {
    Hazards *hazards = lowering->hazards;
    event.index = hazards->all.count;
    event.parent = hazards->region;
    event.step = lowering->step;
    Event *recorded = arena_copy(lowering->arena, &event, sizeof event);
    LIST_PUSH(lowering->arena, &hazards->all, recorded);
    LIST_PUSH(lowering->arena, &event.parent->parts[event.parent->part], recorded);
    return recorded;
}

static MlirOperation emit_barrier(Lowering *lowering) {
    const Plan *plan = lowering->plan;
    int threads = 1 << plan->thread_bits;
    turn_pass(lowering); // or the other warpgroup would never come
    if (threads == WARP_THREADS)
        return ptx_statement(lowering, WARP_BARRIER);
    return ptx_statement(lowering, plan->has_producer
                                       ? arena_format(lowering->arena, "bar.sync %d, %d;",
                                                      BARRIER_CONSUMERS, threads)
                                       : "bar.sync 0;");
}

void hazards_begin(Lowering *lowering) {
    lowering->hazards = ARENA_NEW(lowering->arena, Hazards);
    *lowering->hazards =
        (Hazards){.plan = lowering->plan, .region = ARENA_NEW(lowering->arena, Event)};
}

void warp_barrier(Lowering *lowering) {
    ptx_statement(lowering, WARP_BARRIER);
}

void consumer_barrier(Lowering *lowering) {
    if (!lowering->step || lowering->step->kind != STEP_BARRIER)
        lowering_note(lowering, "barrier");
    emit_barrier(lowering);
    record(lowering, (Event){.kind = EVENT_BARRIER});
    lowering->shared.just_freed.count = 0;
}

void hazards_take(Lowering *lowering, Span span) {
    record(lowering, (Event){.kind = EVENT_TAKE, .span = span, .barrier = emit_barrier(lowering)});
}

void hazards_free(Lowering *lowering, Span span) {
    record(lowering, (Event){.kind = EVENT_FREE, .span = span});
}

void order_global_access(Lowering *lowering, const IrOp *op, const Layout *layout) {
    if (reach(plan_of(lowering->plan, op->operands[0])->roots) &
        reach(lowering->plan->written_roots))
        record(lowering, (Event){.kind = EVENT_ACCESS,
                                 .op = op,
                                 .pointers = layout ? op->operands[0] : NULL,
                                 .threads = layout ? layout->threads : (LinearMap){0},
                                 .barrier = emit_barrier(lowering)});
}

void hazards_enter_loop(Lowering *lowering, const IrOp *loop) {
    if (!lowering->is_producer)
        lowering->hazards->region = record(
            lowering, (Event){.kind = EVENT_LOOP, .op = loop, .barrier = emit_barrier(lowering)});
}

void hazards_enter_branch(Lowering *lowering) {
    if (!lowering->is_producer)
        lowering->hazards->region = record(lowering, (Event){.kind = EVENT_BRANCH});
}

void hazards_next_part(Lowering *lowering) {
    if (!lowering->is_producer)
        lowering->hazards->region->part = 1;
}

void hazards_leave(Lowering *lowering) {
    if (!lowering->is_producer)
        lowering->hazards->region = lowering->hazards->region->parent;
}

// The analysis

// What is known of each event at one point. An access of an earlier iteration had other pointers,
// even if they have the same name.
typedef enum { COVERED, PENDING, PENDING_FROM_EARLIER } State;

static State *states_copy(const Hazards *hazards, const State *states) {
    size_t bytes = sizeof(State) * (size_t)(hazards->all.count + 1);
    Arena *arena = hazards->plan->arena;
    return states ? arena_copy(arena, states, bytes) : arena_allocate(arena, bytes);
}

static void cover_all(const Hazards *hazards, State *states) {
    memset(states, COVERED, sizeof(State) * (size_t)hazards->all.count);
}

// True if that changed `states`.
static bool join(const Hazards *hazards, State *states, const State *others) {
    bool changed = false;
    for (int i = 0; i < hazards->all.count; i++) {
        changed |= others[i] > states[i];
        states[i] = others[i] > states[i] ? others[i] : states[i];
    }
    return changed;
}

static bool must_follow(const Plan *plan, const Event *later, const Event *earlier, State state) {
    IrOpcode first = earlier->op->code;
    IrOpcode second = later->op->code;
    if (!(reach(plan_of(plan, later->op->operands[0])->roots) &
          reach(plan_of(plan, earlier->op->operands[0])->roots)) ||
        (first == IR_LOAD && second == IR_LOAD) || later->op == earlier->op)
        return false;
    // One thread's own accesses are in order. But where several threads hold an element, all of
    // them load it, and only the first stores it.
    bool same_thread = state == PENDING && later->pointers &&
                       later->pointers == earlier->pointers &&
                       linear_equal(&later->threads, &earlier->threads);
    bool only_owners = first != IR_LOAD && second != IR_LOAD;
    return !(same_thread && (only_owners || !linear_ignored(&later->threads)));
}

static bool conflicts(const Hazards *hazards, const Event *event, const State *states) {
    for (int i = 0; i < hazards->all.count; i++) {
        const Event *earlier = hazards->all.items[i];
        if (states[i] == COVERED)
            continue;
        if (event->kind == EVENT_TAKE && earlier->kind == EVENT_FREE &&
            spans_overlap(event->span, earlier->span))
            return true;
        if (event->kind == EVENT_ACCESS && earlier->kind == EVENT_ACCESS &&
            must_follow(hazards->plan, event, earlier, states[i]))
            return true;
    }
    return false;
}

typedef enum { MEETS_BARRIER, MEETS_NOTHING, MEETS_CONFLICT } Meeting;

// The worst that the pending events may meet first on a way through `events`.
static Meeting first_meeting(const Hazards *hazards, const Events *events, const State *states) {
    for (int i = 0; i < events->count; i++) {
        const Event *event = events->items[i];
        if (event->kind == EVENT_BARRIER || event->keeps_barrier)
            return MEETS_BARRIER;
        if (conflicts(hazards, event, states))
            return MEETS_CONFLICT;
        Meeting first = first_meeting(hazards, &event->parts[0], states);
        Meeting second = event->kind == EVENT_LOOP && first == MEETS_BARRIER
                             ? first
                             : first_meeting(hazards, &event->parts[1], states);
        Meeting worst = first > second ? first : second;
        if (worst != MEETS_NOTHING)
            return worst;
    }
    return MEETS_NOTHING;
}

// The accesses of different programs need no order.
static void pass_back_edge(const Hazards *hazards, const IrOp *loop, State *states) {
    for (int i = 0; i < hazards->all.count; i++) {
        const Event *event = hazards->all.items[i];
        if (states[i] == COVERED || event->kind != EVENT_ACCESS)
            continue;
        if (!loop)
            states[i] = COVERED;
        else if (event->pointers && ir_is_inside(event->pointers, loop))
            states[i] = PENDING_FROM_EARLIER;
    }
}

static void follow(const Hazards *hazards, const Events *events, State *states);

// The loop's own events go first. Those from before it then cost at most one barrier outside it.
static void follow_loop(const Hazards *hazards, Event *loop, State *states) {
    State *at_start = states_copy(hazards, NULL), *at_test = NULL, *at_end = NULL;
    do {
        at_test = states_copy(hazards, at_start);
        follow(hazards, &loop->parts[0], at_test);
        at_end = states_copy(hazards, at_test);
        follow(hazards, &loop->parts[1], at_end);
        pass_back_edge(hazards, loop->op, at_end);
    } while (join(hazards, at_start, at_end));
    loop->keeps_barrier |=
        first_meeting(hazards, &(Events){.items = &loop, .count = 1}, states) == MEETS_CONFLICT;
    if (loop->keeps_barrier)
        cover_all(hazards, states);
    join(hazards, states, at_test);
}

static void follow_branch(const Hazards *hazards, const Event *branch, State *states) {
    State *other = states_copy(hazards, states);
    follow(hazards, &branch->parts[0], states);
    follow(hazards, &branch->parts[1], other);
    join(hazards, states, other);
}

static void follow_plain(const Hazards *hazards, Event *event, State *states) {
    event->keeps_barrier |= conflicts(hazards, event, states);
    if (event->kind == EVENT_BARRIER || event->keeps_barrier)
        cover_all(hazards, states);
    if ((event->kind == EVENT_FREE || event->kind == EVENT_ACCESS) &&
        states[event->index] == COVERED)
        states[event->index] = PENDING;
}

static void follow(const Hazards *hazards, const Events *events, State *states) {
    for (int i = 0; i < events->count; i++) {
        Event *event = events->items[i];
        if (event->kind == EVENT_LOOP)
            follow_loop(hazards, event, states);
        else if (event->kind == EVENT_BRANCH)
            follow_branch(hazards, event, states);
        else
            follow_plain(hazards, event, states);
    }
}

void place_barriers(Lowering *lowering) {
    const Hazards *hazards = lowering->hazards;
    follow(hazards, &hazards->region->parts[0], states_copy(hazards, NULL));
    for (int i = 0; i < hazards->all.count; i++) {
        const Event *event = hazards->all.items[i];
        if (event->barrier.ptr && !event->keeps_barrier)
            mlirOperationDestroy(event->barrier);
        else if (event->barrier.ptr && event->step)
            LIST_PUSH(lowering->arena, &event->step->notes, "barrier before");
    }
}
