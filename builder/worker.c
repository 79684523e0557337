// A compile worker's side of builder/pool.h.
#include "base/clock.h"
#include "base/hash_map.h"
#include "base/json.h"
#include "builder/pool.h"

#include <math.h>
#include <string.h>
#include <sys/resource.h>

enum { MAX_KEPT_BYTES = 16 << 20 };

// Most configs leave some of their steps as they were, so those images are kept, encoded.
typedef struct {
    Arena arena;
    HashMap images;
    size_t bytes;
} Kept;

typedef struct {
    Builder *builder;
    Spec *spec;
    Hash spec_hash;
    Case *tuned;
    Kept kept;
    // From lowering a config until the next one.
    Arena arena;
    Target target;
    Bindings steps;
    Draft *drafts;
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
        bench->tuned = case_create(bench->spec, 0, error);
    return bench->tuned != NULL;
}

static const char *optional_path(Arena *arena, const json_t *order, const char *key) {
    return json_object_get(order, key) ? arena_string(arena, json_get_string(order, key)) : NULL;
}

static bool hash_values(Bench *bench, const Binding *binding, const IrFunction *function,
                        Hash *hash, Error *error) {
    enum { STORAGE_SPACING_BITS = 40 };
    int count = function->body->argument_count;
    uint64_t *addresses = ARENA_ARRAY(&bench->arena, uint64_t, bench->tuned->storage_count);
    uint64_t *values = ARENA_ARRAY(&bench->arena, uint64_t, count);
    for (int i = 0; i < bench->tuned->storage_count; i++)
        addresses[i] = (uint64_t)(i + 1) << STORAGE_SPACING_BITS;
    TRY(parameters_bind(function->parameters, count, binding->call.arguments, addresses, values,
                        error));
    *hash = hash_bytes(*hash, values, (size_t)count * sizeof *values);
    return true;
}

static bool hash_launch(Bench *bench, const Draft *draft, Hash *hash, Error *error) {
    const Binding *binding = draft->binding;
    *hash = hash_integer(hash_bytes(*hash, binding->grid, sizeof binding->grid), binding->setup);
    if (draft->function)
        return hash_values(bench, binding, draft->function, hash, error);
    *hash = hash_combine(*hash, binding_hash_arguments(binding));
    return true;
}

static bool lower_step(Bench *bench, int step, WorkerAnswer *answer, Text *ir) {
    const Binding *binding = &bench->steps.items[step];
    Draft *draft = &bench->drafts[step];
    Error *error = &answer->error;
    if (!builder_draft(bench->builder, &bench->arena, binding, &bench->target, draft, ir, error))
        return error->kind == ERROR_INPUT && case_fail_within(bench->tuned, error);
    answer->build = hash_combine(answer->build, draft->key);
    answer->flops = binding->flops;
    answer->bytes = binding->bytes;
    answer->programs =
        fmax(answer->programs, (double)binding->grid[0] * binding->grid[1] * binding->grid[2]);
    return hash_launch(bench, draft, &answer->launch, error);
}

static bool lower(Bench *bench, const json_t *order, WorkerAnswer *answer, Text *ir) {
    Arena *arena = &bench->arena;
    Error *error = &answer->error;
    arena_release(arena);
    bench->target = (Target){.kind = (TargetKind)json_get_integer(order, "kind"),
                             .architecture = (int)json_get_integer(order, "architecture"),
                             .shared_limit = (int)json_get_integer(order, "shared_limit"),
                             .tensor_maps = json_is_true(json_object_get(order, "tensor_maps")),
                             .driver_version = (int)json_get_integer(order, "driver_version"),
                             .ptxas = optional_path(arena, order, "ptxas"),
                             .libdevice = optional_path(arena, order, "libdevice")};
    Arguments config;
    TRY(take_case(bench, order, error));
    TRY(literals_from_json(arena, json_object_get(order, "config"), &config, error));
    TRY(case_bind_steps(bench->tuned, arena, config, &bench->steps, error));
    bench->drafts = ARENA_ARRAY(arena, Draft, bench->steps.count);
    for (int i = 0; i < bench->steps.count; i++)
        TRY(lower_step(bench, i, answer, ir));
    return true;
}

static void keep(Kept *kept, Hash key, const KernelImage *image) {
    if (kept->bytes > MAX_KEPT_BYTES) {
        arena_release(&kept->arena);
        *kept = (Kept){0};
    }
    Text *encoded = ARENA_NEW(&kept->arena, Text);
    encoded->arena = &kept->arena;
    image_encode(image, encoded);
    kept->bytes += encoded->length;
    hash_map_put(&kept->arena, &kept->images, key, encoded);
}

static bool build_step(Bench *bench, int step, bool check_ir, WorkerAnswer *answer,
                       KernelImage *image) {
    const Draft *draft = &bench->drafts[step];
    const Text *kept = hash_map_find(&bench->kept.images, draft->key);
    if (kept)
        return image_decode(&bench->arena, kept->data, kept->length, image, &answer->error);
    BuildOptions options = {.check_ir = check_ir, .times = &answer->times};
    if (!builder_finish(bench->builder, &bench->arena, draft, &bench->target, &options, image,
                        &answer->error))
        return answer->error.kind == ERROR_INPUT && case_fail_within(bench->tuned, &answer->error);
    if (bench->steps.count > 1)
        keep(&bench->kept, draft->key, image);
    return true;
}

static bool build(Bench *bench, const json_t *order, WorkerAnswer *answer, Text *encoded) {
    KernelImage *images = ARENA_ARRAY(&bench->arena, KernelImage, bench->steps.count);
    for (int i = 0; i < bench->steps.count; i++)
        TRY(build_step(bench, i, json_is_true(json_object_get(order, "check_ir")), answer,
                       &images[i]));
    KernelImage image = build_join(images, bench->steps.count);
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

bool worker_serve(Error *error) {
    Bench bench = {.builder = builder_create()};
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
    arena_release(&bench.kept.arena);
    case_destroy(bench.tuned);
    spec_destroy(bench.spec);
    builder_destroy(bench.builder);
    return ok;
}
