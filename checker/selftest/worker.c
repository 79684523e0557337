// A process that tries one random kernel after another.
#include "base/file.h"
#include "base/process.h"
#include "base/toolkit.h"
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
} Workshop;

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

static bool open_workshop(Workshop *workshop, Error *error) {
    const SelftestOptions *options = &workshop->options;
    Target *target = &workshop->target;
    *target = (Target){
        .kind = options->target, .architecture = options->architecture, .tensor_maps = true};
    if (!options->compile_only && options->target != TARGET_INTERPRETER) {
        DeviceOptions device = {.kind = options->target == TARGET_CUDA ? DEVICE_CUDA : DEVICE_CPU};
        workshop->device = device_open(&device, error);
        TRY(workshop->device);
    }
    if (options->target != TARGET_CUDA)
        return true;
    DeviceProperties gpu = {.architecture = options->architecture > 0 ? options->architecture : 90};
    if (workshop->device) {
        gpu = *device_properties(workshop->device);
        target->tensor_maps = gpu.tensor_maps;
    }
    if (target->architecture == 0)
        target->architecture = gpu.architecture;
    target->libdevice = toolkit_find_libdevice(&workshop->arena);
    // Code for an older architecture runs only as PTX.
    if (target->architecture != gpu.architecture)
        return true;
    Ptxas ptxas;
    TRY(toolkit_find_ptxas(&workshop->arena, gpu.driver_version, target->architecture, &ptxas,
                           error));
    target->ptxas = ptxas.path;
    target->shared_limit = gpu.shared_limit;
    return true;
}

static bool try_kernel(const Workshop *workshop, Differential *differential, Error *error) {
    Compiler *compiler = workshop->compiler;
    DifferentialBuild build = {0};
    bool interpreted = workshop->target.kind == TARGET_INTERPRETER;
    if (interpreted)
        build.storages = differential_inputs(differential);
    else
        TRY(differential_build(differential, compiler, &workshop->target,
                               workshop->options.with_bounds, &build, error));
    if (workshop->options.compile_only)
        return true;
    if (!differential_interpret(differential, compiler, error))
        return fail_within(error, "in the interpreter");
    TRY(interpreted ? differential_interpret_plainly(differential, compiler, build.storages, error)
                    : differential_launch(differential, workshop->device, &build, error));
    const char *difference = differential_compare(differential, build.storages);
    return !difference || fail(error, ERROR_INTERNAL, "%s", difference);
}

static SelftestAnswer try_seed(const Workshop *workshop, uint64_t seed) {
    SelftestAnswer answer = {.outcome = SELFTEST_PASSED};
    Arena arena = {0};
    Differential differential = {0};
    const char *folder = arena_format(&arena, "%s/%" PRIu64, workshop->folder, seed);
    const char *spec = selftest_write_kernel(&arena, folder, seed, &answer.error);
    if (!spec || !differential_open(&differential, spec, (SpecOverrides){0}, &answer.error) ||
        !try_kernel(workshop, &differential, &answer.error))
        answer.outcome = answer.error.kind == ERROR_PRUNED ? SELFTEST_PRUNED : SELFTEST_FAILED;
    answer.must_stop = workshop->device && device_is_lost(workshop->device);
    differential_close(&differential);
    folder_remove(folder);
    arena_release(&arena);
    return answer;
}

static bool receive(Arena *arena, void *to, size_t wanted, Error *error) {
    size_t bytes = 0;
    const void *message = message_receive(arena, PROCESS_CHANNEL, 0, &bytes, error);
    TRY(message &&
        (bytes == wanted || fail(error, ERROR_INTERNAL, "a message has the wrong size")));
    memcpy(to, message, bytes);
    return true;
}

bool selftest_serve(const char *folder, Error *error) {
    Workshop workshop = {.folder = folder, .compiler = compiler_create()};
    SelftestAnswer answer = {0};
    bool sound = receive(&workshop.arena, &workshop.options, sizeof workshop.options, error);
    answer.must_stop = sound && !open_workshop(&workshop, &answer.error);
    while (sound) {
        uint64_t seed = 0;
        sound = message_send(PROCESS_CHANNEL, &answer, sizeof answer, error);
        if (!sound || answer.must_stop || !receive(&workshop.arena, &seed, sizeof seed, error))
            break;
        answer = try_seed(&workshop, seed);
    }
    if (workshop.device)
        device_close(workshop.device);
    compiler_destroy(workshop.compiler);
    arena_release(&workshop.arena);
    return sound;
}
