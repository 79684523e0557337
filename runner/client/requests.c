// Drives the runner process: chooses its next request, and acts on its replies.
#include "checker/races/races.h"
#include "runner/client/client.h"

#include <stdlib.h>
#include <string.h>

// ---- Sending requests

static void send_request(Runner *runner, Request *request, Activity activity) {
    request->closed = runner->closed.items;
    request->closed_count = runner->closed.count;
    child_send(&runner->child, request_transfer, request, 0);
    runner->closed.count = 0;
    runner->activity = activity;
    runner->active_case = request->case_id;
}

void requests_start(Runner *runner) {
    // OpenMP's threads wait by spinning for milliseconds, which on a busy machine keeps the core
    // from the very thread that they wait for.
    bool chosen = getenv("GOMP_SPINCOUNT") || getenv("OMP_WAIT_POLICY");
    const char *environment[] = {chosen ? NULL : "GOMP_SPINCOUNT=10000", NULL};
    Error error;
    ChildOptions options = {.arguments = (const char *[]){"_runner", NULL},
                            .environment = environment,
                            .reports_progress = true};
    if (!child_start(&runner->child, &options, &error) ||
        !client_watch_child(runner, &runner->child, &error)) {
        client_fail(runner, &error);
        return;
    }
    Request request = {.kind = REQUEST_START, .options = runner->options, .case_id = -1};
    if (runner->started) {
        request.options.target_given = true;
        request.options.target = runner->target.kind;
    }
    send_request(runner, &request, RUNNER_STARTING);
}

static void request_open(Runner *runner, ClientCase *owner, bool only_to_time, Arena *arena) {
    Request request = {.kind = REQUEST_OPEN,
                       .case_id = owner->id,
                       .spec = owner->spec,
                       .only_to_time = only_to_time,
                       .reference_data =
                           ARENA_ARRAY(arena, const char *, owner->reference_data.count + 1),
                       .redraw = owner->redraw,
                       .computes = owner->task_reply.uses.data != 0,
                       .external = owner->external.path[0] ? owner->external.path : NULL};
    if (owner->borrowed_plain)
        request.reference_data[request.reference_data_count++] = owner->borrowed_plain;
    for (int i = 0; i < owner->reference_data.count; i++)
        request.reference_data[request.reference_data_count++] =
            owner->reference_data.items[i].path;
    owner->open_count++;
    owner->open = false;
    owner->has_reference = !only_to_time;
    send_request(runner, &request, RUNNER_OPENING);
}

static Request request_with_launches(ClientCase *owner, Arena *arena, const int *launches,
                                     int count) {
    Request request = {.case_id = owner->id,
                       .new_candidates = ARENA_ARRAY(arena, EncodedCandidate, count),
                       .launches = launches,
                       .launch_count = count};
    for (int i = 0; i < count; i++) {
        ClientCandidate *candidate = &owner->candidates.items[launches[i]];
        if (candidate->loaded_in != owner->open_count)
            request.new_candidates[request.new_candidate_count++] = candidate->encoded;
        candidate->loaded_in = owner->open_count;
    }
    return request;
}

static const Error *known_fault(const ClientCase *owner, int candidate) {
    const char *config = owner->candidates.items[candidate].encoded.config;
    for (int i = 0; i < owner->config_count; i++)
        if (owner->configs[i].fault && strcmp(owner->configs[i].config, config) == 0)
            return owner->configs[i].fault;
    return NULL;
}

static void request_verify(Runner *runner, ClientCase *owner, Verification *verification,
                           Arena *arena) {
    const Error *fault = known_fault(owner, verification->candidate);
    if (fault) {
        client_end_verification(runner, owner, verification, races_verdict_of(fault));
        return;
    }
    Request request = request_with_launches(owner, arena, &verification->candidate, 1);
    request.kind = REQUEST_VERIFY;
    request.wants_bits = owner->wants_bits;
    if (verification->diagnosis == DIAGNOSIS_READY) {
        request.diagnosis = verification->reference_data.path;
        if (verification->mismatch_revision == owner->revision)
            request.mismatch = verification->mismatch;
    }
    runner->active_verification = verification;
    send_request(runner, &request, RUNNER_VERIFYING);
}

typedef struct {
    ClientCase *owner;
    Verification *verification; // NULL for its batch, or just to open it
    int64_t rank;               // lower goes first
} Work;

// A second distribution's reference is computed while the GPU has nothing else to do, so that no
// winner waits for it; unless it is large, and might push other cases out of memory.
static bool opens_ahead(const Runner *runner, const ClientCase *owner) {
    enum { SHARE_OF_MEMORY = 256 };
    size_t bytes = 0;
    for (int i = 0; i < owner->tuned->storage_count; i++)
        bytes += owner->tuned->storages[i].bytes;
    return !owner->redraw.first_sign || (runner->target.kind == TARGET_CUDA &&
                                         bytes <= runner->device.memory_bytes / SHARE_OF_MEMORY);
}

// A waiting program's tensors are copied while their reference is being made.
static bool copies_ahead(const Runner *runner, const ClientCase *owner) {
    TRY(runner->target.kind == TARGET_CUDA && !owner->open_count && !owner->redraw.first_sign);
    for (int i = 0; i < owner->tuned->storage_count; i++)
        if (case_is_programs(owner->tuned, i))
            return true;
    return false;
}

// Cases that are open go first, so that those that do not fit together are not swapped to and fro.
// Then come those that hurry, the earliest first, and then requests as they arrived.
static Work next_work(const Runner *runner, ClientCase *owner) {
    const int64_t tier = INT64_MAX / 4;
    if (owner->pending_tasks)
        return copies_ahead(runner, owner) ? (Work){owner, NULL, 3 * tier} : (Work){0};
    Work work = {owner, owner->first, 2 * tier + owner->id};
    while (work.verification && work.verification->diagnosis == DIAGNOSIS_WAITING)
        work.verification = work.verification->next;
    int64_t sequence = work.verification ? work.verification->sequence : 0;
    // On the CPU, reference processes would disturb the timing.
    bool quiet = runner->target.kind == TARGET_CUDA || !runner->tasks;
    if (owner->batch.sequence && quiet && (!sequence || owner->batch.sequence < sequence)) {
        sequence = owner->batch.sequence;
        work.verification = NULL;
    }
    if (sequence)
        work.rank = (owner->open ? 0 : tier) + (owner->hurries ? owner->id : tier / 2 + sequence);
    else if (owner->redraw.first_sign)
        work.rank += tier;
    return sequence || (!owner->announced && opens_ahead(runner, owner)) ? work : (Work){0};
}

// Returns false if there is nothing to do.
static bool send_next_request(Runner *runner, Arena *arena) {
    Work best = {0};
    for (int i = 0; i < runner->live.count; i++) {
        Work work = next_work(runner, runner->live.items[i]);
        if (work.owner && (!best.owner || work.rank < best.rank))
            best = work;
    }
    if (!best.owner)
        return false;
    bool wants_reference =
        best.verification || (!best.owner->announced && !best.owner->pending_tasks);
    if (!child_is_running(&runner->child)) {
        requests_start(runner);
    } else if (!best.owner->open || (wants_reference && !best.owner->has_reference)) {
        request_open(runner, best.owner, !wants_reference, arena);
    } else if (best.verification) {
        request_verify(runner, best.owner, best.verification, arena);
    } else {
        const Batch *batch = &best.owner->batch;
        Request request = request_with_launches(best.owner, arena, batch->launches, batch->count);
        request.kind = batch->counters ? REQUEST_COUNT : REQUEST_TIME;
        send_request(runner, &request, RUNNER_TIMING);
    }
    return true;
}

// ---- Taking replies

static void announce(Runner *runner, ClientCase *owner) {
    Arena *arena = &runner->event_arena;
    ReferenceSummary summary = owner->summary;
    Error error;
    summary.has_config = owner->reference_config &&
                         config_decode(arena, owner->reference_config, &summary.config, &error);
    summary.resolution = owner->power.resolution;
    summary.note = client_describe_weaknesses(arena, owner);
    client_emit(runner, RUNNER_CASE_READY, owner->id)->reference = summary;
    owner->announced = true;
}

static void revise(Runner *runner, ClientCase *owner) {
    client_emit(runner, RUNNER_REVISED, owner->id);
    announce(runner, owner);
}

static void take_start(Runner *runner, const Reply *reply) {
    if (reply->kind != REPLY_DONE) {
        client_fail(runner, &reply->error);
        return;
    }
    runner->failed_starts = 0;
    if (runner->started)
        return;
    runner->started = true;
    runner->device = reply->device;
    Target *target = &runner->target;
    *target = reply->target;
    target->ptxas = target->ptxas ? arena_string(&runner->arena, target->ptxas) : NULL;
    target->libdevice = target->libdevice ? arena_string(&runner->arena, target->libdevice) : NULL;
    RunnerEvent *event = client_emit(runner, RUNNER_STARTED, -1);
    event->device = &runner->device;
    event->target = target;
}

static void take_open(Runner *runner, ClientCase *owner, const Reply *reply) {
    if (reply->kind == REPLY_DONE) {
        owner->open = true;
        owner->deaths = 0;
        if (owner->has_reference)
            owner->power = reply->power;
        if (owner->has_reference && !owner->announced)
            announce(runner, owner);
    } else if (reply->plain_failed && !owner->announced && !owner->borrowed_plain &&
               reply->error.kind != ERROR_MISSING) {
        tasks_replace_plain(runner, owner, &reply->error);
    } else {
        client_fail_case(runner, owner, &reply->error);
    }
}

static void adopt(Runner *runner, ClientCase *owner, Verification *verification) {
    LIST_PUSH(&owner->arena, &owner->reference_data, verification->reference_data);
    client_summarise(owner, owner->candidates.items[verification->candidate].encoded.config,
                     &verification->task_reply);
    verification->reference_data = (SharedFile){0};
    verification->diagnosis = DIAGNOSIS_NONE;
    owner->revision++;
    owner->dispute = NULL;
    revise(runner, owner);
}

static void finish_verification(Runner *runner, ClientCase *owner, Verification *verification,
                                Verdict verdict) {
    // Compiled code relies on hints, which the interpreter ignores.
    int hint_line = owner->task_reply.uses.hint_line;
    if (verdict.status == STATUS_FAULT && hint_line && runner->target.kind != TARGET_INTERPRETER)
        verdict.reason = arena_format(&owner->arena,
                                      "%s. If '--target interpreter' finds no fault, a hint such "
                                      "as that at line %d may not hold at this shape",
                                      verdict.reason, hint_line);
    if (verdict.status == STATUS_DISPUTED && !owner->dispute) {
        owner->dispute = arena_string(&owner->arena, verdict.reason);
        revise(runner, owner);
    }
    if (verdict.status == STATUS_OK && owner->dispute)
        verdict = (Verdict){STATUS_DISPUTED, "configs disagree", owner->dispute};
    if (verdict.status == STATUS_OK && owner->power.void_because[0])
        verdict = (Verdict){STATUS_DISPUTED, CAUSE_VOID, owner->power.void_because};
    client_end_verification(runner, owner, verification, verdict);
}

static void take_verification(Runner *runner, ClientCase *owner, const Reply *reply) {
    Verification *verification = runner->active_verification;
    // A diagnosis interprets the case's own source, and cannot run CUDA C++.
    bool final = owner->tuned->spec->compiler == COMPILER_NVRTC ||
                 owner->candidates.items[verification->candidate].encoded.own_case;
    if (reply->kind == REPLY_VERDICT || (reply->kind == REPLY_MISMATCH && final)) {
        finish_verification(runner, owner, verification, reply->verdict);
        runner->queue.items[runner->queue.count - 1].bits = reply->bits;
    } else if (reply->kind == REPLY_MISMATCH) {
        verification->mismatch =
            (Verdict){STATUS_WRONG, arena_string(&owner->arena, reply->verdict.cause),
                      arena_string(&owner->arena, reply->verdict.reason)};
        verification->mismatch_revision = owner->revision;
        verification->diagnosis = DIAGNOSIS_WAITING;
        tasks_add(runner, owner, TASK_CONFIGS, verification);
    } else if (reply->kind == REPLY_ADOPTED) {
        owner->power = reply->power;
        adopt(runner, owner, verification);
    } else if (reply->plain_failed) {
        // A fault in the plain build must not be reported as the candidate's.
        Error why = reply->error;
        why.kind = ERROR_INTERNAL;
        client_end_diagnosis(runner, owner, verification, &why);
    } else {
        client_fail_case(runner, owner, &reply->error);
    }
}

static void take_times(Runner *runner, ClientCase *owner, const Reply *reply) {
    Arena *arena = &runner->event_arena;
    owner->batch.sequence = 0;
    if (reply->kind == REPLY_VERDICT) {
        Verdict verdict = reply->verdict;
        verdict.reason = arena_format(arena, "while it was timed: %s", verdict.reason);
        client_emit_verdict(runner, owner, reply->candidate, verdict, true);
        return;
    }
    if (reply->kind != REPLY_DONE) {
        client_fail_case(runner, owner, &reply->error);
        return;
    }
    RunnerEvent *event = client_emit(runner, RUNNER_TIMED, owner->id);
    event->times_us = reply->times_us;
    event->time_count = reply->time_count;
    event->timer = reply->timer;
    if (owner->batch.counters && reply->error.kind != ERROR_NONE)
        event->error = arena_copy(arena, &reply->error, sizeof reply->error);
    else if (owner->batch.counters)
        event->counters = arena_copy(arena, reply->counters, sizeof reply->counters);
    if (reply->has_health)
        event->health = arena_copy(arena, &reply->health, sizeof reply->health);
}

static void stop_runner_process(Runner *runner) {
    child_stop(&runner->child);
    runner->closed.count = 0;
    for (int i = 0; i < runner->live.count; i++)
        runner->live.items[i]->open = false;
}

void runner_refresh(Runner *runner) {
    // A request that was under way is sent again.
    if (!runner->started)
        return;
    runner->activity = RUNNER_IDLE;
    stop_runner_process(runner);
}

void runner_prepare(Runner *runner) {
    tasks_start_spares(runner);
    if (runner->activity == RUNNER_IDLE && child_is_running(&runner->child))
        send_request(runner, &(Request){.kind = REQUEST_PREPARE, .case_id = -1}, RUNNER_PREPARING);
}

bool runner_is_idle(const Runner *runner) {
    return runner->activity == RUNNER_IDLE;
}

static void take_reply(Runner *runner, const Reply *reply) {
    Activity activity = runner->activity;
    runner->activity = RUNNER_IDLE;
    ClientCase *owner = runner->active_case >= 0 ? runner->cases.items[runner->active_case] : NULL;
    if (activity == RUNNER_STARTING)
        take_start(runner, reply);
    else if (owner && reply->kind == REPLY_EVICTED)
        owner->open = false;
    else if (owner && activity == RUNNER_OPENING)
        take_open(runner, owner, reply);
    else if (owner && activity == RUNNER_VERIFYING)
        take_verification(runner, owner, reply);
    else if (owner && activity == RUNNER_TIMING)
        take_times(runner, owner, reply);
    if (reply->device_lost)
        stop_runner_process(runner);
}

// Counts a death with no candidate at fault. True if the request should be sent again.
static bool may_retry(Runner *runner) {
    if (runner->activity == RUNNER_STARTING)
        return ++runner->failed_starts < MAX_DEATHS;
    ClientCase *owner = runner->activity && runner->active_case >= 0
                            ? runner->cases.items[runner->active_case]
                            : NULL;
    if (!owner)
        return true;
    int *deaths = runner->activity == RUNNER_OPENING  ? &owner->deaths
                  : runner->activity == RUNNER_TIMING ? &owner->batch.deaths
                                                      : &runner->active_verification->deaths;
    return ++*deaths < MAX_DEATHS;
}

// Treats a death as the reply that the runner would have given.
static void take_death(Runner *runner, const ChildDeath *death) {
    Reply reply = {.kind = REPLY_FAILED, .device_lost = true, .candidate = death->running};
    bool late = death->timeout > 0;
    if ((death->running == RUNNING_NONE || death->from_outside) && may_retry(runner)) {
        runner->activity = RUNNER_IDLE;
    } else if (death->running >= 0) {
        if (late)
            fail(&reply.error, ERROR_TIMEOUT, "a launch took more than %g s (--timeout)",
                 death->timeout);
        else
            fail(&reply.error, ERROR_FAULT, "the process that ran it %s", death->how);
        reply.kind = REPLY_VERDICT;
        reply.verdict =
            (Verdict){late ? STATUS_TIMEOUT : STATUS_FAULT,
                      late ? "launch too slow" : "stray access or trap", reply.error.message};
    } else {
        reply.plain_failed = death->running == RUNNING_PLAIN_BUILD;
        fail(&reply.error, ERROR_SYSTEM, "the process that %s %s",
             reply.plain_failed ? "ran a plain build" : "holds the device",
             late ? "stopped answering" : death->how);
    }
    take_reply(runner, &reply);
}

void requests_advance(Runner *runner) {
    // Events point into the reply.
    Arena *arena = &runner->event_arena;
    Reply reply;
    ChildDeath death;
    ChildState state = child_is_running(&runner->child)
                           ? child_check(&runner->child, arena, reply_transfer, &reply, &death)
                           : CHILD_WORKING;
    if (state == CHILD_REPLIED)
        take_reply(runner, &reply);
    else if (state == CHILD_DIED)
        take_death(runner, &death);
    if (!runner->started && !runner->failed && !child_is_running(&runner->child))
        requests_start(runner);
    while (runner->started && !runner->failed && runner->activity == RUNNER_IDLE &&
           send_next_request(runner, arena))
        continue;
}
