// A compile worker's side of builder/pool.h.
#include "base/clock.h"
#include "base/hash_map.h"
#include "builder/cache.h"
#include "builder/pool.h"

#include <math.h>
#include <stdio.h>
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
} WorkerProcess;

void worker_request_transfer(Wire *wire, void *message) {
    WorkerRequest *request = message;
    wire_value(wire, request, sizeof *request);
    target_transfer(wire, &request->target);
    wire_string(wire, &request->spec);
    wire_string(wire, &request->config);
}

void worker_reply_transfer(Wire *wire, void *message) {
    WorkerReply *reply = message;
    wire_value(wire, &reply->answer, sizeof reply->answer);
    wire_text(wire, &reply->payload);
}

static bool take_case(WorkerProcess *worker, const char *text, Error *error) {
    if (!text)
        return worker->tuned || fail(error, ERROR_INPUT, "the spec can no longer be loaded");
    case_destroy(worker->tuned);
    worker->tuned = NULL;
    Hash hash = hash_string((Hash){0}, text);
    if (!worker->spec || !hash_equal(hash, worker->spec_hash)) {
        spec_destroy(worker->spec);
        worker->spec = spec_decode(text, error);
        worker->spec_hash = hash;
    }
    if (worker->spec)
        worker->tuned = case_create(worker->spec, 0, error);
    return worker->tuned != NULL;
}

static const char *copy_path(Arena *arena, const char *path) {
    return path ? arena_string(arena, path) : NULL;
}

static bool hash_values(WorkerProcess *worker, const Binding *binding, const IrFunction *function,
                        Hash *hash, Error *error) {
    enum { STORAGE_SPACING_BITS = 40 };
    int count = function->body->argument_count;
    uint64_t *addresses = ARENA_ARRAY(&worker->arena, uint64_t, worker->tuned->storage_count);
    uint64_t *values = ARENA_ARRAY(&worker->arena, uint64_t, count);
    for (int i = 0; i < worker->tuned->storage_count; i++)
        addresses[i] = (uint64_t)(i + 1) << STORAGE_SPACING_BITS;
    TRY(parameters_bind(function->parameters, count, binding->call.arguments, addresses, values,
                        error));
    *hash = hash_bytes(*hash, values, (size_t)count * sizeof *values);
    return true;
}

static bool hash_launch(WorkerProcess *worker, const Draft *draft, Hash *hash, Error *error) {
    const Binding *binding = draft->binding;
    *hash = hash_integer(hash_bytes(*hash, binding->grid, sizeof binding->grid), binding->setup);
    if (draft->function)
        return hash_values(worker, binding, draft->function, hash, error);
    *hash = hash_combine(*hash, binding_hash_arguments(binding));
    return true;
}

static bool lower_step(WorkerProcess *worker, int step, WorkerAnswer *answer, Text *ir) {
    const Binding *binding = &worker->steps.items[step];
    Draft *draft = &worker->drafts[step];
    Error *error = &answer->error;
    if (!builder_draft(worker->builder, &worker->arena, binding, &worker->target, draft, ir, error))
        return error->kind == ERROR_INPUT && case_fail_within(worker->tuned, error);
    answer->build = hash_combine(answer->build, draft->key);
    if (draft->function && draft->function->note)
        (void)snprintf(answer->note, sizeof answer->note, "%s", draft->function->note);
    answer->flops = binding->flops;
    answer->bytes = binding->bytes;
    answer->programs =
        fmax(answer->programs, (double)binding->grid[0] * binding->grid[1] * binding->grid[2]);
    return hash_launch(worker, draft, &answer->launch, error);
}

static bool lower(WorkerProcess *worker, const WorkerRequest *request, WorkerAnswer *answer,
                  Text *ir) {
    Arena *arena = &worker->arena;
    Error *error = &answer->error;
    arena_release(arena);
    worker->target = request->target;
    worker->target.ptxas = copy_path(arena, request->target.ptxas);
    worker->target.libdevice = copy_path(arena, request->target.libdevice);
    Arguments config;
    TRY(take_case(worker, request->spec, error));
    TRY(config_decode(arena, request->config, &config, error));
    TRY(case_bind_steps(worker->tuned, arena, config, &worker->steps, error));
    worker->drafts = ARENA_ARRAY(arena, Draft, worker->steps.count);
    for (int i = 0; i < worker->steps.count; i++)
        TRY(lower_step(worker, i, answer, ir));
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

static bool ask_to_assemble(const KernelImage *image) {
    Arena arena = {0};
    Text encoded = {.arena = &arena};
    image_encode(image, &encoded);
    WorkerReply question = {.answer.asks_to_assemble = true,
                            .answer.schedules = image->schedules,
                            .answer.unassembled =
                                hash_bytes((Hash){0}, encoded.data, encoded.length)};
    WorkerRequest request;
    Error ignored; // a broken channel shows again when the answer is sent
    bool assembles =
        wire_send(PROCESS_CHANNEL, worker_reply_transfer, &question, &ignored) &&
        wire_receive(&arena, PROCESS_CHANNEL, 0, worker_request_transfer, &request, &ignored) &&
        request.assembles;
    arena_release(&arena);
    return assembles;
}

static bool build_step(WorkerProcess *worker, int step, bool check_ir, WorkerAnswer *answer,
                       KernelImage *image) {
    const Draft *draft = &worker->drafts[step];
    const Text *kept = hash_map_find(&worker->kept.images, draft->key);
    if (kept)
        return image_decode(&worker->arena, kept->data, kept->length, image, &answer->error);
    BuildOptions options = {.check_ir = check_ir,
                            .times = &answer->times,
                            .wants_assembling = worker->steps.count == 1 ? ask_to_assemble : NULL};
    if (!builder_finish(worker->builder, &worker->arena, draft, &worker->target, &options, image,
                        &answer->error))
        return answer->error.kind == ERROR_INPUT && case_fail_within(worker->tuned, &answer->error);
    if (worker->steps.count > 1)
        keep(&worker->kept, draft->key, image);
    return true;
}

static bool build_listing(WorkerProcess *worker, WorkerAnswer *answer, Text *listing) {
    BuildOptions options = {
        .stop_after = STAGE_ASSEMBLY, .emitted = listing, .times = &answer->times};
    KernelImage unused;
    for (int i = 0; i < worker->steps.count; i++)
        TRY(builder_finish(worker->builder, &worker->arena, &worker->drafts[i], &worker->target,
                           &options, &unused, &answer->error));
    return true;
}

static bool build_image(WorkerProcess *worker, bool check_ir, WorkerAnswer *answer,
                        KernelImage *image) {
    KernelImage *images = ARENA_ARRAY(&worker->arena, KernelImage, worker->steps.count);
    for (int i = 0; i < worker->steps.count; i++)
        TRY(build_step(worker, i, check_ir, answer, &images[i]));
    *image = build_join(images, worker->steps.count);
    return true;
}

// As it is if another build has the same PTX.
static bool is_unassembled(const WorkerProcess *worker, const KernelImage *image) {
    return worker->target.ptxas && image->binary_kind == BINARY_PTX;
}

// The image is stored before the claim ends, since whoever waits for it looks there next.
static bool build_claimed(WorkerProcess *worker, Hash key, WorkerAnswer *answer,
                          KernelImage *image) {
    Cache cache;
    TRY(cache_open(&worker->arena, &cache, &answer->error));
    int claim = cache_claim_build(&cache, key);
    CachedBuild cached = {0};
    bool built = cache_load_build(&cache, &worker->arena, key, &cached) && !cached.pruned;
    if (!built && (built = build_image(worker, false, answer, &cached.image)) &&
        !is_unassembled(worker, &cached.image))
        cache_store_build(&cache, key, &(CachedBuild){.image = cached.image});
    cache_end_claim(claim);
    *image = cached.image;
    return built;
}

static bool build(WorkerProcess *worker, const WorkerRequest *request, WorkerAnswer *answer,
                  Text *encoded) {
    if (request->product == PRODUCT_LISTING)
        return build_listing(worker, answer, encoded);
    KernelImage image;
    TRY(request->claims ? build_claimed(worker, request->key, answer, &image)
                        : build_image(worker, request->check_ir, answer, &image));
    image_encode(&image, encoded);
    return true;
}

static bool serve_request(WorkerProcess *worker, Arena *arena, const WorkerRequest *request,
                          Error *error) {
    WorkerReply reply = {.payload.arena = arena};
    WorkerAnswer *answer = &reply.answer;
    double start = clock_now();
    if ((request->step == WORKER_LOWERING ? lower : build)(worker, request, answer, &reply.payload))
        answer->error.kind = ERROR_NONE;
    else if (answer->error.kind == ERROR_NONE)
        answer->error.kind = ERROR_INTERNAL;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    answer->peak_bytes = (size_t)usage.ru_maxrss << 10;
    answer->seconds = clock_now() - start;
    return wire_send(PROCESS_CHANNEL, worker_reply_transfer, &reply, error);
}

bool worker_serve(Error *error) {
    WorkerProcess worker = {.builder = builder_create()};
    bool ok = true;
    for (bool open = true; open && ok;) {
        Arena arena = {0};
        WorkerRequest request;
        open = wire_receive(&arena, PROCESS_CHANNEL, 0, worker_request_transfer, &request, error);
        ok = !open || serve_request(&worker, &arena, &request, error);
        arena_release(&arena);
    }
    arena_release(&worker.arena);
    arena_release(&worker.kept.arena);
    case_destroy(worker.tuned);
    spec_destroy(worker.spec);
    builder_destroy(worker.builder);
    return ok;
}
