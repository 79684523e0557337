// A fault or a deadline arrives as a signal, whose handler jumps out of the generated code and back
// to the same thread's loop. That is the one use of longjmp in the library. It is safe because the
// jump stays inside the parallel region, and skips only frames that own nothing.
#include "launcher/cpu/programs.h"

#include "base/clock.h"

#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { CHUNKS_PER_THREAD = 16 };

static const int caught_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGVTALRM};

// What the threads of a launch share.
typedef struct {
    const Programs *programs;
    int64_t count, chunk;
    _Atomic int64_t next;
    atomic_int joined;
} Queue;

typedef struct {
    sigjmp_buf exit;
    Ending ending;
    double started, finished;
} Worker;

// A handler takes no argument of ours. Set only while this thread runs programs.
static _Thread_local Worker *volatile running;

static void escape(int number, siginfo_t *information, void *context) {
    (void)context;
    Worker *worker = running;
    if (!worker) {
        // Not a kernel's doing: let the fault repeat and end the process.
        if (number != SIGVTALRM)
            signal(number, SIG_DFL);
        return;
    }
    running = NULL;
    worker->ending.kind = number == SIGVTALRM ? ENDING_TIMEOUT : ENDING_SIGNAL;
    worker->ending.signal = number;
    worker->ending.address = (uint64_t)information->si_addr;
    siglongjmp(worker->exit, 1);
}

static bool run_chunk(const Queue *queue, int64_t first, void *scratch, int32_t program[3]) {
    const Programs *programs = queue->programs;
    const int32_t *grid = programs->grid;
    int64_t end = first + queue->chunk < queue->count ? first + queue->chunk : queue->count;
    program[0] = (int32_t)(first % grid[0]);
    program[1] = (int32_t)(first / grid[0] % grid[1]);
    program[2] = (int32_t)(first / grid[0] / grid[1]);
    for (int64_t index = first; index < end; index++) {
        TRY(programs->entry(programs->values, program, grid, scratch) == 0);
        for (int axis = 0; axis < 3 && ++program[axis] == grid[axis]; axis++)
            program[axis] = 0;
    }
    return true;
}

static void drain(Queue *queue, Worker *worker, void *scratch) {
    if (sigsetjmp(worker->exit, 0))
        return;
    double started = clock_now();
    running = worker;
    for (int64_t first; (first = atomic_fetch_add(&queue->next, queue->chunk)) < queue->count;) {
        worker->started = started;
        if (!run_chunk(queue, first, scratch, worker->ending.program)) {
            worker->ending.kind = ENDING_ASSERTION;
            break;
        }
    }
    running = NULL;
    // A thread that came too late for any work says nothing about the kernel's time.
    if (worker->started == started)
        worker->finished = clock_now();
}

// The alarm repeats, in case it first rings before the thread has started.
static bool set_alarm(double seconds, timer_t *timer) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM};
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid); // glibc 2.28 has no gettid
    TRY(seconds > 0 && timer_create(CLOCK_MONOTONIC, &event, timer) == 0);
    double whole = floor(fmin(seconds, 1e9));
    struct itimerspec when = {.it_value = {(time_t)whole, (long)(fmod(seconds, 1) * 1e9) | 1},
                              .it_interval = {.tv_nsec = 10000000}};
    timer_settime(*timer, 0, &when, NULL);
    return true;
}

static void work(Queue *queue, Worker *worker) {
    const Programs *programs = queue->programs;
    size_t seat = (size_t)atomic_fetch_add(&queue->joined, 1);
    timer_t timer;
    bool alarmed = set_alarm(programs->timeout, &timer);
    drain(queue, worker, programs->scratch + seat * programs->scratch_stride);
    if (alarmed)
        timer_delete(timer);
    if (worker->ending.kind != ENDING_DONE)
        atomic_store(&queue->next, queue->count);
}

static Ending run_on_threads(const Programs *programs) {
    const int32_t *grid = programs->grid;
    Queue queue = {.programs = programs, .count = (int64_t)grid[0] * grid[1] * grid[2]};
    queue.chunk = queue.count / ((int64_t)programs->threads * CHUNKS_PER_THREAD) + 1;
    Ending ending = {0};
    double started = INFINITY, finished = 0;
#pragma omp parallel num_threads(programs->threads) if (queue.count > 1)
    {
        Worker worker = {.started = INFINITY};
        work(&queue, &worker);
#pragma omp critical
        {
            started = fmin(started, worker.started);
            finished = fmax(finished, worker.finished);
            // A fault may leave the other programs waiting for ever, so it outranks their timeouts.
            if (worker.ending.kind && (!ending.kind || ending.kind == ENDING_TIMEOUT))
                ending = worker.ending;
        }
    }
    ending.seconds = finished - started;
    return ending;
}

Ending programs_run(const Programs *programs) {
    struct sigaction action = {.sa_sigaction = escape, .sa_flags = SA_SIGINFO | SA_NODEFER};
    struct sigaction previous[COUNT_OF(caught_signals)];
    for (int i = 0; i < COUNT_OF(caught_signals); i++)
        sigaction(caught_signals[i], &action, &previous[i]);
    Ending ending = run_on_threads(programs);
    for (int i = 0; i < COUNT_OF(caught_signals); i++)
        sigaction(caught_signals[i], &previous[i], NULL);
    return ending;
}
