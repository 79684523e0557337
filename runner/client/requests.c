// The client's runner process: what it is told to do next, and what follows from its reports.
#include "runner/client/client.h"

#include <stdlib.h>
#include <string.h>

// ---- Giving orders

static void send_order(Runner *runner, Order *order, Activity activity) {
    Arena arena = {0};
    Wire wire = {.arena = &arena};
    order->closed = runner->closed.items;
    order->closed_count = runner->closed.count;
    order_transfer(&wire, order);
    child_ask(&runner->child, &wire);
    runner->closed.count = 0;
    runner->activity = activity;
    runner->active_case = order->case_id;
    arena_release(&arena);
}

void orders_start(Runner *runner) {
    // OpenMP's threads wait by spinning for milliseconds, which on a busy machine keeps the core
    // from the very thread that they wait for.
    bool chosen = getenv("GOMP_SPINCOUNT") || getenv("OMP_WAIT_POLICY");
    const char *environment[] = {chosen ? NULL : "GOMP_SPINCOUNT=10000", NULL};
    Error error;
    if (!child_start(&runner->child, "_runner", environment, runner->events, &error)) {
        client_fail(runner, &error);
        return;
    }
    Order order = {.kind = ORDER_START, .options = runner->options, .case_id = -1};
    if (runner->started) {
        order.options.target_given = true;
        order.options.target = runner->target.kind;
    }
    send_order(runner, &order, RUNNER_STARTING);
}

static void order_open(Runner *runner, ClientCase *owner, bool only_to_time, Arena *arena) {
    Order order = {.kind = ORDER_OPEN,
                   .case_id = owner->id,
                   .spec = owner->spec,
                   .only_to_time = only_to_time,
                   .evidence = ARENA_ARRAY(arena, const char *, owner->evidence.count),
                   .evidence_count = owner->evidence.count,
                   .external = owner->external.path[0] ? owner->external.path : NULL};
    for (int i = 0; i < owner->evidence.count; i++)
        order.evidence[i] = owner->evidence.items[i].path;
    owner->opening++;
    owner->open = false;
    owner->has_reference = !only_to_time;
    send_order(runner, &order, RUNNER_OPENING);
}

static Order order_with_launches(ClientCase *owner, Arena *arena, const int *launches, int count) {
    Order order = {.case_id = owner->id,
                   .entrants = ARENA_ARRAY(arena, Entrant, count),
                   .launches = launches,
                   .launch_count = count};
    for (int i = 0; i < count; i++) {
        ClientCandidate *candidate = &owner->candidates.items[launches[i]];
        if (candidate->loaded_in != owner->opening)
            order.entrants[order.entrant_count++] = candidate->entrant;
        candidate->loaded_in = owner->opening;
    }
    return order;
}

static const char *known_fault(const ClientCase *owner, int candidate) {
    const char *config = owner->candidates.items[candidate].entrant.config;
    for (int i = 0; i < owner->config_count; i++)
        if (owner->configs[i].fault && strcmp(owner->configs[i].config, config) == 0)
            return owner->configs[i].fault;
    return NULL;
}

static void order_verify(Runner *runner, ClientCase *owner, Request *request, Arena *arena) {
    const char *fault = known_fault(owner, request->candidate);
    if (fault) {
        client_answer(runner, owner, request,
                      (Finding){VERDICT_FAULT, "stray access or trap", fault});
        return;
    }
    Order order = order_with_launches(owner, arena, &request->candidate, 1);
    order.kind = ORDER_VERIFY;
    if (request->appeal == APPEAL_READY) {
        order.appeal = request->evidence.path;
        if (request->mismatch_revision == owner->revision)
            order.mismatch = request->mismatch;
    }
    runner->active_request = request;
    send_order(runner, &order, RUNNER_VERIFYING);
}

typedef struct {
    ClientCase *owner;
    Request *request; // NULL for its batch, or just to open it
    int64_t rank;     // lower goes first
} Work;

// Cases that are open go first, so that those that do not fit together are not swapped to and fro.
// Then come those that hurry, the earliest first, and then requests as they arrived.
static Work work_of(const Runner *runner, ClientCase *owner) {
    const int64_t tier = INT64_MAX / 4;
    if (owner->awaited)
        return (Work){0};
    Work work = {owner, owner->first, 2 * tier + owner->id};
    while (work.request && work.request->appeal == APPEAL_WAITING)
        work.request = work.request->next;
    int64_t sequence = work.request ? work.request->sequence : 0;
    bool quiet = runner->target.kind == TARGET_CUDA || !runner->jobs;
    if (owner->batch.sequence && quiet && (!sequence || owner->batch.sequence < sequence)) {
        sequence = owner->batch.sequence;
        work.request = NULL;
    }
    if (sequence)
        work.rank = (owner->open ? 0 : tier) + (owner->hurries ? owner->id : tier / 2 + sequence);
    return sequence || !owner->announced ? work : (Work){0};
}

// Returns false if there is nothing to do.
static bool give_order(Runner *runner, Arena *arena) {
    Work best = {0};
    for (int i = 0; i < runner->live.count; i++) {
        Work work = work_of(runner, runner->live.items[i]);
        if (work.owner && (!best.owner || work.rank < best.rank))
            best = work;
    }
    if (!best.owner)
        return false;
    if (!child_is_running(&runner->child)) {
        orders_start(runner);
    } else if (!best.owner->open || (best.request && !best.owner->has_reference)) {
        order_open(runner, best.owner, !best.request && best.owner->announced, arena);
    } else if (best.request) {
        order_verify(runner, best.owner, best.request, arena);
    } else {
        const Batch *batch = &best.owner->batch;
        Order order = order_with_launches(best.owner, arena, batch->launches, batch->count);
        order.kind = batch->counters ? ORDER_COUNT : ORDER_TIME;
        send_order(runner, &order, RUNNER_TIMING);
    }
    return true;
}

// ---- Taking reports

static void announce(Runner *runner, ClientCase *owner) {
    Arena *arena = &runner->event_arena;
    ReferenceSummary summary = owner->summary;
    Error error;
    summary.has_config = owner->reference_config &&
                         config_decode(arena, owner->reference_config, &summary.config, &error);
    summary.note = summary.note ? arena_string(arena, summary.note) : NULL;
    client_emit(runner, RUNNER_CASE_READY, owner->id)->reference = summary;
    owner->announced = true;
}

static void revise(Runner *runner, ClientCase *owner) {
    client_emit(runner, RUNNER_REVISED, owner->id);
    announce(runner, owner);
}

static void take_start(Runner *runner, const Report *report) {
    if (report->kind != REPORT_DONE) {
        client_fail(runner, &report->error);
        return;
    }
    runner->failed_starts = 0;
    if (runner->started)
        return;
    runner->started = true;
    runner->device = report->device;
    Target *target = &runner->target;
    *target = report->target;
    target->ptxas = target->ptxas ? arena_string(&runner->arena, target->ptxas) : NULL;
    target->libdevice = target->libdevice ? arena_string(&runner->arena, target->libdevice) : NULL;
    RunnerEvent *event = client_emit(runner, RUNNER_STARTED, -1);
    event->device = &runner->device;
    event->target = target;
}

static void take_opening(Runner *runner, ClientCase *owner, const Report *report) {
    if (report->kind == REPORT_DONE) {
        owner->open = true;
        owner->losses = 0;
        if (!owner->announced)
            announce(runner, owner);
    } else if (report->plain_failed && !owner->announced && report->error.kind != ERROR_MISSING) {
        tasks_replace_plain(runner, owner, &report->error);
    } else {
        client_fail_case(runner, owner, &report->error);
    }
}

static void adopt(Runner *runner, ClientCase *owner, Request *request) {
    LIST_PUSH(&owner->arena, &owner->evidence, request->evidence);
    client_summarise(owner, owner->candidates.items[request->candidate].entrant.config,
                     &request->remark);
    request->evidence = (SharedFile){0};
    request->appeal = APPEAL_NONE;
    owner->revision++;
    owner->dispute = NULL;
    revise(runner, owner);
}

static void conclude(Runner *runner, ClientCase *owner, Request *request, Finding finding) {
    if (finding.verdict == VERDICT_DISPUTED && !owner->dispute) {
        owner->dispute = arena_string(&owner->arena, finding.reason);
        revise(runner, owner);
    }
    if (finding.verdict == VERDICT_OK && owner->dispute)
        finding = (Finding){VERDICT_DISPUTED, "configs disagree", owner->dispute};
    client_answer(runner, owner, request, finding);
}

static void take_verification(Runner *runner, ClientCase *owner, const Report *report) {
    Request *request = runner->active_request;
    // An appeal goes to the interpreter.
    bool final = owner->tuned->spec->compiler == COMPILER_NVRTC;
    if (report->kind == REPORT_FINDING || (report->kind == REPORT_MISMATCH && final)) {
        conclude(runner, owner, request, report->finding);
    } else if (report->kind == REPORT_MISMATCH) {
        request->mismatch =
            (Finding){VERDICT_WRONG, arena_string(&owner->arena, report->finding.cause),
                      arena_string(&owner->arena, report->finding.reason)};
        request->mismatch_revision = owner->revision;
        request->appeal = APPEAL_WAITING;
        tasks_add(runner, owner, TASK_CONFIGS, request);
    } else if (report->kind == REPORT_ADOPTED) {
        adopt(runner, owner, request);
    } else if (report->plain_failed) {
        // Whatever the plain build did, the candidate did not do it.
        Error why = report->error;
        why.kind = ERROR_INTERNAL;
        client_dismiss_appeal(runner, owner, request, &why);
    } else {
        client_fail_case(runner, owner, &report->error);
    }
}

static void take_times(Runner *runner, ClientCase *owner, const Report *report) {
    Arena *arena = &runner->event_arena;
    owner->batch.sequence = 0;
    if (report->kind == REPORT_FINDING) {
        Finding finding = report->finding;
        finding.reason = arena_format(arena, "while it was timed: %s", finding.reason);
        client_emit_verdict(runner, owner, report->candidate, finding, true);
        return;
    }
    if (report->kind != REPORT_DONE) {
        client_fail_case(runner, owner, &report->error);
        return;
    }
    RunnerEvent *event = client_emit(runner, RUNNER_TIMED, owner->id);
    event->times_us = report->times_us;
    event->time_count = report->time_count;
    event->timer = report->timer;
    if (owner->batch.counters && report->error.kind != ERROR_NONE)
        event->error = arena_copy(arena, &report->error, sizeof report->error);
    else if (owner->batch.counters)
        event->counters = arena_copy(arena, report->counters, sizeof report->counters);
    if (report->has_health)
        event->health = arena_copy(arena, &report->health, sizeof report->health);
}

static void lose_runner(Runner *runner) {
    child_stop(&runner->child);
    runner->closed.count = 0;
    for (int i = 0; i < runner->live.count; i++)
        runner->live.items[i]->open = false;
}

void runner_refresh(Runner *runner) {
    // An order that was under way is given again.
    if (!runner->started)
        return;
    runner->activity = RUNNER_IDLE;
    lose_runner(runner);
}

static void take_report(Runner *runner, const Report *report) {
    Activity activity = runner->activity;
    runner->activity = RUNNER_IDLE;
    ClientCase *owner = runner->active_case >= 0 ? runner->cases.items[runner->active_case] : NULL;
    if (activity == RUNNER_STARTING)
        take_start(runner, report);
    else if (owner && report->kind == REPORT_EVICTED)
        owner->open = false;
    else if (owner && activity == RUNNER_OPENING)
        take_opening(runner, owner, report);
    else if (owner && activity == RUNNER_VERIFYING)
        take_verification(runner, owner, report);
    else if (owner && activity == RUNNER_TIMING)
        take_times(runner, owner, report);
    if (report->device_lost)
        lose_runner(runner);
}

// Whether a death that nobody is blamed for is worth another try.
static bool may_retry(Runner *runner) {
    if (runner->activity == RUNNER_STARTING)
        return ++runner->failed_starts < MAX_LOSSES;
    ClientCase *owner = runner->activity ? runner->cases.items[runner->active_case] : NULL;
    if (!owner)
        return true;
    int *losses = runner->activity == RUNNER_OPENING  ? &owner->losses
                  : runner->activity == RUNNER_TIMING ? &owner->batch.losses
                                                      : &runner->active_request->losses;
    return ++*losses < MAX_LOSSES;
}

// Treats a death as the report that the runner would have given.
static void take_loss(Runner *runner, const Loss *loss) {
    Report report = {.kind = REPORT_FAILED, .device_lost = true, .candidate = loss->subject};
    bool late = loss->passed_seconds > 0;
    if ((loss->subject == SUBJECT_NONE || loss->from_outside) && may_retry(runner)) {
        runner->activity = RUNNER_IDLE;
    } else if (loss->subject >= 0) {
        if (late)
            fail(&report.error, ERROR_TIMEOUT, "a launch took more than %g s (--timeout)",
                 loss->passed_seconds);
        else
            fail(&report.error, ERROR_FAULT, "the process that ran it %s", loss->how);
        report.kind = REPORT_FINDING;
        report.finding =
            (Finding){late ? VERDICT_TIMEOUT : VERDICT_FAULT,
                      late ? "launch too slow" : "stray access or trap", report.error.message};
    } else {
        report.plain_failed = loss->subject == SUBJECT_PLAIN_BUILD;
        fail(&report.error, ERROR_SYSTEM, "the process that %s %s",
             report.plain_failed ? "ran a plain build" : "holds the device",
             late ? "stopped answering" : loss->how);
    }
    take_report(runner, &report);
}

void orders_advance(Runner *runner) {
    // Events point into the report.
    Arena *arena = &runner->event_arena;
    Wire wire;
    Loss loss;
    ChildState state = child_is_running(&runner->child)
                           ? child_check(&runner->child, arena, &wire, &loss)
                           : CHILD_WORKING;
    if (state == CHILD_ANSWERED) {
        Report report;
        report_transfer(&wire, &report);
        take_report(runner, &report);
    } else if (state == CHILD_LOST) {
        take_loss(runner, &loss);
    }
    if (!runner->started && !runner->failed && !child_is_running(&runner->child))
        orders_start(runner);
    while (runner->started && !runner->failed && runner->activity == RUNNER_IDLE &&
           give_order(runner, arena))
        continue;
}
