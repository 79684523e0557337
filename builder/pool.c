#include "builder/pool.h"

#include "base/clock.h"
#include "base/json.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

// An allocator rarely gives back what one large kernel took, so such a worker is replaced.
static const size_t BLOATED_BYTES = (size_t)400 << 20;

static void retire(Worker *worker, Outcome *outcome) {
    process_kill(&worker->process, outcome);
    *worker = (Worker){0};
}

void pool_stop(Pool *pool) {
    for (int i = 0; i < pool->count; i++)
        retire(&pool->workers[i], NULL);
}

static bool revive(const Pool *pool, Worker *worker, Error *error) {
    if (worker->bloated)
        retire(worker, NULL);
    if (worker->process.id)
        return true;
    Arena arena = {0};
    // The runner feeds the device, so it goes first when the cores are full.
    ProcessOptions options = {.arguments =
                                  (const char *[]){process_own_path(&arena), "_worker", NULL},
                              .errors = STREAM_PIPE,
                              .channel = true,
                              .memory_limit = pool->memory_limit,
                              .niceness = 5};
    *worker = (Worker){.case_number = -1};
    bool started = process_start(&options, &worker->process, error);
    if (started)
        fcntl(worker->process.errors, F_SETFL, O_NONBLOCK);
    arena_release(&arena);
    return started;
}

int pool_busy_count(const Pool *pool) {
    int count = 0;
    for (int i = 0; i < pool->count; i++)
        count += pool->workers[i].state != WORKER_IDLE;
    return count;
}

// Takes over `order`. A failure shows as the worker's death, at the next poll.
static void send_order(const Pool *pool, Worker *worker, json_t *order, WorkerState state) {
    Arena arena = {0};
    Error ignored;
    const char *text = json_line(&arena, order);
    bool sent = message_send(worker->process.channel, text, strlen(text), &ignored);
    (void)sent;
    worker->state = state;
    worker->deadline = clock_now() + pool->timeout;
    worker->last_words[0] = 0;
    json_decref(order);
    arena_release(&arena);
}

bool pool_lower(const Pool *pool, Worker *worker, int case_number, const Case *tuned,
                Arguments config, Error *error) {
    TRY(revive(pool, worker, error));
    const Target *target = pool->target;
    json_t *order =
        json_pack("{s:o, s:i, s:i, s:i, s:i, s:b, s:s*, s:s*}", "config", literals_to_json(config),
                  "kind", target->kind, "architecture", target->architecture, "shared_limit",
                  target->shared_limit, "driver_version", target->driver_version, "tensor_maps",
                  target->tensor_maps, "ptxas", target->ptxas, "libdevice", target->libdevice);
    if (worker->case_number != case_number) {
        Arena arena = {0};
        json_object_set_new(order, "spec", json_string(case_encode(tuned, &arena)));
        worker->case_number = case_number;
        arena_release(&arena);
    }
    send_order(pool, worker, order, WORKER_LOWERING);
    return true;
}

void pool_build(const Pool *pool, Worker *worker, BuildProduct product) {
    send_order(pool, worker,
               json_pack("{s:b, s:i}", "check_ir", pool->check_ir, "product", product),
               WORKER_BUILDING);
}

double pool_watch(const Pool *pool, struct pollfd *descriptors) {
    double deadline = 0;
    for (const Worker *worker = pool->workers; worker < pool->workers + pool->count; worker++) {
        bool alive = worker->process.id != 0;
        *descriptors++ = (struct pollfd){alive ? worker->process.channel : -1, POLLIN, 0};
        *descriptors++ = (struct pollfd){alive ? worker->process.errors : -1, POLLIN, 0};
        if (worker->state != WORKER_IDLE && (deadline == 0 || worker->deadline < deadline))
            deadline = worker->deadline;
    }
    return deadline;
}

static void hear_last_words(Worker *worker) {
    char heard[2 * sizeof worker->last_words];
    size_t room = sizeof worker->last_words - 1;
    for (;;) {
        size_t length = strlen(worker->last_words);
        memcpy(heard, worker->last_words, length);
        ssize_t more = read(worker->process.errors, heard + length, room);
        if (more <= 0)
            return;
        length += (size_t)more;
        size_t kept = length < room ? length : room;
        memcpy(worker->last_words, heard + length - kept, kept);
        worker->last_words[kept] = 0;
    }
}

static bool receive(Worker *worker, Arena *arena, WorkerAnswer *answer, Text *payload) {
    Error ignored;
    size_t bytes = 0;
    int channel = worker->process.channel;
    double deadline = worker->deadline + 1;
    const void *header = message_receive(arena, channel, deadline, &bytes, &ignored);
    TRY(header && bytes == sizeof *answer);
    memcpy(answer, header, sizeof *answer);
    payload->data = message_receive(arena, channel, deadline, &payload->length, &ignored);
    return payload->data != NULL;
}

static void explain_death(const Pool *pool, Worker *worker, Arena *arena, Error *error) {
    hear_last_words(worker);
    char *words = arena_string(arena, worker->last_words);
    for (size_t end = strlen(words); end && words[end - 1] == '\n';)
        words[--end] = 0;
    Outcome outcome = {0};
    retire(worker, &outcome);
    // Not every library checks its allocations, so a crash near the cap counts too.
    bool near_cap = outcome.signal != SIGKILL && outcome.peak_bytes > pool->memory_limit / 4 * 3;
    if (near_cap || strstr(words, "out of memory") || strstr(words, "bad_alloc"))
        fail(error, ERROR_INTERNAL,
             "the compiler ran out of memory: its cap is %zu MB (--compile-memory)",
             pool->memory_limit >> 20);
    else
        fail(error, ERROR_INTERNAL, "the compiler %s%s%s", outcome_describe(arena, &outcome),
             *words ? ": " : "", words);
}

bool pool_collect(const Pool *pool, const struct pollfd *descriptors, int index, Arena *arena,
                  WorkerAnswer *answer, Text *payload) {
    Worker *worker = &pool->workers[index];
    const struct pollfd *own = descriptors + (size_t)POOL_DESCRIPTORS_PER_WORKER * (size_t)index;
    bool busy = worker->state != WORKER_IDLE;
    if (own[1].revents)
        hear_last_words(worker);
    if (!own[0].revents && !(busy && clock_now() > worker->deadline))
        return false;
    *answer = (WorkerAnswer){0};
    if (!busy) {
        retire(worker, NULL);
    } else if (!own[0].revents) {
        retire(worker, NULL);
        fail(&answer->error, ERROR_TIMEOUT, "compiling took more than %g s (--compile-timeout)",
             pool->timeout);
    } else if (receive(worker, arena, answer, payload)) {
        worker->state = WORKER_IDLE;
        worker->bloated = answer->peak_bytes > BLOATED_BYTES;
    } else {
        explain_death(pool, worker, arena, &answer->error);
    }
    return busy;
}
