// The compile workers: processes that last as long as the command, unless a candidate kills one.
//
// A job has two steps. The worker lowers a config and answers with the hash of its IR. Only if
// nobody has that build yet is it told to go on; so equal IR is built once, whichever shapes and
// configs it comes from, and an edit rebuilds only the IR that it changed. Other options may still
// give equal PTX, so the worker asks once more before it runs ptxas.
#pragma once

#include "base/child.h"
#include "builder/toolchain.h"

#include <poll.h>

// What a worker answers. A payload comes with it: the IR's text, or the product.
typedef struct {
    Error error; // ERROR_NONE on success
    double seconds;
    size_t peak_bytes;
    // After lowering.
    Hash build;  // of the IR and the options
    Hash launch; // of the grid and the run-time arguments
    double flops, bytes;
    double programs; // in the largest grid
    char note[512];  // of the front end's; empty if it has none
    // While building. The worker waits for `pool_resume`.
    bool asks_to_assemble;
    Hash unassembled;   // of the image, with its PTX
    unsigned schedules; // likewise
    // After building.
    BuildTimes times;
} WorkerAnswer;

// A listing is the PTX, or the host's assembly, of all of a config's steps.
typedef enum { PRODUCT_IMAGE, PRODUCT_LISTING } BuildProduct;

typedef enum { WORKER_IDLE, WORKER_LOWERING, WORKER_BUILDING } WorkerState;

typedef struct {
    Child child;
    WorkerState state;
    int case_number; // of the case that it holds; -1 for none
    bool bloated;
} Worker;

typedef struct {
    Worker *workers;
    int count;
    double timeout;      // 0 for none
    size_t memory_limit; // likewise
    bool check_ir, claims;
    const Target *target; // set before the first job
} Pool;

MUST_CHECK bool pool_start(const Pool *pool, Worker *worker, Error *error); // unless it is running
void pool_stop(Pool *pool);
int pool_busy_count(const Pool *pool);

// A worker that dies on the way gives its answer like any other.
MUST_CHECK bool pool_lower(const Pool *pool, Worker *worker, int case_number, const Case *tuned,
                           Arguments config, Error *error);
// After a successful lowering, and before its next job.
void pool_build(const Pool *pool, Worker *worker, BuildProduct product, Hash key);
// After an answer that asks to assemble. Another answer follows in either case.
void pool_resume(const Pool *pool, Worker *worker, bool assembles);

enum { POOL_DESCRIPTORS_PER_WORKER = 1 };
// Fills what to poll, and returns the earliest deadline.
double pool_watch(const Pool *pool, struct pollfd *descriptors);
// After the poll: true if the worker's step has ended, which leaves it idle. Its death is an answer
// of ERROR_INTERNAL, and a passed deadline one of ERROR_TIMEOUT.
bool pool_collect(const Pool *pool, const struct pollfd *descriptors, int index, Arena *arena,
                  WorkerAnswer *answer, Text *payload);

// ---- Between pool.c and worker.c

typedef struct {
    WorkerState step;
    // To lower.
    Target target;
    const char *spec; // from `case_encode`; NULL if the worker holds the case already
    const char *config;
    // To build.
    bool check_ir, claims;
    BuildProduct product;
    Hash key; // in the cache
    // To resume.
    bool assembles;
} WorkerRequest;

typedef struct {
    WorkerAnswer answer;
    Text payload;
} WorkerReply;

WireTransfer worker_request_transfer, worker_reply_transfer;

// The body of the hidden command `strop _worker`.
MUST_CHECK bool worker_serve(Error *error);
