#include "runner/client/client.h"

#include "base/file.h"
#include "checker/races/races.h"
#include "results/resolution.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { TICK_NANOSECONDS = 50 * 1000 * 1000 };

// ---- Events

RunnerEvent *client_emit(Runner *runner, RunnerEventKind kind, int case_id) {
    LIST_PUSH(&runner->event_arena, &runner->queue,
              (RunnerEvent){.kind = kind, .case_id = case_id});
    return &runner->queue.items[runner->queue.count - 1];
}

void client_emit_verdict(Runner *runner, const ClientCase *owner, int candidate, Verdict verdict,
                         bool abandons_batch) {
    RunnerEvent *event = client_emit(runner, RUNNER_VERDICT, owner->id);
    event->candidate = candidate;
    event->status = verdict.status;
    event->abandons_batch = abandons_batch;
    if (verdict.status != STATUS_OK) {
        event->cause = arena_string(&runner->event_arena, verdict.cause);
        event->mismatch = event->reason = arena_string(&runner->event_arena, verdict.reason);
    }
}

void client_fail(Runner *runner, const Error *error) {
    runner->failed = true;
    client_emit(runner, RUNNER_FAILED, -1)->error =
        arena_copy(&runner->event_arena, error, sizeof *error);
}

static void release_case(Runner *runner, ClientCase *owner) {
    tasks_cancel(runner, owner);
    if (owner->second.case_id >= 0)
        runner_close(runner, owner->second.case_id);
    for (Verification *verification = owner->first; verification; verification = verification->next)
        shared_file_close(&verification->reference_data);
    for (int i = 0; i < owner->reference_data.count; i++)
        shared_file_close(&owner->reference_data.items[i]);
    shared_file_close(&owner->external);
    if (owner->folder)
        folder_remove(owner->folder);
    if (owner->open_count)
        LIST_PUSH(&runner->arena, &runner->closed, owner->id);
    runner->cases.items[owner->id] = NULL;
    int at = 0;
    while (runner->live.items[at] != owner)
        at++;
    runner->live.items[at] = runner->live.items[--runner->live.count];
    free(owner->batch.launches);
    arena_release(&owner->arena);
    free(owner);
}

void client_fail_case(Runner *runner, ClientCase *owner, const Error *error) {
    client_emit(runner, RUNNER_CASE_FAILED, owner->id)->error =
        arena_copy(&runner->event_arena, error, sizeof *error);
    release_case(runner, owner);
}

void client_end_verification(Runner *runner, ClientCase *owner, Verification *verification,
                             Verdict verdict) {
    client_emit_verdict(runner, owner, verification->candidate, verdict, false);
    if (verification->mismatch.reason && verification->mismatch_revision == owner->revision)
        runner->queue.items[runner->queue.count - 1].mismatch =
            arena_string(&runner->event_arena, verification->mismatch.reason);
    Verification **link = &owner->first, *previous = NULL;
    for (; *link != verification; link = &(*link)->next)
        previous = *link;
    *link = verification->next;
    if (owner->last == verification)
        owner->last = previous;
    shared_file_close(&verification->reference_data);
    verification->next = owner->spare;
    owner->spare = verification;
}

void client_end_diagnosis(Runner *runner, ClientCase *owner, Verification *verification,
                          const Error *why) {
    Verdict verdict = verification->mismatch;
    if (why->kind == ERROR_FAULT)
        verdict = races_verdict_of(why);
    else
        verdict.reason = arena_format(&owner->arena, "%s. This config could not be interpreted: %s",
                                      verdict.reason, why->message);
    if (why->kind == ERROR_TIMEOUT && strcmp(owner->summary.kind, "none") == 0)
        verdict.status = STATUS_TIMEOUT;
    client_end_verification(runner, owner, verification, verdict);
}

void client_summarise(ClientCase *owner, const char *config, const TaskReply *task_reply) {
    static const char *const kinds[] = {
        [REFERENCE_C] = "c", [REFERENCE_PYTHON] = "python", [REFERENCE_FILES] = "files"};
    ReferenceSummary *summary = &owner->summary;
    summary->kind = kinds[owner->tuned->spec->reference.kind];
    if (!summary->kind)
        summary->kind = !config ? "none" : task_reply->plain ? "device" : "interpreter";
    if (task_reply->plain && owner->tuned->spec->has_steps &&
        !kinds[owner->tuned->spec->reference.kind] && !summary->note)
        summary->note = "the reference is a plain build of the steps, unchecked by the interpreter";
    owner->reference_config = config;
    owner->task_reply = *task_reply;
}

static void describe_storage(Text *text, const ClientCase *owner, int index) {
    const KernelUses *uses = &owner->task_reply.uses;
    const CaseStorage *storage = &owner->tuned->storages[index];
    const char *name = owner->tuned->tensors[storage->owner].name;
    StorageSet bit = storage_set_of(index), steering = uses->masking | uses->addressing;
    bool is_float = dtype_is_float(storage->dtype);
    bool is_constant = !storage->file && storage->fill.kind == FILL_CONSTANT;
    if (storage->fill_is_default && !is_float && storage->dtype != DTYPE_BOOL && steering & bit)
        text_format(text,
                    "%s holds the default integers, 0 to 7, and decides %s: give it a \"fill\" "
                    "with the values that it really has\n",
                    name, uses->masking & bit ? "a mask or a loop" : "an address");
    if (is_float && is_constant && uses->data & ~uses->written & bit &&
        (!storage->fill.bits || storage->bytes > (size_t)dtype_bytes(storage->dtype)))
        text_format(text, "the input %s is all %g, which may hide an error\n", name,
                    dtype_to_double(storage->dtype, storage->fill.bits));
    // A constant fill suggests that the rest is meant to stay.
    if (owner->power.partly_written & ~(uses->data | steering) & bit && !is_constant &&
        !storage->in_program)
        text_format(text, "only part of %s is written; if all should be, look at the grid\n", name);
}

const char *client_describe_weaknesses(Arena *arena, const ClientCase *owner) {
    const Case *tuned = owner->tuned;
    const Power *power = &owner->power;
    Text text = {.arena = arena};
    if (owner->summary.note)
        text_format(&text, "%s\n", owner->summary.note);
    text_append(&text, owner->task_reply.order_notes);
    if (power->weakness[0] && !power->void_because[0])
        text_format(&text, "%s\n", power->weakness);
    if (power->resolution > COARSE_RESOLUTION && !power->void_because[0])
        text_format(&text,
                    "the check is coarse: an element of %s passes if it is off by %.0f%% of the "
                    "typical one\n",
                    tuned->tensors[tuned->storages[power->coarsest].owner].name,
                    power->resolution * 100);
    if (tuned->storage_count > STORAGE_SET_BITS)
        text_format(&text, "with over %d tensors, the notes on one may be due to another\n",
                    STORAGE_SET_BITS);
    for (int i = 0; i < tuned->storage_count; i++)
        describe_storage(&text, owner, i);
    return text.length ? arena_substring(arena, text.data, text.length - 1) : NULL;
}

// ---- Requests

static ClientCase *find_case(const Runner *runner, int id) {
    return id >= 0 && id < runner->cases.count ? runner->cases.items[id] : NULL;
}

static bool all_have_tolerances(const Case *tuned) {
    for (int i = 0; i < tuned->tensor_count; i++)
        if (!tuned->tensors[i].scratch && !tuned->tensors[i].tolerance.given)
            return false;
    return true;
}

static void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes + 1);
    if (!memory)
        abort();
    return memory;
}

ClientCase *client_add_case(Runner *runner, const Case *tuned, int config_count) {
    ClientCase *owner = allocate(sizeof *owner);
    owner->id = runner->cases.count;
    owner->tuned = tuned;
    owner->spec = case_encode(tuned, &owner->arena);
    owner->config_count = config_count;
    owner->configs = ARENA_ARRAY(&owner->arena, ClientConfig, config_count);
    owner->second.case_id = -1;
    client_summarise(owner, NULL, &(TaskReply){0});
    LIST_PUSH(&runner->arena, &runner->cases, owner);
    LIST_PUSH(&runner->arena, &runner->live, owner);
    return owner;
}

void client_start_tasks(Runner *runner, ClientCase *owner) {
    ReferenceKind kind = owner->tuned->spec->reference.kind;
    bool external = kind != REFERENCE_DEFAULT && kind != REFERENCE_CONFIG;
    if (external)
        tasks_add(runner, owner, TASK_EXTERNAL, NULL);
    if (!owner->borrowed_plain && (!external || !all_have_tolerances(owner->tuned)))
        tasks_add(runner, owner, TASK_CONFIGS, NULL);
}

int runner_open(Runner *runner, const Case *tuned, const Arguments *configs, int config_count) {
    if (tuned->spec->reference.kind == REFERENCE_CONFIG) {
        configs = &tuned->reference_config;
        config_count = 1;
    }
    ClientCase *owner = client_add_case(
        runner, tuned, config_count < MAX_REFERENCE_CONFIGS ? config_count : MAX_REFERENCE_CONFIGS);
    for (int i = 0; i < owner->config_count; i++)
        owner->configs[i].config = config_encode(&owner->arena, configs[i]);
    client_start_tasks(runner, owner);
    return owner->id;
}

void runner_close(Runner *runner, int case_id) {
    ClientCase *owner = find_case(runner, case_id);
    if (owner)
        release_case(runner, owner);
    int kept = runner->delivered;
    for (int i = runner->delivered; i < runner->queue.count; i++)
        if (runner->queue.items[i].case_id != case_id)
            runner->queue.items[kept++] = runner->queue.items[i];
    runner->queue.count = kept;
}

void runner_admit(Runner *runner, int case_id, int candidate, Arguments config,
                  const KernelImage *image) {
    ClientCase *owner = find_case(runner, case_id);
    if (!owner)
        return;
    while (owner->candidates.count <= candidate)
        LIST_PUSH(&owner->arena, &owner->candidates, (ClientCandidate){0});
    Arena arena = {0};
    Text bytes = {.arena = &arena};
    if (image)
        image_encode(image, &bytes);
    EncodedCandidate encoded = {candidate, config_encode(&owner->arena, config),
                                image ? arena_copy(&owner->arena, bytes.data, bytes.length) : NULL,
                                bytes.length, NULL};
    owner->candidates.items[candidate] = (ClientCandidate){.encoded = encoded};
    arena_release(&arena);
}

void client_queue_verification(Runner *runner, ClientCase *owner, int candidate) {
    Verification *verification =
        owner->spare ? owner->spare : ARENA_NEW(&owner->arena, Verification);
    owner->spare = verification->next;
    *verification = (Verification){.sequence = ++runner->sequence, .candidate = candidate};
    *(owner->last ? &owner->last->next : &owner->first) = verification;
    owner->last = verification;
}

void runner_verify(Runner *runner, int case_id, int candidate, Arguments config,
                   const KernelImage *image) {
    ClientCase *owner = find_case(runner, case_id);
    if (!owner)
        return;
    runner_admit(runner, case_id, candidate, config, image);
    client_queue_verification(runner, owner, candidate);
}

void runner_verify_thoroughly(Runner *runner, int case_id, int candidate, ThoroughOptions options) {
    ClientCase *owner = find_case(runner, case_id);
    if (!owner)
        return;
    ThoroughCheck **link = &owner->thorough_checks;
    while (*link)
        link = &(*link)->next;
    *link = ARENA_NEW(&owner->arena, ThoroughCheck);
    SourceTask wanted = {
        .spec = options.source ? case_encode(options.source, &owner->arena) : owner->spec,
        .config = options.source_config ? config_encode(&owner->arena, *options.source_config)
                                        : owner->candidates.items[candidate].encoded.config,
        .exhaustive = options.exhaustive};
    **link =
        (ThoroughCheck){.candidate = candidate, .wanted = wanted, .notes.arena = &owner->arena};
}

void runner_check_source_ahead(Runner *runner, int case_id, Arguments config) {
    ClientCase *owner = find_case(runner, case_id);
    if (!owner || owner->tuned->spec->reference.kind != REFERENCE_DEFAULT)
        return;
    // The first config is nearly always the one that gives the reference.
    const char *reference = owner->announced ? owner->reference_config : owner->configs[0].config;
    thorough_seek_source(runner, owner,
                         (SourceTask){.spec = owner->spec,
                                      .config = config_encode(&owner->arena, config),
                                      .reference_config = reference});
}

void runner_make_guest(Runner *runner, int case_id, int candidate, const Case *own) {
    ClientCase *owner = find_case(runner, case_id);
    if (owner)
        owner->candidates.items[candidate].encoded.own_case = case_encode(own, &owner->arena);
}

void runner_time(Runner *runner, int case_id, const int *candidates, int count) {
    ClientCase *owner = find_case(runner, case_id);
    if (!owner)
        return;
    size_t bytes = sizeof *candidates * (size_t)count;
    free(owner->batch.launches);
    owner->batch = (Batch){.sequence = ++runner->sequence,
                           .launches = memcpy(allocate(bytes), candidates, bytes),
                           .count = count};
}

void runner_count(Runner *runner, int case_id, int candidate) {
    runner_time(runner, case_id, &candidate, 1);
    ClientCase *owner = find_case(runner, case_id);
    if (owner)
        owner->batch.counters = true;
}

void runner_want_bits(Runner *runner, int case_id) {
    ClientCase *owner = find_case(runner, case_id);
    if (owner)
        owner->wants_bits = true;
}

void runner_hurry(Runner *runner, int case_id) {
    ClientCase *owner = find_case(runner, case_id);
    if (owner)
        owner->hurries = true;
}

// ---- The loop

bool client_watch_child(Runner *runner, Child *child, Error *error) {
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll_ctl(runner->events, EPOLL_CTL_ADD, child_descriptor(child), &event) == 0)
        return true;
    fail(error, ERROR_SYSTEM, "cannot watch a child process: %s", strerror(errno));
    child_stop(child);
    return false;
}

static void keep_ticking(Runner *runner) {
    bool wanted = !runner->failed && (runner->activity != RUNNER_IDLE || runner->tasks);
    if (wanted != runner->ticking) {
        struct timespec period = {.tv_nsec = wanted ? TICK_NANOSECONDS : 0};
        timerfd_settime(runner->ticker, 0, &(struct itimerspec){period, period}, NULL);
    }
    runner->ticking = wanted;
}

bool runner_next(Runner *runner, RunnerEvent *event) {
    if (runner->delivered == runner->queue.count) {
        arena_release(&runner->event_arena);
        memset(&runner->queue, 0, sizeof runner->queue);
        runner->delivered = 0;
        uint64_t ticks;
        ssize_t drained = read(runner->ticker, &ticks, sizeof ticks);
        (void)drained;
        // A finished task may unblock a request, and the runner's reply may add a task.
        do {
            tasks_advance(runner);
            requests_advance(runner);
            tasks_advance(runner);
        } while (thorough_advance(runner));
        keep_ticking(runner);
    }
    if (runner->delivered == runner->queue.count)
        return false;
    *event = runner->queue.items[runner->delivered++];
    return true;
}

int runner_descriptor(const Runner *runner) {
    return runner->events;
}

Runner *runner_start(const RunnerOptions *options, Error *error) {
    Runner *runner = allocate(sizeof *runner);
    runner->options = *options;
    if (!options->jobs)
        runner->options.jobs = process_core_count();
    runner->events = epoll_create1(EPOLL_CLOEXEC);
    runner->ticker = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll_ctl(runner->events, EPOLL_CTL_ADD, runner->ticker, &event) != 0) {
        fail(error, ERROR_SYSTEM, "cannot watch the runner: %s", strerror(errno));
        runner_stop(runner);
        return NULL;
    }
    requests_start(runner);
    keep_ticking(runner);
    return runner;
}

void runner_stop(Runner *runner) {
    if (!runner)
        return;
    child_stop(&runner->child);
    for (int i = 0; i < COUNT_OF(runner->spares); i++)
        child_stop(&runner->spares[i]);
    while (runner->live.count)
        release_case(runner, runner->live.items[0]);
    close(runner->events);
    close(runner->ticker);
    arena_release(&runner->event_arena);
    arena_release(&runner->arena);
    free(runner);
}

bool runner_finds_gpu(void) {
    Error ignored;
    Runner *runner =
        runner_start(&(RunnerOptions){.target_given = true, .target = TARGET_CUDA}, &ignored);
    RunnerEvent event = {.kind = RUNNER_FAILED};
    while (runner && !runner_next(runner, &event))
        poll(&(struct pollfd){runner->events, POLLIN, 0}, 1, -1);
    runner_stop(runner);
    return event.kind == RUNNER_STARTED;
}
