#include "checker/selftest/selftest.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"

#include <poll.h>
#include <string.h>

typedef struct {
    Process process;
    bool ready; // it has answered the options
    uint64_t seed;
    double deadline;
} Worker;

typedef struct {
    Arena arena;
    const SelftestOptions *options;
    SelftestListener *listener;
    void *context;
    const char *folder;
    int started, finished; // kernels
} Pool;

static bool start_worker(Pool *pool, Worker *worker, Error *error) {
    const char *arguments[] = {process_own_path(&pool->arena), SELFTEST_WORKER, pool->folder, NULL};
    // The workers already fill the cores, so idle threads must not spin.
    const char *environment[] = {"OMP_NUM_THREADS=2", "OMP_WAIT_POLICY=passive", NULL};
    ProcessOptions options = {.arguments = arguments, .environment = environment, .channel = true};
    *worker = (Worker){.deadline = clock_now() + 120};
    return process_start(&options, &worker->process, error) &&
           message_send(worker->process.channel, pool->options, sizeof *pool->options, error);
}

static void give_work(Pool *pool, Worker *worker) {
    if (pool->started == pool->options->count) {
        process_kill(&worker->process, NULL);
        return;
    }
    worker->seed = pool->options->first_seed + (uint64_t)pool->started++;
    worker->deadline = clock_now() + pool->options->timeout;
    Error ignored;
    // A worker that cannot be told has died, which shows when its answer is awaited.
    if (!message_send(worker->process.channel, &worker->seed, sizeof worker->seed, &ignored))
        worker->deadline = clock_now();
}

static SelftestAnswer take_answer(Worker *worker) {
    Arena arena = {0};
    SelftestAnswer answer = {.outcome = SELFTEST_FAILED, .must_stop = true};
    size_t bytes = 0;
    const void *message =
        message_receive(&arena, worker->process.channel, worker->deadline, &bytes, &answer.error);
    if (clock_now() > worker->deadline || answer.error.kind == ERROR_TIMEOUT) {
        fail(&answer.error, ERROR_TIMEOUT, "passed its deadline");
    } else if (message && bytes == sizeof answer) {
        memcpy(&answer, message, bytes);
    } else {
        Outcome outcome;
        if (!process_wait(&worker->process, clock_now() + 1, &outcome))
            process_kill(&worker->process, &outcome);
        fail(&answer.error, ERROR_INTERNAL, "the worker %s", outcome_describe(&arena, &outcome));
    }
    arena_release(&arena);
    return answer;
}

static bool attend(Pool *pool, Worker *worker, Error *error) {
    SelftestAnswer answer = take_answer(worker);
    if (!worker->ready && answer.must_stop) {
        *error = answer.error;
        return false;
    }
    if (worker->ready) {
        pool->finished++;
        pool->listener(pool->context, worker->seed, answer.outcome, answer.error.message);
    }
    worker->ready = true;
    if (!answer.must_stop) {
        give_work(pool, worker);
        return true;
    }
    process_kill(&worker->process, NULL);
    return pool->started == pool->options->count || start_worker(pool, worker, error);
}

static bool work(Pool *pool, Worker *workers, int count, Error *error) {
    struct pollfd *channels = ARENA_ARRAY(&pool->arena, struct pollfd, count);
    for (int i = 0; i < count; i++)
        TRY(start_worker(pool, &workers[i], error));
    while (pool->finished < pool->options->count) {
        for (int i = 0; i < count; i++)
            channels[i] =
                (struct pollfd){workers[i].process.id ? workers[i].process.channel : -1, POLLIN, 0};
        poll(channels, (nfds_t)count, 200);
        for (int i = 0; i < count; i++)
            if (workers[i].process.id && (channels[i].revents || clock_now() > workers[i].deadline))
                TRY(attend(pool, &workers[i], error));
    }
    return true;
}

bool selftest_run(const SelftestOptions *options, SelftestListener *listener, void *context,
                  Error *error) {
    Pool pool = {.options = options, .listener = listener, .context = context};
    int count = options->jobs < options->count ? options->jobs : options->count;
    Worker *workers = ARENA_ARRAY(&pool.arena, Worker, count);
    pool.folder = folder_create_temporary(&pool.arena, error);
    bool done = pool.folder && work(&pool, workers, count, error);
    for (int i = 0; i < count; i++)
        process_kill(&workers[i].process, NULL);
    if (pool.folder)
        folder_remove(pool.folder);
    arena_release(&pool.arena);
    return done;
}
