#include "checker/selftest/selftest.h"

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"

#include <poll.h>

enum { START_SECONDS = 120 };

typedef struct {
    Child child;
    bool ready; // it has opened its device
    uint64_t seed;
} Worker;

typedef struct {
    Arena arena;
    const SelftestOptions *options;
    SelftestListener *listener;
    void *context;
    const char *folder;
    int started, finished; // kernels
} Pool;

static void send_request(const Pool *pool, Worker *worker, double seconds) {
    child_send(&worker->child, selftest_request_transfer,
               &(SelftestRequest){*pool->options, worker->seed}, seconds);
}

static bool start_worker(const Pool *pool, Worker *worker, Error *error) {
    // The workers already fill the cores, so idle threads must not spin.
    const char *environment[] = {"OMP_NUM_THREADS=2", "OMP_WAIT_POLICY=passive", NULL};
    ChildOptions options = {.arguments = (const char *[]){SELFTEST_WORKER, pool->folder, NULL},
                            .environment = environment};
    *worker = (Worker){0};
    TRY(child_start(&worker->child, &options, error));
    send_request(pool, worker, START_SECONDS);
    return true;
}

// False while the worker is still busy. A death or a late reply counts as a failure.
static bool take_reply(Worker *worker, SelftestReply *reply) {
    Arena arena = {0};
    ChildDeath death;
    bool late = clock_now() > child_deadline(&worker->child);
    ChildState state = child_check(&worker->child, &arena, selftest_reply_transfer, reply, &death);
    if (state == CHILD_DIED || (state == CHILD_REPLIED && late)) {
        *reply = (SelftestReply){.outcome = SELFTEST_FAILED, .must_stop = true};
        if (late || death.timeout > 0)
            fail(&reply->error, ERROR_TIMEOUT, "passed its deadline");
        else
            fail(&reply->error, ERROR_INTERNAL, "the worker %s", death.how);
    }
    arena_release(&arena);
    return state != CHILD_WORKING;
}

static bool advance_worker(Pool *pool, Worker *worker, Error *error) {
    SelftestReply reply;
    if (!child_is_running(&worker->child) || !take_reply(worker, &reply))
        return true;
    if (!worker->ready && reply.must_stop) {
        *error = reply.error;
        return false;
    }
    if (worker->ready) {
        pool->finished++;
        pool->listener(pool->context, worker->seed, reply.outcome, reply.error.message);
    }
    worker->ready = true;
    bool seeds_left = pool->started < pool->options->count;
    if (reply.must_stop || !seeds_left) {
        child_stop(&worker->child);
        return !seeds_left || start_worker(pool, worker, error);
    }
    worker->seed = pool->options->first_seed + (uint64_t)pool->started++;
    send_request(pool, worker, pool->options->timeout);
    return true;
}

static bool work(Pool *pool, Worker *workers, int count, Error *error) {
    struct pollfd *channels = ARENA_ARRAY(&pool->arena, struct pollfd, count);
    for (int i = 0; i < count; i++)
        TRY(start_worker(pool, &workers[i], error));
    while (pool->finished < pool->options->count) {
        for (int i = 0; i < count; i++)
            channels[i] = (struct pollfd){child_descriptor(&workers[i].child), POLLIN, 0};
        poll(channels, (nfds_t)count, 200);
        for (int i = 0; i < count; i++)
            TRY(advance_worker(pool, &workers[i], error));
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
        child_stop(&workers[i].child);
    if (pool.folder)
        folder_remove(pool.folder);
    arena_release(&pool.arena);
    return done;
}
