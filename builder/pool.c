#include "builder/pool.h"

// An allocator rarely gives back what one large kernel took, so such a worker is replaced.
static const size_t BLOATED_BYTES = (size_t)400 << 20;

void pool_stop(Pool *pool) {
    for (int i = 0; i < pool->count; i++) {
        child_stop(&pool->workers[i].child);
        pool->workers[i].state = WORKER_IDLE;
    }
}

bool pool_start(const Pool *pool, Worker *worker, Error *error) {
    if (worker->bloated)
        child_stop(&worker->child);
    if (child_is_running(&worker->child))
        return true;
    // The runner feeds the device, so it goes first when the cores are full.
    ChildOptions options = {.arguments = (const char *[]){"_worker", NULL},
                            .memory_limit = pool->memory_limit,
                            .environment = (const char *[]){PROCESS_HUGE_HEAP, NULL},
                            .niceness = 5,
                            .keeps_last_words = true};
    *worker = (Worker){.case_number = -1};
    return child_start(&worker->child, &options, error);
}

int pool_busy_count(const Pool *pool) {
    int count = 0;
    for (int i = 0; i < pool->count; i++)
        count += pool->workers[i].state != WORKER_IDLE;
    return count;
}

static void send_request(const Pool *pool, Worker *worker, const WorkerRequest *request) {
    child_send(&worker->child, worker_request_transfer, request, pool->timeout);
    worker->state = request->step;
}

bool pool_lower(const Pool *pool, Worker *worker, int case_number, const Case *tuned,
                Arguments config, Error *error) {
    TRY(pool_start(pool, worker, error));
    Arena arena = {0};
    WorkerRequest request = {
        .step = WORKER_LOWERING, .target = *pool->target, .config = config_encode(&arena, config)};
    if (worker->case_number != case_number)
        request.spec = case_encode(tuned, &arena);
    worker->case_number = case_number;
    send_request(pool, worker, &request);
    arena_release(&arena);
    return true;
}

void pool_build(const Pool *pool, Worker *worker, BuildProduct product, Hash key) {
    WorkerRequest request = {.step = WORKER_BUILDING,
                             .check_ir = pool->check_ir,
                             .claims = pool->claims,
                             .product = product,
                             .key = key};
    send_request(pool, worker, &request);
}

void pool_resume(const Pool *pool, Worker *worker, bool assembles) {
    send_request(pool, worker, &(WorkerRequest){.step = WORKER_BUILDING, .assembles = assembles});
}

double pool_watch(const Pool *pool, struct pollfd *descriptors) {
    double earliest = 0;
    for (int i = 0; i < pool->count; i++) {
        const Child *child = &pool->workers[i].child;
        descriptors[i] = (struct pollfd){child_descriptor(child), POLLIN, 0};
        double deadline = child_deadline(child);
        if (deadline > 0 && (earliest == 0 || deadline < earliest))
            earliest = deadline;
    }
    return earliest;
}

static void explain_death(const Pool *pool, const ChildDeath *death, Error *error) {
    if (death->timeout > 0)
        fail(error, ERROR_TIMEOUT, "compiling took more than %g s (--compile-timeout)",
             death->timeout);
    else if (death->out_of_memory)
        fail(error, ERROR_INTERNAL,
             "the compiler ran out of memory: its cap is %zu MB (--compile-memory)",
             pool->memory_limit >> 20);
    else
        fail(error, ERROR_INTERNAL, "the compiler %s", death->how);
}

bool pool_collect(const Pool *pool, const struct pollfd *descriptors, int index, Arena *arena,
                  WorkerAnswer *answer, Text *payload) {
    Worker *worker = &pool->workers[index];
    bool busy = worker->state != WORKER_IDLE;
    if (!busy && descriptors[index].revents) // it died between jobs
        child_stop(&worker->child);
    if (!busy)
        return false;
    WorkerReply reply;
    ChildDeath death;
    ChildState state = child_check(&worker->child, arena, worker_reply_transfer, &reply, &death);
    if (state == CHILD_WORKING)
        return false;
    if (state == CHILD_DIED) {
        reply = (WorkerReply){0};
        explain_death(pool, &death, &reply.answer.error);
    }
    *answer = reply.answer;
    *payload = reply.payload;
    worker->state = WORKER_IDLE;
    worker->bloated = answer->peak_bytes > BLOATED_BYTES;
    return true;
}
