// A compile worker's side of tuner/coordinator/pool.h.
#include "base/clock.h"
#include "base/json.h"
#include "tuner/coordinator/pool.h"
#include "tuner/tune.h"

#include <string.h>
#include <sys/resource.h>

typedef struct {
    Compiler *compiler;
    Spec *spec;
    Hash spec_hash;
    Case *tuned;
    // From lowering a config until the next one.
    Arena arena;
    Target target;
    Binding binding;
    IrFunction *function;
} Bench;

static bool take_case(Bench *bench, const json_t *order, Error *error) {
    const char *text = json_get_string(order, "spec");
    if (!*text)
        return bench->tuned || fail(error, ERROR_INPUT, "the spec can no longer be loaded");
    case_destroy(bench->tuned);
    bench->tuned = NULL;
    Hash hash = hash_string((Hash){0}, text);
    if (!bench->spec || !hash_equal(hash, bench->spec_hash)) {
        spec_destroy(bench->spec);
        bench->spec = spec_decode(text, error);
        bench->spec_hash = hash;
    }
    if (bench->spec)
        bench->tuned = case_create(bench->spec, (int)json_get_integer(order, "shape"), error);
    return bench->tuned != NULL;
}

static const char *optional_path(Arena *arena, const json_t *order, const char *key) {
    return json_object_get(order, key) ? arena_string(arena, json_get_string(order, key)) : NULL;
}

static Hash hash_build(const Bench *bench, const Text *ir) {
    Hash hash = hash_bytes((Hash){0}, text_string(ir), ir->length);
    const BuildOptions *options = &bench->binding.options;
    int facts[] = {options->num_warps, options->num_stages, options->max_registers,
                   (int)options->schedule};
    return bench->target.kind == TARGET_CUDA ? hash_bytes(hash, facts, sizeof facts) : hash;
}

static bool hash_launch(Bench *bench, Hash *hash, Error *error) {
    enum { STORAGE_SPACING_BITS = 40 };
    int count = bench->function->body->argument_count;
    uint64_t *addresses = ARENA_ARRAY(&bench->arena, uint64_t, bench->tuned->storage_count);
    uint64_t *values = ARENA_ARRAY(&bench->arena, uint64_t, count);
    for (int i = 0; i < bench->tuned->storage_count; i++)
        addresses[i] = (uint64_t)(i + 1) << STORAGE_SPACING_BITS;
    TRY(parameters_bind(bench->function->parameters, count, bench->binding.call.arguments,
                        addresses, values, error));
    *hash = hash_bytes((Hash){0}, values, (size_t)count * sizeof *values);
    *hash = hash_bytes(*hash, bench->binding.grid, sizeof bench->binding.grid);
    return true;
}

static bool lower(Bench *bench, const json_t *order, WorkerAnswer *answer, Text *ir) {
    Arena *arena = &bench->arena;
    Error *error = &answer->error;
    arena_release(arena);
    bench->target = (Target){.kind = (TargetKind)json_get_integer(order, "kind"),
                             .architecture = (int)json_get_integer(order, "architecture"),
                             .shared_limit = (int)json_get_integer(order, "shared_limit"),
                             .tensor_maps = json_is_true(json_object_get(order, "tensor_maps")),
                             .ptxas = optional_path(arena, order, "ptxas"),
                             .libdevice = optional_path(arena, order, "libdevice")};
    Arguments config;
    TRY(take_case(bench, order, error));
    TRY(literals_from_json(arena, json_object_get(order, "config"), &config, error));
    TRY(case_bind(bench->tuned, arena, config, &bench->binding, error));
    bench->function =
        compiler_lower(bench->compiler, arena, &bench->binding.call, &bench->target, error);
    if (!bench->function)
        return error->kind == ERROR_INPUT && case_fail_within(bench->tuned, error);
    ir_print(bench->function, ir);
    answer->build = hash_build(bench, ir);
    answer->flops = bench->binding.flops;
    answer->bytes = bench->binding.bytes;
    return hash_launch(bench, &answer->launch, error);
}

static bool build(Bench *bench, const json_t *order, WorkerAnswer *answer, Text *encoded) {
    BuildOptions options = bench->binding.options;
    options.check_ir = json_is_true(json_object_get(order, "check_ir"));
    options.times = &answer->times;
    KernelImage image;
    TRY(compiler_build(bench->compiler, bench->function, &bench->target, &options, &image,
                       &answer->error));
    image_encode(&image, encoded);
    return true;
}

static bool obey(Bench *bench, Arena *arena, const char *text, Error *error) {
    json_t *order = json_loads(text, 0, NULL);
    WorkerAnswer answer = {0};
    Text payload = {.arena = arena};
    double start = clock_now();
    if ((json_object_get(order, "config") ? lower : build)(bench, order, &answer, &payload))
        answer.error.kind = ERROR_NONE;
    else if (answer.error.kind == ERROR_NONE)
        answer.error.kind = ERROR_INTERNAL;
    json_decref(order);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    answer.peak_bytes = (size_t)usage.ru_maxrss << 10;
    answer.seconds = clock_now() - start;
    return message_send(PROCESS_CHANNEL, &answer, sizeof answer, error) &&
           message_send(PROCESS_CHANNEL, text_string(&payload), payload.length, error);
}

bool tune_serve_worker(Error *error) {
    Bench bench = {.compiler = compiler_create()};
    bool ok = true;
    for (bool open = true; open && ok;) {
        Arena arena = {0};
        size_t bytes = 0;
        const char *text = message_receive(&arena, PROCESS_CHANNEL, 0, &bytes, error);
        open = text != NULL;
        ok = !open || obey(&bench, &arena, text, error);
        arena_release(&arena);
    }
    arena_release(&bench.arena);
    case_destroy(bench.tuned);
    spec_destroy(bench.spec);
    compiler_destroy(bench.compiler);
    return ok;
}
