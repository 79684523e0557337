// A process that tries one random kernel after another.
#include "base/file.h"
#include "base/process.h"
#include "builder/toolchain.h"
#include "checker/selftest/differential.h"
#include "checker/selftest/generator.h"
#include "checker/selftest/selftest.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    Arena arena;
    SelftestOptions options;
    const char *folder;
    Compiler *compiler;
    Device *device; // NULL if nothing is launched
    Target target;
} WorkerProcess;

const char *selftest_write_kernel(Arena *arena, const char *folder, uint64_t seed, Error *error) {
    const char *file = arena_format(arena, "random_%" PRIu64 ".py", seed);
    const char *spec = arena_format(arena, "%s/random_%" PRIu64 ".json", folder, seed);
    RandomKernel kernel = random_kernel(arena, seed, file);
    bool written =
        folder_create(folder, error) &&
        file_write(path_join(arena, folder, file), kernel.source, strlen(kernel.source), error) &&
        file_write(spec, kernel.spec, strlen(kernel.spec), error);
    return written ? spec : NULL;
}

static bool open_target(WorkerProcess *worker, Error *error) {
    const SelftestOptions *options = &worker->options;
    Target *target = &worker->target;
    if (!options->compile_only && options->target != TARGET_INTERPRETER) {
        DeviceOptions device = {.kind = options->target == TARGET_CUDA ? DEVICE_CUDA : DEVICE_CPU};
        worker->device = device_open(&device, error);
        TRY(worker->device);
    }
    if (options->target == TARGET_CUDA && worker->device)
        return build_target_for_gpu(&worker->arena, device_properties(worker->device),
                                    options->architecture, target, error);
    return build_target(&worker->arena, options->target,
                        options->architecture > 0 ? options->architecture : 90, target, error);
}

static bool try_kernel(const WorkerProcess *worker, Differential *differential, Error *error) {
    Compiler *compiler = worker->compiler;
    DifferentialBuild build = {0};
    bool interpreted = worker->target.kind == TARGET_INTERPRETER;
    if (interpreted)
        build.storages = differential_inputs(differential);
    else
        TRY(differential_build(differential, compiler, &worker->target, worker->options.with_bounds,
                               &build, error));
    if (worker->options.compile_only)
        return true;
    if (!differential_interpret(differential, compiler, error))
        return fail_within(error, "in the interpreter");
    TRY(interpreted ? differential_interpret_plainly(differential, compiler, build.storages, error)
                    : differential_launch(differential, worker->device, &build, error));
    const char *difference = differential_compare(differential, build.storages);
    return !difference || fail(error, ERROR_INTERNAL, "%s", difference);
}

static SelftestReply try_seed(const WorkerProcess *worker, uint64_t seed) {
    SelftestReply reply = {.outcome = SELFTEST_PASSED};
    Arena arena = {0};
    Differential differential = {0};
    const char *folder = arena_format(&arena, "%s/%" PRIu64, worker->folder, seed);
    const char *spec = selftest_write_kernel(&arena, folder, seed, &reply.error);
    if (!spec || !differential_open(&differential, spec, (SpecOverrides){0}, &reply.error) ||
        !try_kernel(worker, &differential, &reply.error))
        reply.outcome = reply.error.kind == ERROR_PRUNED ? SELFTEST_PRUNED : SELFTEST_FAILED;
    reply.must_stop = worker->device && device_is_lost(worker->device);
    differential_close(&differential);
    folder_remove(folder);
    arena_release(&arena);
    return reply;
}

void selftest_request_transfer(Wire *wire, void *message) {
    wire_value(wire, message, sizeof(SelftestRequest));
}

void selftest_reply_transfer(Wire *wire, void *message) {
    wire_value(wire, message, sizeof(SelftestReply));
}

static bool receive(Arena *arena, SelftestRequest *request, Error *error) {
    return wire_receive(arena, PROCESS_CHANNEL, 0, selftest_request_transfer, request, error);
}

bool selftest_serve(const char *folder, Error *error) {
    WorkerProcess worker = {.folder = folder, .compiler = compiler_create()};
    SelftestRequest request = {0};
    SelftestReply reply = {0};
    bool ok = receive(&worker.arena, &request, error);
    worker.options = request.options;
    reply.must_stop = ok && !open_target(&worker, &reply.error);
    while (ok) {
        ok = wire_send(PROCESS_CHANNEL, selftest_reply_transfer, &reply, error);
        if (!ok || reply.must_stop || !receive(&worker.arena, &request, error))
            break;
        reply = try_seed(&worker, request.seed);
    }
    if (worker.device)
        device_close(worker.device);
    compiler_destroy(worker.compiler);
    arena_release(&worker.arena);
    return ok;
}
