#include "builder/service.h"

#include "base/clock.h"

#include <errno.h>
#include <string.h>

enum { DEFAULT_SECONDS = 60, DEFAULT_MEGABYTES = 4096, MAX_WORKERS = 256 };

bool build_service_open(BuildService *service, Arena *arena, BuildSettings settings, Error *error) {
    int count = settings.jobs ? settings.jobs : process_core_count();
    count = count < MAX_WORKERS ? count : MAX_WORKERS;
    int megabytes = settings.megabytes ? settings.megabytes : DEFAULT_MEGABYTES;
    double seconds = settings.timeout > 0 ? settings.timeout : DEFAULT_SECONDS;
    *service = (BuildService){
        .arena = arena,
        .pool = {.workers = ARENA_ARRAY(arena, Worker, count),
                 .count = count,
                 .timeout = settings.unlimited ? 0 : seconds,
                 .memory_limit = settings.unlimited ? 0 : (size_t)megabytes << 20,
                 .check_ir = settings.check_ir,
                 .claims = settings.claims},
        .jobs = ARENA_ARRAY(arena, BuildJob *, count),
        .totals.workers = count,
    };
    return cache_open(arena, &service->cache, error);
}

const char *build_service_close(BuildService *service) {
    pool_stop(&service->pool);
    for (int i = 0; i < service->builds.count; i++)
        arena_release(&service->builds.items[i]->arena);
    cache_trim(&service->cache);
    if (service->cache.trouble.kind == ERROR_NONE)
        return NULL;
    return arena_format(service->arena, "not all of this work could be cached for next time: %s",
                        service->cache.trouble.message);
}

bool build_service_borrow(BuildService *service, KeptService *kept, BuildSettings settings,
                          Error *error) {
    *service = kept->service;
    kept->service = (BuildService){0};
    if (!service->cache.folder)
        return build_service_open(service, &kept->arena, settings, error);
    for (int i = 0; i < service->pool.count; i++)
        service->pool.workers[i].case_number = -1;
    service->totals = (BuildTotals){.workers = service->pool.count};
    return true;
}

void build_service_return(BuildService *service, KeptService *kept) {
    kept->service = *service;
    *service = (BuildService){0};
}

void kept_service_close(KeptService *kept) {
    build_service_close(&kept->service);
    arena_release(&kept->arena);
    *kept = (KeptService){0};
}

// ---- Builds

static Build *use_build(BuildService *service, Hash key) {
    Build *build = hash_map_find(&service->builds_by_key, key);
    if (!build) {
        build = ARENA_NEW(service->arena, Build);
        build->key = key;
        hash_map_put(service->arena, &service->builds_by_key, key, build);
        LIST_PUSH(service->arena, &service->builds, build);
    }
    build->users++;
    return build;
}

static void forget_if_unused(Build *build) {
    if (build->users || build->state == BUILD_RUNNING)
        return;
    arena_release(&build->arena);
    *build = (Build){.key = build->key};
}

void build_release(Build *build) {
    build->users--;
    forget_if_unused(build);
}

Verdict build_failure_verdict(const Error *error) {
    if (error->kind == ERROR_PRUNED || error->kind == ERROR_COMPILE || error->kind == ERROR_INPUT)
        return (Verdict){error->kind == ERROR_PRUNED ? STATUS_PRUNED : STATUS_COMPILE_ERROR,
                         error->cause, error->message};
    if (error->kind == ERROR_TIMEOUT)
        return (Verdict){STATUS_TIMEOUT, "compiling too slow", error->message};
    return (Verdict){STATUS_CRASH, "the compiler failed", error->message};
}

static void finish_build(Build *build, const Error *failure) {
    build->state = BUILD_DONE;
    build->failure = failure ? arena_copy(&build->arena, failure, sizeof *failure) : NULL;
    while (build->waiting) {
        BuildJob *job = build->waiting;
        build->waiting = job->next_waiting;
        job->callbacks->built(job);
    }
    forget_if_unused(build);
}

// The interpreter runs the IR, so it has nothing to build.
static bool load_build(BuildService *service, Build *build) {
    CachedBuild cached = {0};
    if (service->pool.target->kind != TARGET_INTERPRETER) {
        TRY(!service->pool.check_ir &&
            cache_load_build(&service->cache, &build->arena, build->key, &cached));
        service->totals.loaded += !cached.listing;
    }

    build->image = cached.image;
    build->listing = cached.listing;
    finish_build(build, cached.pruned);
    return true;
}

// ---- Jobs

int build_service_busy_count(const BuildService *service) {
    return pool_busy_count(&service->pool);
}

bool build_service_has_room(const BuildService *service) {
    return build_service_busy_count(service) < service->pool.count;
}

bool build_service_submit(BuildService *service, BuildJob *job, Error *error) {
    int index = 0;
    while (service->jobs[index])
        index++;
    job->build = NULL;
    job->shares_binary = false;
    TRY(pool_lower(&service->pool, &service->pool.workers[index], job->case_number, job->tuned,
                   job->config, error));
    service->jobs[index] = job;
    return true;
}

static bool detached_lowered(BuildJob *job, const WorkerAnswer *answer) {
    (void)job, (void)answer;
    return true;
}

static void detached_built(BuildJob *job) {
    build_release(job->build);
}

static const BuildCallbacks DETACHED = {.lowered = detached_lowered, .built = detached_built};

bool build_service_submit_detached(BuildService *service, const Case *tuned, int case_number,
                                   Arguments config, Error *error) {
    BuildJob job = {
        .tuned = tuned, .case_number = case_number, .config = config, .callbacks = &DETACHED};
    return build_service_submit(service, arena_copy(service->arena, &job, sizeof job), error);
}

void build_service_detach(BuildService *service, int case_number) {
    for (int i = 0; i < service->builds.count; i++) {
        for (BuildJob **link = &service->builds.items[i]->waiting; *link;) {
            if ((*link)->case_number == case_number && (*link)->callbacks != &DETACHED)
                *link = (*link)->next_waiting;
            else
                link = &(*link)->next_waiting;
        }
    }
    for (int i = 0; i < service->pool.count; i++) {
        const BuildJob *job = service->jobs[i];
        if (!job || job->case_number != case_number || job->callbacks == &DETACHED)
            continue;
        service->jobs[i] = arena_copy(service->arena, job, sizeof *job);
        service->jobs[i]->callbacks = &DETACHED;
    }
}

// True if the job's worker is to make the build.
static bool take_lowering(BuildService *service, BuildJob *job, const WorkerAnswer *answer,
                          const Text *ir) {
    service->totals.lowering += answer->seconds;
    if (answer->error.kind) {
        job->callbacks->lowered(job, answer);
        return false;
    }
    Hash key = hash_combine(service->toolchain, answer->build);
    Build *build = job->build =
        use_build(service, job->product == PRODUCT_LISTING ? hash_string(key, "listing") : key);
    if (!job->callbacks->lowered(job, answer)) {
        build_release(build);
        job->build = NULL;
        return false;
    }
    if (build->state == BUILD_DONE) {
        job->callbacks->built(job);
        return false;
    }
    job->next_waiting = build->waiting;
    build->waiting = job;
    if (build->state == BUILD_RUNNING)
        return false;
    build->state = BUILD_RUNNING;
    build->ir = ir->length ? arena_string(&build->arena, ir->data) : NULL;
    return !load_build(service, build);
}

// True if the job's build gets its image from another, now or when that is done.
static bool share_binary(BuildService *service, Build *build, Hash unassembled) {
    Hash key = hash_combine(service->toolchain, unassembled);
    Build *first = hash_map_find(&service->builds_by_ptx, key);
    if (!first)
        hash_map_put(service->arena, &service->builds_by_ptx, key, build);
    TRY(first && first != build);
    if (first->state == BUILD_RUNNING) {
        build->next_equal = first->next_equal;
        first->next_equal = build;
        return true;
    }
    CachedBuild cached;
    TRY(cache_load_build(&service->cache, &build->arena, first->key, &cached));
    cache_store_build(&service->cache, build->key, &cached);
    build->image = cached.image;
    finish_build(build, cached.pruned);
    return true;
}

static void keep_product(BuildService *service, Build *build, BuildProduct kind,
                         const Text *product, Error *error) {
    bool built = !error->kind;
    if (built && kind == PRODUCT_LISTING)
        build->listing = arena_substring(&build->arena, product->data, product->length);
    else if (built)
        built = image_decode(&build->arena, product->data, product->length, &build->image, error);
    // Other failures are tried again next time: a crash may be the machine's fault, and an error's
    // line number is not part of the key.
    if (built || error->kind == ERROR_PRUNED)
        cache_store_build(&service->cache, build->key,
                          &(CachedBuild){.pruned = built ? NULL : error,
                                         .image = build->image,
                                         .listing = build->listing});
    finish_build(build, built ? NULL : error);
}

static void take_product(BuildService *service, const BuildJob *job, WorkerAnswer *answer,
                         const Text *product) {
    BuildTotals *totals = &service->totals;
    BuildProduct kind = job->product;
    totals->compiled += kind == PRODUCT_IMAGE;
    totals->building += answer->seconds;
    totals->parts.passes += answer->times.passes;
    totals->parts.mlir += answer->times.mlir;
    totals->parts.llvm += answer->times.llvm;
    totals->parts.assembler += answer->times.assembler;
    for (Build *build = job->shares_binary ? NULL : job->build, *next; build; build = next) {
        next = build->next_equal;
        build->next_equal = NULL;
        keep_product(service, build, kind, product, &answer->error);
    }
}

// A job has a build once its lowering is taken, so that tells which step was answered.
static void take_answer(BuildService *service, int index, WorkerAnswer *answer,
                        const Text *payload) {
    BuildJob *job = service->jobs[index];
    if (answer->peak_bytes > service->totals.worker_peak_bytes)
        service->totals.worker_peak_bytes = answer->peak_bytes;
    if (answer->asks_to_assemble) {
        job->build->image.schedules = answer->schedules;
        job->shares_binary = share_binary(service, job->build, answer->unassembled);
        pool_resume(&service->pool, &service->pool.workers[index], !job->shares_binary);
        return;
    }
    if (job->build) {
        take_product(service, job, answer, payload);
    } else if (take_lowering(service, job, answer, payload)) {
        pool_build(&service->pool, &service->pool.workers[index], job->product, job->build->key);
        return;
    }
    service->jobs[index] = NULL;
    if (job->callbacks->left_worker)
        job->callbacks->left_worker(job);
}

// A failure is left for a job to meet.
void build_service_prepare(BuildService *service, int jobs) {
    Pool *pool = &service->pool;
    for (int i = 0; i < jobs && i < pool->count && !service->jobs[i]; i++)
        if (!pool_start(pool, &pool->workers[i], &(Error){0}))
            return;
}

void build_service_set_target(BuildService *service, const Target *target,
                              const Toolchain *toolchain) {
    // A worker keeps compilers and images of the target that it has served.
    if (service->pool.target && !hash_equal(service->toolchain, toolchain->hash)) {
        pool_stop(&service->pool);
        WorkerAnswer stopped = {0};
        fail(&stopped.error, ERROR_INTERNAL, "the compiler was stopped");
        for (int i = 0; i < service->pool.count; i++)
            if (service->jobs[i])
                take_answer(service, i, &stopped, &(Text){0});
    }
    service->pool.target = target;
    service->toolchain = toolchain->hash;
}

int build_service_descriptor_count(const BuildService *service) {
    return service->pool.count * POOL_DESCRIPTORS_PER_WORKER;
}

double build_service_watch(const BuildService *service, struct pollfd *descriptors) {
    return pool_watch(&service->pool, descriptors);
}

void build_service_collect(BuildService *service, const struct pollfd *descriptors) {
    for (int i = 0; i < service->pool.count; i++) {
        Arena arena = {0};
        WorkerAnswer answer;
        Text payload = {0};
        if (pool_collect(&service->pool, descriptors, i, &arena, &answer, &payload))
            take_answer(service, i, &answer, &payload);
        arena_release(&arena);
    }
}

// ---- Waiting for a list of requests

typedef struct {
    BuildJob job;
    BuildRequest *request;
    Arena *arena;
} RequestJob;

static bool request_lowered(BuildJob *job, const WorkerAnswer *answer) {
    const RequestJob *own = job->context;
    if (answer->error.kind)
        own->request->failure = arena_copy(own->arena, &answer->error, sizeof answer->error);
    return true;
}

static void request_built(BuildJob *job) {
    const RequestJob *own = job->context;
    own->request->failure = job->build->failure;
    own->request->build = job->build->failure ? NULL : job->build;
}

static bool await_workers(BuildService *service, Error *error) {
    int count = build_service_descriptor_count(service);
    struct pollfd descriptors[count];
    double deadline = build_service_watch(service, descriptors);
    if (poll(descriptors, (nfds_t)count, clock_milliseconds_until(deadline)) < 0 && errno != EINTR)
        return fail(error, ERROR_SYSTEM, "cannot wait for the workers: %s", strerror(errno));
    build_service_collect(service, descriptors);
    return true;
}

bool build_service_run(BuildService *service, BuildRequest *requests, int count, Error *error) {
    static const BuildCallbacks callbacks = {.lowered = request_lowered, .built = request_built};
    for (int i = 0; i < count; i++) {
        BuildRequest *request = &requests[i];
        request->build = NULL;
        request->failure = NULL;
        service->cases_numbered += i == 0 || request->tuned != requests[i - 1].tuned;
        RequestJob *own = ARENA_NEW(service->arena, RequestJob);
        *own = (RequestJob){.job = {.tuned = request->tuned,
                                    .case_number = service->cases_numbered,
                                    .config = request->config,
                                    .product = request->product,
                                    .callbacks = &callbacks,
                                    .context = own},
                            .request = request,
                            .arena = service->arena};
        while (!build_service_has_room(service))
            TRY(await_workers(service, error));
        TRY(build_service_submit(service, &own->job, error));
    }
    while (build_service_busy_count(service))
        TRY(await_workers(service, error));
    return true;
}
